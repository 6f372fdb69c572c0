"""Grouping of rows by missingness pattern."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.arrays import Index, Mask
from imputers.numerics.sorting import KEY_BITS, sort_with_indices


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct rows of a mask, ascending as binary numbers with the first column most significant."""

    masks: Mask
    """Shape (patterns, columns)."""
    row_counts: Index
    rows: Index
    """Row indices: those of the first pattern, then those of the second, and so on."""

    @classmethod
    def from_mask(cls, mask: Mask) -> Self:
        keys = _encode_rows(mask)
        if mask.shape[1] <= KEY_BITS:
            keys, rows = sort_with_indices(keys.astype(np.int64))
        else:
            rows = np.argsort(keys, kind="stable")
            keys = keys[rows]
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)])
        return cls(_decode_keys(keys[starts], mask.shape[1]), np.diff(starts, append=len(rows)), rows)

    def __len__(self) -> int:
        return len(self.row_counts)

    @property
    def starts(self) -> Index:
        """The offset of each pattern in `rows`."""
        return np.cumsum(self.row_counts) - self.row_counts


def _encode_rows(mask: Mask) -> np.ndarray:
    """Return one sortable key per row: an integer if the columns fit in one, since integers sort faster."""
    row_count, column_count = mask.shape
    if column_count > 64:
        packed = np.ascontiguousarray(np.packbits(mask, axis=1))
        return packed.view(f"V{packed.shape[1]}").ravel()
    keys = np.zeros(row_count, dtype=np.min_scalar_type(2**column_count - 1))
    for column in mask.T:
        keys += keys
        keys += column
    return keys


def _decode_keys(keys: np.ndarray, column_count: int) -> Mask:
    """Invert `_encode_rows`, which is faster than gathering rows of a column-major mask."""
    if column_count <= 64:
        keys = (keys.astype(np.uint64) << np.uint64(64 - column_count)).astype(">u8")
    packed = keys.view(np.uint8).reshape(len(keys), keys.itemsize)
    return np.unpackbits(packed, axis=1, count=column_count).view(bool)
