"""Support-vector machines with a Gaussian kernel, approximated from a few landmark rows.

Williams & Seeger (2001), "Using the Nyström method to speed up kernel machines", NIPS 13, 682-688.
The loss is a score's squared distance from an interval: the epsilon tube around a numeric target, or the
correct side of a class's margin. Majorisation turns this into repeated least squares with one matrix, which
all classes and all penalties share. Groenen, Nalbantov & Bioch (2008), "SVM-Maj", Advances in Data Analysis
and Classification 2(1), 17-43.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.distances import compute_squared_distances

CANDIDATE_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
JITTER = 1e-6
ITERATION_COUNT = 12
CHUNK_ROWS = 512


def _compute_rbf_kernel(x: Matrix, y: Matrix) -> Matrix:
    """Return exp(-squared distance) between the rows of `x` and `y`."""
    kernel = compute_squared_distances(x, y)
    return np.exp(np.negative(kernel, out=kernel), out=kernel)


@dataclass(frozen=True, eq=False)
class SupportVectorMachine:
    input_scale: float
    landmarks: Matrix
    weights: Matrix
    intercepts: Vector

    def predict_scores(self, x: Matrix) -> Matrix:
        """Return predictions (rows, 1), or signed distances from the decision boundaries (rows, classes)."""
        scores = np.empty((len(x), len(self.intercepts)))
        for rows in make_chunks(len(x), CHUNK_ROWS):
            scores[rows] = _compute_rbf_kernel(self.input_scale * x[rows], self.landmarks) @ self.weights
        return scores + self.intercepts


def fit_svm(
    x: Matrix,
    y: Vector,
    class_count: int,
    landmark_rows: Index,
    *,
    bandwidth: float,
    epsilon: float,
    penalty: float | None,
) -> SupportVectorMachine:
    """Fit a regression if `class_count` is 0, else one-versus-rest classifiers of the class codes `y`.

    The kernel falls to 1/e at `bandwidth` times the RMS distance between rows. `epsilon` is in SDs of `y`.
    If `penalty` is None, it is selected by generalised cross-validation.
    """
    if class_count:
        targets = np.where(y[:, None] == np.arange(class_count), 1.0, -1.0)
        lower, upper = np.where(targets > 0, 1.0, -np.inf), np.where(targets > 0, np.inf, -1.0)
    else:
        targets = y[:, None]
        lower, upper = targets - epsilon * y.std(), targets + epsilon * y.std()
    input_scale = 1 / (bandwidth * np.sqrt(2 * x.var(axis=0).sum()) or 1.0)
    landmarks = input_scale * x[landmark_rows]
    features = _compute_rbf_kernel(input_scale * x, landmarks)
    feature_means = features.mean(axis=0)
    features -= feature_means
    # The generalised eigenvectors diagonalise both the loss and the penalty.
    penalty_matrix = _compute_rbf_kernel(landmarks, landmarks) + JITTER * np.eye(len(landmarks))
    eigenvalues, eigenvectors = eigh(features.T @ features, penalty_matrix)
    if penalty is None:
        penalty = _select_penalty(eigenvalues, eigenvectors.T @ (features.T @ targets), targets)

    inverse = eigenvectors / (eigenvalues + penalty) @ eigenvectors.T
    previous_scores = targets
    for iteration in range(ITERATION_COUNT):
        weights, intercepts = inverse @ (features.T @ targets), targets.mean(axis=0)
        scores = features @ weights + intercepts
        momentum = iteration / (iteration + 3) * (scores - previous_scores)
        targets, previous_scores = np.clip(scores + momentum, lower, upper), scores
    return SupportVectorMachine(input_scale, landmarks, weights, intercepts - feature_means @ weights)


def _select_penalty(eigenvalues: Vector, effects: Matrix, targets: Matrix) -> float:
    """Select the least-squares penalty by generalised cross-validation.

    Each degree of freedom counts 1.4 times, to offset GCV's overfitting: Kim & Gu (2004), JRSS B 66(2).
    """
    penalties = np.array(CANDIDATE_PENALTIES)[:, None]
    explained = (eigenvalues + 2 * penalties) / (eigenvalues + penalties) ** 2 @ (effects**2).sum(axis=1)
    rss = len(targets) * targets.var(axis=0).sum() - explained
    residual_df = len(targets) - 1 - 1.4 * (eigenvalues / (eigenvalues + penalties)).sum(axis=1)
    return CANDIDATE_PENALTIES[np.argmin(rss / np.maximum(residual_df, 1e-9) ** 2)]
