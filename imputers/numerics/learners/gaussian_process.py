"""Gaussian-process regression with a Matérn 3/2 kernel and a learned length scale for each predictor.

Rasmussen & Williams (2006), *Gaussian Processes for Machine Learning*, chapter 5. The length scales maximise
the marginal likelihood of small random batches. Many rows are partitioned into regions, each with its own
exact solution, so the cost is linear in the number of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.distances import compute_distances

BATCH_ROWS = 128
MAX_STEPS = 20
LEARNING_RATE = 0.4
SCALE_PRIOR_PRECISION = 2.0
"""The prior precision of each log length scale about the common value."""
JITTER = 1e-6
MAX_UNPARTITIONED_ROWS = 1000
MAX_REGION_ROWS = 500
CHUNK_CELLS = 2**16


def _compute_matern(x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
    """Return (1 + r) exp(-r) and exp(-r), for the distances r between the rows of `x` and `y`."""
    kernel = compute_distances(x, y)
    decay = np.negative(kernel)
    np.exp(decay, out=decay)
    kernel += 1
    kernel *= decay
    return kernel, decay


def _compute_inverse_cholesky(kernel: Matrix, noise: Vector) -> Matrix:
    """Return L with L' L = inv(kernel + diag(noise)). Overwrites `kernel`."""
    kernel.flat[:: len(kernel) + 1] *= 1 + JITTER + noise
    cholesky = lapack.dpotrf(kernel.T, lower=True, overwrite_a=True)[0]
    return lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]


def _fit_hyperparameters(x: Matrix, y: Matrix, noise: Vector, rng: Rng) -> tuple[Vector, float]:
    """Fit inverse length scales and the noise-to-signal ratio by Adam, on the profile likelihood."""
    row_count, predictor_count = x.shape
    batch_size, step_count = min(row_count, BATCH_ROWS), min(MAX_STEPS, 4 + 2 * predictor_count)
    # Each predictor's relative scale, then the common scale, then the noise ratio.
    log_parameters = np.append(np.zeros(predictor_count), [-np.log(predictor_count) / 2, -1.5])
    first_moment, second_moment = np.zeros((2, predictor_count + 2))
    for step in range(1, step_count + 1):
        rows = rng.permutation(row_count)[:batch_size]
        points = x[rows] * np.exp(log_parameters[:-2] + log_parameters[-2])
        nugget = np.exp(log_parameters[-1]) * noise[rows]
        kernel, decay = _compute_matern(points, points)
        whitener = _compute_inverse_cholesky(kernel, nugget)
        whitened = whitener @ y[rows]
        weights = whitener.T @ whitened
        signal_precision = batch_size / (np.vdot(whitened, whitened) + 1e-12)
        kernel_gradient = weights @ (weights.T * signal_precision) - whitener.T @ whitener
        decay *= kernel_gradient
        scale_gradient = np.einsum("ij,ij->j", points, decay @ points) - decay.sum(axis=1) @ (points * points)
        prior_gradient = SCALE_PRIOR_PRECISION * batch_size / row_count * log_parameters[:-2]
        noise_gradient = kernel_gradient.diagonal() @ nugget / 2
        gradient = np.append(scale_gradient - prior_gradient, [scale_gradient.sum(), noise_gradient])

        first_moment = (first_moment + gradient) / 2
        second_moment = 0.8 * second_moment + 0.2 * gradient**2
        learning_rate = LEARNING_RATE * (1 - 0.7 * step / step_count)
        update = learning_rate * first_moment / (np.sqrt(second_moment / (1 - 0.8**step)) + 0.1)
        update[-1] *= 2
        log_parameters += update
    return np.exp(log_parameters[:-2] + log_parameters[-2]), float(np.exp(log_parameters[-1]))


@dataclass(frozen=True, eq=False)
class _Region:
    training_points: Matrix
    weights: Matrix
    mean: Vector

    def predict(self, points: Matrix) -> Matrix:
        deviations = np.empty((len(points), len(self.mean)))
        for rows in make_chunks(len(points), max(1, CHUNK_CELLS // len(self.training_points))):
            deviations[rows] = _compute_matern(points[rows], self.training_points)[0] @ self.weights
        return deviations + self.mean


@dataclass(frozen=True, eq=False)
class _Split:
    direction: Vector
    threshold: float
    left: _Split | _Region
    right: _Split | _Region

    def predict(self, points: Matrix) -> Matrix:
        is_right = points @ self.direction > self.threshold
        left_predictions = self.left.predict(points[~is_right])
        predictions = np.empty((len(points), left_predictions.shape[1]))
        predictions[~is_right] = left_predictions
        predictions[is_right] = self.right.predict(points[is_right])
        return predictions


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    inverse_length_scales: Vector
    root: _Split | _Region

    def predict(self, x: Matrix) -> Matrix:
        return self.root.predict(x * self.inverse_length_scales)


def fit_gaussian_process(x: Matrix, y: Matrix, noise: Vector, rng: Rng) -> tuple[GaussianProcess, Matrix]:
    """Return the process for `y` (rows, outputs), and its leave-one-out predictions.

    `noise` holds each row's relative noise variance, with a mean of about 1.
    """
    inverse_length_scales, noise_ratio = _fit_hyperparameters(x, y - y.mean(axis=0), noise, rng)
    scaled_x, loo_predictions = x * inverse_length_scales, np.empty(y.shape)
    max_rows = MAX_UNPARTITIONED_ROWS if len(x) <= MAX_UNPARTITIONED_ROWS else MAX_REGION_ROWS

    def fit_node(rows: Index) -> _Split | _Region:
        points = scaled_x[rows]
        if len(rows) > max_rows:
            centred = points - points.mean(axis=0)
            direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
            projections = points @ direction
            order, half = np.argsort(projections, kind="stable"), len(rows) // 2
            # Offset from the median, so that rounding cannot decide the side of rows that are tied there.
            threshold = float(projections[order[half - 1 : half + 1]].mean()) + 1e-7
            return _Split(direction, threshold, fit_node(rows[order[:half]]), fit_node(rows[order[half:]]))
        mean = y[rows].mean(axis=0)
        whitener = _compute_inverse_cholesky(_compute_matern(points, points)[0], noise_ratio * noise[rows])
        weights = whitener.T @ (whitener @ (y[rows] - mean))
        loo_predictions[rows] = y[rows] - weights / np.einsum("ij,ij->j", whitener, whitener)[:, None]
        return _Region(points, weights, mean)

    return GaussianProcess(inverse_length_scales, fit_node(rng.permutation(len(x)))), loo_predictions
