"""The columns that may be clusters or time, screened on a small sample of the rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.data.table import Table
from imputers.detection import _name_hints as hints
from imputers.detection._design_statistics import (
    combine_codes,
    sample_rows,
)
from imputers.schema import DetectionKind, Kind

MIN_OBSERVED_FRACTION = 0.9
STRONG_Z_SCORE = 4.0
SCREENING_ROWS = 500
_MAX_SEARCHED_COLUMNS = 60
_MAX_EVIDENCE_COLUMNS = 16


class Candidates:
    """The columns of one table that may have a structure, and access to samples of its rows."""

    def __init__(self, table: Table) -> None:
        self.values, self.schema = table.values, table.schema
        columns = np.arange(len(table.schema))
        if len(columns) > _MAX_SEARCHED_COLUMNS:
            # A wide table has its design columns at either end.
            columns = np.r_[columns[: _MAX_SEARCHED_COLUMNS - 10], columns[-10:]]
        self._columns = columns
        self.screening_rows = sample_rows(len(table.values), SCREENING_ROWS)
        screening_sample = table.values[np.ix_(self.screening_rows, columns)]
        is_candidate = table.get_detectable_mask(DetectionKind.STRUCTURE)[columns]
        is_candidate &= (~np.isnan(screening_sample)).mean(axis=0) >= MIN_OBSERVED_FRACTION
        is_candidate &= np.fmin.reduce(screening_sample) < np.fmax.reduce(screening_sample)
        is_candidate &= [table.schema.get_column(column).structure is None for column in columns.tolist()]
        self.columns: list[int] = columns[is_candidate].tolist()
        is_integer = ~(screening_sample % 1 > 0).any(axis=0)
        self.code_columns = [
            column
            for column in columns[is_candidate & is_integer].tolist()
            if self.schema.kinds[column] not in (Kind.DATE, Kind.ORDERED)
            and column not in self.named_times
            and not hints.is_stratum_name(self.schema.names[column])
            and (
                column not in table.parse_metadata.unparsed_cells
                or hints.is_cluster_name(self.schema.names[column])
            )
        ]

    @cached_property
    def named_times(self) -> list[int]:
        """The dates, and the columns whose name suggests a time."""
        return [
            column
            for column in self.columns
            if (self.schema.kinds[column] == Kind.DATE or hints.is_time_name(self.schema.names[column]))
            and self.schema.kinds[column] not in (Kind.TEXT, Kind.IDENTIFIER)
            and not hints.is_birth_name(self.schema.names[column])
        ]

    @cached_property
    def random_rows(self) -> Index:
        return sample_rows(len(self.values))

    def get_evidence_columns(self, excluded: Sequence[int]) -> Index:
        is_evidence = np.isin(self.schema.kinds[self._columns], [Kind.NUMBER, Kind.CATEGORY, Kind.ORDERED])
        columns = [column for column in self._columns[is_evidence].tolist() if column not in excluded]
        return np.array(columns[:_MAX_EVIDENCE_COLUMNS], dtype=np.intp)

    def take_values(self, rows: Index, columns: Sequence[int] | Index) -> Matrix:
        return self.values.T[np.ix_(np.asarray(columns, dtype=np.intp), rows)].T

    def get_keys(self, rows: Index, columns: Sequence[int]) -> Vector | Index:
        keys: Vector | Index = np.zeros(len(rows), np.intp)
        for column in columns:
            keys = combine_codes(keys, self.values[rows, column])
        return keys
