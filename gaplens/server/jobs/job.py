"""A background job and its state, from submission to completion."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gaplens.server.failures import Failure

CANCELLED = Failure("Cancelled.")


@dataclass(frozen=True)
class JobSpec:
    call: Callable[..., Any]
    """Runs in a worker, so it must be picklable. It receives `progress=` if it has that parameter."""
    on_success: Callable[[Any, int], None]
    """Runs in the server, with the return value of `call` and its size in bytes."""
    check_size: Callable[[int], None] = lambda size: None
    """Raises if the server cannot accept a return value of `size` bytes."""


@dataclass(eq=False)
class Job:
    owner: str
    title: str
    spec: JobSpec | None
    """None after completion, so that a finished job holds no reference to a table."""
    is_urgent: bool = False
    """Whether a page needs it in order to render. It then precedes its owner's other jobs."""
    submitted_at: float = field(default_factory=time.monotonic)
    started_at: float | None = None
    ended_at: float | None = None
    progress_fraction: float = 0.0
    progress_message: str = ""
    failure: Failure | None = None
    is_failure_displayed: bool = False
    _completed: threading.Event = field(default_factory=threading.Event)
    _completion_lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def is_active(self) -> bool:
        return not self._completed.is_set()

    @property
    def is_completing(self) -> bool:
        """Whether its `on_success` callback is running."""
        return self.spec is None and self.is_active

    def wait(self, timeout: float) -> bool:
        """Block for at most `timeout` seconds, and return whether the job has ended."""
        return self._completed.wait(max(timeout, 0))

    def update_progress(self, fraction: float, message: str) -> None:
        self.progress_fraction = min(fraction, 1.0) if fraction > 0 else 0.0  # NaN becomes 0
        self.progress_message = message

    def set_outcome(self, outcome: Any, size: int = 0) -> None:
        """Complete the job with a return value or a Failure. Calls after the first are ignored."""
        with self._completion_lock:
            spec, self.spec = self.spec, None
            if spec is None:
                return
            try:
                if isinstance(outcome, Failure):
                    self.failure = outcome
                else:
                    spec.on_success(outcome, size)
            except Exception as error:
                self.failure = Failure.from_exception(error)
            self.ended_at = time.monotonic()
            self._completed.set()
