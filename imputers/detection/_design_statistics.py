"""Statistics that tell clusters and time from ordinary columns, on a bounded sample of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.numerics.column_statistics import replace_nan_with_zero, take_rows
from imputers.numerics.sampling import sample_indices

MAX_SAMPLE_ROWS = 4000
_MAX_Z_SCORE = 3.0
_MIN_ROUGH_FRACTION = 0.3
_MIN_CONSTANT_PAIRS = 8
_MAX_CHANCE_LOG_PROBABILITY = -14.0


def sample_rows(row_count: int, sample_size: int = MAX_SAMPLE_ROWS) -> Index:
    """Return ascending rows at random, since a fixed stride can be in phase with a visit schedule."""
    return sample_indices(row_count, sample_size)


def sample_lowest_values(values: Vector, min_distinct_count: int = 1) -> Index:
    """Return every row of the lowest values: whole clusters, or an unbroken period of time."""
    if len(values) <= MAX_SAMPLE_ROWS:
        return np.flatnonzero(~np.isnan(values))
    sample = np.sort(values[sample_rows(len(values))])
    distinct_values = np.unique(sample[~np.isnan(sample)])
    threshold = max(
        sample[len(sample) * MAX_SAMPLE_ROWS // len(values) // 2],
        distinct_values[:min_distinct_count].max(),
    )
    return np.flatnonzero(values <= threshold)


def standardize_columns(values: Matrix) -> Matrix:
    """Return z-scores, clipped so that one outlier cannot pass for a cluster effect. NaN is kept."""
    counts = np.maximum(len(values) - np.count_nonzero(np.isnan(values), axis=0), 1)
    scores = values - replace_nan_with_zero(values).sum(axis=0) / counts
    scales = np.sqrt(_sum_squares(scores) / counts)
    scores /= np.where(scales > 0, scales, 1)
    return scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=scores)


def _sum_squares(values: Matrix) -> Vector:
    """Return each column's sum of squares, ignoring NaN."""
    squares = np.square(values)
    return np.fmax(squares, 0, out=squares).sum(axis=0)


def compute_f_z_scores(ratios: Vector, numerator_df: Vector, denominator_df: Vector) -> Vector:
    """Convert variance ratios to normal deviates by Paulson's (1942) approximation."""
    numerator_term, denominator_term = (2 / (9 * np.maximum(df, 1)) for df in (numerator_df, denominator_df))
    roots = np.cbrt(ratios)
    spread = np.sqrt(numerator_term + roots**2 * denominator_term)
    return ((1 - denominator_term) * roots - (1 - numerator_term)) / spread


@dataclass(frozen=True, eq=False)
class GroupedSample:
    """Sampled rows in groups. Each statistic has one element per column of `values`."""

    labels: Vector
    """The distinct values of the grouping column, ascending."""
    codes: Index
    values: Matrix

    @classmethod
    def from_keys(cls, keys: Vector | Index, values: Matrix) -> GroupedSample:
        codes, labels = pd.factorize(keys, sort=True)
        return cls(labels.astype(float), codes, values)

    @cached_property
    def sizes(self) -> Index:
        return np.bincount(self.codes)

    @property
    def is_contiguous(self) -> bool:
        """Whether nearly every group's rows are adjacent."""
        break_count = np.count_nonzero(np.diff(self.codes)) + 1 - len(self.labels)
        return bool(break_count <= 0.05 * (len(self.codes) - len(self.labels)))

    @cached_property
    def scores(self) -> Matrix:
        return standardize_columns(self.values)

    def _sum_by_group(self, values: Matrix | Mask) -> Matrix:
        return (
            np.array([np.bincount(self.codes, column) for column in values.T]).reshape(-1, len(self.labels)).T
        )

    @cached_property
    def counts(self) -> Matrix:
        """The observed cells of each group and column."""
        return self._sum_by_group(~np.isnan(self.values))

    @cached_property
    def means(self) -> Matrix:
        return self._sum_by_group(replace_nan_with_zero(self.scores)) / np.maximum(self.counts, 1)

    @cached_property
    def residuals(self) -> Matrix:
        return self.scores - take_rows(self.means, self.codes)

    @cached_property
    def within_df(self) -> Vector:
        return np.maximum(self.counts - 1, 0).sum(axis=0)

    @cached_property
    def within_variances(self) -> Vector:
        return _sum_squares(self.residuals) / np.maximum(self.within_df, 1)

    @property
    def is_varying(self) -> Mask:
        return self.within_variances > 1e-12

    def find_constant_columns(self) -> Index:
        """Return the columns that are constant within groups, beyond what chance explains."""
        constant_columns = []
        for column in np.flatnonzero(~self.is_varying & (self.within_df >= _MIN_CONSTANT_PAIRS)):
            values = self.values[:, column]
            counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
            entropy = -(counts * np.log(counts / counts.sum())).sum() / counts.sum()
            if -entropy * self.within_df[column] < _MAX_CHANCE_LOG_PROBABILITY:
                constant_columns.append(column)
        return np.array(constant_columns, dtype=np.intp)

    def test_group_effects(self) -> tuple[Vector, Vector]:
        """Return the z-score of the one-way analysis of variance, and the intraclass correlation."""
        group_counts, totals = (self.counts > 0).sum(axis=0), np.maximum(self.counts.sum(axis=0), 1)
        grand_means = (self.counts * self.means).sum(axis=0) / totals
        between = (self.counts * (self.means - grand_means) ** 2).sum(axis=0) / np.maximum(
            group_counts - 1, 1
        )
        ratios = np.where(self.is_varying, between / np.maximum(self.within_variances, 1e-12), 0)
        correlations = (ratios - 1) / np.maximum(ratios - 1 + totals / np.maximum(group_counts, 1), 1e-9)
        return compute_f_z_scores(ratios, group_counts.astype(float) - 1, self.within_df), correlations

    def has_rough_means(self, column: int, min_z_score: float) -> bool:
        """Return whether the group means depart from any smooth curve in `labels`.

        Arbitrary codes give rough means, and a measurement gives smooth ones. Each mean is compared with the
        line through its neighbours (Gasser, Sroka & Jennen-Steinmetz, 1986).
        """
        is_observed = self.counts[:, column] > 0
        labels, means, counts = (
            self.labels[is_observed],
            self.means[is_observed, column],
            self.counts[is_observed, column],
        )
        if len(labels) < 5:
            return False
        noise = max(self.within_variances[column], 1e-12) / counts
        left = (labels[2:] - labels[1:-1]) / (labels[2:] - labels[:-2])
        right = 1 - left
        squared_errors = (left * means[:-2] + right * means[2:] - means[1:-1]) ** 2
        expected_errors = left**2 * noise[:-2] + right**2 * noise[2:] + noise[1:-1]
        # Adjacent errors share means, which halves their degrees of freedom.
        z_score = compute_f_z_scores(
            np.mean(squared_errors / expected_errors),
            np.array(len(left) / 2),
            self.within_df[column],
        )
        rough_variance = np.average(
            (squared_errors - expected_errors) / (left**2 + right**2 + 1), weights=counts[1:-1]
        )
        variance = np.average((means - np.average(means, weights=counts)) ** 2 - noise, weights=counts)
        return bool(z_score > min_z_score and rough_variance > _MIN_ROUGH_FRACTION * variance)

    def test_serial_similarity(self, times: Vector) -> tuple[Vector, Vector, Mask]:
        """Compare successive differences in time with the variance within groups (von Neumann, 1941).

        Returns the z-score, the implied lag-1 correlation, and whether the column never decreases or never
        increases.
        """
        order = np.lexsort((times, self.codes))
        is_pair = np.diff(self.codes[order]) == 0
        differences = np.diff(self.scores[order], axis=0)[is_pair]
        pair_counts = (~np.isnan(differences)).sum(axis=0)
        mean_squares = _sum_squares(differences) / np.maximum(pair_counts, 1)
        correlations = np.where(
            self.is_varying, 1 - mean_squares / np.maximum(2 * self.within_variances, 1e-12), 0
        )
        is_monotone = ~((differences > 0).any(axis=0) & (differences < 0).any(axis=0))
        return correlations * np.sqrt(pair_counts), correlations, is_monotone


def combine_codes(first: Vector | Index, second: Vector | Index) -> Index:
    """Return one code for each distinct pair of values."""
    second_codes, second_labels = pd.factorize(second, use_na_sentinel=False)
    return pd.factorize(first, use_na_sentinel=False)[0] * len(second_labels) + second_codes


def count_distinct(values: Vector | Index) -> int:
    return len(pd.unique(values))
