"""Processing of long arrays in chunks of rows that fit the CPU cache."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from imputers.numerics.threads import thread_map

CACHE_CELLS = 2**16
SHARD_COUNT = 8
"""The number of partial sums. It is fixed, so that rounding does not depend on the number of threads."""
MIN_PARALLEL_CHUNKS = 3


def make_chunks(length: int, chunk_size: int) -> list[slice]:
    return [slice(start, start + chunk_size) for start in range(0, length, chunk_size)]


def make_cache_chunks(shape: tuple[int, ...], min_rows: int = 1) -> list[slice]:
    """Split the rows of an array of this `shape` into chunks of about CACHE_CELLS cells: at least one."""
    return make_chunks(max(1, shape[0]), max(min_rows, CACHE_CELLS // max(1, shape[1])))


def sum_chunks[T](function: Callable[[T], tuple[Any, ...]], chunks: list[T]) -> tuple[Any, ...]:
    """Call `function` on each chunk, on several threads, and sum the returned tuples element by element."""
    if len(chunks) == 1:
        return function(chunks[0])
    shards = [chunks[start::SHARD_COUNT] for start in range(min(SHARD_COUNT, len(chunks)))]
    shard_sums = thread_map(
        lambda shard: reduce(_add_tuples, map(function, shard)),
        shards,
        parallel=len(chunks) >= MIN_PARALLEL_CHUNKS,
    )
    return reduce(_add_tuples, shard_sums)


def _add_tuples(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(total + term for total, term in zip(left, right, strict=True))
