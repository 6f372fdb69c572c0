"""Statistical tests of whether a value is a sentinel (a code for a missing value) or a measurement."""

import numpy as np

from imputers.arrays import Index, Mask, Matrix
from imputers.profiling.value_counts import ValueCounts

MIN_SURPRISAL = 7.0
"""The negative log-probability, under the column's own tail, from which a value counts as isolated."""
_TAIL_SIZE = 20
_MAX_ISOLATED_VALUES = 6
_MIN_SIGN_CELLS = 20
"""Fewer non-negative cells are no evidence that a column cannot be negative."""
MIN_OVERFLOW_MAGNITUDE = 1e20
"""Instruments and file formats mark an overload or a fill with a value such as 9.9E+37."""
_MIN_OVERFLOW_RATIO = 1e6

_REPEATED_DIGITS = [int(digit * length) for digit in "6789" for length in range(2, 10)]
_JUST_BELOW_NINES = [10**length - offset for length in range(2, 10) for offset in (2, 3, 4)]
_DECIMAL_NINES = [
    round(10**length - 10.0**-decimals, decimals) for length in range(2, 7) for decimals in (1, 2, 3)
]
_MACHINE_LIMITS = [32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1, 999.25, 1e20, 1e30]
_MULTI_DIGIT_SENTINELS = np.array(
    [*_REPEATED_DIGITS, *_JUST_BELOW_NINES, *_DECIMAL_NINES, *_MACHINE_LIMITS], dtype=float
)
_SINGLE_DIGIT_SENTINELS = np.array([7.0, 8.0, 9.0])
_ROUND_SENTINELS = -np.array([200, 300, 500, 900, 1000, 2000, 10_000, 100_000], dtype=float)
"""These are also plausible amounts, so they must recur. -100 is a total loss in percent."""
_NEGATIVE_SENTINELS = np.concatenate([-np.arange(1, 10), -_MULTI_DIGIT_SENTINELS, _ROUND_SENTINELS])
_INTERIOR_SENTINELS = np.array([-9999, -999, 999, 9999, 99999, 999999], dtype=float)
# The epochs and limits of common programs and databases, and dates that people enter for "never".
_PLACEHOLDER_DAYS = np.array(
    [
        "0001-01-01", "1000-01-01", "1582-10-14", "1601-01-01", "1753-01-01", "1800-01-01", "1899-12-30",
        "1899-12-31", "1900-01-01", "1901-01-01", "1904-01-01", "1960-01-01", "1969-12-31", "1970-01-01",
        "2099-01-01", "2099-12-31", "2999-01-01", "2999-12-31", "3000-01-01", "4712-12-31", "9999-01-01",
        "9999-09-09", "9999-12-31",
    ],
    dtype="datetime64[D]",
).astype(float)  # fmt: skip


def screen_extremes(values: Matrix) -> Mask:
    """Return the mask of the columns whose minimum or maximum may be a sentinel. It sorts nothing."""
    minimums, maximums = np.fmin.reduce(values), np.fmax.reduce(values)
    return (
        np.isin(minimums, _NEGATIVE_SENTINELS)
        | np.isin(maximums, [*_SINGLE_DIGIT_SENTINELS, *_MULTI_DIGIT_SENTINELS])
        | (np.maximum(-minimums, maximums) >= MIN_OVERFLOW_MAGNITUDE)
    )


def screen_columns(sorted_values: Matrix, observed_counts: Index) -> Mask:
    """A vectorised test that every column with a sentinel passes. `sorted_values` has one row per column."""
    positions = np.arange(len(sorted_values))
    last_indices = observed_counts - 1
    minimums, maximums = sorted_values[:, 0], sorted_values[positions, last_indices]
    below_seven_counts = (sorted_values < 7).sum(axis=1)
    largest_below_seven = sorted_values[positions, np.maximum(below_seven_counts - 1, 0)]
    smallest_from_seven = sorted_values[positions, np.minimum(below_seven_counts, last_indices)]
    smallest_positive = sorted_values[positions, np.minimum((sorted_values <= 0).sum(axis=1), last_indices)]
    may_have_single_digit = (
        np.isin(maximums, _SINGLE_DIGIT_SENTINELS)
        & (smallest_from_seven - largest_below_seven > 1)
        & (sorted_values[positions, np.maximum(last_indices - 1, 0)] >= 7)
    )
    return (observed_counts >= 5) & (
        np.isin(minimums, _NEGATIVE_SENTINELS)
        | np.isin(maximums, _MULTI_DIGIT_SENTINELS)
        | may_have_single_digit
        | (np.maximum(-minimums, maximums) >= MIN_OVERFLOW_MAGNITUDE)
        | ((minimums == 0) & (maximums > 0) & (smallest_positive != 1))
        | ((np.maximum(-minimums, maximums) >= 999) & (observed_counts >= 18))
    )


def split_sentinels(column: ValueCounts) -> tuple[ValueCounts, ValueCounts]:
    """Return the sentinels at both ends of `column`, and the measurements between them."""
    is_sentinel = np.abs(column.values) >= MIN_OVERFLOW_MAGNITUDE
    ordinary_magnitude = np.abs(column.values[~is_sentinel]).max(initial=0)
    if is_sentinel.sum() > min(_MAX_ISOLATED_VALUES, len(column) // 2):
        is_sentinel[:] = False
    is_sentinel &= np.abs(column.values) / _MIN_OVERFLOW_RATIO > ordinary_magnitude
    indices = np.flatnonzero(~is_sentinel)
    indices = indices[count_low_sentinels(column[indices]) :]
    indices = indices[: len(indices) - count_high_sentinels(column[indices])]
    return column[np.delete(np.arange(len(column)), indices)], column[indices]


def find_clear_sentinels(sentinels: ValueCounts, measurements: ValueCounts, is_shared: Mask) -> Mask:
    """Return the mask of the `sentinels` that cannot be real. Other columns have those of `is_shared`."""
    values, minimum, maximum = sentinels.values, measurements.values[0], measurements.values[-1]
    is_low = values < minimum
    side_counts = np.where(is_low, sentinels.counts[is_low].sum(), sentinels.counts[~is_low].sum())
    is_recurrent = is_shared | (side_counts >= 3)
    ratios = np.abs(values) / max(-minimum, maximum, 1e-9)
    is_far = (np.abs(values) >= 66) & (ratios >= np.where(is_recurrent, 2, 5))
    is_far &= is_recurrent | (np.abs(values) >= 999) | (values <= -99)
    # A small negative number may be a real one, unless the measurements keep away from it.
    is_separated = minimum - values[is_low].max(initial=-np.inf) > 1.5 * measurements.resolution
    is_separated |= is_shared & (values <= -7)
    is_code_like = (values <= -7) | (len(measurements) >= 5 and measurements.cell_count >= _MIN_SIGN_CELLS)
    is_impossible = is_low & (minimum >= 0) & ((values <= -99) | is_recurrent & is_separated & is_code_like)
    has_nines = 9 in values and maximum <= 6 and side_counts.max() >= 5
    is_clear = is_far | is_impossible | ~is_low & (is_shared & (side_counts >= 2) | has_nines)
    return np.asarray(is_clear & (is_shared | ~np.isin(values, _ROUND_SENTINELS)))


def count_low_sentinels(column: ValueCounts) -> int:
    """Return how many of the smallest distinct values are sentinels."""
    candidate_mask = np.isin(column.values, _NEGATIVE_SENTINELS)
    candidate_mask &= (column.counts >= 3) | ~np.isin(column.values, _ROUND_SENTINELS)
    # A single digit is a sentinel only below values that vary and are never negative.
    other_values = column.values[~candidate_mask]
    if len(other_values) < 2 or other_values[0] < 0:
        candidate_mask &= column.values <= -10
    if isolated_count := _count_isolated_maxima(-column, candidate_mask[::-1]):
        return isolated_count
    # A sentinel next to zero cannot be isolated. But counts are never negative, and are skewed to the right.
    negative_count = int((column.values < 0).sum())
    negatives, rest = column[:negative_count], column[negative_count:]
    are_candidates = 0 < negative_count <= 4 and candidate_mask[:negative_count].all()
    if not (are_candidates and len(rest) >= 4):
        return 0
    if negatives.cell_count == 1:
        is_distant = negatives.values[0] <= min(-99, 2 * rest.values[0] - rest.values[-1])
        return int(is_distant and rest.cell_count >= _MIN_SIGN_CELLS)
    median, maximum = rest.values[np.searchsorted(rest.counts.cumsum(), rest.cell_count / 2)], rest.values[-1]
    is_separated = (
        rest.values[0] - negatives.values[-1] > 2 * rest.resolution
        and rest.cell_count >= _MIN_SIGN_CELLS
        and negatives.counts.max() >= 3
    )
    is_below_counts = (
        negatives.cell_count >= 5 and median < maximum / 4 and maximum >= -10 * negatives.values[0]
    )
    return negative_count if is_separated or is_below_counts else 0


def count_high_sentinels(column: ValueCounts) -> int:
    """Return how many of the largest distinct values are sentinels."""
    multi_digit_count = _count_isolated_maxima(column, np.isin(column.values, _MULTI_DIGIT_SENTINELS))
    rest = column[: len(column) - multi_digit_count]
    if multi_digit_count and len(rest) > 2:
        last_digit = column.values[-multi_digit_count] % 10
        if np.allclose(rest.values[-3:] % 10, last_digit):  # prices such as 29, 49 and 99
            return 0
    return multi_digit_count + _count_single_digit_sentinels(rest)


def find_interior_sentinels(column: ValueCounts) -> list[int]:
    """Return the indices of the sentinels that lie within the range of the measurements."""
    candidates = np.flatnonzero(np.isin(column.values, _INTERIOR_SENTINELS)).tolist()
    return [index for index in candidates if _is_spike(column, index)]


def is_zero_isolated(column: ValueCounts) -> bool:
    """Return whether the minimum is zero and is separated from the positive values.

    Where measurements approach zero, about as many lie below the smallest positive one, x, as between x and
    2x. So five distinct values up to 2x, and none below x, indicate a quantity bounded away from zero.
    """
    positives = column[1:]
    if column.values[0] != 0 or len(positives) < 4 or positives.values[0] < 3 * positives.resolution:
        return False
    near_minimum_count = np.searchsorted(positives.values, 2 * positives.values[0], side="right")
    return bool(near_minimum_count >= min(5, len(positives)))


def find_placeholder_dates(days: ValueCounts) -> list[int]:
    """Return the indices of the placeholders among dates, which are given as days since 1970."""
    candidate_mask = np.isin(np.floor(days.values), _PLACEHOLDER_DAYS)
    other_days = days.values[~candidate_mask]
    if not len(other_days):
        return []
    # A placeholder is years from all other dates, and farther than they are from each other, or is a spike.
    margin = max(5 * 365.0, 2 * float(np.diff(other_days).max(initial=0)))
    is_distant = (days.values < other_days[0] - margin) | (days.values > other_days[-1] + margin)
    return [
        index
        for index in np.flatnonzero(candidate_mask).tolist()
        if is_distant[index] or _is_spike(days, index)
    ]


def _count_single_digit_sentinels(column: ValueCounts) -> int:
    """7, 8 and 9 are sentinels only above a short scale of consecutive integers."""
    candidate_count = int((column.values >= 7).sum())
    scale = column[: len(column) - candidate_count]
    is_consecutive = (
        len(scale) > 1 and scale.is_integer and scale.values[-1] - scale.values[0] == len(scale) - 1
    )
    if not (candidate_count and is_consecutive and scale.values[0] in (0, 1)):
        return 0
    has_rare_nine = column.values[-1] == 9 and scale.cell_count >= 0.8 * column.cell_count
    if column.values[-candidate_count] - scale.values[-1] < 3 and not has_rare_nine:
        return 0
    is_top_level_used = scale.counts[-1] >= 0.03 * scale.cell_count
    return (
        _count_isolated_maxima(column, np.isin(column.values, _SINGLE_DIGIT_SENTINELS))
        if is_top_level_used
        else 0
    )


def _count_isolated_maxima(column: ValueCounts, candidate_mask: Mask) -> int:
    """Return how many of the largest values, all in `candidate_mask`, are isolated from the rest."""
    trailing_count = len(column) - 1 if candidate_mask.all() else int(np.argmin(candidate_mask[::-1]))
    for isolated_count in range(min(trailing_count, _MAX_ISOLATED_VALUES), 0, -1):
        rest, candidates = column[:-isolated_count], column[-isolated_count:]
        is_separated = candidates.values[0] - rest.values[-1] > 1.5 * rest.resolution
        if (
            is_separated
            and _compute_surprisal(rest, candidates.values[0], candidates.cell_count) >= MIN_SURPRISAL
        ):
            return isolated_count
    return 0


def _compute_surprisal(rest: ValueCounts, value: float, cell_count: int) -> float:
    """Return the negative log-probability that `cell_count` cells lie as far above `rest` as `value`.

    The tail is modelled as Pareto, which allows for skewed columns, with Hill's (1975) estimate s of its
    scale. On the log scale, the spacing below the k largest values is then exponential with mean s / k (Renyi
    1953). The next possible value after the largest has surprisal 0, however many cells hold it.
    """
    resolution = rest.resolution
    origin = rest.values[0] - resolution
    largest_cells = np.repeat(rest.values[-_TAIL_SIZE:], np.minimum(rest.counts[-_TAIL_SIZE:], _TAIL_SIZE))
    log_tail = np.log(largest_cells[-min(_TAIL_SIZE, len(largest_cells) // 2 + 1) :] - origin)
    log_next_value = np.log(rest.values[-1] + resolution - origin)
    tail_scale = max(np.mean(log_tail - log_tail[0]), (log_next_value - log_tail[-1]) / 2, 1e-12)
    return float(cell_count * (np.log(value - origin) - log_next_value) / tail_scale)


def _is_spike(column: ValueCounts, index: int) -> bool:
    """Whether one value is far more frequent than any other but the minimum, which is often a true floor."""
    other_counts = np.delete(column.counts, [0, index])
    return len(other_counts) >= 10 and bool(column.counts[index] >= max(8, 4 * other_counts.max()))
