"""The messages that a worker sends to the server. A job that raises ends with a `Failure`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WorkerReady:
    """The worker accepts a call: it has started, or has freed the memory of its last job."""


@dataclass(frozen=True)
class ProgressUpdate:
    fraction: float
    message: str


@dataclass(frozen=True)
class ReturnValueHeader:
    """Precedes the return value, so that the server can reject it before allocating memory for it."""

    size: int
