"""Scores a method's imputations of holdout cells against their true values."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from imputers.analysis.holdout.masking import MAX_REPEATS, Holdout
from imputers.arrays import Index, Matrix, Vector
from imputers.engine.api import run
from imputers.errors import ImputationError
from imputers.events import Progress
from imputers.numerics.column_statistics import compute_means, compute_modes
from imputers.numerics.sampling import sample_indices
from imputers.numerics.weighted_statistics import compute_correlations, compute_variance
from imputers.recipe import Recipe

DRAW_COUNT = 9
"""The range of nine draws is an 80% prediction interval."""
MAX_CORRELATED_COLUMNS = 60


@dataclass(frozen=True, eq=False)
class Score:
    """A score and its influence function by row or cluster, for standard errors by the delta method."""

    value: float
    influence: Vector
    metrics: dict[str, float | str] = field(default_factory=dict)
    by_column: dict[str, float] = field(default_factory=dict)

    @property
    def std_error(self) -> float:
        return float(np.linalg.norm(self.influence))

    def compute_paired_std_error(self, other: Score) -> float:
        """Return the standard error of the difference from a score on the same rows."""
        return float(np.linalg.norm(self.influence - other.influence))


@dataclass(frozen=True, eq=False)
class HoldoutPredictions:
    """One method's imputations of the holdout cells."""

    holdout: Holdout
    imputed_values: Matrix
    """Shape (m, holdout cells)."""
    unimputed_fraction: float
    """The fraction that the method left missing. Those cells hold the column's mean or mode."""

    @classmethod
    def from_recipe(cls, holdout: Holdout, recipe: Recipe, m: int, progress: Progress | None = None) -> Self:
        imputed_values, unimputed_count = np.empty((m, len(holdout.rows))), 0
        repeat_indices = np.unique(holdout.repeat_indices).tolist()
        for position, repeat_index in enumerate(repeat_indices):
            if progress:
                progress(position / len(repeat_indices), f"repeat {position + 1} of {len(repeat_indices)}")
            table, cell_indices = holdout.mask_repeat(repeat_index)
            rows, columns = holdout.rows[cell_indices], holdout.columns[cell_indices]
            repeat_recipe = recipe.replace(
                m=m, seed=recipe.seed + repeat_index, columns={}, rules=(), shifts={}, absent_rows="ignore"
            )
            result = run(table, repeat_recipe)
            if result.source_rows is not None or np.isin(columns, result.dropped_columns).any():
                raise ImputationError(
                    "It drops or repeats rows or columns, so it has no imputed values to score."
                )
            predictions = result.imputed_values[:, result.missing_index.locate_cells(rows, columns)]
            is_unimputed = np.isnan(predictions)
            if is_unimputed.all():
                raise ImputationError(
                    "It left the holdout cells missing, so it has no imputed values to score."
                )
            if is_unimputed.any():
                baseline_values = np.where(
                    table.schema.is_categorical, compute_modes(table.values)[0], compute_means(table.values)
                )
                predictions = np.where(is_unimputed, baseline_values[columns], predictions)
                unimputed_count += is_unimputed[0].sum()
            imputed_values[:, cell_indices] = predictions
        return cls(holdout, imputed_values, unimputed_count / len(holdout.rows))

    def complete_draws(self, recipe: Recipe, progress: Progress | None = None) -> Self:
        """Return these draws and further, independent ones, `DRAW_COUNT` in all."""
        remaining = self.from_recipe(
            self.holdout,
            recipe.replace(seed=recipe.seed + MAX_REPEATS),
            DRAW_COUNT - len(self.imputed_values),
            progress,
        )
        return replace(self, imputed_values=np.vstack([self.imputed_values, remaining.imputed_values]))

    def compute_squared_errors(self) -> Vector:
        """Return the squared errors of the first imputed dataset; for a category, 1 if the level is wrong."""
        return self._compute_distances(self.imputed_values[0], self.holdout.true_values) ** 2

    def compute_rmse(self) -> Score:
        """Return the RMSE over the column's SD; for a category, the error rate over that of the mode."""
        return self._aggregate_losses(self.compute_squared_errors(), is_probabilistic=False)

    def compute_crps(self) -> Score:
        """Return the CRPS, or the Brier score, relative to that of sampling the column's observed values.

        Both are E|X - y| - E|X - X'| / 2 (Gneiting & Raftery 2007), the second with distance 1 between any
        two levels. Pairs of distinct draws make it unbiased for few draws (Ferro 2014).
        """
        draws, m = self.imputed_values, len(self.imputed_values)
        losses = self._compute_distances(draws, self.holdout.true_values).mean(axis=0)
        for lag in range(1, m):
            losses -= self._compute_distances(draws[lag:], draws[:-lag]).sum(axis=0) / (m * (m - 1))
        return self._aggregate_losses(losses, is_probabilistic=True)

    def _compute_distances(self, left: Matrix, right: Matrix) -> Matrix:
        is_categorical = self.holdout.table.schema.is_categorical[self.holdout.columns]
        return np.where(is_categorical, left != right, np.abs(left - right))

    def _iterate_columns(self) -> Iterator[tuple[int, Index, float]]:
        """Yield each column, the indices of its holdout cells, and its fraction of the missing values."""
        holdout = self.holdout
        columns = np.unique(holdout.columns)
        weights = holdout.missing_counts[columns] / holdout.missing_counts[columns].sum()
        for column, weight in zip(columns.tolist(), weights, strict=True):
            yield column, np.flatnonzero(holdout.columns == column), weight

    def _aggregate_losses(self, losses: Vector, *, is_probabilistic: bool) -> Score:
        table, total, by_column = self.holdout.table, 0.0, {}
        cell_influence = np.empty(len(losses))
        for column, cell_indices, weight in self._iterate_columns():
            is_categorical = bool(table.schema.is_categorical[column])
            baseline_loss = _compute_baseline_loss(table.values[:, column], is_categorical, is_probabilistic)
            relative_losses = losses[cell_indices] / baseline_loss
            column_score, derivative = float(relative_losses.mean()), 1.0
            if not (is_probabilistic or is_categorical) and column_score > 0:
                column_score, derivative = column_score**0.5, 0.5 / column_score**0.5
            deviations = relative_losses - relative_losses.mean()
            cell_influence[cell_indices] = weight * derivative * deviations / len(cell_indices)
            total += weight * column_score
            by_column[table.schema.names[column]] = column_score
        metrics: dict[str, float | str] = dict(self._compute_fidelity()) if is_probabilistic else {}
        metrics["unfilled"] = self.unimputed_fraction
        unit_influence = np.bincount(
            self.holdout.row_units[self.holdout.rows], cell_influence, table.shape[0]
        ).astype(np.float64)
        return Score(float(total), unit_influence, metrics, by_column)

    def _compute_fidelity(self) -> dict[str, float]:
        """Return the variance and correlations relative to the true values', and the interval coverage."""
        table = self.holdout.table
        ordinal_columns = table.schema.get_ordinal_columns()
        correlated_columns = ordinal_columns[sample_indices(len(ordinal_columns), MAX_CORRELATED_COLUMNS)]
        # Each metric accumulates a numerator and a denominator.
        totals = {name: np.zeros(2) for name in ("variance_kept", "correlations_kept", "coverage")}
        for column, cell_indices, weight in self._iterate_columns():
            draws, true_values = self.imputed_values[:, cell_indices], self.holdout.true_values[cell_indices]
            is_categorical = bool(table.schema.is_categorical[column])
            variances = np.array([compute_variance(x, is_categorical) for x in (draws.ravel(), true_values)])
            column_variance = compute_variance(table.values[:, column], is_categorical)
            totals["variance_kept"] += weight * variances / column_variance
            if column not in ordinal_columns:
                continue
            other_columns = correlated_columns[correlated_columns != column]
            totals["correlations_kept"] += weight * self._project_correlations(
                column, cell_indices, other_columns
            )
            if not is_categorical and len(draws) in (1, DRAW_COUNT):
                totals["coverage"] += weight * np.array([_compute_coverage(draws, true_values).mean(), 1])
        return {
            name: float(numerator / denominator) if denominator > 0 else np.nan
            for name, (numerator, denominator) in totals.items()
        }

    def _project_correlations(self, column: int, cell_indices: Index, other_columns: Index) -> Vector:
        """Return how strongly the imputed values, and then the true values, correlate with `other_columns`.

        Both are projected on the column's significant correlations, or the sampling noise of the few holdout
        cells would count as a loss.
        """
        holdout, values = self.holdout, self.holdout.table.values
        reference = np.nan_to_num(compute_correlations(values[:, [column]], values[:, other_columns])[0])
        reference[reference**2 * np.count_nonzero(~np.isnan(values[:, column])) < 9] = 0
        row_values = values[np.ix_(holdout.rows[cell_indices], other_columns)]
        row_cell_indices = holdout.locate_row_cells(cell_indices, other_columns)

        def compute_projection(cell_values: Vector) -> float:
            if np.ptp(cell_values[cell_indices]) < 0.05 * np.ptp(holdout.true_values[cell_indices]):
                return 0.0  # a constant, which differs slightly between repeats
            completed_rows = np.where(row_cell_indices < 0, row_values, cell_values[row_cell_indices])
            correlations = compute_correlations(cell_values[cell_indices, None], completed_rows)[0]
            return float(np.nan_to_num(correlations) @ reference)

        imputed_projection = np.mean([compute_projection(draw) for draw in self.imputed_values])
        return np.array([imputed_projection, compute_projection(holdout.true_values)])


def _compute_baseline_loss(column_values: Vector, is_categorical: bool, is_probabilistic: bool) -> float:
    """Return the loss of predicting the mean or mode or, if `is_probabilistic`, of sampling the column."""
    values = np.sort(column_values[~np.isnan(column_values)])
    if not is_probabilistic:
        if is_categorical:
            return 1 - np.bincount(values.astype(np.intp)).max() / len(values)
        return compute_variance(values, is_categorical=False)
    if is_categorical:
        return compute_variance(values, is_categorical=True) / 2
    cdf = np.arange(1, len(values)) / len(values)
    return float(np.diff(values) @ (cdf * (1 - cdf)))


def _compute_coverage(draws: Matrix, true_values: Vector) -> Vector:
    """Return the probability that each true value is inside its draws' range, with ties broken at random."""
    draws = np.broadcast_to(draws, (DRAW_COUNT, len(true_values)))
    extreme_counts = (draws >= true_values).all(axis=0).astype(float) + (draws <= true_values).all(axis=0)
    return 1 - extreme_counts / (1 + (draws == true_values).sum(axis=0))
