"""Builds a Table incrementally, parsing the columns that the numeric fast path cannot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix
from imputers.data.metadata import ParseMetadata
from imputers.data.table import Source, Table
from imputers.events import Event
from imputers.events.reading import (
    AmbiguousDateOrder,
    AmbiguousDecimalMark,
    CenturyAssumed,
    SimilarLabels,
    StatusFlagsIgnored,
    UnparsableValues,
)
from imputers.io.parsing.dates import DateFormat, convert_to_years
from imputers.io.parsing.numbers import NumberFormat
from imputers.io.parsing.type_inference import (
    ParseConventions,
    ParsedColumn,
    find_name_dependent_columns,
    parse_column,
)
from imputers.io.string_blocks import StringBlock, get_buffers
from imputers.numerics.threads import thread_map
from imputers.schema import UNDECLARED, Column, Kind, Schema
lazy from imputers.io.parsing.csv_kernels import encode_short_cells

MIN_COMPILED_CELLS = 8_000_000
"""On smaller tables, loading the compiled kernels takes longer than they save."""
_MIN_COLUMNS_FOR_GROUPING = 100
_MAX_SINGLE_THREAD_ROWS = 50_000


@dataclass(frozen=True)
class _ColumnGroup:
    """Columns with the same set of distinct cells, which is parsed once for all of them."""

    columns: list[int]
    distinct_cells: pa.Array
    codes: NDArray[np.integer]
    """Indices into `distinct_cells`, of shape (columns, rows)."""

    @classmethod
    def from_cells(cls, column: int, cells: pa.Array, uses_kernel: bool) -> _ColumnGroup:
        if uses_kernel and cells.type == pa.string():
            codes = np.empty(len(cells), np.intp)
            if (first_indices := encode_short_cells(*get_buffers(cells), codes)).size:
                return cls([column], cells.take(first_indices), codes[None])
        encoded = cells.dictionary_encode()
        return cls([column], encoded.dictionary, encoded.indices.to_numpy()[None])

    def count_cells(self) -> Index:
        """Count occurrences, of shape (columns, distinct cells)."""
        column_count, distinct_count = len(self.columns), len(self.distinct_cells)
        codes = self.codes
        if column_count > 1:
            codes = codes + np.arange(column_count)[:, None] * distinct_count
        counts = np.bincount(codes.ravel(), minlength=column_count * distinct_count)
        return counts.reshape(column_count, distinct_count)


@dataclass
class TableBuilder:
    names: Sequence[str]
    values: Matrix
    kinds: NDArray[np.str_]
    levels: dict[int, pd.Index] = field(default_factory=dict)
    declared_missing_rows: dict[int, Index] = field(default_factory=dict)
    metadata: ParseMetadata = field(default_factory=ParseMetadata)
    column_events: list[Event] = field(default_factory=list)

    @classmethod
    def from_values(cls, names: Sequence[str], values: Matrix) -> TableBuilder:
        return cls(names, values, np.full(len(names), Kind.NUMBER, "U10"))

    @classmethod
    def from_table(cls, table: Table, copy_values: bool) -> TableBuilder:
        return cls(
            table.schema.names,
            table.values.copy(order="F") if copy_values else table.values,
            table.schema.kinds.copy(),
            dict(table.schema.levels),
            dict(table.declared_missing_rows),
            ParseMetadata(**{name: dict(entries) for name, entries in vars(table.parse_metadata).items()}),
            [event for event in table.events if event.column is not None],
        )

    def build_table(
        self,
        source: Source,
        declarations: Mapping[str, Column],
        file_events: list[Event],
        labels: Mapping[str, str],
    ) -> Table:
        schema = Schema.from_columns(self.names, self.kinds, self.levels, declarations, labels)
        events = (*file_events, *self.column_events)
        return Table(self.values, schema, source, events, self.declared_missing_rows, self.metadata)

    def uses_na_marker(self) -> bool:
        """Return whether NA denotes a missing value in some column of numbers or dates."""
        return any(
            "NA" in markers and column in self.metadata.formats
            for column, markers in self.metadata.markers.items()
        )

    def parse_columns(
        self,
        block: StringBlock,
        columns: list[int],
        declarations: Mapping[str, Column],
        conventions: ParseConventions,
    ) -> None:
        """Parse `columns`, whose cells are in `block`, replacing any earlier result for them."""
        self._parse_groups(self._group_columns(block, columns, declarations), declarations, conventions)

    def parse_and_infer_conventions(
        self,
        block: StringBlock,
        columns: list[int],
        conventions: ParseConventions,
    ) -> ParseConventions:
        """Parse `columns`, then apply to all of them the conventions that some of them establish."""
        groups = self._group_columns(block, columns, {})
        self._parse_groups(groups, {}, conventions)
        inferred = self._infer_conventions(conventions)
        if inferred != conventions:
            affected_groups = [group for group in groups if self.kinds[group.columns[0]] != Kind.NUMBER]
            self._parse_groups(affected_groups, {}, inferred)
        return inferred

    def get_proven_date_order(self) -> Literal["day-first", "month-first"] | None:
        """Return the order that a day above 12 proves, unless the columns disagree."""
        leading_directives = {
            value_format.pattern[:2]
            for value_format in map(
                self.metadata.formats.get, np.flatnonzero(self.kinds == Kind.DATE).tolist()
            )
            if isinstance(value_format, DateFormat) and value_format.has_proven_order
        }
        if len(leading_directives) != 1:
            return None
        return "day-first" if leading_directives == {"%d"} else "month-first"

    def get_assumed_years(self) -> tuple[tuple[str, int, int], ...]:
        """Return the span of each column with two-digit years, in whole decades, which identify no row."""
        spans = []
        for column in np.flatnonzero(self.kinds == Kind.DATE).tolist():
            if "%y" in getattr(self.metadata.formats.get(column), "pattern", ""):
                values = self.values[:, column]
                first, last = convert_to_years(np.array([np.nanmin(values), np.nanmax(values)])) // 10 * 10
                spans.append((self.names[column], int(first), int(last) + 9))
        return tuple(spans)

    def _infer_conventions(self, conventions: ParseConventions) -> ParseConventions:
        conventions = replace(conventions, unquoted_na_is_missing=self.uses_na_marker())
        if (order := self.get_proven_date_order()) and not conventions.is_date_order_declared:
            return replace(conventions, day_first=order == "day-first")
        return conventions

    def _group_columns(
        self, block: StringBlock, columns: list[int], declarations: Mapping[str, Column]
    ) -> list[_ColumnGroup]:
        if len(columns) >= _MIN_COLUMNS_FOR_GROUPING:
            return list(self._group_by_distinct_cells(block, columns, declarations))
        is_large = block.row_count * len(self.names) >= MIN_COMPILED_CELLS
        return thread_map(
            lambda position: _ColumnGroup.from_cells(columns[position], block.get_column(position), is_large),
            range(len(columns)),
            parallel=block.row_count > _MAX_SINGLE_THREAD_ROWS,
        )

    def _group_by_distinct_cells(
        self, block: StringBlock, columns: list[int], declarations: Mapping[str, Column]
    ) -> Iterator[_ColumnGroup]:
        encoded = block.cells.dictionary_encode()
        codes = encoded.indices.to_numpy().reshape(len(columns), -1)
        # A column's signature is its sorted distinct codes, left-padded with -1.
        signatures = np.sort(codes, axis=1)
        signatures[:, 1:][signatures[:, 1:] == signatures[:, :-1]] = -1
        signatures.sort(axis=1)
        signatures = signatures[:, (signatures >= 0).any(axis=0)]

        depends_on_name = find_name_dependent_columns([self.names[column] for column in columns])
        positions_by_key: dict[int | bytes, list[int]] = {}
        for position, column in enumerate(columns):
            is_alone = self.names[column] in declarations or depends_on_name[position]
            key = column if is_alone else signatures[position].tobytes()
            positions_by_key.setdefault(key, []).append(position)
        for positions in positions_by_key.values():
            signature = signatures[positions[0]]
            distinct_codes = signature[signature >= 0]
            yield _ColumnGroup(
                [columns[position] for position in positions],
                encoded.dictionary.take(distinct_codes),
                np.searchsorted(distinct_codes, codes[positions]),
            )

    def _parse_groups(
        self, groups: list[_ColumnGroup], declarations: Mapping[str, Column], conventions: ParseConventions
    ) -> None:
        self._clear_columns({column for group in groups for column in group.columns})
        for group in groups:
            counts = group.count_cells()
            name = self.names[group.columns[0]]
            cells = group.distinct_cells.cast(pa.string())
            declaration = declarations.get(name, UNDECLARED)
            parsed = parse_column(cells, counts.mean(axis=0), name, declaration, conventions)
            self._store_group(group, parsed, counts)

    def _clear_columns(self, columns: set[int]) -> None:
        names = {self.names[column] for column in columns}
        self.column_events = [event for event in self.column_events if event.column not in names]
        for entries in (self.levels, self.declared_missing_rows, *vars(self.metadata).values()):
            for column in columns & entries.keys():
                del entries[column]

    def _store_group(self, group: _ColumnGroup, parsed: ParsedColumn, counts: Index) -> None:
        columns = group.columns
        self.values.T[columns] = parsed.values.take(group.codes)
        self.kinds[columns] = parsed.kind
        if parsed.levels is not None:
            self.levels.update(dict.fromkeys(columns, parsed.levels))
        if parsed.value_format is not None:
            self.metadata.formats.update(dict.fromkeys(columns, parsed.value_format))
        if parsed.is_declared_missing.any():  # a declared column is alone in its group
            self.declared_missing_rows[columns[0]] = np.flatnonzero(
                parsed.is_declared_missing[group.codes[0]]
            )
        for counts_by_column, cell_indices in (
            (self.metadata.markers, np.flatnonzero(np.isnan(parsed.values))),
            (self.metadata.unparsed_cells, parsed.unparsed_indices),
        ):
            cells = parsed.cells.take(cell_indices).to_pylist()
            for cell, column_counts in zip(cells, counts[:, cell_indices].T.tolist(), strict=True):
                for column, count in zip(columns, column_counts, strict=True):
                    cell_counts = counts_by_column.setdefault(column, {})
                    cell_counts[cell] = cell_counts.get(cell, 0) + count
        for column in columns:
            self._record_ambiguity(column, parsed)

    def _record_ambiguity(self, column: int, parsed: ParsedColumn) -> None:
        name, value_format = self.names[column], parsed.value_format
        if parsed.assumed_years:
            self.column_events.append(CenturyAssumed(*parsed.assumed_years, column=name))
        if parsed.flagged_cell:
            self.column_events.append(StatusFlagsIgnored(parsed.flagged_cell, column=name))
        event: Event
        if parsed.alternative_date_pattern and isinstance(value_format, DateFormat):
            self.metadata.ambiguous_dates[column] = (value_format.pattern, parsed.alternative_date_pattern)
            event = AmbiguousDateOrder(
                value_format.example, value_format.pattern.startswith("%d"), column=name
            )
        elif parsed.ambiguous_number and isinstance(value_format, NumberFormat):
            event = AmbiguousDecimalMark(parsed.ambiguous_number, value_format.decimal_mark, column=name)
        elif parsed.similar_labels:
            event = SimilarLabels(parsed.similar_labels, column=name)
        elif parsed.unparsed_indices.size:
            cell_counts = self.metadata.unparsed_cells[column]
            event = UnparsableValues(tuple(cell_counts), column=name, count=sum(cell_counts.values()))
        else:
            return
        self.column_events.append(event)
