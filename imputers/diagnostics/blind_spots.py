"""Blind spots: groups and periods in which a column is systematically missing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import gammaln

from imputers.arrays import Index, Mask, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.diagnostics.group_missingness import MAX_GROUPS, format_group_label
from imputers.diagnostics.run_limits import estimate_max_run_length
from imputers.diagnostics.study_design import SERIES_DESIGNS, find_runs
from imputers.formatting import format_count, format_names
from imputers.numerics.sampling import sample_indices
from imputers.schema import Kind

MAX_SEARCHED_COLUMNS = 60
MAX_GROUPING_COLUMNS = 10
MAX_SEARCH_COST = 2e8
"""Limits the combinations of grouping columns, in approximate array elements visited."""
MIN_MISSING_COUNT = 8
FALSE_POSITIVE_RATE = 1e-3
"""A blind spot is reported if values missing completely at random would produce one less often than this."""


@dataclass(frozen=True)
class GroupCondition:
    column: str
    value: str | None
    """The group's label; None after redaction."""


@dataclass(frozen=True)
class RowRange:
    """Zero-based row indices, both inclusive."""

    first: int
    last: int

    def __str__(self) -> str:
        return f"in rows {self.first + 1:,} to {self.last + 1:,}"


@dataclass(frozen=True)
class DateRange:
    """ISO dates or timestamps, both inclusive."""

    first: str
    last: str

    def __str__(self) -> str:
        return f"from {self.first} to {self.last}"


@dataclass(frozen=True, eq=False)
class BlindSpot:
    """Missing values that can only be imputed by extrapolation from other groups or periods."""

    column: str
    group: tuple[GroupCondition, ...]
    period: RowRange | DateRange | None
    row_indices: Index
    """Empty after redaction."""
    missing_count: int
    missing_fraction: float
    """`missing_count` as a fraction of the column's missing values."""

    def redact(self) -> Self:
        """Remove row numbers, and a group's values and dates: in repeated measures, a group is one person."""
        keeps_period = isinstance(self.period, DateRange) and not self.group
        return replace(
            self,
            group=tuple(GroupCondition(condition.column, None) for condition in self.group),
            period=self.period if keeps_period else None,
            row_indices=np.empty(0, dtype=np.intp),
        )

    def format_location(self) -> str:
        """Describe the group and the period: "in rows 52 to 61 where Month is 6"."""
        if any(condition.value is None for condition in self.group):
            return f"in one group by {format_names(condition.column for condition in self.group)}"
        phrases = [] if self.period is None else [str(self.period)]
        if self.group:
            conditions = (f"{condition.column} is {condition.value}" for condition in self.group)
            phrases.append(f"where {' and '.join(conditions)}")
        return " ".join(phrases) or "in some rows"

    def __str__(self) -> str:
        count = format_count(self.missing_count, "missing value")
        return f"'{self.column}' has no observed value {self.format_location()} ({count})."


class _Candidate(NamedTuple):
    column: int
    grouping_columns: tuple[int, ...]
    period: RowRange | DateRange | None
    row_indices: Index


def blind_spots(data: TableLike) -> list[BlindSpot]:
    """Find whole groups or periods in which a column has no observed value.

    The 60 most incomplete columns are searched. A group is a combination of values of one to three
    low-cardinality columns. A period is a contiguous run in the order of the first date column, or else of
    the rows, overall or within a group. In a time series, a run is reported only if it is too long for
    `compare` to hold out one like it.

    Parameters
    ----------
    data : Table or DataFrame
        The incomplete data.

    Returns
    -------
    list of BlindSpot
        Largest first. Each has the `column`, its `group` and `period`, and the `row_indices`.

    Examples
    --------
    >>> import pandas as pd
    >>> import imputers
    >>> frame = pd.DataFrame({"site": ["A", "B"] * 20, "score": [1.5, None, 2.5, None] * 10})
    >>> print(*imputers.blind_spots(frame))
    'score' has no observed value where site is B (20 missing values).
    """
    table = as_table(data)
    missing_rows = {
        column: rows
        for column in table.get_incomplete_columns()[:MAX_SEARCHED_COLUMNS].tolist()
        if len(rows := np.flatnonzero(table.missing[:, column])) >= MIN_MISSING_COUNT
    }
    if not missing_rows:
        return []
    group_codes = _encode_grouping_columns(table)
    candidates = chain(
        _find_missing_groups(table, missing_rows, group_codes),
        _find_missing_periods(table, missing_rows, group_codes),
    )
    reported_masks = {column: np.zeros(table.shape[0], dtype=bool) for column in missing_rows}
    is_series = table.structure.design in SERIES_DESIGNS
    max_run_lengths = {
        column: estimate_max_run_length(table.missing[:, column]) if is_series else 0
        for column in missing_rows
    }
    spots = []
    for column, grouping_columns, period, rows in candidates:
        if reported_masks[column][rows].mean() >= 0.5 or (period and len(rows) <= max_run_lengths[column]):
            continue
        reported_masks[column][rows] = True
        spots.append(
            BlindSpot(
                column=table.schema.names[column],
                group=tuple(_build_condition(table, index, rows[0]) for index in grouping_columns),
                period=period,
                row_indices=rows,
                missing_count=len(rows),
                missing_fraction=len(rows) / len(missing_rows[column]),
            )
        )
    return sorted(spots, key=lambda spot: -spot.missing_count)


def _build_condition(table: Table, column: int, row: int) -> GroupCondition:
    label = format_group_label(table.schema, column, table.values[row, column])
    return GroupCondition(table.schema.names[column], label)


def _encode_grouping_columns(table: Table) -> dict[int, Index]:
    """Return group codes (0 if missing) for the low-cardinality columns, categorical ones first."""
    row_count, is_categorical = table.shape[0], table.schema.is_categorical
    candidates = np.argsort(~is_categorical, kind="stable")[:200]
    sample = np.sort(table.values[np.ix_(sample_indices(row_count, 2000), candidates)], axis=0)
    cardinalities = 1 + (np.diff(sample, axis=0) > 0).sum(axis=0)
    limits = np.minimum(np.where(is_categorical[candidates], 1000, MAX_GROUPS), row_count / MIN_MISSING_COUNT)
    selected = candidates[(cardinalities > 1) & (cardinalities <= limits)][:MAX_GROUPING_COLUMNS]
    return {column: pd.factorize(table.values[:, column])[0] + 1 for column in selected.tolist()}


def _find_missing_groups(
    table: Table, missing_rows: Mapping[int, Index], group_codes: Mapping[int, Index]
) -> Iterator[_Candidate]:
    grouping_cost = 5 * table.shape[0] + sum(map(len, missing_rows.values()))
    max_groupings = max(len(group_codes), int(MAX_SEARCH_COST / grouping_cost))
    all_groupings = chain.from_iterable(combinations(group_codes, size) for size in (1, 2, 3))
    groupings = list(islice(all_groupings, max_groupings))
    for grouping_columns in groupings:
        row_groups = _combine_codes([group_codes[column] for column in grouping_columns])
        group_sizes = np.bincount(row_groups)
        group_count = len(group_sizes)
        for column, rows in missing_rows.items():
            not_applicable_groups = row_groups[table.not_applicable.get(column, slice(0))]
            cell_counts = group_sizes - np.bincount(not_applicable_groups, minlength=group_count)
            missing_groups = row_groups[rows]
            is_all_missing = np.bincount(missing_groups, minlength=group_count) == cell_counts
            # Bonferroni correction for every group of every grouping.
            p_values = _compute_all_missing_probability(cell_counts, len(rows)) * group_count * len(groupings)
            is_reported = (
                is_all_missing & (cell_counts >= MIN_MISSING_COUNT) & (p_values < FALSE_POSITIVE_RATE)
            )
            for group in np.flatnonzero(is_reported[1:])[:MAX_GROUPS] + 1:
                yield _Candidate(column, grouping_columns, None, rows[missing_groups == group])


def _combine_codes(column_codes: list[Index]) -> Index:
    """Return a code for each distinct combination of `column_codes`, or 0 if any of them is 0."""
    shape = [codes.max() + 1 for codes in column_codes]
    combined = pd.factorize(np.ravel_multi_index(column_codes, shape))[0] + 1
    combined[np.any([codes == 0 for codes in column_codes], axis=0)] = 0
    return combined


def _compute_all_missing_probability(cell_counts: Index, missing_count: int) -> Vector:
    """Return each group's hypergeometric probability that randomly placed missing values cover it."""
    total, sizes = cell_counts.sum(), np.minimum(cell_counts, missing_count)
    log_missing_arrangements = gammaln(missing_count + 1) - gammaln(missing_count - sizes + 1)
    return np.exp(log_missing_arrangements - gammaln(total + 1) + gammaln(total - sizes + 1))


def _find_missing_periods(
    table: Table, missing_rows: Mapping[int, Index], group_codes: Mapping[int, Index]
) -> Iterator[_Candidate]:
    row_count = table.shape[0]
    date_column = next(iter(np.flatnonzero(table.schema.kinds == Kind.DATE).tolist()), None)
    time_order = np.arange(row_count)
    if date_column is not None:
        dates = table.values[:, date_column]
        time_order = np.argsort(dates, kind="stable")[: np.count_nonzero(~np.isnan(dates))]
    test_count = row_count * (1 + len(group_codes))
    for row_groups in [np.ones(row_count, dtype=np.intp), *group_codes.values()]:
        order = time_order[np.argsort(row_groups[time_order], kind="stable")]
        order = order[row_groups[order] > 0]
        for column in missing_rows:
            rows = order[~table.not_applicable[column][order]] if column in table.not_applicable else order
            missing_mask = table.missing[rows, column]
            is_empty = (
                missing_mask
                if date_column is None
                else _mark_empty_dates(row_groups[rows], dates[rows], missing_mask)
            )
            for span in _find_improbable_runs(row_groups[rows], missing_mask, is_empty, test_count):
                run = rows[span]
                constant_columns = tuple(
                    index
                    for index, codes in group_codes.items()
                    if (codes[run] == max(codes[run[0]], 1)).all()
                )
                yield _Candidate(
                    column, constant_columns, _build_period(table, date_column, run), np.sort(run)
                )


def _mark_empty_dates(groups: Index, dates: Vector, missing_mask: Mask) -> Mask:
    """Mark the rows of each group and date that has no observed value. Rows are sorted by both."""
    codes = np.cumsum((np.diff(groups, prepend=-1) != 0) | (np.diff(dates, prepend=np.nan) != 0))
    return np.bincount(codes, ~missing_mask)[codes] == 0


def _find_improbable_runs(groups: Index, missing_mask: Mask, is_empty: Mask, test_count: int) -> list[slice]:
    """Return the runs of `is_empty` within a group that are too long to be random, longest first."""
    if not is_empty.any():
        return []
    starts, lengths = find_runs(is_empty, groups)
    is_long = lengths >= MIN_MISSING_COUNT
    starts, lengths = starts[is_long], lengths[is_long]
    group_rates = (np.bincount(groups, missing_mask) / np.bincount(groups).clip(1)).clip(missing_mask.mean())
    is_improbable = group_rates[groups[starts]] ** lengths * test_count < FALSE_POSITIVE_RATE
    runs = np.argsort(-lengths * is_improbable, kind="stable")[: min(is_improbable.sum(), MAX_GROUPS)]
    return [slice(starts[run], starts[run] + lengths[run]) for run in runs]


def _build_period(table: Table, date_column: int | None, rows: Index) -> RowRange | DateRange:
    if date_column is None:
        return RowRange(int(rows[0]), int(rows[-1]))
    dates = table.values[rows[[0, -1]], date_column]
    return DateRange(*(format_group_label(table.schema, date_column, date) for date in dates))
