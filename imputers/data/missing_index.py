"""A sparse index of the empty cells, so that imputed values can be stored without the rest of the table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.numerics.threads import thread_map

_CELLS_PER_CHUNK = 2**20


def compute_missing_mask(values: Matrix, not_applicable: Mapping[int, Mask]) -> Mask:
    """Return the mask of empty cells, except those that are not applicable."""
    mask = np.isnan(values)
    for column, row_mask in not_applicable.items():
        mask[row_mask, column] = False
    return mask


@dataclass(frozen=True, eq=False)
class MissingIndex:
    """The empty cells, including not-applicable ones, in column-major order.

    A vector of imputed values has one element per cell, in the same order.
    """

    row_count: int
    flat_indices: Index
    """`column * row_count + row` of each cell."""
    offsets: Index
    """A column's cells are those from `offsets[column]` up to `offsets[column + 1]`."""

    @classmethod
    def from_values(cls, values: Matrix) -> MissingIndex:
        row_count, column_count = values.shape
        flat_indices = np.flatnonzero(np.isnan(values).T)
        return cls(
            row_count, flat_indices, np.searchsorted(flat_indices, np.arange(column_count + 1) * row_count)
        )

    def __len__(self) -> int:
        return len(self.flat_indices)

    @property
    def counts(self) -> Index:
        """The number of empty cells in each column."""
        return np.diff(self.offsets)

    @property
    def observed_counts(self) -> Index:
        return self.row_count - self.counts

    def get_slice(self, column: int) -> slice:
        """Return the column's slice of a vector of imputed values."""
        return slice(self.offsets[column], self.offsets[column + 1])

    def get_rows(self, column: int) -> Index:
        return self.flat_indices[self.get_slice(column)] - column * self.row_count

    def get_coordinates(self) -> tuple[Index, Index]:
        """Return the row and the column of every cell."""
        columns = self.repeat_per_cell(np.arange(len(self.counts)))
        return self.flat_indices - columns * self.row_count, columns

    def locate_cells(self, rows: Index, columns: Index | int) -> Index:
        """Return the positions of these empty cells in a vector of imputed values."""
        return np.searchsorted(self.flat_indices, columns * self.row_count + rows)

    def repeat_per_cell(self, per_column: np.ndarray) -> np.ndarray:
        """Repeat each column's element once for each of that column's cells."""
        return np.repeat(per_column, self.counts)

    def take_cells(self, values: Matrix) -> Vector:
        """Gather the cells from a matrix of the table's shape, or from one row that is broadcast to it."""
        return (
            self.repeat_per_cell(values)
            if values.ndim == 1
            else values.ravel(order="F").take(self.flat_indices)
        )

    def complete_matrix(self, values: Matrix, imputed_values: Vector) -> Matrix:
        """Return a copy of `values` with `imputed_values` in the empty cells."""
        completed = np.empty(values.shape, order="F")
        chunk_size = max(1, _CELLS_PER_CHUNK // max(1, self.row_count))

        def complete_chunk(start: int) -> None:
            stop = min(start + chunk_size, values.shape[1])
            completed[:, start:stop] = values[:, start:stop]
            cells = slice(self.offsets[start], self.offsets[stop])
            completed.ravel(order="F")[self.flat_indices[cells]] = imputed_values[cells]

        thread_map(complete_chunk, range(0, values.shape[1], chunk_size))
        return completed

    def complete_column(self, values: Matrix, imputed_values: Vector, column: int) -> Vector:
        """Return a copy of one column of `values`, with its slice of `imputed_values` in the empty cells."""
        completed = values[:, column].copy()
        completed[self.get_rows(column)] = imputed_values[self.get_slice(column)]
        return completed
