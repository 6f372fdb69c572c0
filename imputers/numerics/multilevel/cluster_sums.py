"""Sums, means and neighbours within clusters. `codes` is each row's cluster, as a non-negative integer."""

import numpy as np
lazy from scipy.sparse import csc_array

from imputers.arrays import Index, Mask, Matrix, Vector

MIN_VARIANCE_RATIO, MAX_VARIANCE_RATIO = 1e-3, 1e4
MAX_BINCOUNT_CELLS = 20_000
"""Above this, a sparse matrix product is faster than `bincount`, despite its overhead."""
FOLD_COUNT = 10
MAX_TREND_POINTS = 20
CONSTANCY_SAMPLE_ROWS = 2000
MIN_RECORDED_CLUSTERS = 10


def sum_by_cluster(matrix: Matrix, codes: Index, cluster_count: int, weights: Vector | None = None) -> Matrix:
    """Return the sums of the rows of `matrix`, each times its weight, with shape (clusters, columns)."""
    row_count, column_count = matrix.shape
    if matrix.size <= MAX_BINCOUNT_CELLS:
        cells = (codes * column_count)[:, None] + np.arange(column_count)
        weighted = matrix if weights is None else matrix * weights[:, None]
        sums = np.bincount(cells.ravel(), weighted.ravel(), cluster_count * column_count)
        return sums.astype(float, copy=False).reshape(cluster_count, column_count)
    entries = np.ones(row_count) if weights is None else np.ascontiguousarray(weights)
    return csc_array((entries, codes, np.arange(row_count + 1)), (cluster_count, row_count)) @ matrix


def estimate_variance_ratio(sums: Vector, counts: Vector, sum_of_squares: float) -> float:
    """Estimate the variance between clusters over that within them, by one-way analysis of variance."""
    row_count, cluster_count = counts.sum(), np.count_nonzero(counts)
    if not 1 < cluster_count < row_count:
        return MIN_VARIANCE_RATIO
    explained = sums @ (sums / np.maximum(counts, 1))
    within = max(float((sum_of_squares - explained) / (row_count - cluster_count)), 1e-12)
    between = (explained - sums.sum() ** 2 / row_count) / (cluster_count - 1)
    typical_size = (row_count - counts @ counts / row_count) / (cluster_count - 1)
    return float(np.clip((between / within - 1) / typical_size, MIN_VARIANCE_RATIO, MAX_VARIANCE_RATIO))


def compute_cluster_values(values: Vector, codes: Index, cluster_count: int) -> Vector:
    """Return one observed value of each cluster, or NaN if it has none."""
    cluster_values, is_observed = np.full(cluster_count, np.nan), ~np.isnan(values)
    cluster_values[codes[is_observed]] = values[is_observed]
    return cluster_values


def find_constant_values(values: Vector, codes: Index) -> Vector | None:
    """Return `compute_cluster_values`, or None if some cluster has two different observed values."""
    cluster_values = compute_cluster_values(values, codes, int(codes.max(initial=0)) + 1)
    return None if (np.abs(cluster_values[codes] - values) > 0).any() else cluster_values


def is_constant_within_clusters(values: Vector, codes: Index) -> bool:
    """Return whether the observed values of each cluster are equal, and chance does not explain that.

    That includes a value that is recorded in exactly one row of most clusters, and never in two.
    """
    # The first rows rule out most columns.
    if find_constant_values(values[:CONSTANCY_SAMPLE_ROWS], codes[:CONSTANCY_SAMPLE_ROWS]) is None:
        return False
    if (cluster_values := find_constant_values(values, codes)) is None:
        return False
    observed = values[~np.isnan(values)]
    frequencies = np.unique(observed, return_counts=True)[1] / max(len(observed), 1)
    repeat_count = len(observed) - np.count_nonzero(~np.isnan(cluster_values))
    if repeat_count:
        return bool((frequencies @ frequencies) ** repeat_count < 0.01)
    is_recorded = ~np.isnan(cluster_values[np.bincount(codes) > 1])
    return bool(is_recorded.sum() >= max(len(is_recorded) / 2, MIN_RECORDED_CLUSTERS))


def rank_within_clusters(codes: Index) -> Index:
    """Return the number of earlier rows in each row's cluster."""
    order = np.argsort(codes, kind="stable")
    sorted_codes, ranks = codes[order], np.empty(len(codes), np.intp)
    ranks[order] = np.arange(len(codes)) - sorted_codes.searchsorted(sorted_codes)
    return ranks


def compute_out_of_fold_means(values: Vector, codes: Index) -> Vector:
    """Return the mean of the observed values in the other folds of each row's cluster, or 0 without any.

    Omitting only the row itself would let a tree recover its value from the feature in a large cluster.
    """
    fold_codes = codes * FOLD_COUNT + rank_within_clusters(codes) % FOLD_COUNT
    sums, counts = (
        np.bincount(codes, weights)[codes] - np.bincount(fold_codes, weights)[fold_codes]
        for weights in (np.nan_to_num(values), ~np.isnan(values))
    )
    return np.where(counts > 0, sums, 0.0) / np.maximum(counts, 1)


def find_adjacent_rows(is_candidate: Mask, codes: Index, times: Vector) -> tuple[Index, Index]:
    """Return each row's nearest earlier and nearest later candidate row in its cluster, or -1."""
    order = np.lexsort((times, codes))
    positions, candidates = np.arange(len(order)), np.flatnonzero(is_candidate[order])
    candidate_rows = np.append(order[candidates], -1)
    earlier, later = np.empty((2, len(order)), np.intp)
    earlier[order] = candidate_rows[candidates.searchsorted(positions) - 1]
    later[order] = candidate_rows[candidates.searchsorted(positions, "right")]
    return np.where(codes[earlier] == codes, earlier, -1), np.where(codes[later] == codes, later, -1)


def find_adjacent_values(values: Vector, codes: Index, times: Vector) -> list[Vector]:
    """Return the nearest earlier and later observed values. One replaces the other if absent; else 0."""
    earlier, later = find_adjacent_rows(~np.isnan(values + times), codes, times)
    padded = np.append(values, 0.0)
    return [padded[np.where(earlier >= 0, earlier, later)], padded[np.where(later >= 0, later, earlier)]]


def estimate_trend(times: Vector, values: Vector) -> tuple[Vector, Vector] | None:
    """Return the mean time and mean value in each of some intervals of time; None without observed pairs."""
    if not (is_observed := ~np.isnan(times + values)).any():
        return None
    times, values = times[is_observed], values[is_observed]
    point_count = min(MAX_TREND_POINTS, 1 + len(times) // 10)
    edges = np.unique(np.quantile(times, np.arange(1, point_count + 1) / point_count, method="lower"))
    intervals = edges.searchsorted(times)
    counts = np.bincount(intervals)
    return np.bincount(intervals, times) / counts, np.bincount(intervals, values) / counts


def select_correlated_columns(x: Matrix, y: Vector, max_count: int) -> Index:
    """Return all columns of `x`, or the `max_count` that are most correlated with `y`, in ascending order."""
    if x.shape[1] <= max_count:
        return np.arange(x.shape[1])
    x = x - x.mean(axis=0)
    strengths = np.abs(y @ x) / (np.linalg.norm(x, axis=0) + 1e-6)
    return np.sort(np.argsort(-strengths, kind="stable")[: max(max_count, 0)])
