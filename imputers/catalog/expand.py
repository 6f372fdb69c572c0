from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.events.fallbacks import CopiesSampled, UngroupedDonorsFallback
from imputers.events.reshaping import RowsExpanded
from imputers.method import About, Block, Group, Reshape, ReshapeFunction, Reshaper, param, register


class _EmpiricalDistribution(NamedTuple):
    sorted_values: Vector
    distinct_values: Vector
    probabilities: Vector

    @classmethod
    def from_values(cls, values: Vector) -> Self:
        sorted_values = np.sort(values[~np.isnan(values)])
        distinct_values, counts = np.unique(sorted_values, return_counts=True)
        return cls(sorted_values, distinct_values, counts / counts.sum())


class _Expansion(NamedTuple):
    """The copies of the rows that share a group and a missingness pattern."""

    row_indices: list[int]
    columns: Index
    values: Matrix
    """(copies, columns), or (rows, copies, columns) if sampled."""
    weights: Vector


@register("expand")
@dataclass(frozen=True, kw_only=True)
class FractionalImputation(Reshaper):
    """Replace each incomplete row by weighted copies that hold the observed values in proportion."""

    about: ClassVar[About] = About(
        title="Weighted copies",
        group=Group.RESAMPLING,
        categories="Makes one copy per level, weighted by its proportion.",
        assumes="Values are missing completely at random (MCAR), within each group if there are groups.",
        variance="Preserves each column's weighted variance, but weakens correlations. Unweighted results "
        "are wrong.",
        use="For categories with few levels, before a model that takes row weights.",
        source="Kim & Fuller (2004), Biometrika 91(3), 559-578.",
        copies_values=True,
    )
    keeps_rows: ClassVar[bool] = False
    handles_groups: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 5

    copies: int = param(20, low=1, high=1000, doc="The maximum number of copies of one row.")
    growth: float = param(10.0, low=1, high=100, doc="The table grows to at most this many times its rows.")

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        columns = np.intersect1d(block.imputable_columns, block.usable)
        return partial(self._expand_rows, block.values, block.groups, columns)

    def _expand_rows(
        self, donor_values: Matrix, donor_groups: Index | None, columns: Index, block: Block, rng: Rng
    ) -> Reshape:
        missing_mask, row_count = block.missing_mask[:, columns], len(block.values)
        incomplete_rows = np.flatnonzero(missing_mask.any(axis=1))
        max_copies = min(self.copies, 1 + int((self.growth - 1) * row_count / max(len(incomplete_rows), 1)))
        groups = np.full(row_count, -1) if block.groups is None else block.groups
        ungrouped_columns: set[int] = set()

        @cache
        def get_distribution(group: int, column: int) -> _EmpiricalDistribution:
            values = donor_values[:, column] if group < 0 else donor_values[donor_groups == group, column]
            if block.groups is not None and (group < 0 or np.isnan(values).all()):
                ungrouped_columns.add(column)
                values = donor_values[:, column]
            return _EmpiricalDistribution.from_values(values)

        rows_by_pattern = defaultdict(list)
        patterns = np.packbits(missing_mask[incomplete_rows], axis=1)
        for row, pattern in zip(incomplete_rows.tolist(), patterns, strict=True):
            rows_by_pattern[groups[row], pattern.tobytes()].append(row)

        expansions, sampled_row_count = [], 0
        for (group, _), row_indices in rows_by_pattern.items():
            missing_columns = columns[missing_mask[row_indices[0]]]
            distributions = [get_distribution(group, column) for column in missing_columns.tolist()]
            if prod(len(distribution.distinct_values) for distribution in distributions) <= max_copies:
                values, weights = _enumerate_combinations(distributions)
            else:
                values, weights = _sample_latin_hypercube(distributions, len(row_indices), max_copies, rng)
                sampled_row_count += len(row_indices)
            expansions.append(_Expansion(row_indices, missing_columns, values, weights))

        source_rows, imputed_values, weights = _assemble_copies(expansions, row_count, len(block.schema))
        block.record_event(RowsExpanded(row_count, len(source_rows)))
        if sampled_row_count:
            block.record_event(CopiesSampled(sampled_row_count, max_copies))
        for column in sorted(ungrouped_columns):
            block.record_event(UngroupedDonorsFallback(), column)
        weight_frame = pd.DataFrame({"weight": weights})
        return Reshape(rows=source_rows, added_columns=weight_frame, imputed_values=imputed_values)


def _assemble_copies(
    expansions: list[_Expansion], row_count: int, column_count: int
) -> tuple[Index, Matrix, Vector]:
    """Return the source row, imputed values and weight of each output row."""
    copy_counts = np.ones(row_count, np.intp)
    for expansion in expansions:
        copy_counts[expansion.row_indices] = len(expansion.weights)
    source_rows = np.repeat(np.arange(row_count), copy_counts)
    first_copies = np.cumsum(copy_counts) - copy_counts
    imputed_values, weights = np.full((len(source_rows), column_count), np.nan), np.ones(len(source_rows))
    for expansion in expansions:
        output_rows = first_copies[expansion.row_indices][:, None] + np.arange(len(expansion.weights))
        imputed_values[output_rows[:, :, None], expansion.columns] = expansion.values
        weights[output_rows] = expansion.weights
    return source_rows, imputed_values, weights


def _enumerate_combinations(distributions: list[_EmpiricalDistribution]) -> tuple[Matrix, Vector]:
    """Return every combination of the columns' values, (copies, columns), and its probability."""
    combinations, weights = np.zeros((1, 0)), np.ones(1)
    for _, values, probabilities in distributions:
        combinations = np.column_stack(
            [np.repeat(combinations, len(values), axis=0), np.tile(values, len(combinations))]
        )
        weights = np.outer(weights, probabilities).ravel()
    return combinations, weights


def _sample_latin_hypercube(
    distributions: list[_EmpiricalDistribution], row_count: int, copy_count: int, rng: Rng
) -> tuple[Matrix, Vector]:
    """Return a Latin hypercube sample for each row, (rows, copies, columns), and equal weights."""
    samples = []
    for sorted_values, _, _ in distributions:
        quantiles = rng.permuted((np.arange(copy_count) + rng.random((row_count, 1))) / copy_count, axis=1)
        samples.append(sorted_values.take((quantiles * len(sorted_values)).astype(np.intp), mode="clip"))
    return np.stack(samples, axis=-1), np.full(copy_count, 1 / copy_count)
