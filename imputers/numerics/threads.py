"""Parallelism whose results do not depend on the number of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

MAX_CONCURRENT_CALLS = 4
"""The pool grows on demand until it serves this many simultaneous calls of `thread_map`."""

_limiter_lock = threading.Lock()
_limiter_stack: list[Any] = []
"""One entry per active `limit_blas_threads` context: the limiter first, then None for each other one."""
_thread_state = threading.local()


@cache
def _get_blas_controller() -> ThreadpoolController:
    # SciPy bundles its own BLAS, which threadpoolctl detects only after it is loaded.
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, which fixes its summation order. The last context to exit lifts the limit."""
    with _limiter_lock:
        _limiter_stack.append(None if _limiter_stack else _get_blas_controller().limit(limits=1))
    try:
        yield
    finally:
        with _limiter_lock:
            if (limiter := _limiter_stack.pop()) is not None:
                limiter.restore_original_limits()


def get_thread_count() -> int:
    """Return GAPLENS_THREADS if it is a positive integer, else the number of available CPUs."""
    setting = os.environ.get("GAPLENS_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    return os.process_cpu_count() or 1


@cache
def _get_executor(process_id: int, thread_count: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each `process_id` has its own pool."""
    return ThreadPoolExecutor(MAX_CONCURRENT_CALLS * thread_count, thread_name_prefix="gaplens")


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], *, parallel: bool = True) -> list[R]:
    """Map `function` over `items`, keeping their order. A nested call runs serially.

    The calling thread shares the items with a persistent pool and never waits for a pool thread to start, so
    a call pays off from about a millisecond of work. The earliest item's exception is raised.
    """
    items = list(items)
    thread_count = get_thread_count() if parallel and len(items) > 1 else 1
    if thread_count < 2 or getattr(_thread_state, "is_worker", False):
        return [function(item) for item in items]
    pending_indices = deque(range(len(items)))
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def process_items() -> None:
        _thread_state.is_worker = True
        with suppress(IndexError):  # `pending_indices` is empty
            while not errors:
                index = pending_indices.popleft()
                try:
                    results[index] = function(items[index])
                except BaseException as error:
                    errors[index] = error

    executor = _get_executor(os.getpid(), thread_count)
    futures = [executor.submit(process_items) for _ in range(min(thread_count, len(items)) - 1)]
    try:
        process_items()
    finally:
        _thread_state.is_worker = False
        pending_indices.clear()
        for future in futures:
            if not future.cancel():
                future.result()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]
