"""The chain's stopping rule, computed from a sample of its imputed values after each iteration."""

from statistics import NormalDist

import numpy as np

from imputers.arrays import Mask, Vector
from imputers.data.missing_index import MissingIndex
from imputers.encoding import Encoding

MIN_ITERATIONS = 5
MAX_ITERATIONS = 50
MAX_MONITORED_CELLS = 1000
"""Per column."""
FALSE_POSITIVE_RATE = 0.05
"""The probability that a converged chain fails the autocorrelation test in any of its columns."""
MIN_DRIFT_Z = 4.0


class ConvergenceMonitor:
    """Tracks `columns` across iterations. `is_stochastic` marks those that are imputed by random draws."""

    def __init__(
        self, missing_index: MissingIndex, encoding: Encoding, columns: list[int], is_stochastic: Mask
    ) -> None:
        missing_counts, offsets = missing_index.counts[columns], missing_index.offsets
        samples = [
            np.arange(offsets[column], offsets[column + 1], -(-count // MAX_MONITORED_CELLS))
            for column, count in zip(columns, missing_counts, strict=True)
        ]
        self._cells = np.concatenate(samples)
        self._sample_sizes = np.array([len(sample) for sample in samples])
        self._sample_starts = np.cumsum(self._sample_sizes) - self._sample_sizes
        column_scales = [encoding.scale[encoding.get_feature_slice(column).start] for column in columns]
        self._scales = np.repeat(column_scales, self._sample_sizes)
        self._is_categorical = np.array([column in encoding.classes for column in columns])
        self._observed_counts = missing_index.row_count - missing_counts
        self._is_stochastic = is_stochastic
        # Bonferroni correction: in a wide table, some column would otherwise always fail by chance.
        self._critical_z = max(2.0, NormalDist().inv_cdf(1 - FALSE_POSITIVE_RATE / len(columns)))
        self._history: list[Vector] = []

    def record_iteration(self, imputed_values: Vector) -> None:
        self._history.append(imputed_values[self._cells] / self._scales)

    def get_unconverged_mask(self) -> Mask:
        """Return, for each column, whether its imputed values still depend on the initial values."""
        if len(self._history) < MIN_ITERATIONS:
            return np.zeros(len(self._sample_sizes), dtype=bool)
        return np.where(self._is_stochastic, self._detect_slow_mixing(), self._detect_contraction())

    def _average_by_column(self, cell_values: Vector) -> Vector:
        return np.add.reduceat(cell_values, self._sample_starts) / self._sample_sizes

    def _compute_distances(self, iteration: int, other_iteration: int) -> Vector:
        """Return each cell's squared change in SD units; for a category, whether it changed."""
        change = self._history[iteration] - self._history[other_iteration]
        return np.where(np.repeat(self._is_categorical, self._sample_sizes), change != 0, change**2)

    def _detect_contraction(self) -> Mask:
        """Point predictions have converged when their changes are negligible or no longer shrink."""
        latest = self._average_by_column(self._compute_distances(-1, -2))
        previous = self._average_by_column(self._compute_distances(-2, -3))
        return (latest > 0.01**2) & (latest < previous) & (latest.sum() < 0.9 * previous.sum())

    def _detect_slow_mixing(self) -> Mask:
        """Draws have converged when they move no further over the whole run than over half of it.

        With autocorrelation r at a lag of half the run, the ratio of the two mean squared changes is 1 + r. A
        column is unconverged if r is significantly above 0.25, or if its mean has drifted significantly.
        """
        lag = (len(self._history) - 1) // 2
        middle, first = -1 - lag, -1 - 2 * lag
        half_run_distances = (
            self._compute_distances(-1, middle) + self._compute_distances(middle, first)
        ) / 2
        excess = self._compute_distances(-1, first) - half_run_distances
        mean_distance, mean_excess = (
            self._average_by_column(half_run_distances),
            self._average_by_column(excess),
        )
        excess_variance = np.maximum(self._average_by_column(excess**2) - mean_excess**2, 0)
        std_error = np.sqrt(excess_variance / np.maximum(self._sample_sizes - 1, 1))
        is_autocorrelated = (
            (mean_excess > 0.25 * mean_distance)
            & (mean_excess > self._critical_z * std_error)
            & (self._sample_sizes >= 8)
        )
        drift = self._average_by_column(self._history[-1] - self._history[first])
        max_squared_drift = (
            max(MIN_DRIFT_Z, 1.5 * self._critical_z) ** 2
            * mean_distance
            * (1 / self._sample_sizes + 1 / self._observed_counts)
        )
        is_drifting = ~self._is_categorical & (drift**2 > max_squared_drift)
        return (is_autocorrelated | is_drifting) & (mean_distance > 1e-12)
