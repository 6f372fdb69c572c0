"""Recognises the long forms in which mice, Stata, SPSS and SAS stack imputed datasets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.arrays import Vector
from imputers.data.table import Table
from imputers.schema import UNDECLARED, DetectionKind, Schema

_KEY_NAMES = (
    # The imputation number, the row identifier, and other bookkeeping columns.
    (".imp", ".id"),
    ("_mi_m", "_mi_id", "_mi_miss"),
    ("mi_m", "mi_id"),
    ("_mj", "_mi"),
    ("_imp", "_id"),
    ("imputation_", ".id", "id_"),
    ("_imputation_",),
)


@dataclass(frozen=True, eq=False)
class StackedLayout:
    number_column: int
    numbers: Vector
    """Each row's imputation number; 0 for the original data."""
    identifier_column: int | None
    key_columns: tuple[int, ...]

    @property
    def imputation_numbers(self) -> Vector:
        return np.unique(self.numbers[self.numbers > 0])


def find_stacked_layout(table: Table) -> StackedLayout | None:
    """Return the layout if `table` has a known imputation-number column with several values."""
    column_by_name = {
        name.lower(): column
        for column, name in enumerate(table.schema.names)
        if "_" in name or name.startswith(".")
    }
    for number_name, *other_names in _KEY_NAMES:
        if (number_column := column_by_name.get(number_name)) is None:
            continue
        numbers = _decode_numbers(table.values[:, number_column], table.schema, number_column)
        if (numbers % 1 == 0).all() and 0 <= numbers.min() < numbers.max():
            key_columns = [column_by_name[name] for name in other_names if name in column_by_name]
            identifier_column = column_by_name.get(other_names[0]) if other_names else None
            return StackedLayout(number_column, numbers, identifier_column, (number_column, *key_columns))
    return None


def detect_stacked_layout(table: Table) -> StackedLayout | None:
    """As `find_stacked_layout`, unless the user has turned structure detection off for the column."""
    if DetectionKind.STRUCTURE not in table.detection.kinds or (layout := find_stacked_layout(table)) is None:
        return None
    declaration = table.user_declarations.get(table.schema.names[layout.number_column], UNDECLARED)
    return None if declaration.structure or DetectionKind.STRUCTURE in declaration.skip_detection else layout


def _decode_numbers(values: Vector, schema: Schema, column: int) -> Vector:
    if column not in schema.levels or np.isnan(values).any():
        return values
    labels = pd.Series(schema.levels[column].astype(str)).replace("Original data", "0")  # SPSS's value label
    return pd.to_numeric(labels, errors="coerce").to_numpy(float)[values.astype(np.intp)]
