"""Download buttons. A worker writes the file on demand, and only the workspace's owner can fetch it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import streamlit as st

from gaplens.server.failures import Failure
from gaplens.server.http.downloads import Download, Placeholder, write_file
from gaplens.server.http.routes import build_download_url
from imputers.events import Event
from imputers.result import Imputation
from pages.components.job_progress import render_job_status, submit_job
from pages.components.markdown import render_error, render_events
from pages.components.widget_state import get_workspace

OUTPUT_PATH = Placeholder.PATH
"""A positional argument that the worker replaces with the path to write to."""


def render_download_button(
    label: str,
    file_name: str,
    function: Callable[..., Any],
    /,
    *args: Any,
    type: Literal["primary", "secondary", "tertiary"] = "secondary",
    help: str | None = None,
    **kwargs: Any,
) -> None:
    """Render a button that runs `function(*args, **kwargs)` as a job and downloads its output.

    `function` either returns bytes or text, or writes to the path that replaces OUTPUT_PATH in `args`.
    """
    workspace = get_workspace()
    # If the selection changed since the page was drawn, a click must not download the new result.
    has_result = any(isinstance(arg, Imputation) for arg in args)
    key = f"download.{label}.{workspace.selected_key if has_result else ''}"
    if st.button(label, key=key, type=type, help=help, icon=":material/download:"):
        submit_download(label, file_name, function, *args, **kwargs)
    render_download_status(label)
    written_name, events = workspace.get_output(_build_job_name(label)) or (None, ())
    if written_name == file_name:
        render_events(events)


def submit_download(
    label: str, file_name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> None:
    """Do what a click on `render_download_button` does."""
    workspace = get_workspace()
    try:
        download = Download(file_name)
    except OSError as error:
        render_error(Failure.from_exception(error).message)
        return

    def receive_file(events: tuple[Event, ...], _size: int) -> None:
        workspace.store_output(_build_job_name(label), (file_name, events))
        workspace.add_download(download)

    submit_job(
        _build_job_name(label),
        "Writing the file",
        partial(write_file, download.path, function, args, kwargs),
        receive_file,
        is_urgent=True,
    )


def render_download_status(label: str) -> None:
    render_job_status(_build_job_name(label))


def _build_job_name(label: str) -> str:
    return f"download.{label}"


def render_download_frames() -> None:
    """Fetch each finished download through a hidden iframe, whichever page is open by then."""
    with st.container(key="download_frames"):
        for token in get_workspace().downloads:
            st.iframe(build_download_url(token), height=1)
