"""Box-Cox transforms for a skewed column: a log or a root of (distance from the column's boundary + offset).

As in Box & Cox (1964), JRSS B 26(2), 211-252, transforms are compared by likelihood. The errors need not be
normal, or a linear relation with skewed errors would be bent to normalise them: their density may also be
estimated from spacings (Vasicek 1976, JRSS B 38(1), 54-59), which favours identically distributed errors.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from imputers.arrays import Matrix, Vector
from imputers.numerics.linear.least_squares import compute_whitener

POWERS, OFFSETS = np.array(
    [(0.0, 2.0**k) for k in range(-6, 4)] + [(power, 4.0**k) for power in (0.25, 0.5) for k in (-3, -1, 0)]
).T
"""The candidates. Power 0 is the log; an offset is a multiple of the median distance from the boundary."""
NONPARAMETRIC_PENALTY = 4.0
"""The log-likelihood penalty of an estimated density, relative to the normal density."""
MAX_SCORED_ROWS = 1500
MAX_EXTRAPOLATION = 2.0


@dataclass(frozen=True)
class BoxCoxTransform:
    """The Box-Cox transform of u = (y - origin) / scale, which is 1 at the farthest observed value.

    Beyond that value the inverse saturates at u = 1 + MAX_EXTRAPOLATION, which bounds extreme draws.
    """

    power: float
    origin: float
    scale: float

    def transform(self, y: Vector) -> Vector:
        u = (y - self.origin) / self.scale
        return (u**self.power - 1) / self.power if self.power else np.log(u)

    def inverse_transform(self, transformed: Vector) -> Vector:
        clipped = np.minimum(transformed, 0)
        u = np.maximum(1 + self.power * clipped, 0) ** (1 / self.power) if self.power else np.exp(clipped)
        extrapolation = MAX_EXTRAPOLATION * np.tanh((transformed - clipped) / MAX_EXTRAPOLATION)
        return self.origin + self.scale * (u + extrapolation)


def score_transforms(
    x: Matrix, y: Vector, observed_values: Vector, *, assume_normal: bool = False
) -> tuple[list[BoxCoxTransform | None], Vector]:
    """Return the candidate transforms (None is the identity) and their unnormalised log posteriors.

    `x` and `y` are a sample of the rows whose outcomes are `observed_values`. With `assume_normal`, only the
    normal error density is considered.
    """
    centred = y - y.mean()
    skew_sign = 1.0 if centred @ centred**2 >= 0 else -1.0
    boundary, extreme = (skew_sign * observed_values).min(), (skew_sign * observed_values).max()
    distances = _jitter_ties(skew_sign * y - boundary)
    median_distance = float(np.median(distances))
    if not median_distance > 1e-9 * abs(boundary):
        return [None], np.zeros(1)
    # A point mass at the boundary would make the likelihood unbounded as the offset shrinks.
    is_candidate = 2 * np.mean(skew_sign * y == boundary) <= OFFSETS
    powers, offsets = POWERS[is_candidate], median_distance * OFFSETS[is_candidate]

    # Scale each transform to a geometric mean slope of 1 (a unit Jacobian), so likelihoods are comparable.
    transformed = np.log(distances + offsets[:, None])
    mean_logs = transformed.mean(axis=1, keepdims=True)
    transformed -= mean_logs
    root_powers = powers[powers > 0, None]
    transformed[powers > 0] = np.expm1(root_powers * transformed[powers > 0]) / root_powers
    outcomes = np.vstack([distances, transformed * np.exp(mean_logs)])

    x = x - x.mean(axis=0)
    basis = x @ compute_whitener(x.T @ x, len(x))
    outcomes -= outcomes.mean(axis=1, keepdims=True)
    residuals = outcomes - outcomes @ basis @ basis.T
    log_posteriors = _compute_log_likelihoods(residuals, assume_normal) * (len(observed_values) / len(y))
    log_posteriors[0] += np.log(len(offsets))  # the identity has the prior probability of all the others
    transforms = [
        BoxCoxTransform(power, skew_sign * origin, skew_sign * (extreme - origin))
        for power, origin in zip(powers.tolist(), (boundary - offsets).tolist(), strict=True)
    ]
    return [None, *transforms], log_posteriors


def _jitter_ties(values: Vector) -> Vector:
    """Spread counts and rounded values evenly over the step above them, so that they have a density."""
    distinct_values = np.unique(values)
    if len(distinct_values) in (1, len(values)):
        return values
    golden_ratio_sequence = np.arange(1, len(values) + 1) * (5**0.5 - 1) / 2 % 1
    return values + np.diff(distinct_values).min() * golden_ratio_sequence


def _compute_log_likelihoods(residuals: Matrix, assume_normal: bool) -> Vector:
    """Return the log-likelihood of each row of `residuals`, up to a common constant."""
    count = residuals.shape[1]
    normal = -count / 2 * np.log(np.einsum("kn,kn->k", residuals, residuals) / count + 1e-300)
    if assume_normal:
        return normal
    nonparametric = -count * (_estimate_entropy(np.sort(residuals)) - _estimate_normal_entropy(count))
    return np.logaddexp(normal, nonparametric - NONPARAMETRIC_PENALTY)


def _estimate_entropy(sorted_values: Matrix) -> Vector:
    count = sorted_values.shape[-1]
    window, ranks = round(count**0.5 / 2), np.arange(count)
    upper_ranks, lower_ranks = np.minimum(ranks + window, count - 1), np.maximum(ranks - window, 0)
    spacings = sorted_values[..., upper_ranks] - sorted_values[..., lower_ranks]
    return np.log(spacings + 1e-300).mean(axis=-1)


@lru_cache(maxsize=256)
def _estimate_normal_entropy(count: int) -> float:
    """Return the estimate for `count` standard normal quantiles. Subtracting it removes the bias."""
    return float(_estimate_entropy(ndtri((np.arange(count) + 0.5) / count)))
