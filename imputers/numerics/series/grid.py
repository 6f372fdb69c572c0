"""Places the rows of one or many series on a regular time grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector

SECONDS_PER_DAY = 86_400
SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY
SECONDS_PER_YEAR = 365.2425 * SECONDS_PER_DAY
MIN_MONTHLY_STEP_SECONDS = 28 * SECONDS_PER_DAY
MIN_CLOSED_CYCLES = 2.5
MAX_CLOSED_OCCUPANCY = 0.1
MIN_OPEN_OCCUPANCY = 0.8
MAX_POSITIONS_PER_ROW = 5
"""Long interruptions are shortened until the grid has at most this many positions per row."""


@dataclass(frozen=True, eq=False)
class TimeScale:
    """Converts times to grid steps. Closed times, such as a market's nights and weekends, take no step."""

    step: float
    """In the time column's units."""
    is_date: bool
    phase: float = 0.0
    """The time of the slot that starts a cycle."""
    open_mask: Mask | None = None
    """For each step of a week or a day, whether rows are recorded in it. None if they are in all."""

    @classmethod
    def from_times(cls, times: Vector, series: Index, is_date: bool) -> TimeScale:
        """Take the lower quartile of the intervals, which is the step of a grid with few absent rows."""
        order = np.lexsort((times, series))
        intervals = np.diff(times[order])[np.diff(series[order]) == 0]
        intervals = intervals[intervals > 0]
        if not len(intervals):
            return cls(1.0, is_date=False)
        quartile, median = np.quantile(intervals, [0.25, 0.5], method="lower")
        step = float(median if median < 1.2 * quartile else quartile)  # jitter around one step
        if is_date and step >= MIN_MONTHLY_STEP_SECONDS:
            month = SECONDS_PER_YEAR / 12
            step = month * round(step / month)
        if not is_date or step < 1 or SECONDS_PER_DAY % step or intervals.max() < 1.5 * step:
            return cls(step, is_date)
        phase = float(times[0] % step)
        return cls(
            step, is_date, phase, _find_open_slots((times - phase) / step, intervals.sum() / step, step)
        )

    def encode_times(self, times: Vector) -> Vector:
        if self.open_mask is None:
            return times / self.step
        cycles, slots = np.divmod(np.rint((times - self.phase) / self.step), len(self.open_mask))
        open_counts = self.open_mask.cumsum(dtype=np.float64)
        steps: Vector = cycles * open_counts[-1] + open_counts[slots.astype(np.intp)]
        return steps

    @property
    def calendar_periods(self) -> list[float]:
        """The lengths in steps of a day, a week and a year. Open days of unequal length have no period."""
        if not self.is_date:
            return []
        periods = [seconds / self.step for seconds in (SECONDS_PER_DAY, SECONDS_PER_WEEK, SECONDS_PER_YEAR)]
        if self.open_mask is None:
            return periods
        day_lengths = self.open_mask.reshape(-1, round(periods[0])).sum(axis=1)
        day_lengths = np.unique(day_lengths[day_lengths > 0]).astype(float).tolist()
        longer = [float(period * self.open_mask.sum() / len(self.open_mask)) for period in periods[1:]]
        return day_lengths + longer if len(day_lengths) == 1 else longer


def _find_open_slots(steps: Vector, span: float, step_seconds: float) -> Mask | None:
    """Return which slots of a week or day have rows, if nearly always, and the others nearly never."""
    for cycle_seconds in (SECONDS_PER_WEEK, SECONDS_PER_DAY):
        slot_count = round(cycle_seconds / step_seconds)
        if np.ptp(steps) < MIN_CLOSED_CYCLES * slot_count:
            continue
        counts = np.bincount((np.rint(steps) % slot_count).astype(np.intp), minlength=slot_count)
        occupancies = counts * slot_count / span
        is_open = occupancies > MAX_CLOSED_OCCUPANCY
        if 0 < is_open.mean() < 0.9 and occupancies[is_open].mean() > MIN_OPEN_OCCUPANCY:
            return is_open
    return None


@dataclass(frozen=True, eq=False)
class SeriesGrid:
    """The series laid end to end, each in time order, with a position for every step."""

    row_positions: Index
    series: Index
    """The ascending series code of each position."""
    steps: Vector
    """The time of each position, in steps since time 0."""

    @classmethod
    def from_rows(cls, times: Vector, series: Index, scale: TimeScale) -> SeriesGrid:
        """Rows with equal times take consecutive positions."""
        order = np.lexsort((times, series))
        steps, sorted_series = scale.encode_times(times[order]), series[order]
        increments = np.maximum(np.rint(np.diff(steps)), 1)
        increments[np.diff(sorted_series) != 0] = 1
        while increments.sum() > MAX_POSITIONS_PER_ROW * len(order):
            increments = np.minimum(increments, increments.max() // 2)
        positions = np.append(0, increments.cumsum()).astype(np.intp)
        row_positions = np.empty_like(positions)
        row_positions[order] = positions
        grid_series = np.repeat(sorted_series, np.append(np.diff(positions), 1))
        return cls(row_positions, grid_series, np.interp(np.arange(len(grid_series)), positions, steps))

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def history(self) -> Index:
        """The number of earlier positions in the same series."""
        return np.arange(len(self)) - self.series.searchsorted(self.series)

    @cached_property
    def future(self) -> Index:
        """The number of later positions in the same series."""
        return self.series.searchsorted(self.series, "right") - 1 - np.arange(len(self))

    @cached_property
    def first_simultaneous(self) -> Index:
        """The first position, in any series, that has each position's time."""
        steps = np.rint(self.steps - self.steps[0])
        _, first_positions, codes = np.unique(steps, return_index=True, return_inverse=True)
        return first_positions[codes]

    @property
    def typical_length(self) -> int:
        """The length of the series that holds the median position."""
        return int(np.median(self.history + self.future)) + 1

    def scatter_rows(self, values: Matrix) -> Matrix:
        """Return `values` by position, with NaN where no row is."""
        scattered = np.full((len(self), values.shape[1]), np.nan, order="F")
        scattered[self.row_positions] = values
        return scattered


def find_adjacent_observed(is_observed: np.ndarray, history: Index, future: Index) -> tuple[Index, Index]:
    """Return each position's nearest observed position at or before it, and at or after it.

    Where its series has none on one side, the other side's is given; with none at all, the position itself.
    """
    positions = np.arange(len(is_observed))
    left = np.maximum.accumulate(np.where(is_observed, positions, -1))
    right = np.minimum.accumulate(np.where(is_observed, positions, len(positions))[::-1])[::-1]
    has_left, has_right = left >= positions - history, right <= positions + future
    fallback = np.where(has_left, left, np.where(has_right, right, positions))
    return fallback, np.where(has_right, right, fallback)


def interpolate_columns(values: Matrix, grid: SeriesGrid) -> Matrix:
    """Interpolate NaN linearly within each series; a series with no observed value gets 0."""
    interpolated = np.empty(values.shape, order="F")
    positions = np.arange(len(grid))
    for column, cells in enumerate(values.T):
        left, right = find_adjacent_observed(~np.isnan(cells), grid.history, grid.future)
        fractions = (positions - left) / np.maximum(right - left, 1)
        interpolated[:, column] = cells[left] + fractions * (cells[right] - cells[left])
    return np.nan_to_num(interpolated, copy=False)
