"""Row samples and runs of masked cells that follow a table's clusters and time order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.arrays import Index, Mask, Rng
from imputers.data.table import Table
from imputers.diagnostics.study_design import SERIES_DESIGNS, find_runs, get_cluster_codes, is_cluster_level

MIN_SAMPLED_CLUSTERS = 20
MAX_SAMPLED_SERIES = 5
STRETCH_CANDIDATE_COUNT = 10


def sample_structured_rows(table: Table, row_budget: int, rng: Rng) -> Index:
    """Sample whole clusters of a sorted table, or one contiguous stretch of each that is too long."""
    if table.shape[0] <= row_budget:
        return np.arange(table.shape[0])
    sizes = np.bincount(get_cluster_codes(table))
    min_cluster_count = (
        MAX_SAMPLED_SERIES if table.structure.design in SERIES_DESIGNS else MIN_SAMPLED_CLUSTERS
    )
    max_size = row_budget // min(len(sizes), min_cluster_count)
    clusters = rng.permutation(len(sizes))
    clusters = np.sort(clusters[np.cumsum(np.minimum(sizes[clusters], max_size)) <= row_budget])
    starts, lengths = (np.cumsum(sizes) - sizes)[clusters], np.minimum(sizes[clusters], max_size)
    # Of several stretches, take the one whose missing fraction is closest to the table's.
    candidates = [
        expand_runs(starts + (position * (sizes[clusters] - lengths)).astype(np.intp), lengths)
        for position in rng.random(STRETCH_CANDIDATE_COUNT)
    ]
    missing_fraction = table.missing.mean()
    return min(candidates, key=lambda rows: abs(table.missing[rows].mean() - missing_fraction))


def expand_runs(starts: Index, lengths: Index) -> Index:
    """Return the row indices of all runs, concatenated."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


@dataclass(frozen=True, eq=False)
class MissingRuns:
    """The runs of missing values in one column. Each array has one element per run."""

    lengths: Index
    is_tail: Mask
    """Whether the run reaches the last row of its cluster, as after dropout."""
    is_whole_cluster: Mask

    @classmethod
    def from_lengths(cls, lengths: Index) -> Self:
        return cls(lengths, np.zeros(len(lengths), dtype=bool), np.zeros(len(lengths), dtype=bool))

    @classmethod
    def from_sorted_table(cls, table: Table, column: int) -> Self:
        clusters = get_cluster_codes(table)
        sizes = np.bincount(clusters)
        if is_cluster_level(table, column):
            return cls(sizes, np.ones(len(sizes), dtype=bool), np.ones(len(sizes), dtype=bool))
        starts, lengths = find_runs(table.missing[:, column], clusters)
        is_whole_cluster = lengths == sizes[clusters[starts]]
        if table.structure.times is None:
            # Rows have no order within a cluster, so a partial run is that many single cells.
            counts = np.where(is_whole_cluster, 1, lengths)
            is_whole_cluster = np.repeat(is_whole_cluster, counts)
            return cls(
                np.where(is_whole_cluster, np.repeat(lengths, counts), 1), is_whole_cluster, is_whole_cluster
            )
        return cls(lengths, starts + lengths == np.cumsum(sizes)[clusters[starts]], is_whole_cluster)

    def limit_lengths(self, max_length: int) -> Index:
        return np.where(self.is_whole_cluster, self.lengths, np.minimum(self.lengths, max_length))

    def draw_runs(self, anchors: Index, clusters: Index, max_length: int, rng: Rng) -> tuple[Index, Index]:
        """Draw a start and a length for each anchor row. A run stays within its anchor's cluster."""
        runs = rng.integers(len(self.lengths), size=len(anchors))
        first_rows = clusters.searchsorted(clusters[anchors])
        stops = clusters.searchsorted(clusters[anchors], side="right")
        lengths = self.limit_lengths(max_length)[runs]
        starts = np.where(self.is_tail[runs], np.maximum(stops - lengths, first_rows), anchors)
        starts = np.where(self.is_whole_cluster[runs], first_rows, starts)
        return starts, np.where(self.is_tail[runs], stops - starts, np.minimum(lengths, stops - starts))
