"""Regression with a censored response, by data augmentation.

Chib (1992), "Bayes inference in the Tobit censored regression model", Journal of Econometrics 51, 79-99.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy import optimize, special

from imputers.arrays import Matrix, Rng, Vector

GIBBS_STEP_COUNT = 40
_RIDGE = 0.1
_QUANTILE_COUNT = 16


@dataclass(frozen=True, eq=False)
class TobitModel:
    """A normal linear model of a response, or of its logarithm."""

    coefficients: Vector
    """The intercept, then the slopes."""
    sigma: float
    is_log_scale: bool

    def draw_values(self, x: Matrix, limits: Matrix, rng: Rng) -> Vector:
        """Draw each row's response within its `limits`, of shape (rows, 2)."""
        return self._compute_quantiles(x, limits, rng.random(len(x)))

    def predict_values(self, x: Matrix, limits: Matrix) -> Vector:
        """Return each row's expected response, given that it lies within its `limits`."""
        probabilities = (np.arange(_QUANTILE_COUNT)[:, None] + 0.5) / _QUANTILE_COUNT
        return self._compute_quantiles(x, limits, probabilities).mean(axis=0)

    def _compute_quantiles(self, x: Matrix, limits: Matrix, probabilities: Matrix) -> Matrix:
        means = self.coefficients[0] + x @ self.coefficients[1:]
        low, high = (_log_limits(limits) if self.is_log_scale else limits).T
        quantiles = compute_truncated_quantiles(means, self.sigma, low, high, probabilities)
        return np.clip(np.exp(quantiles) if self.is_log_scale else quantiles, *limits.T)


def draw_tobit_model(x: Matrix, limits: Matrix, is_log_scale: bool, rng: Rng | None) -> TobitModel:
    """Draw a model from its posterior. A row of `limits` is an interval, or an observed value twice.

    Without `rng`, return the posterior mean, which a fixed stream makes a smooth function of `x`.
    """
    kept_count = 1 if rng else GIBBS_STEP_COUNT // 2
    rng, draws = rng or np.random.default_rng(0), []
    low, high = (_log_limits(limits) if is_log_scale else limits).T
    is_censored = low < high
    response = np.where(np.isfinite(high), high, low)
    x_mean = x.mean(axis=0)
    centered_x = x - x_mean
    eigenvalues, eigenvectors = np.linalg.eigh(centered_x.T @ centered_x)
    whitener = eigenvectors / np.sqrt(np.maximum(eigenvalues, 0) + _RIDGE) @ eigenvectors.T
    whitened_x, row_count = centered_x @ whitener, len(x)
    censored_x, low, high = whitened_x[is_censored], low[is_censored], high[is_censored]
    residual_df = max(row_count - 1 - int((eigenvalues > _RIDGE).sum()), 2)
    for _ in range(GIBBS_STEP_COUNT):
        deviations = response - response.mean()
        effects = deviations @ whitened_x
        residual_sum = max(float(deviations @ deviations - effects @ effects), 1e-20)
        sigma = (residual_sum / rng.chisquare(residual_df)) ** 0.5
        mean = response.mean() + sigma * rng.standard_normal() / row_count**0.5
        effects += sigma * rng.standard_normal(len(effects))
        response[is_censored] = compute_truncated_quantiles(
            mean + censored_x @ effects, sigma, low, high, rng.random(len(low))
        )
        draws.append([mean, sigma, *effects])
    parameters = np.mean(draws[-kept_count:], axis=0)
    slopes = whitener @ parameters[2:]
    return TobitModel(np.append(parameters[0] - x_mean @ slopes, slopes), float(parameters[1]), is_log_scale)


def prefers_log_scale(limits: Matrix) -> bool:
    """Return whether a censored lognormal distribution has a higher likelihood than a censored normal one."""
    if (limits[:, 1] <= 0).any() or (limits[np.isinf(limits[:, 1]), 0] <= 0).any():
        return False
    log_jacobian = -np.log(limits[limits[:, 0] == limits[:, 1], 0]).sum()
    return bool(_maximize_likelihood(_log_limits(limits)) + log_jacobian > _maximize_likelihood(limits))


def compute_truncated_quantiles(
    means: Vector, sigma: float, low: Vector, high: Vector, probabilities: Matrix
) -> Matrix:
    """Return quantiles of truncated normal distributions. They are accurate far into either tail."""
    signs, log_low, log_high = _compute_log_probabilities((low - means) / sigma, (high - means) / sigma)
    log_quantiles = log_high + np.log1p(probabilities * np.expm1(log_low - log_high))
    return means + signs * sigma * special.ndtri_exp(log_quantiles)


def _compute_log_probabilities(low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    """Reflect upper-tail intervals. Return the signs, and the normal log CDF at each interval's two ends."""
    signs = np.where(low > -high, -1.0, 1.0)
    ends = signs * low, signs * high
    return signs, special.log_ndtr(np.minimum(*ends)), special.log_ndtr(np.maximum(*ends))


def _maximize_likelihood(limits: Matrix) -> float:
    is_observed = limits[:, 0] == limits[:, 1]
    observed = limits[is_observed, 0]
    center, scale = observed.mean(), observed.std()
    intervals, counts = np.unique((limits[~is_observed] - center) / scale, axis=0, return_counts=True)

    def compute_loss(parameters: Vector) -> float:
        mean, log_sigma = parameters
        _, log_low, log_high = _compute_log_probabilities(*((intervals - mean) / np.exp(log_sigma)).T)
        censored_term = counts @ (log_high + np.log1p(-np.exp(log_low - log_high)))
        observed_loss = log_sigma + np.log(scale) + (1 + mean**2) / (2 * np.exp(2 * log_sigma))
        return float(len(observed) * observed_loss - censored_term)

    return -float(optimize.minimize(compute_loss, [0.1, 0.1], method="Nelder-Mead").fun)


def _log_limits(limits: Matrix) -> Matrix:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(limits, 0))
