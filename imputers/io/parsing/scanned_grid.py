"""The result of the numeric fast path for a whole file, and its conversion to the start of a table."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask, Matrix
from imputers.io.parsing.numbers import NumberFormat, get_padded_places
from imputers.io.parsing.numeric_fast_path import BlockScan, MarkerCounts
from imputers.io.parsing.table_builder import TableBuilder
from imputers.io.string_blocks import StringBlock, stack_blocks


@dataclass(frozen=True)
class ScannedGrid:
    """Every row under the header, without the margin."""

    names: list[str]
    scans: list[BlockScan]
    values: Matrix
    """Of shape (columns, rows)."""
    is_numeric: Mask
    empty_counts: Index
    is_empty_row: Mask

    def create_builder(self, is_record: Mask, decimal_mark: str) -> tuple[TableBuilder, list[int]]:
        """Return a builder with the numeric columns of the records, and the columns that remain to parse."""
        skipped_rows = np.flatnonzero(~is_record)
        skipped_empty_counts = np.isnan(self.values[:, skipped_rows]).sum(axis=1)
        is_numeric = self.is_numeric.copy()
        if not self.is_empty_row[skipped_rows].all():
            # The scans counted the markers of the skipped rows too.
            marked_columns = [column for scan in self.scans for column, _ in scan.marker_counts]
            is_numeric &= ~(np.isin(np.arange(len(is_numeric)), marked_columns) & (skipped_empty_counts > 0))

        values = np.asfortranarray((self.values if is_record.all() else self.values[:, is_record]).T)
        builder = TableBuilder.from_values(self.names, values)
        self._store_metadata(builder, is_numeric, self.empty_counts - skipped_empty_counts, decimal_mark)
        return builder, np.flatnonzero(~is_numeric).tolist()

    def get_retained_cells(self, columns: list[int], is_record: Mask) -> StringBlock | None:
        """Return the records' cells in `columns`, if the scans retained exactly those columns."""
        if not all(np.array_equal(np.flatnonzero(~scan.is_numeric), columns) for scan in self.scans):
            return None
        block = stack_blocks(scan.unparsed_block for scan in self.scans)
        return block if is_record.all() else block.select_rows(np.flatnonzero(is_record))

    def find_spacer_rows(self, has_skipped_rows: bool) -> Mask:
        """Return the mask of empty rows that are layout, where imputing would invent a record.

        Empty rows are records if every column has other missing values too. They are spacers if some column
        is otherwise complete, if they form one run at the end of the file, or if it has notes or totals.
        """
        is_empty_row = self.is_empty_row
        empty_row_count, row_count = int(is_empty_row.sum()), len(is_empty_row)
        has_complete_column = self.empty_counts.min() == empty_row_count < row_count
        is_trailing_run = 1 < empty_row_count < row_count and is_empty_row[-empty_row_count:].all()
        return is_empty_row & (
            len(self.names) > 1 and (has_complete_column or is_trailing_run or has_skipped_rows)
        )

    def _store_metadata(
        self, builder: TableBuilder, is_numeric: Mask, empty_counts: Index, decimal_mark: str
    ) -> None:
        """Record the number formats and missing-value markers of the columns that the fast path parsed."""
        decimal_places = np.min([scan.min_decimal_places for scan in self.scans], axis=0).tolist()
        formats_by_places = {
            places: NumberFormat(decimal_mark, get_padded_places(places)) for places in set(decimal_places)
        }
        numeric_columns = np.flatnonzero(is_numeric).tolist()
        for column, empty_count in zip(numeric_columns, empty_counts[is_numeric].tolist(), strict=True):
            builder.metadata.formats[column] = formats_by_places[decimal_places[column]]
            if empty_count:
                builder.metadata.markers[column] = {"": empty_count}
        marker_counts: MarkerCounts = Counter()
        for scan in self.scans:
            marker_counts.update(scan.marker_counts)
        for (column, marker), count in marker_counts.items():
            if column < len(is_numeric) and is_numeric[column]:
                builder.metadata.markers.setdefault(column, {})[marker] = count
