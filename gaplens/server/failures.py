"""Converts exceptions to user messages, and logs them without their text, which may quote user data."""

import errno
import logging
from dataclasses import dataclass
from traceback import format_tb
from typing import Self

from imputers.errors import GaplensError, LimitExceededError

logger = logging.getLogger("gaplens")

OUT_OF_MEMORY_MESSAGE = (
    "The server ran out of memory. Nothing was lost. Try fewer imputed datasets or a simpler method, "
    "or use the command line on a larger machine."
)
DISK_FULL_MESSAGE = (
    "The server's temporary directory is full. Nothing was lost. Try again later, or ask the server's "
    "administrator to free disk space."
)
_DISK_FULL_ERROR_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Failure:
    """The outcome of a job that raised an exception, crashed or was cancelled."""

    message: str
    """Shown to the job's owner."""
    traceback: str = ""
    """Written to the log. Empty unless the exception was unexpected."""
    detail: str = ""
    """An unexpected exception's message, shown only if `client.showErrorDetails` is "full"."""
    is_permanent: bool = False
    """Whether a retry with the same input would fail again."""

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        cause = error.__cause__ or error  # the library's message would disclose a path on the server
        if isinstance(cause, OSError) and cause.errno in _DISK_FULL_ERROR_CODES:
            return cls(DISK_FULL_MESSAGE)
        if isinstance(error, GaplensError):
            return cls(str(error), is_permanent=not isinstance(error, LimitExceededError))
        if isinstance(error, MemoryError):
            return cls(OUT_OF_MEMORY_MESSAGE)
        message = (
            f"This step failed with an internal error in Gaplens ({type(error).__name__}). Your table and "
            "results are unchanged. Try other settings; the server's log has the traceback."
        )
        return cls(message, format_redacted_traceback(error), str(error))


def format_redacted_traceback(error: BaseException) -> str:
    """Format the stack frames and the type of `error`, without its message."""
    return "".join([*format_tb(error.__traceback__), type(error).__qualname__])


def install_log_redaction() -> None:
    """Make every logger in the process, including Streamlit's and Uvicorn's, omit exception messages."""
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*args: object, **kwargs: object) -> logging.LogRecord:
        record = create_record(*args, **kwargs)
        if record.exc_info and record.exc_info[1] is not None:
            record.exc_text, record.exc_info = format_redacted_traceback(record.exc_info[1]), None
        if isinstance(record.args, tuple):
            record.args = tuple(
                type(arg).__name__ if isinstance(arg, BaseException) else arg for arg in record.args
            )
        return record

    logging.setLogRecordFactory(create_redacted_record)
