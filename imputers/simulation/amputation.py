"""Amputation: removes values by a known mechanism, so that methods can be scored against the truth.

A row's log-odds of missingness are linear in a driver column, as in Schouten, Lugtig & Vink (2018),
"Generating missing values for simulation purposes", J. Stat. Comput. Simul. 88(15), 2909-2930.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.formatting import format_names
from imputers.recipe import Recipe
from imputers.validation import validate_type

MECHANISMS = ("MCAR", "MAR", "MNAR")


@dataclass(frozen=True)
class AmputationModel:
    """The missingness mechanism of one column of a matrix."""

    column: int
    proportion: float
    driver: int | None = None
    """The column that missingness depends on: None for MCAR, another column for MAR, `column` for MNAR."""
    strength: float = 0.0

    def sample_missing_rows(self, values: Matrix, rng: Rng) -> Index:
        """Sample exactly `proportion` of the observed rows; with the same `rng`, a larger one adds rows.

        Taking the top rows of the driver plus logistic noise is a logistic model with an implicit intercept.
        """
        observed_rows = np.flatnonzero(~np.isnan(values[:, self.column]))
        propensities = rng.logistic(size=len(observed_rows))
        if self.driver is not None:
            propensities += self.strength * _standardize_values(values[observed_rows, self.driver])
        return observed_rows[np.argsort(-propensities)[: round(self.proportion * len(observed_rows))]]

    def ampute_values(self, values: Matrix, rng: Rng) -> Matrix:
        amputed_values = values.copy(order="F")
        amputed_values[self.sample_missing_rows(values, rng), self.column] = np.nan
        return amputed_values


def ampute(
    data: TableLike,
    columns: str | Iterable[str],
    *,
    share: float = 0.3,
    mechanism: str = "MCAR",
    driver: str | None = None,
    strength: float = 2.0,
    seed: int = 0,
) -> pd.DataFrame:
    """Return a copy of a table with values removed by a known mechanism.

    Parameters
    ----------
    data : Table, DataFrame or array
    columns : str or iterable of str
        The columns to remove values from.
    share : float
        The proportion of each column's observed values to remove, from 0 to below 1.
    mechanism : {"MCAR", "MAR", "MNAR"}
        The odds of removal are constant under MCAR, depend on `driver` under MAR, and on the value itself
        under MNAR.
    driver : str, optional
        For MAR. The default is the column most correlated with the amputed one. A category enters by the
        order of its levels.
    strength : float
        The change in log-odds per standard deviation of the driver. A negative one removes low values.
    seed : int

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"x": [0.5 * i for i in range(10)], "y": [1.5 * i for i in range(10)]})
    >>> ampute(frame, "y", share=0.3, mechanism="MAR").isna().sum().to_dict()
    {'x': 0, 'y': 3}
    """
    table = as_table(data)
    amputed_columns = table.schema.get_indices([columns] if isinstance(columns, str) else map(str, columns))
    if not len(amputed_columns):
        raise InvalidParameterError("`columns` must name at least one column.")
    seed = Recipe().replace(seed=seed).seed  # validates the seed
    missing_mask = np.zeros(table.shape, dtype=bool)
    for column in amputed_columns.tolist():
        model = create_amputation_model(table, column, share, mechanism, driver, strength, amputed_columns)
        missing_mask[
            model.sample_missing_rows(table.values, np.random.default_rng([seed, column])), column
        ] = True
    return (data if isinstance(data, pd.DataFrame) else table.frame).mask(missing_mask)


def create_amputation_model(
    table: Table,
    column: int,
    share: float,
    mechanism: str,
    driver: str | None,
    strength: float,
    amputed_columns: Iterable[int] = (),
) -> AmputationModel:
    """Validate the parameters of `ampute` for one column. None of `amputed_columns` can be a MAR driver."""
    share, strength = validate_type(share, float, "`share`"), validate_type(strength, float, "`strength`")
    mechanism_name = str(mechanism).upper()
    if mechanism_name not in MECHANISMS:
        raise InvalidParameterError(
            f"`mechanism` must be one of {format_names(MECHANISMS)}; got '{mechanism}'."
        )
    if not 0 <= share < 1:
        raise InvalidParameterError(f"`share` must be from 0 to below 1, such as 0.3 for 30%; got {share:g}.")
    if not np.isfinite(strength):
        raise InvalidParameterError(f"`strength` must be finite; got {strength}.")
    if mechanism_name != "MAR":
        if driver is not None:
            raise InvalidParameterError(f"`driver` applies only to the mechanism 'MAR'; got '{mechanism}'.")
        return AmputationModel(column, share, column if mechanism_name == "MNAR" else None, strength)

    excluded_columns = [column, *amputed_columns]
    if driver is None:
        driver_column = find_most_correlated(table, column, excluded_columns)
    else:
        driver_column = table.schema.get_index(driver)
    if driver_column in excluded_columns:
        raise InvalidParameterError(
            f"Under MAR, `driver` must not be an amputed column; got '{driver}'. Choose another, or MNAR."
        )
    if not _standardize_values(table.values[:, driver_column]).any():
        raise InvalidParameterError(
            f"`driver` must vary, and '{table.schema.names[driver_column]}' is constant."
        )
    return AmputationModel(column, share, driver_column, strength)


def find_most_correlated(table: Table, column: int, excluded_columns: Iterable[int]) -> int:
    candidates = np.setdiff1d(np.flatnonzero(table.schema.is_predictor), list(excluded_columns))
    if not len(candidates):
        raise InvalidParameterError(
            f"No column is left to relate '{table.schema.names[column]}' to. Keep another column complete."
        )
    z_scores = _standardize_values(table.values[:, column])
    return max(
        candidates.tolist(), key=lambda other: abs(z_scores @ _standardize_values(table.values[:, other]))
    )


def _standardize_values(values: Vector) -> Vector:
    """Return z-scores. A missing value scores 0, so that missingness depends only on observed values."""
    observed_mask = ~np.isnan(values)
    observed_values, z_scores = values[observed_mask], np.zeros(len(values))
    if len(observed_values) and observed_values.min() < observed_values.max():
        deviations = observed_values - observed_values.mean()
        z_scores[observed_mask] = deviations / np.sqrt(deviations @ deviations / len(deviations))
    return z_scores
