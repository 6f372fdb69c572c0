"""Fits a recipe on a partitioned dataset's sample, then imputes and writes the partitions in parallel."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from distributed import Client

from imputers.catalog import create_method, follows_row_order
from imputers.data.absent_rows import find_absent_rows
from imputers.data.table import Table
from imputers.engine.fitted import FittedRecipe, fit
from imputers.errors import InvalidParameterError
from imputers.events import Event, Log, Progress, ignore_progress
from imputers.events.partitions import ContextTruncated
from imputers.events.structure import AbsentRowsAdded, AbsentRowsIgnored
from imputers.io.temporary_files import STAGING_PREFIX, create_private_directory
from imputers.io.writing import validate_parent_directory, write
from imputers.partitioned.dask_client import Partition, map_partitions
from imputers.partitioned.dataset import PartitionedDataset, measure_extents
from imputers.partitioned.dependence import RowDependence, assign_stages, find_neighbours
from imputers.partitioned.extended_source import ContextRows, ExtendedSource, add_context_rows
from imputers.partitioned.reader import PartitionReader
from imputers.recipe import Recipe
from imputers.rule_types import Between
lazy from imputers.partitioned.parquet_schema import unify_partition_schemas

_MIN_CONTEXT_CELL_LIMIT = 5_000_000
_CONTEXT_SIZE_RATIO = 3
"""A partition's context is limited to this multiple of its rows, or to the above number of cells."""


@dataclass(frozen=True)
class PartitionedImputation:
    recipe: Recipe
    imputed_count: int
    events: tuple[Event, ...]


@dataclass(frozen=True, eq=False)
class _ImputationJob:
    reader: PartitionReader
    fitted: FittedRecipe
    staging_directory: Path
    dependence: RowDependence
    neighbours: dict[int, list[Partition]]
    """By partition index. A neighbour that is already imputed has the path of its output."""
    is_context_truncated: bool


class _PartitionOutcome(NamedTuple):
    imputed_count: int
    absent_row_count: int
    added_row_count: int
    events: tuple[Event, ...]


def validate_request(recipe: Recipe, output_directory: Path) -> None:
    """Reject a request whose output cannot be written. Call it before reading any partition."""
    if recipe.m > 1:
        raise InvalidParameterError(
            f"`m` must be 1 for a directory of partitions; got {recipe.m}. For multiple imputation, run it "
            "again with another seed and output directory each time."
        )
    validate_parent_directory(output_directory)
    is_empty_directory = output_directory.is_dir() and not any(output_directory.iterdir())
    if output_directory.exists() and not is_empty_directory:
        raise InvalidParameterError(
            f"'{output_directory}' already exists. Give a new or empty directory for the completed "
            "partitions."
        )


def impute_dataset(
    client: Client,
    dataset: PartitionedDataset,
    recipe: Recipe,
    output_directory: Path,
    progress: Progress = ignore_progress,
) -> PartitionedImputation:
    """Write each imputed partition under its own name. `output_directory` appears only once all are written.

    A partition's random stream depends only on the seed and the data. The cells are therefore the same on
    any number of workers, and retrying a partition after a worker is lost is idempotent.
    """
    validate_request(recipe, output_directory)
    partitions, reader = dataset.partitions, dataset.reader
    fitted = fit(dataset.sample, recipe.replace(columns=dict(reader.columns)), progress)
    dependence, extents = dataset.dependence, dataset.extents
    if not dependence and (
        follows_row_order(recipe) or any(isinstance(rule, Between) for rule in recipe.rules)
    ):
        dependence = RowDependence(is_serial=True)
        extents = measure_extents(client, partitions, reader, dependence)
    neighbours, is_truncated = ({}, False) if extents is None else find_neighbours(dependence, extents)
    # Two independent draws would not join at a boundary, so one side conditions on the other's.
    draws = all(create_method(step.method, step.params).draws for step in recipe.steps)
    stages = assign_stages([partition.index for partition in partitions], neighbours if draws else {})

    outcomes, completed_counts = [], count(1)

    def report_completion() -> None:
        completed_count = next(completed_counts)
        progress(
            completed_count / len(partitions),
            f"Imputed {completed_count:,} of {len(partitions):,} partitions",
        )

    with _open_staging_directory(
        output_directory, [*partitions, *dataset.empty_partitions]
    ) as staging_directory:
        latest = {partition.index: partition for partition in partitions}
        for stage in range(max(stages.values()) + 1):
            batch = [partition for partition in partitions if stages[partition.index] == stage]
            context = {
                index: [latest[neighbour] for neighbour in related] for index, related in neighbours.items()
            }
            job = _ImputationJob(reader, fitted, staging_directory, dependence, context, is_truncated)
            outcomes += map_partitions(client, _impute_partition, batch, job, on_completed=report_completion)
            latest |= {
                partition.index: replace(partition, path=staging_directory / partition.name)
                for partition in batch
            }
        for partition in dataset.empty_partitions:
            shutil.copyfile(partition.path, staging_directory / partition.name)
        if partitions[0].name.lower().endswith(".parquet"):
            unify_partition_schemas(client, partitions, dataset.empty_partitions, staging_directory)

    log = Log([ContextTruncated()] if is_truncated else [])
    for outcome in outcomes:
        log.merge(Log(outcome.events), add)
    # The sample's count of absent rows includes the unsampled ones, and a partition's includes its context.
    other_events = (
        event
        for event in Log([*dataset.events, *fitted.events, *log])
        if not isinstance(event, AbsentRowsAdded | AbsentRowsIgnored)
    )
    return PartitionedImputation(
        recipe=fitted.recipe.replace(read=reader.options),
        imputed_count=sum(outcome.imputed_count for outcome in outcomes),
        events=(*other_events, *_summarize_absent_rows(outcomes, recipe)),
    )


@contextmanager
def _open_staging_directory(output_directory: Path, partitions: list[Partition]) -> Iterator[Path]:
    """Yield a directory that becomes `output_directory` on success, and is removed otherwise."""
    output_directory = output_directory.resolve()
    with create_private_directory(output_directory.parent) as directory:
        staging_directory = Path(directory, "parts")
        for partition in partitions:
            (staging_directory / partition.name).parent.mkdir(parents=True, exist_ok=True)
        try:
            yield staging_directory
        except BaseException:
            # Workers that are still running would otherwise add files while it is being removed.
            staging_directory.rename(Path(directory, "abandoned"))
            raise
        _remove_partial_files(staging_directory)
        if output_directory.exists():
            output_directory.rmdir()
        staging_directory.rename(output_directory)


def _impute_partition(partition: Partition, job: _ImputationJob) -> _PartitionOutcome:
    """Impute and write one partition."""
    table, events = _add_context(job.reader.read_partition(partition), partition, job)
    # Without all related rows, one that seems absent may be in another partition.
    has_full_context = not (events or job.is_context_truncated)
    result = job.fitted.fill(table, batch=partition.index + 1, add_rows=has_full_context)
    templates = find_absent_rows(result.table).template_rows if has_full_context else np.zeros(0, np.intp)
    if isinstance(table.source, ExtendedSource):
        result, templates = (
            table.source.restrict_result(result),
            templates[table.source.is_file_row(templates)],
        )
    export_events = write(result, job.staging_directory / partition.name)
    return _PartitionOutcome(
        imputed_count=result.imputed_count,
        absent_row_count=len(templates),
        added_row_count=0 if result.added_rows is None else int(result.added_rows.sum()),
        events=(*events, *result.events, *export_events),
    )


def _summarize_absent_rows(outcomes: list[_PartitionOutcome], recipe: Recipe) -> list[Event]:
    if added_row_count := sum(outcome.added_row_count for outcome in outcomes):
        return [AbsentRowsAdded(added_row_count)]
    absent_row_count = sum(outcome.absent_row_count for outcome in outcomes)
    if absent_row_count and recipe.absent_rows != "ignore":
        return [AbsentRowsIgnored(absent_row_count, can_add_rows=recipe.absent_rows is None)]
    return []


def _add_context(table: Table, partition: Partition, job: _ImputationJob) -> tuple[Table, list[Event]]:
    """Add the related rows of the partition's neighbours, in the order of the partitions."""
    if not (neighbours := job.neighbours.get(partition.index)):
        return table, []
    extents = job.dependence.measure_extents(table, partition.index)
    remaining_row_count = max(_CONTEXT_SIZE_RATIO * table.shape[0], _MIN_CONTEXT_CELL_LIMIT // table.shape[1])
    context: dict[int, ContextRows] = {}
    for neighbour in neighbours:
        if remaining_row_count <= 0:
            break
        neighbour_table = job.reader.read_partition(neighbour)
        is_related = job.dependence.select_context(neighbour_table, neighbour.index, extents)
        context[neighbour.index] = ContextRows(neighbour_table.values[is_related], neighbour_table.schema)
        remaining_row_count -= int(np.count_nonzero(is_related))
    before = [context[index] for index in sorted(context) if index < partition.index]
    after = [context[index] for index in sorted(context) if index > partition.index]
    return add_context_rows(table, before, after), [ContextTruncated()] if len(context) < len(
        neighbours
    ) else []


def _remove_partial_files(staging_directory: Path) -> None:
    """Remove the temporary files that lost workers left behind."""
    for path in list(staging_directory.rglob(f"{STAGING_PREFIX}*")):
        shutil.rmtree(path, ignore_errors=True)
