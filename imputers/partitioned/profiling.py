"""Profiles a partitioned dataset: exact counts, with ranges and disguised missing values from its sample."""

from dataclasses import replace

import numpy as np
lazy from distributed import Client

from imputers.events.constraints import MissingCodeDetected
from imputers.partitioned.dask_client import Partition, map_partitions
from imputers.partitioned.dataset import PartitionedDataset
from imputers.partitioned.reader import PartitionReader
from imputers.profiling.column_profile import Profile, profile
from imputers.profiling.disguised_missing import DisguisedMissingValue, DisguiseType, accept_suspects


def profile_dataset(client: Client, dataset: PartitionedDataset) -> Profile:
    """Disguised missing values are detected in the sample, and then counted in every partition."""
    sample_profile = profile(dataset.sample)
    # The dataset declares each code that a partition detected, so the sample's profile omits it.
    applied_codes = {
        (event.column, event.code): DisguisedMissingValue(
            event.column, event.code, 0, DisguiseType.SENTINEL, event.reason, is_applied=True
        )
        for event in dataset.events
        if isinstance(event, MissingCodeDetected) and event.column
    }
    suspects = [
        *applied_codes.values(),
        *(suspect for suspect in sample_profile.suspects if not suspect.is_applied),
    ]
    if suspects:
        partition_counts = map_partitions(
            client, _count_suspects, dataset.partitions, dataset.reader, suspects
        )
        total_counts = np.sum(partition_counts, axis=0).tolist()
        suspects = [
            replace(suspect, count=count) for suspect, count in zip(suspects, total_counts, strict=True)
        ]
    names = list(sample_profile.schema.names)
    return replace(
        sample_profile,
        row_count=dataset.row_count,
        missing_counts=dataset.missing_counts[names].to_numpy(),
        not_applicable_counts=dataset.not_applicable_counts[names].to_numpy(),
        suspects=suspects,
    )


def _count_suspects(
    partition: Partition, reader: PartitionReader, suspects: list[DisguisedMissingValue]
) -> list[int]:
    """Count the cells that each applied code has made missing, or that accepting a suspect would."""
    table = reader.read_partition(partition)
    counts = []
    for suspect in suspects:
        column = table.schema.get_index(suspect.column)
        if suspect.is_applied:
            counts.append(table.parse_metadata.markers.get(column, {}).get(suspect.value, 0))
            continue
        redeclared_values = accept_suspects(table, [suspect]).values[:, column]
        counts.append(int(np.isnan(redeclared_values).sum() - np.isnan(table.values[:, column]).sum()))
    return counts
