"""Sorted columns and their value counts, which the detectors share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.io.string_blocks import map_with_prefetch

BLOCK_CELL_COUNT = 4_000_000
"""The number of cells that are sorted at a time."""


class SortedBlock(NamedTuple):
    column_indices: Index
    values: Matrix
    """One row per column, ascending, with NaN last."""
    observed_counts: Index

    def get_observed_values(self, position: int) -> Vector:
        return self.values[position, : self.observed_counts[position]]


def iter_sorted_blocks(values: Matrix, column_indices: Index) -> Iterator[SortedBlock]:
    block_size = max(1, BLOCK_CELL_COUNT // len(values))

    def sort_block(block_indices: Index) -> SortedBlock:
        sorted_values = values.T[block_indices]
        sorted_values.sort(axis=1)
        return SortedBlock(block_indices, sorted_values, len(values) - np.isnan(sorted_values).sum(axis=1))

    starts = range(0, len(column_indices), block_size)
    return map_with_prefetch(sort_block, (column_indices[start : start + block_size] for start in starts))


@dataclass(frozen=True)
class ValueCounts:
    """Distinct values in ascending order, and the number of cells that hold each."""

    values: Vector
    counts: Index

    @classmethod
    def from_sorted(cls, sorted_values: Vector) -> Self:
        """`sorted_values` must have no NaN."""
        run_starts = np.flatnonzero(np.concatenate([[True], sorted_values[1:] != sorted_values[:-1]]))
        return cls(sorted_values[run_starts], np.diff(run_starts, append=len(sorted_values)))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, selection: slice | Index) -> ValueCounts:
        return ValueCounts(self.values[selection], self.counts[selection])

    def __neg__(self) -> ValueCounts:
        return ValueCounts(-self.values[::-1], self.counts[::-1])

    @property
    def cell_count(self) -> int:
        return int(self.counts.sum())

    @property
    def resolution(self) -> float:
        """The smallest difference between values."""
        return float(np.diff(self.values).min()) if len(self) > 1 else 1.0

    @property
    def is_integer(self) -> bool:
        return bool((self.values % 1 == 0).all())
