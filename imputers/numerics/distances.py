"""Pairwise Euclidean distances by one matrix product, which is several times faster than SciPy's cdist."""

import numpy as np


def compute_squared_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a matrix of shape (len(x), len(y)). Rounding can make an entry slightly negative."""
    squared_distances = x @ (-2 * y.T)
    squared_distances += np.einsum("ij,ij->i", x, x)[:, None]
    squared_distances += np.einsum("ij,ij->i", y, y)
    return squared_distances


def compute_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    distances = compute_squared_distances(x, y)
    np.abs(distances, out=distances)
    return np.sqrt(distances, out=distances)
