"""The complete-case analysis: the same model without imputation."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from imputers.data.missing_index import MissingIndex
from imputers.data.table import Table
from imputers.errors import GaplensError
from imputers.models.estimate_pooling import CustomAnalysis
from imputers.models.pooling import Analysis, ImputedDatasets, PooledResult, PoolingError
from imputers.numerics.threads import limit_blas_threads

_NO_COMPLETE_ROWS = "No row has an observed value in every column of the analysis."


def fit_complete_cases(table: Table, analysis: Analysis) -> PooledResult:
    """Fit `analysis` to the rows in which all its columns are observed."""
    is_complete = ~np.isnan(table.values[:, analysis.get_columns(table.schema)]).any(axis=1)
    if not is_complete.any():
        raise PoolingError(_NO_COMPLETE_ROWS)
    datasets = ImputedDatasets(table.schema, 1, lambda column_index, _: table.values[:, column_index])
    with limit_blas_threads():
        return analysis.fit(datasets.select_rows([is_complete]))


def check_references(fit: PooledResult, pooled: PooledResult) -> PooledResult:
    """Return `fit`, if its terms mean the same as those of `pooled`."""
    if fit.references != pooled.references:
        raise PoolingError("None of its rows has the reference level, so its terms are not comparable.")
    return fit


def add_complete_cases(
    pooled: PooledResult,
    table: Table,
    analysis: Analysis,
    datasets: ImputedDatasets,
    missing_index: MissingIndex,
) -> PooledResult:
    """Set `pooled.complete_cases`, or say why that analysis fails. `missing_index` describes `datasets`."""
    try:
        if isinstance(analysis, CustomAnalysis):
            fit = _fit_function(analysis, datasets, missing_index)
        else:
            fit = check_references(fit_complete_cases(table, analysis), pooled)
    except GaplensError as error:
        return replace(pooled, complete_case_failure=str(error))
    return replace(pooled, complete_cases=fit)


def _fit_function(
    analysis: CustomAnalysis, datasets: ImputedDatasets, missing_index: MissingIndex
) -> PooledResult:
    """Fit a function to the rows that are complete in the columns that affect its estimates."""
    assert datasets.get_frame is not None
    frame, get_column = datasets.get_frame(0), datasets.get_dataset(0)
    single_dataset = replace(datasets, m=1, get_frame=lambda _: frame)
    expected = analysis.fit(single_dataset).table[["estimate", "within"]]

    def find_used_columns(columns: list[int]) -> list[int]:
        """Replace the imputed values of `columns`, and bisect them if that changes the result."""
        altered = frame.copy()
        for column in columns:
            values, rows, sources = get_column(column), missing_index.get_rows(column), np.arange(len(frame))
            low, high = pd.Series(values).fillna(np.inf).argmin(), pd.Series(values).fillna(-np.inf).argmax()
            sources[rows] = np.where(values[rows] == values[low], high, low)
            altered.isetitem(column, frame.iloc[:, column].array.take(sources))
        # A user's function can raise anything on altered values, which shows that it reads them.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            table = analysis.fit(replace(single_dataset, get_frame=lambda _: altered)).table
            if table[expected.columns].equals(expected):
                return []
        middle = len(columns) // 2
        return (
            find_used_columns(columns[:middle]) + find_used_columns(columns[middle:]) if middle else columns
        )

    incomplete_columns = np.flatnonzero(missing_index.counts).tolist()
    is_complete = np.ones(len(frame), dtype=bool)
    for column in {*find_used_columns(incomplete_columns), *analysis.get_condition_columns(datasets.schema)}:
        is_complete[missing_index.get_rows(column)] = False
    if not is_complete.any():
        raise PoolingError(_NO_COMPLETE_ROWS)
    try:
        return analysis.fit(single_dataset.select_rows([is_complete]))
    except GaplensError:
        raise
    except Exception as error:
        raise PoolingError(f"`function` raised {error!r} on the complete cases.") from error
