"""Finds the blocks of 0/1 columns that code one category, with or without its reference level."""

from collections.abc import Iterator

import numpy as np

from imputers.arrays import Index, Matrix
from imputers.data.column_names import has_common_word
from imputers.data.table import Table
from imputers.detection._constraint import MIN_TESTED_ROWS, SCREENING_ROW_COUNT, Constraint
from imputers.formatting import format_names
from imputers.schema import Column

MIN_EXPECTED_OVERLAPS = 12
"""Independent columns would have two ones in this many rows of an exclusive block."""
MIN_EXPECTED_OVERLAPS_IF_RELATED = 7
"""The same, if their names have a common word."""
MAX_EXCLUSIVE_SEARCH_COLUMNS = 1000


def iter_one_hot_blocks(table: Table, sample: Matrix, columns: Index) -> Iterator[Constraint]:
    """Yield each run of 0/1 columns in which every complete row has exactly one 1."""
    head = sample[:SCREENING_ROW_COUNT, columns]
    is_indicator = ((head == 0) | (head == 1) | np.isnan(head)).all(axis=0) & (head == 0).any(axis=0)
    columns, head = columns[is_indicator], np.nan_to_num(head[:, is_indicator])
    start = 0
    while start < len(columns) - 1:
        stop, row_sums = start + 1, head[:, start].copy()
        row_count = 0
        while not row_count and stop < len(columns) and (row_sums := row_sums + head[:, stop]).max() <= 1:
            stop += 1
            if row_sums.mean() >= 0.3:
                row_count = _count_one_hot_rows(table, columns[start:stop])
        if row_count:
            block = tuple(columns[start:stop].tolist())
            other_names = tuple(table.schema.get_names(block[1:]))
            description = f"has exactly one 1 with {format_names(other_names)}"
            yield Constraint(block, Column(one_hot_with=other_names), description, row_count)
        start = stop if row_count else start + 1


def _count_one_hot_rows(table: Table, columns: Index) -> int:
    cells = table.values[:, columns]
    row_sums = cells[~np.isnan(cells).any(axis=1)].sum(axis=1)
    is_block = (row_sums == 1).all() and (np.nansum(cells, axis=1) <= 1).all() and not np.nansum(cells % 1)
    return len(row_sums) if is_block and len(row_sums) >= MIN_TESTED_ROWS and np.nanmin(cells) >= 0 else 0


def iter_exclusive_blocks(table: Table, sample: Matrix, columns: Index) -> Iterator[Constraint]:
    """Yield each run of 0/1 columns in which no row has two ones, where chance would give many."""
    head = sample[:SCREENING_ROW_COUNT, columns]
    is_indicator = ((head == 0) | (head == 1) | np.isnan(head)).all(axis=0)
    columns = columns[is_indicator][:MAX_EXCLUSIVE_SEARCH_COLUMNS]
    start, is_one = 0, sample[:, columns] == 1
    # The sample rules out almost every pair without a pass over its columns.
    for position in np.flatnonzero(~(is_one[:, :-1] & is_one[:, 1:]).any(axis=0)).tolist():
        if position >= start and len(block := _extend_exclusive_block(table, columns[position:])) > 1:
            other_names = tuple(table.schema.get_names(block[1:]))
            row_count = int((~np.isnan(table.values[:, block])).all(axis=1).sum())
            description = f"has at most one 1 with {format_names(other_names)}"
            yield Constraint(block, Column(exclusive_with=other_names), description, row_count)
            start = position + len(block)


def _extend_exclusive_block(table: Table, columns: Index) -> tuple[int, ...]:
    """Return the leading `columns` that exclude each other, or none if that can be chance."""
    names, block = table.schema.names, list[int]()
    has_one, expected_count, are_related = np.zeros(table.shape[0], dtype=bool), 0.0, True
    for column in columns.tolist():
        values = table.values[:, column]
        is_observed, is_one = ~np.isnan(values), values == 1
        if not is_one.any() or (is_observed & ~is_one & (values != 0)).any() or (has_one & is_one).any():
            break
        overlap_count = is_one.sum() * has_one[is_observed].mean()
        is_related = has_common_word(names[column], names[columns[0]])
        if block and not is_related and overlap_count < MIN_EXPECTED_OVERLAPS / 2:
            break
        are_related &= is_related or not block
        block.append(column)
        has_one |= is_one
        expected_count += overlap_count
    min_count = MIN_EXPECTED_OVERLAPS_IF_RELATED if are_related else MIN_EXPECTED_OVERLAPS
    return tuple(block) if expected_count >= min_count else ()
