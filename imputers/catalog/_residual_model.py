"""Residual draws that adapt to a column's transform, a nonlinear mean and heteroscedasticity.

Each imputation samples its model form by the evidence for it, so uncertainty about the form widens the
pooled intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._linear_models import fit_least_squares, predict_linear, predict_linear_float32
from imputers.design import Rows, Task
from imputers.method import Filler
from imputers.numerics.donor_matching import DonorMatcher
from imputers.numerics.linear.box_cox import MAX_SCORED_ROWS, BoxCoxTransform, score_transforms
from imputers.numerics.linear.least_squares import LeastSquares, LinearModel
from imputers.numerics.linear.spline import LocationScaleSpline, estimate_linear_probability

MIN_RESIDUAL_DF = 30
"""With fewer residual degrees of freedom, the model form cannot be distinguished from noise."""
PERFECT_FIT_TOLERANCE = 1e-9
MAX_EXTRAPOLATION_SDS = 1.5
"""On a log or root scale, the linear predictor goes at most this far beyond its observed range."""
JITTER = 1e-5


@dataclass
class ModelFormState:
    """The evidence on a column's model form, reused between iterations."""

    fit_count: int = 0
    linear_probability: float = 1.0
    scored_transforms: tuple[Sequence[BoxCoxTransform | None], Vector] | None = None
    """The candidate transforms and their log weights."""


def fit_flexible_model(task: Task, donor_count: int, rng: Rng) -> Filler:
    fit, state = fit_least_squares(task), task.get_warm_start_state(ModelFormState)
    state.fit_count += 1
    fitted_values = None
    # The evidence changes less as the predictors converge, so refresh it only at powers of two.
    if state.fit_count.bit_count() == 1:
        state.linear_probability, state.scored_transforms = 1.0, None
        if fit.df >= MIN_RESIDUAL_DF and fit.rss > PERFECT_FIT_TOLERANCE * fit.moments.yy:
            fitted_values = predict_linear_float32(fit.model, task.known)
            state.linear_probability = estimate_linear_probability(fitted_values, task.y - fitted_values)
    if rng.random() < state.linear_probability:
        drawn_model = fit.draw_model(rng)
        if fitted_values is None:
            fitted_values = predict_linear_float32(fit.model, task.known)
        residuals = np.subtract(task.y, fitted_values, out=fitted_values)
        residuals -= residuals.mean()
        residuals *= drawn_model.sigma / ((residuals @ residuals / len(residuals)) ** 0.5 or 1.0)
        return partial(_draw_homoscedastic, drawn_model, residuals)
    transform = draw_transform(task, task.known.feature_indices, rng)
    return _fit_spline_model(task, fit, transform, donor_count, rng)


def draw_transform(
    task: Task, feature_indices: Index, rng: Rng, *, assume_normal: bool = False
) -> BoxCoxTransform | None:
    """Draw a transform of the column by its probability given these features. None is the identity."""
    state = task.get_warm_start_state(ModelFormState)
    if state.scored_transforms is None:
        scored_rows = np.arange(0, len(task.y), -(-len(task.y) // MAX_SCORED_ROWS))
        x = task.known.take(scored_rows).all_features[:, feature_indices]
        state.scored_transforms = score_transforms(
            x, task.y[scored_rows], task.y, assume_normal=assume_normal
        )
    transforms, log_weights = state.scored_transforms
    return transforms[int(np.argmax(log_weights + rng.gumbel(size=len(transforms))))]


def _draw_homoscedastic(model: LinearModel, residuals: Vector, rows: Rows, rng: Rng) -> Vector:
    """The errors are identically distributed, so every row is a valid residual donor."""
    return predict_linear(model, rows) + residuals.take(rng.integers(len(residuals), size=len(rows)))


def _fit_spline_model(
    task: Task, fit: LeastSquares, transform: BoxCoxTransform | None, donor_count: int, rng: Rng
) -> Filler:
    """Fit a single-index model: a location-scale spline of the linear predictor.

    The spline is fitted to a bootstrap sample, which carries its uncertainty under any error distribution.
    That covers the common magnitude of the slopes. Their direction gets the usual normal draw.
    """
    row_count, moments = len(task.y), fit.moments
    if transform is None:
        response_mean, xy, yy = moments.y_mean, moments.xy, moments.yy
        response = task.y - response_mean
    else:
        response = transform.transform(task.y)
        response_mean = response.mean()
        response -= response_mean
        design = task.known.design
        padded_response = np.zeros(len(design.matrix), dtype=np.float32)
        padded_response[task.known.index] = response
        xy = (design.transposed_float32 @ padded_response)[task.known.feature_indices].astype(float)
        yy = float(response @ response)

    effects = xy @ fit.whitener
    direction = effects / (np.linalg.norm(effects) or 1.0)
    residual_sd = (max(yy - float(effects @ effects), 0) / fit.df) ** 0.5
    perturbation = rng.standard_normal(len(effects)) * residual_sd
    perturbation -= direction * (direction @ perturbation)
    slopes = fit.whitener @ np.column_stack([direction * row_count**0.5, perturbation])
    intercepts = -moments.x_mean @ slopes

    # The bootstrap understates variance in a small sample with long tails, which a smaller resample offsets.
    resampled_rows = rng.integers(row_count, size=round(row_count / (1 + 4 / row_count**0.5)))
    score_model = LinearModel(intercepts[0], slopes[:, 0], 0.0)
    scores = predict_linear_float32(score_model, task.known).take(resampled_rows)
    spline, residuals = LocationScaleSpline.fit(scores, response.take(resampled_rows))
    residuals *= (row_count / (fit.df - 1)) ** 0.5
    matcher = DonorMatcher(_add_jitter(scores, rng), donor_count)
    return _SplineSampler(
        intercepts, slopes, response_mean, spline, matcher, residuals, transform, float(task.y.min())
    )


def _add_jitter(scores: Vector, rng: Rng) -> Vector:
    """Break ties, which `DonorMatcher` would bootstrap a second time."""
    return scores + JITTER * rng.random(len(scores))


@dataclass(frozen=True, eq=False)
class _SplineSampler:
    intercepts: Vector
    slopes: Matrix
    """Two columns: the standardised linear predictor, and the drawn perturbation orthogonal to it."""
    response_mean: float
    spline: LocationScaleSpline
    matcher: DonorMatcher
    residuals: Vector
    transform: BoxCoxTransform | None
    observed_minimum: float

    def __call__(self, rows: Rows, rng: Rng) -> Vector:
        scores, perturbations = np.ascontiguousarray((self.intercepts + rows.dot(self.slopes)).T)
        if self.transform is not None:
            clipped = np.clip(scores, *self.spline.bounds)
            scores = clipped + MAX_EXTRAPOLATION_SDS * np.tanh((scores - clipped) / MAX_EXTRAPOLATION_SDS)
        residuals = self.residuals.take(self.matcher.draw_donors(_add_jitter(scores, rng), rng))
        location = self.response_mean + self.spline.predict_location(scores)
        draws = location + self.spline.predict_scale(scores) * (perturbations + residuals)
        if self.transform is not None:
            draws = self.transform.inverse_transform(draws)
        if self.observed_minimum <= 0:
            return draws
        # A skewed, strictly positive column is often analysed in logs, so no draw may be, or round to, 0.
        return np.where(draws > min(self.observed_minimum, 1.0) / 2, draws, self.observed_minimum)
