"""Predictors from a survival outcome and from sampling weights.

White & Royston (2009), "Imputing missing covariate values for the Cox model", Statistics in Medicine 28(15),
1982-1998: a covariate is imputed from the event indicator and the Nelson-Aalen cumulative hazard.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.design import DerivedFeatures, Design
from imputers.encoding import Encoding
from imputers.method import Block


@dataclass(frozen=True, eq=False, kw_only=True)
class InterpolatedFunction(DerivedFeatures):
    """A standardised function of one column, tabulated at the column's distinct observed values."""

    arguments: Vector
    function_values: Vector

    @classmethod
    def from_table(cls, column: int, arguments: Vector, function_values: Vector, counts: Index) -> Self:
        centred = function_values - np.average(function_values, weights=counts)
        standardised = centred / (np.average(centred**2, weights=counts) ** 0.5 or 1.0)
        return cls(
            source_columns=(column,), feature_count=1, arguments=arguments, function_values=standardised
        )

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        cells = design.get_column(self.source_columns[0])[row_indices]
        return np.interp(cells, self.arguments, self.function_values)[:, None]


def estimate_cumulative_hazard(durations: Vector, is_event: Vector) -> tuple[Vector, Vector, Index]:
    """Return the distinct durations, the Nelson-Aalen estimate at each, and the number of rows with each."""
    times, codes, counts = np.unique(durations, return_inverse=True, return_counts=True)
    at_risk_counts = counts[::-1].cumsum()[::-1]
    return times, np.cumsum(np.bincount(codes, is_event) / at_risk_counts), counts


def create_study_design_features(block: Block, encoding: Encoding) -> Iterator[DerivedFeatures]:
    """Yield the cumulative hazard and the log weight, and the event and weight if they are not encoded."""
    structure, values = block.structure, block.values
    if structure.duration_column is not None and structure.event_column is not None:
        durations, events = values[:, structure.duration_column], values[:, structure.event_column]
        if (is_complete := ~np.isnan(durations + events)).any():
            # The lower of two codes, as in 0/1 and 1/2, means censored.
            is_event = (events[is_complete] > np.nanmin(events)) | (np.nanmin(events) == np.nanmax(events))
            hazard_table = estimate_cumulative_hazard(durations[is_complete], is_event.astype(float))
            yield InterpolatedFunction.from_table(structure.duration_column, *hazard_table)
    for column in (structure.event_column, structure.weight_column):
        if column is None:
            continue
        cells = values[:, column]
        arguments, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        if len(arguments) > 1 and not encoding.has_column(column):
            yield InterpolatedFunction.from_table(column, arguments, arguments, counts)
        if column == structure.weight_column and len(arguments) > 2 and arguments[0] > 0:
            yield InterpolatedFunction.from_table(column, arguments, np.log(arguments), counts)
