"""A worker process. It reads calls from standard input and replies on standard output, one at a time.

Its optional argument is the descriptor of the socket that carries shared memory segments.
"""

import inspect
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

import imputers
from gaplens.server.failures import Failure
from gaplens.server.jobs.protocol import ProgressUpdate, ReturnValueHeader, WorkerReady
from gaplens.server.jobs.serialization import Channel, estimate_size_bytes
from gaplens.server.settings import is_precompile_enabled
from imputers import limits
from imputers.recipe import ReadOptions
from imputers.samples import SAMPLES
from imputers.workflows.loading import read_and_profile
lazy from imputers.numerics import jit

PROGRESS_INTERVAL_SECONDS = 0.1
SERVER_POLL_INTERVAL_SECONDS = 2


def main() -> None:
    descriptor_socket = socket.socket(fileno=int(sys.argv[1])) if sys.argv[1:] else None
    channel = Channel(sys.stdin.buffer, _detach_stdout(), descriptor_socket)
    threading.Thread(target=_exit_with_server, args=(psutil.Process().parent(),), daemon=True).start()
    limits.enforced = True
    _raise_oom_score()
    _preload_modules()
    channel.send_message(WorkerReady())
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        # No local variable holds the call, so its arguments are freed while the worker is idle.
        _handle_call(channel, *channel.receive_message())
        channel.send_message(WorkerReady())


def _preload_modules() -> None:
    """Import what typical jobs need, before any user waits for it."""
    imputers.methods()
    table, _ = read_and_profile(SAMPLES["airquality"].path.read_bytes(), "sample.csv", ReadOptions())
    imputers.impute(table, iterations=1)
    if is_precompile_enabled():
        jit.initialize_compiler()


def _detach_stdout() -> IO[bytes]:
    """Return the original stdout, and discard all printed output and warnings, which may quote user data."""
    original_stdout = os.fdopen(os.dup(1), "wb")
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, 1)
    os.dup2(null_descriptor, 2)
    return original_stdout


def _exit_with_server(server_process: psutil.Process) -> None:
    while server_process.is_running():
        time.sleep(SERVER_POLL_INTERVAL_SECONDS)
    os._exit(1)


def _raise_oom_score() -> None:
    """Make the OOM killer choose a worker over the server."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _handle_call(channel: Channel, call: Callable[..., Any], references: list[object]) -> None:
    progress_lock = threading.Lock()
    last_report_time = 0.0

    def report_progress(fraction: float, message: str) -> None:
        nonlocal last_report_time
        with progress_lock:
            if time.monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
                last_report_time = time.monotonic()
                channel.send_message(ProgressUpdate(float(fraction), message))

    try:
        accepts_progress = "progress" in inspect.signature(call).parameters
        return_value = call(progress=report_progress) if accepts_progress else call()
        size = estimate_size_bytes(return_value, references)
    except Exception as error:
        channel.send_message(Failure.from_exception(error))
    else:
        channel.send_message(ReturnValueHeader(size))
        channel.send_message(return_value, references)


if __name__ == "__main__":
    main()
