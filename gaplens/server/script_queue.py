"""First-in, first-out admission of script runs.

Runs share the GIL, so n simultaneous ones would all end after n times the duration of one. In a queue, the
median one waits half as long, and the event loop can send each page as soon as it is complete.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

LEASE_SECONDS = 0.25
"""After this time a run no longer excludes the next one, so a slow page delays the others only briefly."""


@dataclass
class _Lease:
    acquired: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    expires_at: float = 0.0


class ScriptQueue:
    def __init__(self, lease_seconds: float = LEASE_SECONDS) -> None:
        self._lease_seconds = lease_seconds
        self._lock = threading.Lock()
        self._last_lease: _Lease | None = None
        self._thread_state = threading.local()

    @contextmanager
    def acquire_lease(self) -> Iterator[None]:
        """Block until the previous caller's lease is released or has expired."""
        lease = self._thread_state.lease = _Lease()
        with self._lock:
            previous_lease, self._last_lease = self._last_lease, lease
        if previous_lease:
            previous_lease.acquired.wait()
            previous_lease.released.wait(previous_lease.expires_at - time.monotonic())
        lease.expires_at = time.monotonic() + self._lease_seconds
        lease.acquired.set()
        try:
            yield
        finally:
            lease.released.set()

    def release_lease(self) -> None:
        """Admit the next run early, if this thread holds a lease. Call it before blocking."""
        if lease := getattr(self._thread_state, "lease", None):
            lease.released.set()


script_queue = ScriptQueue()
