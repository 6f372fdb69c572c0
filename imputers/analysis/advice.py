"""Advice on which methods to try, from the table alone."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from imputers.analysis.runtime_estimate import TableSize
from imputers.arrays import Mask, Matrix
from imputers.catalog import methods
from imputers.data.absent_rows import find_absent_rows
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.encoding import Encoding
from imputers.errors import InvalidParameterError
from imputers.formatting import format_count, format_names, format_percent
from imputers.numerics.sampling import sample_indices
from imputers.numerics.weighted_statistics import compute_correlations
from imputers.recipe import DEFAULT_IMPUTATION_COUNT, Goal
from imputers.schema import Kind, Role

GOALS: tuple[Goal, ...] = get_args(Goal)
DEFAULT_CANDIDATES = {
    "analysis": ("auto", "pmm", "cart", "mean"),
    "closest": ("blend", "em", "knn", "mean"),
    "prediction": ("regression", "knn", "mean"),
}
WIDE_TABLE_CANDIDATES = {
    "analysis": ("random", "knn"),
    "closest": ("knn", "lowrank", "mean"),
    "prediction": ("knn", "mean"),
}
WIDE_TABLE_FEATURES = 1000
"""Above this feature count, one model per column is too slow for a default."""
MIN_IMPUTATION_COUNT = 5
MAX_IMPUTED_VALUES = 40_000_000
"""The size of a result (320 MB) above which a smaller m is advised."""
MAX_RUNTIME_SECONDS = 120
MAX_COLUMNS = 200
MAX_PATTERN_ROWS = 20_000
MAX_CORRELATION_ROWS = 2000
MAX_CORRELATION_CELLS = 4_000_000
LOW_MISSING_FRACTION = 0.05
HIGH_MISSING_FRACTION = 0.5
WEAK_CORRELATION = 0.2
MONOTONE_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Advice:
    goal: Goal
    m: int
    methods: tuple[str, ...]
    """The default candidates, the most promising first."""
    table_size: TableSize
    points: tuple[str, ...]
    columns: pd.DataFrame
    """One row per incomplete column: kind, missing, closest (the most correlated column), link (that absolute
    correlation), importance (the correlation with the target, or else the mean correlation) and advice."""


def advise(data: TableLike, goal: str = "analysis", target: str | None = None) -> Advice:
    """Suggest methods and a number of imputed datasets, without running an imputation.

    Parameters
    ----------
    data : Table, DataFrame or array
    goal : {"analysis", "closest", "prediction"}
    target : str, optional
        The column to predict. Each column's importance is then its correlation with `target`.

    Returns
    -------
    Advice
        With `methods`, `m`, `points` (sentences about the table) and `columns` (advice by column).

    Examples
    --------
    >>> import pandas as pd
    >>> advice = advise(pd.DataFrame({"x": [1.5, 2.5, 3.1, 4.2], "y": [2.1, None, 5.9, 8.3]}))
    >>> advice.methods[0], advice.m
    ('auto', 20)
    """
    table, goal = as_table(data), validate_goal(goal)
    method_names, m = get_default_candidates(table, goal)
    table_size, incomplete_columns = TableSize.from_table(table), table.get_incomplete_columns()
    column_summary = _summarize_columns(table, incomplete_columns[:MAX_COLUMNS].tolist(), target)
    points = [
        *_describe_missingness(table, goal),
        *_describe_columns(table, column_summary, len(incomplete_columns)),
        *_describe_size_limits(table_size, goal, m),
    ]
    return Advice(goal, m, method_names, table_size, tuple(points), column_summary)


def validate_goal(goal: str) -> Goal:
    for valid_goal in GOALS:
        if goal == valid_goal:
            return valid_goal
    raise InvalidParameterError(f"`goal` must be one of {format_names(GOALS)}; got '{goal}'.")


def get_default_candidates(table: Table, goal: Goal) -> tuple[tuple[str, ...], int]:
    """Return the methods that suit `goal` and are fast enough for `table`, and the advised m."""
    table_size, m = TableSize.from_table(table), 1
    if goal == "analysis":
        missing_count = max(int(np.count_nonzero(table.missing)), 1)
        m = int(np.clip(MAX_IMPUTED_VALUES // missing_count, MIN_IMPUTATION_COUNT, DEFAULT_IMPUTATION_COUNT))

    def is_affordable(name: str) -> bool:
        max_features = methods()[name].max_advised_features
        if max_features is not None and table_size.feature_count > max_features:
            return False
        return table_size.estimate_runtime_seconds(name, m) < MAX_RUNTIME_SECONDS

    is_wide = table_size.feature_count > WIDE_TABLE_FEATURES
    names = (WIDE_TABLE_CANDIDATES if is_wide else DEFAULT_CANDIDATES)[goal]
    # One eligible method remains at any size: a stochastic one for analysis, and otherwise the cheapest.
    required_name = names[0] if goal == "analysis" else names[-1]
    return tuple(name for name in names if name == required_name or is_affordable(name)), m


def _describe_size_limits(table_size: TableSize, goal: Goal, m: int) -> list[str]:
    points = []
    if table_size.feature_count > WIDE_TABLE_FEATURES:
        points.append(
            f"With {table_size.feature_count:,} features (a category counts once per level), a model for "
            "each column is too slow. The default methods work on whole rows or on one column at a time."
        )
        if goal == "analysis":
            points.append(
                "Of those only random is stochastic, and it weakens correlations. For an analysis of a few "
                "columns, carry the others through and use auto."
            )
    if goal == "analysis" and m < DEFAULT_IMPUTATION_COUNT:
        points.append(
            f"With so many missing values, the default is {m} imputed datasets instead of "
            f"{DEFAULT_IMPUTATION_COUNT}, to limit memory use."
        )
    return points


def _describe_missingness(table: Table, goal: Goal) -> list[str]:
    is_predictor = table.schema.is_predictor
    missing_mask = table.missing if is_predictor.all() else table.missing[:, is_predictor]
    missing_count = int(np.count_nonzero(missing_mask))
    if not missing_count and (absent_row_count := len(find_absent_rows(table))):
        return [
            f"The table lacks {format_count(absent_row_count, 'row')} for missed visits or time steps. With "
            "several imputed datasets, those rows are added and imputed."
        ]
    if not missing_count:
        return [
            "No column in use has missing values. If codes such as 0 or -999 stand for missing values, "
            "declare them missing."
        ]
    incomplete_fraction = float(missing_mask.any(axis=1).mean())
    if incomplete_fraction <= LOW_MISSING_FRACTION:
        consequence = "With so few, the choice of method will change little."
    elif goal == "analysis":
        consequence = (
            "Analysing only the complete cases would waste data and may bias the results. Multiple "
            "imputation draws each missing value several times, and your analysis is pooled over the "
            "imputed datasets."
        )
    else:
        consequence = "That is enough for the choice of method to matter."
    total_count = int(np.count_nonzero(table.missing))
    summary = (
        f"{format_count(total_count, 'cell')} of {table.missing.size:,} "
        f"{'is' if total_count == 1 else 'are'} missing, in "
        f"{format_percent(float(table.missing.any(axis=1).mean()))} of the "
        f"{format_count(len(missing_mask), 'row')}."
    )
    if unimputed_count := int(np.count_nonzero(table.missing[:, table.schema.roles != Role.FILL])):
        summary += (
            f" Of those, {unimputed_count:,} are in text, identifier, date or other columns that are not "
            "imputed."
        )
    return [f"{summary} {consequence}", _describe_pattern(missing_mask)]


def _describe_pattern(missing_mask: Mask) -> str:
    missing_counts = missing_mask.sum(axis=0)
    column_order = np.argsort(missing_counts, kind="stable")[-np.count_nonzero(missing_counts) :]
    if len(column_order) == 1:
        return "Only one column has missing values, so each method needs a single model."
    sorted_mask = missing_mask[np.ix_(sample_indices(len(missing_mask), MAX_PATTERN_ROWS), column_order)]
    earlier_mask, later_mask = sorted_mask[:, :-1], sorted_mask[:, 1:]
    violation_count = (earlier_mask & ~later_mask).sum()
    if earlier_mask.any() and violation_count <= MONOTONE_TOLERANCE * earlier_mask.sum():
        return (
            "The pattern is monotone, as with dropout: a row that lacks one column also lacks those with "
            "more missing values. Methods that model each column from the others suit that."
        )
    return (
        f"The missing values are spread over {len(column_order):,} columns, in a non-monotone pattern. "
        "Methods that impute each column from the others, in turn or jointly, suit that."
    )


def _describe_columns(table: Table, column_summary: pd.DataFrame, incomplete_count: int) -> list[str]:
    points = []
    sparse_names = column_summary.index[column_summary["missing"] > HIGH_MISSING_FRACTION]
    if len(sparse_names):
        points.append(
            f"More than half is missing in {format_names(sparse_names, 4)}. "
            "Results there depend mostly on the model."
        )
    uncorrelated_names = column_summary.index[column_summary["link"] < WEAK_CORRELATION]
    if len(uncorrelated_names) and incomplete_count <= MAX_COLUMNS:
        points.append(
            f"No other column is strongly correlated with {format_names(uncorrelated_names, 4)}, so imputed "
            "values there will be uncertain."
        )
    if (table.schema.kinds == Kind.DATE).any() and table.structure.time_column is None:
        points.append("There is a date column. If the rows are a time series, declare it as the time column.")
    return points


def _summarize_columns(table: Table, columns: list[int], target: str | None) -> pd.DataFrame:
    schema = table.schema
    target_columns = [] if target is None else [schema.get_index(target)]
    predictors = np.flatnonzero(schema.is_predictor)
    sampled_predictors = predictors[sample_indices(len(predictors), MAX_COLUMNS)]
    encoded_columns = np.union1d(sampled_predictors, columns + target_columns).astype(np.intp)
    max_rows = min(MAX_CORRELATION_ROWS, max(20, MAX_CORRELATION_CELLS // len(schema)))
    values = table.values[sample_indices(table.shape[0], max_rows)]
    encoding = Encoding.fit(values, schema, encoded_columns, include_reference_level=False)
    feature_correlations = _compute_adjusted_correlations(encoding.encode(values))

    source_columns, feature_starts = np.unique(encoding.source_column, return_index=True)
    summaries = []
    for column in columns:
        by_feature = feature_correlations[encoding.get_feature_slice(column)].max(axis=0)
        is_other = source_columns != column
        other_columns, by_column = (
            source_columns[is_other],
            np.maximum.reduceat(by_feature, feature_starts)[is_other],
        )
        missing_fraction = np.count_nonzero(table.missing[:, column]) / table.shape[0]
        max_correlation = float(by_column.max(initial=0))
        relevant = by_column[other_columns == target_columns[0]] if target_columns else by_column
        summaries.append(
            (
                str(schema.kinds[column]),
                missing_fraction,
                schema.names[other_columns[by_column.argmax()]] if max_correlation else "",
                max_correlation,
                relevant.mean() if len(relevant) else np.nan,
                _advise_column(
                    missing_fraction,
                    max_correlation,
                    is_categorical=bool(schema.is_categorical[column]),
                    is_target=column in target_columns,
                ),
            )
        )
    headings = ["kind", "missing", "closest", "link", "importance", "advice"]
    return pd.DataFrame(summaries, index=schema.get_names(columns), columns=headings)


def _compute_adjusted_correlations(features: Matrix) -> Matrix:
    """Absolute correlations, shrunk by the largest that chance would give.

    Without the adjustment, a wide or sparse table would appear to have many strong correlations.
    """
    observed = (~np.isnan(features)).astype(float)
    chance_r_squared = 2 * np.log(features.shape[1] + 1) / np.maximum(observed.T @ observed, 1)
    r_squared = np.nan_to_num(compute_correlations(features, features)) ** 2
    return np.sqrt(np.clip((r_squared - chance_r_squared) / np.maximum(1 - chance_r_squared, 1e-9), 0, 1))


def _advise_column(
    missing_fraction: float, max_correlation: float, *, is_categorical: bool, is_target: bool
) -> str:
    if is_target:
        return "The target: it is not imputed, and rows that lack it are not scored."
    if missing_fraction > HIGH_MISSING_FRACTION:
        return "Mostly missing: keep it only if it matters, and run a sensitivity analysis."
    if max_correlation < WEAK_CORRELATION:
        outlook = "a 'missing' level may serve as well" if is_categorical else "expect widely varying draws"
        return f"Weakly predicted: {outlook}."
    if missing_fraction < LOW_MISSING_FRACTION:
        return "Few missing values: the method matters little."
    return f"Other columns predict it: a model beats the {'mode' if is_categorical else 'mean'}."
