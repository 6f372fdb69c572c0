"""Likelihoods of an analysis's outcome, each with one posterior draw of its parameters.

Every `draw_*` function takes standardised predictors `x`, without an intercept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp

from imputers.arrays import Matrix, Rng, Vector
from imputers.models.families import MAX_LOG_MEAN, POISSON, Family
from imputers.numerics.linear.least_squares import LeastSquares, LinearModel, Moments
from imputers.numerics.linear.logistic import PRIOR_PRECISION, fit_logistic

MAX_IRLS_ITERATIONS = 30
IRLS_TOLERANCE = 1e-2
INTERCEPT_PRIOR_PRECISION = 1e-6
MIN_OVERDISPERSION = 1e-3


@dataclass(frozen=True, eq=False)
class OutcomeDraw:
    """Drawn coefficients. A multinomial outcome has one linear predictor per class; any other has one."""

    intercepts: Vector
    slopes: Matrix
    """Shape (terms, linear predictors)."""
    compute_log_likelihood: Callable[[Matrix, Matrix], Matrix]
    """Takes the outcomes, and linear predictors of shape (linear predictors, candidates, rows)."""
    sigma: float = 1.0


def draw_glm(family: Family, x: Matrix, y: Vector, offset: Vector, rng: Rng) -> OutcomeDraw:
    if family.has_scale_parameter:
        model = LeastSquares(Moments.from_rows(x, y - offset)).draw_model(rng)
    else:
        coefficients, information = _fit_glm(family, x, y, offset)
        coefficients += _draw_error(information, rng)
        model = LinearModel(coefficients[0], coefficients[1:], 1.0)
    log_likelihood = partial(compute_glm_log_likelihood, family, model.sigma)
    return OutcomeDraw(np.array([model.intercept]), model.slopes[:, None], log_likelihood, model.sigma)


def draw_negative_binomial(x: Matrix, y: Vector, offset: Vector, rng: Rng) -> OutcomeDraw:
    """Quasi-Poisson coefficients, and a moment estimate of alpha in variance = mean + alpha * mean^2."""
    coefficients, information = _fit_glm(POISSON, x, y, offset)
    mean = POISSON.compute_mean(coefficients[0] + x @ coefficients[1:] + offset)
    alpha = max(float(((y - mean) ** 2 - mean).sum() / (mean @ mean)), MIN_OVERDISPERSION)
    dispersion = 1 + alpha * (mean @ mean) / mean.sum()
    coefficients += dispersion**0.5 * _draw_error(information, rng)
    log_likelihood = partial(_compute_negative_binomial_log_likelihood, alpha)
    return OutcomeDraw(coefficients[:1], coefficients[1:, None], log_likelihood)


def draw_multinomial(class_count: int, x: Matrix, codes: Vector, rng: Rng) -> OutcomeDraw:
    """The parameters are drawn by a Bayesian bootstrap."""
    coefficients = fit_logistic(x, codes.astype(np.intp), class_count, rng.standard_exponential(len(codes)))
    return OutcomeDraw(coefficients[0], coefficients[1:], _compute_multinomial_log_likelihood)


def _fit_glm(family: Family, x: Matrix, y: Vector, offset: Vector) -> tuple[Vector, Matrix]:
    """Return the posterior mode, intercept first, and precision. A weak prior keeps slopes finite."""
    x = np.column_stack([np.ones(len(x)), x])
    prior_precision = np.diag([INTERCEPT_PRIOR_PRECISION, *[PRIOR_PRECISION] * (x.shape[1] - 1)])
    eta = family.compute_initial_predictor(y)
    for _ in range(MAX_IRLS_ITERATIONS):
        mean = family.compute_mean(eta)
        weights = family.compute_variance(mean)
        information = (x.T * weights) @ x + prior_precision
        coefficients = np.linalg.solve(information, (weights * (eta - offset) + y - mean) @ x)
        previous_eta, eta = eta, x @ coefficients + offset
        if weights @ (eta - previous_eta) ** 2 < IRLS_TOLERANCE:
            break
    return coefficients.astype(float), information


def _draw_error(information: Matrix, rng: Rng) -> Vector:
    error = np.linalg.solve(np.linalg.cholesky(information).T, rng.standard_normal(len(information)))
    return error.astype(float)


def compute_glm_log_likelihood(family: Family, sigma: float, y: Matrix, eta: Matrix) -> Matrix:
    return family.compute_log_likelihood(y, eta[0], sigma)


def _compute_negative_binomial_log_likelihood(alpha: float, y: Matrix, eta: Matrix) -> Matrix:
    log_mean = np.minimum(eta[0], 10 * MAX_LOG_MEAN)
    return y * log_mean - (y + 1 / alpha) * np.log1p(alpha * np.exp(log_mean))


def _compute_multinomial_log_likelihood(codes: Matrix, eta: Matrix) -> Matrix:
    is_observed_class = np.arange(len(eta))[:, None, None] == codes
    return (eta * is_observed_class).sum(axis=0) - logsumexp(eta, axis=0)
