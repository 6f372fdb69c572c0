"""Pickle-based messages between the server and its own workers. User input is never unpickled.

A table, source or imputation that is sent with a call comes back as a reference to the server's object, so
all results share one table.
"""

import pickle
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, cast

from gaplens.server.failures import logger
from gaplens.server.jobs import shared_memory
from imputers.data.table import Source, Table
from imputers.result import Imputation


@dataclass(frozen=True)
class Channel:
    """One end of the connection between the server and a worker."""

    reader: IO[bytes]
    writer: IO[bytes]
    descriptor_socket: socket.socket | None = None
    """Carries shared memory segments. Without it, every array is copied through `writer`."""

    def send_call(self, call: Callable[..., Any]) -> list[object]:
        """Send `(call, references)`, and return the references with which to receive the return value."""
        pickler = _CallPickler(self.writer, self.descriptor_socket)
        # Pickling `call` fills the list, so its items are then written as memo references into `call`.
        pickler.dump((call, pickler.references))
        self.writer.flush()
        return pickler.references

    def send_message(self, message: object, references: Sequence[object] = ()) -> None:
        """Send `message`, replacing each object that is in `references` by its index."""
        _ReferencePickler(self.writer, self.descriptor_socket, references).dump(message)
        self.writer.flush()

    def receive_message(self, references: Sequence[object] = ()) -> Any:
        return _Unpickler(self.reader, self.descriptor_socket, references).load()


def estimate_size_bytes(value: object, references: Sequence[object] = ()) -> int:
    """Return the pickled size of `value`, excluding the objects in `references`. No array is copied."""
    counter = _ByteCounter()
    _ReferencePickler(cast(IO[bytes], counter), None, references).dump(value)
    return counter.byte_count


class _Pickler(pickle.Pickler):
    def __init__(self, writer: IO[bytes], descriptor_socket: socket.socket | None) -> None:
        super().__init__(writer, protocol=5)
        self._descriptor_socket = descriptor_socket

    def reducer_override(self, value: Any) -> Any:
        if self._descriptor_socket and shared_memory.is_shareable(value):
            if (segment := shared_memory.get_or_create_segment(value)) is not None:
                shared_memory.send_segment(self._descriptor_socket, segment)
                return shared_memory.receive_array, (value.shape, value.dtype, value.strides)
            logger.warning(
                "%s has no space for an array of %d bytes, so it is copied to the worker.",
                shared_memory.SHARED_MEMORY_DIRECTORY,
                value.nbytes,
            )
        if not type(value).__module__.startswith("imputers."):
            return NotImplemented
        # A page's thread may set a cached property while the object is being pickled, so copy its state.
        return tuple(part.copy() if type(part) is dict else part for part in value.__reduce_ex__(5))


class _CallPickler(_Pickler):
    def __init__(self, writer: IO[bytes], descriptor_socket: socket.socket | None) -> None:
        super().__init__(writer, descriptor_socket)
        self.references: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Table | Source | Imputation):
            self.references.append(value)
        if isinstance(value, Table):
            # A job may derive a new Table that shares these values, as deferred detection does.
            self.references.append(value.values)
        return super().reducer_override(value)


class _ReferencePickler(_Pickler):
    def __init__(
        self, writer: IO[bytes], descriptor_socket: socket.socket | None, references: Sequence[object]
    ) -> None:
        super().__init__(writer, descriptor_socket)
        self._index_by_id = {id(value): index for index, value in enumerate(references)}

    def persistent_id(self, value: object) -> int | None:
        return self._index_by_id.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, reader: IO[bytes], descriptor_socket: socket.socket | None, references: Sequence[object]
    ) -> None:
        super().__init__(reader)
        self._descriptor_socket = descriptor_socket
        self._references = references

    def persistent_load(self, index: int) -> object:
        return self._references[index]

    def find_class(self, module_name: str, global_name: str) -> Any:
        """Bind `receive_array` to this end's socket, which a pickle cannot contain."""
        function = super().find_class(module_name, global_name)
        if function is shared_memory.receive_array and self._descriptor_socket:
            return partial(function, self._descriptor_socket)
        return function


class _ByteCounter:
    def __init__(self) -> None:
        self.byte_count = 0

    def write(self, data: Any) -> None:
        self.byte_count += memoryview(data).nbytes
