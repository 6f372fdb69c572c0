"""Multinomial logistic regression with a weak normal prior, which keeps estimates finite under separation.

The logits of K classes are B [1, x] in an orthonormal basis of contrasts, so there is no reference class.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
lazy from scipy.optimize import minimize

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks, sum_chunks

PRIOR_PRECISION = 0.2
"""For slopes per SD, or per level, of a predictor."""
NEWTON_TOLERANCE = 1e-2
"""On the squared Newton decrement: iteration stops when the next step is below 0.1 standard errors."""
MAX_NEWTON_COST = 2e7
"""Newton's method is used while rows * parameters^2 is below this, and L-BFGS above it."""
MAX_NEWTON_ROWS = 5000
LBFGS_TOLERANCE = 0.4
"""L-BFGS stops when every parameter is within about this many standard errors of the optimum."""
SAMPLE_ROWS_PER_TERM = 100
MIN_LOGIT = -40.0
"""Relative to a row's largest. The floor avoids subnormal numbers, on which arithmetic is very slow."""
MIN_PROBABILITY = np.exp(MIN_LOGIT).item()


@cache
def _make_contrasts(class_count: int) -> Matrix:
    """Return orthonormal columns that each sum to 0, of shape (classes, classes - 1)."""
    return np.linalg.eigh(np.eye(class_count) - 1 / class_count)[1][:, 1:]


def softmax(logits: Matrix) -> Matrix:
    """Convert `logits` of shape (classes, rows) to probabilities, in place."""
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def draw_classes(probabilities: Matrix, rng: Rng) -> Index:
    """Draw one class per column of `probabilities` (classes, rows), which need not be normalised."""
    cumulative = np.cumsum(probabilities, axis=0)
    return (cumulative[:-1] <= rng.random(probabilities.shape[1]) * cumulative[-1]).sum(axis=0)


def _solve_cholesky(cholesky: Matrix, gradient: Matrix) -> Matrix:
    return lapack.dpotrs(cholesky, gradient.ravel(), lower=True)[0].reshape(gradient.shape)


def _build_design(x: NDArray[np.floating]) -> Matrix:
    """Return `x` transposed and contiguous, below a row of ones."""
    design: Matrix = np.empty((x.shape[1] + 1, len(x)), x.dtype)
    design[0], design[1:] = 1, x.T
    return design


class _Chunk:
    """Rows that fit the CPU cache."""

    def __init__(self, x: NDArray[np.floating], y: Index, class_count: int, weights: Vector) -> None:
        self.x, self.weights = x, weights
        self.observed_indices = y * len(y) + np.arange(len(y))
        self.observed_weights = np.zeros((class_count, len(y)), x.dtype)
        self.observed_weights.put(self.observed_indices, weights)

    def evaluate_loss(self, coefficients: Matrix) -> tuple[float, Matrix]:
        """Return the negative log-likelihood of `coefficients` (classes, terms), and its gradient."""
        logits = coefficients[:, 1:] @ self.x.T
        logits += coefficients[:, :1]
        logits -= logits.max(axis=0)
        observed_logits = logits.take(self.observed_indices)
        odds = np.exp(np.maximum(logits, MIN_LOGIT, out=logits), out=logits)
        totals = odds.sum(axis=0)
        loss = (self.weights * (np.log(totals) - observed_logits)).sum(dtype=np.float64)
        odds *= self.weights / totals
        odds -= self.observed_weights
        return loss, np.concatenate([odds.sum(axis=1, keepdims=True), odds @ self.x], axis=1)


class _Objective:
    """The penalised negative log-likelihood, for parameters of shape (classes - 1, 1 + predictors)."""

    def __init__(self, x: NDArray[np.floating], y: Index, class_count: int, weights: Vector) -> None:
        self.x, self.weights = x, weights.astype(x.dtype)
        self.contrasts = _make_contrasts(class_count)
        self.prior_precision = np.full(x.shape[1] + 1, PRIOR_PRECISION)
        self.prior_precision[0] = 0.01
        self.chunks = [
            _Chunk(x[rows], y[rows], class_count, self.weights[rows])
            for rows in make_chunks(max(1, len(x)), MAX_NEWTON_ROWS)
        ]

    def evaluate_loss(self, parameters: Matrix) -> tuple[float, Matrix]:
        """Return the loss and its gradient."""
        coefficients = (self.contrasts @ parameters).astype(self.x.dtype)
        loss, gradient = sum_chunks(lambda chunk: chunk.evaluate_loss(coefficients), self.chunks)
        penalty = 0.5 * (self.prior_precision * parameters * parameters).sum()
        return float(penalty + loss), self.contrasts.T @ gradient + self.prior_precision * parameters

    def _compute_probabilities(self, design: Matrix, parameters: Matrix) -> Matrix:
        probabilities = softmax((self.contrasts @ parameters).astype(design.dtype) @ design)
        return np.maximum(probabilities, MIN_PROBABILITY, out=probabilities)

    def _factorise_hessian(self, design: Matrix, parameters: Matrix) -> Matrix:
        """Return the Hessian's Cholesky factor."""
        probabilities = self._compute_probabilities(design, parameters)
        term_count, row_count = design.shape
        class_count, contrast_count = self.contrasts.shape
        parameter_count = contrast_count * term_count
        weighted_design = ((probabilities * self.weights)[:, None] * design).reshape(-1, row_count)
        class_grams = (weighted_design @ design.T).reshape(class_count, -1)
        contrast_products = (self.contrasts[:, :, None] * self.contrasts[:, None, :]).reshape(class_count, -1)
        blocks = (contrast_products.T @ class_grams).reshape(contrast_count, -1, term_count, term_count)
        hessian = blocks.transpose(0, 2, 1, 3).reshape(parameter_count, parameter_count)
        expected_contrasts = self.contrasts.T @ probabilities * np.sqrt(self.weights)
        expected_terms = (expected_contrasts[:, None] * design).reshape(parameter_count, row_count)
        hessian -= expected_terms @ expected_terms.T
        hessian.flat[:: parameter_count + 1] += np.tile(self.prior_precision, contrast_count)
        return lapack.dpotrf(hessian.T, lower=True, overwrite_a=True, clean=False)[0]

    def minimise_newton(self, parameters: Matrix) -> Matrix:
        loss, gradient = self.evaluate_loss(parameters)
        design = _build_design(self.x)
        cholesky, decrement = self._factorise_hessian(design, parameters), np.inf
        for _ in range(100):
            step = _solve_cholesky(cholesky, gradient)
            # The Hessian is reused for as long as each step halves the decrement.
            if np.vdot(step, gradient) > max(decrement / 2, NEWTON_TOLERANCE):
                cholesky = self._factorise_hessian(design, parameters)
                step = _solve_cholesky(cholesky, gradient)
            decrement = float(np.vdot(step, gradient))
            if decrement < NEWTON_TOLERANCE:
                return parameters - step
            while (trial := self.evaluate_loss(parameters - step))[0] > loss and np.abs(step).max() > 1e-9:
                step /= 2
            parameters = parameters - step
            loss, gradient = trial
        return parameters

    def minimise_lbfgs(self, parameters: Matrix) -> Matrix:
        initial_evaluation = self.evaluate_loss(parameters)
        initial_gradient, whiteners = initial_evaluation[1], self._compute_whiteners(parameters)
        contrasts, step_shape = self.contrasts, whiteners.shape[:2]
        # The first step of L-BFGS has length 1, which at this scale is the Newton step.
        scale = float(np.linalg.norm(np.matvec(whiteners, contrasts @ initial_gradient))) or 1.0

        def apply_step(step: Vector) -> Matrix:
            return parameters + scale * contrasts.T @ np.vecmat(step.reshape(step_shape), whiteners)

        def evaluate_step(step: Vector) -> tuple[float, Vector]:
            loss, gradient = self.evaluate_loss(apply_step(step)) if step.any() else initial_evaluation
            return loss / scale**2, np.matvec(whiteners, contrasts @ gradient).ravel() / scale

        options = {"maxiter": 60, "gtol": LBFGS_TOLERANCE / scale, "ftol": 0.0}
        initial_step = np.zeros(step_shape).ravel()
        solution = minimize(evaluate_step, initial_step, jac=True, method="L-BFGS-B", options=options)
        return apply_step(solution.x)

    def _compute_whiteners(self, parameters: Matrix) -> Matrix:
        """Return, for each class, a preconditioner that makes its Hessian block about the identity."""
        stride = _compute_sampling_stride(self.x)
        design, class_count = _build_design(self.x[::stride]), len(self.contrasts)
        probabilities = self._compute_probabilities(design, parameters)
        row_weight = float(stride * self.weights.mean() * class_count / (class_count - 1))
        class_weights = probabilities * (1 - probabilities) * row_weight
        blocks = np.array([(design * weights) @ design.T for weights in class_weights], dtype=float)
        blocks += np.diag(self.prior_precision + 1) + 1e-5 * blocks * np.eye(len(self.prior_precision))
        return np.array([lapack.dtrtri(np.linalg.cholesky(block), lower=True)[0] for block in blocks])


def _compute_sampling_stride(x: NDArray[np.floating]) -> int:
    return max(1, len(x) // (SAMPLE_ROWS_PER_TERM * (x.shape[1] + 1)))


def fit_logistic(
    x: NDArray[np.floating], y: Index, class_count: int, weights: Vector, warm_start: Matrix | None = None
) -> Matrix:
    """Return coefficients (1 + predictors, classes), intercepts first. `warm_start` is an earlier result."""
    contrasts = _make_contrasts(class_count)
    if warm_start is None or len(warm_start) != x.shape[1] + 1:
        warm_start = _initialise_coefficients(x, y, class_count, weights)
    parameters = (warm_start @ contrasts).T
    if len(x) <= MAX_NEWTON_ROWS and len(x) * parameters.size**2 < MAX_NEWTON_COST:
        parameters = _Objective(x.astype(float), y, class_count, weights).minimise_newton(parameters)
    else:
        parameters = _Objective(x, y, class_count, weights).minimise_lbfgs(parameters)
    return (contrasts @ parameters).T


def _initialise_coefficients(x: NDArray[np.floating], y: Index, class_count: int, weights: Vector) -> Matrix:
    """Return the fit to a subsample if there are many rows, else the intercept-only fit."""
    stride = _compute_sampling_stride(x)
    if stride > 3 and len(x) > MAX_NEWTON_ROWS:
        return fit_logistic(np.asfortranarray(x[::stride]), y[::stride], class_count, weights[::stride])
    coefficients = np.zeros((x.shape[1] + 1, class_count))
    coefficients[0] = np.log(np.bincount(y, weights, class_count) + 0.5)
    return coefficients
