"""Pearson correlations, pooled on Fisher's z scale, where their sampling distribution is nearly normal."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import combinations

import numpy as np

from imputers.arrays import Matrix
from imputers.data.dataframe import make_unique_names
from imputers.errors import InvalidParameterError
from imputers.formatting import format_names
from imputers.models.cell_counts import CellCounts
from imputers.models.pooling import (
    Analysis,
    CompleteCases,
    Estimate,
    ImputedDatasets,
    PooledResult,
    PoolingError,
    convert_to_names,
    fit_and_pool,
)
from imputers.models.standard_errors import StandardErrors, select_errors
from imputers.schema import Kind, Schema

MAX_COLUMNS = 100
MIN_ROWS = 4
MIN_RELATIVE_VARIANCE = 1e-12
MAX_CORRELATION = 1 - 1e-15
"""Keeps Fisher's z finite."""


@dataclass(frozen=True)
class Correlations(Analysis):
    """The Pearson correlation of every pair of columns.

    Each pair uses the rows that have both values, and the table's `n` counts them. Its `within` and `between`
    columns remain on Fisher's z scale.

    Parameters
    ----------
    variables : tuple of str
        From 2 to 100 columns: numbers, dates, ordered categories or categories with two levels.
    robust, where, weighted
        As for `Regression`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Correlations, impute
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [2.1, 3.9, None, 8.2, 9.8, None, 14.1, 16]})
    >>> impute(frame, m=3).analyse(Correlations(("x", "y"))).table.index.tolist()
    ['x with y']
    """

    variables: str | Sequence[str]
    _: KW_ONLY
    robust: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", convert_to_names(self.variables, "variables"))

    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        return tuple(schema.get_indices(dict.fromkeys(self.variables)).tolist())

    def pool_datasets(self, datasets: ImputedDatasets) -> PooledResult:
        schema = datasets.schema
        columns = self.get_model_columns(schema)
        if not 2 <= len(columns) <= MAX_COLUMNS:
            raise InvalidParameterError(
                f"Correlations need from 2 to {MAX_COLUMNS} columns; got {len(columns)}."
            )
        if unordered_columns := [index for index in columns if not is_correlatable(schema, index)]:
            raise InvalidParameterError(
                f"{format_names(schema.get_names(unordered_columns))} cannot be correlated. Choose numbers, "
                "ordered categories and categories with two levels."
            )
        name_pairs = combinations(schema.get_names(columns), 2)
        terms = list(make_unique_names(f"{first} with {second}" for first, second in name_pairs))
        label_pairs = combinations([_format_label(schema, index) for index in columns], 2)
        labels = make_unique_names(f"{first} with {second}" for first, second in label_pairs)
        errors = select_errors(datasets, weighted=self.weighted, robust=self.robust)
        datasets = errors.select_rows(datasets)

        estimate_dataset = partial(_estimate_fisher_z, schema, columns, terms, errors)
        pooled = fit_and_pool(datasets, errors.required_columns, estimate_dataset)

        table = pooled.build_table()
        table[["estimate", "ci_low", "ci_high"]] = np.tanh(table[["estimate", "ci_low", "ci_high"]])
        # The delta method converts errors from the z scale.
        tanh_slopes = 1 - table["estimate"] ** 2
        table[["std_error", "mc_error"]] = table[["std_error", "mc_error"]].mul(tanh_slopes, axis=0)
        cell_counts = np.mean([estimate.cell_counts for estimate in pooled.estimates], axis=0)
        table["n"] = cell_counts.sum(axis=1)
        notes = datasets.describe_incomplete_rows(errors.required_columns, pooled.row_counts)
        if (table["n"] < np.mean(pooled.row_counts)).any():
            notes += ("Each pair uses the rows in which both columns have a value.",)
        options_clause = f", with {errors.description}," if errors.description else ""
        result = PooledResult(
            title="Correlations",
            description=(
                f"Pearson correlations{options_clause} were estimated in each imputed dataset and "
                "transformed to Fisher's z"
            ),
            table=table,
            m=datasets.m,
            row_count=round(table["n"].max()),
            labels=dict(zip(terms, labels, strict=True)),
            cell_counts=tuple(
                CellCounts(counts[:, None], [[term]] * len(counts))
                for term, counts in zip(terms, cell_counts, strict=True)
            ),
            notes=notes,
        )
        return errors.annotate_result(result, datasets, errors.required_columns)


def is_correlatable(schema: Schema, column_index: int) -> bool:
    """Return whether the order of a column's stored values is meaningful."""
    kind = schema.get_kind(column_index)
    is_binary = kind == Kind.CATEGORY and len(schema.levels[column_index]) == 2
    return is_binary or kind in (Kind.NUMBER, Kind.ORDERED, Kind.DATE)


def _format_label(schema: Schema, column_index: int) -> str:
    """Name the direction of a category, which fixes the sign of its correlations."""
    name = schema.names[column_index]
    if not schema.is_categorical[column_index]:
        return name
    level_count = len(schema.levels[column_index])
    lowest, highest = (schema.describe_value(column_index, code) for code in (0, level_count - 1))
    return f"{name} ({highest} vs {lowest})" if level_count == 2 else f"{name} ({lowest} to {highest})"


@dataclass(frozen=True, eq=False, kw_only=True)
class _FisherZ(Estimate):
    cell_counts: Matrix
    """From `count_pair_cells`."""


def count_pair_cells(values: Matrix) -> Matrix:
    """Count the rows of each pair of `values`, of shape (columns, rows), in a flattened 2 x 2 table.

    Only a column with two values is split. Returns shape (columns, columns, 4).
    """
    has_value = ~np.isnan(values)
    is_high = values == np.fmax.reduce(values, axis=1, keepdims=True)
    is_low = values == np.fmin.reduce(values, axis=1, keepdims=True)
    is_binary = ((is_high | is_low) == has_value).all(axis=1)
    presence, high = has_value.astype(float), is_high[is_binary].astype(float)
    both_high, first_high = np.zeros((2, len(values), len(values)))
    both_high[np.ix_(is_binary, is_binary)], first_high[is_binary] = high @ high.T, high @ presence.T
    only_first_high = first_high - both_high
    neither_high = presence @ presence.T - first_high - only_first_high.T
    return np.stack([neither_high, only_first_high.T, only_first_high, both_high], axis=2)


def _estimate_fisher_z(
    schema: Schema, columns: tuple[int, ...], terms: list[str], errors: StandardErrors, cases: CompleteCases
) -> _FisherZ:
    """A pair with too few rows, or with a column that is constant in them, gets NaN."""
    values = np.array([cases.get_column(index) for index in columns])
    has_value = ~np.isnan(values)
    presence, pairs = has_value.astype(float), np.triu_indices(len(columns), 1)
    cell_counts = count_pair_cells(values)[pairs]
    pair_counts = cell_counts.sum(axis=1)
    if pair_counts.max() < MIN_ROWS:
        raise PoolingError(
            f"Correlations need at least {MIN_ROWS} complete cases; got {pair_counts.max():.0f}. "
            "Remove the column with the most missing values."
        )
    is_constant = ~(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
    if constant_names := schema.get_names(np.array(columns)[is_constant]):
        raise PoolingError(f"{format_names(constant_names)} is constant in the rows used. Remove it.")

    # Entry [i, j] of each matrix below is a moment of column i over the rows that also have column j.
    weights = errors.get_weights(cases)
    centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
    weighted_presence = (presence * weights).T
    with np.errstate(divide="ignore", invalid="ignore"):
        totals = presence @ weighted_presence
        means, mean_squares = centred @ weighted_presence / totals, centred**2 @ weighted_presence / totals
        variances = mean_squares - means**2
        deviations = np.sqrt(np.where(variances > MIN_RELATIVE_VARIANCE * mean_squares, variances, np.nan))
        covariances = (centred * weights) @ centred.T / totals - means * means.T
    correlations = np.clip(
        (covariances / deviations / deviations.T)[pairs], -MAX_CORRELATION, MAX_CORRELATION
    )
    correlations[pair_counts < MIN_ROWS] = np.nan

    z_variances, df = 1 / np.maximum(pair_counts - 3, 1), np.full(len(terms), np.inf)
    for pair in () if errors.is_model_based else np.flatnonzero(~np.isnan(correlations)):
        first, second, correlation = pairs[0][pair], pairs[1][pair], correlations[pair]
        x = (centred[first] - means[first, second]) / deviations[first, second]
        y = (centred[second] - means[second, first]) / deviations[second, first]
        shares = weights * presence[first] * presence[second] / totals[first, second]
        influence: Matrix = shares * (x * y - correlation * (x**2 + y**2) / 2) / (1 - correlation**2)
        covariance, df[pair] = errors.estimate_covariance(influence[:, None], cases.row_mask)
        z_variances[pair] = covariance[0, 0]
    z_variances[np.isnan(correlations)] = np.nan
    return _FisherZ(terms, np.arctanh(correlations), z_variances, df, cell_counts=cell_counts)
