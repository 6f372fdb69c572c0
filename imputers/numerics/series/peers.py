"""What the other stacked series show at the same time, such as the weather that all stations share."""

import numpy as np

from imputers.arrays import Index, Matrix
from imputers.numerics.series.grid import SeriesGrid

MIN_PEER_CORRELATION = 0.15
MIN_PEER_Z_SCORE = 4.0


def compute_peer_means(values: Matrix, grid: SeriesGrid) -> Matrix:
    """Return the mean of the other series' observed values at each position's time; NaN if there is none."""
    means = np.empty(values.shape, order="F")
    codes = grid.first_simultaneous
    for column, cells in enumerate(values.T):
        is_observed, cells = ~np.isnan(cells), np.nan_to_num(cells)
        counts = np.bincount(codes, is_observed)[codes] - is_observed
        means[:, column] = (np.bincount(codes, cells)[codes] - cells) / np.where(counts > 0, counts, np.nan)
    return means


def select_peer_columns(values: Matrix, grid: SeriesGrid) -> Index:
    """Return the columns whose changes correlate with those of their peer means."""
    if grid.series[0] == grid.series[-1]:
        return np.zeros(0, np.intp)
    changes, peer_changes = (
        np.diff(part, axis=0)[grid.history[1:] > 0] for part in (values, compute_peer_means(values, grid))
    )
    is_pair = ~np.isnan(changes + peer_changes)
    changes, peer_changes = np.where(is_pair, changes, 0), np.where(is_pair, peer_changes, 0)
    norms = np.linalg.norm(changes, axis=0) * np.linalg.norm(peer_changes, axis=0)
    correlations = (changes * peer_changes).sum(axis=0) / (norms + 1e-12)
    is_significant = correlations * np.sqrt(is_pair.sum(axis=0)) > MIN_PEER_Z_SCORE
    return np.flatnonzero(is_significant & (correlations > MIN_PEER_CORRELATION))
