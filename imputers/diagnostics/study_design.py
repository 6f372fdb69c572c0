"""A table as its design implies it: with its absent rows, in time order, and split into independent units."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix
from imputers.data.absent_rows import collect_group_values
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.engine.reshaping import WorkingTable
from imputers.engine.row_insertion import insert_absent_rows
from imputers.events import Log
from imputers.numerics.column_statistics import take_rows
from imputers.recipe import Recipe

SERIES_DESIGNS = (DesignType.SERIES, DesignType.STACKED_SERIES)
VISIT_DESIGNS = (DesignType.COMMON_SCHEDULE, DesignType.IRREGULAR_VISITS)
MIN_UNIT_COUNT = 10
"""With fewer clusters, a cluster-robust variance is mostly noise."""
MAX_TIME_BLOCK_COUNT = 25
MIN_TIME_BLOCK_SIZE = 5
TIME_BIN_COUNT = 10

_expansions: WeakKeyDictionary[Table, tuple[Table, Index] | None] = WeakKeyDictionary()


def select_rows(table: Table, rows: Index) -> Table:
    """Return a subset to impute. It cannot be exported or redeclared: its source is still the full table."""
    not_applicable = {column: mask[rows] for column, mask in table.not_applicable.items()}
    return _replace_rows(table, take_rows(table.values, rows), not_applicable)


def _replace_rows(table: Table, values: Matrix, not_applicable: dict[int, Mask]) -> Table:
    not_applicable_rows = {column: np.flatnonzero(mask) for column, mask in not_applicable.items()}
    metadata = replace(table.parse_metadata, not_applicable_rows=not_applicable_rows)
    return replace(table, values=values, events=(), declared_missing_rows={}, parse_metadata=metadata)


def add_absent_rows(table: Table) -> Table:
    """Return `table` with a row of missing values for each missed visit or skipped time step."""
    return expand_table(table)[0]


def expand_table(table: Table) -> tuple[Table, Index | None]:
    """Return `add_absent_rows(table)`, and each row's source or template row; None if no row is absent."""
    if table.structure.times is None:
        return table, None
    if table not in _expansions:
        working = WorkingTable.from_table(table, {}, table.structure)
        working, _ = insert_absent_rows(table, working, Recipe(absent_rows="add"), True, Log())
        _expansions[table] = None
        if working.source_rows is not None:
            expanded = _replace_rows(table, working.values, dict(working.not_applicable))
            _expansions[table], _expansions[expanded] = (expanded, working.source_rows), None
    return _expansions[table] or (table, None)


def get_cluster_codes(table: Table) -> Index:
    """Return each row's innermost cluster; 0 in a table without clusters."""
    clusters = table.structure.clusters
    return np.zeros(table.shape[0], np.intp) if clusters is None else clusters


def sort_rows(table: Table) -> Index:
    """Return the row indices by cluster, and by time within a cluster."""
    times, clusters = table.structure.times, get_cluster_codes(table)
    return np.argsort(clusters, kind="stable") if times is None else np.lexsort((times, clusters))


def is_cluster_level(table: Table, column: int) -> bool:
    """Return whether the column's observed values are constant within clusters."""
    clusters = table.structure.clusters
    return clusters is not None and collect_group_values(table.values[:, column], clusters) is not None


def get_measured_columns(table: Table) -> list[int]:
    """Return the incomplete columns that vary within clusters, by descending missing count."""
    return [
        column
        for column in table.get_incomplete_columns().tolist()
        if column not in table.structure.columns and not is_cluster_level(table, column)
    ]


def find_runs(mask: Mask, clusters: Index) -> tuple[Index, Index]:
    """Return the start and length of each run of True. A run ends where `clusters` changes."""
    is_continued = np.zeros(len(mask) + 1, dtype=bool)
    is_continued[1:-1] = mask[1:] & mask[:-1] & (clusters[1:] == clusters[:-1])
    starts = np.flatnonzero(mask & ~is_continued[:-1])
    return starts, np.flatnonzero(mask & ~is_continued[1:]) + 1 - starts


def encode_visits(table: Table) -> Index:
    """Return each row's visit, or its time decile if visits are irregular; 0 in the other designs."""
    structure = table.structure
    if structure.design not in VISIT_DESIGNS or structure.times is None:
        return np.zeros(table.shape[0], np.intp)
    edges = structure.schedule
    if edges is None:
        edges = np.nanquantile(structure.times, np.arange(1, TIME_BIN_COUNT) / TIME_BIN_COUNT)
    return pd.factorize(edges.searchsorted(structure.times), sort=True)[0]


def encode_units(table: Table) -> tuple[Index, str] | None:
    """Return each row's independent unit and a plural phrase for the units; None if the rows are the units.

    The units are the outermost clusters that are numerous enough, or else contiguous blocks of time.
    """
    structure = table.structure
    for column, codes in zip(structure.cluster_columns, structure.cluster_codes, strict=True):
        if (unit_count := int(codes.max()) + 1) >= MIN_UNIT_COUNT:
            return codes, f"{unit_count:,} clusters of '{table.schema.names[column]}'"
    block_count = min(MAX_TIME_BLOCK_COUNT, table.shape[0] // MIN_TIME_BLOCK_SIZE)
    if structure.design not in SERIES_DESIGNS or structure.times is None or block_count < MIN_UNIT_COUNT:
        return None
    order = np.argsort(structure.times, kind="stable")
    starts = np.arange(1, block_count) * len(order) // block_count
    # A run of missing values that spans two blocks makes them dependent, so a boundary moves past it.
    is_in_run = np.zeros(len(order), dtype=bool)
    for column in table.get_incomplete_columns():
        missing_mask = table.missing[order, column]
        is_in_run[1:] |= missing_mask[1:] & missing_mask[:-1]
    allowed_starts = np.append(np.flatnonzero(~is_in_run), len(order))
    next_starts = allowed_starts[allowed_starts.searchsorted(starts)]
    starts = np.unique(np.where(next_starts - starts <= len(order) // MIN_UNIT_COUNT, next_starts, starts))
    codes = np.empty(len(order), np.intp)
    codes[order] = starts.searchsorted(np.arange(len(order)), side="right")
    return codes, f"{codes.max() + 1} blocks of time"
