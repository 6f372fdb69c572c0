"""Notices above every page: why the work is gone, that it will expire, and how a project differs."""

import math

import streamlit as st

from gaplens.server.settings import get_idle_timeout_seconds
from gaplens.server.workspaces.workspace import CloseReason, Workspace
from imputers.formatting import format_count
from pages.components.markdown import escape_markdown
from pages.components.project_file import submit_project_download
from pages.components.shared_keys import NOTICE_KEY
from pages.components.widget_state import get_previous_close_reason

EXPIRY_WARNING_FRACTION = 0.25
"""The final fraction of the idle timeout in which the warning is displayed."""
MAX_EXPIRY_CHECK_INTERVAL_SECONDS = 30
WORKSPACE_NOT_FOUND_MESSAGE = (
    "The work at this address is not here: it was forgotten, it went unused for too long, the server was "
    "restarted, or it belongs to another browser. Upload the table, or a saved project, to continue."
)
EXPIRED_MESSAGE = (
    "Your work went unused for too long, and was deleted from the server. Upload the table, or a saved "
    "project, to continue."
)
FORGOTTEN_MESSAGE = "Your tables and results were deleted from the server, in every tab of this browser."
_SAVE_REQUESTED_KEY = "_is_save_requested"


def render_notices(workspace: Workspace, *, is_unknown_tab: bool) -> None:
    if workspace.table is None and not workspace.jobs:
        close_reason = get_previous_close_reason()
        if close_reason is CloseReason.FORGOTTEN:
            st.success(FORGOTTEN_MESSAGE, icon=":material/delete:")
        elif close_reason or is_unknown_tab:
            st.info(
                EXPIRED_MESSAGE if close_reason else WORKSPACE_NOT_FOUND_MESSAGE, icon=":material/history:"
            )
    if notice := workspace.page_state.get(NOTICE_KEY):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info(escape_markdown(notice), icon=":material/history:")
            st.button("Dismiss", type="tertiary", on_click=workspace.page_state.pop, args=(NOTICE_KEY, None))


def render_expiry_warning(workspace: Workspace) -> None:
    """Poll the idle time, and offer the project file before the workspace expires."""
    timeout_seconds = get_idle_timeout_seconds(workspace.is_local)
    if timeout_seconds is None or workspace.table is None:
        return
    warning_seconds = EXPIRY_WARNING_FRACTION * timeout_seconds
    if st.session_state.pop(_SAVE_REQUESTED_KEY, False):
        submit_project_download()

    # It must not call `get_workspace`, which would reset the idle time.
    @st.fragment(run_every=min(warning_seconds / 4, MAX_EXPIRY_CHECK_INTERVAL_SECONDS))
    def check_idle_time() -> None:
        remaining_seconds = timeout_seconds - workspace.idle_seconds
        if remaining_seconds > warning_seconds or workspace.close_reason:
            return
        with st.container(horizontal=True, vertical_alignment="center", key="expiry"):
            remaining_time = format_count(max(math.ceil(remaining_seconds / 60), 1), "minute")
            st.warning(
                f"Unless you use it, your work will be deleted from the server within {remaining_time}."
            )
            st.session_state[_SAVE_REQUESTED_KEY] = st.button("Save it as a project", type="primary")
            if st.button("Keep working") or st.session_state[_SAVE_REQUESTED_KEY]:
                st.rerun()

    check_idle_time()
