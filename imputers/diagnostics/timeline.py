"""Missing values along a time axis: their runs, and their calendar pattern."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Vector
from imputers.data.table import Table
from imputers.diagnostics.cluster_patterns import format_cluster_label
from imputers.diagnostics.study_design import find_runs, get_cluster_codes, sort_rows
from imputers.schema import SECONDS_PER_DAY, Kind

MAX_LINE_BINS = 1000
MAX_MARKED_RUNS = 500
MAX_LISTED_SERIES = 200
WEEKDAY_LABELS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTH_LABELS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True, eq=False)
class SeriesLine:
    """One column over time. A long series keeps the extremes of each bin, and NaN breaks the line."""

    column: str
    time_name: str
    is_date: bool
    times: Vector
    values: Vector

    @classmethod
    def from_rows(cls, table: Table, column: int, rows: Index) -> Self:
        """`rows` must be in time order."""
        times, time_column = table.structure.times, table.structure.time_column
        assert times is not None and time_column is not None
        rows = rows[select_extremes(table.values[rows, column])]
        names, is_date = table.schema.names, table.schema.get_kind(time_column) == Kind.DATE
        return cls(names[column], names[time_column], is_date, times[rows], table.values[rows, column])


def select_extremes(values: Vector) -> Index:
    """Return the indices of the minimum and the maximum in each of at most MAX_LINE_BINS bins."""
    bin_size = -(-len(values) // MAX_LINE_BINS)
    if bin_size <= 2:
        return np.arange(len(values))
    bins = np.pad(values, (0, -len(values) % bin_size), constant_values=np.nan).reshape(-1, bin_size)
    offsets = [np.nan_to_num(sign * bins, nan=np.inf).argmin(axis=1) for sign in (1, -1)]
    return np.unique(np.array(offsets) + np.arange(len(bins)) * bin_size)


def get_series_rows(table: Table, cluster: int) -> Index:
    """Return the cluster's rows that have a time, in time order."""
    times = table.structure.times
    assert times is not None
    rows = np.flatnonzero((get_cluster_codes(table) == cluster) & ~np.isnan(times))
    return rows[np.argsort(times[rows], kind="stable")]


def rank_incomplete_clusters(table: Table, column_name: str) -> dict[int, str]:
    """Return the code and label of the clusters that lack values in a column, most missing first."""
    clusters = get_cluster_codes(table)
    missing_rows = np.flatnonzero(table.missing[:, table.schema.get_index(column_name)])
    codes, first_positions, counts = np.unique(clusters[missing_rows], return_index=True, return_counts=True)
    return {
        int(codes[position]): format_cluster_label(table, missing_rows[first_positions[position]])
        for position in np.argsort(-counts, kind="stable")[:MAX_LISTED_SERIES]
    }


@dataclass(frozen=True, eq=False)
class Timeline:
    """`line` and `run_spans` describe one series, and the other fields all series."""

    line: SeriesLine
    run_spans: Matrix
    """The first and last time of the longest runs, each widened by half a time step."""
    max_unmarked_length: int
    """`run_spans` has exactly the runs that are longer than this."""
    run_count: int
    longest_run_length: int
    run_length_counts: pd.Series
    """The number of runs in each range of lengths."""
    calendar: dict[str, pd.Series]
    """The missing fraction by hour, weekday and month, for those that the series resolves."""


def summarize_timeline(table: Table, column_name: str, cluster: int = 0) -> Timeline:
    """`table` must have a time column, and its absent rows."""
    column, times = table.schema.get_index(column_name), table.structure.times
    assert times is not None
    order, rows = sort_rows(table), get_series_rows(table, cluster)
    all_lengths = find_runs(table.missing[order, column], get_cluster_codes(table)[order])[1]
    starts, lengths = find_runs(table.missing[rows, column], np.zeros(len(rows), np.intp))
    by_length = np.argsort(-lengths, kind="stable")
    # Runs of one length are all marked or none, or the figure would suggest that they stop at some time.
    max_unmarked_length = int(lengths[by_length[MAX_MARKED_RUNS:]].max(initial=0))
    marked = by_length[lengths[by_length] > max_unmarked_length]
    half_step = np.median(np.diff(times[rows])) / 2 if len(rows) > 1 else 0.5
    spans = times[rows[np.column_stack([starts, starts + lengths - 1])[marked]]] + [-half_step, half_step]
    line = SeriesLine.from_rows(table, column, rows)
    return Timeline(
        line=line,
        run_spans=spans,
        max_unmarked_length=max_unmarked_length,
        run_count=len(all_lengths),
        longest_run_length=int(all_lengths.max(initial=0)),
        run_length_counts=_count_run_lengths(all_lengths),
        calendar=_compute_calendar(table, column, times, 2 * half_step) if line.is_date else {},
    )


def _count_run_lengths(lengths: Index) -> pd.Series:
    """Count the runs of length 1, 2, 3 to 4, 5 to 8, and so on."""
    counts = np.bincount(np.ceil(np.log2(lengths)).astype(np.intp))
    labels = [
        f"{2**power // 2 + 1:,}–{2**power:,}" if power > 1 else str(2**power) for power in range(len(counts))
    ]
    return pd.Series(counts, labels)


def _compute_calendar(table: Table, column: int, times: Vector, step: float) -> dict[str, pd.Series]:
    missing_mask = table.missing[:, column]
    is_counted = (missing_mask | ~np.isnan(table.values[:, column])) & ~np.isnan(times)
    timestamps = pd.DatetimeIndex(times[is_counted].astype("int64").astype("datetime64[s]"))
    calendar = {}
    for name, codes, labels, cycle_days in (
        ("Hour", timestamps.hour, [f"{hour:02}" for hour in range(24)], 1),
        ("Weekday", timestamps.day_of_week, WEEKDAY_LABELS, 7),
        ("Month", timestamps.month - 1, MONTH_LABELS, 365),
    ):
        fractions = pd.Series(missing_mask[is_counted]).groupby(codes).mean()
        if len(fractions) > 1 and step < 0.9 * cycle_days * SECONDS_PER_DAY:
            calendar[name] = fractions.rename(dict(enumerate(labels)))
    return calendar
