"""The latent normal variable of an ordered probit model: class c is the interval from threshold c to c + 1.

Albert & Chib (1993), "Bayesian analysis of binary and polychotomous response data", JASA 88(422), 669-679.
The first and last thresholds are infinite.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr, ndtri

from imputers.arrays import Index, Mask, Rng, Vector

MAX_DEVIATE = 30.0
"""Limits are clipped to this many SDs, at which the normal density is still a normal float."""
MIN_GAP_RATIO = 0.3
"""One update shrinks the distance between two thresholds to no less than this fraction."""


def initialise_thresholds(classes: Index) -> Vector:
    """Return the thresholds that give a standard normal variable the frequencies of `classes`."""
    return ndtri(np.append(0, np.bincount(classes).cumsum()) / len(classes))


def _get_intervals(thresholds: Vector, classes: Index, means: Vector) -> tuple[Vector, Vector, Mask]:
    """Return each row's standardised limits, mirrored into the lower tail, where probabilities are exact."""
    lower, upper = thresholds.take(classes) - means, thresholds.take(classes + 1) - means
    is_mirrored = lower > -upper
    lower, upper = np.minimum(lower, -upper), np.minimum(upper, -lower)
    return np.maximum(lower, -MAX_DEVIATE - 1), np.maximum(upper, -MAX_DEVIATE), is_mirrored


def draw_latent_values(thresholds: Vector, classes: Index, means: Vector, rng: Rng) -> Vector:
    """Draw from normal distributions with these means and unit variance, truncated to each row's class."""
    lower, upper, is_mirrored = _get_intervals(thresholds, classes, means)
    lower_probabilities = ndtr(lower) if len(thresholds) > 3 else 1e-300
    probabilities = lower_probabilities + (ndtr(upper) - lower_probabilities) * rng.random(len(means))
    deviates = ndtri(probabilities)
    return means + np.where(is_mirrored, -deviates, deviates)


def draw_thresholds(thresholds: Vector, classes: Index, means: Vector, rng: Rng) -> Vector:
    """Draw from the normal approximation to the thresholds' posterior, given the latent means."""
    class_count = len(thresholds) - 1
    if class_count == 2:
        return thresholds
    lower, upper, is_mirrored = _get_intervals(thresholds, classes, means)
    probabilities = np.maximum(ndtr(upper) - ndtr(lower), 1e-300) * (2 * np.pi) ** 0.5
    lower, upper = np.where(is_mirrored, -upper, lower), np.where(is_mirrored, -lower, upper)
    lower_ratios, upper_ratios = (
        np.exp(-(lower**2) / 2) / probabilities,
        np.exp(-(upper**2) / 2) / probabilities,
    )

    def sum_by_class(terms: Vector) -> Vector:
        return np.bincount(classes, terms, class_count)

    gradient = sum_by_class(upper_ratios)[:-1] - sum_by_class(lower_ratios)[1:]
    curvature = sum_by_class(upper_ratios * (upper_ratios + upper))[:-1]
    curvature += sum_by_class(lower_ratios * (lower_ratios - lower))[1:]
    information = np.diag(curvature + 1.0) - np.diag(sum_by_class(lower_ratios * upper_ratios)[1:-1], -1)
    cholesky, error_code = lapack.dpotrf(information, lower=True)
    if error_code:
        return thresholds
    projections = lapack.dtrtrs(cholesky, gradient, lower=True)[0] + rng.standard_normal(class_count - 1)
    current = thresholds[1:-1]
    proposed = current + lapack.dtrtrs(cholesky, projections, lower=True, trans=1)[0]
    offsets = np.append(0, np.maximum(np.diff(proposed), MIN_GAP_RATIO * np.diff(current)).cumsum())
    return np.concatenate([[-np.inf], offsets + (proposed - offsets).mean(), [np.inf]])
