"""Daylight saving time. A table rarely names its time zone, so one zone stands for each rule of change."""

from functools import cache

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Vector

SECONDS_PER_HOUR = 3600
SEASON_ZONES = ("Europe/Berlin", "America/New_York", "Australia/Sydney")
"""Zones that change their clocks on different days."""
CLOCK_ZONES = (*SEASON_ZONES, "Europe/London", "Europe/Helsinki", "Pacific/Auckland")
"""Zones that change their clocks on different days or at different local hours."""
FIRST_YEAR, LAST_YEAR = 1980, 2100


@cache
def _get_changes(zone: str, year: int) -> tuple[Vector, Vector]:
    """Return the standard times, in seconds, at which the clock goes forward, and back."""
    # The hours of September to November and of March and April hold every change.
    hours = np.datetime64(f"{year}-03-01", "s") + SECONDS_PER_HOUR * np.r_[: 61 * 24, 184 * 24 : 275 * 24]
    local = pd.DatetimeIndex(hours, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy("datetime64[s]")
    offsets = (local - hours).astype(float)
    standard_times, jumps = hours[1:].astype(float) + offsets.min(), np.diff(offsets)
    return standard_times[jumps > 0], standard_times[jumps < 0]


def _collect_changes(zone: str, times: Vector) -> tuple[Vector, Vector]:
    """Return the changes from the year before `times` to the year of the last one."""
    first, last = (
        1970 + int(time // (365.2425 * 24 * SECONDS_PER_HOUR)) for time in (times.min(), times.max())
    )
    changes = [
        _get_changes(zone, year) for year in range(max(first - 1, FIRST_YEAR), min(last, LAST_YEAR) + 1)
    ]
    forward, backward = (
        np.concatenate([np.zeros(0), *(part[index] for part in changes)]) for index in (0, 1)
    )
    return forward, backward


def _is_within_hour(times: Vector, starts: Vector) -> Mask:
    return starts.searchsorted(times, "right") > starts.searchsorted(times - SECONDS_PER_HOUR, "right")


def is_summer_time(standard_times: Vector, zone: str) -> Mask:
    forward, backward = _collect_changes(zone, standard_times)
    latest = [
        np.append(-np.inf, part)[part.searchsorted(standard_times, "right")] for part in (forward, backward)
    ]
    return latest[0] > latest[1]


def is_skipped_time(local_times: Vector, zone: str) -> Mask:
    """Mark the times that a clock in `zone` never shows."""
    return _is_within_hour(local_times, _collect_changes(zone, local_times)[0])


def find_clock_zone(times: Vector, series: Index | None) -> str | None:
    """Return a zone whose skipped or repeated hours show in `times`, which are then local."""
    series = np.zeros(len(times), np.intp) if series is None else series
    order = np.lexsort((times, series))
    order = order[~np.isnan(times[order])]
    times, intervals = times[order], np.where(np.diff(series[order]) == 0, np.diff(times[order]), np.nan)
    steps = intervals[intervals > 0]
    if not len(steps) or (step := np.median(steps)) > SECONDS_PER_HOUR:
        return None
    # A skipped hour follows each of `gap_starts`.
    gap_starts = times[:-1][np.abs(intervals - SECONDS_PER_HOUR - step) < step / 2] + step
    repeats = times[1:][intervals == 0]
    if not len(gap_starts) + len(repeats):
        return None
    for zone in CLOCK_ZONES:
        forward, backward = _collect_changes(zone, times)
        has_evidence = _is_within_hour(gap_starts, forward).any() or _is_within_hour(repeats, backward).any()
        if has_evidence and not _is_within_hour(times, forward).any():
            return zone
    return None


def convert_to_standard_time(local_times: Vector, series: Index, zone: str) -> Vector:
    """Undo the clock changes. The two passes of a repeated hour are told apart by the rows' order."""
    is_summer = is_summer_time(local_times, zone)
    rows = np.flatnonzero(_is_within_hour(local_times, _collect_changes(zone, local_times)[1]))
    is_newest_first = np.count_nonzero(np.diff(local_times) < 0) > np.count_nonzero(np.diff(local_times) > 0)
    rows = rows[::-1] if is_newest_first else rows
    is_summer[rows] = ~pd.DataFrame({"series": series[rows], "time": local_times[rows]}).duplicated()
    return local_times - SECONDS_PER_HOUR * is_summer
