"""The closest values for a series: the conditional mean in both directions of time, and a correction.

The correction is a random forest. It is fitted to the linear model's errors on observed cells that are
masked in runs as long as the real ones, and it is shrunk by its cross-validated slope.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.numerics.learners.trees import (
    Forest,
    TreeParameters,
    assign_bins,
    compute_bin_edges,
    grow_forest,
)
from imputers.numerics.series.grid import SeriesGrid, find_adjacent_observed, interpolate_columns
from imputers.numerics.series.model import (
    SeriesParameters,
    SeriesProblem,
    SeriesSpec,
    SeriesState,
)
from imputers.numerics.series.smoother import Smoother
from imputers.numerics.series.volatility import estimate_volatility

MAX_TWO_WAY_POSITIONS = 20_000
"""In a longer series the two directions give almost the same model."""
AVERAGED_CELL_COUNT = 4000
MAX_FIT_COUNT = 5
"""The fit of a short series depends on the cells that were drawn for it, so several fits are averaged."""
MAX_MASK_COUNT = 12
MAX_EXAMPLE_COUNT = 20_000
MIN_EXAMPLE_COUNT = 1000
FOLD_COUNT = 3
FOLD_SEGMENT_COUNT = 30
RELATED_COLUMN_COUNT = 3


@dataclass(frozen=True, eq=False)
class _Correction:
    bin_edges: list[Vector]
    forests: list[Forest]
    slope: float

    def predict(self, features: Matrix) -> Vector:
        codes = assign_bins(features, self.bin_edges)
        return self.slope * np.mean([forest.predict(codes)[:, 0] for forest in self.forests], axis=0)


@dataclass(frozen=True, eq=False)
class SeriesPredictor:
    spec: SeriesSpec
    forward_parameters: tuple[SeriesParameters, ...]
    backward_parameters: tuple[SeriesParameters, ...]
    related_columns: Index
    correction: _Correction | None

    @classmethod
    def fit(
        cls, problem: SeriesProblem, state: SeriesState, rng: Rng, *, is_nonlinear: bool
    ) -> SeriesPredictor:
        """`state` is the forward model after its burn-in."""
        fit_count = int(np.clip(AVERAGED_CELL_COUNT // max(problem.missing_mask.size, 1), 1, MAX_FIT_COUNT))
        forward, backward = [state.parameters, *_iterate_fits(problem, state, fit_count - 1, rng)], []
        if len(problem.grid) <= MAX_TWO_WAY_POSITIONS:
            reversed_problem = SeriesProblem(problem.spec, problem.rows, is_reversed=True)
            start = replace(
                state,
                regressors=replace(state.regressors, values=np.asfortranarray(state.regressors.values[::-1])),
            )
            start = reversed_problem.run_iterations(start, 1, rng, draws=False)
            backward = [start.parameters, *_iterate_fits(reversed_problem, start, fit_count - 1, rng)]
        related_columns = _rank_related_columns(state.regressors.values)
        correction = _fit_correction(problem, state, related_columns, rng) if is_nonlinear else None
        return cls(problem.spec, tuple(forward), tuple(backward), related_columns, correction)

    def predict(self, problem: SeriesProblem) -> Matrix:
        states = [problem.impute_series(parameters, None, None) for parameters in self.forward_parameters]
        forward, mask, paths = states[0], problem.missing_mask, [state.regressors.values for state in states]
        if self.backward_parameters:
            backward = SeriesProblem(self.spec, problem.rows, is_reversed=True)
            paths += [
                backward.impute_series(parameters, None, None).regressors.values[::-1]
                for parameters in self.backward_parameters
            ]
        means = np.mean(paths, axis=0)
        if self.correction and mask.any():
            features = _build_features(
                forward.regressors.values, mask, mask, problem.grid, self.related_columns
            )
            means.T[mask.T] += self.correction.predict(features)
        return problem.restore_rows(forward, means)


def _iterate_fits(
    problem: SeriesProblem, state: SeriesState, count: int, rng: Rng
) -> Iterator[SeriesParameters]:
    """Yield the parameters of `count` more iterations of stochastic EM."""
    for _ in range(count):
        state = problem.run_iterations(
            problem.impute_series(state.parameters, state, rng), 1, rng, draws=False
        )
        yield state.parameters


def _rank_related_columns(values: Matrix) -> Index:
    strengths = np.abs(values.T @ values)
    np.fill_diagonal(strengths, -1)
    return np.argsort(-strengths, axis=1, kind="stable")[:, : min(RELATED_COLUMN_COUNT, len(strengths) - 1)]


def _fit_correction(
    problem: SeriesProblem, state: SeriesState, related_columns: Index, rng: Rng
) -> _Correction | None:
    missing_mask, regressors = problem.missing_mask, state.regressors
    feature_parts: list[Matrix] = []
    error_parts: list[Vector] = []
    position_parts: list[Index] = []
    while len(error_parts) < MAX_MASK_COUNT and sum(map(len, error_parts)) < MAX_EXAMPLE_COUNT:
        # A shifted copy of the real mask has its run lengths and its overlap between columns.
        held_out = np.roll(missing_mask, rng.integers(len(missing_mask)), axis=0) & ~missing_mask
        if held_out.sum() * MAX_MASK_COUNT < MIN_EXAMPLE_COUNT:
            return None
        mask = held_out | missing_mask
        smoother = Smoother(problem.spec.equations, mask, problem.history, problem.future)
        initial_values = interpolate_columns(np.where(mask, np.nan, regressors.values), problem.grid)
        start = replace(regressors, values=initial_values)
        means = smoother.impute_cells(start, state.parameters.fits, None)
        feature_parts.append(_build_features(means, mask, held_out, problem.grid, related_columns))
        error_parts.append((regressors.values - means).T[held_out.T])
        position_parts.append(np.nonzero(held_out.T)[1])
    stride = -(-sum(map(len, error_parts)) // (2 * MAX_EXAMPLE_COUNT))
    features, errors = np.concatenate(feature_parts)[::stride], np.concatenate(error_parts)[::stride]
    positions = np.concatenate(position_parts)[::stride]

    # Folds are stretches of time, because masks overlap and neighbouring errors are alike.
    folds = positions * FOLD_SEGMENT_COUNT // len(missing_mask) % FOLD_COUNT
    if len(np.unique(folds)) < FOLD_COUNT:
        return None
    bin_edges = [compute_bin_edges(feature) for feature in features.T]
    codes = assign_bins(features, bin_edges)
    parameters = TreeParameters(
        tree_count=40, bag_size=len(errors) // 3, max_features=len(codes) // 3, min_leaf_rows=3
    )
    forests, predictions = [], np.empty(len(errors))
    for fold in range(FOLD_COUNT):
        forests.append(grow_forest(codes[:, folds != fold], errors[folds != fold], 0, parameters, rng)[0])
        predictions[folds == fold] = forests[-1].predict(codes[:, folds == fold])[:, 0]
    slope = float(np.clip(predictions @ errors / (predictions @ predictions + 1e-300), 0, 1))
    return _Correction(bin_edges, forests, slope) if slope else None


def _build_features(
    means: Matrix, missing_mask: Mask, cell_mask: Mask, grid: SeriesGrid, related_columns: Index
) -> Matrix:
    """Describe each cell of `cell_mask`, column by column, by its run and the values around its mean."""
    interpolated = interpolate_columns(np.where(missing_mask, np.nan, means), grid)
    parts = []
    for column, (series, is_missing) in enumerate(zip(means.T, missing_mask.T, strict=True)):
        cells = np.flatnonzero(cell_mask[:, column])
        left, right = (ends[cells] for ends in find_adjacent_observed(~is_missing, grid.history, grid.future))
        mean, changes = series[cells], np.diff(series, prepend=series[0])
        volatility = estimate_volatility(changes**2, ~is_missing)
        features = [
            mean,
            mean - interpolated[cells, column],
            cells - left,
            right - cells,
            right - left,
            volatility[cells],
        ]
        features += [np.full(len(cells), column), series[right] - series[left]]
        for ends, direction in ((left, -1), (right, 1)):
            features += [series[ends], series[ends] - mean]
            features += [series.take(ends + direction * lag, mode="clip") - series[ends] for lag in (1, 3, 9)]
        for other in related_columns[column]:
            others = means[:, other]
            features += [
                others[cells] - mean,
                others[cells] - (others[left] + others[right]) / 2,
                missing_mask[cells, other],
            ]
        parts.append(np.column_stack(features))
    return np.concatenate(parts)
