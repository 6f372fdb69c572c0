"""The dependence between a table's rows: clusters, time, and the survey and survival columns."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Vector
from imputers.data.coded_cells import CodedCells
from imputers.errors import InvalidParameterError
from imputers.formatting import format_names
from imputers.schema import Kind, Schema, Structure

MAX_CLUSTER_LEVELS = 2
MIN_SERIES_LENGTH = 30
"""Clusters with this many rows on average, ordered by time, are series and not repeated measures."""
MIN_SHORT_SERIES_LENGTH = 8
MIN_SCHEDULE_COVERAGE = 0.5
"""The fraction of subject-by-time cells that have a row, from which the times are a common schedule."""


class DesignType(StrEnum):
    """The study design that the cluster and time columns imply."""

    INDEPENDENT = "independent"
    CLUSTERS = "clusters"
    COMMON_SCHEDULE = "common_schedule"
    IRREGULAR_VISITS = "irregular_visits"
    SERIES = "series"
    STACKED_SERIES = "stacked_series"


@dataclass(frozen=True, eq=False, kw_only=True)
class RowStructure:
    """The structure columns by index, and their values with one element per row."""

    design: DesignType = DesignType.INDEPENDENT
    cluster_columns: tuple[int, ...] = ()
    """Outermost level first."""
    time_column: int | None = None
    weight_column: int | None = None
    stratum_column: int | None = None
    duration_column: int | None = None
    event_column: int | None = None
    cluster_codes: tuple[Index, ...] = ()
    """Per level, each row's cluster. A row without a cluster label is a cluster of its own."""
    cluster_counts: tuple[int, ...] = ()
    """Per level, an upper bound of the codes."""
    cluster_keys: tuple[Matrix, ...] = ()
    """Per level, the stratum and cluster values of each code of the training table."""
    times: Vector | None = None
    weights: Vector | None = None
    strata: Vector | None = None
    schedule: Vector | None = None
    """The ascending visit times of a common schedule."""
    coded_cells: CodedCells = field(default_factory=CodedCells)

    @classmethod
    def from_values(cls, values: Matrix, schema: Schema) -> RowStructure:
        """Build the structure that the declarations of `schema` describe."""
        if not any(declaration.structure for declaration in schema.declared.values()):
            return INDEPENDENT_ROWS
        structure = cls(
            cluster_columns=_order_cluster_columns(values, schema),
            time_column=_get_single_column(schema, Structure.TIME),
            weight_column=_get_single_column(schema, Structure.WEIGHT),
            stratum_column=_get_single_column(schema, Structure.STRATUM),
            duration_column=_get_single_column(schema, Structure.DURATION),
            event_column=_get_single_column(schema, Structure.EVENT),
        ).encode_rows(values)
        design, schedule = classify_design(structure.clusters, structure.times)
        return replace(structure, design=design, schedule=schedule)

    @property
    def clusters(self) -> Index | None:
        """Each row's innermost cluster."""
        return self.cluster_codes[-1] if self.cluster_codes else None

    @property
    def columns(self) -> tuple[int, ...]:
        """Every column that has a structure."""
        others = (
            self.time_column,
            self.weight_column,
            self.stratum_column,
            self.duration_column,
            self.event_column,
        )
        return (*self.cluster_columns, *(column for column in others if column is not None))

    def encode_rows(self, values: Matrix) -> RowStructure:
        """Return this design for the rows of `values`. Known clusters keep their codes."""
        key_columns = [] if self.stratum_column is None else [self.stratum_column]
        cluster_codes, cluster_counts, cluster_keys = [], [], []
        for level, column in enumerate(self.cluster_columns):
            key_columns.append(column)
            keys = values[:, key_columns]
            known_keys = self.cluster_keys[level] if self.cluster_keys else keys[:0]
            codes = _encode_keys(np.concatenate([known_keys, keys]))[len(known_keys) :]
            cluster_codes.append(codes)
            cluster_counts.append(max(len(known_keys), int(codes.max(initial=-1)) + 1))
            if not self.cluster_keys:
                known_keys = np.empty((cluster_counts[-1], len(key_columns)))
                known_keys[codes] = keys
            cluster_keys.append(known_keys)
        times, weights, strata = (
            None if column is None else values[:, column]
            for column in (self.time_column, self.weight_column, self.stratum_column)
        )
        return replace(
            self,
            cluster_codes=tuple(cluster_codes),
            cluster_counts=tuple(cluster_counts),
            cluster_keys=tuple(cluster_keys),
            times=times,
            weights=weights,
            strata=strata,
        )

    def take_rows(self, rows: Index) -> RowStructure:
        """Return the structure of these rows, with unchanged codes."""
        times, weights, strata = (
            None if vector is None else vector[rows] for vector in (self.times, self.weights, self.strata)
        )
        cluster_codes = tuple(codes[rows] for codes in self.cluster_codes)
        structure = replace(self, cluster_codes=cluster_codes, times=times, weights=weights, strata=strata)
        return structure.with_coded_cells(self.coded_cells.take_rows(rows))

    def with_coded_cells(self, coded_cells: CodedCells) -> RowStructure:
        return replace(self, coded_cells=coded_cells) if coded_cells or self.coded_cells else self


INDEPENDENT_ROWS = RowStructure()


def classify_design(clusters: Index | None, times: Vector | None) -> tuple[DesignType, Vector | None]:
    """Return the design, and its schedule if it has one. `clusters` are dense codes."""
    if times is None or not (has_time := ~np.isnan(times)).any():
        return (DesignType.INDEPENDENT if clusters is None else DesignType.CLUSTERS), None
    if clusters is None or not clusters.any():
        return DesignType.SERIES, None
    cluster_count = int(clusters.max()) + 1
    # A few clusters with more times than clusters cannot support a model of each visit.
    if len(clusters) / cluster_count >= min(
        MIN_SERIES_LENGTH, max(2 * cluster_count, MIN_SHORT_SERIES_LENGTH)
    ):
        return DesignType.STACKED_SERIES, None
    schedule = np.sort(pd.unique(times[has_time]))
    if len(schedule) * cluster_count * MIN_SCHEDULE_COVERAGE <= has_time.sum():
        cells = clusters[has_time] * len(schedule) + schedule.searchsorted(times[has_time])
        if np.bincount(cells).max() == 1:
            return DesignType.COMMON_SCHEDULE, schedule
    return DesignType.IRREGULAR_VISITS, None


def _encode_keys(keys: Matrix) -> Index:
    """Number the distinct rows of `keys` in order of appearance. A NaN in the last column matches nothing."""
    codes, labels = pd.factorize(keys[:, -1])
    is_unlabelled = codes < 0
    if keys.shape[1] == 1 and not is_unlabelled.any():
        return codes
    codes[is_unlabelled] = len(labels) + np.arange(np.count_nonzero(is_unlabelled))
    for outer_values in keys.T[:-1]:
        outer_codes, outer_labels = pd.factorize(outer_values, use_na_sentinel=False)
        codes = codes * len(outer_labels) + outer_codes
    return pd.factorize(codes)[0]


def _order_cluster_columns(values: Matrix, schema: Schema) -> tuple[int, ...]:
    """The first column is the outer level, unless each of its clusters lies within one of the second's."""
    columns = schema.get_structure_columns(Structure.CLUSTER)
    if len(columns) < MAX_CLUSTER_LEVELS:
        return columns
    pairs = pd.DataFrame(values[:, columns]).dropna().drop_duplicates()
    return columns[::-1] if pairs[0].is_unique else columns


def _get_single_column(schema: Schema, structure: Structure) -> int | None:
    return next(iter(schema.get_structure_columns(structure)), None)


def validate_structure(schema: Schema) -> None:
    """Raise InvalidParameterError if too many columns have one structure, or a column's kind cannot."""
    allowed_kinds = {
        Structure.TIME: (Kind.NUMBER, Kind.DATE, Kind.ORDERED, Kind.CATEGORY),
        Structure.WEIGHT: (Kind.NUMBER,),
        Structure.DURATION: (Kind.NUMBER,),
    }
    for structure in Structure:
        columns = schema.get_structure_columns(structure)
        max_count = MAX_CLUSTER_LEVELS if structure == Structure.CLUSTER else 1
        if len(columns) > max_count and structure != Structure.NONE:
            raise InvalidParameterError(
                f"At most {max_count} of the columns can have the structure '{structure}'; got "
                f"{format_names(schema.get_names(columns))}. Set the structure of the others to 'none'."
            )
        for column in columns:
            if schema.kinds[column] not in allowed_kinds.get(structure, tuple(Kind)):
                raise InvalidParameterError(
                    f"'{schema.names[column]}' has kind '{schema.kinds[column]}', so its structure cannot be "
                    f"'{structure}'. Set its kind to one of {format_names(allowed_kinds[structure])}."
                )
