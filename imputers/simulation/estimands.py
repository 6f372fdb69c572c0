"""The estimands of a simulation study, and their 95% intervals from one or several datasets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imputers.arrays import Matrix, Vector
from imputers.numerics.rubin import apply_rubins_rules

type DatasetEstimates = tuple[Vector, Vector, float]
"""Each dataset's estimate and variance, and the complete-data degrees of freedom."""


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def contains_value(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Estimand:
    estimate_datasets: Callable[[Matrix, Matrix], DatasetEstimates]
    """Takes y and x, both of shape (datasets, rows)."""
    inverse_transform: Callable[[Vector], Vector] = np.asarray
    """From the scale on which estimates are pooled to the one on which they are reported."""

    def compute_interval(self, y: Matrix, x: Matrix) -> Interval:
        """Return the complete-data interval for one dataset, and the pooled interval for several."""
        estimates, variances, df_complete = self.estimate_datasets(np.atleast_2d(y), np.atleast_2d(x))
        pooled = apply_rubins_rules(estimates[:, None], variances[:, None], df_complete)
        return Interval(*self.inverse_transform(np.concatenate([pooled.estimate, *pooled.interval])).tolist())


def _compute_cross_products(y: Matrix, x: Matrix) -> tuple[Vector, Vector, Vector]:
    y, x = y - y.mean(axis=1, keepdims=True), x - x.mean(axis=1, keepdims=True)
    return np.vecdot(y, y), np.vecdot(x, y), np.vecdot(x, x)


def _estimate_mean(y: Matrix, x: Matrix) -> DatasetEstimates:
    row_count = y.shape[1]
    return y.mean(axis=1), y.var(axis=1, ddof=1) / row_count, row_count - 1


def _estimate_slope(y: Matrix, x: Matrix) -> DatasetEstimates:
    s_yy, s_xy, s_xx = _compute_cross_products(y, x)
    residual_df = y.shape[1] - 2
    residual_variances = np.maximum(s_yy - s_xy**2 / s_xx, 0) / residual_df
    return s_xy / s_xx, residual_variances / s_xx, residual_df


def _estimate_correlation(y: Matrix, x: Matrix) -> DatasetEstimates:
    """Estimate Fisher's z, which is approximately normal with variance 1 / (n - 3)."""
    s_yy, s_xy, s_xx = _compute_cross_products(y, x)
    fisher_z = np.arctanh(np.clip(s_xy / np.sqrt(s_xx * s_yy), -1 + 1e-12, 1 - 1e-12))
    return fisher_z, np.full(len(fisher_z), 1 / (y.shape[1] - 3)), np.inf


MEAN = Estimand(_estimate_mean)
SLOPE = Estimand(_estimate_slope)
CORRELATION = Estimand(_estimate_correlation, np.tanh)
ESTIMANDS = {"mean": MEAN, "slope": SLOPE, "correlation": CORRELATION}
