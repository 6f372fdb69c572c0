"""The trend in time of a mixed model, and its interactions with cluster-level columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.design import DerivedFeatures, Design
from imputers.encoding import Encoding
from imputers.method import Block
from imputers.numerics.multilevel.cluster_sums import is_constant_within_clusters

MAX_SCHEDULE_KNOTS = 6
IRREGULAR_KNOT_QUANTILES = (0.25, 0.5, 0.75)
MIN_CLUSTERS_PER_INTERACTION = 5
MIN_ENTRY_SD_RATIO = 0.3
"""Entry is staggered if the SD of the first times exceeds this fraction of that of the elapsed times."""


@dataclass(frozen=True, eq=False)
class TimeScale:
    """Standardises the time, or the time since a cluster's first row."""

    center: float
    scale: float
    entry_times: Vector | None
    """Each training cluster's first time, if time is measured from it."""

    @classmethod
    def fit(cls, times: Vector, entry_times: Vector | None = None) -> Self:
        return cls(float(times.mean()), float(times.std()), entry_times)

    def standardise_times(self, design: Design, time_column: int, row_indices: Index) -> Matrix:
        times, structure = design.get_column(time_column)[row_indices], design.structure
        if self.entry_times is not None and structure.times is not None:
            entry_times = _find_entry_times(
                structure.times, structure.cluster_codes[-1], structure.cluster_counts[-1]
            )
            known_count = len(self.entry_times)
            entry_times[:known_count] = np.fmin(entry_times[:known_count], self.entry_times)
            times = times - entry_times[structure.cluster_codes[-1][row_indices]]
        return (times[:, None] - self.center) / self.scale


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeBasis(DerivedFeatures):
    """A piecewise-linear basis: the standardised time, and a hinge at each knot."""

    time_scale: TimeScale
    knots: Vector

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        times = self.time_scale.standardise_times(design, self.source_columns[0], row_indices)
        return np.hstack([times, np.maximum(times - self.knots, 0)])


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeInteraction(DerivedFeatures):
    """The standardised time multiplied by the features of a cluster-level column, such as the arm."""

    time_scale: TimeScale

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        time_column, column = self.source_columns
        times = self.time_scale.standardise_times(design, time_column, row_indices)
        return times * design.matrix[row_indices, design.encoding.get_feature_slice(column)]


def create_time_features(block: Block, encoding: Encoding) -> Iterator[DerivedFeatures]:
    """Yield the trends and the interactions. The first feature is the one that gets a random slope."""
    structure = block.structure
    if structure.clusters is None or structure.time_column is None or structure.times is None:
        return
    has_time = ~np.isnan(structure.times)
    times, clusters = structure.times[has_time], structure.clusters[has_time]
    if not len(times) or not np.ptp(times):
        return
    entry_times = _find_entry_times(times, clusters, structure.cluster_counts[-1])
    elapsed_times, axes = times - entry_times[clusters], [(times, TimeScale.fit(times))]
    # With staggered entry, as with calendar dates, the trend may follow either clock.
    if structure.schedule is None and np.nanstd(entry_times) > MIN_ENTRY_SD_RATIO * elapsed_times.std() > 0:
        axes.insert(0, (elapsed_times, TimeScale.fit(elapsed_times, entry_times)))
    for axis_times, time_scale in axes:
        knots = (_select_knots(axis_times) - time_scale.center) / time_scale.scale
        yield TimeBasis(
            source_columns=(structure.time_column,),
            feature_count=1 + len(knots),
            replaced_columns=(structure.time_column,),
            time_scale=time_scale,
            knots=knots,
        )

    remaining_count = np.count_nonzero(~np.isnan(entry_times)) // MIN_CLUSTERS_PER_INTERACTION
    columns = [
        column
        for column in np.setdiff1d(encoding.columns, structure.columns).tolist()
        if is_constant_within_clusters(block.values[:, column], structure.clusters)
    ]
    # Columns with few values come first, since the treatment arm is one of them.
    for column in sorted(columns, key=lambda column: len(np.unique(block.values[:, column]))):
        if (feature_count := int(np.count_nonzero(encoding.source_column == column))) <= remaining_count:
            remaining_count -= feature_count
            yield TimeInteraction(
                source_columns=(structure.time_column, column),
                feature_count=feature_count,
                time_scale=axes[0][1],
            )


def _find_entry_times(times: Vector, clusters: Index, cluster_count: int) -> Vector:
    entry_times = np.full(cluster_count, np.nan)
    np.fmin.at(entry_times, clusters, times)
    return entry_times


def _select_knots(times: Vector) -> Vector:
    """Return every interior time if there are few, which saturates the trend; else the quartiles."""
    interior_times = np.unique(times)[1:-1]
    if len(interior_times) <= MAX_SCHEDULE_KNOTS:
        return interior_times
    return np.unique(np.quantile(times, IRREGULAR_KNOT_QUANTILES))
