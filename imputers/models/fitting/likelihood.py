"""What a fit returns, and the Newton-Raphson maximiser that the likelihoods share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Matrix, Vector

MAX_ITERATIONS = 100
MAX_STEP_HALVINGS = 30
DECREMENT_TOLERANCE = 1e-11
"""The squared length of the last Newton step, in standard errors."""
STALLED_DECREMENT_TOLERANCE = 1e-4
"""The decrement that counts as converged when rounding prevents any further increase."""
SADDLE_TOLERANCE = 1e-4
MIN_RELATIVE_EIGENVALUE = 1e-15


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFit:
    coefficients: Vector
    covariance: Matrix
    """The model-based covariance of `coefficients`."""
    compute_influence: Callable[[], Matrix]
    """Returns each row's first-order effect on `coefficients`, of shape (rows, coefficients)."""
    is_converged: bool = True


@dataclass(frozen=True, eq=False)
class Derivatives:
    """A log-likelihood, its gradient and its negated Hessian at one point."""

    log_likelihood: float
    score: Vector
    information: Matrix


@dataclass(frozen=True, eq=False)
class Maximum[D: Derivatives]:
    parameters: Vector
    derivatives: D
    inverse_information: Matrix
    is_converged: bool


def maximize_likelihood[D: Derivatives](
    compute_derivatives: Callable[[Vector], D], start: Vector, tolerance: float = DECREMENT_TOLERANCE
) -> Maximum[D]:
    """Run Newton-Raphson with step halving. Derivatives may be NaN outside the parameter space."""
    with np.errstate(all="ignore"):
        parameters, current = start, compute_derivatives(start)
        inverse_information = np.full((len(start), len(start)), np.nan)
        for _ in range(MAX_ITERATIONS):
            if not np.isfinite(current.information).all():
                break
            eigenvalues, eigenvectors = np.linalg.eigh(current.information)
            largest_eigenvalue = max(np.abs(eigenvalues).max(), np.finfo(float).tiny ** 0.5)
            # Absolute values give an ascent direction where the log-likelihood is not concave.
            curvatures = np.maximum(np.abs(eigenvalues), MIN_RELATIVE_EIGENVALUE * largest_eigenvalue)
            inverse_information = (eigenvectors / curvatures) @ eigenvectors.T
            step = inverse_information @ current.score
            decrement = step @ current.score
            if decrement < tolerance and eigenvalues[0] > -SADDLE_TOLERANCE * largest_eigenvalue:
                return Maximum(parameters, current, inverse_information, is_converged=True)
            rounding_error = 1e-13 * abs(current.log_likelihood)
            for _ in range(MAX_STEP_HALVINGS):
                candidate = compute_derivatives(parameters + step)
                if candidate.log_likelihood >= current.log_likelihood - rounding_error:
                    break
                step = step / 2
            else:
                is_converged = bool(decrement < STALLED_DECREMENT_TOLERANCE)
                return Maximum(parameters, current, inverse_information, is_converged)
            is_stalled = candidate.log_likelihood <= current.log_likelihood
            parameters, current = parameters + step, candidate
            if is_stalled and decrement < STALLED_DECREMENT_TOLERANCE:
                return Maximum(parameters, current, inverse_information, is_converged=True)
    return Maximum(parameters, current, inverse_information, is_converged=False)


def compute_weighted_gram(x: Matrix, weights: Vector) -> Matrix:
    """Return x' diag(weights) x."""
    return (x.T * weights) @ x


def sum_by_group(values: Matrix, codes: Index, group_count: int) -> Matrix:
    """Return the column sums of `values` within each code, of shape (group_count, columns)."""
    return np.array([np.bincount(codes, column, group_count) for column in values.T]).T
