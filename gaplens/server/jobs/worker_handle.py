"""The server's handle on one worker process."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

import psutil

import imputers
from gaplens.paths import PACKAGE_DIRECTORY, get_dashboard_directory
from gaplens.server.failures import Failure
from gaplens.server.jobs import shared_memory
from gaplens.server.jobs.protocol import ProgressUpdate
from gaplens.server.jobs.serialization import Channel
from imputers.events import Progress

PIPE_SIZE_BYTES = 2**20
WORKER_NICENESS = 10
"""Relative to the server, which then gets the CPU first, even while a worker starts."""


class WorkerDiedError(Exception):
    """The worker process exited before it replied."""


def start_module(module_name: str, *arguments: str, **popen_options: Any) -> subprocess.Popen[bytes]:
    """Run a module in a new interpreter that imports this copy of the code, not the working directory's.

    multiprocessing is not used because it would run the dashboard's script again in the child.
    """
    import_roots = [get_dashboard_directory(), PACKAGE_DIRECTORY.parent, Path(imputers.__file__).parents[1]]
    search_path = filter(None, dict.fromkeys([*map(str, import_roots), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path), "TMPDIR": tempfile.gettempdir()}
    # In its own process group the child gets no Ctrl-C, so the server can shut it down in order. In its own
    # session, Linux's autogroup scheduling would give it the server's CPU share regardless of its niceness.
    command = [sys.executable, "-P", "-m", module_name, *arguments]
    return subprocess.Popen(command, env=environment, process_group=0, **popen_options)


class Worker:
    def __init__(self) -> None:
        server_socket, worker_socket = socket.socketpair() if shared_memory.is_supported() else (None, None)
        inherited_descriptors = [worker_socket.fileno()] if worker_socket else []
        try:
            self._process = start_module(
                "gaplens.server.jobs.worker_main",
                *map(str, inherited_descriptors),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pipesize=PIPE_SIZE_BYTES,
                pass_fds=inherited_descriptors,
            )
        finally:
            if worker_socket:
                worker_socket.close()
        reader, writer = cast(IO[bytes], self._process.stdout), cast(IO[bytes], self._process.stdin)
        self._channel = Channel(reader, writer, server_socket)
        self.pid = self._process.pid
        self.has_run_job = False
        if hasattr(os, "setpriority"):
            os.setpriority(os.PRIO_PROCESS, self.pid, os.nice(0) + WORKER_NICENESS)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        self._receive_message()

    def run(self, call: Callable[..., Any], progress: Progress, check_size: Callable[[int], None]) -> Any:
        """Return the value of `call`, or its Failure. `check_size` may raise to reject the value unread."""
        self.has_run_job = True
        try:
            references = self._channel.send_call(call)
        except OSError:
            raise WorkerDiedError from None
        while isinstance(message := self._receive_message(), ProgressUpdate):
            progress(message.fraction, message.message)
        if not isinstance(message, Failure):
            check_size(message.size)
            message = self._receive_message(references)
        self.wait_until_ready()  # until then, its resident memory includes that of the job
        return message

    def get_resident_bytes(self) -> int:
        try:
            return int(psutil.Process(self.pid).memory_info().rss)
        except psutil.NoSuchProcess:
            return 0

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._channel.reader.close()
        with suppress(OSError):  # the buffer may hold part of a call
            self._channel.writer.close()
        if self._channel.descriptor_socket:
            self._channel.descriptor_socket.close()

    def _receive_message(self, references: Sequence[object] = ()) -> Any:
        try:
            return self._channel.receive_message(references)
        except EOFError, pickle.UnpicklingError, ConnectionError:
            raise WorkerDiedError from None
