"""Pairwise deletion (available-case analysis), for comparison with listwise deletion and EM."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.data.dataframe import TableLike, as_table
from imputers.diagnostics.em_estimates import (
    MAX_COLUMNS,
    EmEstimates,
    EstimationError,
    ExclusionReason,
    FailureCause,
    em,
    format_exclusions,
    select_numeric_columns,
)


@dataclass(frozen=True, eq=False)
class Deletion:
    """Estimates from the available rows. Covariances have divisor n - 1, and are NaN with too few rows."""

    mean: pd.Series
    covariance: pd.DataFrame
    correlation: pd.DataFrame
    n: pd.DataFrame
    """The number of rows used for each pair of columns."""


@dataclass(frozen=True, eq=False)
class Pairwise(Deletion):
    """The result of `pairwise`."""

    listwise: Deletion
    em: EmEstimates | None
    em_error: EstimationError | None
    """Why `em` is None."""
    min_eigenvalue: float
    """Of the pairwise correlation matrix; NaN if a correlation is undefined."""
    left_out: Mapping[str, ExclusionReason]

    @property
    def positive_semidefinite(self) -> bool:
        return self.min_eigenvalue > -1e-10

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on excluded columns, invalid correlations and a failure of EM."""
        notes = [format_exclusions(self.left_out)] if self.left_out else []
        if np.isnan(self.min_eigenvalue):
            notes.append(
                "Some pairs have no correlation: too few rows have both, or one is constant in them."
            )
        elif not self.positive_semidefinite:
            notes.append(
                "The pairwise correlations are not positive semi-definite (smallest eigenvalue "
                f"{self.min_eigenvalue:.2g}): no complete table could have them all, so a regression or "
                "factor analysis on them can give impossible results."
            )
        if self.em_error is not None:
            notes.append(f"There are no EM estimates. {self.em_error}")
        return tuple(notes)

    def side_by_side(self, statistic: str) -> pd.DataFrame:
        """Tabulate `statistic` ('mean', 'covariance' or 'correlation') by estimator, per column or pair."""
        names = self.mean.index
        if statistic == "mean":
            first = second = np.arange(len(names))
            columns = {"column": names[first]}
        else:
            first, second = np.triu_indices(len(names), int(statistic == "correlation"))
            columns = {"column": names[first], "with": names[second]}
        columns["rows"] = self.n.to_numpy()[first, second]
        for estimator, estimates in {"pairwise": self, "listwise": self.listwise, "em": self.em}.items():
            if estimates is None:
                columns[estimator] = np.nan
            elif statistic == "mean":
                columns[estimator] = estimates.mean.reindex(names).to_numpy()
            else:
                matrix = getattr(estimates, statistic).reindex(index=names, columns=names)
                columns[estimator] = matrix.to_numpy()[first, second]
        return pd.DataFrame(columns)


def pairwise(data: TableLike, columns: Iterable[str] | None = None) -> Pairwise:
    """Estimate means, covariances and correlations by pairwise deletion, listwise deletion and EM.

    Parameters
    ----------
    data : Table or DataFrame
        The incomplete data.
    columns : iterable of str, optional
        Numeric or ordinal columns. The default is every numeric column.

    Returns
    -------
    Pairwise
        With the pairwise `mean`, `covariance`, `correlation` and `n`, and the `listwise` and `em` estimates.

    Raises
    ------
    GaplensError
        If there is no non-constant numeric column, or there are more than 300.

    Examples
    --------
    >>> import pandas as pd
    >>> import imputers
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 8, None, None]})
    >>> imputers.pairwise(frame).side_by_side("mean").round(2)
      column  rows  pairwise  listwise   em
    0      x     6       3.5       2.5  3.5
    1      y     4       5.0       5.0  7.2
    """
    table = as_table(data)
    selected, exclusions = select_numeric_columns(table, columns)
    if not 0 < len(selected) <= MAX_COLUMNS:
        raise EstimationError(
            FailureCause.TOO_MANY_COLUMNS if len(selected) else FailureCause.NO_NUMERIC_COLUMNS,
            f"Pairwise deletion needs 1 to {MAX_COLUMNS} non-constant numeric columns; got "
            f"{len(selected):,}. Select other columns. {format_exclusions(exclusions)}".strip(),
        )
    frame = pd.DataFrame(table.values[:, selected], columns=table.schema.get_names(selected), copy=False)
    available_cases = _estimate_from_available_cases(frame)
    min_eigenvalue = np.nan
    if available_cases.correlation.notna().all(axis=None):
        min_eigenvalue = float(np.linalg.eigvalsh(available_cases.correlation)[0])
    em_estimates, em_error = None, None
    try:
        em_estimates = em(table, frame.columns, tolerance=1e-7)
    except EstimationError as error:
        em_error = error.with_traceback(None)
    return Pairwise(
        **vars(available_cases),
        listwise=_estimate_from_available_cases(frame[~table.missing[:, selected].any(axis=1)]),
        em=em_estimates,
        em_error=em_error,
        min_eigenvalue=min_eigenvalue,
        left_out=exclusions,
    )


def _estimate_from_available_cases(frame: pd.DataFrame) -> Deletion:
    observed = frame.notna().astype(float)
    pair_counts = (observed.T @ observed).astype(int)
    if len(frame) < 2:
        return Deletion(frame.mean(), pair_counts * np.nan, pair_counts * np.nan, pair_counts)
    return Deletion(frame.mean(), frame.cov(), frame.corr(), pair_counts)
