"""Saving the workspace as a project file, and opening one."""

from functools import partial
from pathlib import PurePath

import streamlit as st

from imputers import project
from pages.components.downloads import OUTPUT_PATH, render_download_status, submit_download
from pages.components.job_progress import READ_JOB_NAME, submit_update_job
from pages.components.shared_keys import NOTICE_KEY
from pages.components.widget_state import get_workspace
lazy from gaplens.server.workspaces.project_state import (
    OpenedProject,
    build_save_arguments,
    load_project,
    read_project,
)

SAVE_LABEL = "Save project"


def render_save_button() -> None:
    tooltip = (
        "One file with your table, result, answers and analyses. Drop it on the Upload page to continue."
    )
    if st.button(SAVE_LABEL, type="tertiary", help=tooltip, icon=":material/download:"):
        submit_project_download()
    render_download_status(SAVE_LABEL)


def submit_project_download() -> None:
    state = get_workspace().create_snapshot()
    if state.table is not None:
        submit_download(
            SAVE_LABEL,
            PurePath(state.table.source.name).stem + project.SUFFIX,
            project.save_project,
            state.selected_result or state.table,
            OUTPUT_PATH,
            **build_save_arguments(state),
        )


def open_project(content: bytes) -> None:
    """Submit a job that replaces the current table with the project in `content`."""
    workspace = get_workspace()

    def receive_project(opened_project: OpenedProject) -> None:
        load_project(workspace, opened_project)
        workspace.page_state[NOTICE_KEY] = " ".join(opened_project.warnings)

    submit_update_job(READ_JOB_NAME, "Opening the project", partial(read_project, content), receive_project)
