"""Summarises each column: its kind, missing values, distribution and possible data-quality problems."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Vector
from imputers.data.absent_rows import find_absent_rows
from imputers.data.dataframe import TableLike, as_table
from imputers.data.design_summary import describe_design
from imputers.data.table import Table
from imputers.formatting import format_count
from imputers.numerics.threads import thread_map
from imputers.profiling.disguised_missing import DisguisedMissingValue, find_suspects
from imputers.profiling.kind_suggestions import KindSuggestion, doubt_kinds
from imputers.profiling.value_counts import BLOCK_CELL_COUNT
from imputers.rules.suggestions import Suggestion, suggest_not_applicable
from imputers.schema import Kind, Schema

BIN_COUNT = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile:
    """Every array has one item per column."""

    row_count: int
    schema: Schema
    missing_counts: Index
    not_applicable_counts: Index
    minimums: Vector
    maximums: Vector
    means: Vector
    histograms: Index
    """Of shape (columns, BIN_COUNT): counts from minimum to maximum, or per level. Unused bins are -1."""
    suspects: list[DisguisedMissingValue]
    kind_suggestions: list[KindSuggestion]
    not_applicable_suggestions: list[Suggestion]
    design: str | None
    """The clusters, time and other structure, in one line."""
    absent_row_count: int

    def __repr__(self) -> str:
        return f"<Profile: {self.headline}>"

    @property
    def observed_counts(self) -> Index:
        return self.row_count - self.missing_counts - self.not_applicable_counts

    @property
    def missing_fractions(self) -> Vector:
        """Missing values as a fraction of the applicable cells."""
        return self.missing_counts / np.maximum(self.row_count - self.not_applicable_counts, 1)

    @property
    def missing_percentages(self) -> Vector:
        """Rounded to one decimal, or to as many as keep a partly missing column from showing 0 or 100."""
        fractions = self.missing_fractions
        margins = 100 * np.minimum(fractions, 1 - fractions)
        scales = 10 ** np.maximum(1, np.ceil(-np.log10(np.where(margins > 0, margins, 1))))
        return np.rint(100 * fractions * scales) / scales

    @property
    def headline(self) -> str:
        shape = f"{format_count(self.row_count, 'row')}, {format_count(len(self.schema), 'column')}"
        incomplete_count = int(np.count_nonzero(self.missing_counts))
        location = f" in {format_count(incomplete_count, 'column')}" if incomplete_count else ""
        return f"{shape}, {format_count(int(self.missing_counts.sum()), 'missing value')}{location}"

    @property
    def remark(self) -> str | None:
        """A message for a table that has no missing values, or no observed values."""
        if not self.observed_counts.any():
            return (
                "Every cell is empty, so there is nothing to learn from. Check that this is the right file."
            )
        if self.missing_counts.any():
            return None
        if self.absent_row_count:
            return "No cell is empty, but the table lacks the rows of some visits or time steps."
        if self.suspects:
            return "No cell is empty, but some values look like disguised missing values."
        return (
            "This table has no missing values, so there is nothing to impute. "
            "If a code stands for a missing value, declare it."
        )

    def frame(self, columns: Index | slice = slice(None)) -> pd.DataFrame:
        """Return one row per column, indexed by name."""
        is_numeric = self.schema.is_numeric
        statistics = {
            "kind": self.schema.kinds,
            "role": self.schema.roles,
            "missing": self.missing_counts,
            "share": self.missing_fractions,
            "not_applicable": self.not_applicable_counts,
            "low": np.where(is_numeric, self.minimums, np.nan),
            "mean": np.where(is_numeric, self.means, np.nan),
            "high": np.where(is_numeric, self.maximums, np.nan),
        }
        index = pd.Index(np.array(self.schema.names, dtype=object)[columns], name="name")
        return pd.DataFrame({name: values[columns] for name, values in statistics.items()}, index=index)

    def to_dict(self) -> dict[str, Any]:
        suspect_records = defaultdict(list)
        for suspect in self.suspects:
            suspect_records[suspect.column].append(
                {"value": suspect.value, "count": suspect.count, "reason": suspect.reason}
            )
        kind_suggestions = {suggestion.column: suggestion for suggestion in self.kind_suggestions}
        column_records = self.frame().reset_index().to_dict("records")
        for column, record in enumerate(column_records):
            record["structure"] = self.schema.get_structure(column)
            record["suspects"] = suspect_records[record["name"]]
            if suggestion := kind_suggestions.get(record["name"]):
                record["may_be"] = {"kind": suggestion.kind, "reason": suggestion.reason}
        return {
            "rows": self.row_count,
            "absent_rows": self.absent_row_count,
            "design": self.design,
            "columns": column_records,
        }


def profile(data: TableLike) -> Profile:
    """Summarise each column, and detect disguised missing values, doubtful kinds and skip patterns.

    Parameters
    ----------
    data : Table or DataFrame

    Returns
    -------
    Profile
        Its `frame` method gives one row per column.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import profile
    >>> profile(pd.DataFrame({"x": [1.5, None, 3], "y": [4, 5, 6]})).frame()["missing"].to_dict()
    {'x': 1, 'y': 0}
    """
    table = as_table(data)
    row_count, column_count = table.shape
    block_size = max(1, BLOCK_CELL_COUNT // 4 // row_count)
    blocks = (table.values[:, start : start + block_size].T for start in range(0, column_count, block_size))
    block_summaries = thread_map(_summarise_block, blocks)
    empty_counts, minimums, maximums, means, histograms = map(
        np.concatenate, zip(*block_summaries, strict=True)
    )
    histograms[np.isin(table.schema.kinds, [Kind.TEXT, Kind.IDENTIFIER])] = -1
    not_applicable_counts = np.zeros(column_count, dtype=np.intp)
    for column_index, mask in table.not_applicable.items():
        not_applicable_counts[column_index] = mask.sum()
    return Profile(
        row_count=row_count,
        schema=table.schema,
        missing_counts=empty_counts - not_applicable_counts,
        not_applicable_counts=not_applicable_counts,
        design=describe_design(table),
        absent_row_count=len(find_absent_rows(table)),
        minimums=minimums,
        maximums=maximums,
        means=means,
        histograms=histograms,
        suspects=find_suspects(table),
        kind_suggestions=doubt_kinds(table),
        not_applicable_suggestions=suggest_not_applicable(table),
    )


def _summarise_block(block: Matrix) -> tuple[Index, Vector, Vector, Vector, Index]:
    """Return the empty counts, minimums, maximums, means and histograms. `block` has one row per column."""
    column_count, row_count = block.shape
    empty_mask = np.isnan(block)
    empty_counts = empty_mask.sum(axis=1)
    minimums, maximums = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    with np.errstate(all="ignore"):
        means = np.where(empty_mask, 0, block).sum(axis=1) / (row_count - empty_counts)
        ranges = maximums - minimums
        # Integers get bins of integer width, or the histogram would show aliasing.
        is_integer = ~(block[:, :200] % 1 > 0).any(axis=1)
        bin_widths = np.where(is_integer, np.ceil((ranges + 1) / BIN_COUNT), ranges / BIN_COUNT)
        used_bin_counts = np.nan_to_num(
            np.where(is_integer, ranges // bin_widths + 1, np.where(ranges > 0, BIN_COUNT, 1))
        )
        divisors = np.where(bin_widths > 0, bin_widths, 1)
        bin_indices = np.fmin((block - minimums[:, None]) / divisors[:, None], BIN_COUNT - 1)
    # One bincount serves all columns: each has its own range of bins, with an extra bin for empty cells.
    bin_indices[empty_mask] = BIN_COUNT
    bin_indices += np.arange(column_count)[:, None] * (BIN_COUNT + 1)
    counts = np.bincount(bin_indices.astype(np.intp).ravel(), minlength=column_count * (BIN_COUNT + 1))
    is_used = np.arange(BIN_COUNT) < used_bin_counts[:, None]
    histograms = np.where(is_used, counts.reshape(-1, BIN_COUNT + 1)[:, :BIN_COUNT], -1)
    return empty_counts, minimums, maximums, means, histograms


def get_cell_states(table: Table, rows: Index, columns: Index) -> Index:
    """Return 0 for each observed cell, 1 for a missing one, and 2 for one that is not applicable."""
    states = np.isnan(table.values[np.ix_(rows, columns)]).astype(np.intp)
    for position, column_index in enumerate(columns.tolist()):
        if column_index in table.not_applicable:
            states[table.not_applicable[column_index][rows], position] = 2
    return states
