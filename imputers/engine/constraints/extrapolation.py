"""Keeps models from extrapolating: to or from an outlier, and along a time axis that shows no trend."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.data.time_axes import find_time_axes
from imputers.events import Log
from imputers.events.constraints import MAX_LISTED_ROWS, OutliersExcluded, TrendNotExtrapolated
from imputers.numerics.outlier_detection import MIN_OBSERVED_COUNT
from imputers.schema import DetectionKind, Role, Schema

NEW_ROW_MARGIN = 3.0
"""A value in a new row is an outlier if it is this many training ranges beyond the training range."""
MAX_UNTESTED_REACH = 0.5
"""Missing values that lie further beyond the observed span of a time axis, in spans, need a trend test."""
MIN_TREND_T = 3.0
_MAX_TREND_ROWS = 5000
_MAX_TREND_COVARIATES = 20


def get_outlier_candidates(schema: Schema) -> Index:
    """Return the numeric predictors, except design columns and those for which detection is turned off."""
    is_candidate = schema.is_numeric & schema.is_predictor
    for name, declaration in schema.declared.items():
        column = schema.get_index(name)
        if DetectionKind.OUTLIERS in declaration.skip_detection or schema.get_structure(column):
            is_candidate[column] = False
    return np.flatnonzero(is_candidate)


@dataclass(frozen=True, eq=False)
class OutlierFences:
    """Per column, the range outside which a value in a new row is an outlier."""

    low: Vector
    high: Vector

    @classmethod
    def fit(cls, values: Matrix, columns: Index) -> OutlierFences:
        """Only `columns` get fences, and only if they vary and have enough observed values."""
        low, high = np.full(values.shape[1], -np.inf), np.full(values.shape[1], np.inf)
        selected = values[:, columns]
        minima, maxima = np.fmin.reduce(selected), np.fmax.reduce(selected)
        has_fences = (np.count_nonzero(~np.isnan(selected), axis=0) >= MIN_OBSERVED_COUNT) & (minima < maxima)
        margins = np.where(has_fences, NEW_ROW_MARGIN * (maxima - minima), np.inf)
        low[columns], high[columns] = minima - margins, maxima + margins
        return cls(low, high)

    def find_outlier_rows(self, values: Matrix) -> dict[int, Index]:
        outlier_mask = (values < self.low) | (values > self.high)
        columns = np.flatnonzero(outlier_mask.any(axis=0)).tolist()
        return {column: np.flatnonzero(outlier_mask[:, column]) for column in columns}


def mask_outliers(
    values: Matrix, outlier_rows: Mapping[int, Index], schema: Schema, source_rows: Index | None, log: Log
) -> Matrix:
    """Return `values` with NaN for the outliers, and log their rows."""
    masked = values.copy(order="F") if outlier_rows else values
    for column, rows in outlier_rows.items():
        masked[rows, column] = np.nan
        row_numbers = 1 + (rows if source_rows is None else source_rows[rows])[:MAX_LISTED_ROWS]
        listed_values = tuple(values[rows[:MAX_LISTED_ROWS], column].tolist())
        log.record_event(
            OutliersExcluded(
                tuple(row_numbers.tolist()), listed_values, column=schema.names[column], count=len(rows)
            )
        )
    return masked


def find_unsupported_trends(values: Matrix, schema: Schema, log: Log) -> dict[int, list[int]]:
    """Return, per incomplete column, the time axes along which it would be extrapolated without evidence."""
    axes = find_time_axes(values, schema)
    if not axes:
        return {}
    sample = values[:: 1 + len(values) // _MAX_TREND_ROWS]
    is_empty = np.isnan(sample)
    is_target = (schema.roles == Role.FILL) & is_empty.any(axis=0) & ((~is_empty).sum(axis=0) > 3)
    is_target[axes] = False
    for name, declaration in schema.declared.items():
        if declaration.predictors is not None or DetectionKind.OUTLIERS in declaration.skip_detection:
            is_target[schema.get_index(name)] = False
    targets = np.flatnonzero(is_target)
    covariates = np.setdiff1d(np.flatnonzero(schema.is_numeric & schema.is_predictor), axes)
    excluded_axes = defaultdict(list)
    for axis in axes:
        times = sample[:, [axis]]
        observed_times = np.where(is_empty[:, targets], np.nan, times)
        first, last = np.fmin.reduce(observed_times), np.fmax.reduce(observed_times)
        reach = np.fmax(first - np.fmin.reduce(times), np.fmax.reduce(times) - last)
        for target in targets[reach > MAX_UNTESTED_REACH * (last - first)].tolist():
            rows = sample[~is_empty[:, target] & ~is_empty[:, axis]]
            others = covariates[covariates != target][: min(_MAX_TREND_COVARIATES, len(rows) // 10)]
            if not _has_trend(rows[:, axis], rows[:, target], rows[:, others]):
                excluded_axes[target].append(axis)
    for target, columns in excluded_axes.items():
        log.record_event(TrendNotExtrapolated(tuple(schema.get_names(columns)), column=schema.names[target]))
    return dict(excluded_axes)


def _has_trend(times: Vector, response: Vector, covariates: Matrix) -> bool:
    """Test the partial correlation with time, at the effective sample size of AR(1) errors."""
    if not np.ptp(times) or not np.ptp(response):
        return False
    column_means = np.nansum(covariates, axis=0) / np.maximum((~np.isnan(covariates)).sum(axis=0), 1)
    covariates = np.nan_to_num(covariates - column_means)
    pair = np.column_stack([times, response])
    pair = (pair - pair.mean(axis=0)) / pair.std(axis=0)
    pair -= covariates @ np.linalg.lstsq(covariates, pair)[0]
    adjusted_times, adjusted_response = pair[np.argsort(times, kind="stable")].T
    time_sum = max(adjusted_times @ adjusted_times, 1e-12)
    slope = adjusted_times @ adjusted_response / time_sum
    residuals = adjusted_response - slope * adjusted_times
    residual_sum = max(residuals @ residuals, 1e-20)
    autocorrelation = np.clip(residuals[1:] @ residuals[:-1] / residual_sum, 0, 0.99)
    effective_df = (len(times) - 2 - covariates.shape[1]) * (1 - autocorrelation) / (1 + autocorrelation)
    return bool(slope**2 * time_sum * effective_df > MIN_TREND_T**2 * residual_sum)
