"""Valid ranges, outside which numbers become missing values. A range is stored as `Column.valid`."""

import numpy as np
import pandas as pd

from imputers.arrays import Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.errors import InvalidParameterError

type ValidRange = tuple[float | None, float | None]
MAD_TO_SD = 1.4826


def robust_range(data: TableLike, column: str, spreads: float = 3.5) -> ValidRange:
    """Return the median minus and plus a multiple of the robust SD (Iglewicz & Hoaglin 1993).

    Each side has its own scale, so that the long tail of a skewed column is not flagged.

    Parameters
    ----------
    data : Table or DataFrame
    column : str
        A numeric column. Its declared range, if any, is ignored.
    spreads : float
        The number of robust standard deviations on each side.

    Returns
    -------
    tuple of float
        The lower and upper limits.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import robust_range
    >>> robust_range(pd.DataFrame({"x": [8, 9, 10, 11, 12, 13, 500]}), "x")
    (3.22, 18.78)
    """
    if not spreads > 0:
        raise InvalidParameterError(f"`spreads` must be above 0; got {spreads}.")
    values = _get_unrestricted_values(data, column)
    observed = values[~np.isnan(values)]
    if not observed.size:
        raise InvalidParameterError(f"'{column}' has no observed values, so it has no outliers.")
    median = float(np.median(observed))
    lower = median - spreads * _compute_robust_sd(median - observed[observed <= median])
    upper = median + spreads * _compute_robust_sd(observed[observed >= median] - median)
    return _round_limit(lower, upper - lower), _round_limit(upper, upper - lower)


def outliers(data: TableLike, column: str, valid: ValidRange) -> pd.DataFrame:
    """List the cells that a valid range would make missing.

    Parameters
    ----------
    data : Table or DataFrame
    column : str
        A numeric column. Its declared range, if any, is ignored.
    valid : tuple of float or None
        The lower and upper limits. None means no limit.

    Returns
    -------
    pandas.DataFrame
        Each cell's `row`, counting from 1, and `value`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import outliers
    >>> outliers(pd.DataFrame({"x": [8, 9, 500]}), "x", (None, 100)).to_dict("records")
    [{'row': 3, 'value': 500.0}]
    """
    lower = -np.inf if valid[0] is None else valid[0]
    upper = np.inf if valid[1] is None else valid[1]
    if lower > upper:
        raise InvalidParameterError(
            f"The lower limit of `valid` for '{column}' must not exceed the upper; got {lower:g} and "
            f"{upper:g}."
        )
    values = _get_unrestricted_values(data, column)
    rows = np.flatnonzero((values < lower) | (values > upper))
    return pd.DataFrame({"row": rows + 1, "value": values[rows]})


def _get_unrestricted_values(data: TableLike, column: str) -> Vector:
    """Return the column's values as they are without its valid range."""
    table = as_table(data).declare(column, valid=(None, None))
    column_index = table.schema.get_index(column)
    if not table.schema.is_numeric[column_index]:
        kind = table.schema.kinds[column_index]
        raise InvalidParameterError(f"'{column}' is of kind {kind}. Only numbers have outliers.")
    return table.values[:, column_index]


def _compute_robust_sd(deviations: Vector) -> float:
    if median_deviation := float(np.median(deviations)):
        return MAD_TO_SD * median_deviation
    # Most values equal the median, so use the deviations of the others.
    nonzero_deviations = deviations[deviations > 0]
    return float(np.median(nonzero_deviations)) if nonzero_deviations.size else 0.0


def _round_limit(limit: float, range_width: float) -> float:
    """Round to the fourth significant digit of `range_width`."""
    return round(limit, 3 - int(np.floor(np.log10(range_width)))) if range_width else limit
