"""Keeps clusters and series together across partitions: in the sample, and while a partition is imputed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Vector
from imputers.data.table import Table
from imputers.schema import format_label

CONTEXT_ROW_COUNT = 2000
"""The rows of a series that a partition sees on each side: more than the lags of any seasonal model."""
MAX_NEIGHBOUR_COUNT = 16
MIN_SAMPLED_CLUSTER_COUNT = 100
MIN_STRETCH_LENGTH = 500

type Keys = NDArray[np.uint64]


@dataclass(frozen=True)
class RowDependence:
    """The columns by which rows of different partitions are related."""

    cluster_names: tuple[str, ...] = ()
    time_name: str | None = None
    """A column of numbers or dates. Without one, the order of the partitions and their rows is the time."""
    is_serial: bool = False
    """Whether rows depend on their neighbours in time, and not on their whole cluster."""

    def __bool__(self) -> bool:
        return self.is_serial or bool(self.cluster_names)

    def hash_clusters(self, table: Table) -> Keys:
        """Return a key for each row's cluster that is the same in every partition."""
        keys = np.zeros(table.shape[0], np.uint64)
        for column in table.schema.get_indices(self.cluster_names).tolist():
            codes, values = pd.factorize(table.values[:, column], use_na_sentinel=False)
            if column in table.schema.levels:
                labels = np.array([*map(format_label, table.schema.levels[column]), ""], object)
                values = labels[np.nan_to_num(values, nan=-1).astype(np.intp)]
            keys = pd.util.hash_array(keys) ^ pd.util.hash_array(values)[codes]
        return keys

    def get_times(self, table: Table, partition_index: int) -> Vector:
        row_count = table.shape[0]
        if self.time_name is None:
            return partition_index + np.arange(row_count) / row_count
        return table.values[:, table.schema.get_index(self.time_name)]

    def measure_extents(self, table: Table, partition_index: int) -> pd.DataFrame:
        """Return each cluster's `key`, `start` and `stop` time and `size` in one `partition`."""
        times = pd.Series(self.get_times(table, partition_index))
        extents = times.groupby(self.hash_clusters(table)).agg(start="min", stop="max", size="size")
        return extents.rename_axis("key").reset_index().assign(partition=partition_index)

    def select_context(self, table: Table, partition_index: int, extents: pd.DataFrame) -> Mask:
        """Return the mask of the rows of `table` that are related to the partition that has `extents`."""
        keys = self.hash_clusters(table)
        positions = pd.Index(extents["key"]).get_indexer(keys)
        is_related = positions >= 0
        if not self.is_serial:
            return is_related
        times = self.get_times(table, partition_index)
        start, stop = extents[["start", "stop"]].to_numpy()[positions].T
        is_near = (start <= times) & (times <= stop)
        for distances in (start - times, times - stop):
            ranks = pd.Series(np.where(distances > 0, distances, np.nan)).groupby(keys).rank(method="min")
            is_near |= ranks.to_numpy() <= CONTEXT_ROW_COUNT
        return is_related & is_near


@dataclass(frozen=True, eq=False)
class DependentSample:
    """Whole clusters, or part of each if they are few and large: of a series, one stretch per partition."""

    dependence: RowDependence
    keys: Keys
    fraction: float
    """The sampled share of the selected clusters' rows."""
    partition_fraction: float
    """The share of the partitions that contribute a stretch."""
    seed: int

    @classmethod
    def from_extents(
        cls, dependence: RowDependence, extents: pd.DataFrame, sample_size: int, seed: int
    ) -> DependentSample:
        sizes = extents.groupby("key")["size"].sum()
        sizes = sizes.iloc[np.random.default_rng(seed).permutation(len(sizes))]
        min_count = min(MIN_SAMPLED_CLUSTER_COUNT, max(sample_size // MIN_STRETCH_LENGTH, 1))
        sizes = sizes.iloc[: max(int((sizes.cumsum() <= sample_size).sum()), min_count)]
        fraction, partition_fraction = min(sample_size / sizes.sum(), 1.0), 1.0
        if dependence.is_serial:
            # Fewer and longer stretches, if one from every partition would be too short for the lags.
            max_fraction = min(MIN_STRETCH_LENGTH / extents["size"].mean(), 1.0)
            partition_fraction = max(min(fraction / max_fraction, 1.0), 1 / extents["partition"].nunique())
        return cls(
            dependence, sizes.index.to_numpy(), fraction / partition_fraction, partition_fraction, seed
        )

    def select_rows(self, table: Table, partition_index: int) -> Index:
        keys = self.dependence.hash_clusters(table)
        is_selected = pd.Series(keys).isin(self.keys).to_numpy(copy=True)
        rng = np.random.default_rng([self.seed, partition_index])
        if self.dependence.is_serial:
            is_selected &= (partition_index * self.partition_fraction) % 1 < self.partition_fraction
            times = pd.Series(self.dependence.get_times(table, partition_index))
            positions = times.groupby(keys).rank(method="first", pct=True, na_option="bottom").to_numpy()
            start = rng.uniform(0, max(1 - self.fraction, 0))
        else:
            positions, start = 1 - rng.random(len(keys)), 0.0
        return np.flatnonzero(is_selected & (start < positions) & (positions <= start + self.fraction))


def find_neighbours(dependence: RowDependence, extents: pd.DataFrame) -> tuple[dict[int, list[int]], bool]:
    """Return each partition's related partitions, nearest first, and whether any had to be omitted."""
    extents = extents[extents["key"].duplicated(keep=False)].sort_values(["key", "start", "partition"])
    keys, starts, stops, partitions = (
        extents[name].to_numpy() for name in ("key", "start", "stop", "partition")
    )
    row_totals = np.append(0, extents["size"].cumsum())
    neighbours: dict[int, dict[int, None]] = defaultdict(dict)
    for distance in range(1, MAX_NEIGHBOUR_COUNT + 2):
        earlier = np.flatnonzero(keys[:-distance] == keys[distance:])
        later = earlier + distance
        if dependence.is_serial:
            is_near = row_totals[later] - row_totals[earlier + 1] < CONTEXT_ROW_COUNT
            is_near = is_near & (2 * distance <= MAX_NEIGHBOUR_COUNT) | (starts[later] <= stops[earlier])
            earlier, later = earlier[is_near], later[is_near]
        pairs = pd.DataFrame({"first": partitions[earlier], "second": partitions[later]}).drop_duplicates()
        for first, second in pairs.to_numpy().tolist():
            neighbours[first][second] = neighbours[second][first] = None
    is_truncated = any(len(related) > MAX_NEIGHBOUR_COUNT for related in neighbours.values())
    return {index: list(related)[:MAX_NEIGHBOUR_COUNT] for index, related in neighbours.items()}, is_truncated


def assign_stages(partition_indices: Sequence[int], neighbours: dict[int, list[int]]) -> dict[int, int]:
    """Colour the graph of neighbours greedily. Partitions of one stage can be imputed in parallel."""
    stages: dict[int, int] = {}
    for index in partition_indices:
        used_stages = {stages.get(neighbour) for neighbour in neighbours.get(index, ())}
        stages[index] = next(stage for stage in range(len(used_stages) + 1) if stage not in used_stages)
    return stages
