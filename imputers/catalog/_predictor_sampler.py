"""Draws a predictor from its covariate model times the likelihood of the analysis's outcome.

The product is evaluated at every class of a category, and on a randomly offset grid for a number, so no draw
is ever rejected.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._residual_model import MIN_RESIDUAL_DF, draw_transform
from imputers.catalog._substantive_model import LogLikelihood, PosteriorDraw, take_column_rows
from imputers.design import Rows, Task
from imputers.numerics.chunking import make_chunks
from imputers.numerics.donor_matching import DonorMatcher
from imputers.numerics.linear.box_cox import BoxCoxTransform
from imputers.numerics.linear.least_squares import LeastSquares, LinearModel, Moments
from imputers.numerics.linear.logistic import draw_classes, softmax

GRID_SIZE = 32
LINEAR_GRID_SIZE = 16
"""A linear term gives a single mode, which the refinement of a coarse grid cannot miss."""
GRID_HALF_WIDTH_SDS = 5.0
MAX_GRID_PASSES = 4
MAX_GRID_POINT_PROBABILITY = 0.6
CHUNK_ROWS = 4000
DONOR_CANDIDATE_COUNT = 64


@dataclass(frozen=True)
class NormalScale:
    """The scale on which a numeric predictor is assumed normal, and the lower bound of draws on it."""

    lower_bound: float = -np.inf
    box_cox: BoxCoxTransform | None = None
    observed_minimum: float = 0.0

    @classmethod
    def from_task(cls, task: Task, feature_indices: Index, rng: Rng) -> Self:
        """Transform a non-negative column: a normal truncated at zero would bias skewed values upwards."""
        observed_minimum = float(task.y.min())
        if observed_minimum < 0:
            return cls()
        has_enough_rows = len(task.y) >= len(feature_indices) + MIN_RESIDUAL_DF
        box_cox = draw_transform(task, feature_indices, rng, assume_normal=True) if has_enough_rows else None
        if box_cox is None or box_cox.scale < 0:
            return cls(lower_bound=0.0)
        lower_bound = float(box_cox.transform(np.zeros(1))[0]) if box_cox.origin < 0 else -np.inf
        return cls(lower_bound, box_cox, observed_minimum)

    def transform(self, values: Vector) -> Vector:
        if self.box_cox is None:
            return values
        return self.box_cox.transform(np.maximum(values, self.observed_minimum))

    def inverse_transform(self, values: Vector) -> Vector:
        return values if self.box_cox is None else self.box_cox.inverse_transform(values)


@dataclass(frozen=True, eq=False)
class DonorModel:
    """A covariate model that draws the values of rows with similar predictions."""

    slopes: Vector
    matcher: DonorMatcher
    values: Vector

    @classmethod
    def fit(cls, x: Matrix, values: Vector, rng: Rng) -> Self:
        resampled_rows = rng.integers(len(values), size=len(values))
        x, values = x[resampled_rows], values[resampled_rows]
        slopes = LeastSquares(Moments.from_rows(x, values)).model.slopes
        return cls(slopes, DonorMatcher(x @ slopes, max(GRID_SIZE, len(values) // 10)), values)

    def draw_values(self, x: Matrix, log_likelihood: LogLikelihood, rng: Rng) -> Vector:
        """Sample candidates from the donors, and resample one by the outcome's likelihood."""
        donors = self.matcher.draw_donors(np.tile(x @ self.slopes, DONOR_CANDIDATE_COUNT), rng)
        candidates = self.values[donors].reshape(DONOR_CANDIDATE_COUNT, len(x))
        return candidates[draw_classes(softmax(log_likelihood(candidates)), rng), np.arange(len(x))]


@dataclass(frozen=True, eq=False)
class PredictorSampler:
    """Draws a predictor from its covariate model times the likelihood of the outcome."""

    posterior: PosteriorDraw
    covariate_model: LinearModel | DonorModel | Matrix
    """A linear or donor model for a number; logistic coefficients for a column with `classes`."""
    classes: Vector | None
    scale: NormalScale
    covariate_features: Index
    auxiliary_features: Index

    def __call__(self, rows: Rows, rng: Rng) -> Vector:
        draws, get_column = np.empty(len(rows)), cache(rows.get_column)
        for chunk in make_chunks(len(rows), CHUNK_ROWS):
            features = rows.all_features[chunk]
            log_likelihood = self.posterior.make_log_likelihood(
                partial(take_column_rows, get_column, chunk),
                partial(take_column_rows, lambda column: rows.design.values[rows.index, column], chunk),
                features[:, self.auxiliary_features],
            )
            x = features[:, self.covariate_features]
            if isinstance(self.covariate_model, LinearModel):
                draws[chunk] = self._draw_numbers(self.covariate_model, x, log_likelihood, rng)
            elif isinstance(self.covariate_model, DonorModel):
                draws[chunk] = self.covariate_model.draw_values(x, log_likelihood, rng)
            else:
                draws[chunk] = self._draw_classes(self.covariate_model, x, log_likelihood, rng)
        return draws

    def _draw_classes(
        self, coefficients: Matrix, x: Matrix, log_likelihood: LogLikelihood, rng: Rng
    ) -> Vector:
        assert self.classes is not None
        logits = (coefficients[0] + x @ coefficients[1:]).T + log_likelihood(self.classes[:, None])
        return self.classes[draw_classes(softmax(logits), rng)]

    def _draw_numbers(self, model: LinearModel, x: Matrix, log_likelihood: LogLikelihood, rng: Rng) -> Vector:
        row_indices = np.arange(len(x))
        grid_size = LINEAR_GRID_SIZE if self.posterior.model.is_linear else GRID_SIZE
        prior_mean = model.intercept + x @ model.slopes
        draws, half_width = prior_mean, np.full(len(x), GRID_HALF_WIDTH_SDS * model.sigma)
        for _ in range(MAX_GRID_PASSES if model.sigma else 0):
            grid_start = np.maximum(draws - half_width, self.scale.lower_bound)
            grid_step = np.maximum(draws + half_width - grid_start, half_width) / grid_size
            grid = grid_start + grid_step * (np.arange(grid_size)[:, None] + rng.random(len(x)))
            probabilities = softmax(
                log_likelihood(self.scale.inverse_transform(grid))
                - 0.5 * ((grid - prior_mean) / model.sigma) ** 2
            )
            grid_indices = draw_classes(probabilities, rng)
            draws = grid[grid_indices, row_indices]
            # Where one point has most of the probability, the grid is too coarse: refine it there.
            is_too_coarse = probabilities[grid_indices, row_indices] > MAX_GRID_POINT_PROBABILITY
            half_width = np.where(is_too_coarse, 1.5 * grid_step, 0.0)
            if not half_width.any():
                break
        return self.scale.inverse_transform(draws)
