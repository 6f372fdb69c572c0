"""The local variance of a series' residuals: by the phase of its cycle, and in windows around a position."""

import numpy as np

from imputers.arrays import Index, Mask, Rng, Vector
from imputers.numerics.multilevel.cluster_sums import estimate_variance_ratio

WINDOW_HALF_WIDTHS = (300, 60)
"""Each window's variance is shrunk towards that of the wider one."""
MIN_PRIOR_COUNT = 2.0
MIN_RELATIVE_VARIANCE = 0.001
MIN_DONOR_COUNT = 300
BLOCK_LENGTH = 32
CANDIDATE_COUNT = 1000
MATCH_COUNT = 300


def _estimate_prior_count(squares: Vector, codes: Index) -> float:
    """Return the weight of a group's prior, which is large if the groups' variances are alike."""
    magnitudes = np.sqrt(squares)
    sums, counts = np.bincount(codes, magnitudes), np.bincount(codes).astype(float)
    return max(1 / estimate_variance_ratio(sums, counts, float(squares.sum())), MIN_PRIOR_COUNT)


def estimate_volatility(squares: Vector, is_observed: Mask, phases: Index | None = None) -> Vector:
    """Return the expected value of `squares`, whose overall mean is about 1, from the observed positions."""
    observed, count = np.flatnonzero(is_observed), len(is_observed)
    if len(observed) < 2:
        return np.ones(count)
    seasonal = np.ones(count)
    if phases is not None:
        codes, size = phases[observed], int(phases.max()) + 1
        prior_count = _estimate_prior_count(squares[observed], codes)
        sums = np.bincount(codes, squares[observed], size) + prior_count
        seasonal = (sums / (np.bincount(codes, minlength=size) + prior_count))[phases]
        squares = squares / seasonal
    sums, counts = (np.append(0, np.cumsum(x * is_observed)) for x in (squares, 1.0))
    variances = np.ones(count)
    for width in WINDOW_HALF_WIDTHS:
        prior_count = _estimate_prior_count((squares / variances)[observed], observed // (2 * width))
        window_sums, window_counts = (_sum_windows(totals, width) for totals in (sums, counts))
        variances = (window_sums + prior_count * variances) / (window_counts + prior_count)
    return MIN_RELATIVE_VARIANCE + seasonal * variances


def _sum_windows(cumulative_sums: Vector, half_width: int) -> Vector:
    padded = np.pad(cumulative_sums, half_width, mode="edge")
    return padded[2 * half_width + 1 :] - padded[: -2 * half_width - 1]


def resample_residuals(residuals: Vector, scales: Vector, is_donor: Mask, rng: Rng) -> Vector:
    """Return noise for every position: blocks of standardised `residuals`, from stretches of similar scale.

    A draw then differs from the conditional mean as the series does in some observed stretch, so spikes,
    jumps and short bursts keep their shape.
    """
    donors, count = residuals[is_donor], len(residuals)
    if len(donors) < MIN_DONOR_COUNT or not (deviation := donors.std()) > 0:
        return rng.standard_normal(count)
    candidates = rng.integers(len(donors), size=CANDIDATE_COUNT)
    candidate_scales = scales[is_donor][candidates]
    order, offset = np.argsort(candidate_scales), rng.integers(BLOCK_LENGTH)
    centers = np.arange(-offset, count, BLOCK_LENGTH) + BLOCK_LENGTH // 2
    ranks = candidate_scales[order].searchsorted(scales.take(centers, mode="clip"))
    ranks = (ranks - MATCH_COUNT // 2).clip(0, CANDIDATE_COUNT - MATCH_COUNT)
    starts = candidates[order[ranks + rng.integers(MATCH_COUNT, size=len(ranks))]] - BLOCK_LENGTH // 2
    indices = (starts[:, None] + np.arange(BLOCK_LENGTH)).ravel()[offset : offset + count]
    return (donors.take(indices, mode="wrap") - donors.mean()) / deviation
