"""Per-column statistics that ignore NaN, for long and wide matrices. An all-NaN column gives NaN."""

from collections.abc import Callable

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.threads import thread_map

BLOCK_CELLS = 2**17
CHUNK_ROWS = 2**15


def _map_column_blocks(statistic: Callable[[Matrix], np.ndarray], values: Matrix) -> np.ndarray:
    """Apply `statistic` to cache-sized blocks of whole columns, and concatenate along the last axis."""
    block_width = max(1, BLOCK_CELLS // max(1, len(values)))
    blocks = [values[:, columns] for columns in make_chunks(max(1, values.shape[1]), block_width)]
    return np.concatenate(thread_map(statistic, blocks, parallel=values.size > 4 * BLOCK_CELLS), axis=-1)


def take_rows(values: Matrix, row_indices: Index) -> Matrix:
    """Return a column-major copy of the rows."""
    return values.T.take(row_indices, axis=1).T


def replace_nan_with_zero(block: Matrix) -> Matrix:
    # fmax and fmin skip NaN without branching, which is much faster than `where` on a mask.
    result = np.fmax(block, 0.0)
    result += np.fmin(block, 0.0)
    return result


def _count_observed(block: Matrix) -> Vector:
    """Return each column's number of observed values, with NaN in place of 0."""
    counts = len(block) - np.isnan(block).sum(axis=0, dtype=np.int32)
    return np.where(counts > 0, counts, np.nan)


def _compute_block_means(block: Matrix) -> Vector:
    chunks = make_chunks(max(1, len(block)), CHUNK_ROWS)
    chunk_sums = [replace_nan_with_zero(block[rows]).sum(axis=0) for rows in chunks]
    return np.sum(chunk_sums, axis=0) / _count_observed(block)


def compute_means(values: Matrix) -> Vector:
    return _map_column_blocks(_compute_block_means, values)


def compute_mean_and_sd(values: Matrix) -> tuple[Vector, Vector]:
    """The SD has divisor n, and is exactly 0 for a constant column."""

    def compute_block(block: Matrix) -> Matrix:
        means = _compute_block_means(block)
        ranges = np.fmax.reduce(block) - np.fmin.reduce(block)
        # Dividing by the range keeps the squares from overflowing.
        deviations = replace_nan_with_zero((block - means) / np.where(ranges > 0, ranges, 1.0))
        sums_of_squares = np.einsum("ij,ij->j", deviations, deviations)
        return np.array([means, ranges * np.sqrt(sums_of_squares / _count_observed(block))])

    means, sds = _map_column_blocks(compute_block, values)
    return means, sds


def compute_medians(values: Matrix) -> Vector:
    def compute_block(block: Matrix) -> Vector:
        counts = np.nan_to_num(_count_observed(block), nan=1).astype(np.intp)
        sorted_values = np.sort(block, axis=0)  # NaN sorts last
        columns = np.arange(block.shape[1])
        return (sorted_values[(counts - 1) // 2, columns] + sorted_values[counts // 2, columns]) / 2

    return _map_column_blocks(compute_block, values)


def compute_modes(values: Matrix) -> Matrix:
    """Return two rows: each column's mode (the smallest, in a tie), and the number of tied modes."""

    def compute_block(block: Matrix) -> Matrix:
        sorted_values = np.sort(block, axis=0)
        positions = np.arange(len(block))[:, None]
        is_run_start = np.diff(sorted_values, axis=0, prepend=np.nan) != 0
        run_starts = np.maximum.accumulate(is_run_start * positions, axis=0)
        run_offsets = np.where(np.isnan(sorted_values), -1, positions - run_starts)
        modes = sorted_values[run_offsets.argmax(axis=0), np.arange(block.shape[1])]
        return np.array([modes, (run_offsets == run_offsets.max(axis=0)).sum(axis=0)])

    return _map_column_blocks(compute_block, values)


def compute_extents(values: Matrix) -> Matrix:
    """Return four rows: minimum, maximum, 1 if all values are integers, 1 if none lies between the two."""

    def compute_block(block: Matrix) -> Matrix:
        minimum, maximum = np.fmin.reduce(block), np.fmax.reduce(block)
        is_integer = _has_no_match(block, lambda cells: np.floor(cells) < cells)
        is_binary = _has_no_match(block, lambda cells: (minimum < cells) & (cells < maximum))
        return np.array([minimum, maximum, is_integer, is_binary])

    return _map_column_blocks(compute_block, values)


def _has_no_match(block: Matrix, predicate: Callable[[Matrix], Mask]) -> Mask:
    """Return, for each column, whether `predicate` is false in every row."""
    is_candidate = ~predicate(block[:64]).any(axis=0)  # the first rows usually rule out every column
    return np.asarray(~predicate(block).any(axis=0) if is_candidate.any() else is_candidate)
