"""Point predictions for every missing value, in one pass and without chained equations.

In chained equations, the imputed predictors depend on the target column, so a learner's training error is
too optimistic. Here joint models (a normal and some mixtures) impute the predictors with the target masked.
The training rows then resemble the rows to be predicted, and cross-validated errors are free of leakage.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.ensemble.stacking import Stack, StackInputs, fit_stack
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.em import fit_em
from imputers.numerics.mvn.mixture import (
    MIN_PARALLEL_CELLS,
    FeatureLayout,
    MixtureEnsemble,
    PredictiveMoments,
    fit_mixtures,
)
from imputers.numerics.mvn.ridge_selection import select_ridge
from imputers.numerics.threads import thread_map

MIXTURE_WEIGHT = 0.9
"""The weight of the mixtures in imputed numeric predictors; the normal model has the remainder."""
CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class OutOfSamplePredictions:
    """A column's observed values, and the stack's predictions of them as if they were missing."""

    row_indices: Index
    target_features: slice
    x: Matrix
    """All features, imputed with the target column masked."""
    y: Matrix
    predictions: Matrix
    variance: Vector
    """The mixtures' predictive variance for each row."""


@dataclass(frozen=True, eq=False)
class Blend:
    gaussian: Gaussian
    mixtures: MixtureEnsemble
    stacks: Mapping[int, tuple[slice, Stack]]
    """Each target's features and stack, by table column."""

    def predict(self, features: Matrix) -> PredictiveMoments:
        """Return `features` completed with predictions, and the mixtures' variances in the missing cells."""
        chunks = [features[rows] for rows in make_chunks(len(features), CHUNK_ROWS)]
        means, variances = zip(*thread_map(self._predict_chunk, chunks), strict=True)
        return PredictiveMoments(np.concatenate(means), np.concatenate(variances))

    def _predict_chunk(self, features: Matrix) -> tuple[Matrix, Matrix]:
        missing_mask = np.isnan(features)
        linear, moments = self.gaussian.impute_rows(features), self.mixtures.predict(features)
        is_numeric = np.zeros(features.shape[1], dtype=bool)
        is_numeric[self.mixtures.layout.numeric_features] = True
        blended = linear + MIXTURE_WEIGHT * (moments.means - linear)
        nonlinear = np.where(missing_mask & is_numeric, blended, linear)
        completed = nonlinear.copy()

        def impute_column(target: tuple[slice, Stack]) -> None:
            target_features, stack = target
            if len(rows := np.flatnonzero(missing_mask[:, target_features.start])):
                inputs = _build_inputs(linear, nonlinear, moments, rows, target_features)
                completed[rows, target_features] = stack.predict(inputs)

        thread_map(impute_column, self.stacks.values(), parallel=features.size > MIN_PARALLEL_CELLS)
        return completed, moments.variances


def _build_inputs(
    linear: Matrix, nonlinear: Matrix, moments: PredictiveMoments, rows: Index, target_features: slice
) -> StackInputs:
    return StackInputs(
        linear_predictors=np.delete(linear[rows], target_features, axis=1),
        nonlinear_predictors=np.delete(nonlinear[rows], target_features, axis=1),
        mixture_mean=moments.means[rows, target_features],
        mixture_variance=moments.variances[rows, target_features.start],
    )


def fit_blend[T](
    features: Matrix,
    source_columns: Index,
    layout: FeatureLayout,
    target_columns: Index,
    summarise_column: Callable[[int, OutOfSamplePredictions], T],
    rng: Rng,
) -> tuple[Blend, dict[int, T], int]:
    """Fit a stack for each of `target_columns`. `source_columns` maps the features to at least 2 columns.

    Returns the blend, the result of `summarise_column` for each target, and the mixtures' training row count.
    """
    row_count, feature_count = features.shape
    if row_count > 20 * feature_count:
        # With many rows per feature, any small ridge performs as well as a cross-validated one.
        ridge = max(1 / row_count, 1e-4)
    else:
        ridge = select_ridge(features, source_columns).ridge
    gaussian = fit_em(features, ridge, tolerance=0.02, max_iterations=40).gaussian
    conditional = gaussian.condition_on(features)
    mixtures, held_out, mixture_row_count = fit_mixtures(features, conditional.means, layout, rng)
    missing_rows, missing_numeric = np.nonzero(np.isnan(features[:, layout.numeric_features]))
    missing_cells = missing_rows, layout.numeric_features[missing_numeric]
    level_codings = {span.start: level_coding for span, level_coding in layout.categorical_features}
    column_starts = [*layout.numeric_features, *level_codings]
    # One generator per column, so that a column's model does not depend on which others are incomplete.
    column_rngs = dict(zip(np.unique(source_columns).tolist(), rng.spawn(len(column_starts)), strict=True))

    def fit_column(column: int) -> tuple[tuple[slice, Stack], T]:
        target_features = slice(*source_columns.searchsorted([column, column + 1]).tolist())
        linear = conditional.impute_without(target_features)
        mixture_predictions = held_out.masked_predictions[:, column_starts.index(target_features.start)]
        nonlinear = linear.copy()
        nonlinear[missing_cells] += MIXTURE_WEIGHT * (mixture_predictions - linear[missing_cells])
        observed_rows = np.flatnonzero(~np.isnan(features[:, target_features.start]))
        inputs = _build_inputs(linear, nonlinear, held_out, observed_rows, target_features)
        y = features[observed_rows, target_features]
        stack, predictions = fit_stack(
            inputs, y, level_codings.get(target_features.start), column_rngs[column]
        )
        out_of_sample = OutOfSamplePredictions(
            observed_rows, target_features, nonlinear[observed_rows], y, predictions, inputs.mixture_variance
        )
        return (target_features, stack), summarise_column(column, out_of_sample)

    columns = target_columns.tolist()
    results = thread_map(fit_column, columns, parallel=features.size > MIN_PARALLEL_CELLS)
    stacks = {column: stack for column, (stack, _) in zip(columns, results, strict=True)}
    summaries = {column: summary for column, (_, summary) in zip(columns, results, strict=True)}
    return Blend(gaussian, mixtures, stacks), summaries, mixture_row_count
