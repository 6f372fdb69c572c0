"""Counts of missing values by group, value range or time period."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from imputers.arrays import Index, Mask, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.diagnostics.patterns import build_not_applicable_mask
from imputers.schema import Kind, Schema, format_label

MAX_GROUPS = 30
ROW_BIN_COUNT = 12
PERIODS = ("day", "week", "month", "year")
_UNIT_BY_PERIOD = {
    "minute": "m",
    "hour": "h",
    "day": "D",
    "week": "D",
    "month": "M",
    "year": "Y",
    "decade": "10Y",
    "century": "100Y",
}


def format_group_label(schema: Schema, column: int, value: float) -> str:
    """Format a stored value as its level, its date, or a number with at most six significant digits."""
    if column in schema.levels:
        return schema.describe_value(column, value)
    if schema.kinds[column] == Kind.DATE:
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return format_label(float(f"{value:.6g}") if value % 1 else float(value))


@dataclass(frozen=True, eq=False)
class GroupMissingness:
    """Counts have shape (groups, columns)."""

    group_column: str
    group_labels: list[str]
    is_ordered: bool
    """Whether the groups are value ranges or periods, as opposed to levels."""
    column_names: list[str]
    missing_counts: Index
    applicable_counts: Index


def count_missing_by_group(
    data: TableLike, group_column: str | None, columns: Index, period: str | None = None
) -> GroupMissingness:
    """Count missing values in each level, range or period of `group_column`; if None, in ranges of rows.

    `period` is one of PERIODS, for a date column. None selects one that gives few groups.
    """
    table, title = as_table(data), group_column or "Rows"
    if group_column is None:
        edges = np.unique(np.linspace(0, table.shape[0], ROW_BIN_COUNT + 1).astype(int))
        group_codes = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        labels = [f"{start + 1:,}–{end:,}" for start, end in pairwise(edges)]
        is_ordered = True
    else:
        column = table.schema.get_index(group_column)
        observed_mask = ~np.isnan(table.values[:, column])
        values = table.values[observed_mask, column]
        if table.schema.kinds[column] == Kind.DATE and (period := period or _select_period(values)):
            observed_codes, labels = _group_dates(values, period)
            title += ", by week from Monday" if period == "week" else f", by {period}"
        else:
            observed_codes, labels = _group_values(table.schema, column, values)
        group_codes = np.full(len(observed_mask), len(labels))
        group_codes[observed_mask] = observed_codes
        labels = [*labels, "(missing)"]
        is_ordered = column not in table.schema.levels

    def count_by_group(mask: Mask) -> Index:
        return np.column_stack([np.bincount(group_codes[rows], minlength=len(labels)) for rows in mask.T])

    group_sizes = np.bincount(group_codes, minlength=len(labels))
    applicable_counts = group_sizes[:, None] - count_by_group(build_not_applicable_mask(table, columns))
    occupied_groups = np.flatnonzero(group_sizes)
    return GroupMissingness(
        group_column=title,
        group_labels=[labels[group] for group in occupied_groups],
        is_ordered=is_ordered,
        column_names=table.schema.get_names(columns),
        missing_counts=count_by_group(table.missing[:, columns])[occupied_groups],
        applicable_counts=applicable_counts[occupied_groups],
    )


def _select_period(dates: Vector) -> str | None:
    """Return the shortest period that gives few groups; None if the distinct dates are few already."""
    if len(distinct_dates := np.unique(dates)) <= MAX_GROUPS:
        return None
    periods = (
        name
        for name in _UNIT_BY_PERIOD
        if len(np.unique(_floor_dates(distinct_dates, name))) <= 2 * MAX_GROUPS
    )
    return next(periods, "century")


def _floor_dates(dates: Vector, period: str) -> np.ndarray:
    starts = dates.astype("int64").astype("datetime64[s]").astype(f"datetime64[{_UNIT_BY_PERIOD[period]}]")
    return np.busday_offset(starts, 0, roll="backward", weekmask="Mon") if period == "week" else starts


def _group_dates(dates: Vector, period: str) -> tuple[Index, list[str]]:
    starts, codes = np.unique(_floor_dates(dates, period), return_inverse=True)
    return codes, [str(start).replace("T", " ") for start in starts]


def _group_values(schema: Schema, column: int, values: Vector) -> tuple[Index, list[str]]:
    """Return each value's group and the group labels: distinct values, top levels or deciles."""

    def format_labels(label_values: Vector) -> list[str]:
        return [format_group_label(schema, column, value) for value in label_values]

    distinct_values, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct_values) <= MAX_GROUPS:
        return codes, format_labels(distinct_values)
    if column in schema.levels:
        most_frequent = np.sort(np.argsort(-counts, kind="stable")[: MAX_GROUPS - 1])
        groups = np.full(len(distinct_values), len(most_frequent))
        groups[most_frequent] = np.arange(len(most_frequent))
        return groups[codes], [*format_labels(distinct_values[most_frequent]), "(all others)"]
    minima = np.unique(np.quantile(values, np.arange(10) / 10, method="lower"))
    maxima = np.append(distinct_values[np.searchsorted(distinct_values, minima[1:]) - 1], distinct_values[-1])
    labels = [
        lower if lower == upper else f"{lower} to {upper}"
        for lower, upper in zip(format_labels(minima), format_labels(maxima), strict=True)
    ]
    return np.searchsorted(minima, values, side="right") - 1, labels
