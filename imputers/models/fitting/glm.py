"""Generalised linear models, the negative binomial model, and generalised estimating equations."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from imputers.arrays import Index, Matrix, Vector
from imputers.models.families import POISSON, Family
from imputers.models.fitting.likelihood import (
    DECREMENT_TOLERANCE,
    MAX_ITERATIONS,
    Derivatives,
    ModelFit,
    compute_weighted_gram,
    maximize_likelihood,
    sum_by_group,
)

MIN_VARIANCE = 1e-300
CORRELATION_MARGIN = 0.999
"""Keeps a working correlation matrix positive definite."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of a regression. The weights have mean 1."""

    x: Matrix
    y: Vector
    offset: Vector
    weights: Vector


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmFit(ModelFit):
    dispersion: float
    """Pearson's estimate; for the negative binomial model, alpha in variance = mean + alpha mean^2."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GeeFit(ModelFit):
    working_correlation: float


def _solve_least_squares(x: Matrix, y: Vector, weights: Vector) -> tuple[Vector, Matrix]:
    inverse_gram = np.linalg.inv(compute_weighted_gram(x, weights))
    return inverse_gram @ ((weights * y) @ x), inverse_gram


def fit_least_squares(sample: Sample) -> GlmFit:
    x, y, weights = sample.x, sample.y - sample.offset, sample.weights
    coefficients, inverse_gram = _solve_least_squares(x, y, weights)
    residuals = y - x @ coefficients
    variance = float(weights @ residuals**2) / (len(y) - len(coefficients))
    return GlmFit(
        coefficients=coefficients,
        covariance=variance * inverse_gram,
        compute_influence=lambda: (x * (weights * residuals)[:, None]) @ inverse_gram,
        dispersion=variance,
    )


def fit_glm(family: Family, sample: Sample, start: Vector | None = None) -> GlmFit:
    """Fit a family that has a canonical link and no scale parameter."""
    x, y, offset, weights = sample.x, sample.y, sample.offset, sample.weights

    def compute_derivatives(coefficients: Vector) -> Derivatives:
        eta = x @ coefficients + offset
        mean = family.compute_mean(eta)
        return Derivatives(
            float(weights @ family.compute_log_likelihood(y, eta, 1.0)),
            (weights * (y - mean)) @ x,
            compute_weighted_gram(x, weights * family.compute_variance(mean)),
        )

    if start is None:
        start, _ = _solve_least_squares(x, family.compute_initial_predictor(y) - offset, weights)
    maximum = maximize_likelihood(compute_derivatives, start)
    mean = family.compute_mean(x @ maximum.parameters + offset)
    pearson_chi_square = weights @ ((y - mean) ** 2 / np.maximum(family.compute_variance(mean), MIN_VARIANCE))
    return GlmFit(
        coefficients=maximum.parameters,
        covariance=maximum.inverse_information,
        compute_influence=lambda: (x * (weights * (y - mean))[:, None]) @ maximum.inverse_information,
        is_converged=maximum.is_converged,
        dispersion=float(pearson_chi_square) / (len(y) - x.shape[1]),
    )


def compute_leverages(family: Family, sample: Sample, fit: ModelFit) -> Vector:
    """Return the diagonal of the hat matrix of an unweighted `fit_glm`."""
    variances = family.compute_variance(family.compute_mean(sample.x @ fit.coefficients + sample.offset))
    return variances * ((sample.x @ fit.covariance) * sample.x).sum(axis=1)


def fit_negative_binomial(sample: Sample) -> GlmFit:
    """Maximise over the coefficients and log(theta), where theta = 1 / alpha.

    The covariance is the inverse expected information, in which theta is orthogonal to the coefficients:
    Lawless (1987), Canadian Journal of Statistics 15(3), 209-225.
    """
    x, y, offset, weights = sample.x, sample.y, sample.offset, sample.weights
    counts, count_codes = np.unique(y, return_inverse=True)
    count_weights = np.bincount(count_codes, weights)

    def compute_derivatives(parameters: Vector) -> Derivatives:
        eta, theta = x @ parameters[:-1] + offset, np.exp(parameters[-1])
        mean = POISSON.compute_mean(eta)
        log_ratios, relative_residuals = np.log1p(mean / theta), (y - mean) / (theta + mean)
        log_likelihood = count_weights @ (special.gammaln(counts + theta) - special.gammaln(theta))
        log_likelihood += weights @ (y * (eta - parameters[-1]) - (y + theta) * log_ratios)
        first_derivative = count_weights @ (special.digamma(counts + theta) - special.digamma(theta))
        first_derivative -= weights @ (log_ratios + relative_residuals)
        second_derivative = count_weights @ (special.zeta(2, counts + theta) - special.zeta(2, theta))
        second_derivative += weights @ ((mean / theta + relative_residuals) / (theta + mean))
        shares = weights * theta * mean / (theta + mean)
        information = np.empty((len(parameters), len(parameters)))
        information[:-1, :-1] = compute_weighted_gram(x, shares * (1 + relative_residuals))
        information[-1, :-1] = information[:-1, -1] = -(shares * relative_residuals) @ x
        information[-1, -1] = -theta * first_derivative - theta**2 * second_derivative
        score = theta * np.append((weights * relative_residuals) @ x, first_derivative)
        return Derivatives(float(log_likelihood), score, information)

    poisson_fit = fit_glm(POISSON, sample)
    coefficients, is_converged = poisson_fit.coefficients, poisson_fit.is_converged
    mean = POISSON.compute_mean(x @ coefficients + offset)
    # This has the sign of the score of alpha at 0. If it is not positive, the maximum is the Poisson fit.
    alpha = max(float(weights @ ((y - mean) ** 2 - y) / (weights @ mean**2)), 0.0)
    if alpha:
        maximum = maximize_likelihood(compute_derivatives, np.append(coefficients, -np.log(alpha)))
        coefficients, is_converged = maximum.parameters[:-1], maximum.is_converged
        alpha = float(np.exp(-maximum.parameters[-1]))
        mean = POISSON.compute_mean(x @ coefficients + offset)
    score_weights = weights / (1 + alpha * mean)
    covariance = np.linalg.inv(compute_weighted_gram(x, score_weights * mean))
    return GlmFit(
        coefficients=coefficients,
        covariance=covariance,
        compute_influence=lambda: (x * (score_weights * (y - mean))[:, None]) @ covariance,
        is_converged=is_converged,
        dispersion=alpha,
    )


def fit_exchangeable_gee(family: Family, sample: Sample, clusters: Index, start: Vector) -> GeeFit:
    """Solve unweighted estimating equations in which any two rows of a cluster have one correlation.

    Only the cluster sums of the influence are meaningful. Liang & Zeger (1986), Biometrika 73(1), 13-22.
    """
    x, y = sample.x, sample.y
    row_count, coefficient_count = x.shape
    sizes = np.bincount(clusters)
    pair_count = float(sizes @ (sizes - 1)) / 2
    min_correlation = -CORRELATION_MARGIN / max(int(sizes.max()) - 1, 1)
    coefficients = start
    for _ in range(MAX_ITERATIONS):
        mean = family.compute_mean(x @ coefficients + sample.offset)
        deviations = np.sqrt(np.maximum(family.compute_variance(mean), MIN_VARIANCE))
        residuals, scaled_x = (y - mean) / deviations, x * deviations[:, None]
        square_sum = float(residuals @ residuals)
        scale = square_sum / (row_count - coefficient_count)
        product_sum = (float((np.bincount(clusters, residuals) ** 2).sum()) - square_sum) / 2
        correlation = product_sum / scale / max(pair_count - coefficient_count, 1)
        correlation = min(max(correlation, min_correlation), CORRELATION_MARGIN)
        # The inverse of an exchangeable matrix is proportional to I - shrinkage * J.
        shrinkages = correlation / (1 + (sizes - 1) * correlation)
        decorrelated_x = (
            scaled_x - (sum_by_group(scaled_x, clusters, len(sizes)) * shrinkages[:, None])[clusters]
        )
        inverse_information = np.linalg.inv(decorrelated_x.T @ scaled_x)
        score = residuals @ decorrelated_x
        step = inverse_information @ score
        coefficients = coefficients + step
        if not step @ score >= DECREMENT_TOLERANCE * scale:
            break
    return GeeFit(
        coefficients=coefficients,
        covariance=scale * (1 - correlation) * inverse_information,
        compute_influence=lambda: (decorrelated_x * residuals[:, None]) @ inverse_information,
        is_converged=bool(step @ score < DECREMENT_TOLERANCE * scale),
        working_correlation=correlation,
    )
