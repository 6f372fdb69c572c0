"""A screen's figure and conclusion. A simulation runs in batches, and the figure updates after each."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from gaplens.server.workspaces.table_state import CacheEntry
from gaplens.server.workspaces.workspace import Workspace
from imputers.lessons.base import RepeatResults, Repeats
from imputers.lessons.panels import Scene
from pages.components.charts import render_chart
from pages.components.job_progress import submit_job
from pages.components.markdown import render_error
from pages.components.widget_state import get_workspace
from viz.lessons.figure import HEIGHT, plot_scene

FIRST_BATCH_SECONDS = 0.12
"""Short, so that the first figure appears quickly."""
BATCH_SECONDS = 0.6
"""Bounds how long other users' jobs wait for the worker."""
_JOB_NAME = "learn.simulation"
_SUBMITTED_KEY = "learn.submitted_simulation"


def create_figure_area() -> Any:
    return st.container(key="learn-figure", height=HEIGHT, border=False)


def render_conclusion(markdown: str) -> None:
    st.container(key="learn-conclusion").markdown(markdown)


def render_scene(scene: Scene) -> None:
    with create_figure_area():
        render_chart(
            plot_scene(scene.panels),
            key="learn-scene",
            height="stretch",
            alt=scene.conclusion.replace("**", ""),
        )
    render_conclusion(scene.conclusion)


def render_simulation(
    cache_key: Hashable,
    repeats: Repeats,
    settings: Mapping[str, Any],
    build_scene: Callable[[RepeatResults], Scene],
) -> None:
    """Run and render a simulation, which pauses while the page is closed.

    `cache_key` must identify every input of `repeats`.
    """
    workspace = get_workspace()
    is_complete = len(_get_repeat_results(workspace, cache_key)) == repeats.count
    is_fragment_rerun = False

    @st.fragment(run_every=None if is_complete else BATCH_SECONDS + 0.1)
    def render_progress() -> None:
        nonlocal is_fragment_rerun
        failure_message = _advance_simulation(workspace, cache_key, repeats, settings)
        repeat_results = _get_repeat_results(workspace, cache_key)
        progress_text = f"*So far, {len(repeat_results)} of {repeats.count} repeats.*"
        if failure_message:
            render_error(failure_message)
        elif len(repeat_results) == repeats.count:
            if is_fragment_rerun:
                st.rerun()  # only a full script run stops the polling
            render_scene(build_scene(repeat_results))
        elif len(repeat_results):
            scene = build_scene(repeat_results)
            render_scene(Scene(scene.panels, f"{progress_text} {scene.conclusion}"))
        else:
            create_figure_area()
            render_conclusion(progress_text)
        is_fragment_rerun = True

    render_progress()


def _get_repeat_results(workspace: Workspace, cache_key: Hashable) -> RepeatResults:
    entry = workspace.get_summary((_JOB_NAME, cache_key))
    return entry.value if entry else np.empty(0)


def _advance_simulation(
    workspace: Workspace, cache_key: Hashable, repeats: Repeats, settings: Mapping[str, Any]
) -> str | None:
    """Submit the next batch unless one is active. Return the failure message of the last one, if any."""
    previous_results = _get_repeat_results(workspace, cache_key)
    completed_count = len(previous_results)
    if completed_count == repeats.count:
        return None
    job = workspace.jobs.get(_JOB_NAME)
    if job and job.is_active:
        # Cancelling would kill the worker process, and a batch for earlier settings ends soon anyway.
        if not job.wait(0 if completed_count else BATCH_SECONDS):
            return None
        return _advance_simulation(workspace, cache_key, repeats, settings)
    if job and job.failure and workspace.page_state.get(_SUBMITTED_KEY) == cache_key:
        return job.failure.message
    table_version = workspace.table_version

    def append_batch(batch_results: RepeatResults, _size: int) -> None:
        results = np.concatenate([previous_results, batch_results]) if completed_count else batch_results
        workspace.add_summary((_JOB_NAME, cache_key), CacheEntry(results, table_version, results.nbytes))

    batch_seconds = BATCH_SECONDS if completed_count else FIRST_BATCH_SECONDS
    call = partial(repeats.run_batch, completed_count, batch_seconds, settings)
    workspace.page_state[_SUBMITTED_KEY] = cache_key
    job = submit_job(_JOB_NAME, "Running the simulation", call, append_batch, is_urgent=True)
    if not completed_count and job.wait(BATCH_SECONDS):
        return _advance_simulation(workspace, cache_key, repeats, settings)
    return None
