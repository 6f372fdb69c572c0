"""The sidebar: page links, a summary of the current table, and actions on the workspace."""

import math

import streamlit as st

from gaplens.server.http.authentication import is_authentication_required
from gaplens.server.lifecycle import registry
from gaplens.server.settings import get_idle_timeout_seconds
from gaplens.server.workspaces.workspace import Workspace
from imputers.data.table import Table
from imputers.formatting import format_count
from pages.components.cached_summaries import count_absent_rows, count_missing_values
from pages.components.job_progress import READ_JOB_NAME
from pages.components.markdown import escape_markdown
from pages.components.navigation import PAGE_SPECS, render_page_link, switch_page
from pages.components.project_file import render_save_button
from pages.components.widget_state import get_workspace


def render_page_links(logo_svg: str) -> None:
    st.logo(logo_svg, size="large")
    with st.container(gap="xsmall", key="steps"):
        for page_name in PAGE_SPECS:
            render_page_link(page_name, width="stretch")


def render_workspace_panel() -> None:
    workspace = get_workspace()
    table = workspace.table
    if table is not None:
        _render_table_summary(workspace, table)
    with st.container(gap=None):
        if table is not None:
            render_save_button()
        if table is not None or READ_JOB_NAME in workspace.jobs:
            _render_forget_button(workspace)
        if is_authentication_required():
            st.button("Sign out", icon=":material/logout:", type="tertiary", on_click=st.logout)
    if table is not None:
        st.caption(_describe_retention(workspace))


def _describe_retention(workspace: Workspace) -> str:
    timeout_seconds = get_idle_timeout_seconds(workspace.is_local)
    if timeout_seconds is None:
        return "Your work is kept until Gaplens stops."
    minutes = math.ceil(timeout_seconds / 60)
    idle_timeout = format_count(minutes, "minute") if minutes % 60 else format_count(minutes // 60, "hour")
    browser_clause = "" if workspace.is_local else ", or when you close the browser"
    return f"Your work is lost after {idle_timeout} without use{browser_clause}. Save a project to keep it."


def _render_table_summary(workspace: Workspace, table: Table) -> None:
    row_count, column_count = table.shape
    lines = [
        f"{format_count(row_count, 'row')} × {format_count(column_count, 'column')}",
        format_count(count_missing_values(table), "missing value"),
    ]
    if absent_row_count := count_absent_rows(table):
        lines.append(format_count(absent_row_count, "absent row"))
    if result := workspace.selected_result:
        dataset_count = format_count(result.m, "imputed dataset")
        lines.append(f"Selected: {escape_markdown(workspace.selected_label)}, {dataset_count}")
    elif workspace.is_selection_stale:
        lines.append(f"Out of date: {escape_markdown(workspace.selected_label)}")
    with st.container(border=True, gap="xxsmall", key="current"):
        st.markdown(f"**{escape_markdown(table.source.name)}**")
        st.caption("  \n".join(lines))


def _render_forget_button(workspace: Workspace) -> None:
    with st.popover("Forget my data", icon=":material/delete:", type="tertiary"):
        st.write("This deletes your tables and results from the server, in every tab of this browser.")
        if st.button("Forget it now", type="primary"):
            registry.remove_owner(workspace.owner)
            switch_page("upload")
