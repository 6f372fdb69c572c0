"""Maximum likelihood for a multivariate normal from incomplete rows, by accelerated EM.

Dempster, Laird & Rubin (1977), "Maximum likelihood from incomplete data via the EM algorithm", JRSS B 39.
Walker & Ni (2011), "Anderson acceleration for fixed-point iterations", SIAM J. Numer. Anal. 49.
"""

from collections import deque
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.pattern_batches import PatternBatch, make_batches
from imputers.numerics.threads import thread_map
lazy from imputers.numerics.mvn import em_kernels

COLLINEARITY_TOLERANCE = 1e-9
"""A feature is collinear if the others leave less than this fraction of its variance unexplained."""
ANDERSON_DEPTH = 10
MIN_COMPILED_CELLS = 2**18
SHARD_COUNT = 4
"""Batches are summed in this many fixed shards, so that the sums do not depend on the number of threads."""


class SingularCovarianceError(ArithmeticError):
    """The likelihood is unbounded, because some features become exactly collinear."""

    def __init__(self, covariance: Matrix) -> None:
        super().__init__("The covariance matrix is singular.")
        self.collinear_features = find_collinear_features(covariance)


def find_collinear_features(covariance: Matrix) -> Index:
    """Return the features in the linear combination of least variance, by descending weight."""
    sds = np.sqrt(np.diag(covariance).clip(1e-300))
    weights = np.abs(np.linalg.eigh(covariance / sds / sds[:, None])[1][:, 0])
    order = np.argsort(-weights.round(6), kind="stable")
    return order[weights[order] > 1e-3 * weights.max()]


@dataclass(frozen=True, eq=False)
class EmFit:
    gaussian: Gaussian
    log_likelihood: float
    row_count: int
    """The number of rows with at least one observed value."""
    iteration_count: int
    converged: bool


class _BatchSums(NamedTuple):
    cross_products: Matrix
    """Of the rows, completed with conditional means."""
    covariance_sum: Matrix
    log_determinant: float


def _is_large(batches: list[PatternBatch]) -> bool:
    return sum(batch.values.size for batch in batches) >= MIN_COMPILED_CELLS


def _sum_batches(model: Gaussian, batches: list[PatternBatch]) -> _BatchSums:
    if not _is_large(batches):
        return _sum_with_numpy(model, batches)
    shards = [batches[shard::SHARD_COUNT] for shard in range(SHARD_COUNT)]
    shard_sums = thread_map(partial(_sum_with_kernel, model), shards)
    return _BatchSums(*(reduce(add, terms) for terms in zip(*shard_sums, strict=True)))


def _sum_with_numpy(model: Gaussian, batches: list[PatternBatch]) -> _BatchSums:
    size = len(model.precision)
    cross_products, covariance_sum, log_determinant = np.zeros((size, size)), np.zeros(size * size), 0.0
    for batch in batches:
        covariances, log_determinants = batch.compute_covariances(model.precision)
        completed = batch.complete_values(covariances, batch.values @ model.gradient_operator)
        cross_products += completed.T @ completed
        weighted_covariances = (covariances * batch.pattern_weights).ravel()
        covariance_sum += np.bincount(batch.block_indices.ravel(), weighted_covariances, size * size)
        log_determinant += float(log_determinants @ batch.pattern_weights)
    return _BatchSums(cross_products, covariance_sum.reshape(size, size), log_determinant)


def _sum_with_kernel(model: Gaussian, batches: list[PatternBatch]) -> _BatchSums:
    size = len(model.precision)
    gradient_rows, step_products = np.zeros((2, size, size + -size % em_kernels.VECTOR_SIZE))
    gradient_rows[:, :size] = model.gradient_operator.T
    cross_products, covariance_sum = np.zeros((2, size, size))
    log_determinant = 0.0
    for batch in batches:
        cross_products += batch.cross_products
        log_determinant += em_kernels.accumulate_batch(
            batch.values,
            batch.missing_features,
            batch.pattern_offsets,
            batch.pattern_weights,
            model.precision,
            gradient_rows,
            step_products,
            covariance_sum,
        )
    cross_products += step_products[:, :size] + step_products[:, :size].T
    return _BatchSums(cross_products, covariance_sum + np.tril(covariance_sum, -1).T, log_determinant)


def sum_pattern_distances(model: Gaussian, batches: list[PatternBatch]) -> float:
    """Sum over patterns the row count times the squared Mahalanobis distance of the observed means."""
    # A row that is completed with conditional means has the same distance as its observed part.
    centred_model = Gaussian(np.zeros_like(model.mean), model.covariance)
    mean_batches = thread_map(
        lambda batch: batch.average_patterns(model.mean), batches, parallel=_is_large(batches)
    )
    return float(np.vdot(model.precision, _sum_batches(centred_model, mean_batches).cross_products))


def run_e_step(model: Gaussian, batches: list[PatternBatch]) -> tuple[Matrix, float]:
    """Return the expected cross-products of [rows, 1], and the log-likelihood."""
    cross_products, covariance_sum, log_determinant = _sum_batches(model, batches)
    size = len(cross_products)
    # Each missing value removes one normalising constant from the row's density.
    log_determinant -= np.log(2 * np.pi) * sum(batch.missing_count for batch in batches)
    affine_whitener = np.column_stack([model.whitener, -model.whitener @ model.mean])
    squared_distance = np.vdot(affine_whitener @ cross_products, affine_whitener)
    row_constant = (size - 1) * np.log(2 * np.pi) - 2 * np.log(model.whitener.diagonal()).sum()
    log_likelihood = -0.5 * (squared_distance + cross_products[-1, -1] * row_constant + log_determinant)
    cross_products[:-1, :-1] += covariance_sum[:-1, :-1]
    return cross_products, float(log_likelihood)


def run_m_step(cross_products: Matrix, ridge: float = 0.0) -> Gaussian:
    """Return the posterior mode, under a prior of `ridge` * n rows with identity covariance."""
    moments = cross_products / cross_products[-1, -1]
    mean = moments[-1, :-1]
    covariance = moments[:-1, :-1] - mean[:, None] * mean
    return Gaussian(mean, ((covariance + covariance.T) / 2 + ridge * np.eye(len(mean))) / (1 + ridge))


def compute_whitened_change(model: Gaussian, previous: Gaussian, whitener: Matrix) -> Matrix:
    """Return the change in the covariance, with the change in the mean as a last row, after whitening."""
    covariance_change = whitener @ (model.covariance - previous.covariance)
    return np.vstack([covariance_change, model.mean - previous.mean]) @ whitener.T


def fit_em(features: Matrix, ridge: float = 0.0, **options: Any) -> EmFit:
    """Fit `features` (rows, features), which have NaN for missing values. See `fit_batches`."""
    return fit_batches(make_batches(features, compress=True), ridge, **options)


def fit_batches(
    batches: list[PatternBatch],
    ridge: float = 0.0,
    *,
    tolerance: float = 1e-3,
    max_iterations: int = 500,
    initial_model: Gaussian | None = None,
) -> EmFit:
    """Fit batches of roughly standardised features, each of which has an observed value.

    Iteration stops when an EM step changes every parameter by less than `tolerance`. Changes are whitened,
    so a variance that is still shrinking towards 0 does not count as converged. If `ridge` is 0, this can
    raise SingularCovarianceError.
    """
    feature_count = batches[0].values.shape[1] - 1
    row_count = round(sum(batch.pattern_weights.sum() for batch in batches))
    cell_count = row_count * feature_count
    # `model` is the point to evaluate next. `em_update` is the latest M-step result, before acceleration.
    model = em_update = initial_model or Gaussian(np.zeros(feature_count), np.eye(feature_count))
    history: deque[tuple[Vector, Vector]] = deque(maxlen=ANDERSON_DEPTH + 1)
    accepted_objective = accepted_log_likelihood = -np.inf
    converged, iteration_count = False, 0
    while not converged and iteration_count < max_iterations:
        iteration_count += 1
        cross_products, log_likelihood = run_e_step(model, batches)
        penalty = np.trace(model.precision) - 2 * np.log(model.whitener.diagonal()).sum()
        objective = log_likelihood - row_count * ridge / 2 * penalty
        rounding_error = min(1e-13 + 1e-16 / _compute_min_unexplained(model) ** 2, 1e-4)
        if model is not em_update and not objective >= accepted_objective - rounding_error * cell_count:
            # The extrapolation lowered the objective, which an EM step never does.
            model = em_update
            history.clear()
            continue
        accepted_objective, accepted_log_likelihood = objective, log_likelihood
        em_update = run_m_step(cross_products, ridge)
        if _compute_min_unexplained(em_update) < (0 if ridge else COLLINEARITY_TOLERANCE) + 1e-15:
            raise SingularCovarianceError(em_update.covariance)
        change = compute_whitened_change(em_update, model, model.whitener)
        converged = bool(np.abs(change).max() < max(tolerance, rounding_error))
        parameters = _flatten_parameters(em_update)
        history.append((parameters, parameters - _flatten_parameters(model)))
        model = em_update if converged else _extrapolate_anderson(history, em_update)
    return EmFit(em_update, accepted_log_likelihood, row_count, iteration_count, converged)


def _flatten_parameters(model: Gaussian) -> Vector:
    return np.append(model.covariance, model.mean)


def _compute_min_unexplained(model: Gaussian) -> float:
    """Return the smallest 1 - R^2 of a feature on the others, or 0 for an invalid covariance."""
    try:
        return 1 / float((model.precision.diagonal()[:-1] * model.covariance.diagonal()).max())
    except np.linalg.LinAlgError:
        return 0.0


def _extrapolate_anderson(history: deque[tuple[Vector, Vector]], em_update: Gaussian) -> Gaussian:
    """Combine recent EM updates so that their steps cancel, damped until the covariance is valid."""
    if len(history) < 3:
        return em_update
    updates, steps = (np.array(vectors) for vectors in zip(*history, strict=True))
    weights = np.linalg.lstsq((steps[:-1] - steps[-1]).T, -steps[-1], rcond=1e-10)[0]
    extrapolation = weights @ (updates[:-1] - updates[-1])
    feature_count = len(em_update.mean)
    for damping in (1.0, 0.5, 0.25):
        parameters = updates[-1] + damping * extrapolation
        covariance = parameters[:-feature_count].reshape(feature_count, feature_count)
        model = Gaussian(parameters[-feature_count:], covariance)
        if _compute_min_unexplained(model) > 0.1 * _compute_min_unexplained(em_update):
            return model
    return em_update
