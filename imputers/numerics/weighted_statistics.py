"""Correlations and variances of incomplete data, with optional row weights."""

import numpy as np

from imputers.arrays import Matrix, Vector

MIN_VARIANCE = 1e-14
"""A column that is scaled to [0, 1] counts as constant up to this variance."""


def compute_correlations(x: Matrix, y: Matrix, weights: Vector | None = None) -> Matrix:
    """Correlate each column of `x` with each column of `y`, over the rows in which both are observed.

    A correlation is NaN if there are fewer than 3 such rows, or if either column is constant in them.
    """
    weights = np.ones(len(x)) if weights is None else weights
    (x_scaled, x_observed), (y_scaled, y_observed) = _scale_columns(x), _scale_columns(y)
    x_weighted, x_weights = x_scaled * weights[:, None], x_observed * weights[:, None]
    with np.errstate(all="ignore"):
        pair_counts = x_weights.T @ y_observed
        x_mean = x_weighted.T @ y_observed / pair_counts
        y_mean = x_weights.T @ y_scaled / pair_counts
        x_variance = (x_weighted * x_scaled).T @ y_observed / pair_counts - x_mean**2
        y_variance = x_weights.T @ y_scaled**2 / pair_counts - y_mean**2
        covariance = x_weighted.T @ y_scaled / pair_counts - x_mean * y_mean
        correlations = covariance / np.sqrt(x_variance * y_variance)
    is_defined = (pair_counts > 2.5) & (x_variance > MIN_VARIANCE) & (y_variance > MIN_VARIANCE)
    return np.where(is_defined, np.clip(correlations, -1, 1), np.nan)


def _scale_columns(values: Matrix) -> tuple[Matrix, Matrix]:
    """Return the columns scaled to [0, 1] with 0 for NaN, and indicators of the observed cells."""
    minimum, maximum = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    scaled = (values - minimum) / np.where(maximum > minimum, maximum - minimum, 1.0)
    return np.nan_to_num(scaled), (~np.isnan(values)).astype(float)


def compute_variance(values: Vector, is_categorical: bool, weights: Vector | None = None) -> float:
    """Return the variance (divisor n) of the observed values, or their Gini impurity if `is_categorical`."""
    observed_mask = ~np.isnan(values)
    if not observed_mask.any():
        return np.nan
    values = values[observed_mask]
    weights = None if weights is None else weights[observed_mask]
    if is_categorical:
        level_counts = np.bincount(values.astype(np.intp), weights)
        return float(1 - np.sum((level_counts / level_counts.sum()) ** 2))
    values = values - values[0]  # so that a constant column gives exactly 0
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))
