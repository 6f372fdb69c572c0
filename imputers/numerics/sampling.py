"""Row subsampling and cross-validation folds."""

import numpy as np

from imputers.arrays import Index


def sample_indices(count: int, max_count: int, seed: int = 0) -> Index:
    """Return all indices below `count`, or a random `max_count` of them, in ascending order."""
    if count <= max_count:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, max_count, replace=False))


def sample_blocks(count: int, max_count: int, block_count: int) -> Index:
    """Return all indices below `count`, or `max_count` of them in evenly spaced contiguous blocks."""
    if count <= max_count:
        return np.arange(count)
    block_size = max_count // block_count
    block_starts = np.linspace(0, count - block_size, block_count).astype(np.intp)
    return (block_starts[:, None] + np.arange(block_size)).ravel()


def create_folds(
    row_order: Index, fold_count: int, *, strata: Index | None = None, groups: Index | None = None
) -> Index:
    """Assign rows to folds in round-robin order, and return each row's fold.

    Parameters
    ----------
    row_order : ndarray of shape (rows,)
        A permutation of the row indices, which the caller draws from its own random stream.
    fold_count : int
        Number of folds. Some are empty if there are fewer rows or groups than this.
    strata : ndarray of shape (rows,), optional
        Class labels. Each class is distributed evenly over the folds.
    groups : ndarray of shape (rows,), optional
        Group labels. Whole groups are assigned instead of rows, so that no group spans two folds.
    """
    if strata is not None:
        row_order = row_order[np.argsort(strata[row_order], kind="stable")]
    ranks = np.argsort(row_order)
    if groups is not None:
        _, first_positions, group_codes = np.unique(groups[row_order], return_index=True, return_inverse=True)
        group_ranks = np.argsort(np.argsort(first_positions))
        ranks = group_ranks[group_codes[ranks]]
    return ranks % fold_count
