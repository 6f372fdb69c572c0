"""Splits a table of stacked imputed datasets into the original rows and their imputed values."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix
from imputers.data.dataframe import FrameSource
from imputers.data.detection import detect_table
from imputers.data.missing_index import MissingIndex
from imputers.data.stacked_layout import StackedLayout
from imputers.data.table import Table
from imputers.errors import ReadError
from imputers.events import Event
from imputers.events.origins import CellOrigin, OriginKind
from imputers.events.structure import ImputationsImported, ObservedValuesVary, StackedDatasetsFound
from imputers.recipe import Recipe, Record
from imputers.result import Imputation
from imputers.schema import Column, DetectionKind, Kind, Schema


class UnstackedSource(FrameSource):
    """The original rows of a stacked table, with NaN in each cell that was imputed."""

    def __init__(self, stacked_table: Table, layout: StackedLayout) -> None:
        self.stacked_table = stacked_table
        self.stacked_columns = np.delete(np.arange(stacked_table.shape[1]), layout.key_columns)
        original_rows, self.dataset_rows = _match_rows(stacked_table, layout)
        """Of shape (m, rows): the stacked table's row for each row of each imputed dataset."""
        values, schema = stacked_table.values[original_rows], stacked_table.schema
        is_varying = np.zeros(values.shape, dtype=bool)
        for rows in self.dataset_rows:
            is_varying |= stacked_table.values[rows] != values
        has_original = layout.numbers.min() == 0
        changed_counts = (is_varying & ~np.isnan(values)).sum(axis=0) * has_original
        self.events: tuple[Event, ...] = tuple(
            ObservedValuesVary(column=schema.names[column], count=int(changed_counts[column]))
            for column in self.stacked_columns[changed_counts[self.stacked_columns] > 0]
        )
        values[is_varying] = np.nan
        # The base class's method, since a DataFrame source would restore the cells that were just emptied.
        frame = super(FrameSource, self).build_frame(np.asfortranarray(values), schema, None)
        super().__init__(frame.iloc[:, self.stacked_columns], stacked_table.source.name)
        self.options = stacked_table.source.options
        self.weight_name = stacked_table.source.weight_name

    def get_effective_declaration(self, column: int, declaration: Column, /) -> Column:
        stacked_kind = self.stacked_table.schema.get_kind(self.stacked_columns[column])
        return msgspec.structs.replace(declaration, kind=declaration.kind or stacked_kind, date_format=None)

    def build_table(self, declared: Mapping[str, Column], like: Table | None = None) -> Table:
        table, stacked = super().build_table(declared, like), self.stacked_table
        schema = replace(table.schema, labels=stacked.schema.labels, value_labels=stacked.schema.value_labels)
        events = [event for event in stacked.events if not isinstance(event, StackedDatasetsFound)]
        return replace(table, schema=schema, events=(*events, *self.events))


def unstack_table(stacked_table: Table, layout: StackedLayout) -> Table:
    """Return the original rows, with the declarations of `stacked_table` and their own structure."""
    source = UnstackedSource(stacked_table, layout)
    names = set(source.original.columns)
    declared = {name: column for name, column in stacked_table.user_declarations.items() if name in names}
    return detect_table(source.build_table(declared), [DetectionKind.STRUCTURE])


def import_imputations(table: Table) -> Imputation | None:
    """Return the stored imputations of an unstacked table; None for another or an altered one."""
    source = table.source
    if not isinstance(source, UnstackedSource):
        return None
    unaltered_values = source.build_table(table.schema.declared).values
    if not np.array_equal(table.values, unaltered_values, equal_nan=True):
        return None
    stacked, missing_index = source.stacked_table, MissingIndex.from_values(table.values)
    rows, columns = missing_index.get_coordinates()
    imputed_values = stacked.values[source.dataset_rows[:, rows], source.stacked_columns[columns]]
    schema = _recode_levels(imputed_values, missing_index, table.schema, source)
    kinds = {name: Kind(kind) for name, kind in zip(schema.names, schema.kinds.tolist(), strict=True)}
    return Imputation(
        table=table,
        recipe=Recipe(
            read=source.options,
            columns=table.user_declarations,
            m=len(imputed_values),
            record=Record(kinds=kinds, methods={}, rounds=0),
        ),
        schema=schema,
        missing_index=missing_index,
        imputed_values=imputed_values,
        origin_codes=np.isnan(imputed_values[0]).astype(np.uint16),
        cell_origins=(
            CellOrigin(OriginKind.IMPUTED, method="the file's imputation"),
            CellOrigin(OriginKind.LEFT_EMPTY),
        ),
        events=(*table.events, ImputationsImported(len(imputed_values), table.shape[0])),
        is_stochastic=True,
        is_imported=True,
    )


def _match_rows(table: Table, layout: StackedLayout) -> tuple[Index, Index]:
    """Return the rows of the first dataset (the original, if any), and their match in each imputation."""
    numbers = layout.numbers
    first_rows = np.flatnonzero(numbers == numbers.min())
    dataset_rows = []
    for number in layout.imputation_numbers:
        rows = np.flatnonzero(numbers == number)
        matched_rows = _match_identifiers(table, layout, first_rows, rows)
        if matched_rows is None:
            raise ReadError(
                f"'{table.source.name}' looks like stacked imputed datasets, but the {len(rows):,} rows "
                f"where '{table.schema.names[layout.number_column]}' is {number:g} do not match the "
                f"{len(first_rows):,} of the first dataset. Export it again with every row, or rename that "
                "column."
            )
        dataset_rows.append(matched_rows)
    return first_rows, np.array(dataset_rows)


def _match_identifiers(table: Table, layout: StackedLayout, first_rows: Index, rows: Index) -> Index | None:
    if layout.identifier_column is not None:
        identifiers = table.values[:, layout.identifier_column]
        first_identifiers = pd.Index(identifiers[first_rows])
        if first_identifiers.is_unique and pd.Index(identifiers[rows]).is_unique:
            positions = first_identifiers.get_indexer(pd.Index(identifiers[rows]))
            # Stata's mlong style repeats only the incomplete rows.
            if (positions >= 0).all() and (len(rows) == len(first_rows) or layout.numbers.min() == 0):
                matched_rows = first_rows.copy()
                matched_rows[positions] = rows
                return matched_rows
    return rows if len(rows) == len(first_rows) else None


def _recode_levels(
    imputed_values: Matrix, missing_index: MissingIndex, schema: Schema, source: UnstackedSource
) -> Schema:
    """Convert `imputed_values` from the stacked table's codes in place. Return the extended `schema`."""
    levels, stacked_schema = dict(schema.levels), source.stacked_table.schema
    for column in np.flatnonzero(missing_index.counts).tolist():
        if column not in levels:
            continue
        cells = imputed_values[:, missing_index.get_slice(column)]
        is_imputed = ~np.isnan(cells)
        labels = pd.Index(cells[is_imputed])
        if (stacked_levels := stacked_schema.levels.get(int(source.stacked_columns[column]))) is not None:
            labels = stacked_levels[cells[is_imputed].astype(np.intp)]
        if len(new_levels := labels.unique().difference(levels[column], sort=False)):
            levels[column] = levels[column].append(new_levels)
        cells[is_imputed] = levels[column].get_indexer(labels)
    return replace(schema, levels=levels)
