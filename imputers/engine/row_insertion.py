"""The row insertion stage: adds a row for each missed visit or skipped time step."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix
from imputers.data.absent_rows import AbsentRows, collect_group_values, find_absent_rows
from imputers.data.coded_cells import CodedCells
from imputers.data.table import Table
from imputers.engine.reshaping import WorkingTable
from imputers.events import Log
from imputers.events.structure import AbsentRowsAdded, AbsentRowsIgnored
from imputers.numerics.column_statistics import take_rows
from imputers.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Insertion:
    """The added rows of a working table."""

    is_added: Mask
    is_copied: Mask
    """The columns that an added row takes from its template: those that are constant within clusters."""
    deduced_rows: dict[int, Index]
    """Per column, the added rows whose value follows from their time or their cluster."""

    def clear_cells(self, values: Matrix) -> Matrix:
        """Empty, in place, the cells of the added rows that are not copied from their templates."""
        values[np.ix_(self.is_added, ~self.is_copied)] = np.nan
        return values


def insert_absent_rows(
    table: Table,
    working: WorkingTable,
    recipe: Recipe,
    can_add_rows: bool,
    log: Log,
    absent_rows: AbsentRows | None = None,
) -> tuple[WorkingTable, Insertion | None]:
    """Add the absent rows of `table` to `working` if the recipe asks for them, and log the outcome.

    `absent_rows` defaults to those that `table` shows.
    """
    if recipe.absent_rows == "ignore" or not (absent_rows := absent_rows or find_absent_rows(table)):
        return working, None
    if not can_add_rows or (recipe.absent_rows is None and recipe.m == 1):
        log.record_event(AbsentRowsIgnored(len(absent_rows), can_add_rows))
        return working, None
    log.record_event(AbsentRowsAdded(len(absent_rows)))
    structure, row_count = working.structure, table.shape[0]
    assert structure.times is not None and structure.time_column is not None
    order = _order_rows(table, absent_rows)
    source_rows = np.concatenate([np.arange(row_count), absent_rows.template_rows])[order]
    times = np.concatenate([structure.times, absent_rows.times])[order]
    added_rows = np.flatnonzero(is_added := order >= row_count)

    is_copied = np.zeros(len(working.schema), dtype=bool)
    added_values = np.full((len(added_rows), len(working.schema)), np.nan)
    added_values[:, structure.time_column] = times[added_rows]
    time_codes = pd.factorize(times, use_na_sentinel=False)[0]
    for column, column_values in enumerate(working.values.T):
        if column == structure.time_column or structure.clusters is None:
            continue
        if (cluster_values := collect_group_values(column_values, structure.clusters)) is not None:
            is_copied[column] = True
            added_values[:, column] = cluster_values[structure.clusters[source_rows[added_rows]]]
        elif (
            time_values := collect_group_values(
                np.where(is_added, np.nan, column_values[source_rows]), time_codes
            )
        ) is not None:
            added_values[:, column] = time_values[time_codes[added_rows]]
    is_copied[list(structure.cluster_columns)] = True  # a cluster that the training table lacks is NaN
    values = take_rows(working.values, source_rows)
    values[added_rows] = added_values
    is_deduced = ~np.isnan(added_values) & (~is_copied | np.isnan(table.values[source_rows[added_rows]]))
    deduced_rows = {
        column: added_rows[is_deduced[:, column]]
        for column in np.flatnonzero(is_deduced.any(axis=0)).tolist()
    }
    insertion = Insertion(is_added, is_copied, deduced_rows)
    structure = replace(structure.take_rows(source_rows), times=values[:, structure.time_column])
    structure = structure.with_coded_cells(_clear_coded_cells(structure.coded_cells, insertion))
    not_applicable = {
        column: mask[source_rows] & (is_copied[column] | ~is_added)
        for column, mask in working.not_applicable.items()
    }
    return replace(
        working, values=values, structure=structure, not_applicable=not_applicable, source_rows=source_rows
    ), insertion


def _order_rows(table: Table, absent_rows: AbsentRows) -> Index:
    """Order the table's rows and then the absent ones, each next to its template in the file's time order."""
    times, clusters = table.structure.times, table.structure.clusters
    assert times is not None
    steps = np.diff(times) if clusters is None else np.diff(times)[np.diff(clusters) == 0]
    direction = -1 if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0) else 1
    positions = np.concatenate([np.arange(len(times)), absent_rows.template_rows])
    return np.lexsort((direction * np.concatenate([times, absent_rows.times]), positions))


def _clear_coded_cells(coded_cells: CodedCells, insertion: Insertion) -> CodedCells:
    """An added row has its template's codes only in the columns that it copies."""

    def get_inherited_mask(column: int) -> Mask:
        return insertion.is_copied[column] | ~insertion.is_added

    return CodedCells(
        {
            column: np.where(get_inherited_mask(column)[:, None], limits, [-np.inf, np.inf])
            for column, limits in coded_cells.censoring_limits.items()
        },
        {column: mask & get_inherited_mask(column) for column, mask in coded_cells.not_applicable.items()},
    )
