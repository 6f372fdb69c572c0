"""Lists a directory's partitions, and reads each with the columns of its Hive path, such as year=2024."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import msgspec
import pandas as pd

from imputers.data.detection import detect_table
from imputers.data.table import Table
from imputers.errors import ReadError
from imputers.formatting import format_names
from imputers.io.reading import read
from imputers.partitioned.dask_client import Partition
from imputers.partitioned.extended_source import ExtendedSource
from imputers.recipe import ReadOptions
from imputers.schema import UNDECLARED, Column, DetectionKind, Kind

_HIVE_SEGMENT_REGEX = re.compile(r"([^/=]+)=([^/]*)/")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class PartitionReader:
    options: ReadOptions
    columns: Mapping[str, Column]
    detect: tuple[DetectionKind, ...] = tuple(DetectionKind)
    inherited: ReadOptions = field(default_factory=ReadOptions)

    def read_partition(self, partition: Partition) -> Table:
        path_columns, columns = partition.path_columns, dict(self.columns)
        file_columns = {name: column for name, column in columns.items() if name not in path_columns}
        table = read(
            partition.path, options=self.options, columns=file_columns, detect=(), inherit=self.inherited
        )
        path_columns = path_columns.drop(columns=list(table.schema.names), errors="ignore")
        for name, series in path_columns.items():
            declaration = columns.get(str(name), UNDECLARED)
            if declaration.kind is None and isinstance(series.dtype, pd.CategoricalDtype):
                columns[str(name)] = msgspec.structs.replace(declaration, kind=Kind.CATEGORY)
        if partition.path_columns.shape[1]:
            table = ExtendedSource(table, path_columns).build_table(columns)
        return detect_table(table, self.detect)


def list_partitions(directory: Path) -> list[Partition]:
    """List the files under `directory`, except hidden ones and markers such as _SUCCESS."""
    all_paths = sorted(
        (path.relative_to(directory) for path in directory.rglob("*") if path.is_file()), key=_get_sort_key
    )
    paths = [path for path in all_paths if not any(segment.startswith((".", "_")) for segment in path.parts)]
    if not paths:
        raise ReadError(
            f"The directory '{directory}' contains no files. Give a directory of Parquet or CSV partitions."
        )
    suffixes = sorted({path.suffix.lower() for path in paths})
    if len(suffixes) > 1:
        raise ReadError(
            f"The directory '{directory}' mixes {format_names(suffixes)} files. Keep only the table's "
            "partitions in it."
        )
    names = [path.as_posix() for path in paths]
    path_columns = _parse_path_columns(names)
    return [
        Partition(index, (directory / name).resolve(), name, path_columns.iloc[[index]])
        for index, name in enumerate(names)
    ]


def _get_sort_key(path: Path) -> list[str]:
    """Order numbers by value, so that part.10 follows part.9."""
    return [re.sub(r"\d+", lambda match: match[0].zfill(20), segment) for segment in path.parts]


def _parse_path_columns(names: list[str]) -> pd.DataFrame:
    """Return one row per partition, typed as the same cells would be in a CSV file."""
    records = [
        {unquote(key): unquote(value) for key, value in _HIVE_SEGMENT_REGEX.findall(name)} for name in names
    ]
    cells = pd.DataFrame(records, index=range(len(names))).replace(_HIVE_NULL, None)
    if not cells.shape[1]:
        return cells
    options = ReadOptions(separator=",", decimal=".", header_row=1, label_rows=0, empty_rows="keep")
    table = read(cells.to_csv(index=False).encode(), options=options, detect=())
    return table.frame.astype(dict.fromkeys(table.schema.get_names(list(table.schema.levels)), "category"))
