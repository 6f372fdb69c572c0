"""The base class of readers whose cells are text, and the construction of a Table from those cells."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from imputers.arrays import Index, Mask, Matrix
from imputers.data.dataframe import make_unique_names
from imputers.data.table import Source, Table
from imputers.events import Event
from imputers.events.reading import EmptyRowsSkipped, MarginSkipped, RowsSkipped, RowType
from imputers.io.file_source import FileSource
from imputers.io.inheritance import may_change_reading, merge_detected_options
from imputers.io.layout.body import Body, classify_body_rows, count_table_columns
from imputers.io.layout.cell_types import TextRows
from imputers.io.layout.header import MAX_STORED_NAMES, HeaderLayout, create_header_events, format_titles
from imputers.io.parsing.conventions import detect_block_decimal_mark, resolve_conventions
from imputers.io.parsing.numeric_fast_path import BlockScan, find_numeric_candidates, scan_block
from imputers.io.parsing.scanned_grid import ScannedGrid
from imputers.io.parsing.table_builder import TableBuilder
from imputers.io.parsing.type_inference import ParseConventions, find_name_dependent_columns
from imputers.io.reading_questions import iter_reading_questions
from imputers.io.string_blocks import (
    StringBlock,
    iter_block_ranges,
    map_with_prefetch,
    stack_blocks,
)
from imputers.questions import Question
from imputers.recipe import ReadOptions
from imputers.schema import UNDECLARED, Column, Kind

_EXAMPLE_COUNT = 3
_MAX_CLASSIFICATION_PASSES = 2


class TextSource(FileSource):
    """A subclass provides `headers` and a grid of text: every row under the header.

    The table is that grid without the rows that are not records, and without the margin on the right.
    """

    headers: list[str]
    max_row_count: int
    """An upper bound on the grid's row count, usually exact."""
    native_decimal_mark: str | None = None
    """The mark with which the format's native numbers were converted to text."""
    allows_spacer_rows = True
    """Whether files of this format use empty rows for layout."""
    opening_events: tuple[Event, ...] = ()
    label_rows: Sequence[list[str]] = ()
    """The rows between the header and the grid."""
    _head_rows: TextRows = ()
    """The header, the label rows and the titles."""

    # The first call of `build_table` sets these.
    skipped_rows: Index = np.empty(0, np.intp)
    """Grid rows that are not table rows."""
    _body_events: tuple[Event, ...] = ()
    column_count: int
    conventions: ParseConventions

    @abstractmethod
    def iter_grid_blocks(self, columns: Sequence[int] | None = None) -> Iterator[StringBlock]:
        """Yield the grid's rows, with all columns or only `columns`."""

    def iter_table_blocks(self, columns: Sequence[int] | None = None) -> Iterator[StringBlock]:
        """Yield the table's rows, with all columns or only `columns`."""
        if columns is None and self.column_count < len(self.headers):
            columns = range(self.column_count)
        for block, start, stop in iter_block_ranges(self.iter_grid_blocks(columns)):
            skipped_rows = (
                self.skipped_rows[(self.skipped_rows >= start) & (self.skipped_rows < stop)] - start
            )
            if not skipped_rows.size:
                yield block
            elif skipped_rows.size < block.row_count:
                yield block.select_rows(np.delete(np.arange(block.row_count), skipped_rows))

    def get_grid_rows(self, row_count: int) -> Index:
        """Return the grid row of each of the table's `row_count` rows."""
        return np.delete(np.arange(row_count + len(self.skipped_rows)), self.skipped_rows)

    def get_raw_text(self, rows: slice, columns: Sequence[int]) -> list[list[str]]:
        if not len(columns):
            return []
        chunks = []
        for block, start, stop in iter_block_ranges(self.iter_table_blocks(columns)):
            block_rows = np.arange(max(rows.start, start), min(rows.stop, stop)) - start
            if block_rows.size:
                cells = block.select_rows(block_rows).unquoted_cells.to_numpy(zero_copy_only=False)
                chunks.append(cells.reshape(len(columns), -1))
            if stop >= rows.stop:
                break
        return np.hstack(chunks).tolist() if chunks else [[] for _ in columns]

    def build_table(self, declared: Mapping[str, Column], like: Table | None = None) -> Table:
        # The rows of the table must not depend on the declarations, so the first parse has none.
        if like is None:
            like = self._finish_table(self._parse_grid(), {})
            if not declared:
                return like
        return self._finish_table(self._reparse_columns(declared, like), declared)

    def inherit_options(self, inherited: ReadOptions) -> Source:
        if inherited == self.inherited or not may_change_reading(inherited, self.detected_options):
            return self
        source = type(self)(self.data, self.name, self.options, inherited)
        source.path = self.path
        return source

    def find_questions(self, table: Table) -> list[Question]:
        return list(iter_reading_questions(table))

    def store_layout(self, rows: TextRows, layout: HeaderLayout) -> tuple[str, ...]:
        """Record the rows above the grid and their events. Return the titles."""
        titles, column_count = format_titles(rows[: layout.first_row]), len(self.headers)
        label_rows = rows[layout.first_row + layout.has_header : layout.first_record]
        self.label_rows = [[*row, *[""] * column_count][:column_count] for row in label_rows]
        if layout.has_header:
            self._head_rows = [self.headers, *self.label_rows, *rows[: layout.first_row][-_EXAMPLE_COUNT:]]
        self.opening_events = tuple(create_header_events(titles, label_rows, layout.has_header, self.options))
        return titles

    def get_file_events(self) -> list[Event]:
        return [*self.opening_events, *self._body_events]

    def scan_directly(self, is_candidate: Mask, out: Matrix) -> list[BlockScan] | None:
        """Scan the grid into `out` without making its cells strings, or return None if the format cannot."""
        return None

    def adjust_columns(self, builder: TableBuilder) -> None:
        """Apply what the format knows about cells beyond their text."""

    def _finish_table(self, builder: TableBuilder, declared: Mapping[str, Column]) -> Table:
        self.adjust_columns(builder)
        label_row = next((row for row in self.label_rows if any(map(str.isalnum, "".join(row)))), ())
        labels = {name: label.strip() for name, label in zip(builder.names, label_row, strict=False) if label}
        return builder.build_table(self, declared, self.get_file_events(), labels)

    def _reparse_columns(self, declarations: Mapping[str, Column], previous: Table) -> TableBuilder:
        """Parse only the columns whose parse settings differ from those of `previous`."""
        previous_declarations = previous.schema.declared
        columns_with_events = {event.column for event in previous.events}

        def needs_parsing(name: str) -> bool:
            settings = declarations.get(name, UNDECLARED).parse_settings
            previous_settings = previous_declarations.get(name, UNDECLARED).parse_settings
            inferred = Column(kind=previous.schema.get_kind(previous.schema.get_index(name)))
            confirms_kind = (previous_settings, settings) == (
                UNDECLARED.parse_settings,
                inferred.parse_settings,
            )
            return settings != previous_settings and (not confirms_kind or name in columns_with_events)

        changed_columns = sorted(
            map(previous.schema.get_index, filter(needs_parsing, {*declarations, *previous_declarations}))
        )
        builder = TableBuilder.from_table(previous, copy_values=bool(changed_columns))
        if changed_columns:
            block = stack_blocks(self.iter_table_blocks(changed_columns))
            builder.parse_columns(block, changed_columns, declarations, self.conventions)
        return builder

    def _parse_grid(self) -> TableBuilder:
        names = make_unique_names(header.strip() for header in self.headers)
        scans, cast_values = self._scan_grid(names)
        fill_counts = np.concatenate([scan.fill_counts for scan in scans], dtype=np.intp)
        empty_counts = np.sum([scan.empty_counts for scan in scans], axis=0)
        events = self._exclude_margin(len(fill_counts) - empty_counts, fill_counts)
        grid = ScannedGrid(
            names[: self.column_count],
            scans,
            cast_values[: self.column_count, : len(fill_counts)],
            np.all([scan.is_numeric for scan in scans], axis=0)[: self.column_count],
            empty_counts[: self.column_count],
            fill_counts == 0,
        )

        is_skipped = np.zeros(len(fill_counts), bool)
        builder, is_parsed = None, is_skipped
        has_layout = self.allows_spacer_rows and self.options.empty_rows != "keep"
        # A repeated header makes numbers text, so the totals among them appear only in the next pass.
        for _ in range(_MAX_CLASSIFICATION_PASSES if has_layout and not grid.is_empty_row.all() else 0):
            is_parsed = ~(grid.is_empty_row | is_skipped)
            builder, parsed_rows = self._parse_rows(grid, is_parsed), np.flatnonzero(is_parsed)
            body = Body(
                builder, fill_counts[parsed_rows], grid.is_empty_row[parsed_rows - 1] & (parsed_rows > 0)
            )
            if not (rows_by_type := classify_body_rows(body, self._head_rows)):
                break
            for row_type, rows in rows_by_type.items():
                is_skipped[parsed_rows[rows]] = True
                example_rows = rows[: 0 if row_type == RowType.REPEATED_HEADER else _EXAMPLE_COUNT]
                events.append(RowsSkipped(row_type, len(rows), body.describe_rows(example_rows)))

        is_spacer = self._find_spacer_rows(grid, is_skipped)
        if is_spacer.any():
            events.append(EmptyRowsSkipped(int(is_spacer.sum())))
        is_record = ~(is_skipped | is_spacer)
        if builder is None or not np.array_equal(is_record, is_parsed):
            builder = self._parse_rows(grid, is_record)
        for column in builder.levels if self.understood.header_row else ():
            # Sparse text without a name annotates its neighbour, as a column of status letters does.
            if not self.headers[column].strip() and np.isnan(builder.values[:, column]).mean() > 0.5:
                builder.kinds[column] = Kind.TEXT
        self._body_events = tuple(events)
        self._record_detected_options(builder)
        return builder

    def _parse_rows(self, grid: ScannedGrid, is_record: Mask) -> TableBuilder:
        """Make `is_record` the table's rows, and parse them."""
        self.validate_shape(int(is_record.sum()), self.column_count)
        self.skipped_rows = np.flatnonzero(~is_record)
        builder, unparsed_columns = grid.create_builder(is_record, self.conventions.decimal_mark)
        self.conventions = replace(self.conventions, unquoted_na_is_missing=builder.uses_na_marker())
        if unparsed_columns:
            block = grid.get_retained_cells(unparsed_columns, is_record)
            if block is None:
                block = stack_blocks(self.iter_table_blocks(unparsed_columns))
            self.conventions = builder.parse_and_infer_conventions(block, unparsed_columns, self.conventions)
        return builder

    def _record_detected_options(self, builder: TableBuilder) -> None:
        proven = ReadOptions(
            decimal=self._proven_decimal_mark,
            dates=builder.get_proven_date_order(),
            years=builder.get_assumed_years(),
            sheet=self.understood.sheet,
            header_row=self.understood.header_row,
            label_rows=len(self.label_rows),
            column_names=tuple(
                header.strip() for header in self.headers[:MAX_STORED_NAMES] if header.strip()
            ),
        )
        inherited = self.inherited
        conventions = ReadOptions(decimal=inherited.decimal, dates=inherited.dates, years=inherited.years)
        self.detected_options = merge_detected_options([proven, conventions])

    def _scan_grid(self, names: list[str]) -> tuple[list[BlockScan], Matrix]:
        """Run the numeric fast path. Return each block's scan, and the values of shape (columns, rows)."""
        blocks = self.iter_grid_blocks()
        first_block = next(blocks, None)
        self.validate_shape(first_block.row_count if first_block else 0, len(names))
        assert first_block is not None
        self._proven_decimal_mark = self.detect_decimal_mark(first_block)
        file_mark = self.native_decimal_mark or self._proven_decimal_mark
        self.conventions = resolve_conventions(
            self.options, self.inherited, file_mark, self.understood.separator, first_block.has_quotes
        )
        decimal_mark = self.conventions.decimal_mark
        self.understood = replace(self.understood, decimal=decimal_mark)

        is_candidate = find_numeric_candidates(first_block, decimal_mark)
        is_candidate &= self.conventions.is_decimal_known or decimal_mark == "."
        is_candidate &= ~find_name_dependent_columns(names)
        # Threads cast directly into the table's memory, since a second copy costs as much as the cast.
        cast_values = np.empty((len(names), self.max_row_count))
        if scans := self.scan_directly(is_candidate, cast_values):
            return scans, cast_values

        def scan_range(block_range: tuple[StringBlock, int, int]) -> BlockScan:
            block, start, stop = block_range
            return scan_block(block, cast_values[:, start:stop], is_candidate, decimal_mark)

        return list(
            map_with_prefetch(scan_range, iter_block_ranges(chain([first_block], blocks)))
        ), cast_values

    def detect_decimal_mark(self, block: StringBlock) -> Literal[".", ","] | None:
        return detect_block_decimal_mark(block)

    def _exclude_margin(self, column_fill_counts: Index, row_fill_counts: Index) -> list[Event]:
        """Set `column_count`, and subtract the cells to the right of the table from `row_fill_counts`."""
        self.column_count = count_table_columns(self.headers, column_fill_counts, len(row_fill_counts))
        margin_columns = self.column_count + np.flatnonzero(column_fill_counts[self.column_count :])
        if not margin_columns.size:
            return []
        for block, start, stop in iter_block_ranges(self.iter_grid_blocks(margin_columns.tolist())):
            is_filled = pc.utf8_length(pc.utf8_trim_whitespace(block.unquoted_cells)).to_numpy() > 0
            row_fill_counts[start:stop] -= is_filled.reshape(-1, block.row_count).sum(axis=0)
        return [MarginSkipped(int(column_fill_counts[margin_columns].sum()))]

    def _find_spacer_rows(self, grid: ScannedGrid, is_skipped: Mask) -> Mask:
        if self.options.empty_rows or not self.allows_spacer_rows:
            return grid.is_empty_row & (self.options.empty_rows == "skip")
        return grid.find_spacer_rows(bool(is_skipped.any()))
