"""Compares imputations of a table with clusters or time, in summaries of bounded size.

Each `table` must have its absent rows (`add_absent_rows`).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.analysis.overlays import Results
from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.structure import RowStructure
from imputers.data.table import Table
from imputers.diagnostics.group_missingness import format_group_label
from imputers.diagnostics.study_design import find_runs, get_cluster_codes, sort_rows
from imputers.diagnostics.timeline import SeriesLine, get_series_rows
from imputers.numerics.sampling import sample_indices
from imputers.result import Imputation

MAX_DATASETS = 5
MAX_IMPUTED_POINTS = 600
MAX_LISTED_RUNS = 30
MIN_CONTEXT_ROWS = 30
MAX_LAG = 60
MAX_SAMPLED_CELLS = 10_000
INTERVAL_QUANTILES = (0.05, 0.95)

type Window = tuple[float, float]
WHOLE_SERIES: Window = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class ImputedPath:
    """One result's imputed cells in time order."""

    times: Vector
    values: Vector
    """From the first imputed dataset."""
    interval: Matrix
    """Shape (2, cells): the 90% interval over the imputed datasets."""
    follows_previous: Mask
    """Whether no observed value lies between the cell and the previous one."""


@dataclass(frozen=True, eq=False)
class Stretch:
    observed: SeriesLine
    imputed: dict[str, ImputedPath]


def compute_stretch(
    table: Table, results: Results, column_name: str, cluster: int, window: Window = WHOLE_SERIES
) -> Stretch:
    """Return one series' or subject's observed and imputed values within `window`."""
    column, times = table.schema.get_index(column_name), table.structure.times
    assert times is not None
    rows = get_series_rows(table, cluster)
    rows = rows[(times[rows] >= window[0]) & (times[rows] <= window[1])]
    observed_times, paths = times[rows[~np.isnan(table.values[rows, column])]], {}
    for label, result in results.items():
        structure, imputed_rows = result.structure, result.missing_index.get_rows(column)
        assert structure.times is not None
        draws, cell_times = (
            result.imputed_values[:, result.missing_index.get_slice(column)],
            structure.times[imputed_rows],
        )
        is_shown = (cell_times >= window[0]) & (cell_times <= window[1]) & ~np.isnan(draws[0])
        cells = np.flatnonzero(is_shown & (_get_clusters(result)[imputed_rows] == cluster))
        cells = cells[sample_indices(len(cells), MAX_IMPUTED_POINTS)]
        cells = cells[np.argsort(cell_times[cells], kind="stable")]
        if len(cells):
            # Weibull's quantiles are unbiased in probability, so few draws still give a 90% interval.
            interval = np.quantile(draws[:, cells], INTERVAL_QUANTILES, axis=0, method="weibull")
            follows_previous = np.diff(observed_times.searchsorted(cell_times[cells]), prepend=-1) == 0
            paths[label] = ImputedPath(cell_times[cells], draws[0, cells], interval, follows_previous)
    return Stretch(SeriesLine.from_rows(table, column, rows), paths)


def find_run_windows(table: Table, column_name: str, cluster: int) -> dict[str, Window]:
    """Return a labelled window around each of a series' longest runs of missing values, longest first."""
    rows, structure = get_series_rows(table, cluster), table.structure
    assert structure.times is not None and structure.time_column is not None
    starts, lengths = find_runs(
        table.missing[rows, table.schema.get_index(column_name)], np.zeros(len(rows), np.intp)
    )
    times, windows = structure.times[rows], {}
    for run in np.argsort(-lengths, kind="stable")[:MAX_LISTED_RUNS]:
        start, length, margin = starts[run], lengths[run], max(2 * lengths[run], MIN_CONTEXT_ROWS)
        label = (
            f"{length:,} missing from {format_group_label(table.schema, structure.time_column, times[start])}"
        )
        windows[label] = (
            float(times[max(start - margin, 0)]),
            float(times[min(start + length + margin, len(rows) - 1)]),
        )
    return windows


def compute_variance_components(table: Table, results: Results, column_name: str) -> pd.DataFrame:
    """Return the `between` and `within` cluster variances and the `icc`, as observed and in each result."""
    column = table.schema.get_index(column_name)
    components = {"Observed": _decompose_variance(table.values[:, column], table.structure)}
    for label, result in results.items():
        if column not in result.dropped_columns:
            datasets = (
                result.get_completed_column(column, index) for index in range(min(result.m, MAX_DATASETS))
            )
            components[label] = np.mean(
                [_decompose_variance(values, result.structure) for values in datasets], axis=0
            )
    frame = pd.DataFrame(components, ["between", "within"]).T
    return frame.assign(icc=frame["between"] / frame.sum(axis=1))


def _decompose_variance(values: Vector, structure: RowStructure) -> Vector:
    """Return the one-way ANOVA estimates. On a common schedule, each visit's mean is subtracted first."""
    assert structure.clusters is not None
    series = pd.Series(values)
    if structure.schedule is not None:
        series = series - series.groupby(structure.times).transform("mean")
    is_observed = series.notna().to_numpy()
    values, clusters = series.to_numpy()[is_observed], pd.factorize(structure.clusters[is_observed])[0]
    sizes = np.bincount(clusters)
    if not 1 < len(sizes) < len(values):
        return np.full(2, np.nan)
    means = np.bincount(clusters, values) / sizes
    within = ((values - means[clusters]) ** 2).sum() / (len(values) - len(sizes))
    between_scatter = sizes @ (means - values.mean()) ** 2 - (len(sizes) - 1) * within
    return np.array([max(between_scatter / (len(values) - sizes @ sizes / len(values)), 0), within])


def compute_autocorrelations(table: Table, results: Results, column_name: str) -> pd.DataFrame:
    """Return the autocorrelation by lag, of observed pairs and of each result's pairs with an imputed value.

    It is 1 minus the semivariogram over the observed variance, which needs no mean of the few imputed cells.
    """
    column, order = table.schema.get_index(column_name), sort_rows(table)
    values, clusters = table.values[order, column], get_cluster_codes(table)[order]
    lags = np.arange(1, int(np.clip(np.bincount(clusters).max() // 4, 1, MAX_LAG)) + 1)
    semivariograms = {"Observed": _compute_semivariogram(values, clusters, ~np.isnan(values), lags)}
    for label, result in results.items():
        assert result.structure.times is not None
        order = np.lexsort((result.structure.times, _get_clusters(result)))
        completed = result.get_completed_column(column)[order]
        is_imputed = np.isnan(result.original_values[order, column]) & ~np.isnan(completed)
        if is_imputed.any():
            semivariograms[label] = _compute_semivariogram(
                completed, _get_clusters(result)[order], is_imputed, lags
            )
    return 1 - pd.DataFrame(semivariograms, lags) / np.nanvar(values)


def _compute_semivariogram(values: Vector, clusters: Index, is_anchor: Mask, lags: Index) -> Vector:
    anchors = np.flatnonzero(is_anchor)
    anchors = anchors[sample_indices(len(anchors), MAX_SAMPLED_CELLS), None]
    neighbours = np.concatenate([anchors - lags, anchors + lags])
    anchors, clipped = np.concatenate([anchors, anchors]), neighbours.clip(0, len(values) - 1)
    is_pair = (clipped == neighbours) & (clusters[clipped] == clusters[anchors])
    squares = np.where(is_pair, (values[clipped] - values[anchors]) ** 2, np.nan)
    return pd.DataFrame(squares).mean().to_numpy() / 2


def _get_clusters(result: Imputation) -> Index:
    clusters = result.structure.clusters
    return np.zeros(result.missing_index.row_count, np.intp) if clusters is None else clusters
