"""Reads delimited text, retaining enough to write every cell back byte for byte."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, chain, islice
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv as arrow_csv

from imputers.arrays import Mask, Matrix
from imputers.data.metadata import DetectedFormat
from imputers.errors import InvalidParameterError, ReadError
from imputers.events import Event
from imputers.events.reading import EncodingAssumed, RowsSkipped, RowType
from imputers.formatting import format_count
from imputers.io.archives import unpack_archive
from imputers.io.file_source import create_empty_file_error
from imputers.io.format_detection import create_format_error
from imputers.io.layout.cell_types import CellType, classify_cells, is_comment_line, is_note, is_rule
from imputers.io.layout.header import detect_layout
from imputers.io.parsing import table_builder
from imputers.io.parsing.numeric_fast_path import BlockScan
from imputers.io.readers.aligned_text import AlignedLayout, detect_aligned_layout
from imputers.io.readers.csv_dialect import (
    WHITESPACE,
    count_lines,
    detect_newline,
    find_arff_names,
    get_byte_order_mark,
    is_prose,
    iter_lines,
    read_leading_lines,
    resolve_encoding,
    resolve_separator,
    transcode_to_utf8,
)
from imputers.io.readers.csv_quotes import (
    has_literal_quotes,
    has_unclosed_quote,
    restore_quotes,
    triple_quotes,
)
from imputers.io.readers.text_source import TextSource
from imputers.io.string_blocks import CELLS_PER_BLOCK, StringBlock, unquote_cells
from imputers.recipe import ReadOptions
lazy from imputers.io.parsing.compiled_scan import CompiledScanner

_MAX_ARROW_COLUMNS = 1000
"""On wider tables Arrow's parser takes microseconds per cell, and the standard library's is faster."""
_ARROW_BLOCK_BYTES = 2**21
_MAX_CELL_LENGTH = 2**26
_MIN_BLOCK_ROWS = 50
_MAX_FOOTER_BYTES = 20_000


class _Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class CsvSource(TextSource):
    raw_headers: list[str]
    """`headers` with the quotes that they have in the file."""
    preamble: str
    """The text above the first data row: titles, header and label rows."""
    title_text: str
    """The part of `preamble` above the header."""
    epilogue = ""
    """The lines after the grid, which have another number of cells."""
    _preamble_line_count: int
    _aligned_layout: AlignedLayout | None = None

    def __init__(self, data: bytes, name: str, options: ReadOptions, inherited: ReadOptions) -> None:
        super().__init__(data, name, options, inherited)
        encoded_content, _ = unpack_archive(data, name)
        is_ascii = encoded_content.isascii()
        self.encoding = resolve_encoding(encoded_content, name, options.encoding, is_ascii)
        self.byte_order_mark = get_byte_order_mark(encoded_content, self.encoding)
        self._is_plain_ascii = is_ascii and self.encoding == "utf-8"
        content = self._transcode(encoded_content)
        self.newline = detect_newline(content)
        self.interleaved_text: dict[int, str] = {}
        """Notes with another number of cells than the grid, by the grid row that they precede."""

        lines = read_leading_lines(content)
        if options.separator in (None, WHITESPACE):
            self._aligned_layout = detect_aligned_layout(lines, options.separator == WHITESPACE)
        if self._aligned_layout:
            self.separator, content = ",", self._load_content()
        else:
            self.separator = resolve_separator(lines, name, options.separator)
            if options.separator is None and is_prose(lines, self.separator):
                raise create_format_error(name, "running text")
        self._has_quotes = b'"' in content and not has_literal_quotes(content, self.separator)
        self._can_parse_buffer = content is data and not self._has_quotes
        self._locate_table(content, len(lines))

    def iter_grid_blocks(self, columns: Sequence[int] | None = None) -> Iterator[StringBlock]:
        yielded_row_count = 0
        if 1 < len(self.headers) <= _MAX_ARROW_COLUMNS:
            try:
                for block in self._iter_arrow_blocks(columns):
                    yielded_row_count += block.row_count
                    yield block
                return
            except pa.ArrowInvalid:
                pass  # Arrow stops at any irregular line; the fallback skips it or reports its line number
        remaining_rows = islice(self._iter_rows(self._load_content()), yielded_row_count, None)
        rows_per_block = max(CELLS_PER_BLOCK // len(self.headers), _MIN_BLOCK_ROWS)
        for rows in batched(remaining_rows, rows_per_block, strict=False):
            yield self._create_block(
                rows if columns is None else [[row[column] for column in columns] for row in rows]
            )

    def scan_directly(self, is_candidate: Mask, out: Matrix) -> list[BlockScan] | None:
        decimal_mark = self.conventions.decimal_mark
        is_supported = (
            1 < len(self.headers) <= _MAX_ARROW_COLUMNS and self.separator not in f"0123456789-{decimal_mark}"
        )
        if out.size < table_builder.MIN_COMPILED_CELLS or not is_supported:
            return None
        content = self.data if self._can_parse_buffer else self._load_content()
        scanner = CompiledScanner(self.separator, decimal_mark, self._has_quotes, is_candidate)
        return scanner.scan_body(
            content, len(self.preamble.encode()), len(content) - len(self.epilogue.encode()), out
        )

    def get_file_events(self) -> list[Event]:
        events = super().get_file_events()
        texts = (*self.interleaved_text.values(), self.epilogue)
        if notes := [line.strip() for text in texts for line in text.splitlines() if line.strip()]:
            events.append(RowsSkipped(RowType.NOTE, len(notes), tuple(notes[:3])))
        return events

    def _locate_table(self, content: bytes, leading_line_count: int) -> None:
        """Find the header, the preamble and the epilogue, and record the detected format."""
        record_count = min((self.options.header_row or 0) + leading_line_count, len(content))
        records = [_Record(*record) for record in islice(self._iter_records(content), record_count)]
        raw_rows, rows = self._decode_rows([record.cells for record in records])
        if all(len(row) <= 1 and not "".join(row).strip() for row in rows):
            raise create_empty_file_error(self.name)

        layout = detect_layout(rows, self.options, self.inherited, self._find_declared_row(records))
        first_record = records[layout.first_row]
        self.headers, self.raw_headers = rows[layout.first_row], raw_rows[layout.first_row]
        if not layout.has_header:
            self.headers = self.raw_headers = [""] * len(self.headers)
        leading, trailing = _get_header_padding(self.headers, rows[layout.first_record :])
        self.headers, self.raw_headers = (
            [*leading, *cells[: len(cells) + min(trailing, 0)], *[""] * trailing]
            for cells in (self.headers, self.raw_headers)
        )

        title_line_count = self._preamble_line_count = first_record.first_line - 1
        if layout.has_header:
            self._preamble_line_count = records[layout.first_record - 1].last_line
        preamble_lines = list(islice(iter_lines(content), self._preamble_line_count))
        self.preamble, self.title_text = "".join(preamble_lines), "".join(preamble_lines[:title_line_count])
        if not layout.has_header and len(names := find_arff_names(self.title_text)) == len(self.headers):
            self.headers = names
        self.epilogue = self._find_epilogue(content)
        data_line_count = count_lines(content) - self._preamble_line_count
        self.max_row_count = min(data_line_count, len(content) // max(len(self.headers), 1))
        self.validate_shape(self.max_row_count, len(self.headers))

        titles = self.store_layout(rows, layout)
        if self.encoding == "cp1252" and self.options.encoding is None:
            self.opening_events += (EncodingAssumed(),)
        self.understood = DetectedFormat(
            format="TSV" if self.separator == "\t" else "CSV",
            suffix=".tsv" if self.separator == "\t" else ".csv",
            encoding=self.encoding,
            separator=WHITESPACE if self._aligned_layout else self.separator,
            header_row=first_record.first_line if layout.has_header else 0,
            titles=titles,
        )

    def _decode_rows(self, rows: list[list[str]]) -> tuple[list[list[str]], list[list[str]]]:
        """Return parsed rows with the quotes that they have in the file, and without them."""
        if not self._has_quotes:
            return rows, rows
        raw_cells = restore_quotes(pa.array(list(chain.from_iterable(rows)), pa.string()))
        raw_iterator, iterator = iter(raw_cells.to_pylist()), iter(unquote_cells(raw_cells).to_pylist())
        return [list(islice(raw_iterator, len(row))) for row in rows], [
            list(islice(iterator, len(row))) for row in rows
        ]

    def _find_declared_row(self, records: list[_Record]) -> int | None:
        """Return the index of the record that `header_row` selects."""
        header_row = self.options.header_row
        if header_row is None:
            return None
        for index, record in enumerate(records):
            if record.first_line >= header_row and record.cells:
                return index
        raise InvalidParameterError(
            f"`header_row` is {header_row}, but '{self.name}' has no line {header_row}. Choose an earlier "
            "line."
        )

    def _find_epilogue(self, content: bytes) -> str:
        """Return the last lines, if none is a record and they start with a note or follow a blank line."""
        tail_start = max(len(self.preamble.encode()), len(content) - _MAX_FOOTER_BYTES)
        lines = content[tail_start:].splitlines(keepends=True)[1:]
        start = len(lines)
        for index in reversed(range(len(lines) if len(self.headers) > 1 else 0)):
            cells = next(csv.reader([lines[index].decode().rstrip("\r\n")], delimiter=self.separator), [])
            if len(cells) == len(self.headers) and not (is_note(cells[0]) and cells[1].startswith(" ")):
                break
            is_text = bool(cells) and classify_cells([cells[0].strip()])[0] == CellType.TEXT
            follows_gap = index > 0 and not lines[index - 1].strip()
            has_gaps_between_records = index > 2 and not lines[index - 3].strip()
            if cells and (
                self._is_note_line(cells) or (is_text and follows_gap and not has_gaps_between_records)
            ):
                start = index - follows_gap
        epilogue = b"".join(lines[start:])
        # An odd number of quotes before it would make it the end of a quoted cell.
        if epilogue and self._has_quotes and content.count(b'"', 0, len(content) - len(epilogue)) % 2:
            return ""
        return epilogue.decode()

    def _is_note_line(self, cells: list[str]) -> bool:
        """Return whether a line with an irregular number of cells is a note, and not a broken record."""
        if is_rule(cells) or is_comment_line(cells[0].strip('"')):
            return True
        filled_cells = [cell for cell in cells if cell.strip()]
        is_sentence = all(cell.startswith(" ") for cell in filled_cells[1:])
        return is_sentence and is_note(self.separator.join(cells).strip('"'))

    def _transcode(self, content: bytes) -> bytes:
        return content if self._is_plain_ascii else transcode_to_utf8(content, self.encoding, self.name)

    def _load_content(self) -> bytes:
        """Return the file as UTF-8, with aligned columns converted to CSV."""
        content = self._transcode(unpack_archive(self.data, self.name)[0])
        if self._aligned_layout:
            return self._aligned_layout.convert_lines(list(iter_lines(content))).encode()
        return content

    def _escape_quotes(self, content: bytes) -> bytes:
        return triple_quotes(content) if self._has_quotes else content

    def _iter_arrow_blocks(self, columns: Sequence[int] | None) -> Iterator[StringBlock]:
        column_names = [str(column) for column in range(len(self.headers))]
        buffer = pa.py_buffer(
            self.buffer if self._can_parse_buffer else self._escape_quotes(self._load_content())
        )
        body_start = len(self._escape_quotes(self.preamble.encode()))
        body_stop = len(buffer) - len(self._escape_quotes(self.epilogue.encode()))
        reader = arrow_csv.open_csv(
            pa.BufferReader(buffer[body_start:body_stop]),
            arrow_csv.ReadOptions(
                column_names=column_names, block_size=_ARROW_BLOCK_BYTES, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self._has_quotes and '"',
                newlines_in_values=self._has_quotes,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(column_names, pa.string()),
                include_columns=[column_names[column] for column in columns or ()],
                check_utf8=False,
            ),
        )
        for batch in reader:
            if batch.num_rows:
                cells = pa.concat_arrays(batch.columns)
                if self._has_quotes and has_unclosed_quote(cells := restore_quotes(cells)):
                    raise pa.ArrowInvalid("a quote is not closed")
                yield StringBlock(cells, batch.num_rows, self._has_quotes)

    def _iter_records(self, content: bytes) -> Iterator[tuple[int, int, list[str]]]:
        """Yield each record's first line number, last line number and cells."""
        csv.field_size_limit(_MAX_CELL_LENGTH)
        lines = iter_lines(content)
        if self._has_quotes:
            reader = csv.reader((line.replace('"', '"""') for line in lines), delimiter=self.separator)
        else:
            reader = csv.reader(lines, delimiter=self.separator, quoting=csv.QUOTE_NONE)
        first_line = 1
        try:
            for cells in reader:
                if self._has_quotes and any(
                    cell[:1] == '"'
                    and cell[-1] != '"'
                    and ("\n" in cell or "\r" in cell or cell.count('"') == 1)
                    for cell in cells
                ):
                    raise csv.Error("a quote is opened and never closed")
                yield first_line, reader.line_num, cells
                first_line = reader.line_num + 1
        except csv.Error as error:
            raise ReadError(
                f"Line {first_line} of '{self.name}' cannot be parsed: {error}. "
                "The file may be truncated; correct that line, or save the file again."
            ) from None

    def _iter_rows(self, content: bytes) -> Iterator[list[str]]:
        """Yield the grid's rows, and collect `interleaved_text`."""
        column_count, row_count = len(self.headers), 0
        content = content[: len(content) - len(self.epilogue.encode())]
        lines, line_count = iter_lines(content), 0
        interleaved_text: dict[int, str] = defaultdict(str)
        titles = set(self.title_text.splitlines())
        for first_line, last_line, cells in self._iter_records(content):
            if first_line <= self._preamble_line_count or (not cells and column_count > 1):
                continue
            if len(cells) == column_count or not cells:
                yield cells or [""]
                row_count += 1
            elif "".join(cells).strip():
                text = "".join(islice(lines, first_line - 1 - line_count, last_line - line_count))
                line_count = last_line
                is_repeated = text.rstrip("\r\n") in titles or text in self.preamble.splitlines(True)
                if not (is_repeated or self._is_note_line(cells)):
                    raise ReadError(
                        f"The row on line {first_line} of '{self.name}' has "
                        f"{format_count(len(cells), 'cell')}, but the header has {column_count}. Correct "
                        "that line, or set the separator and the header row."
                    )
                interleaved_text[row_count] += text
        if row_count in interleaved_text:
            self.epilogue = interleaved_text.pop(row_count) + self.epilogue
        self.interleaved_text = dict(interleaved_text)

    def _create_block(self, rows: Sequence[list[str]]) -> StringBlock:
        cells = StringBlock.from_rows(rows).cells
        return StringBlock(restore_quotes(cells) if self._has_quotes else cells, len(rows), self._has_quotes)


def _get_header_padding(header: list[str], rows: list[list[str]]) -> tuple[list[str], int]:
    """Return the blank names that the header lacks at its start, and the number that it lacks at its end."""
    rows = [row for row in rows if len(row) > 1]
    lengths = Counter(map(len, rows)).most_common(1)
    difference = lengths[0][0] - len(header) if lengths else 0
    has_header_length = any(len(row) == len(header) for row in rows)
    rows = [row for row in rows if len(row) == len(header) + difference]
    if difference == 1 and not any(row[-1].strip() for row in rows):
        return [], 1
    if difference == -1 and not header[-1].strip():
        return [], -1
    # R's write.table gives the row names no header cell.
    has_row_names = difference == 1 and len({row[0] for row in rows}) == len(rows) > 1
    return [""] * (has_row_names and not has_header_length), 0
