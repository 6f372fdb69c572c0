"""`auto`'s scales and residuals for the skewed columns of `blend_draws`.

Trees and kernels flatten beyond the rows that they were fitted to, which biases a skewed or count column
whose missing values lie at one end. Where they predict no better than a single-index model, it draws.
"""

from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.catalog._linear_models import fit_least_squares, predict_linear
from imputers.catalog._matrix_task import create_matrix_rows, create_matrix_task
from imputers.catalog._residual_model import MIN_RESIDUAL_DF
from imputers.catalog.auto import Auto
from imputers.encoding import Encoding
from imputers.method import ColumnModel, Filler
from imputers.numerics.chunking import make_chunks
from imputers.numerics.ensemble.blend import OutOfSamplePredictions
from imputers.numerics.linear.spline import LocationScaleSpline, estimate_linear_probability
from imputers.schema import Kind

MAX_LINEAR_PROBABILITY = 0.99
MAX_ADVANTAGE_Z = 2.5
"""The blend keeps a column if its squared errors are lower by more than this many standard errors."""
CANDIDATE_COUNT = 16
CHUNK_ROWS = 2048


class QuantileSampler(Protocol):
    def __call__(self, features: Matrix, uniforms: Vector, rng: Rng) -> Vector:
        """Draw one value per row of `features`, at about the quantile `uniforms` of its distribution."""


@dataclass(frozen=True, eq=False)
class SingleIndexColumn:
    """The training data of a column that `auto`'s residual model draws."""

    method: ColumnModel
    target_features: slice
    x: Matrix
    y: Vector

    @classmethod
    def from_validation(cls, validation: OutOfSamplePredictions, observed_values: Vector) -> Self | None:
        """Return None if the blend's own draws suit the column."""
        method, _ = Auto().select_method(observed_values, Kind.NUMBER)
        if method.uses_donors or len(np.unique(observed_values)) <= 2:
            return None
        x, y = np.delete(validation.x, validation.target_features, axis=1), validation.y[:, 0]
        task = create_matrix_task(x, y)
        fit = fit_least_squares(task)
        predictions = predict_linear(fit.model, task.known)
        if (
            fit.df < MIN_RESIDUAL_DF
            or estimate_linear_probability(predictions, y - predictions) > MAX_LINEAR_PROBABILITY
        ):
            return None
        scores = (predictions - predictions.mean()) / (predictions.std() or 1.0)
        errors = y - LocationScaleSpline.fit(scores, y)[0].predict_location(scores)
        # The factor converts in-sample to out-of-sample errors, as in generalised cross-validation.
        advantages = (errors * len(y) / fit.df) ** 2 - (y - validation.predictions[:, 0]) ** 2
        if advantages.mean() > MAX_ADVANTAGE_Z * advantages.std() / len(y) ** 0.5:
            return None
        return cls(method, validation.target_features, x, observed_values)

    def fit_sampler(self, rng: Rng) -> QuantileSampler:
        """Draw the model for one imputed dataset."""
        task = create_matrix_task(self.x, self.y)
        return partial(
            _draw_quantiles, self.method.fit(task, rng), task.known.design.encoding, self.target_features
        )


def _draw_quantiles(
    filler: Filler, encoding: Encoding, target_features: slice, features: Matrix, uniforms: Vector, rng: Rng
) -> Vector:
    """An order statistic of uniform rank is distributed as one draw, and follows the copula's `uniforms`."""
    x, draws = np.delete(features, target_features, axis=1), np.empty(len(features))
    ranks = np.minimum((uniforms * CANDIDATE_COUNT).astype(np.intp), CANDIDATE_COUNT - 1)
    for chunk in make_chunks(len(x), CHUNK_ROWS):
        rows = create_matrix_rows(encoding, x[chunk], CANDIDATE_COUNT)
        candidates = np.sort(filler(rows, rng).reshape(CANDIDATE_COUNT, -1), axis=0)
        draws[chunk] = np.take_along_axis(candidates, ranks[None, chunk], axis=0)[0]
    return draws
