"""The Dask client, and the mapping of a function over partitions. Dask is an optional dependency."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
lazy from dask import config, delayed
lazy from distributed import Client, KilledWorker, LocalCluster, as_completed

from imputers.errors import GaplensError, InvalidParameterError, LimitExceededError
from imputers.io.temporary_files import create_private_directory
from imputers.numerics.threads import get_thread_count


@dataclass(frozen=True, eq=False)
class Partition:
    index: int
    path: Path
    name: str
    """Its path relative to the dataset's directory."""
    path_columns: pd.DataFrame
    """One row, with the values of the Hive segments of `name`, such as year=2024."""


@contextmanager
def open_dask_client(
    scheduler: str | None = None, worker_count: int | None = None, memory_limit: str = "auto"
) -> Iterator[Client]:
    """Connect to the `scheduler` address, or else to new worker processes on the loopback interface."""
    if find_spec("distributed") is None:
        raise InvalidParameterError(
            "A directory of partitions needs Dask. In the Gaplens checkout, run: pip install '.[dask]'"
        )
    with ExitStack() as stack:
        scratch_directory = str(stack.enter_context(create_private_directory()))
        stack.enter_context(config.set({"temporary-directory": scratch_directory}))
        address = scheduler or stack.enter_context(
            _start_cluster(
                n_workers=worker_count or get_thread_count(),
                threads_per_worker=1,
                memory_limit=memory_limit,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                local_directory=scratch_directory,
                env={"GAPLENS_THREADS": "1"},
                silence_logs="ERROR",
            )
        )
        yield stack.enter_context(Client(address, set_as_default=False))


def _start_cluster(**options: Any) -> LocalCluster:
    """Ctrl-C reaches the whole process group, so workers inherit a mask that blocks it."""
    if not hasattr(signal, "pthread_sigmask"):
        return LocalCluster(**options)
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return LocalCluster(**options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def map_partitions[R](
    client: Client,
    function: Callable[..., R],
    partitions: Sequence[Partition],
    *arguments: object,
    on_completed: Callable[[], object] = lambda: None,
) -> list[R]:
    """Return `function(partition, *arguments)` for each partition. Dask retries a lost worker's tasks."""
    # As one graph node, the arguments are sent once and retained by the scheduler.
    shared_call = delayed(_PartitionCall(function, arguments), traverse=False)
    tasks = [
        delayed(_PartitionCall.run_on_partition)(shared_call, delayed(partition, traverse=False))
        for partition in partitions
    ]
    futures = client.compute(tasks)
    try:
        # If `gather` did the waiting, an interrupt would log a traceback for each pending task.
        for future in as_completed(futures, loop=client.loop):
            if future.status != "finished":
                future.result()
            on_completed()
        return client.gather(futures)
    except KilledWorker:
        raise LimitExceededError(
            "Every worker that processed one partition was killed, most likely for lack of memory. Give the "
            "workers more memory, or split the table into smaller partitions."
        ) from None


@dataclass(frozen=True)
class _PartitionCall:
    function: Callable[..., object]
    arguments: tuple[object, ...]

    def run_on_partition(self, partition: Partition) -> object:
        try:
            return self.function(partition, *self.arguments)
        except GaplensError as error:
            raise type(error)(f"{partition.name}: {error}") from None
