"""The registry of all workspaces. It belongs to the process and not a session, so it survives a reload."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gaplens.server.http.downloads import Download
from gaplens.server.jobs.job import Job
from gaplens.server.settings import get_idle_timeout_seconds
from gaplens.server.workspaces.workspace import CloseReason, Workspace
from imputers import limits


class WorkspaceRegistry:
    def __init__(
        self,
        cancel_job: Callable[[Job], None],
        is_connected: Callable[[str], bool],
        rerun_session: Callable[[str], None],
    ) -> None:
        """`is_connected` returns whether a session's tab is still open, and `rerun_session` redraws it."""
        self._rerun_session = rerun_session
        self._cancel_job = cancel_job
        self._is_connected = is_connected
        self._lock = threading.Lock()
        self._workspaces: list[Workspace] = []
        self._reserved_bytes: Counter[str] = Counter()
        self.removed_count = 0
        """The number of non-empty workspaces removed since start-up."""

    @property
    def has_tables(self) -> bool:
        return any(workspace.table is not None for workspace in self._workspaces)

    def has_session(self, session_id: str) -> bool:
        return any(workspace.session_id == session_id for workspace in self._workspaces)

    def get_workspaces(self, owner: str) -> list[Workspace]:
        return [workspace for workspace in self._workspaces if workspace.owner == owner]

    def open_workspace(self, owner: str, tab_id: str | None, session_id: str) -> Workspace:
        """Attach a session to a workspace of `owner`, creating one if none matches."""
        with self._lock:
            workspace = self._find_workspace(owner, tab_id, session_id)
            if workspace is None:
                workspace = Workspace(owner, self._cancel_job)
                self._workspaces = [*self._workspaces, workspace]
            elif workspace.session_id != session_id and self._is_connected(workspace.session_id):
                # The URL was opened in a second tab. The first keeps the tab ID, so that it can be reloaded.
                workspace = workspace.copy()
                self._workspaces = [*self._workspaces, workspace]
            is_new_session = workspace.session_id != session_id
            workspace.session_id, workspace.last_used_at = session_id, time.monotonic()
        if is_new_session:
            workspace.discard_displayed_failures()
        return workspace

    def _find_workspace(self, owner: str, tab_id: str | None, session_id: str) -> Workspace | None:
        """Match by session, then by `tab_id` or, without one, take the latest whose tab was closed."""
        candidates = sorted(self.get_workspaces(owner), key=lambda workspace: -workspace.last_used_at)
        for workspace in candidates:
            if workspace.session_id == session_id:
                return workspace
        for workspace in candidates:
            if tab_id:
                if workspace.tab_id == tab_id:
                    return workspace
            elif workspace.table and not self._is_connected(workspace.session_id):
                return workspace
        return None

    def pop_download(self, owner: str, token: str) -> Download | None:
        """Return a download once, and only to its owner."""
        downloads = (workspace.pop_download(token) for workspace in self.get_workspaces(owner))
        return next(filter(None, downloads), None)

    def check_memory_limits(self, owner: str, size: int) -> None:
        """Raise LimitExceededError if `size` more bytes would exceed the per-visitor or total limit."""
        owner_bytes = self._reserved_bytes[owner] + sum(
            workspace.size for workspace in self.get_workspaces(owner)
        )
        total_bytes = self._reserved_bytes.total() + sum(workspace.size for workspace in self._workspaces)
        limits.enforce_limit(limits.VISITOR_MEMORY, size + owner_bytes)
        limits.enforce_limit(limits.MEMORY, size + total_bytes)

    @contextmanager
    def reserve_memory(self, owner: str, size: int) -> Iterator[None]:
        """Count `size` bytes against the limits during an upload. Call only from the event loop's thread."""
        self.check_memory_limits(owner, size)
        self._reserved_bytes = self._reserved_bytes + Counter({owner: size})
        try:
            yield
        finally:
            self._reserved_bytes = self._reserved_bytes - Counter({owner: size})

    def remove_owner(self, owner: str) -> None:
        self._remove_workspaces(self.get_workspaces(owner), CloseReason.FORGOTTEN)

    def remove_idle_workspaces(self) -> int:
        """Remove the workspaces with no request or job within their timeout, and return their number."""

        def is_expired(workspace: Workspace) -> bool:
            timeout_seconds = get_idle_timeout_seconds(workspace.is_local and workspace.table is not None)
            return timeout_seconds is not None and workspace.idle_seconds > timeout_seconds

        expired_workspaces = list(filter(is_expired, self._workspaces))
        self._remove_workspaces(expired_workspaces, CloseReason.EXPIRED)
        return len(expired_workspaces)

    def _remove_workspaces(self, workspaces: list[Workspace], reason: CloseReason) -> None:
        with self._lock:
            self._workspaces = [workspace for workspace in self._workspaces if workspace not in workspaces]
        for workspace in workspaces:
            had_table = workspace.table is not None
            was_used = had_table or bool(workspace.jobs)
            workspace.close(reason)
            self.removed_count += was_used
            if had_table:  # an open page would keep displaying the table, and its session would retain it
                self._rerun_session(workspace.session_id)
