"""The compiled E-step of `em`, for tables that are large enough to repay loading Numba.

A completed row is x + s, where the step s is 0 outside the missing cells. Its cross-products are x'x, which
never changes, plus the symmetric part of s'(2x + s), which has one nonzero row per missing cell.

Loop indices: a, b and c are positions among a pattern's missing features, j is a feature, and t is a pattern
in a tile. Indices are unsigned where possible, which spares the test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray as Array

from imputers.numerics.jit import compile_kernel

TILE_SIZE = 64
"""This many patterns are inverted together, with the pattern as the innermost and vectorised index."""
VECTOR_SIZE = 16
"""Rows are padded to a multiple of this, so that a vectorised loop over features has no scalar remainder."""
MAX_PIVOT_PRODUCT_LENGTH = 8
"""Pivots are multiplied before the logarithm, which is slow. A longer product could overflow."""


@compile_kernel
def _invert_tile(blocks: Array, count: int, slopes: Array, products: Array, log_determinants: Array) -> None:
    """Invert the lower triangles of the first `count` `blocks` (k, k, TILE_SIZE) in place, by bordering."""
    size = len(blocks)
    for t in range(count):
        log_determinants[t], products[t] = 0.0, 1.0
    for c in range(size):
        for a in range(c):
            for t in range(count):
                slopes[a, t] = 0.0
            for b in range(c):
                for t in range(count):
                    slopes[a, t] += blocks[max(a, b), min(a, b), t] * blocks[c, b, t]
            for t in range(count):
                blocks[c, c, t] -= slopes[a, t] * blocks[c, a, t]
        for t in range(count):
            products[t] *= blocks[c, c, t]
            blocks[c, c, t] = 1 / blocks[c, c, t]
        for a in range(c):
            for t in range(count):
                blocks[c, a, t] = -slopes[a, t] * blocks[c, c, t]
            for b in range(a + 1):
                for t in range(count):
                    blocks[a, b, t] -= blocks[c, a, t] * slopes[b, t]
        if c == size - 1 or (c + 1) % MAX_PIVOT_PRODUCT_LENGTH == 0:
            for t in range(count):
                log_determinants[t] += np.log(products[t])
                products[t] = 1.0


@compile_kernel
def accumulate_batch(
    values: Array,
    missing_features: Array,
    pattern_offsets: Array,
    pattern_weights: Array,
    precision: Array,
    gradient_rows: Array,
    step_products: Array,
    covariance_sum: Array,
) -> float:
    """Add a PatternBatch to `step_products` and to the lower triangle of `covariance_sum`.

    `gradient_rows` is the transposed gradient operator. It and `step_products` have padded rows. Return the
    weighted sum of log det K[M, M].
    """
    size, pattern_count = missing_features.shape
    feature_count, width = step_products.shape
    blocks, features = np.empty((size, size, TILE_SIZE)), np.empty((TILE_SIZE, size), np.uint32)
    scratch = np.empty((size + 2, TILE_SIZE))
    products, log_determinants = scratch[size], scratch[size + 1]
    row, gradient, steps = np.zeros(width), np.zeros(size), np.zeros(size)
    log_determinant_sum = 0.0
    for first in range(0, pattern_count, TILE_SIZE):
        count = min(TILE_SIZE, pattern_count - first)
        for a in range(size):
            for t in range(count):
                features[t, a] = missing_features[a, np.uint64(first + t)]
            for b in range(a + 1):
                for t in range(count):
                    blocks[a, b, t] = precision[features[t, a], features[t, b]]
            for t in range(count):
                blocks[a, a, t] += features[t, a] == feature_count - 1  # the padding feature
        _invert_tile(blocks, count, scratch, products, log_determinants)
        for t in range(count):
            weight = pattern_weights[first + t]
            log_determinant_sum += weight * log_determinants[t]
            for i in range(pattern_offsets[first + t], pattern_offsets[first + t + 1]):
                for j in range(feature_count):
                    row[j] = values[np.uint64(i), j]
                for a in range(size):
                    total = 0.0
                    for j in range(width):
                        total += gradient_rows[features[t, a], j] * row[j]
                    gradient[a] = total
                for a in range(size):
                    total = 0.0
                    for b in range(a):
                        total -= blocks[a, b, t] * gradient[b]
                        steps[b] -= blocks[a, b, t] * gradient[a]
                    steps[a] = total - blocks[a, a, t] * gradient[a]
                for a in range(size):
                    row[features[t, a]] += steps[a] / 2
                for a in range(size):
                    step = steps[a]
                    for j in range(width):
                        step_products[features[t, a], j] += step * row[j]
        for a in range(size):
            for b in range(a + 1):
                for t in range(count):
                    covariance_sum[features[t, a], features[t, b]] += (
                        pattern_weights[np.uint64(first + t)] * blocks[a, b, t]
                    )
    return log_determinant_sum
