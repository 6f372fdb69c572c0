"""A column as a smooth function of its linear predictor t: y = location(t) + scale(t) * error."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from imputers.arrays import Matrix, Vector

KNOT_QUANTILES = np.array([0.05, 0.5, 0.95])
MIN_RELATIVE_SCALE = 0.25
"""The lower bound on a row's scale, as a fraction of the average scale."""


def estimate_linear_probability(predictions: Vector, residuals: Vector) -> float:
    """Approximate the posterior probability of a linear model with homoscedastic normal errors.

    The score statistics for curvature, heteroscedasticity, skewness and kurtosis are compared with a penalty
    that grows with log n, as in the Bayesian information criterion.
    """
    row_count = len(predictions)
    errors, t = _scale_to_unit_variance(residuals), _scale_to_unit_variance(predictions - predictions.mean())
    squared_errors, quadratic = errors * errors, t * t
    quadratic -= 1
    linear_slope = quadratic @ t / row_count
    heteroscedasticity = (squared_errors @ t) ** 2 / (2 * row_count)
    skewness = (squared_errors @ errors) ** 2 / (6 * row_count)
    kurtosis = (squared_errors @ squared_errors - 3 * row_count) ** 2 / (24 * row_count)
    # Only the part of `quadratic` that is orthogonal to `t` counts.
    curvature = (errors @ quadratic - linear_slope * (errors @ t)) ** 2 / max(
        float(quadratic @ quadratic - row_count * linear_slope**2), 1e-9 * row_count
    )
    return float(expit(np.log(row_count) - (heteroscedasticity + skewness + kurtosis + curvature) / 2))


def _scale_to_unit_variance(centred: Vector) -> Vector:
    return centred * (1 / (np.sqrt(centred @ centred / len(centred)) or 1.0))


def _evaluate_basis(t: Vector, knots: Vector) -> Matrix:
    """Return the natural cubic spline basis (functions, rows), which is linear beyond the outer knots."""
    functions = [np.ones(len(t)), t]
    if len(knots) > 2:
        knot_distances = np.maximum(np.minimum(t, knots[-1]) - knots[:-1, None], 0)
        knot_spans = knots[-1] - knots[:-1, None]
        tail = np.maximum(t - knots[-1], 0)
        cubics = knot_distances * knot_distances * (knot_distances + 3 * tail) / knot_spans
        functions += list(cubics[:-1] - cubics[-1])
    return np.array(functions)


@dataclass(frozen=True, eq=False)
class LocationScaleSpline:
    knots: Vector
    coefficients: Vector
    bounds: tuple[float, float]
    """The range of t in the training rows."""
    scale_intercept: float
    scale_slope: float

    @classmethod
    def fit(cls, t: Vector, y: Vector) -> tuple[Self, Vector]:
        """Return the spline and the residuals divided by their scale. `t` is standardised and shuffled."""
        sample = np.sort(t[:2000])
        knots = sample[(KNOT_QUANTILES * len(sample)).astype(np.intp)]
        knots = knots if np.diff(knots).min() > 0.01 else knots[:0]
        basis = _evaluate_basis(t, knots)
        coefficients = np.linalg.lstsq(basis @ basis.T, basis @ y, rcond=1e-9)[0].astype(float)
        residuals = y - coefficients @ basis
        magnitudes, centred = np.abs(residuals), t - t.mean()
        slope = (magnitudes @ centred) / ((centred @ centred) * magnitudes.mean() or np.inf)
        spline = cls(knots, coefficients, (t.min(), t.max()), 1 - slope * t.mean(), slope)
        return spline, residuals / spline.predict_scale(t)

    def predict_location(self, t: Vector) -> Vector:
        return self.coefficients @ _evaluate_basis(t, self.knots)

    def predict_scale(self, t: Vector) -> Vector:
        scale = self.scale_intercept + self.scale_slope * np.clip(t, *self.bounds)
        return np.maximum(scale, MIN_RELATIVE_SCALE)
