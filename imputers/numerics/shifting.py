"""Moves imputed values by a given mean or log-odds, while keeping them valid."""

import numpy as np

from imputers.arrays import Index, Matrix, Vector

BISECTION_COUNT = 50


def move_mean(values: Matrix, target_mean: float, low: Matrix, high: Matrix) -> Matrix:
    """Add the one offset that gives the clipped values `target_mean`, or the nearest possible mean."""
    offset = target_mean - values.mean()
    if ((low <= values + offset) & (values + offset <= high)).all():
        return values + offset
    room = np.abs((high if offset > 0 else low) - values)
    inner, outer = (
        0.0,
        np.sign(offset) * max(np.where(np.isfinite(room), room, 0).max(), abs(offset) * values.size),
    )
    for _ in range(BISECTION_COUNT):
        middle = (inner + outer) / 2
        if (target_mean - np.clip(values + middle, low, high).mean()) * offset > 0:
            inner = middle
        else:
            outer = middle
    return np.clip(values + outer, low, high)


def round_without_bias(values: Matrix, origin: float, step: float, uniforms: Matrix) -> Matrix:
    """Round up with a probability equal to the fractional part, which preserves the mean."""
    return origin + step * np.floor((values - origin) / step + uniforms.clip(1e-9, 1 - 1e-9))


def tilt_classes(classes: Index, probabilities: Matrix, log_weights: Vector, uniforms: Matrix) -> Index:
    """Turn draws from `probabilities` (classes, cells) into draws with those odds times exp(`log_weights`).

    This is the maximal coupling of the two distributions, so as few cells change as possible. `uniforms` has
    shape (2, cells).
    """
    tilted = (probabilities + 1e-12) * np.exp((log_weights - log_weights.max()).clip(min=-600))[:, None]
    tilted /= tilted.sum(axis=0)
    own = classes, np.arange(len(classes))
    is_kept = uniforms[0] * probabilities[own] <= tilted[own]
    cumulative_gains = np.maximum(tilted - probabilities, 0).cumsum(axis=0)
    replacements = (cumulative_gains[:-1] <= uniforms[1] * cumulative_gains[-1]).sum(axis=0)
    return np.where(is_kept, classes, replacements)


def propagate_changes(
    precision: Matrix, changes: Matrix, is_shifted: np.ndarray, is_free: np.ndarray
) -> Matrix:
    """Return the change in the conditional mean of the free columns of a normal distribution.

    `changes` has shape (columns, cells); only its shifted rows are read, and all other columns stay fixed.
    """
    coupling = precision[np.ix_(is_free, is_shifted)]
    return -np.linalg.solve(precision[np.ix_(is_free, is_free)], coupling @ changes[is_shifted])
