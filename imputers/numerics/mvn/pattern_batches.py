"""Incomplete rows, batched so that a normal model conditions on all of them in a few array operations.

With precision matrix K, the missing cells M of a row have covariance inv(K[M, M]). Whatever those cells hold,
subtracting inv(K[M, M]) @ g[M], where g = K @ (row - mean), moves them to their conditional mean. So a row
needs a system only as large as its number of missing values, and rows with equal numbers are solved together.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.numerics.chunking import make_cache_chunks
from imputers.numerics.column_statistics import replace_nan_with_zero
from imputers.numerics.patterns import Patterns
from imputers.numerics.sorting import sort_with_indices
from imputers.numerics.threads import thread_map

CACHE_CELLS = 2**17
MIN_PARALLEL_CELLS = 2**20
MAX_PADDED_CELLS = 2**12
"""Rows are padded and merged into the next batch while it is this small: calls cost more than padding."""


@dataclass(frozen=True, eq=False)
class PatternBatch:
    """Rows with k missing values each. An extra last feature pads the rows that have fewer."""

    rows: Index
    values: Matrix
    """Shape (rows, features + 1), with 0 for NaN. The last column multiplies the mean: 1 in a data row."""
    missing_features: Index
    """Shape (k, patterns)."""
    pattern_weights: Vector
    """The number of data rows that each pattern represents."""
    row_patterns: Index | None
    """Each row's pattern; None if no two rows have the same one."""

    @cached_property
    def missing_cells(self) -> Index:
        """Shape (k, rows): flat indices into `values`."""
        return self.expand_to_rows(self.missing_features) + self.values.shape[1] * np.arange(len(self.values))

    @cached_property
    def missing_count(self) -> float:
        """The number of missing values in the data rows that the batch represents."""
        return float((self.missing_features < self.values.shape[1] - 1).sum(axis=0) @ self.pattern_weights)

    @cached_property
    def pattern_offsets(self) -> Index:
        """The first row of each pattern, and then the number of rows."""
        patterns = np.arange(len(self.pattern_weights) + 1)
        return patterns if self.row_patterns is None else self.row_patterns.searchsorted(patterns)

    @cached_property
    def cross_products(self) -> Matrix:
        return self.values.T @ self.values

    @property
    def block_indices(self) -> Index:
        """Shape (k, k, patterns): each pattern's block [M, M], as flat indices into a square matrix."""
        return self.missing_features[:, None] * self.values.shape[1] + self.missing_features

    def compute_covariances(self, precision: Matrix) -> tuple[np.ndarray, Vector]:
        """Return the conditional covariances (k, k, patterns), and the log-determinants of their inverses.

        `precision` has an extra last row and column of zeros.
        """
        blocks = precision.take(self.block_indices)
        np.einsum("iip->ip", blocks)[self.missing_features == len(precision) - 1] = 1.0
        return invert_blocks(blocks)

    def expand_to_rows(self, per_pattern: np.ndarray) -> np.ndarray:
        """Index the last axis of `per_pattern` by row instead of by pattern."""
        return per_pattern if self.row_patterns is None else per_pattern.take(self.row_patterns, axis=-1)

    def complete_values(self, covariances: np.ndarray, gradient: Matrix) -> Matrix:
        """Return `values` after the Newton step that makes `gradient` 0 in the missing cells."""
        completed = self.values.copy()
        steps = np.einsum("ijr,jr->ir", self.expand_to_rows(covariances), gradient.take(self.missing_cells))
        completed.ravel()[self.missing_cells] -= steps
        return completed

    def average_patterns(self, centre: Vector) -> PatternBatch:
        """Return a row per pattern: its mean minus `centre`, times the square root of its weight."""
        starts, weights = self.pattern_offsets[:-1], self.pattern_weights
        sums = np.add.reduceat(self.values * self.values[:, -1:], starts)
        means = sums / np.sqrt(weights)[:, None]
        means -= means[:, -1:] * np.append(centre, 0.0)
        return PatternBatch(self.rows[starts], means, self.missing_features, weights, None)


def invert_blocks(blocks: np.ndarray) -> tuple[np.ndarray, Vector]:
    """Return inverses and log-determinants of positive definite `blocks` (k, k, count). May be in place."""
    size, _, block_count = blocks.shape
    if block_count < 40 or size > 48:
        stacked = blocks.transpose(2, 0, 1)
        return np.linalg.inv(stacked).transpose(1, 2, 0), np.linalg.slogdet(stacked)[1]
    # LAPACK inverts small matrices one at a time. Bordering all of them at once is several times faster.
    pivots = np.empty((size, block_count))
    for i in range(size):
        inverse, border = blocks[:i, :i], blocks[i, :i]
        slopes = np.einsum("abp,bp->ap", inverse, border)
        pivots[i] = blocks[i, i] - np.einsum("ap,ap->p", border, slopes)
        blocks[i, i] = 1 / pivots[i]
        new_border = slopes * -blocks[i, i]
        inverse -= slopes[:, None] * new_border
        blocks[i, :i] = blocks[:i, i] = new_border
    return blocks, np.log(pivots).sum(axis=0)


def make_batches(
    features: Matrix, *, compress: bool = False, centre: Vector | float = 0.0, scale: Vector | float = 1.0
) -> list[PatternBatch]:
    """Batch the rows of (`features` - `centre`) / `scale`, which has NaN for missing values.

    With `compress`, all-NaN rows are dropped, and the rows of a frequent pattern are replaced by a few rows
    with the same sums and cross-products, which are sufficient statistics for the likelihood. No
    pattern then spans two batches.
    """
    feature_count = features.shape[1]
    patterns = Patterns.from_mask(np.isnan(features))
    missing_counts, pattern_starts = patterns.masks.sum(axis=1), patterns.starts
    order = sort_with_indices(missing_counts.copy())[1]
    if compress:
        order = order[missing_counts[order] < feature_count]
    is_compressed = (patterns.row_counts > 8 * (feature_count + 1)) & compress
    lengths = np.where(is_compressed, feature_count + 1 - missing_counts, patterns.row_counts)[order]
    row_patterns = np.repeat(order, lengths)
    offsets = np.cumsum(lengths) - lengths
    rows = patterns.rows[np.arange(len(row_patterns)) + np.repeat(pattern_starts[order] - offsets, lengths)]

    # Reading `features` in order is much faster than gathering its rows if it is column-major.
    values, is_parallel = np.empty((len(rows) + 1, feature_count + 1)), features.size > MIN_PARALLEL_CELLS
    destinations = np.full(len(features), len(rows))  # the last row of `values` receives the unused rows
    destinations[rows] = np.arange(len(rows))

    def scatter_rows(chunk: slice) -> None:
        block = np.ones((len(destinations[chunk]), feature_count + 1))
        block[:, :-1] = replace_nan_with_zero((features[chunk] - centre) / scale)
        values[destinations[chunk]] = block

    thread_map(scatter_rows, make_cache_chunks(features.shape), parallel=is_parallel)
    row_weights = np.ones(len(rows))
    for index in np.flatnonzero(is_compressed[order]):
        pattern, span = order[index], slice(offsets[index], offsets[index] + lengths[index])
        start, row_count = pattern_starts[pattern], patterns.row_counts[pattern]
        observed_features = np.flatnonzero(~patterns.masks[pattern])
        pattern_values = (features[patterns.rows[start : start + row_count]] - centre) / scale
        values[span, np.append(observed_features, feature_count)] = _compress_rows(
            pattern_values[:, observed_features]
        )
        row_weights[span] = row_count / lengths[index]

    def build_batch(span: slice) -> PatternBatch:
        is_new_pattern = np.diff(row_patterns[span], prepend=-1) != 0
        local_patterns = np.cumsum(is_new_pattern) - 1
        return PatternBatch(
            rows=rows[span],
            values=values[span],
            missing_features=_list_missing_features(patterns.masks[row_patterns[span][is_new_pattern]]),
            pattern_weights=np.bincount(local_patterns, row_weights[span]).astype(float),
            row_patterns=None if is_new_pattern.all() else local_patterns,
        )

    starts = _find_batch_starts(missing_counts[row_patterns], feature_count)
    if compress:
        starts = np.unique(offsets[offsets.searchsorted(starts, side="right") - 1])
    spans = starmap(slice, pairwise([*starts.tolist(), len(rows)]))
    return thread_map(build_batch, spans, parallel=is_parallel)


def _compress_rows(values: Matrix) -> Matrix:
    """Return a square matrix with the same cross-products as [values, 1]."""
    row_count, feature_count = values.shape
    mean = np.ones(row_count) @ values / row_count
    centred = values - mean
    eigenvalues, eigenvectors = np.linalg.eigh(centred.T @ centred)
    compressed = np.zeros((feature_count + 1, feature_count + 1))
    compressed[:feature_count, :feature_count] = (eigenvectors * np.sqrt(eigenvalues.clip(0))).T
    compressed[feature_count] = np.sqrt(row_count) * np.append(mean, 1.0)
    return compressed


def _find_batch_starts(missing_counts: Index, feature_count: int) -> Index:
    """Split rows, whose `missing_counts` ascend, into batches that fit the cache."""
    starts: list[int] = []
    start = 0
    ends = (np.flatnonzero(np.diff(missing_counts, append=-1)) + 1).tolist()
    for end, next_end in zip(ends, [*ends[1:], None], strict=False):
        if next_end and (next_end - start) * missing_counts[end] ** 2 <= MAX_PADDED_CELLS:
            continue
        batch_size = max(64, CACHE_CELLS // max(2 * feature_count, int(missing_counts[end - 1]) ** 2))
        starts += range(start, end, batch_size)
        start = end
    return np.array(starts, dtype=np.intp)


def _list_missing_features(masks: Mask) -> Index:
    """Return the indices (k, patterns) of each pattern's missing features, padded with the feature count."""
    rows, features = np.divmod(np.flatnonzero(masks), masks.shape[1])
    missing_counts = np.bincount(rows, minlength=len(masks))
    indices = np.full((len(masks), missing_counts.max()), masks.shape[1])
    indices[np.arange(indices.shape[1]) < missing_counts[:, None]] = features
    return np.ascontiguousarray(indices.T)
