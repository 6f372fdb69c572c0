"""Rows that the design implies and the table lacks: missed visits, and skipped steps of a regular series."""

from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask, Vector
from imputers.data.holidays import find_holidays
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.numerics.multilevel.cluster_sums import find_constant_values
from imputers.numerics.series.clock import find_clock_zone, is_skipped_time
from imputers.schema import SECONDS_PER_DAY, Kind

MIN_VISIT_ATTENDANCE = 0.1
"""A time that a smaller fraction of the subjects attend is an unscheduled visit."""
MAX_LATE_ENTRY_FRACTION = 0.25
"""If more subjects lack the first visit, entry is staggered, and earlier visits are not absent."""
MIN_SCHEDULE_GROUP_SIZE = 5
MAX_SCHEDULE_GROUP_COUNT = 10
MIN_UNIT_STEP_FRACTION = 0.6
"""The fraction of a regular series' intervals that are one step long."""
MIN_ON_GRID_FRACTION = 0.95
_STEP_TOLERANCE = 0.05
_MAX_CANDIDATES_PER_ROW = 8
_SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY


@dataclass(frozen=True, eq=False)
class AbsentRows:
    """One element per absent row."""

    template_rows: Index
    """The cluster's latest earlier row, or its first row if it has no earlier one."""
    times: Vector

    def __len__(self) -> int:
        return len(self.times)


_NO_ABSENT_ROWS = AbsentRows(np.zeros(0, np.intp), np.zeros(0))


def find_absent_rows(table: Table) -> AbsentRows:
    """Return the absent rows of a common schedule or of a regular series. Irregular times have none."""
    structure = table.structure
    if structure.times is None or structure.time_column is None:
        return _NO_ABSENT_ROWS
    clusters = np.zeros(table.shape[0], np.intp) if structure.clusters is None else structure.clusters
    # A row without a time may be the very row that seems absent, so its cluster is skipped.
    is_unknown = np.isnan(table.values[:, [structure.time_column, *structure.cluster_columns]]).any(axis=1)
    is_unknown = np.isin(clusters, clusters[is_unknown])
    rows = np.flatnonzero(~is_unknown)
    if len(rows) < 2:
        return _NO_ABSENT_ROWS
    if structure.design == DesignType.COMMON_SCHEDULE:
        absent_rows = _find_missed_visits(table, rows, clusters)
    elif structure.design in (DesignType.SERIES, DesignType.STACKED_SERIES):
        absent_rows = _find_skipped_steps(table, rows, clusters)
    else:
        return _NO_ABSENT_ROWS
    is_kept = ~_is_after_exit(table, clusters, absent_rows)
    return AbsentRows(absent_rows.template_rows[is_kept], absent_rows.times[is_kept])


def collect_group_values(values: Vector, codes: Index) -> Vector | None:
    """Return each group's value if the observed `values` are constant within groups, and None otherwise."""
    group_values = find_constant_values(values, codes)
    if group_values is None or np.count_nonzero(~np.isnan(values)) == np.count_nonzero(
        ~np.isnan(group_values)
    ):
        return None
    return group_values


def _find_missed_visits(table: Table, rows: Index, clusters: Index) -> AbsentRows:
    schedule, times = table.structure.schedule, table.structure.times
    assert schedule is not None and times is not None
    row_by_visit = np.full((clusters.max() + 1, len(schedule)), -1)
    row_by_visit[clusters[rows], schedule.searchsorted(times[rows])] = rows
    is_present = row_by_visit >= 0
    is_subject = is_present.any(axis=1)
    is_scheduled = is_present[is_subject].mean(axis=0) >= MIN_VISIT_ATTENDANCE
    is_absent = ~is_present & is_subject[:, None] & is_scheduled
    if not is_absent.any():
        return _NO_ABSENT_ROWS
    if is_absent[is_subject, is_scheduled.argmax()].mean() > MAX_LATE_ENTRY_FRACTION:
        is_absent &= np.logical_or.accumulate(is_present, axis=1)
    is_absent &= ~_find_unscheduled_visits(table, clusters, is_present)
    latest_visits = np.maximum.accumulate(np.where(is_present, np.arange(len(schedule)), -1), axis=1)
    subjects, visits = np.nonzero(is_absent)
    template_visits = np.maximum(latest_visits[subjects, visits], is_present.argmax(axis=1)[subjects])
    return AbsentRows(row_by_visit[subjects, template_visits], schedule[visits])


def _find_unscheduled_visits(table: Table, clusters: Index, is_present: Mask) -> Mask:
    """Mark the visits that nobody in a subject's group attends, as when each arm has its own schedule."""
    is_unscheduled = np.zeros_like(is_present)
    for values in table.values.T:
        if (subject_values := collect_group_values(values, clusters)) is None:
            continue
        levels, sizes = np.unique(subject_values[~np.isnan(subject_values)], return_counts=True)
        for level in (
            levels[sizes >= MIN_SCHEDULE_GROUP_SIZE] if len(levels) <= MAX_SCHEDULE_GROUP_COUNT else ()
        ):
            is_member = subject_values == level
            # The group's absence is evidence only if dropout at the overall rate would not explain it.
            chance = (1 - is_present.mean(axis=0)) ** is_member.sum()
            is_unscheduled[is_member] |= ~is_present[is_member].any(axis=0) & (chance < 0.001)
    return is_unscheduled


def _find_skipped_steps(table: Table, rows: Index, clusters: Index) -> AbsentRows:
    structure = table.structure
    assert structure.times is not None and structure.time_column is not None
    kind = table.schema.kinds[structure.time_column]
    rows = rows[np.lexsort((structure.times[rows], clusters[rows]))]
    times = structure.times[rows]
    month_grid = _MonthGrid.from_times(times) if kind == Kind.DATE else None
    positions = times if month_grid is None else month_grid.encode_times(times)
    intervals = np.diff(positions)
    pairs = np.flatnonzero((np.diff(clusters[rows]) == 0) & (intervals > 0))
    if not len(pairs) or kind not in (Kind.DATE, Kind.NUMBER):
        return _NO_ABSENT_ROWS
    step = np.sort(intervals[pairs])[len(pairs) // 2]
    step_counts = np.rint(intervals[pairs] / step)
    is_on_grid = np.abs(intervals[pairs] / step - step_counts) <= _STEP_TOLERANCE
    absent_counts = np.where(is_on_grid, np.maximum(step_counts - 1, 0), 0)
    if (
        is_on_grid.mean() < MIN_ON_GRID_FRACTION
        or np.mean(step_counts == 1) < MIN_UNIT_STEP_FRACTION
        or absent_counts.sum() > _MAX_CANDIDATES_PER_ROW * len(rows)
    ):
        return _NO_ABSENT_ROWS
    previous = np.repeat(pairs, absent_counts.astype(np.intp))
    offsets = np.arange(len(previous)) - previous.searchsorted(previous) + 1
    absent_times = positions[previous] + offsets * step
    if month_grid:
        absent_times = month_grid.decode_positions(absent_times)
    elif kind == Kind.DATE:
        is_open = ~_is_closed(absent_times, times, step)
        if is_open.any() and step <= SECONDS_PER_DAY:
            days = (
                part.astype("datetime64[s]").astype("datetime64[D]")
                for part in (absent_times[is_open], times)
            )
            is_open[is_open.copy()] = ~find_holidays(*days)
        if is_open.any() and (zone := find_clock_zone(times, clusters[rows])):
            is_open &= ~is_skipped_time(absent_times, zone)
        previous, absent_times = previous[is_open], absent_times[is_open]
    else:
        absent_times = np.round(absent_times, 9)
    return AbsentRows(rows[previous], absent_times) if len(previous) <= len(rows) else _NO_ABSENT_ROWS


def _is_closed(absent_times: Vector, times: Vector, step: float) -> Mask:
    """Mark the weekdays, times of day and times of the week that recur and are (nearly) never recorded."""
    is_closed = np.zeros(len(absent_times), dtype=bool)
    if step > SECONDS_PER_DAY or not len(absent_times):
        return is_closed
    all_times = np.concatenate([absent_times, times])
    is_recorded = np.arange(len(all_times)) >= len(absent_times)
    for period, resolution, min_cycle_count in (
        (SECONDS_PER_DAY, step, 3),
        (_SECONDS_PER_WEEK, step, 3),
        (_SECONDS_PER_WEEK, SECONDS_PER_DAY, 2),
    ):
        slots = np.unique(all_times % period // resolution, return_inverse=True)[1]
        cycles = all_times // period
        first_cycles, last_cycles = np.full(slots.max() + 1, np.inf), np.full(slots.max() + 1, -np.inf)
        np.minimum.at(first_cycles, slots, cycles)
        np.maximum.at(last_cycles, slots, cycles)
        is_rare = np.bincount(slots, is_recorded) <= 0.1 * np.bincount(slots)
        is_closed |= (is_rare & (last_cycles - first_cycles + 1 >= min_cycle_count))[slots[~is_recorded]]
    return is_closed


@dataclass(frozen=True)
class _MonthGrid:
    """Dates at a fixed offset from the start of a month, or of the next one, in steps of whole months."""

    offset_seconds: float

    @classmethod
    def from_times(cls, times: Vector) -> _MonthGrid | None:
        for month_shift in (0, 1):
            offsets = times - cls(0).decode_positions(cls(0).encode_times(times) + month_shift)
            if (offsets == offsets[0]).all():
                return cls(float(offsets[0]))
        return None

    def encode_times(self, times: Vector) -> Vector:
        return (times - self.offset_seconds).astype("datetime64[s]").astype("datetime64[M]").astype(float)

    def decode_positions(self, months: Vector) -> Vector:
        return months.astype("datetime64[M]").astype("datetime64[s]").astype(float) + self.offset_seconds


def _is_after_exit(table: Table, clusters: Index, absent_rows: AbsentRows) -> Mask:
    """Mark the rows after a declared duration that ended in the event, or after a row that has the event."""
    structure, templates = table.structure, absent_rows.template_rows
    if structure.duration_column is None and structure.event_column is None:
        return np.zeros(len(absent_rows), dtype=bool)
    assert structure.times is not None and structure.time_column is not None
    has_exit = np.ones(len(absent_rows), dtype=bool)
    if structure.event_column is not None:
        events = table.values[:, structure.event_column]
        has_exit = _compute_group_maxima(events, clusters)[clusters[templates]] == np.fmax.reduce(events)
    is_comparable = structure.duration_column is not None and table.schema.is_numeric[structure.time_column]
    exit_times = table.values[:, structure.duration_column] if is_comparable else structure.times
    return has_exit & (absent_rows.times > _compute_group_maxima(exit_times, clusters)[clusters[templates]])


def _compute_group_maxima(values: Vector, codes: Index) -> Vector:
    maxima = np.full(codes.max() + 1, np.nan)
    np.fmax.at(maxima, codes, values)
    return maxima
