"""The base class of all file readers, and their shared error handling."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from imputers import limits
from imputers.data.table import Source
from imputers.errors import GaplensError, ReadError
from imputers.recipe import ReadOptions

_MAX_DETAIL_LENGTH = 150


class EmptyTableError(ReadError):
    """The file is empty, or has a header and no rows."""


class FileSource(Source):
    path: Path | None = None
    """The resolved path of the file, if it was read from one."""

    def __init__(self, data: bytes, name: str, options: ReadOptions, inherited: ReadOptions) -> None:
        self.name = name
        self.options = options
        self.inherited = inherited
        """The options that an earlier file proved. They apply wherever this file is ambiguous."""
        self.buffer = np.frombuffer(data, np.uint8)
        """The file's bytes as an array, which processes can share."""

    @property
    def data(self) -> bytes:
        """The file's bytes. They are copied, except in the process that read the file."""
        return self.buffer.base if isinstance(self.buffer.base, bytes) else self.buffer.tobytes()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.buffer.data).hexdigest()

    def validate_shape(self, row_count: int, column_count: int) -> None:
        if not column_count:
            raise create_empty_file_error(self.name)
        if not row_count:
            raise EmptyTableError(
                f"'{self.name}' has a header but no rows. Choose a file with data under the header."
            )
        limits.enforce_limit(limits.COLUMNS, column_count)
        limits.enforce_limit(limits.CELLS, row_count * column_count)


def create_empty_file_error(file_name: str) -> EmptyTableError:
    return EmptyTableError(f"'{file_name}' is empty. Choose a file that contains a table.")


@contextmanager
def translate_read_errors(format_name: str, file_name: str) -> Iterator[None]:
    """Convert to ReadError the library-specific exception that a parser raises for a corrupt file."""
    try:
        yield
    except GaplensError, MemoryError:
        raise
    except BaseException as error:
        # A panic in a Rust extension derives from BaseException, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        detail = str(error).strip().rstrip(".")[:_MAX_DETAIL_LENGTH]
        raise ReadError(
            f"'{file_name}' cannot be read as {format_name}: it is corrupt, truncated or in another format "
            f"({detail}). Save or download it again."
        ) from None
