"""Detects integer columns that may be labels, and categories that may be ordinal."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.profiling.ordinal_scales import infer_scale_order
from imputers.profiling.value_counts import ValueCounts, iter_sorted_blocks
from imputers.schema import Kind, Schema

MAX_LEVELS = 60
_MAX_LISTED_VALUES = 6
_CODE_NAME = re.compile(
    r"(?:(?<![a-z])(?i:id|code|zip|zipcode|postcode|category|type|group)|(?<=[a-z])(?:Id|ID|Code|Type))$"
)


@dataclass(frozen=True)
class KindSuggestion:
    column: str
    kind: Kind
    reason: str
    levels: tuple[str, ...] = ()
    """The suggested order of the labels, lowest first."""


def doubt_kinds(data: TableLike) -> list[KindSuggestion]:
    """Find columns whose inferred kind may be wrong: integers that look like codes, and ordinal labels.

    Parameters
    ----------
    data : Table or DataFrame
        Columns with a declared kind are not reported.

    Returns
    -------
    list of KindSuggestion
        Each has a `column`, the suggested `kind`, a `reason`, and the `levels` of an ordinal scale.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import doubt_kinds
    >>> doubt_kinds(pd.DataFrame({"health": ["good", "poor", "fair"] * 5}))[0].levels
    ('poor', 'fair', 'good')
    """
    table = as_table(data)
    return [*_iter_integer_suggestions(table), *_iter_ordinal_suggestions(table.schema)]


def _iter_integer_suggestions(table: Table) -> Iterator[KindSuggestion]:
    schema = table.schema
    first_rows = table.values[:200]
    candidate_mask = schema.is_numeric & ~((first_rows % 1 > 0) | (first_rows < 0)).any(axis=0)
    candidate_mask[schema.get_indices(name for name, column in schema.declared.items() if column.kind)] = (
        False
    )
    for block in iter_sorted_blocks(table.values, np.flatnonzero(candidate_mask)):
        names = schema.get_names(block.column_indices)
        differences = np.diff(block.values, axis=1)
        distinct_counts = (differences > 0).sum(axis=1) + 1
        has_code_name = np.array([bool(_CODE_NAME.search(name)) for name in names])
        has_sparse_repeats = (
            (distinct_counts <= MAX_LEVELS)
            & (block.observed_counts >= 4 * distinct_counts)
            & (differences > 2).any(axis=1)
        )
        screening_mask = (
            (has_code_name | has_sparse_repeats) & (distinct_counts > 2) & (block.observed_counts >= 10)
        )
        for position in np.flatnonzero(screening_mask).tolist():
            column = ValueCounts.from_sorted(block.get_observed_values(position))
            if suggestion := _suggest_integer_kind(names[position], column, bool(has_code_name[position])):
                yield suggestion


def _suggest_integer_kind(name: str, column: ValueCounts, has_code_name: bool) -> KindSuggestion | None:
    if not column.is_integer:
        return None
    if has_code_name and len(column) >= 0.9 * column.cell_count:
        reason = "Nearly all of these whole numbers differ, and the name suggests an identifier."
        return KindSuggestion(name, Kind.IDENTIFIER, reason)
    listing = ", ".join(f"{value:.0f}" for value in column.values[:_MAX_LISTED_VALUES])
    if len(column) > _MAX_LISTED_VALUES:
        listing += " ..."
    if has_code_name and len(column) <= MAX_LEVELS:
        reason = f"It holds a few whole numbers ({listing}), and the name suggests a code."
        return KindSuggestion(name, Kind.CATEGORY, reason)
    # Amounts are evenly spaced or dense near their minimum. Codes are irregularly spaced, and all frequent.
    spacings = np.diff(column.values)
    is_irregular = (
        np.median(spacings) > 1 and spacings.max() >= 3 * spacings.min() and (spacings > 1).sum() > 1
    )
    if is_irregular and len(column) <= 12 and column.values[0] > 0 and column.counts.min() >= 3:
        return KindSuggestion(
            name, Kind.CATEGORY, f"It holds only a few scattered whole numbers ({listing})."
        )
    return None


def _iter_ordinal_suggestions(schema: Schema) -> Iterator[KindSuggestion]:
    for levels, column_indices in schema.group_columns_by_levels():
        ordered_labels = infer_scale_order(levels.tolist()) if 2 < len(levels) <= MAX_LEVELS else ()
        if not ordered_labels:
            continue
        reason = f"Its labels look like a scale: {', '.join(ordered_labels)}."
        for column_index in column_indices:
            if schema.kinds[column_index] == Kind.CATEGORY and not schema.get_column(column_index).kind:
                yield KindSuggestion(schema.names[column_index], Kind.ORDERED, reason, ordered_labels)
