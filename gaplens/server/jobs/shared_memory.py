"""Shares large arrays between the server and its workers, so that a job does not copy its table.

A segment is an unnamed file on tmpfs, and processes pass its descriptor over a Unix socket. The kernel frees
it when the last descriptor and mapping close, so even SIGKILL leaks nothing. `multiprocessing.shared_memory`
uses named segments, which outlive a killed process group.
"""

import mmap
import os
import shutil
import socket
import tempfile
import weakref
from pathlib import Path
from typing import Self

import numpy as np

SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
MIN_SHARED_BYTES = 32 * 2**20
"""A smaller array is quick to copy through a pipe, and each segment occupies a file descriptor."""


class Segment(mmap.mmap):
    """A read-only mapping, so that no job can modify a user's table."""

    descriptor: int

    @classmethod
    def from_descriptor(cls, descriptor: int) -> Self:
        """Map the whole file, and take ownership of `descriptor`."""
        # With MAP_POPULATE the whole segment counts as resident memory, which is what the limits measure.
        flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
        try:
            segment = cls(descriptor, 0, flags, mmap.PROT_READ, trackfd=False)
        except OSError:
            os.close(descriptor)
            raise
        segment.descriptor = descriptor
        weakref.finalize(segment, os.close, descriptor)
        return segment


def is_supported() -> bool:
    return hasattr(socket, "send_fds") and SHARED_MEMORY_DIRECTORY.is_dir()


def is_shareable(value: object) -> bool:
    return (
        type(value) is np.ndarray
        and value.nbytes >= MIN_SHARED_BYTES
        and value.flags.forc
        and not value.dtype.hasobject
    )


def get_or_create_segment(array: np.ndarray) -> Segment | None:
    """Return the segment that `array` spans, or a new one with a copy. None if shared memory is full."""
    buffer: object = array
    while isinstance(buffer, np.ndarray):
        buffer = buffer.base
    if isinstance(buffer, Segment) and len(buffer) == array.nbytes:
        return buffer
    try:
        if shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free < array.nbytes:
            return None
        with tempfile.TemporaryFile(dir=SHARED_MEMORY_DIRECTORY) as file:
            # Unlike a store to a mapping, write() reports a full tmpfs as an error and not as SIGBUS.
            file.write(array.ravel(order="K").view(np.uint8).data)
            file.flush()
            return Segment.from_descriptor(os.dup(file.fileno()))
    except OSError:
        return None


def send_segment(descriptor_socket: socket.socket, segment: Segment) -> None:
    """The kernel holds the file open while it is in transit, so the sender may drop `segment` at once."""
    socket.send_fds(descriptor_socket, [b"\0"], [segment.descriptor])


def receive_array(
    descriptor_socket: socket.socket, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]
) -> np.ndarray:
    """Map the next segment on `descriptor_socket` as a read-only array."""
    _, descriptors, _, _ = socket.recv_fds(descriptor_socket, 1, 1)
    if not descriptors:
        raise EOFError("Expected a shared memory descriptor, but none was received.")
    return np.ndarray(shape, dtype, Segment.from_descriptor(descriptors[0]), strides=strides)
