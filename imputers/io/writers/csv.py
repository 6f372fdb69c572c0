"""Writes CSV and TSV. Text cells are copied from the source; only imputed values are formatted."""

import codecs
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Index, Vector
from imputers.events.writing import FormulaTextEscaped
from imputers.io.export_plan import ExportPlan, WriteError, format_as_text
from imputers.io.formula_injection import escape_formula, find_formula_columns
from imputers.io.parsing.numbers import FLOAT_LITERAL_PATTERN, NumberFormat, format_positional
from imputers.io.readers.csv import CsvSource
from imputers.io.readers.text_source import TextSource
from imputers.io.string_blocks import (
    CELLS_PER_BLOCK,
    StringBlock,
    iter_block_ranges,
    map_with_prefetch,
    match_pattern,
    match_values,
    quote_cells,
)
from imputers.io.writers.csv_dialect import CsvDialect
from imputers.schema import Kind, format_label

_MIN_BLOCK_ROWS = 100
_QUOTING_SAMPLE_ROWS = 200
_SKIPPED_ROW = -1


def write_tsv(stream: IO[bytes], plan: ExportPlan) -> None:
    write_csv(stream, plan, "\t")


def write_csv(stream: IO[bytes], plan: ExportPlan, separator: str | None = None) -> None:
    source = plan.result.table.source
    decimal_mark = source.understood.decimal or "."
    encoding, byte_order_mark = "utf-8", ""
    if plan.layout:  # for R, Stata or SPSS to read with their default options
        dialect = CsvDialect(separator or ",")
    elif isinstance(source, CsvSource):
        is_tsv_input = ".tsv" in PurePath(source.name.lower()).suffixes and source.separator == "\t"
        default_separator = "," if is_tsv_input else source.separator
        dialect = CsvDialect(separator or default_separator, source.newline, decimal_mark)
        encoding, byte_order_mark = source.encoding, source.byte_order_mark
    else:
        dialect = CsvDialect(separator or ",", decimal_mark=decimal_mark)

    if isinstance(source, TextSource):
        chunks = _TextSourceEncoder(plan, source, dialect).iter_chunks()
    else:
        chunks = _iter_typed_chunks(plan, dialect)
    encoder = codecs.getincrementalencoder(encoding)()
    try:
        stream.write(encoder.encode(byte_order_mark))
        for chunk in chunks:
            stream.write(chunk if encoding == "utf-8" else encoder.encode(chunk.decode()))
    except UnicodeEncodeError as error:
        raise WriteError(
            f"The input's encoding, {encoding}, cannot represent '{error.object[error.start]}'. "
            "Export to Excel or Parquet, or save the input as UTF-8."
        ) from None


def _iter_typed_chunks(plan: ExportPlan, dialect: CsvDialect) -> Iterator[bytes]:
    """Yield the UTF-8 lines of a table whose source has typed columns."""
    missing_marker = _get_missing_marker(plan)

    def encode_rows(rows: pd.DataFrame) -> bytes:
        return dialect.encode_block(StringBlock(_format_frame(rows, dialect, missing_marker), len(rows)))

    escaped_columns = _find_escaped_columns(plan)
    yield dialect.encode_header(map(escape_formula, plan.column_names))
    for frame, _ in plan.iter_frames():
        for position, column in plan.table_columns.items():
            if column in escaped_columns:
                frame.isetitem(position, frame.iloc[:, position].astype(object).map(escape_formula))
        rows_per_block = max(CELLS_PER_BLOCK // frame.shape[1], _MIN_BLOCK_ROWS)
        blocks = (
            frame.iloc[start : start + rows_per_block] for start in range(0, len(frame), rows_per_block)
        )
        yield from map_with_prefetch(encode_rows, blocks)


def _find_escaped_columns(plan: ExportPlan) -> set[int]:
    """Find and log the columns whose text would become a formula. A CSV input's cells stay as they are."""
    table = plan.result.table
    names = [] if isinstance(table.source, CsvSource) else find_formula_columns(table)
    for name in names:
        plan.log.record_event(FormulaTextEscaped(column=name))
    return {table.schema.get_index(name) for name in names}


def _get_missing_marker(plan: ExportPlan) -> str:
    """R reads an empty cell in a text column as a level, so the mice layout then needs NA."""
    is_incomplete_text = (plan.result.missing_index.counts > 0) & ~plan.result.schema.is_numeric
    return "NA" if plan.layout == "mice" and is_incomplete_text.any() else ""


def _format_frame(frame: pd.DataFrame, dialect: CsvDialect, missing_marker: str = "") -> pa.StringArray:
    """Format a typed frame as quoted cells in column-major order."""
    if set(frame.dtypes) == {np.dtype(np.int8)}:  # was-missing flags
        return pa.array(frame.to_numpy().ravel(order="F")).cast(pa.string())
    if (frame.dtypes == np.float64).all():
        chunks = [_format_floats(frame.to_numpy(float).ravel(order="F"), dialect)]
    else:
        chunks = [_format_series(series, dialect) for _, series in frame.items()]
    return quote_cells(pa.concat_arrays(chunks).fill_null(missing_marker), dialect.separator)


def _format_floats(values: Vector, dialect: CsvDialect) -> pa.StringArray:
    cells = format_positional(values)
    if dialect.decimal_mark != ".":
        cells = pc.replace_substring(cells, ".", dialect.decimal_mark)
    return pc.if_else(np.isnan(values), None, cells)


def _format_series(series: pd.Series, dialect: CsvDialect) -> pa.StringArray:
    if series.dtype.kind == "f" and series.dtype.itemsize == 8:
        return _format_floats(series.to_numpy(float, na_value=np.nan), dialect)
    if series.dtype.kind in "OV":
        series = format_as_text(series)
    return pa.array(series.astype("str").to_numpy(object, na_value=None), pa.string())


class _TextSourceEncoder:
    """Streams the blocks of a text source, replacing only the cells that are missing."""

    def __init__(self, plan: ExportPlan, source: TextSource, dialect: CsvDialect) -> None:
        self._plan, self._source, self._dialect = plan, source, dialect
        self._result = plan.result
        # A single dataset keeps the rows and columns of a CSV input that are outside the table.
        self._preserves_grid = isinstance(source, CsvSource) and not plan.layout
        if not self._preserves_grid:
            plan.log_omitted_rows()
        self._preserves_quoting = isinstance(source, CsvSource) and source.separator == dialect.separator
        self._margin_columns = self._find_margin_columns()
        self._missing_marker = _get_missing_marker(plan)
        self._escaped_columns = _find_escaped_columns(plan)
        self._column_groups = self._group_columns_by_format()
        self._localized_columns = self._find_localized_columns() if plan.layout else []

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the file's lines as UTF-8."""
        yield from self._iter_preamble()
        for dataset in self._plan.iter_datasets():
            yield from map_with_prefetch(partial(self._encode_block, *dataset), self._iter_blocks())
        if isinstance(self._source, CsvSource) and self._preserves_grid:
            yield self._source.epilogue.encode()

    def _iter_preamble(self) -> Iterator[bytes]:
        """Yield the titles, the header and the label rows."""
        source, columns = self._source, [*self._result.retained_columns, *self._margin_columns]
        extra_count = self._plan.extra_columns.shape[1]
        if not (isinstance(source, CsvSource) and self._preserves_grid):
            yield self._encode_header()
        elif self._preserves_quoting and len(columns) == len(source.headers) and not extra_count:
            yield source.preamble.encode()
        else:
            yield source.title_text.encode()
            yield self._encode_header()
            for labels in source.label_rows:
                yield self._dialect.encode_header(
                    [*(labels[column] for column in columns), *[""] * extra_count]
                )

    def _find_margin_columns(self) -> list[int]:
        """Return the retained columns to the right of the table. Added columns replace empty ones."""
        source = self._source
        columns = list(range(source.column_count, len(source.headers))) if self._preserves_grid else []
        if columns and self._plan.extra_columns.shape[1]:
            has_text = any(
                match_pattern(block.cells, r"\S").any() for block in source.iter_grid_blocks(columns)
            )
            return columns if has_text else []
        return columns

    def _find_localized_columns(self) -> list[int]:
        """Return the number columns with an observed cell that is not a float literal, such as $1,610."""
        table = self._result.table
        columns = np.flatnonzero(table.schema.kinds == Kind.NUMBER)
        if not columns.size or self._source.conventions.decimal_mark != ".":
            return columns.tolist()
        is_localized = np.zeros(len(columns), bool)
        for block, start, stop in iter_block_ranges(self._source.iter_table_blocks(columns.tolist())):
            is_literal = match_pattern(block.unquoted_cells, FLOAT_LITERAL_PATTERN).reshape(len(columns), -1)
            is_localized |= ~(is_literal | np.isnan(table.values[start:stop, columns]).T).all(axis=1)
        return columns[is_localized].tolist()

    def _group_columns_by_format(self) -> list[Index]:
        """Group the incomplete columns that share levels or a format, to format each group in one call."""
        schema, formats = self._result.schema, self._result.table.parse_metadata.formats
        groups: dict[object, list[int]] = defaultdict(list)
        for column in np.flatnonzero(self._result.missing_index.counts).tolist():
            if column in schema.levels:
                groups[id(schema.levels[column]), column in self._escaped_columns].append(column)
            else:
                groups[schema.kinds[column], formats.get(column)].append(column)
        return [np.array(columns) for columns in groups.values()]

    def _encode_header(self) -> bytes:
        plan, source, dialect = self._plan, self._source, self._dialect
        columns = [*self._result.retained_columns, *self._margin_columns]
        schema, extra_names = self._result.schema, plan.extra_columns.columns.tolist()
        if not isinstance(source, CsvSource):
            all_names = source.headers if any(source.headers) else schema.names
            names = [str(escape_formula(all_names[column])) for column in columns]
        elif not source.understood.header_row:
            names = schema.get_names(self._result.retained_columns)
            names += [""] * (len(columns) - len(names))
        elif self._preserves_quoting:
            raw_headers = pa.array(source.raw_headers, pa.string()).take(columns)
            cells = [dialect.quote_strings(plan.key_names), raw_headers, dialect.quote_strings(extra_names)]
            return dialect.encode_block(StringBlock(pa.concat_arrays(cells), row_count=1))
        else:
            names = [source.headers[column] for column in columns]
        return dialect.encode_header([*plan.key_names, *names, *extra_names])

    def _iter_blocks(self) -> Iterator[tuple[StringBlock, Index] | str]:
        """Yield each block with its rows' result rows (or `_SKIPPED_ROW`), and the notes between blocks."""
        source, source_rows = self._source, self._result.source_rows
        row_count = self._result.missing_index.row_count
        if self._preserves_grid:
            blocks, skipped_rows = source.iter_grid_blocks(), source.skipped_rows
            record_rows = source.get_grid_rows(self._result.table.shape[0])
        else:
            blocks, skipped_rows = source.iter_table_blocks(), np.empty(0, np.intp)
            record_rows = np.arange(self._result.table.shape[0])
        input_rows = np.append(record_rows if source_rows is None else record_rows[source_rows], skipped_rows)
        order = np.argsort(input_rows, kind="stable")
        input_rows, result_rows = input_rows[order], np.where(order < row_count, order, _SKIPPED_ROW)
        notes = source.interleaved_text if isinstance(source, CsvSource) and self._preserves_grid else {}
        for block, start, stop in iter_block_ranges(blocks):
            boundaries = sorted({start, stop, *(row for row in notes if start < row < stop)})
            for first_row, stop_row in pairwise(boundaries):
                if first_row in notes:
                    yield notes[first_row]
                lines = slice(*input_rows.searchsorted([first_row, stop_row]))
                if source_rows is None and len(boundaries) == 2:
                    yield block, result_rows[lines]
                elif lines.start < lines.stop:
                    yield block.select_rows(input_rows[lines] - start), result_rows[lines]

    def _encode_block(
        self,
        key_columns: pd.DataFrame,
        imputed_values: Vector,
        extra_columns: pd.DataFrame,
        item: tuple[StringBlock, Index] | str,
    ) -> bytes:
        if isinstance(item, str):
            return item.encode()
        block, result_rows = item
        chunks: list[pa.StringArray] = []
        cell_count = 0

        def append_cells(cells: pa.StringArray) -> Index:
            """Append to `chunks`, and return the indices of `cells` in their concatenation."""
            nonlocal cell_count
            chunks.append(cells)
            cell_count += len(cells)
            return np.arange(cell_count - len(cells), cell_count)

        def append_frame(frame: pd.DataFrame) -> list[Index]:
            if not frame.shape[1]:
                return []
            rows = frame.reindex(result_rows) if _SKIPPED_ROW in result_rows else frame.iloc[result_rows]
            return [append_cells(_format_frame(rows, self._dialect)).reshape(-1, block.row_count)]

        source_cells = (
            block.cells
            if self._preserves_quoting
            else quote_cells(block.unquoted_cells, self._dialect.separator)
        )
        cell_indices = append_cells(source_cells).reshape(-1, block.row_count)
        for column in self._escaped_columns:
            texts = map(escape_formula, block.select_columns([column]).unquoted_cells.to_pylist())
            cell_indices[column] = append_cells(self._dialect.quote_strings(texts))
        for column in self._localized_columns:
            numbers = self._result.original_values[result_rows, column]
            cell_indices[column] = append_cells(_format_floats(numbers, self._dialect).fill_null(""))
        for cell_columns, block_rows, cells in self._iter_replacements(block, result_rows, imputed_values):
            cell_indices[cell_columns, block_rows] = append_cells(cells)
        if len(columns := [*self._result.retained_columns, *self._margin_columns]) != len(cell_indices):
            cell_indices = cell_indices[columns]
        sections = [*append_frame(key_columns), cell_indices, *append_frame(extra_columns)]
        return self._dialect.encode_cells(pa.concat_arrays(chunks), np.vstack(sections))

    def _iter_replacements(
        self, block: StringBlock, result_rows: Index, imputed_values: Vector
    ) -> Iterator[tuple[Index, Index, pa.StringArray]]:
        """Yield the columns, block rows and new text of the cells that change."""
        record_rows = np.flatnonzero(result_rows != _SKIPPED_ROW)
        if not record_rows.size:
            return
        flat_indices, row_count = (
            self._result.missing_index.flat_indices,
            self._result.missing_index.row_count,
        )
        first_row = result_rows[record_rows[0]]
        for group in self._column_groups:
            # Each column's missing cells in this block are one contiguous range of the missing index.
            starts = np.searchsorted(flat_indices, group * row_count + first_row)
            stops = np.searchsorted(flat_indices, group * row_count + first_row + len(record_rows))
            counts = stops - starts
            positions = np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())
            columns = np.repeat(group, counts)
            block_rows = record_rows[flat_indices[positions] - columns * row_count - first_row]
            values = imputed_values[positions]
            is_imputed = ~np.isnan(values)
            if is_imputed.any():
                cells = self._format_imputed_values(values[is_imputed], int(group[0]), block)
                yield columns[is_imputed], block_rows[is_imputed], cells
            if (is_cleared := ~is_imputed & self._plan.cleared_mask[positions]).any():
                markers = pa.repeat(self._missing_marker, int(is_cleared.sum()))
                yield columns[is_cleared], block_rows[is_cleared], markers

    def _format_imputed_values(self, values: Vector, column: int, block: StringBlock) -> pa.StringArray:
        table, schema = self._result.table, self._result.schema
        if column in schema.levels:
            return self._format_levels(values, column, block)
        value_format = table.parse_metadata.formats.get(column)
        if (value_format is None or self._plan.layout) and schema.kinds[column] == Kind.NUMBER:
            value_format = NumberFormat(self._dialect.decimal_mark)
        cells = (
            value_format.format_values(values)
            if value_format
            else pa.array(table.format_values(column, values))
        )
        return quote_cells(cells, self._dialect.separator)

    def _format_levels(self, codes: Vector, column: int, block: StringBlock) -> pa.StringArray:
        distinct_codes, inverse = np.unique(codes.astype(np.intp), return_inverse=True)
        texts = map(format_label, self._result.schema.levels[column][distinct_codes])
        labels = pa.array(
            map(escape_formula, texts) if column in self._escaped_columns else texts, pa.string()
        )
        quote_all = block.has_quotes and _is_mostly_quoted(block.get_column(column)[:_QUOTING_SAMPLE_ROWS])
        cells = quote_cells(labels, self._dialect.separator, quote_all)
        if self._source.conventions.unquoted_na_is_missing or self._missing_marker:
            cells = pc.if_else(match_values(labels, ["NA"]), '"NA"', cells)
        return cells.take(inverse)


def _is_mostly_quoted(cells: pa.StringArray) -> bool:
    """Return whether more than 90% of the observed cells are quoted."""
    quoted_count = match_pattern(cells, '^"').sum()
    unquoted_count = (~match_pattern(cells, '^"|^$|^NA$')).sum()
    return bool(quoted_count > 9 * unquoted_count)
