"""Background jobs: submit them, render their progress, and rerun the page when they end.

A job's function runs in a worker process, so it must be importable (no lambda), and its arguments and return
value must be picklable. It receives `progress=` if it has that parameter.
"""

import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import streamlit as st

import imputers
from gaplens.server.jobs.job import CANCELLED, Job, JobSpec
from gaplens.server.lifecycle import pool, registry, should_show_error_details
from gaplens.server.script_queue import script_queue
from gaplens.server.workspaces.recipe_keys import compute_recipe_key, describe_recipe
from gaplens.server.workspaces.table_state import CacheEntry
from imputers.recipe import Recipe
from pages.components.markdown import escape_markdown, render_error
from pages.components.widget_state import get_workspace

READ_JOB_NAME = "read"
"""Shared by all jobs that read a file or a project, so that the latest one cancels the others."""
INLINE_WAIT_SECONDS = 0.6
"""How long a script run blocks on its new jobs, so that a short job shows no progress bar."""
POLL_INTERVAL_SECONDS = 0.5
BACKLOG_POLL_INTERVAL_SECONDS = 1.5
"""Each poll is a script run, and those of many waiting visitors would delay every page."""
_RUN_STARTED_AT_KEY = "_run_started_at"
_POLLED_JOBS_KEY = "_polled_jobs"


def compute_in_worker[T](
    key: Hashable, title: str, function: Callable[..., T], /, *args: Any, **kwargs: Any
) -> T | None:
    """Return `function(*args, **kwargs)`, cached per table version under `key`.

    `key` must identify every input other than the table. Until the value is ready, this renders the job's
    progress or failure and returns None.
    """
    workspace = get_workspace()
    table_version = workspace.table_version
    if workspace.rendered_version not in (None, table_version):
        st.rerun()  # `args` may hold the table that was just replaced
    job_name = (table_version, key)
    job = None
    if not workspace.get_summary(key):
        job = workspace.jobs.get(job_name)
        if job is None or not (job.is_active or job.failure):

            def store_summary(value: T, size: int) -> None:
                workspace.add_summary(key, CacheEntry(value, table_version, size))

            job = submit_job(
                job_name, title, partial(function, *args, **kwargs), store_summary, is_urgent=True
            )
        _wait_inline(job)
    if (entry := workspace.get_summary(key)) and entry.cache_key == table_version:
        value: T = entry.value
        return value
    render_job_status(job_name)
    if job and job.failure and not job.failure.is_permanent:
        st.button("Try again", key=f"retry.{id(job)}", on_click=workspace.cancel_job, args=(job_name,))
    return None


def submit_update_job[T](
    name: str, title: str, call: Callable[..., T], on_success: Callable[[T], object]
) -> Job:
    """Submit an urgent job whose value `on_success` applies to the workspace."""
    return submit_job(name, title, call, lambda value, _size: on_success(value), is_urgent=True)


def submit_imputation(recipe: Recipe, title: str | None = None) -> None:
    """Run a resolved recipe on the current table, in a job named by the recipe's key."""
    workspace = get_workspace()
    submit_job(
        compute_recipe_key(recipe),
        title or describe_recipe(recipe),
        partial(imputers.run, workspace.table, recipe),
        partial(workspace.add_result, recipe),
    )


def submit_job[T](
    name: Hashable,
    title: str,
    call: Callable[..., T],
    on_success: Callable[[T, int], Any],
    *,
    is_urgent: bool = False,
) -> Job:
    """Submit a job, cancelling any other with the same `name`.

    `on_success(value, size)` runs outside the script thread, so it must not call Streamlit.
    """
    workspace = get_workspace()
    spec = JobSpec(call, on_success, partial(registry.check_memory_limits, workspace.owner))
    job = Job(workspace.owner, title, spec, is_urgent)
    workspace.add_job(name, job)
    pool.submit(job)
    return job


def is_job_active(name: Hashable) -> bool:
    job = get_workspace().jobs.get(name)
    return job is not None and job.is_active


def render_job_status(*names: Hashable) -> None:
    """Render the progress or failure of the named jobs, and rerun the page as each one ends."""
    jobs_by_name = get_workspace().jobs
    jobs = [jobs_by_name[name] for name in names if name in jobs_by_name]
    # A job that ended during this script run counts as pending: earlier elements may lack its value.
    run_started_at = st.session_state.get(_RUN_STARTED_AT_KEY, 0)
    pending_jobs = [job for job in jobs if job.ended_at is None or job.ended_at > run_started_at]
    with st.container():
        for job in jobs:
            if job not in pending_jobs:
                _render_failure(job)
        if pending_jobs:
            st.session_state.setdefault(_POLLED_JOBS_KEY, []).extend(pending_jobs)
            _poll_jobs(pending_jobs)


def begin_script_run() -> None:
    st.session_state[_RUN_STARTED_AT_KEY] = time.monotonic()
    st.session_state[_POLLED_JOBS_KEY] = []
    workspace = get_workspace()
    workspace.rendered_version = workspace.table_version


def end_script_run() -> None:
    """Rerun without waiting for the next poll if a short job has ended or the table was replaced."""
    has_job_ended = any(_wait_inline(job) for job in st.session_state[_POLLED_JOBS_KEY])
    workspace = get_workspace()
    if has_job_ended or workspace.rendered_version not in (None, workspace.table_version):
        st.rerun()


def _wait_inline(job: Job) -> bool:
    """Block for a new job that may end soon, and return whether it has ended."""
    if not job.is_active or (job.started_at is None and pool.has_backlog):
        return not job.is_active
    script_queue.release_lease()
    start_time = min(job.submitted_at, st.session_state.get(_RUN_STARTED_AT_KEY, job.submitted_at))
    return job.wait(start_time + INLINE_WAIT_SECONDS - time.monotonic())


def _render_failure(job: Job) -> None:
    if job.failure is CANCELLED:
        st.caption(f"{escape_markdown(job.title)}: cancelled.")
    elif job.failure:
        job.is_failure_displayed = True
        render_error(f"{job.title}: {job.failure.message}")
        if job.failure.traceback and should_show_error_details():
            st.code(f"{job.failure.traceback}: {job.failure.detail}", language=None)


def _poll_jobs(jobs: list[Job]) -> None:
    is_fragment_rerun = False
    # The same job can appear twice on a page, and widget keys must be unique.
    key_suffix = len(st.session_state[_POLLED_JOBS_KEY])

    @st.fragment(run_every=BACKLOG_POLL_INTERVAL_SECONDS if pool.has_backlog else POLL_INTERVAL_SECONDS)
    def render_progress_bars() -> None:
        nonlocal is_fragment_rerun
        # Rerunning during the full script run would lose a click on a button further down the page.
        if is_fragment_rerun and not all(job.is_active for job in jobs):
            st.session_state[_RUN_STARTED_AT_KEY] = time.monotonic()
            st.rerun()
        is_fragment_rerun = True
        for job in jobs:
            with st.container(horizontal=True, vertical_alignment="bottom"):
                label = f"**{escape_markdown(job.title)}** · {escape_markdown(_format_status(job))}"
                st.progress(job.progress_fraction, label)
                st.button(
                    "Cancel",
                    key=f"cancel.{id(job)}.{key_suffix}",
                    type="tertiary",
                    on_click=pool.cancel,
                    args=(job,),
                )

    render_progress_bars()


def _format_status(job: Job) -> str:
    if queue_position := pool.get_queue_position(job):
        return "next in the queue" if queue_position == 1 else f"number {queue_position} in the queue"
    status = job.progress_message or "working"
    # One step can take minutes on a large table, and the elapsed time shows that the job is alive.
    minutes, seconds = divmod(int(time.monotonic() - (job.started_at or time.monotonic())), 60)
    return f"{status} · {minutes}:{seconds:02}" if minutes or seconds else status
