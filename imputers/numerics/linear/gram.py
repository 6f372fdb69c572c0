"""Column sums and Gram matrices of row subsets, and their updates.

Products use `np.dot`, which releases the GIL; `@` holds it if the result is small.
"""

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.chunking import make_cache_chunks, sum_chunks
from imputers.numerics.threads import thread_map

MIN_CHUNK_ROWS = 1024
MIN_PARALLEL_ROWS = 30_000

type CrossProducts = tuple[Vector, Matrix]
"""The column sums and the Gram matrix."""


def compute_cross_products(matrix: Matrix) -> CrossProducts:
    # On a narrow matrix, a product with ones is several times faster than sum(axis=0).
    return np.dot(np.ones(len(matrix)), matrix), np.dot(matrix.T, matrix)


def gather_cross_products(matrix: Matrix, row_indices: Index, out: Matrix) -> CrossProducts:
    """Copy rows of `matrix` to `out`, and multiply each chunk of them while it is in the CPU cache."""

    def gather_and_multiply(chunk: slice) -> CrossProducts:
        if matrix.dtype == out.dtype:
            matrix.take(row_indices[chunk], axis=0, out=out[chunk], mode="clip")
        else:
            out[chunk] = matrix.take(row_indices[chunk], axis=0)
        return compute_cross_products(out[chunk])

    return sum_chunks(gather_and_multiply, make_cache_chunks(out.shape, min_rows=MIN_CHUNK_ROWS))


def update_cross_products(totals: CrossProducts, rows: Matrix, columns: slice, values: Matrix) -> None:
    """Update `totals` in place for the replacement of `rows[:, columns]` by `values`."""
    sums, gram = totals
    delta = values - rows[:, columns]
    delta_sums, delta_gram = compute_cross_products(delta)
    gram_update = np.dot(delta.T, rows)
    gram[columns] += gram_update
    gram[:, columns] += gram_update.T
    gram[columns, columns] += delta_gram
    sums[columns] += delta_sums


def gather_columns[T: np.floating](transposed: NDArray[T], row_indices: Index, columns: Index) -> NDArray[T]:
    """Return these rows and columns of `transposed.T`, in column-major order."""
    gathered = np.empty((len(columns), len(row_indices)), transposed.dtype)
    thread_map(
        lambda position: transposed[columns[position]].take(row_indices, out=gathered[position], mode="clip"),
        range(len(columns)),
        parallel=len(row_indices) > MIN_PARALLEL_ROWS,
    )
    return gathered.T
