"""Imputes a directory of Parquet partitions several times the workers' memory, and kills a worker midway."""

import os
import signal
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.options import create_parser
from benchmarks.tables import create_factor_table
from imputers.partitioned.dask_client import open_dask_client
from imputers.partitioned.dataset import open_dataset
from imputers.partitioned.imputation import impute_dataset
from imputers.partitioned.reader import PartitionReader
from imputers.recipe import ReadOptions, Recipe

WORKER_COUNT = 2
COLUMN_COUNT = 30


def write_partitions(directory: Path, partition_count: int, partition_rows: int) -> None:
    directory.mkdir()
    _, incomplete = create_factor_table(partition_rows, COLUMN_COUNT)
    for index in range(partition_count):
        row_numbers = index * partition_rows + np.arange(partition_rows)
        partition = (incomplete + index / partition_count).assign(row=row_numbers)
        partition.to_parquet(directory / f"{index:04}.parquet", use_dictionary=False)


def kill_worker_midway(pid: int, killed: threading.Event, fraction: float, message: str) -> None:
    """A progress callback. The fit reports progress too, with other messages."""
    if message.endswith("partitions") and fraction >= 0.5 and not killed.is_set():
        os.kill(pid, signal.SIGKILL)
        killed.set()


def verify_output(input_directory: Path, output_directory: Path, row_count: int) -> None:
    row_numbers, missing_count, changed_count = [], 0, 0
    for path in sorted(output_directory.iterdir()):
        original, imputed = pd.read_parquet(input_directory / path.name), pd.read_parquet(path)
        row_numbers.append(imputed["row"].to_numpy())
        missing_count += int(imputed.isna().sum(axis=None))
        changed_count += int((original.notna() & (original != imputed)).sum(axis=None))
    print(f"every row once, in order: {np.array_equal(np.concatenate(row_numbers), np.arange(row_count))}")
    print(f"values still missing: {missing_count}; observed values changed: {changed_count}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--worker-megabytes", type=int, default=600)
    parser.add_argument(
        "--size-ratio", type=float, default=3.0, help="the table's size divided by the workers' total memory"
    )
    parser.add_argument("--partition-rows", type=int, default=50_000)
    args = parser.parse_args()
    if args.quick:
        args.partition_rows, args.size_ratio = 500, 0.001
    memory_bytes = WORKER_COUNT * args.worker_megabytes * 10**6
    partition_bytes = args.partition_rows * COLUMN_COUNT * 8
    partition_count = int(np.ceil(args.size_ratio * memory_bytes / partition_bytes))
    with tempfile.TemporaryDirectory() as directory:
        input_directory, output_directory = Path(directory, "table"), Path(directory, "imputed")
        write_partitions(input_directory, partition_count, args.partition_rows)

        start_time, killed = time.perf_counter(), threading.Event()
        with open_dask_client(worker_count=WORKER_COUNT, memory_limit=f"{args.worker_megabytes}MB") as client:
            dataset = open_dataset(client, input_directory, PartitionReader(ReadOptions(), {}))
            worker_pid = next(iter(client.run(os.getpid).values()))
            progress = partial(kill_worker_midway, worker_pid, killed)
            impute_dataset(client, dataset, Recipe(method="regression"), output_directory, progress)
            resident_bytes = max(client.run(lambda: psutil.Process().memory_info().rss).values())
        seconds = time.perf_counter() - start_time

        size_ratio = partition_count * partition_bytes / memory_bytes
        print(
            f"{dataset.row_count:,} rows in {partition_count} partitions: {size_ratio:.1f} times the "
            "workers' memory"
        )
        print(
            f"{seconds:.0f} s; a worker was killed midway: {killed.is_set()}; "
            f"largest worker at the end: {resident_bytes / 1e6:.0f} MB"
        )
        verify_output(input_directory, output_directory, dataset.row_count)


if __name__ == "__main__":
    main()
