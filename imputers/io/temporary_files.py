"""Temporary files and directories that do not outlive a killed process, or not beyond the next run."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
lazy import fcntl

STAGING_PREFIX = ".gaplens-"
LOCK_FILE_NAME = "gaplens.lock"


@contextmanager
def create_private_directory(
    parent_directory: Path | None = None, prefix: str = STAGING_PREFIX
) -> Iterator[Path]:
    """Create a directory that is locked while this process lives, and remove the unlocked ones.

    `parent_directory` defaults to the system's temporary directory.
    """
    parent_directory = parent_directory or Path(tempfile.gettempdir())
    for directory in parent_directory.glob(f"{prefix}*"):
        if not directory.is_symlink() and _is_abandoned(directory):
            shutil.rmtree(directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent_directory, ignore_cleanup_errors=True) as name:
        lock_path = Path(name, LOCK_FILE_NAME)
        # The lock file gets its name only when it is locked, or a process that starts now could remove it.
        initial_path = lock_path if sys.platform == "win32" else lock_path.with_suffix(".new")
        with initial_path.open("wb") as lock_file:
            if sys.platform != "win32":
                with suppress(OSError):  # some network file systems have no locks
                    fcntl.flock(lock_file, fcntl.LOCK_EX)
                    initial_path.rename(lock_path)
            yield Path(name)


@contextmanager
def open_replacement(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` on success, and inherits its permissions."""
    anonymous_file = _open_anonymous_file(path.parent)
    with ExitStack() as stack:
        if anonymous_file:
            yield stack.enter_context(anonymous_file)
        staged_path = stack.enter_context(create_private_directory(path.parent)) / "output"
        if anonymous_file:
            anonymous_file.flush()
            os.link(f"/proc/self/fd/{anonymous_file.fileno()}", staged_path, follow_symlinks=True)
        else:
            with staged_path.open("xb") as stream:
                yield stream
        if path.exists():
            shutil.copymode(path, staged_path)
        staged_path.replace(path)


def _open_anonymous_file(directory: Path) -> IO[bytes] | None:
    """Open a file that has no name yet, so that a kill leaves nothing. Most Linux file systems have them."""
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _is_abandoned(directory: Path) -> bool:
    """The operating system releases a lock when its process ends, even by SIGKILL."""
    lock_path = directory / LOCK_FILE_NAME
    with suppress(OSError):
        if sys.platform == "win32":
            lock_path.unlink()  # fails while a process has it open
        elif directory.stat().st_uid == os.getuid():
            with lock_path.open("rb") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        else:
            return False
        return True
    return False
