"""Several learners for one column, weighted by their out-of-sample accuracy.

Breiman (1996), "Stacked regressions", Machine Learning 24(1), 49-64. Out-of-sample predictions cost nothing
extra: they are leave-one-out for the ridge regression and the Gaussian processes, out-of-bag for the forest.
"""

from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.numerics.learners.gaussian_process import GaussianProcess, fit_gaussian_process
from imputers.numerics.learners.trees import (
    Forest,
    TreeParameters,
    assign_bins,
    compute_bin_edges,
    grow_forest,
)

CANDIDATE_PENALTIES = (0.01, 0.1, 1, 3, 10, 30, 100, 300, 1000)
TREE_COUNT = 50
MAX_BAG_SIZE = 5000
WEIGHT_PRIOR_ROWS = 60
"""The stacking weights are shrunk towards equality by a prior that is worth about this many rows."""
WEIGHT_SHRINKAGE = 0.25
MIXTURE_ERROR_FACTOR = 0.98
"""The mixtures' held-out errors come from one fold's members, so they overstate the full ensemble's."""


@dataclass(frozen=True, eq=False)
class StackInputs:
    """The learners' inputs for some rows. None of them depends on those rows' target values."""

    linear_predictors: Matrix
    """The predictors, imputed by a normal model."""
    nonlinear_predictors: Matrix
    """The predictors, imputed mainly by the mixtures."""
    mixture_mean: Matrix
    """The mixtures' prediction of the target."""
    mixture_variance: Vector
    """Its variance, which is large where important predictors are missing."""


@dataclass(frozen=True, eq=False)
class Stack:
    ridge_coefficients: Matrix
    """The intercepts, then the slopes."""
    forest: Forest
    bin_edges: list[Vector]
    level_coding: Matrix | None
    whitener: Matrix
    whitened_process: GaussianProcess
    augmented_process: GaussianProcess
    weights: Vector
    offset: Vector

    def predict(self, inputs: StackInputs) -> Matrix:
        ridge_predictions = (
            self.ridge_coefficients[0] + inputs.linear_predictors @ self.ridge_coefficients[1:]
        )
        codes = assign_bins(_remove_rounding_noise(inputs.nonlinear_predictors), self.bin_edges)
        forest_predictions = self.forest.predict(codes)
        if self.level_coding is not None and self.forest.class_count:
            forest_predictions = forest_predictions @ self.level_coding
        predictions = [
            ridge_predictions,
            inputs.mixture_mean,
            forest_predictions,
            self.whitened_process.predict(inputs.nonlinear_predictors @ self.whitener),
            self.augmented_process.predict(_augment_predictors(inputs, ridge_predictions, self.level_coding)),
        ]
        return self.offset + np.tensordot(self.weights, predictions, 1)


def _remove_rounding_noise(x: Matrix) -> Matrix:
    """Round `x`, so that no bin edge falls between values that differ only by floating-point error."""
    return x.round(6)


def _compute_partial_whitener(x: Matrix) -> Matrix:
    """Partly decorrelate the predictors, so that the first principal component does not dominate a kernel."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
    eigenvalues = eigenvalues.clip(0) + 0.02
    scales = eigenvalues**-0.3
    return eigenvectors * (scales / np.sqrt(np.mean(eigenvalues * scales**2))) @ eigenvectors.T


def _augment_predictors(
    inputs: StackInputs, ridge_predictions: Matrix, level_coding: Matrix | None
) -> Matrix:
    """Append a preliminary prediction, which gives a kernel the most informative direction."""
    preliminary = inputs.mixture_mean if level_coding is None else ridge_predictions
    return np.hstack([inputs.nonlinear_predictors, preliminary])


def fit_stack(inputs: StackInputs, y: Matrix, level_coding: Matrix | None, rng: Rng) -> tuple[Stack, Matrix]:
    """Return the stack for the target features `y`, and its out-of-sample predictions.

    `level_coding` (levels, features) encodes the levels of a categorical target; it is None otherwise.
    """
    ridge_coefficients, ridge_predictions = _fit_ridge(inputs.linear_predictors, y)
    forest, bin_edges, forest_predictions = _fit_forest(inputs.nonlinear_predictors, y, level_coding, rng)
    noise = 0.1 + 0.9 * inputs.mixture_variance / inputs.mixture_variance.mean()
    whitener = _compute_partial_whitener(inputs.nonlinear_predictors)
    whitened_process, whitened_predictions = fit_gaussian_process(
        inputs.nonlinear_predictors @ whitener, y, noise, rng
    )
    augmented_process, augmented_predictions = fit_gaussian_process(
        _augment_predictors(inputs, ridge_predictions, level_coding), y, noise, rng
    )
    predictions = np.array(
        [
            ridge_predictions,
            inputs.mixture_mean,
            forest_predictions,
            whitened_predictions,
            augmented_predictions,
        ]
    )

    errors = (predictions - y).reshape(len(predictions), -1)
    errors[1] *= MIXTURE_ERROR_FACTOR
    weights = compute_stacking_weights(errors, len(y))
    mean = y.mean(axis=0)
    slope = _compute_calibration_slope(np.tensordot(weights, predictions, 1) - mean, y - mean)
    weights, offset = slope * weights, (1 - slope) * mean
    stack = Stack(
        ridge_coefficients=ridge_coefficients,
        forest=forest,
        bin_edges=bin_edges,
        level_coding=level_coding,
        whitener=whitener,
        whitened_process=whitened_process,
        augmented_process=augmented_process,
        weights=weights,
        offset=offset,
    )
    return stack, offset + np.tensordot(weights, predictions, 1)


def _compute_calibration_slope(predictions: Matrix, y: Matrix) -> float:
    """Return the slope of centred `y` on `predictions`, shrunk towards 1, which corrects their dispersion."""
    slope = np.vdot(predictions, y) / (np.vdot(predictions, predictions) + 1e-12)
    return 1 + 0.7 * float(np.clip(slope - 1, -0.2, 0.2))


def _fit_forest(
    x: Matrix, y: Matrix, level_coding: Matrix | None, rng: Rng
) -> tuple[Forest, list[Vector], Matrix]:
    """Return a random forest, its bin edges and its out-of-bag predictions."""
    x = _remove_rounding_noise(x)
    bin_edges = [compute_bin_edges(column) for column in x.T]
    codes = assign_bins(x, bin_edges)
    parameters = TreeParameters(
        tree_count=TREE_COUNT,
        bag_size=min(ceil(0.6 * len(y)), MAX_BAG_SIZE),
        max_features=ceil(len(bin_edges) / 3),
        min_split_rows=5,
    )
    if level_coding is None or y.shape[1] == 1:
        forest, donors = grow_forest(codes, y[:, 0], 0, parameters, rng)
        return forest, bin_edges, forest.predict(codes, donors.compute_in_bag_mask(len(y)))
    class_codes = (2 * y @ level_coding.T - (level_coding**2).sum(axis=1)).argmax(axis=1)
    forest, donors = grow_forest(codes, class_codes, len(level_coding), parameters, rng)
    return forest, bin_edges, forest.predict(codes, donors.compute_in_bag_mask(len(y))) @ level_coding


def _fit_ridge(x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
    """Return the coefficients and leave-one-out predictions at the penalty with the least such error."""
    x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
    x = x - x_mean
    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    scores = x @ eigenvectors
    effects, squared_scores = scores.T @ (y - y_mean), scores**2
    candidates = []
    for penalty in CANDIDATE_PENALTIES:
        slopes = effects / (eigenvalues + penalty)[:, None]
        leverage_complements = 1 - 1 / len(x) - squared_scores @ (1 / (eigenvalues + penalty))
        errors = (y - y_mean - scores @ slopes) / leverage_complements[:, None]
        candidates.append((np.vdot(errors, errors), eigenvectors @ slopes, errors))
    _, slopes, errors = min(candidates, key=lambda candidate: candidate[0])
    return np.vstack([y_mean - x_mean @ slopes, slopes]), y - errors


def compute_stacking_weights(errors: Matrix, row_count: int) -> Vector:
    """Return positive weights that sum to 1, from the `errors` (learners, cells) of a few learners.

    The constrained optimum is the best feasible unconstrained optimum over all subsets of the learners.
    """
    learner_count, gram = len(errors), errors @ errors.T
    identity = np.eye(learner_count)
    error_scale = gram.diagonal().min() + 1e-9 * gram.trace() + 1e-30
    gram = gram / error_scale + WEIGHT_PRIOR_ROWS / row_count * identity
    subsets = np.array(list(product((0.0, 1.0), repeat=learner_count))[1:])
    systems = gram * subsets[:, None] * subsets[:, :, None] + identity * (1 - subsets[:, None])
    solutions = np.linalg.solve(systems, subsets[:, :, None])[:, :, 0]
    optimum = solutions[np.where((solutions >= 0).all(axis=1), solutions.sum(axis=1), 0).argmax()]
    # The shrinkage target depends on each learner's error, so a much worse learner gets little weight.
    target = gram.diagonal() ** -2.0
    return (1 - WEIGHT_SHRINKAGE) * optimum / optimum.sum() + WEIGHT_SHRINKAGE * target / target.sum()
