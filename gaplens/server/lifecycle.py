"""The process-wide worker pool and workspace registry: start-up, periodic maintenance and shutdown."""

import asyncio
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from starlette.formparsers import MultiPartParser

from gaplens.server import allocator, failures, settings, streamlit_internals
from gaplens.server.http import authentication
from gaplens.server.jobs.worker_handle import start_module
from gaplens.server.jobs.worker_pool import WorkerPool
from gaplens.server.workspaces.registry import WorkspaceRegistry
from imputers import limits
from imputers.io.temporary_files import create_private_directory

MAINTENANCE_INTERVAL_SECONDS = 0.25
MAINTENANCE_ERROR_MESSAGE = "A maintenance pass failed; the next one will run as usual."

pool = WorkerPool(settings.get_worker_count())
registry = WorkspaceRegistry(
    pool.cancel, streamlit_internals.is_session_connected, streamlit_internals.rerun_session
)


def should_show_error_details() -> bool:
    """Whether exception messages, which may contain user data, are shown and logged."""
    return bool(streamlit_internals.get_config_option("client.showErrorDetails") == "full")


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    """The ASGI lifespan handler."""
    authentication.validate_settings()
    limits.enforced = True
    allocator.use_single_arena()
    MultiPartParser.spool_max_size = 0  # disables spooling, so an upload is never written to disk
    if not should_show_error_details():
        failures.install_log_redaction()
    settings.get_idle_timeout_seconds()  # an invalid value fails at start-up
    with create_private_directory(prefix="gaplens-server-") as private_directory:
        tempfile.tempdir = str(private_directory)
        pool.ensure_spare_worker()
        with _precompile_in_background():
            maintenance_task = asyncio.create_task(run_maintenance())
            try:
                yield
            finally:
                maintenance_task.cancel()
                pool.close()


@contextmanager
def _precompile_in_background() -> Iterator[None]:
    if not settings.is_precompile_enabled():
        yield
        return
    process = start_module("gaplens.server.precompile", stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


async def run_maintenance() -> None:
    """Enforce job limits, expire idle workspaces and release their memory, until cancelled."""
    previous_removed_count = 0
    while True:
        await asyncio.sleep(MAINTENANCE_INTERVAL_SECONDS)
        try:
            await asyncio.to_thread(pool.enforce_job_limits)
            await asyncio.to_thread(registry.remove_idle_workspaces)
            removed_count = registry.removed_count
            has_removed_workspaces = removed_count > previous_removed_count
            if has_removed_workspaces and not registry.has_tables:
                await asyncio.to_thread(pool.recycle_idle_workers)
            has_closed_sessions = streamlit_internals.close_abandoned_sessions(registry.has_session)
            if has_closed_sessions or has_removed_workspaces:
                await asyncio.to_thread(allocator.release_free_memory)
            previous_removed_count = removed_count
        except Exception:  # if this loop ended, no workspace would ever expire
            failures.logger.exception(MAINTENANCE_ERROR_MESSAGE)
