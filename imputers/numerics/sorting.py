"""A stable sort of integers that is several times faster than argsort."""

import numpy as np

from imputers.arrays import Index

KEY_BITS = 35
INDEX_BITS = 28


def sort_with_indices(keys: Index) -> tuple[Index, Index]:
    """Return `keys` in [0, 2**KEY_BITS) sorted, and their original indices. Overwrites `keys`."""
    keys <<= INDEX_BITS
    keys |= np.arange(len(keys))
    keys.sort()
    indices = keys & (2**INDEX_BITS - 1)
    keys >>= INDEX_BITS
    return keys, indices
