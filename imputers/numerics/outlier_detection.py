"""Finds gross outliers: a few values that are separated from a column's own tail, however heavy that is."""

import numpy as np

from imputers.arrays import Index, Matrix, Vector

MIN_OBSERVED_COUNT = 20
MIN_DISTANCE_RATIO = 3.5
"""An outlier is this many times as far from the median as the most extreme other value."""
MIN_SURPRISAL = 7.0
"""The negative log-probability of the gap below an outlier, under a Pareto tail."""
_TAIL_SIZE = 20
_SCREENING_GROUP_COUNT = 8
_MAX_SCREENING_ROWS = 4096
_SCREENING_RATIO = 2.5


def find_outlier_rows(values: Matrix, columns: Index) -> dict[int, Index]:
    """Return the rows of the outliers, for those of `columns` that have any.

    A row that is an outlier in several columns is a large case and not a typing error, so it is omitted.
    """
    if len(values) < MIN_OBSERVED_COUNT or not len(columns):
        return {}
    columns = columns[_screen_columns(values)[columns]]
    sorted_values = np.sort(values.T[columns], axis=1)
    counts = len(values) - np.isnan(sorted_values).sum(axis=1)
    is_testable = counts >= MIN_OBSERVED_COUNT
    columns, sorted_values, counts = columns[is_testable], sorted_values[is_testable], counts[is_testable]
    lower_fences = -_compute_fences(sorted_values, counts, is_upper_tail=False)
    upper_fences = _compute_fences(sorted_values, counts, is_upper_tail=True)
    has_outlier = np.isfinite(lower_fences) | np.isfinite(upper_fences)
    flagged = values[:, columns[has_outlier]]
    outlier_mask = (flagged < lower_fences[has_outlier]) | (flagged > upper_fences[has_outlier])
    outlier_mask &= outlier_mask.sum(axis=1, keepdims=True) == 1
    return {
        column: np.flatnonzero(mask)
        for column, mask in zip(columns[has_outlier].tolist(), outlier_mask.T, strict=True)
        if mask.any()
    }


def _screen_columns(values: Matrix) -> np.ndarray:
    """Compare each column's extremes with the narrowest range among interleaved subsamples."""
    sample = values[:: max(1, len(values) // _MAX_SCREENING_ROWS)]
    groups = [sample[start::_SCREENING_GROUP_COUNT] for start in range(_SCREENING_GROUP_COUNT)]
    typical_high = np.fmin.reduce([np.fmax.reduce(group) for group in groups])
    typical_low = np.fmax.reduce([np.fmin.reduce(group) for group in groups])
    centers, margins = typical_low / 2 + typical_high / 2, typical_high / 2 - typical_low / 2
    distances = np.fmax(np.fmax.reduce(values) - centers, centers - np.fmin.reduce(values))
    return np.asarray(distances / _SCREENING_RATIO > margins)


def _compute_fences(sorted_values: Matrix, counts: Index, *, is_upper_tail: bool) -> Vector:
    """Return each row's most extreme value that is not an outlier, or inf. The lower tail is negated.

    The scale of the tail beside each candidate gap is Hill's (1975) estimate.
    """

    def get_extremes(ranks: Index) -> Matrix:
        ranks = np.minimum(ranks, counts[:, None] - 1)
        indices = counts[:, None] - 1 - ranks if is_upper_tail else ranks
        return np.take_along_axis(sorted_values, indices, axis=1) * (1 if is_upper_tail else -1)

    max_outlier_counts = np.maximum(np.minimum(counts // 20, 5), counts // 100)[:, None]
    outlier_counts = np.arange(1, max_outlier_counts.max(initial=1) + 1)[None, :]
    tail_sizes = np.minimum(counts // 4, _TAIL_SIZE)[:, None]
    medians, origins = get_extremes(counts[:, None] // 2), get_extremes(19 * counts[:, None] // 20)
    extremes = get_extremes(np.arange(outlier_counts.size + _TAIL_SIZE + 1)[None, :])
    nearest_outliers, fences = extremes[:, : outlier_counts.size], extremes[:, 1 : outlier_counts.size + 1]
    with np.errstate(all="ignore"):
        logs = np.log(extremes - origins)
        cumulative_logs, tail_ends = logs.cumsum(axis=1), outlier_counts + tail_sizes
        tail_sums = (
            np.take_along_axis(cumulative_logs, tail_ends - 1, axis=1)
            - cumulative_logs[:, : outlier_counts.size]
        )
        tail_scales = tail_sums / tail_sizes - np.take_along_axis(logs, tail_ends, axis=1)
        gaps = -np.diff(logs[:, : outlier_counts.size + 1], axis=1)
        is_gap = (
            (gaps > MIN_SURPRISAL * tail_scales)
            & (nearest_outliers - medians > MIN_DISTANCE_RATIO * (fences - medians))
            & (fences > medians)
            & (outlier_counts <= max_outlier_counts)
        )
    return np.where(is_gap, fences, np.inf).min(axis=1)
