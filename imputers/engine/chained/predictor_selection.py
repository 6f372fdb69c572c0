"""Selection of the design-matrix features that predict each chained column."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.catalog._model_terms import get_formula_columns
from imputers.encoding import MAX_LEVELS, Encoding
from imputers.engine.plan import Plan
from imputers.errors import InvalidParameterError
from imputers.events import Log
from imputers.events.engine import NoPredictorAvailable, PredictorLevelsTruncated, PredictorsShortlisted
from imputers.schema import Role

MAX_FEATURES = 200
CORRELATION_SAMPLE_ROWS = 4000
MAX_FORWARD_STEPS = 25
MIN_ENTRY_F = 6.0
"""The F statistic at which forward selection adds a feature."""
MIN_UNEXPLAINED_FRACTION = 1e-6


def select_predictors(
    plan: Plan, encoding: Encoding, values: Matrix, observed_counts: Index, targets: Iterable[int], log: Log
) -> tuple[dict[int, Index], dict[int, Index]]:
    """Select every candidate feature, or the most informative ones if a target has too few observed values.

    Returns the feature indices of every target, and the predictor columns of each that lost some features.
    """
    schema, sample = plan.schema, None
    for column, classes in encoding.classes.items():
        if not encoding.is_cumulative_coded[column] and len(classes) > MAX_LEVELS:
            log.record_event(PredictorLevelsTruncated(MAX_LEVELS, len(classes), column=schema.names[column]))
    feature_indices, shortlists = {}, {}
    model_columns = [
        column for method in plan.models for column in get_formula_columns(method.analysis_formula, schema)
    ]
    for target in targets:
        name, observed_count = schema.names[target], int(observed_counts[target])
        features = np.flatnonzero(_get_candidate_mask(plan, target)[encoding.source_column])
        # More terms than half the rows would overfit. Declared predictors are kept while identifiable.
        max_count = observed_count - 2
        if schema.get_column(target).predictors is None:
            max_count = min(max_count, max(4, observed_count // 2), MAX_FEATURES)
        if (candidate_count := len(features)) > max_count:
            if sample is None:
                sample = _RowSample(encoding, values)
            selected_count = min(max_count, max(4, observed_count // 3))
            target_features = encoding.get_feature_slice(target)
            if plan.recipe.predictor_selection == "marginal":
                ranking = _rank_by_correlation(sample.matrix, target_features, features)
            else:
                ranking = _rank_by_contribution(sample, target_features, features, selected_count)
                is_required = np.isin(encoding.source_column[features[ranking]], model_columns)
                ranking = ranking[np.argsort(~is_required, kind="stable")]
                selected_count = max(selected_count, min(int(is_required.sum()), observed_count - 2))
            features = np.sort(features[ranking[:selected_count]])
            shortlists[target] = np.unique(encoding.source_column[features])
            predictor_names = tuple(schema.get_names(shortlists[target]))
            log.record_event(
                PredictorsShortlisted(
                    observed_count, selected_count, candidate_count, predictor_names, column=name
                )
            )
        if not len(features):
            log.record_event(NoPredictorAvailable(column=name))
        feature_indices[target] = features
    return feature_indices, shortlists


def _get_candidate_mask(plan: Plan, target: int) -> Mask:
    schema = plan.schema
    declared_names = schema.get_column(target).predictors
    mask = np.full(len(schema), declared_names is None)
    for predictor in schema.get_indices(declared_names or ()):
        if schema.roles[predictor] == Role.PASSTHROUGH:
            raise InvalidParameterError(
                f"'{schema.names[predictor]}' has role 'carry', so it cannot predict "
                f"'{schema.names[target]}'. Change its kind or role, or remove it from `predictors`."
            )
        mask[predictor] = True
    mask[[target, *plan.constraints.get_excluded_predictors(target)]] = False
    return mask


class _RowSample:
    """Evenly spaced encoded rows, scaled so that dot products are correlations after mean imputation."""

    def __init__(self, encoding: Encoding, values: Matrix) -> None:
        encoded = encoding.encode(values[:: max(1, len(values) // CORRELATION_SAMPLE_ROWS)])
        self.missing_mask = np.isnan(encoded)
        observed_counts = (~self.missing_mask).sum(axis=0)
        centered = np.nan_to_num(encoded - np.nansum(encoded, axis=0) / np.maximum(observed_counts, 1))
        self.matrix = centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-12)

    @cached_property
    def gram(self) -> Matrix:
        return self.matrix.T @ self.matrix

    @cached_property
    def uniqueness(self) -> Vector:
        """Approximately the fraction of each feature's variance that the other features do not explain."""
        # The ridge keeps the inverse stable when features outnumber rows.
        ridge = max(0.01, len(self.gram) / len(self.matrix))
        return 1 / np.linalg.inv(self.gram + ridge * np.eye(len(self.gram))).diagonal()


def _rank_by_correlation(matrix: Matrix, target_features: slice, features: Index) -> Index:
    correlations = np.abs(matrix[:, target_features].T @ matrix).max(axis=0)[features]
    return np.argsort(-correlations, kind="stable")


def _rank_by_contribution(sample: _RowSample, target_features: slice, features: Index, count: int) -> Index:
    """Rank positions in `features`, of which the first `count` will be used.

    First come the features that add significantly to those before them. A third of the rest are those that
    no other feature represents, such as a randomised treatment. That choice does not read the target, so
    it keeps a weak effect without bias. The most correlated features fill the remainder.
    """
    entered = _select_forward(sample, target_features, features, min(MAX_FORWARD_STEPS, count // 2))
    unique = np.argsort(-sample.uniqueness[features], kind="stable")[: (count - len(entered)) // 3]
    correlated = np.argsort(-np.abs(sample.gram[target_features, features]).max(axis=0), kind="stable")
    return np.array(list(dict.fromkeys([*entered, *unique.tolist(), *correlated.tolist()])), dtype=np.intp)


def _select_forward(sample: _RowSample, target_features: slice, features: Index, max_count: int) -> list[int]:
    """Forward selection on the rows in which the target is observed, by a partial Cholesky factorisation."""
    excluded = sample.matrix[sample.missing_mask[:, target_features.start]]
    row_count = len(sample.matrix) - len(excluded)
    # Subtracting this last row's products centres the features on the remaining rows.
    excluded = np.vstack([excluded, excluded.sum(axis=0) / max(row_count, 1) ** 0.5])
    variances = sample.gram.diagonal() - np.einsum("nk,nk->k", excluded, excluded)
    covariances = sample.gram[target_features] - excluded[:, target_features].T @ excluded
    factors = np.zeros((max_count, len(variances)))
    entered: list[int] = []
    for step in range(max_count):
        is_candidate = variances[features] > MIN_UNEXPLAINED_FRACTION
        residual_variances = np.maximum(variances[target_features, None], MIN_UNEXPLAINED_FRACTION)
        gains = (covariances[:, features] ** 2 / residual_variances).max(axis=0)
        partial_r2 = gains / np.where(is_candidate, variances[features], np.inf)
        best = int(partial_r2.argmax())
        if partial_r2[best] * (row_count - step - 2) <= MIN_ENTRY_F * (1 - partial_r2[best]):
            break
        entered.append(best)
        feature = features[best]
        products = sample.gram[feature] - excluded[:, feature] @ excluded - factors[:, feature] @ factors
        factors[step] = factor = products / variances[feature] ** 0.5
        variances = variances - factor**2
        covariances -= np.outer(factor[target_features], factor)
    return entered
