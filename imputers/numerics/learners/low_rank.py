"""Low-rank completion by regularised iterative PCA, with the penalty selected on holdout cells.

A component with variance v is shrunk by the factor max(0, 1 - penalty / v), so the penalty also sets the
rank. Only the shorter dimension is ever squared, so long and wide matrices cost the same.
Josse & Husson (2012), "Handling missing values in exploratory multivariate data analysis methods", JSFdS 153.
"""

from dataclasses import dataclass, replace

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.column_statistics import compute_means
from imputers.numerics.mvn.pattern_batches import invert_blocks
from imputers.numerics.threads import thread_map

VALIDATION_CELLS = 40_000
HOLDOUT_FRACTION = 0.12
MIN_HOLDOUT_CELLS = 10
MAX_EXACT_DIMENSION = 150
"""Up to this shorter dimension, components come from the Gram matrix; above it, from subspace iteration."""


@dataclass(frozen=True, eq=False)
class FactorModel:
    """Each row is mean + loadings @ scores + noise, where the scores have variance 1."""

    mean: Vector
    loadings: Matrix
    noise_variance: float

    def reconstruct_rows(self, features: Matrix) -> Matrix:
        """Estimate every cell, by a ridge regression of each row's observed cells on the loadings."""
        feature_count, rank = self.loadings.shape
        reconstruction = np.empty(features.shape)
        chunk_size = max(1, 2**17 // max(feature_count, rank * rank))
        outer_products = np.einsum("pa,pb->abp", self.loadings, self.loadings) if chunk_size > rank else None

        def reconstruct_chunk(rows: slice) -> None:
            centred = features[rows] - self.mean
            observed = (~np.isnan(centred)).astype(float)
            if outer_products is None:
                grams = np.stack([(self.loadings.T * row) @ self.loadings for row in observed], axis=-1)
            else:
                grams = outer_products.reshape(rank * rank, feature_count) @ observed.T
                grams = grams.reshape(rank, rank, len(observed))
            grams += self.noise_variance * np.eye(rank)[:, :, None]
            projections = (np.fmax(centred, 0) + np.fmin(centred, 0)) @ self.loadings  # NaN counts as 0
            scores = np.einsum("abr,rb->ra", invert_blocks(grams)[0], projections)
            reconstruction[rows] = scores @ self.loadings.T + self.mean

        thread_map(reconstruct_chunk, make_chunks(len(features), chunk_size), parallel=features.size > 2**18)
        return reconstruction


class _IterativePca:
    """A centred matrix whose missing cells are repeatedly replaced by its own low-rank estimate."""

    def __init__(self, features: Matrix, max_rank: int, initial_values: Matrix | None = None) -> None:
        self.missing_cells = np.flatnonzero(np.isnan(features))
        self.mean = np.nan_to_num(compute_means(features))
        self.centred = np.subtract(features, self.mean, order="C")
        self.centred.ravel()[self.missing_cells] = (
            0.0 if initial_values is None else (initial_values - self.mean).take(self.missing_cells)
        )
        self.is_wide = features.shape[1] > len(features)
        self.tall_view = self.centred.T if self.is_wide else self.centred
        self.rank = min(max_rank, *features.shape)
        self.subspace = np.random.default_rng(0).standard_normal((min(features.shape), self.rank))

    def compute_components(self) -> tuple[Vector, Matrix]:
        """Return the leading eigenvalues and eigenvectors of the covariance along the shorter dimension."""
        matrix = self.tall_view
        if matrix.shape[1] <= MAX_EXACT_DIMENSION:
            eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
        else:
            basis = np.linalg.qr(matrix.T @ (matrix @ self.subspace))[0]
            scores = matrix @ basis
            eigenvalues, rotation = np.linalg.eigh(scores.T @ scores)
            self.subspace = eigenvectors = basis @ rotation
        return eigenvalues[::-1][: self.rank] / len(matrix), eigenvectors[:, ::-1][:, : self.rank]

    def run_iterations(self, penalty: float, tolerance: float, max_iterations: int) -> bool:
        """Iterate until the RMS change in the imputed values is within `tolerance`; return whether it is."""
        cells, mean_weights = self.centred.ravel(), np.full(len(self.centred), 1 / len(self.centred))
        step, estimate = np.zeros(len(self.missing_cells)), np.empty_like(self.tall_view)
        for _ in range(max_iterations):
            mean_shift = mean_weights @ self.centred
            self.centred -= mean_shift
            self.mean += mean_shift
            variances, axes = self.compute_components()
            is_retained = variances > penalty
            axes, shrinkage = axes[:, is_retained], 1 - penalty / variances[is_retained]
            np.matmul(self.tall_view @ axes, (axes * shrinkage).T, out=estimate)
            imputed_values = cells.take(self.missing_cells)
            change = (estimate.T if self.is_wide else estimate).take(self.missing_cells) - imputed_values
            if change @ change <= tolerance**2 * len(change):
                return True
            step = change + 0.6 * step * (change @ step > 0)  # momentum, reset after an overshoot
            cells[self.missing_cells] = imputed_values + step
        return False

    def build_model(self, penalty: float) -> FactorModel:
        variances, axes = self.compute_components()
        is_retained = variances > penalty
        axes, variances = axes[:, is_retained], variances[is_retained]
        if self.is_wide:
            axes = self.tall_view @ axes / np.sqrt(variances * len(self.tall_view))
        return FactorModel(self.mean.copy(), axes * np.sqrt(variances - penalty), penalty)


@dataclass(frozen=True, eq=False)
class LowRankFit:
    model: FactorModel
    errors: Vector
    """Per feature, the sum of squared errors in the holdout cells; 0 with fewer than MIN_HOLDOUT_CELLS."""
    baseline_errors: Vector
    """The same for mean imputation."""
    converged: bool = True


def fit_low_rank(
    features: Matrix, source_columns: Index, max_rank: int, penalty: float | None = None
) -> LowRankFit:
    """Fit a factor model to incomplete `features`. `source_columns` gives each feature's column."""
    pilot = _select_penalty(features, source_columns, max_rank)
    covers_all_features = len(pilot.model.mean) == features.shape[1]
    initial_values = pilot.model.reconstruct_rows(features) if covers_all_features else None
    pca = _IterativePca(features, max_rank, initial_values)
    penalty = penalty or pilot.model.noise_variance
    converged = pca.run_iterations(penalty, tolerance=2e-3, max_iterations=200)
    return replace(pilot, model=pca.build_model(penalty), converged=converged)


def _select_penalty(features: Matrix, source_columns: Index, max_rank: int) -> LowRankFit:
    """Mask some cells of a sample, and lower the penalty until their error stops decreasing."""
    rng = np.random.default_rng(0)
    sample, column_codes = features, np.unique(source_columns, return_inverse=True)[1]
    is_sampled = np.ones(len(source_columns), dtype=bool)
    fraction = max(VALIDATION_CELLS / features.size, 10 * min(features.shape) / max(features.shape))
    if fraction < 1 and len(features) >= features.shape[1]:
        sample = features[rng.random(len(features)) < fraction]
    elif fraction < 1:
        is_sampled = (rng.random(column_codes[-1] + 1) < fraction)[column_codes]
        sample = features[:, is_sampled]
        column_codes = np.unique(column_codes[is_sampled], return_inverse=True)[1]
    # A small matrix gets several disjoint holdouts, or sampling noise would determine the penalty.
    holdout_count = np.clip(15_000 // sample.size, 1, 5)
    cell_holdouts = rng.random((len(sample), column_codes[-1] + 1))[:, column_codes] // HOLDOUT_FRACTION
    holdout_masks = [(cell_holdouts == holdout) & ~np.isnan(sample) for holdout in range(holdout_count)]
    solvers = [_IterativePca(np.where(mask, np.nan, sample), max_rank) for mask in holdout_masks]

    def compute_holdout_errors() -> Vector:
        errors = np.zeros(len(source_columns))
        for solver, mask in zip(solvers, holdout_masks, strict=True):
            errors[is_sampled] += (np.where(mask, solver.centred + solver.mean - sample, 0.0) ** 2).sum(
                axis=0
            )
        return errors

    penalty = max(float(solvers[0].compute_components()[0][0]), 1e-3) * 2
    best_errors = baseline_errors = compute_holdout_errors()
    best_model, increase_count = solvers[0].build_model(penalty), 0
    while increase_count < 2 and (penalty := penalty / 1.8) > 1e-4:
        for solver in solvers:
            solver.run_iterations(penalty, tolerance=4e-3, max_iterations=30)
        errors = compute_holdout_errors()
        if errors.sum() < best_errors.sum():
            best_model, best_errors, increase_count = solvers[0].build_model(penalty), errors, 0
        elif errors.sum() > 1.002 * best_errors.sum():
            increase_count += 1
    is_scored = is_sampled.copy()
    is_scored[is_sampled] = np.sum(holdout_masks, axis=(0, 1)) >= MIN_HOLDOUT_CELLS
    return LowRankFit(best_model, best_errors * is_scored, baseline_errors * is_scored)
