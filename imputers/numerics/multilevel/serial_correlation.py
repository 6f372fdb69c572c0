"""Residuals whose correlation decays with their distance in time: a continuous-time AR(1) process.

Diggle (1988), "An approach to the analysis of repeated measurements", Biometrics 44(4), 959-971. A gap is in
units of the typical time between rows, and is infinite where a row has no neighbour. `correlation` is the
correlation at a gap of 1.
"""

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector

CORRELATION_GRID = np.linspace(0.0, 0.96, 25)
MIN_GAP = 0.25
"""Shorter gaps count as this, since measurement error keeps simultaneous rows from being equal."""
MAX_SCORED_ROWS = 4000


def compute_gaps(times: Vector, rows: Index, neighbours: Index) -> Vector:
    """Return the gap from each of `rows` to its neighbour, which is -1 if there is none."""
    gaps = np.maximum(np.abs(times[rows] - times[neighbours]), MIN_GAP)
    return np.where((neighbours >= 0) & ~np.isnan(gaps), gaps, np.inf)


def decorrelate_rows(rows: Matrix, previous: Index, gaps: Vector, correlation: float) -> Matrix:
    """Return the rows transformed to independent errors. `previous` is the position of the preceding row."""
    weights = correlation ** gaps[:, None]
    return (rows - weights * rows.take(previous, axis=0)) / np.sqrt(1 - weights * weights)


def draw_correlation(residuals: Vector, previous: Index, gaps: Vector, rng: Rng) -> float:
    """Draw the correlation from its posterior on a grid, given residuals with unit variance."""
    scored = np.flatnonzero(np.isfinite(gaps))
    scored = scored[:: len(scored) // MAX_SCORED_ROWS + 1]
    weights = np.exp(np.log(CORRELATION_GRID[:, None] + 1e-300) * gaps[scored].clip(max=1e3))
    variances = 1 - weights * weights
    innovations = residuals[scored] - weights * residuals[previous[scored]]
    log_likelihoods = -(innovations * innovations / variances + np.log(variances)).sum(axis=1) / 2
    return float(CORRELATION_GRID[np.argmax(log_likelihoods + rng.gumbel(size=len(CORRELATION_GRID)))])


def draw_bridge(
    earlier: Vector, earlier_weights: Vector, later: Vector, later_weights: Vector, rng: Rng
) -> Vector:
    """Draw unit-variance residuals given those on either side. The weights are their correlations."""
    earlier_variances, later_variances = 1 - earlier_weights**2, 1 - later_weights**2
    determinants = 1 - (earlier_weights * later_weights) ** 2
    means = earlier_weights * later_variances * earlier + later_weights * earlier_variances * later
    variances = earlier_variances * later_variances / determinants
    return means / determinants + np.sqrt(variances) * rng.standard_normal(len(means))
