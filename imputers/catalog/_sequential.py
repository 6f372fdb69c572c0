"""The base class of the methods that impute from adjacent rows."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.errors import InvalidParameterError
from imputers.events.methods import SequenceNotImputed
from imputers.method import Block, TableFiller, TableModel, param
from imputers.numerics.series.scales import FULL_TURN, is_angle
from imputers.schema import Kind


@dataclass(frozen=True)
class AdjacentValues:
    """For each missing cell of a column, the nearest observed values in its group; NaN if there is none."""

    previous: Vector
    next: Vector
    fraction: Vector
    """The cell's relative position in time, from 0 at `previous` to 1 at `next`."""
    run_lengths: Index
    """The number of consecutive missing cells that it belongs to."""


@dataclass(frozen=True, kw_only=True)
class SequentialModel(TableModel):
    handles_groups: ClassVar[bool] = True
    follows_row_order: ClassVar[bool] = True
    needs_both_neighbours: ClassVar[bool]

    order: str | None = param(
        None,
        column=True,
        doc=(
            "The date or numeric column that orders the rows; by default, the time column, or else file "
            "order."
        ),
    )
    longest_gap: int | None = param(
        None, low=1, doc="Do not impute runs of more than this many consecutive missing values."
    )

    @abstractmethod
    def impute_from_adjacent(self, adjacent: AdjacentValues, is_categorical: bool) -> Vector:
        """Return an imputed value, or NaN, for each missing cell."""

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        if self.order is not None:
            kind = block.schema.get_kind(block.schema.get_index(self.order))
            if kind not in (Kind.NUMBER, Kind.DATE, Kind.ORDERED):
                raise InvalidParameterError(
                    f"`order` must name a date, a number or an ordered category; '{self.order}' is of kind "
                    f"{kind}, which has no order. Choose another column, or change its kind."
                )
        return self._impute_block

    def _impute_block(self, block: Block, rng: Rng) -> Matrix:
        row_count = len(block.values)
        times = block.structure.times
        if self.order is not None:
            times = block.values[:, block.schema.get_index(self.order)]
        elif times is None:
            times = np.arange(row_count, dtype=float)
        groups = np.zeros(row_count, np.intp) if block.groups is None else block.groups
        if (clusters := block.structure.clusters) is not None:
            groups = np.where(groups < 0, groups, groups * block.structure.cluster_counts[-1] + clusters)
        sorted_rows = np.lexsort((times, groups))
        sorted_rows = sorted_rows[~np.isnan(times[sorted_rows]) & (groups[sorted_rows] >= 0)]
        times, groups = times[sorted_rows], groups[sorted_rows]
        group_starts, group_stops = np.searchsorted(groups, groups), np.searchsorted(groups, groups, "right")

        imputed_values = np.full(block.values.shape, np.nan, order="F")
        for column in block.targets.tolist():
            series = block.values[sorted_rows, column]
            positions = np.flatnonzero(np.isnan(series))
            adjacent = _find_adjacent_values(
                series, times, positions, group_starts[positions], group_stops[positions]
            )
            is_categorical = bool(block.schema.is_categorical[column])
            if is_categorical or self.is_exact or not is_angle(series):
                proposals = self.impute_from_adjacent(adjacent, is_categorical)
            else:
                turns = np.rint((adjacent.next - adjacent.previous) / FULL_TURN)
                unwrapped = replace(adjacent, next=adjacent.next - FULL_TURN * turns)
                proposals = self.impute_from_adjacent(unwrapped, is_categorical) % FULL_TURN
            is_run_too_long = adjacent.run_lengths > (self.longest_gap or row_count)
            imputed_values[sorted_rows[positions], column] = np.where(is_run_too_long, np.nan, proposals)
            event = SequenceNotImputed(
                lacks_neighbour=bool(np.isnan(proposals).any()),
                needs_both_neighbours=self.needs_both_neighbours,
                exceeded_run_length=self.longest_gap if is_run_too_long.any() else None,
                has_unknown_position=bool(np.isnan(block.values[:, column]).sum() > len(positions)),
            )
            if event.lacks_neighbour or event.exceeded_run_length or event.has_unknown_position:
                block.record_event(event, column)
        return imputed_values


def _find_adjacent_values(
    series: Vector, times: Vector, positions: Index, group_starts: Index, group_stops: Index
) -> AdjacentValues:
    """`positions` index the missing cells of `series`; the last two arguments bound their groups."""
    observed_positions = np.concatenate([[-1], np.flatnonzero(~np.isnan(series)), [len(series)]])
    insertion_points = np.searchsorted(observed_positions, positions)
    left = np.maximum(observed_positions[insertion_points - 1], group_starts - 1)
    right = np.minimum(observed_positions[insertion_points], group_stops)
    left_times, right_times = times.take(left, mode="clip"), times.take(right, mode="clip")
    fraction = np.divide(
        times[positions] - left_times,
        right_times - left_times,
        out=np.full(len(positions), 0.5),
        where=right_times != left_times,
    )
    return AdjacentValues(
        previous=np.where(left >= group_starts, series.take(left, mode="clip"), np.nan),
        next=np.where(right < group_stops, series.take(right, mode="clip"), np.nan),
        fraction=fraction,
        run_lengths=right - left - 1,
    )
