"""Gives the imputed Parquet partitions one schema, since imputation widens a type in only some of them."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
lazy from distributed import Client

from imputers.io.export_plan import WriteError
from imputers.io.writers.parquet import restore_metadata
from imputers.io.writing import open_atomically
from imputers.partitioned.dask_client import Partition, map_partitions


def unify_partition_schemas(
    client: Client, partitions: list[Partition], empty_partitions: list[Partition], directory: Path
) -> None:
    """Rewrite the partitions in `directory` whose types are narrower than another's."""
    paths = {partition: directory / partition.name for partition in partitions}
    schemas = {partition: pq.read_schema(path) for partition, path in paths.items()}
    schema = schemas[partitions[0]]
    if not all(schema.equals(other) for other in schemas.values()):
        try:
            schema = pa.unify_schemas([*map(_read_used_types, paths.values())], promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise WriteError(
                f"The partitions have no common schema: {error}. Give the column one type."
            ) from None
        differing_partitions = [
            partition for partition in partitions if not schema.equals(schemas[partition])
        ]
        map_partitions(client, _cast_partition, differing_partitions, directory, schema)
    for partition in empty_partitions:
        pq.write_table(pq.read_schema(paths[partitions[0]]).empty_table(), directory / partition.name)


def _read_used_types(path: Path) -> pa.Schema:
    """Return the file's schema, with the null type for each column that has only nulls."""
    metadata, schema = pq.read_metadata(path), pq.read_schema(path)
    null_counts = dict.fromkeys(schema.names, 0)
    for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(row_group.column, range(row_group.num_columns)):
            if chunk.statistics and chunk.path_in_schema in null_counts:
                null_counts[chunk.path_in_schema] += chunk.statistics.null_count
    return pa.schema(
        field.with_type(pa.null()) if null_counts[field.name] == metadata.num_rows else field
        for field in schema
    )


def _cast_partition(partition: Partition, directory: Path, schema: pa.Schema) -> None:
    path = directory / partition.name
    with pq.ParquetFile(path) as file:
        table = file.read()
    arrays = [
        pa.nulls(len(table), field.type)
        if table[field.name].null_count == len(table)
        else table[field.name].cast(field.type)
        for field in schema
    ]
    with open_atomically(path) as stream:
        pq.write_table(restore_metadata(pa.Table.from_arrays(arrays, schema=schema), table.schema), stream)
