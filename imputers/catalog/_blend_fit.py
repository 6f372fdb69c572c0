"""The fit that `blend` and `blend_draws` share, its limits, and the columns that it cannot model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from imputers.arrays import Index, Matrix
from imputers.catalog._joint_normal import record_unpredictable_columns
from imputers.catalog._supervised import check_feature_count, record_merged_levels
from imputers.encoding import Encoding
from imputers.events.fallbacks import NoPredictorFallback, SimpleMethodFallback
from imputers.events.methods import MixtureRowsSampled, TrainingRowsSampled
from imputers.method import Block, Method
from imputers.numerics.column_statistics import compute_extents
from imputers.numerics.ensemble.blend import Blend, OutOfSamplePredictions, fit_blend
from imputers.numerics.mvn.mixture import FeatureLayout
from imputers.numerics.mvn.ridge_selection import sample_rows_within_budget

MAX_FEATURES = 400
MIN_OBSERVED_VALUES = 5
MAX_ITERATION_COST = 1.5e8
DEFAULT_TRAINING_ROWS = 20_000

type ColumnFitter[T] = Callable[[Encoding, Matrix, int, OutOfSamplePredictions], T]
"""Takes the encoding, the training rows' table values, a column, and its out-of-sample predictions."""


@dataclass(frozen=True, eq=False)
class FittedBlend[T]:
    encoding: Encoding
    blend: Blend
    column_models: dict[int, T]
    training_row_count: int

    def find_incomplete_rows(self, block: Block) -> Index:
        """Return the rows of `block` that have a missing value in a modelled column."""
        return np.flatnonzero(np.isnan(block.values[:, list(self.column_models)]).any(axis=1))

    def encode_incomplete_rows(self, block: Block) -> tuple[Index, Matrix]:
        row_indices = self.find_incomplete_rows(block)
        return row_indices, self.encoding.encode(block.values[row_indices])


def fit_blend_model[T](
    block: Block, method: Method, *, fallback_name: str, max_rows: int, fit_column: ColumnFitter[T]
) -> FittedBlend[T] | None:
    """Fit the targets that can be modelled, if any, and log that `fallback_name` imputes the others."""
    check_feature_count(len(block.usable), MAX_FEATURES, method.name)
    informative_columns, targets = _select_columns(block, fallback_name)
    if not len(targets):
        return None

    encoding = Encoding.fit(block.values, block.schema, informative_columns, include_reference_level=True)
    check_feature_count(encoding.feature_count, MAX_FEATURES, method.name)
    encoded = encoding.encode(block.values)
    nonempty_rows = np.flatnonzero(~np.isnan(encoded).all(axis=1))
    sample = nonempty_rows[sample_rows_within_budget(encoded[nonempty_rows], max_rows, MAX_ITERATION_COST)]
    if len(sample) < len(nonempty_rows):
        setting = "most_rows" if len(sample) >= max_rows else None
        block.record_event(TrainingRowsSampled(method.name, len(sample), setting))
    encoded, values = encoded[sample], block.values[sample]
    squared_errors = np.zeros(encoding.feature_count)

    def score_and_fit_column(column: int, validation: OutOfSamplePredictions) -> T:
        squared_errors[validation.target_features] = ((validation.y - validation.predictions) ** 2).mean(
            axis=0
        )
        return fit_column(encoding, values, column, validation)

    blend, column_models, mixture_row_count = fit_blend(
        encoded,
        encoding.source_column,
        _build_feature_layout(encoding),
        targets,
        score_and_fit_column,
        np.random.default_rng(block.seed),
    )
    if mixture_row_count < len(encoded):
        block.record_event(MixtureRowsSampled(int(mixture_row_count)))
    record_merged_levels(block, encoding)
    variances = np.nanvar(encoded, axis=0)
    record_unpredictable_columns(block, encoding, squared_errors, variances, is_stochastic=method.draws)
    return FittedBlend(encoding, blend, column_models, len(encoded))


def _select_columns(block: Block, fallback_name: str) -> tuple[Index, Index]:
    """Return the informative columns and the targets that can be modelled, and log the other targets."""
    row_count = len(block.values)
    minima, maxima = compute_extents(block.values)[:2]
    observed_counts = np.count_nonzero(~np.isnan(block.values), axis=0)
    is_informative = (minima < maxima) & (observed_counts >= MIN_OBSERVED_VALUES)
    informative_columns = block.usable[is_informative[block.usable]]
    # A column needs at least one other informative column as its predictor.
    candidates = informative_columns if len(informative_columns) > 1 else informative_columns[:0]
    targets = np.intersect1d(block.targets, candidates)
    incomplete_columns = block.targets[observed_counts[block.targets] < row_count]
    for column in np.setdiff1d(incomplete_columns, targets).tolist():
        observed_count = int(observed_counts[column])
        missing_count = row_count - observed_count
        is_constant = bool(observed_count > 1 and minima[column] == maxima[column])
        if is_constant or observed_count < MIN_OBSERVED_VALUES:
            event = SimpleMethodFallback(fallback_name, observed_count, is_constant, count=missing_count)
            block.record_event(event, column)
        else:
            block.record_event(NoPredictorFallback(fallback_name, count=missing_count), column)
    return informative_columns, targets


def _build_feature_layout(encoding: Encoding) -> FeatureLayout:
    categorical_features = [
        (encoding.get_feature_slice(column), np.unique(encoding.encode_column(column, classes), axis=0))
        for column, classes in encoding.classes.items()
    ]
    return FeatureLayout(np.flatnonzero(np.isnan(encoding.level_code)), categorical_features)


def select_fallback_targets[T](block: Block, fitted: FittedBlend[T] | None) -> Block:
    """Return `block` with only the targets that `fitted` does not model."""
    modelled = fitted.column_models if fitted else {}
    return replace(
        block, targets=block.targets[[column not in modelled for column in block.targets.tolist()]]
    )


def estimate_runtime_factor(row_count: int) -> float:
    """Return the factor on the run time from fitting to a sample; prediction still covers every row."""
    return min(1, 0.1 + DEFAULT_TRAINING_ROWS / max(row_count, 1))
