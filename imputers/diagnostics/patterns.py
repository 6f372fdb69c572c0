"""Counts and patterns of missing values. A cell that is not applicable is never counted as missing."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
lazy from scipy.cluster import hierarchy

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.numerics.chunking import make_cache_chunks, sum_chunks
from imputers.numerics.patterns import Patterns
from imputers.numerics.sorting import sort_with_indices

type ColumnOrder = Literal["file", "gaps", "cluster"]

MAX_PATTERNS = 1000
MAX_CLUSTERED_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Missingness:
    """The result of `missingness`. Vectors have one entry per table column, unless stated otherwise."""

    column_names: tuple[str, ...]
    row_count: int
    complete_rows: int
    """The number of complete cases."""
    missing_counts: Index
    not_applicable_counts: Index
    influx: Vector
    """The fraction of all observed cells that are in rows where the column is missing (van Buuren 2018)."""
    outflux: Vector
    """The fraction of all missing cells that are in rows where the column is observed."""
    pattern_count: int
    patterns: Mask
    """Shape (patterns, columns): the most frequent patterns, up to MAX_PATTERNS."""
    pattern_row_counts: Index
    """The number of rows with each of `patterns`."""

    @property
    def missing_fractions(self) -> Vector:
        """The fraction of each column's applicable cells that are missing."""
        return self.missing_counts / np.maximum(self.row_count - self.not_applicable_counts, 1)

    @property
    def total_missing_fraction(self) -> float:
        applicable_count = int((self.row_count - self.not_applicable_counts).sum())
        return int(self.missing_counts.sum()) / max(applicable_count, 1)

    @property
    def incomplete_columns(self) -> Index:
        """The indices of the columns with missing values, by descending missing fraction."""
        return np.argsort(-self.missing_fractions, kind="stable")[: np.count_nonzero(self.missing_counts)]

    @property
    def columns(self) -> pd.DataFrame:
        """The per-column statistics, indexed by column name."""
        statistics = {
            "missing": self.missing_counts,
            "share": self.missing_fractions,
            "not_applicable": self.not_applicable_counts,
            "influx": self.influx,
            "outflux": self.outflux,
        }
        return pd.DataFrame(statistics, pd.Index(self.column_names))


def missingness(data: TableLike) -> Missingness:
    """Count the missing values in each column, the complete cases and the missingness patterns.

    Parameters
    ----------
    data : Table or DataFrame
        The incomplete data.

    Returns
    -------
    Missingness
        With `complete_rows`, `pattern_count`, and per-column counts, influx and outflux in `columns`.

    Examples
    --------
    >>> import pandas as pd
    >>> import imputers
    >>> summary = imputers.missingness(pd.DataFrame({"x": [1, 2, None, 4], "y": [None, 5, None, 7]}))
    >>> summary.complete_rows, summary.pattern_count
    (2, 3)
    >>> summary.columns["missing"].to_dict()
    {'x': 1, 'y': 2}
    """
    table = as_table(data)
    missing_mask, (row_count, column_count) = table.missing, table.shape
    missing_per_row = missing_mask.sum(axis=1, dtype=np.int32).astype(float)
    observed_per_row = column_count - missing_per_row
    not_applicable_counts = np.zeros(column_count, dtype=np.intp)
    for column, mask in table.not_applicable.items():
        observed_per_row -= mask
        not_applicable_counts[column] = np.count_nonzero(mask)

    # For each column, three sums over the rows in which it is missing.
    row_weights = np.array([np.ones(row_count), observed_per_row, missing_per_row])
    missing_counts, observed_totals, missing_totals = sum_chunks(
        lambda rows: tuple(row_weights[:, rows] @ missing_mask[rows].astype(float)),
        make_cache_chunks(missing_mask.shape, min_rows=16),
    )
    for column, mask in table.not_applicable.items():
        missing_totals[column] += missing_per_row[mask].sum()

    patterns = Patterns.from_mask(missing_mask)
    most_frequent = sort_with_indices(row_count - patterns.row_counts)[1][:MAX_PATTERNS]
    return Missingness(
        column_names=table.schema.names,
        row_count=row_count,
        complete_rows=int(np.count_nonzero(missing_per_row == 0)),
        missing_counts=missing_counts.astype(np.intp),
        not_applicable_counts=not_applicable_counts,
        influx=observed_totals / max(observed_per_row.sum(), 1),
        outflux=1 - missing_totals / max(missing_per_row.sum(), 1),
        pattern_count=len(patterns),
        patterns=patterns.masks[most_frequent],
        pattern_row_counts=patterns.row_counts[most_frequent],
    )


def pack_columns(mask: Mask) -> np.ndarray:
    """Pack each column of `mask` into a bitset (columns, words), with row i at bit i % 64 of word i // 64."""
    row_count, column_count = mask.shape
    packed = np.zeros((column_count, 8 * (row_count // 64 + 1)), dtype=np.uint8)
    packed[:, : -(-row_count // 8)] = np.packbits(mask.T, axis=1, bitorder="little")
    return packed.view("<u8")


def build_not_applicable_mask(table: Table, columns: Index) -> Mask:
    """Return the mask (rows, columns) of the cells that are not applicable."""
    mask = np.zeros((table.shape[0], len(columns)), dtype=bool, order="F")
    for index in np.flatnonzero(np.isin(columns, list(table.not_applicable))):
        mask[:, index] = table.not_applicable[columns[index]]
    return mask


@dataclass(frozen=True, eq=False)
class CoMissingness:
    """Incomplete columns in dendrogram order, so that columns with similar missingness are adjacent."""

    column_indices: Index
    column_names: list[str]
    both_missing_counts: Matrix
    correlation: Matrix
    """Of the missingness indicators, over the rows to which both columns apply; NaN if one is constant."""
    dendrogram_links: list[tuple[list[float], list[float]]]
    """Each link's four positions along `column_names`, and its four distances."""


def compute_co_missingness(
    data: TableLike, summary: Missingness, max_columns: int = MAX_CLUSTERED_COLUMNS
) -> CoMissingness:
    """Cluster the most incomplete columns, by average linkage on the Jaccard distance of their masks."""
    table, columns = as_table(data), summary.incomplete_columns[:max_columns]
    missing_bits = pack_columns(table.missing[:, columns])
    applicable_bits = pack_columns(~build_not_applicable_mask(table, columns))
    both_missing = _count_intersections(missing_bits, missing_bits)
    first_missing = _count_intersections(missing_bits, applicable_bits)
    both_applicable = _count_intersections(applicable_bits, applicable_bits)
    covariance = both_applicable * both_missing - first_missing * first_missing.T
    variance = first_missing * (both_applicable - first_missing)
    with np.errstate(invalid="ignore"):
        correlation = covariance / np.sqrt(variance * variance.T)

    order, links = np.arange(len(columns)), []
    if len(columns) > 1:
        distances = 1 - both_missing / np.maximum(first_missing + first_missing.T - both_missing, 1)
        linkage = hierarchy.linkage(
            distances[np.triu_indices(len(columns), 1)], "average", optimal_ordering=True
        )
        dendrogram = hierarchy.dendrogram(linkage, no_plot=True)
        order = np.array(dendrogram["leaves"])
        positions = ((np.array(dendrogram["icoord"]) - 5) / 10).tolist()  # SciPy puts leaves at 5, 15, 25 ...
        links = list(zip(positions, np.array(dendrogram["dcoord"]).tolist(), strict=True))
    return CoMissingness(
        column_indices=columns[order],
        column_names=table.schema.get_names(columns[order]),
        both_missing_counts=both_missing[np.ix_(order, order)],
        correlation=correlation[np.ix_(order, order)],
        dendrogram_links=links,
    )


def rank_column_pairs(co_missingness: CoMissingness, name_filter: str = "") -> pd.DataFrame:
    """Return the pairs in which a name contains `name_filter`, by descending absolute correlation."""
    names, correlation = np.array(co_missingness.column_names, dtype=object), co_missingness.correlation
    is_match = np.array([name_filter.strip().casefold() in name.casefold() for name in names], dtype=bool)
    first, second = np.nonzero(np.triu((is_match | is_match[:, None]) & ~np.isnan(correlation), 1))
    pairs = pd.DataFrame(
        {
            "column": names[first],
            "other_column": names[second],
            "correlation": correlation[first, second],
            "both_missing": co_missingness.both_missing_counts[first, second].astype(int),
        }
    )
    return pairs.sort_values("correlation", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def _count_intersections(first_bitsets: np.ndarray, second_bitsets: np.ndarray) -> Matrix:
    counts = [np.bitwise_count(bitset & second_bitsets).sum(axis=1) for bitset in first_bitsets]
    return np.array(counts, dtype=float).reshape(len(first_bitsets), len(second_bitsets))


def order_columns(
    summary: Missingness,
    co_missingness: CoMissingness | None,
    order: ColumnOrder,
    min_missing_fraction: float,
) -> Index:
    """Return the columns with at least `min_missing_fraction`.

    Only the order "cluster" uses `co_missingness`. The columns that it lacks follow the others.
    """
    if order == "file":
        columns = np.arange(len(summary.column_names))
    else:
        columns = np.argsort(-summary.missing_fractions, kind="stable")
    if order == "cluster" and co_missingness:
        clustered = co_missingness.column_indices
        columns = np.concatenate([clustered, columns[~np.isin(columns, clustered)]])
    return columns[summary.missing_fractions[columns] >= min_missing_fraction]


def build_nullity_frame(table: Table, rows: Index, columns: Index) -> pd.DataFrame:
    """Return these cells as NaN where the value is missing, and 1 elsewhere."""
    cells = np.where(table.missing[np.ix_(rows, columns)], np.float32("nan"), np.float32(1))
    return pd.DataFrame(cells, columns=table.schema.get_names(columns))
