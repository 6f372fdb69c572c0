"""Reads the imputed datasets that another program, or an earlier export, stacked in one file."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from imputers.data.dataframe import as_table
from imputers.data.stacked_layout import find_stacked_layout
from imputers.engine.unstacking import import_imputations, unstack_table
from imputers.errors import ReadError
from imputers.io.reading import FileInput, read
from imputers.result import Imputation
from imputers.schema import Column, DetectionKind
from imputers.validation import validate_type


def read_imputations(
    file: FileInput | pd.DataFrame,
    *,
    columns: Mapping[str, Column | Mapping[str, Any]] | None = None,
    **read_options: Any,
) -> Imputation:
    r"""Read imputed datasets in the long form of mice, Stata, SPSS or SAS, with or without the original rows.

    Without the original rows, a cell counts as imputed if it differs between the datasets.

    Parameters
    ----------
    file : str, path-like, binary file object, bytes or DataFrame
        It has a column `.imp`, `_mi_m`, `_mj`, `Imputation_` or `_Imputation_`.
    columns : mapping of str to Column or dict, optional
        Declarations by column name.
    **read_options
        As for `read`.

    Returns
    -------
    Imputation

    Examples
    --------
    >>> import imputers
    >>> result = imputers.read_imputations(b".imp,.id,x\n1,1,4\n1,2,7\n2,1,4\n2,2,9\n")
    >>> result.m, result.completed(1)["x"].tolist()
    (2, [4.0, 9.0])
    """
    kinds = read_options.pop("detect", [DetectionKind.MISSING_CODES])
    if isinstance(file, pd.DataFrame):
        declared = validate_type(dict(columns or {}), dict[str, Column], "A column declaration")
        table = as_table(file, detect=kinds).replace_declarations(declared)
    else:
        table = read(file, columns=columns, detect=kinds, **read_options)
    if (layout := find_stacked_layout(table)) is None:
        raise ReadError(
            f"'{table.source.name}' does not hold stacked imputed datasets: it needs a column '.imp', "
            "'_mi_m' or 'Imputation_' that numbers them. In mice, export complete(imp, 'long', include = "
            "TRUE); in Stata, run 'mi convert flong' first."
        )
    result = import_imputations(unstack_table(table, layout))
    assert result is not None
    return result
