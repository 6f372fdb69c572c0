"""Reads one sheet of an Excel or OpenDocument workbook as text, so that its types are inferred as for CSV."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Index
from imputers.data.metadata import DetectedFormat
from imputers.errors import InvalidParameterError
from imputers.events.reading import AmbiguousDecimalMark, FormulasWithoutValue, SheetSelected
from imputers.io.archives import unpack_archive
from imputers.io.file_source import create_empty_file_error, translate_read_errors
from imputers.io.layout.body import MAX_NOTE_FILL
from imputers.io.layout.header import HEADER_SEARCH_ROWS, HeaderLayout, detect_layout
from imputers.io.parsing.numbers import detect_decimal_mark, format_positional
from imputers.io.parsing.table_builder import TableBuilder
from imputers.io.readers.text_source import TextSource
from imputers.io.readers.workbook import Workbook, Worksheet
from imputers.io.readers.workbook import format_cell as format_cell
from imputers.io.string_blocks import StringBlock
from imputers.recipe import ReadOptions
from imputers.schema import Kind

_DECIMAL_MARK_SAMPLE_ROWS = 1000
_AMBIGUOUS_NUMBER_REGEX = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class WorkbookSource(TextSource):
    row_offset: int
    column_offset: int
    """The 0-based position in the sheet of the grid's first cell."""
    formula_cells: dict[int, Index]
    """Per grid column, the grid rows that hold a formula."""

    def __init__(self, data: bytes, name: str, options: ReadOptions, inherited: ReadOptions) -> None:
        super().__init__(data, name, options, inherited)
        sheet = self.load_worksheet()
        if not sheet.cells:
            raise create_empty_file_error(name)
        self._resolve_decimal_mark(sheet.cells)
        decimal_mark = self.native_decimal_mark or "."
        leading_rows = [
            [format_cell(cell, decimal_mark) for cell in row]
            for row in sheet.cells[: (options.header_row or 0) + HEADER_SEARCH_ROWS]
        ]
        first_column = _find_first_used_column(sheet.cells)
        layout = self._detect_layout([row[first_column:] for row in leading_rows], sheet.name)

        self.row_offset = layout.first_record
        self.column_offset = _find_first_used_column(sheet.cells[layout.first_row :], MAX_NOTE_FILL)
        table_rows = [row[self.column_offset :] for row in leading_rows[layout.first_row :]]
        self.headers = table_rows[0] if layout.has_header else [""] * len(table_rows[0])
        self.max_row_count = len(sheet.cells) - self.row_offset
        self.validate_shape(self.max_row_count, len(self.headers))
        self._record_formulas(sheet)
        columns = list(zip(*sheet.cells[self.row_offset :], strict=True))[self.column_offset :]
        cells = pa.concat_arrays([_format_column(column, decimal_mark) for column in columns])
        self._block = StringBlock(cells, self.max_row_count)

        titles = self.store_layout([*leading_rows[: layout.first_row], *table_rows], layout)
        other_sheets = tuple(sheet_name for sheet_name in sheet.all_sheet_names if sheet_name != sheet.name)
        if other_sheets and options.sheet != sheet.name:
            self.opening_events += (SheetSelected(sheet.name, other_sheets),)
        self.understood = DetectedFormat(
            format="Excel",
            suffix=".xlsx",
            header_row=layout.first_row + 1 if layout.has_header else 0,
            titles=titles,
            sheets=sheet.all_sheet_names,
            sheet=sheet.name,
        )

    def iter_grid_blocks(self, columns: Sequence[int] | None = None) -> Iterator[StringBlock]:
        yield self._block if columns is None else self._block.select_columns(columns)

    def load_worksheet(self) -> Worksheet:
        """Load the sheet that holds the table."""
        content, _ = unpack_archive(self.data, self.name)
        with translate_read_errors("a workbook", self.name):
            workbook = Workbook(content, self.name)
            sheet_name = workbook.select_sheet(self.options, self.inherited)
            workbook.verify_checksums(sheet_name)
            return _clear_invalid_results(workbook.load_worksheet(sheet_name))

    def load_all_worksheets(self) -> list[Worksheet]:
        workbook = Workbook(unpack_archive(self.data, self.name)[0], self.name)
        return [
            _clear_invalid_results(sheet) if sheet.name == self.understood.sheet else sheet
            for sheet in map(workbook.load_worksheet, workbook.sheet_names)
        ]

    def detect_decimal_mark(self, block: StringBlock) -> Literal[".", ","] | None:
        return self._text_decimal_mark

    def adjust_columns(self, builder: TableBuilder) -> None:
        """Report ambiguous numbers, and mark the formula cells that have no value as not applicable."""
        builder.column_events = [
            event for event in builder.column_events if not isinstance(event, FormulasWithoutValue)
        ]
        for column, example in self._ambiguous_numbers.items():
            if 0 <= (column := column - self.column_offset) < self.column_count:
                event = AmbiguousDecimalMark(example, ".", column=builder.names[column])
                if builder.kinds[column] == Kind.NUMBER and event not in builder.column_events:
                    builder.column_events.append(event)
        for column, grid_rows in self.formula_cells.items():
            if column >= self.column_count:
                continue
            is_formula = np.isin(self.get_grid_rows(len(builder.values)), grid_rows)
            if (rows := np.flatnonzero(is_formula & np.isnan(builder.values[:, column]))).size:
                builder.metadata.not_applicable_rows[column] = rows
                builder.column_events.append(
                    FormulasWithoutValue(column=builder.names[column], count=len(rows))
                )

    def _resolve_decimal_mark(self, cells: list[list[Any]]) -> None:
        """A sheet may mix native numbers with numbers stored as text. The text sets the mark for both."""
        sample = [cell for row in cells[:_DECIMAL_MARK_SAMPLE_ROWS] for cell in row]
        text_cells = pa.array({cell.strip() for cell in sample if isinstance(cell, str)}, pa.string())
        has_fractions = any(type(cell) is float and cell % 1 for cell in sample)
        self._text_decimal_mark = detect_decimal_mark(text_cells)
        known_mark = self.options.decimal or self._text_decimal_mark or self.inherited.decimal
        self.native_decimal_mark = known_mark or ("." if has_fractions else None)
        # Native fractions say nothing about the mark in text such as 6.783.
        self._ambiguous_numbers = {
            column: cell
            for row in (cells[:_DECIMAL_MARK_SAMPLE_ROWS] if has_fractions and not known_mark else ())
            for column, cell in enumerate(row)
            if isinstance(cell, str) and _AMBIGUOUS_NUMBER_REGEX.fullmatch(cell)
        }

    def _detect_layout(self, rows: list[list[str]], sheet_name: str) -> HeaderLayout:
        header_row = self.options.header_row
        declared_row = None if header_row is None else max(header_row - 1, 0)
        if (declared_row or 0) >= len(rows):
            raise InvalidParameterError(
                f"`header_row` is {header_row}, but the sheet '{sheet_name}' has no row {header_row}. "
                "Choose an earlier row."
            )
        return detect_layout(rows, self.options, self.inherited, declared_row)

    def _record_formulas(self, sheet: Worksheet) -> None:
        rows_by_column = defaultdict(list)
        for row, column, _ in sheet.formulas:
            if row >= self.row_offset and column >= self.column_offset:
                rows_by_column[column - self.column_offset].append(row - self.row_offset)
        self.formula_cells = {column: np.array(rows) for column, rows in rows_by_column.items()}


def _clear_invalid_results(sheet: Worksheet) -> Worksheet:
    """Clear, in place, the formula results that took an empty input for zero."""
    for row, column, input_columns in sheet.formulas:
        cells = sheet.cells[row]
        if any(0 <= index < len(cells) and cells[index] is None for index in input_columns):
            cells[column] = None
    return sheet


def _format_column(cells: Sequence[Any], decimal_mark: str) -> pa.StringArray:
    cell_types = set(map(type, cells)) - {NoneType}
    if cell_types == {str}:
        return pa.array(cells, pa.string()).fill_null("")
    if cell_types != {float}:
        return pa.array([format_cell(cell, decimal_mark) for cell in cells], pa.string())
    values = pa.array(cells, pa.float64()).to_numpy(zero_copy_only=False)
    texts = pc.if_else(np.isnan(values), "", format_positional(values))
    return texts if decimal_mark == "." else pc.replace_substring(texts, ".", decimal_mark)


def _find_first_used_column(rows: list[list[Any]], min_fill: float = 0) -> int:
    """Return the first column with a cell in the first row, or in more than `min_fill` of the rows."""
    for column, first_cell in enumerate(rows[0]):
        if first_cell not in (None, "") or sum(
            row[column] not in (None, "") for row in rows
        ) > min_fill * len(rows):
            return column
    return 0
