"""The linear and boosted models that measure how well a table predicts a target."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits
lazy from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
lazy from sklearn.linear_model import RidgeCV

from imputers.arrays import Index, Matrix, Vector
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.formatting import format_count
from imputers.numerics.linear.logistic import fit_logistic, softmax
from imputers.numerics.sampling import create_folds, sample_indices
from imputers.numerics.threads import limit_blas_threads
from imputers.numerics.weighted_statistics import compute_correlations
from imputers.schema import Kind

type Predictor = Callable[[Matrix], Matrix]

MIN_ROWS = 15
MIN_CLUSTERS = 10
MAX_CLASSES = 30
MAX_FEATURES = 100
RIDGE_PENALTIES = np.logspace(-2, 5, 15)
BOOSTING_PARAMS = {"max_iter": 40, "learning_rate": 0.15, "max_leaf_nodes": 8}


@dataclass(frozen=True, eq=False)
class Target:
    """A column to predict, in its observed rows. Models predict `outcomes` under squared error."""

    column: int
    rows: Index
    outcomes: Matrix
    """Standardised (rows, 1) for regression; one-hot (rows, classes) for classification."""
    clusters: Index | None = None
    """Each row's innermost cluster, if there are enough clusters to divide among folds."""

    @classmethod
    def from_table(cls, table: Table, name: str, max_rows: int, seed: int) -> Self:
        column = table.schema.get_index(name)
        if (kind := table.schema.get_kind(column)) not in (Kind.NUMBER, Kind.CATEGORY, Kind.ORDERED):
            raise InvalidParameterError(
                f"`target` must be a number or a category; '{name}' is of kind {kind}."
            )
        rows = np.flatnonzero(~np.isnan(table.values[:, column]))
        rows = rows[sample_indices(len(rows), max_rows, seed)]
        y = table.values[rows, column]
        distinct_values = np.unique(y)
        if len(rows) < MIN_ROWS or len(distinct_values) < 2:
            raise InvalidParameterError(
                f"`target` must have at least {MIN_ROWS} observed values that are not all equal; '{name}' "
                f"has {format_count(len(rows), 'observed value')}, {len(distinct_values):,} of them "
                "distinct."
            )
        clusters = _get_clusters(table, column, rows)
        if not has_classes(table, column):
            return cls(column, rows, ((y - y.mean()) / y.std())[:, None], clusters)
        if len(distinct_values) > MAX_CLASSES:
            raise InvalidParameterError(
                f"`target` must be a number or have at most {MAX_CLASSES} levels; '{name}' has "
                f"{len(distinct_values):,}."
            )
        return cls(column, rows, (y[:, None] == distinct_values).astype(float), clusters)

    def assign_folds(self, fold_count: int, seed: int) -> Index:
        """Return each row's fold, stratified by class. The rows of a cluster share a fold."""
        if self.clusters is not None:
            cluster_ranks = np.random.default_rng([seed, 7]).permutation(self.clusters.max() + 1)
            return cluster_ranks[self.clusters] % fold_count
        row_order = np.random.default_rng([seed, 7]).permutation(len(self.rows))
        return create_folds(row_order, fold_count, strata=self.outcomes.argmax(axis=1))


def _get_clusters(table: Table, target_column: int, rows: Index) -> Index | None:
    structure = table.structure
    if structure.clusters is None or target_column in structure.cluster_columns:
        return None
    labels, codes = np.unique(structure.clusters[rows], return_inverse=True)
    return codes if len(labels) >= MIN_CLUSTERS else None


def has_classes(table: Table, column: int) -> bool:
    """Return whether a column is categorical or binary."""
    values = table.values[:, column]
    is_interior = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    return not (table.schema.is_numeric[column] and is_interior.any())


def select_features(values: Matrix, outcomes: Matrix, columns: Index, max_count: int = MAX_FEATURES) -> Index:
    """Return the `max_count` of `columns` that correlate most significantly with `outcomes`."""
    if len(columns) <= max_count:
        return columns
    correlations = np.abs(np.nan_to_num(compute_correlations(outcomes, values[:, columns]))).max(axis=0)
    z_scores = correlations * np.sqrt((~np.isnan(values[:, columns])).sum(axis=0))
    return np.sort(columns[np.argsort(-z_scores, kind="stable")[:max_count]])


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """On small tables, OpenMP threads slow boosting down, most of all on a busy machine."""
    import_module("sklearn.ensemble")  # threadpoolctl can only limit an OpenMP runtime that is loaded
    with limit_blas_threads(), threadpool_limits(1, user_api="openmp"):
        yield


def fit_linear(x: Matrix, outcomes: Matrix, feature_weights: Vector | float = 1.0) -> Predictor:
    """Fit a ridge regression tuned by leave-one-out, or a logistic regression.

    A missing value is replaced by its feature's mean. A feature with a smaller weight is penalised more.
    """
    if not x.shape[1]:
        return _fit_intercept(outcomes)
    means = np.nansum(x, axis=0) / np.maximum((~np.isnan(x)).sum(axis=0), 1)

    def scale_features(features: Matrix) -> Matrix:
        return np.nan_to_num(features - means) * feature_weights

    if outcomes.shape[1] > 1:
        coefficients = fit_logistic(
            scale_features(x), outcomes.argmax(axis=1), outcomes.shape[1], np.ones(len(x))
        )
        return lambda new_x: softmax((coefficients[0] + scale_features(new_x) @ coefficients[1:]).T).T
    model = RidgeCV(RIDGE_PENALTIES).fit(scale_features(x), outcomes[:, 0])
    return lambda new_x: model.predict(scale_features(new_x))[:, None]


def fit_boosted(x: Matrix, outcomes: Matrix) -> Predictor:
    """Fit gradient-boosted trees, which learn a branch for missing values at each split."""
    features = np.flatnonzero(np.fmin.reduce(x) < np.fmax.reduce(x))
    if not len(features) or not np.ptp(outcomes, axis=0).any():
        return _fit_intercept(outcomes)
    params = BOOSTING_PARAMS | {
        "max_bins": 63,
        "min_samples_leaf": int(np.clip(len(x) // 20, 3, 20)),
        "l2_regularization": 1.0,
        "early_stopping": False,
        "random_state": 0,
    }
    if outcomes.shape[1] == 1:
        regressor = HistGradientBoostingRegressor(**params).fit(x[:, features], outcomes[:, 0])
        return lambda new_x: regressor.predict(new_x[:, features])[:, None]
    classifier = HistGradientBoostingClassifier(**params).fit(x[:, features], outcomes.argmax(axis=1))
    # A class can be absent from the training rows.
    class_indicators = np.eye(outcomes.shape[1])[classifier.classes_]
    return lambda new_x: classifier.predict_proba(new_x[:, features]) @ class_indicators


def _fit_intercept(outcomes: Matrix) -> Predictor:
    means = outcomes.mean(axis=0)
    return lambda new_x: np.tile(means, (len(new_x), 1))
