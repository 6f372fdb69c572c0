"""A multivariate normal and its conditional distributions. Features should have similar scales."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.mvn.pattern_batches import PatternBatch, invert_blocks, make_batches
from imputers.numerics.threads import thread_map

MAX_CACHED_CELLS = 2**25
"""`ConditionalGaussian` caches conditional covariances up to this total size, and recomputes the rest."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Vector
    covariance: Matrix

    @cached_property
    def whitener(self) -> Matrix:
        """W with W @ covariance @ W.T = I. Raises LinAlgError unless the covariance is positive definite."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance))

    @cached_property
    def precision(self) -> Matrix:
        """The inverse covariance, with the extra row and column of zeros that a PatternBatch needs."""
        precision = np.zeros((len(self.mean) + 1,) * 2)
        precision[:-1, :-1] = self.whitener.T @ self.whitener
        return precision

    @cached_property
    def gradient_operator(self) -> Matrix:
        """The matrix that maps a PatternBatch's values to precision @ (row - mean)."""
        operator = self.precision.copy()
        operator[-1] = -self.mean @ operator[:-1]
        return operator

    def impute_batch(self, batch: PatternBatch, rng: Rng | None = None) -> Matrix:
        """Return the batch's values completed with conditional means, or with draws if `rng` is given."""
        gradient = batch.values @ self.gradient_operator
        if rng is not None:
            # The Newton step turns noise with covariance K[M, M] into noise with covariance inv(K[M, M]).
            gradient[:, :-1] += rng.standard_normal((len(gradient), len(self.mean))) @ self.whitener
        return batch.complete_values(batch.compute_covariances(self.precision)[0], gradient)

    def impute_rows(self, features: Matrix, rng: Rng | None = None) -> Matrix:
        """Return a copy of `features` with conditional means for NaN, or with draws if `rng` is given."""
        completed = features.copy(order="C")
        incomplete_rows = np.flatnonzero(np.isnan(features).any(axis=1))

        def write_batch(batch: PatternBatch) -> None:
            completed[incomplete_rows[batch.rows]] = self.impute_batch(batch, rng)[:, :-1]

        batches = make_batches(features[incomplete_rows])
        thread_map(write_batch, batches, parallel=rng is None and features.size > 2**18)
        return completed

    def condition_on(self, features: Matrix) -> ConditionalGaussian:
        return ConditionalGaussian(self, make_batches(features))


class ConditionalGaussian:
    """A Gaussian conditioned on some rows, in which masking a column is a low-rank update.

    Given a row's other observed cells, its features S have precision K[S, S] - K[S, M] inv(K[M, M]) K[M, S].
    """

    def __init__(self, gaussian: Gaussian, batches: list[PatternBatch]) -> None:
        self._precision = gaussian.precision
        self._batches = batches
        self._cached_covariances: list[np.ndarray | None] = []
        self.means = np.empty((sum(len(batch.rows) for batch in batches), len(gaussian.mean)))
        """The rows, completed with conditional means."""
        remaining_cells = MAX_CACHED_CELLS
        for batch in batches:
            covariances = batch.compute_covariances(self._precision)[0]
            gradient = batch.values @ gaussian.gradient_operator
            self.means[batch.rows] = batch.complete_values(covariances, gradient)[:, :-1]
            remaining_cells -= covariances.size
            self._cached_covariances.append(covariances if remaining_cells > 0 else None)
        self._gradient = (self.means - gaussian.mean) @ self._precision[:-1, :-1]

    def impute_without(self, column_features: slice) -> Matrix:
        """Return `means` as if `column_features` were missing in every row."""
        means = np.column_stack([self.means, np.zeros(len(self.means))])
        for batch, covariances in self._iterate_covariances():
            slopes, residuals = self._leave_column_out(batch, covariances, column_features)
            updates = np.einsum("skr,sr->kr", batch.expand_to_rows(slopes), residuals)
            means[batch.rows, batch.expand_to_rows(batch.missing_features)] += updates
            means[batch.rows, column_features] -= residuals.T
        return means[:, :-1]

    def sum_squared_residuals(self, column_starts: Index) -> Vector:
        """Return, per feature, the total squared error of predicting observed cells from the other columns.

        `column_starts` holds the first feature of each column.
        """
        feature_count = self.means.shape[1]
        column_ends = np.append(column_starts[1:], feature_count)
        is_scalar = column_ends - column_starts == 1
        scalars = column_starts[is_scalar]
        totals = np.zeros(feature_count)
        for batch, covariances in self._iterate_covariances():
            cross_precision = self._precision[:, scalars][batch.missing_features.T]
            slopes = covariances.transpose(2, 0, 1) @ cross_precision
            correction = np.einsum("pks,pks->sp", slopes, cross_precision)
            is_missing = (batch.missing_features[:, None] == scalars[:, None]).any(axis=0)
            precision = np.where(is_missing, np.inf, self._precision[scalars, scalars, None] - correction)
            residuals = self._gradient[batch.rows][:, scalars] / batch.expand_to_rows(precision).T
            totals[scalars] += (residuals**2).sum(axis=0)
            for start, end in zip(column_starts[~is_scalar], column_ends[~is_scalar], strict=True):
                residuals = self._leave_column_out(batch, covariances, slice(start, end))[1]
                totals[start:end] += (residuals**2).sum(axis=1)
        return totals

    def _iterate_covariances(self) -> Iterator[tuple[PatternBatch, np.ndarray]]:
        for batch, cached in zip(self._batches, self._cached_covariances, strict=True):
            yield batch, batch.compute_covariances(self._precision)[0] if cached is None else cached

    def _leave_column_out(
        self, batch: PatternBatch, covariances: np.ndarray, column_features: slice
    ) -> tuple[np.ndarray, Matrix]:
        """Return the missing cells' slopes on the column (s, k, patterns), and its residuals (s, rows)."""
        cross_precision = self._precision[column_features].take(batch.missing_features, axis=1)
        slopes = np.einsum("sjp,kjp->skp", cross_precision, covariances)
        is_observed = (batch.missing_features != column_features.start).all(axis=0)
        correction = np.einsum("skp,tkp->stp", slopes, cross_precision) * is_observed
        precision = self._precision[column_features, column_features, None] - correction
        variances = batch.expand_to_rows(invert_blocks(precision)[0] * is_observed)
        return slopes, np.einsum("str,rt->sr", variances, self._gradient[batch.rows, column_features])
