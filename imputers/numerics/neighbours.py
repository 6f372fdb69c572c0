"""Nearest neighbours among incomplete rows.

The distance runs over the features that the recipient has. Where a donor lacks one of them, the squared
difference is its expected value, (x - conditional mean)^2 + conditional variance, so a donor is not near
merely because it has many missing values. This makes all distances one matrix product.
"""

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.column_statistics import compute_mean_and_sd
from imputers.numerics.mvn.em import fit_em

type Distances = NDArray[np.float32]

CHUNK_SIZE = 16
NESTED_GROUP_SIZE = 4
MAX_SORTED_RATIO = 128
"""Rows with at most this many distances per neighbour are sorted in full, so ties go to the earlier donor."""
TILE_DONORS = 128
"""BLAS multiplies a tile this small in the CPU cache, without copying it first."""
PADDING_DISTANCE = 1e30
EM_SAMPLE_ROWS = 2000
MAX_EM_FEATURES = 150


def _impute_donors(centred: Matrix, variances: Vector) -> tuple[Matrix, Vector]:
    """Return the imputed rows and each feature's error variance: from EM if cheap, else from means."""
    sample = centred[:: max(1, len(centred) // EM_SAMPLE_ROWS)]
    feature_count = centred.shape[1]
    if feature_count > MAX_EM_FEATURES or np.isnan(sample).all(axis=0).any():
        return np.nan_to_num(centred), variances
    model = fit_em(sample, ridge=0.02 + feature_count / len(sample) / 2, max_iterations=6).gaussian
    return model.impute_rows(centred), np.minimum(variances, 1 / model.precision.diagonal()[:-1])


class NeighbourIndex:
    """Precomputed distance terms of `donors`, of shape (rows, features) with NaN for missing values."""

    def __init__(self, donors: Matrix) -> None:
        means, sds = np.nan_to_num(compute_mean_and_sd(np.asfortranarray(donors)))
        self._means = means
        self.donor_count = len(donors)
        centred, error_variances = _impute_donors(donors - means, sds**2)
        expected_squares = centred**2 + np.isnan(donors) * error_variances
        terms = np.hstack([expected_squares, -2 * centred, np.zeros((self.donor_count, 1))])
        padding = np.zeros((-self.donor_count % TILE_DONORS, terms.shape[1]))
        padding[:, -1] = PADDING_DISTANCE
        tiles = np.vstack([terms, padding], dtype=np.float32).reshape(-1, TILE_DONORS, terms.shape[1])
        self._donor_terms = np.ascontiguousarray(tiles.mT)

    def compute_distances(self, recipients: Matrix) -> Distances:
        """Return squared distances (recipients, donors), padded to a multiple of TILE_DONORS columns."""
        observed_mask = ~np.isnan(recipients)
        centred = np.where(observed_mask, recipients - self._means, 0.0)
        terms = np.hstack([observed_mask, centred, np.ones((len(recipients), 1))]).astype(np.float32)
        distances = np.empty((len(recipients), len(self._donor_terms), TILE_DONORS), np.float32)
        np.matmul(terms, self._donor_terms, out=distances.transpose(1, 0, 2))
        return distances.reshape(len(recipients), -1)

    def compute_offsets(self, recipients: Matrix) -> Matrix:
        """Return the term that `compute_distances` omits, because it is equal for all of a row's donors."""
        return np.nansum((recipients - self._means) ** 2, axis=1)


def find_nearest(distances: Distances, count: int) -> Index:
    """Return, for each row, the column indices of its `count` smallest distances, nearest first."""
    if distances.shape[1] <= MAX_SORTED_RATIO * count:
        return np.argsort(distances, axis=1, kind="stable")[:, :count]
    nearest = _select_smallest(distances, count, CHUNK_SIZE)
    return _take_by_row(nearest, np.argsort(_take_by_row(distances, nearest), axis=1))


def _select_smallest(values: Distances, count: int, group_size: int) -> Index:
    """Return the column indices of each row's `count` smallest values, in any order.

    They lie in the groups of columns with the smallest minima, which cost much less than a partial sort.
    """
    row_count, column_count = values.shape
    group_count = column_count // group_size
    if column_count % group_size or group_count <= 2 * count:
        return np.argpartition(values, count, axis=1)[:, :count]
    minima = values.reshape(row_count, group_size, group_count).min(axis=1)
    best_groups = _select_smallest(minima, count, NESTED_GROUP_SIZE)
    candidates = (best_groups[:, None] + np.arange(0, column_count, group_count)[:, None]).reshape(
        row_count, -1
    )
    return _take_by_row(
        candidates, np.argpartition(_take_by_row(values, candidates), count, axis=1)[:, :count]
    )


def _take_by_row(values: np.ndarray, column_indices: Index) -> np.ndarray:
    """Return `np.take_along_axis(values, column_indices, axis=1)`, in a third of the time."""
    return values.take(column_indices + values.shape[1] * np.arange(len(values))[:, None])
