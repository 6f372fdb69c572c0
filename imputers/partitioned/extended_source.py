"""A partition with what its file lacks: the columns in its path, and related rows of other partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix
from imputers.data.appended_columns import build_declared_table
from imputers.data.dataframe import FrameSource
from imputers.data.missing_index import MissingIndex
from imputers.data.table import Source, Table
from imputers.result import Imputation
from imputers.schema import Column, Schema, format_label


class ContextRows(NamedTuple):
    """Rows of another partition, in that partition's column order and codes."""

    values: Matrix
    schema: Schema


class ExtendedSource(Source):
    """The rows are `before`, the file's and `after`. The columns are the file's, then `path_columns`."""

    def __init__(
        self,
        file_table: Table,
        path_columns: pd.DataFrame,
        before: Sequence[ContextRows] = (),
        after: Sequence[ContextRows] = (),
    ) -> None:
        source = file_table.source
        self.name, self.options, self.understood = source.name, source.options, source.understood
        self.detected_options = source.detected_options
        self.file_table, self.path_columns = file_table, path_columns
        self._before, self._after = before, after
        first_row = sum(len(rows.values) for rows in before)
        self._file_rows = slice(first_row, first_row + file_table.shape[0])

    @property
    def digest(self) -> str:
        return self.file_table.source.digest

    def get_raw_text(self, rows: slice, columns: Sequence[int]) -> list[list[str]]:
        """Cells from outside the file have no text."""
        row_count, column_count = self.file_table.shape
        cells = np.full((len(columns), max(rows.stop, self._file_rows.stop)), "", object)
        if positions := [position for position, column in enumerate(columns) if column < column_count]:
            file_columns = [columns[position] for position in positions]
            cells[positions, self._file_rows] = self.file_table.source.get_raw_text(
                slice(0, row_count), file_columns
            )
        return cells[:, rows].tolist()

    def build_table(self, declared: Mapping[str, Column], like: Table | None = None) -> Table:
        table = self._build_file_table(declared)
        names, kinds, levels = (
            list(table.schema.names),
            table.schema.kinds.tolist(),
            dict(table.schema.levels),
        )
        values = table.values
        if self.path_columns.shape[1]:
            path_declarations = {name: declared[name] for name in self.path_columns if name in declared}
            path_table = FrameSource(self.path_columns).build_table(path_declarations)
            levels |= {len(names) + column: labels for column, labels in path_table.schema.levels.items()}
            names, kinds = [*names, *path_table.schema.names], [*kinds, *path_table.schema.kinds.tolist()]
            values = np.hstack([values, np.repeat(path_table.values, len(values), axis=0)])
        before, after = (
            [_align_rows(rows, names, levels) for rows in side] for side in (self._before, self._after)
        )

        def shift_rows(rows_by_column: Mapping[int, Index]) -> dict[int, Index]:
            return {column: rows + self._file_rows.start for column, rows in rows_by_column.items()}

        metadata = table.parse_metadata
        return Table(
            np.asfortranarray(np.vstack([*before, values, *after])),
            Schema.from_columns(
                names, kinds, levels, declared, table.schema.labels, table.schema.value_labels
            ),
            self,
            table.events,
            shift_rows(table.declared_missing_rows),
            replace(metadata, not_applicable_rows=shift_rows(metadata.not_applicable_rows)),
        )

    def is_file_row(self, rows: Index) -> Mask:
        return (rows >= self._file_rows.start) & (rows < self._file_rows.stop)

    def restrict_result(self, result: Imputation) -> Imputation:
        """Convert the imputation of the extended table to one of the file."""
        table = self._build_file_table(result.table.schema.declared)
        column_count, first_row = table.shape[1], self._file_rows.start
        table_rows = np.arange(result.table.shape[0]) if result.source_rows is None else result.source_rows
        is_file_row = self.is_file_row(table_rows)  # an added row belongs with its template
        rows, columns = result.missing_index.get_coordinates()
        is_file_cell = is_file_row[rows] & (columns < column_count)
        levels = {column: labels for column, labels in result.schema.levels.items() if column < column_count}
        added_columns = result.added_columns
        return replace(
            result,
            table=table,
            schema=replace(table.schema, kinds=result.schema.kinds[:column_count], levels=levels),
            missing_index=MissingIndex.from_values(result.original_values[is_file_row, :column_count]),
            imputed_values=result.imputed_values[:, is_file_cell],
            origin_codes=result.origin_codes[is_file_cell],
            source_rows=None if result.source_rows is None else table_rows[is_file_row] - first_row,
            added_rows=None if result.added_rows is None else result.added_rows[is_file_row],
            dropped_columns=tuple(column for column in result.dropped_columns if column < column_count),
            added_columns=None
            if added_columns is None
            else added_columns[is_file_row].reset_index(drop=True),
        )

    def _build_file_table(self, declared: Mapping[str, Column]) -> Table:
        file_declarations = {
            name: column for name, column in declared.items() if name not in self.path_columns
        }
        return build_declared_table(self.file_table.source, file_declarations, self.file_table)


def add_context_rows(table: Table, before: Sequence[ContextRows], after: Sequence[ContextRows]) -> Table:
    source = table.source
    if isinstance(source, ExtendedSource):
        source = ExtendedSource(source.file_table, source.path_columns, before, after)
    else:
        source = ExtendedSource(table, pd.DataFrame(), before, after)
    return source.build_table(table.schema.declared)


def _align_rows(rows: ContextRows, names: list[str], levels: dict[int, pd.Index]) -> Matrix:
    """Return the values in the order of `names` and the codes of `levels`, which is extended in place."""
    columns = rows.schema.get_indices(names)
    values = rows.values[:, columns]
    for column, known_levels in levels.items():
        is_observed = ~np.isnan(values[:, column])
        used_codes, inverse = np.unique(values[is_observed, column].astype(np.intp), return_inverse=True)
        used_levels = rows.schema.levels[int(columns[column])][used_codes]
        code_by_label = {format_label(level): code for code, level in enumerate(known_levels)}
        codes = np.array([code_by_label.get(format_label(level), -1) for level in used_levels], np.intp)
        if (is_new := codes < 0).any():
            codes[is_new] = len(known_levels) + np.arange(is_new.sum())
            levels[column] = known_levels.append(used_levels[is_new]) if len(known_levels) else used_levels
        values[is_observed, column] = codes[inverse]
    return values
