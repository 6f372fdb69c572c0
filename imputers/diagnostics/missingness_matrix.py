"""The missingness matrix. Rows and columns are binned, never sampled, so every missing value is counted."""

from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask
from imputers.data.dataframe import TableLike, as_table
from imputers.diagnostics.patterns import build_not_applicable_mask, pack_columns
from imputers.numerics.patterns import Patterns

MAX_ROW_BINS = 200
MAX_COLUMN_BINS = 150


@dataclass(frozen=True, eq=False)
class MissingnessMatrix:
    """Counts have shape (row bins, column bins)."""

    row_edges: Index
    """Zero-based positions in the sorted rows."""
    column_edges: Index
    column_names: list[str]
    """The first column of each bin."""
    missing_counts: Index
    not_applicable_counts: Index

    @property
    def cell_counts(self) -> Index:
        return np.outer(np.diff(self.row_edges), np.diff(self.column_edges))


class _RankedBitset:
    """A packed mask with prefix sums, which counts the set bits in any row range in constant time."""

    def __init__(self, mask: Mask, row_order: Index | None) -> None:
        self._words = pack_columns(mask if row_order is None else mask.T.take(row_order, axis=1).T)
        counts = np.bitwise_count(self._words)
        self._prefix_counts = np.cumsum(counts, axis=1, dtype=np.int32) - counts

    def count_in_bins(self, row_edges: Index, columns: Index, column_edges: Index) -> Index:
        """Return the number of set bits in each bin, with shape (row bins, column bins)."""
        word_indices = np.ix_(columns, row_edges // 64)
        low_bits = (np.uint64(1) << (row_edges % 64).astype(np.uint64)) - np.uint64(1)
        ranks = self._prefix_counts[word_indices] + np.bitwise_count(self._words[word_indices] & low_bits)
        return np.add.reduceat(np.diff(ranks, axis=1), column_edges[:-1]).T


class MissingnessIndex:
    """A table's missing values in one row order. The cost of a query is independent of the row count."""

    def __init__(
        self, data: TableLike, sort_by: str | None = None, *, group_by_pattern: bool = False
    ) -> None:
        """Order the rows by missingness pattern, or else by the column `sort_by`, missing values last."""
        table, row_order = as_table(data), None
        self.column_names, self.row_count = table.schema.names, table.shape[0]
        if group_by_pattern:
            most_incomplete = np.argsort(-table.missing.sum(axis=0), kind="stable")[:64]
            row_order = Patterns.from_mask(table.missing[:, most_incomplete]).rows
        elif sort_by is not None:
            row_order = np.argsort(table.values[:, table.schema.get_index(sort_by)], kind="stable")
        self._missing = _RankedBitset(table.missing, row_order)
        self._not_applicable = None
        if table.not_applicable:
            mask = build_not_applicable_mask(table, np.arange(len(self.column_names)))
            self._not_applicable = _RankedBitset(mask, row_order)

    def compute_matrix(
        self, columns: Index | None = None, start_row: int = 0, end_row: int | None = None
    ) -> MissingnessMatrix:
        """Bin `columns`, in the sorted rows from `start_row` up to but not including `end_row`."""
        columns = np.arange(len(self.column_names)) if columns is None else columns
        row_edges = _make_bin_edges(start_row, self.row_count if end_row is None else end_row, MAX_ROW_BINS)
        column_edges = _make_bin_edges(0, len(columns), MAX_COLUMN_BINS)
        missing_counts = self._missing.count_in_bins(row_edges, columns, column_edges)
        if self._not_applicable is None:
            not_applicable_counts = np.zeros_like(missing_counts)
        else:
            not_applicable_counts = self._not_applicable.count_in_bins(row_edges, columns, column_edges)
        names = [self.column_names[column] for column in columns[column_edges[:-1]]]
        return MissingnessMatrix(row_edges, column_edges, names, missing_counts, not_applicable_counts)


def _make_bin_edges(start: int, end: int, max_bins: int) -> Index:
    bin_count = min(end - start, max_bins)
    return start + np.arange(bin_count + 1) * (end - start) // bin_count
