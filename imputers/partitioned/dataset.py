"""Reads a directory of partitions as one table: exact counts, one kind per column, and a random sample."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
lazy from distributed import Client

from imputers.arrays import Index
from imputers.data.dataframe import FrameSource
from imputers.data.detection import detect_table, merge_columns
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.engine.fitted import PER_CELL_KINDS
from imputers.errors import ReadError
from imputers.events import Event, Log
from imputers.events.partitions import EmptyPartitionsSkipped, StructureSampled
from imputers.events.reading import PartitionsSampled
from imputers.formatting import format_names
from imputers.io.file_source import EmptyTableError
from imputers.io.inheritance import merge_detected_options
from imputers.partitioned.dask_client import Partition, map_partitions
from imputers.partitioned.dependence import DependentSample, RowDependence
from imputers.partitioned.reader import PartitionReader, list_partitions
from imputers.recipe import ReadOptions
from imputers.schema import UNDECLARED, Column, DetectionKind, Kind

DEFAULT_SAMPLE_SIZE = 100_000
_MAX_PILOT_PARTITIONS = 50
_MIN_PILOT_ROWS = 20_000
_LABEL_KINDS = {Kind.CATEGORY, Kind.TEXT, Kind.IDENTIFIER}
"""Kinds that partitions may disagree on, since inference depends on the number of distinct labels."""


@dataclass(frozen=True, eq=False)
class PartitionedDataset:
    partitions: list[Partition]
    empty_partitions: list[Partition]
    reader: PartitionReader
    """Declares every column's kind, codes and structure, so that all partitions agree."""
    dependence: RowDependence
    extents: pd.DataFrame | None
    """The result of `measure_extents`, if rows depend on each other."""
    row_count: int
    missing_counts: pd.Series
    """By column name, over all partitions; likewise `not_applicable_counts`."""
    not_applicable_counts: pd.Series
    sample: Table

    @property
    def events(self) -> tuple[Event, ...]:
        return self.sample.events


@dataclass(frozen=True)
class _PartitionSummary:
    row_count: int
    kinds: dict[str, Kind]
    empty_columns: set[str]
    declarations: dict[str, Column]
    """With the missing-value codes that were detected."""
    detected_options: ReadOptions
    events: tuple[Event, ...]
    head: pd.DataFrame
    """The first rows, in which the structure is detected."""


def open_dataset(
    client: Client,
    directory: Path,
    reader: PartitionReader,
    sample_size: int = DEFAULT_SAMPLE_SIZE,
    seed: int = 0,
) -> PartitionedDataset:
    """Read the partitions for sizes, kinds and conventions, and then for missing counts and the sample."""
    all_partitions, detection_kinds = list_partitions(directory), reader.detect
    reader = replace(reader, detect=tuple(kind for kind in detection_kinds if kind in PER_CELL_KINDS))
    reader, summary_by_partition = _summarize_partitions(client, all_partitions, reader, sample_size)
    partitions, summaries = list(summary_by_partition), list(summary_by_partition.values())
    if not partitions:
        raise ReadError(f"No partition in '{directory}' has any rows. Choose a directory with data.")
    _validate_column_names(partitions, summaries)
    declarations = _merge_declarations(partitions, summaries)
    pilot_source = FrameSource(pd.concat([summary.head for summary in summaries], ignore_index=True))
    pilot = detect_table(
        pilot_source.build_table(declarations), {DetectionKind.STRUCTURE} & {*detection_kinds}
    )
    reader = replace(reader, columns=dict(pilot.schema.declared), detect=())

    partition_sizes = np.array([summary.row_count for summary in summaries])
    row_count, dependence = int(partition_sizes.sum()), _describe_dependence(pilot)
    extents = measure_extents(client, partitions, reader, dependence) if dependence else None
    log = Log()
    sampler: DependentSample | dict[int, Index]
    if extents is not None and sample_size < row_count:
        sampler = DependentSample.from_extents(dependence, extents, sample_size, seed)
        log.record_event(StructureSampled("stretches" if dependence.is_serial else "clusters"))
    else:
        sample_rows = _sample_partition_rows(partition_sizes, min(sample_size, row_count), seed)
        sampler = {partition.index: rows for partition, rows in zip(partitions, sample_rows, strict=True)}
    sample_frames, missing_counts, not_applicable_counts = zip(
        *map_partitions(client, _count_and_sample, partitions, reader, sampler), strict=True
    )
    sample_source = FrameSource(pd.concat(sample_frames, ignore_index=True), directory.name)
    sample_source.detected_options = reader.inherited
    sample = detect_table(
        sample_source.build_table(reader.columns), {*detection_kinds} - {DetectionKind.STRUCTURE}
    )

    empty_partitions = [partition for partition in all_partitions if partition not in summary_by_partition]
    if empty_partitions:
        log.record_event(EmptyPartitionsSkipped(tuple(partition.name for partition in empty_partitions)))
    for summary in summaries:
        log.merge(Log(summary.events), add)
    sampled_event = PartitionsSampled(row_count, len(partitions), sample.shape[0])
    return PartitionedDataset(
        partitions=partitions,
        empty_partitions=empty_partitions,
        reader=reader,
        dependence=dependence,
        extents=extents,
        row_count=row_count,
        missing_counts=sum(missing_counts),
        not_applicable_counts=sum(not_applicable_counts),
        sample=replace(sample, events=(sampled_event, *log, *pilot.events, *sample.events)),
    )


def measure_extents(
    client: Client, partitions: list[Partition], reader: PartitionReader, dependence: RowDependence
) -> pd.DataFrame:
    return pd.concat(
        map_partitions(client, _measure_partition, partitions, reader, dependence), ignore_index=True
    )


def _measure_partition(
    partition: Partition, reader: PartitionReader, dependence: RowDependence
) -> pd.DataFrame:
    return dependence.measure_extents(reader.read_partition(partition), partition.index)


def _describe_dependence(table: Table) -> RowDependence:
    schema, structure = table.schema, table.structure
    strata = (
        [structure.stratum_column]
        if structure.stratum_column is not None and structure.cluster_columns
        else []
    )
    time_column = structure.time_column
    return RowDependence(
        cluster_names=tuple(schema.get_names([*strata, *structure.cluster_columns])),
        time_name=None if time_column is None or time_column in schema.levels else schema.names[time_column],
        is_serial=structure.design in (DesignType.SERIES, DesignType.STACKED_SERIES),
    )


def _summarize_partitions(
    client: Client, partitions: list[Partition], reader: PartitionReader, sample_size: int
) -> tuple[PartitionReader, dict[Partition, _PartitionSummary]]:
    """Return the reader with the conventions that any partition proved, and the nonempty partitions."""
    pilot_step = -(-len(partitions) // _MAX_PILOT_PARTITIONS)
    head_size = max(sample_size, _MIN_PILOT_ROWS) * pilot_step // len(partitions)
    summaries = map_partitions(client, _summarize_partition, partitions, reader, pilot_step, head_size)
    detected = [summary.detected_options for summary in summaries if summary]
    inherited = merge_detected_options([reader.inherited, *detected])
    reader = replace(reader, inherited=inherited)
    if len({(options.dates, options.decimal) for options in detected}) > 1:
        summaries = map_partitions(client, _summarize_partition, partitions, reader, pilot_step, head_size)
    return reader, {
        partition: summary for partition, summary in zip(partitions, summaries, strict=True) if summary
    }


def _summarize_partition(
    partition: Partition, reader: PartitionReader, pilot_step: int, head_size: int
) -> _PartitionSummary | None:
    try:
        table = reader.read_partition(partition)
    except EmptyTableError:
        return None
    schema = table.schema
    head_rows = np.arange(min(1 if partition.index % pilot_step else head_size, table.shape[0]))
    return _PartitionSummary(
        row_count=table.shape[0],
        kinds={name: schema.get_kind(column) for column, name in enumerate(schema.names)},
        empty_columns=set(schema.get_names(np.flatnonzero(np.isnan(table.values).all(axis=0)))),
        declarations=dict(schema.declared),
        detected_options=table.source.detected_options,
        events=table.events,
        head=table.build_frame(table.values[head_rows], schema, head_rows),
    )


def _merge_declarations(partitions: list[Partition], summaries: list[_PartitionSummary]) -> dict[str, Column]:
    """A code that is clear in any partition applies to all."""
    declarations = {}
    for name in summaries[0].kinds:
        distinct_declarations = dict.fromkeys(
            summary.declarations.get(name, UNDECLARED) for summary in summaries
        )
        merged = reduce(merge_columns, distinct_declarations)
        declarations[name] = msgspec.structs.replace(merged, kind=_resolve_kind(name, partitions, summaries))
    return declarations


def _validate_column_names(partitions: list[Partition], summaries: list[_PartitionSummary]) -> None:
    for partition, summary in zip(partitions, summaries, strict=True):
        if mismatched_names := summary.kinds.keys() ^ summaries[0].kinds.keys():
            raise ReadError(
                f"'{partition.name}' and '{partitions[0].name}' differ in the columns "
                f"{format_names(sorted(mismatched_names))}. Give all partitions the same columns."
            )


def _resolve_kind(name: str, partitions: list[Partition], summaries: list[_PartitionSummary]) -> Kind:
    """Return the kind of the most rows, ignoring partitions in which the column is empty."""
    row_counts: Counter[Kind] = Counter()
    example_partitions: dict[Kind, str] = {}
    for partition, summary in zip(partitions, summaries, strict=True):
        if name not in summary.empty_columns:
            row_counts[summary.kinds[name]] += summary.row_count
            example_partitions[summary.kinds[name]] = partition.name
    if len(row_counts) > 1 and not row_counts.keys() <= _LABEL_KINDS:
        conflict = " and ".join(f"{kind} in '{example}'" for kind, example in example_partitions.items())
        raise ReadError(
            f"'{name}' is of kind {conflict}. Declare its kind, or declare its unparsable cells missing."
        )
    return row_counts.most_common(1)[0][0] if row_counts else summaries[0].kinds[name]


def _sample_partition_rows(partition_sizes: Index, sample_size: int, seed: int) -> list[Index]:
    """Draw a simple random sample of the dataset's rows, as row indices within each partition."""
    dataset_rows = np.sort(
        np.random.default_rng(seed).choice(int(partition_sizes.sum()), sample_size, replace=False)
    )
    offsets = np.cumsum(partition_sizes) - partition_sizes
    rows_by_partition = np.split(dataset_rows, np.searchsorted(dataset_rows, offsets[1:]))
    return [rows - offset for rows, offset in zip(rows_by_partition, offsets, strict=True)]


def _count_and_sample(
    partition: Partition, reader: PartitionReader, sampler: DependentSample | dict[int, Index]
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return the partition's sampled rows, and its counts of missing and not-applicable cells."""
    table = reader.read_partition(partition)
    rows = (
        sampler[partition.index] if isinstance(sampler, dict) else sampler.select_rows(table, partition.index)
    )
    sample_frame = table.build_frame(table.values[rows], table.schema, rows)
    missing_counts = pd.Series(table.missing.sum(axis=0), index=list(table.schema.names))
    return sample_frame, missing_counts, np.isnan(table.values).sum(axis=0) - missing_counts
