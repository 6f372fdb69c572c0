"""Compares imputations of one table, in summaries whose size does not depend on the table's.

Rows that a method repeated count by their weights, and a column that it dropped is absent from its summary.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from imputers.analysis.density import (
    MAX_SAMPLE_SIZE,
    ContinuousAxis,
    DensityCurve,
    DiscreteAxis,
    WeightedSample,
)
from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.table import Table
from imputers.diagnostics.study_design import add_absent_rows
from imputers.errors import InvalidParameterError
from imputers.numerics.sampling import sample_indices
from imputers.numerics.threads import limit_blas_threads
from imputers.numerics.weighted_statistics import compute_correlations, compute_variance
from imputers.result import Imputation
from imputers.schema import Kind, format_label

type Results = Mapping[str, Imputation]

MAX_DISCRETE_VALUES = 12
MAX_COLUMNS = 30
MAX_DATASETS = 30
MIN_SAMPLED_CELLS = 2000
MAX_RANKED_COLUMNS = 100
MAX_RANKING_ROWS = 2000


@dataclass(frozen=True)
class Distribution:
    column: str
    grid: Vector
    levels: tuple[str, ...]
    """Empty for a continuous column, whose curves are densities over `grid`."""
    observed: DensityCurve
    imputed: dict[str, DensityCurve]
    """The imputed values of all m datasets. A result that has none is absent."""
    completed: dict[str, DensityCurve]
    true_imputed: DensityCurve | None = None
    true_completed: DensityCurve | None = None


@dataclass(frozen=True)
class Variances:
    """Arrays over `columns`; NaN where a result lacks the column or the reference has no variance."""

    columns: tuple[str, ...]
    is_relative_to_truth: bool
    ratios: dict[str, Matrix]
    """The completed over the reference variance. The rows are the mean, minimum and maximum over m."""
    between_sd_ratios: dict[str, Vector]
    """The between-imputation SD of a cell over the reference SD, for results with m > 1."""
    observed_ratios: Vector
    """The observed variance over the reference variance."""


@dataclass(frozen=True)
class Correlations:
    """Arrays over the pairs of columns of which at least one is incomplete."""

    pairs: tuple[tuple[str, str], ...]
    observed: Vector
    """From the rows in which both values are observed."""
    completed: dict[str, Vector]
    omitted_column_count: int


@dataclass(frozen=True)
class Scatter:
    """Points of shape (count, 2). A category's codes are jittered, and `tick_labels` names them."""

    columns: tuple[str, str]
    tick_labels: tuple[tuple[str, ...], tuple[str, ...]]
    observed: Matrix
    imputed: dict[str, Matrix]
    """The rows of the first imputed dataset in which either value is imputed."""
    is_sampled: bool


def distribution(
    table: Table, results: Results, column: str, truth: Table | None = None, min_cell_count: int = 0
) -> Distribution:
    """Estimate the distribution of a column's observed, imputed and completed values.

    Parameters
    ----------
    table : Table
    results : mapping from str to Imputation
        Imputations of `table`, by label.
    column : str
    truth : Table, optional
        The complete table, with the same rows, columns and level codes.
    min_cell_count : int
        Levels and tails with fewer observed cells are not shown separately.

    Returns
    -------
    Distribution
        The input of `viz.overlays.distribution`.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> distribution(table, {"mean": imputers.impute(table, "mean")}, "Ozone").imputed["mean"].cell_count
    37.0
    """
    index = table.schema.get_index(column)
    observed = WeightedSample.from_column(table.values[:, index])
    if not observed:
        raise InvalidParameterError(
            f"Column '{column}' has no observed value to compare imputed values with."
        )
    imputed, completed = {}, {}
    for label, result in _filter_results(results, index).items():
        imputed_values, weights = _sample_imputed_values(result, index)
        m = len(imputed_values)
        imputed[label] = WeightedSample.from_values(imputed_values.ravel(), np.tile(weights, m) / m)
        completed[label] = _sample_observed_values(result, index, observed) + imputed[label]
    true_samples = []
    if truth is not None:
        true_values = truth.values[:, index]
        true_samples = [
            WeightedSample.from_column(x) for x in (true_values[table.missing[:, index]], true_values)
        ]

    samples = [sample for sample in (observed, *imputed.values(), *true_samples) if sample]
    axis = _create_axis(table, results, index, samples, min_cell_count)

    def estimate_densities(samples: dict[str, WeightedSample]) -> dict[str, DensityCurve]:
        return {label: axis.estimate_density(sample) for label, sample in samples.items() if sample}

    return Distribution(
        column,
        axis.points,
        axis.labels,
        axis.estimate_density(observed),
        estimate_densities(imputed),
        estimate_densities(completed),
        *(axis.estimate_density(sample) if sample else None for sample in true_samples),
    )


def variances(
    table: Table, results: Results, columns: Sequence[str] | None = None, truth: Table | None = None
) -> Variances:
    """Compare each completed column's variance with the observed or true variance.

    The variance of a category is the probability that two of its values differ.

    Parameters
    ----------
    table : Table
    results : mapping from str to Imputation
        Imputations of `table`, by label.
    columns : sequence of str, optional
        The default is the 30 columns with most missing values.
    truth : Table, optional
        The complete table. If given, its variances are the reference.

    Returns
    -------
    Variances
        The input of `viz.overlays.variances`.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> summary = variances(table, {"mean": imputers.impute(table, "mean")}, ["Ozone"])
    >>> round(float(summary.ratios["mean"][0, 0]), 2)
    0.76
    """
    indices = (
        add_absent_rows(table).get_incomplete_columns()[:MAX_COLUMNS]
        if columns is None
        else table.schema.get_indices(columns)
    )
    ratios = {label: np.full((3, len(indices)), np.nan) for label in results}
    between_sd_ratios = {
        label: np.full(len(indices), np.nan) for label, result in results.items() if result.m > 1
    }
    observed_ratios = np.full(len(indices), np.nan)
    for position, column in enumerate(indices.tolist()):
        is_categorical = bool(table.schema.is_categorical[column])
        observed = WeightedSample.from_column(table.values[:, column])
        reference_variance = observed_variance = compute_variance(observed.values, is_categorical)
        if truth is not None:
            reference_variance = compute_variance(truth.values[:, column], is_categorical)
        if not reference_variance > 0:
            continue
        observed_ratios[position] = observed_variance / reference_variance
        for label, result in _filter_results(results, column).items():
            retained = _sample_observed_values(result, column, observed)
            imputed_values, weights = _sample_imputed_values(result, column)
            datasets = (
                retained + WeightedSample.from_values(row, weights) for row in imputed_values[:MAX_DATASETS]
            )
            dataset_variances = [
                compute_variance(sample.values, is_categorical, sample.weights) for sample in datasets
            ]
            dataset_ratios = np.array(dataset_variances) / reference_variance
            ratios[label][:, position] = dataset_ratios.mean(), dataset_ratios.min(), dataset_ratios.max()
            if label in between_sd_ratios:
                between_variance = _compute_between_variance(imputed_values, is_categorical)
                between_sd_ratios[label][position] = np.sqrt(between_variance / reference_variance)
    names = tuple(table.schema.get_names(indices))
    return Variances(names, truth is not None, ratios, between_sd_ratios, observed_ratios)


@limit_blas_threads()
def correlations(table: Table, results: Results) -> Correlations:
    """Compare correlations before and after imputation, among the 30 most incomplete ordinal columns.

    Parameters
    ----------
    table : Table
    results : mapping from str to Imputation
        Imputations of `table`, by label.

    Returns
    -------
    Correlations
        The input of `viz.overlays.correlations`.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> correlations(table, {"mean": imputers.impute(table, "mean")}).pairs[0]
    ('Ozone', 'Solar.R')
    """
    ordinal_columns, missing_counts = (
        table.schema.get_ordinal_columns(),
        add_absent_rows(table).missing.sum(axis=0),
    )
    columns = np.sort(
        ordinal_columns[np.argsort(-missing_counts[ordinal_columns], kind="stable")[:MAX_COLUMNS]]
    )
    values = table.values[np.ix_(sample_indices(table.shape[0], MAX_SAMPLE_SIZE), columns)]
    observed = compute_correlations(values, values)
    is_incomplete = missing_counts[columns] > 0
    first, second = np.nonzero(np.triu(~np.isnan(observed) & (is_incomplete | is_incomplete[:, None]), 1))
    completed = {
        label: _compute_completed_correlations(table, result, columns)[first, second]
        for label, result in results.items()
    }
    names = table.schema.get_names(columns)
    pairs = tuple((names[i], names[j]) for i, j in zip(first, second, strict=True))
    return Correlations(pairs, observed[first, second], completed, len(ordinal_columns) - len(columns))


def scatter(table: Table, results: Results, x: str, y: str, max_points: int = 1000) -> Scatter:
    """Sample the observed and imputed points of two columns.

    Parameters
    ----------
    table : Table
    results : mapping from str to Imputation
        Imputations of `table`, by label.
    x, y : str
        Numeric or categorical columns.
    max_points : int
        The maximum number of observed points, and of imputed points for each result.

    Returns
    -------
    Scatter
        The input of `viz.overlays.scatter`.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> scatter(table, {"mean": imputers.impute(table, "mean")}, "Wind", "Ozone").imputed["mean"].shape
    (37, 2)
    """
    schema, columns = table.schema, table.schema.get_indices([x, y])
    for column in columns:
        if (kind := schema.get_kind(column)) not in (Kind.NUMBER, Kind.CATEGORY, Kind.ORDERED):
            raise InvalidParameterError(
                f"`x` and `y` must be numbers or categories; '{schema.names[column]}' is of kind {kind}."
            )
    rng, row_counts = np.random.default_rng(0), []

    def sample_rows(row_mask: Mask) -> Index:
        rows = np.flatnonzero(row_mask)
        row_counts.append(len(rows))
        return rows[sample_indices(len(rows), max_points)]

    def jitter_points(values: Matrix) -> Matrix:
        values = values[~np.isnan(values).any(axis=1)]
        return values + rng.uniform(-0.25, 0.25, values.shape) * schema.is_categorical[columns]

    def get_tick_labels(column: int) -> tuple[str, ...]:
        schemas = [schema, *(result.schema for result in results.values())]
        levels = max((other.levels.get(column, ()) for other in schemas), key=len)
        return tuple(schema.describe_level(schema.names[column], format_label(level)) for level in levels)

    is_complete = ~np.isnan(table.values[:, columns[0]]) & ~np.isnan(table.values[:, columns[1]])
    observed, imputed = jitter_points(table.values[np.ix_(sample_rows(is_complete), columns)]), {}
    for label, result in results.items():
        is_imputed = np.isnan(result.original_values[:, columns]).any(axis=1)
        imputed[label] = jitter_points(result.take_completed(sample_rows(is_imputed), columns))
    tick_labels = (get_tick_labels(columns[0]), get_tick_labels(columns[1]))
    return Scatter((x, y), tick_labels, observed, imputed, max(row_counts) > max_points)


def rank_scatter_columns(table: Table, column: str, candidates: Sequence[str]) -> list[str]:
    """Return `candidates` without `column`, with the most correlated continuous one first."""
    names = [name for name in candidates if name != column]
    if not names:
        return names
    indices = table.schema.get_indices([column, *names[:MAX_RANKED_COLUMNS]])
    values = table.values[np.ix_(sample_indices(table.shape[0], MAX_RANKING_ROWS), indices)]
    distinct_counts = (np.diff(np.sort(values[:, 1:], axis=0), axis=0) > 0).sum(axis=0) + 1
    is_continuous = (distinct_counts > MAX_DISCRETE_VALUES) & table.schema.is_numeric[indices[1:]]
    strengths = np.abs(np.nan_to_num(compute_correlations(values[:, :1], values[:, 1:])[0]))
    names.insert(0, names.pop(int(np.argmax(strengths + is_continuous))))
    return names


def _filter_results(results: Results, column: int) -> Results:
    return {label: result for label, result in results.items() if column not in result.dropped_columns}


def _sample_observed_values(result: Imputation, column: int, table_sample: WeightedSample) -> WeightedSample:
    """Sample the observed values that a result retains; `table_sample` if it keeps every row once."""
    if result.source_rows is None:
        return table_sample
    values = result.original_values[:, column]
    observed_rows = np.flatnonzero(~np.isnan(values))
    rows = observed_rows[sample_indices(len(observed_rows), MAX_SAMPLE_SIZE)]
    return WeightedSample(values[rows], result.get_row_weights(rows) * len(observed_rows) / max(len(rows), 1))


def _sample_imputed_values(result: Imputation, column: int) -> tuple[Matrix, Vector]:
    """Return a sample of a column's imputed values, of shape (datasets, cells), and each cell's weight."""
    missing_index = result.missing_index
    missing_count, dataset_count = int(missing_index.counts[column]), result.m if result.is_stochastic else 1
    sample = sample_indices(missing_count, max(MAX_SAMPLE_SIZE // dataset_count, MIN_SAMPLED_CELLS))
    cell_indices = missing_index.offsets[column] + sample
    rows = missing_index.flat_indices[cell_indices] - column * missing_index.row_count
    weights = result.get_row_weights(rows) * missing_count / max(len(sample), 1)
    return result.imputed_values[:dataset_count, cell_indices], weights


def _create_axis(
    table: Table, results: Results, column: int, samples: list[WeightedSample], min_cell_count: int
) -> DiscreteAxis | ContinuousAxis:
    """The first of `samples` is that of the observed values."""
    if table.schema.is_categorical[column]:
        schemas = [table.schema, *(result.schema for result in results.values())]
        return DiscreteAxis.from_levels(schemas, column, samples, min_cell_count)
    distinct_values = np.unique(np.concatenate([sample.values for sample in samples]))
    if len(distinct_values) <= MAX_DISCRETE_VALUES:
        return DiscreteAxis.from_values(distinct_values, samples[0], min_cell_count)
    return ContinuousAxis(samples[0], samples, min_cell_count)


def _compute_between_variance(imputed_values: Matrix, is_categorical: bool) -> float:
    """Estimate a cell's variance across datasets from consecutive pairs of datasets."""
    values = imputed_values[:, ~np.isnan(imputed_values).any(axis=0)]
    if not values.size:
        return np.nan
    previous_values = np.roll(values, 1, axis=0)
    return float(
        np.mean(values != previous_values if is_categorical else (values - previous_values) ** 2 / 2)
    )


def _compute_completed_correlations(table: Table, result: Imputation, columns: Index) -> Matrix:
    rows = sample_indices(result.missing_index.row_count, MAX_SAMPLE_SIZE)
    dataset_count = min(result.m, max(1, MAX_SAMPLE_SIZE // len(rows))) if result.is_stochastic else 1
    datasets = (result.take_completed(rows, columns, index) for index in range(dataset_count))
    weights = result.get_row_weights(rows)
    matrix = np.mean([compute_correlations(values, values, weights) for values in datasets], axis=0)
    # A level that a method added has no position in the column's order.
    has_added_level = [
        len(result.schema.levels.get(column, ())) > len(table.schema.levels.get(column, ()))
        for column in columns
    ]
    matrix[has_added_level] = matrix[:, has_added_level] = np.nan
    return matrix
