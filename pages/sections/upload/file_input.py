"""Opening a file, a sample, a project or a recipe. The current table is kept if that fails."""

import re
from functools import partial
from itertools import batched
from pathlib import Path

import streamlit as st

from gaplens.server.workspaces.recipe_keys import describe_recipe
from gaplens.server.workspaces.table_state import CacheEntry
from gaplens.server.workspaces.workspace import Workspace
from imputers.data.absent_rows import find_absent_rows
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.formatting import format_count
from imputers.profiling.column_profile import Profile
from imputers.project import SUFFIX
from imputers.recipe import ReadOptions, Recipe
from imputers.samples import SAMPLES, Sample
from imputers.workflows.loading import read_and_profile, reread_with_recipe
from pages.components.cached_summaries import PROFILE_KEY
from pages.components.charts import preload_plotly
from pages.components.forms import render_file_uploader
from pages.components.job_progress import READ_JOB_NAME, render_job_status, submit_update_job
from pages.components.markdown import catch_and_render_errors, escape_markdown
from pages.components.project_file import open_project
from pages.components.shared_keys import NOTICE_KEY
from pages.components.widget_state import get_workspace
from pages.sections.compare.goal import GOAL_LABELS
from pages.sections.upload.read_options import render_read_options_form

SAMPLES_PER_ROW = 3
SUPPORTED_FORMATS = "CSV, Excel, Parquet, JSON Lines, SPSS, Stata or SAS"
_RECIPE_PREFIX = re.compile(rb'\s*\{\s*"version"\s*:\s*\d+\s*,\s*"(read|columns|rules|method)"')
"""Distinguishes a recipe from a JSON file that holds a table."""
_RETRY_INPUT_KEY = "upload.retry_input"
"""The name, content and options of the file being read, kept so that a failed read can be retried."""
_UNCONFIRMED_TABLE_KEY = "upload.unconfirmed_table"
"""A complete table and its profile, which replace the current table only if the user confirms."""


def render_welcome_screen() -> None:
    st.markdown("See where values are missing, test why, impute them, and export data that you can defend.")
    with st.container(key="drop"):
        st.html(Path(__file__).with_name("welcome.css"))
        _render_uploader(f"{SUPPORTED_FORMATS}, or a saved Gaplens project")
    _render_read_status()
    st.subheader("Or try a sample")
    for row in batched(SAMPLES.values(), SAMPLES_PER_ROW, strict=False):
        for column, sample in zip(st.columns(SAMPLES_PER_ROW), row, strict=False):
            card = column.container(border=True, height="stretch", gap="xsmall")
            card.button(
                f"Open {sample.name}",
                icon=":material/table:",
                help=escape_markdown(f"Source: {sample.credit}"),
                on_click=_open_sample,
                args=(sample,),
                width="stretch",
            )
            card.markdown(escape_markdown(sample.description))
    preload_plotly()


def render_file_header(table: Table) -> None:
    """Render the file's name, beside the controls that open another."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(escape_markdown(table.source.name), width="stretch")
        sample_area = st.popover(
            "Try a sample", icon=":material/table:", key=f"upload.samples.{get_workspace().generation}"
        )
        with st.container(width=340, key="compact_uploader"):
            _render_uploader("Open another file or project, or apply a recipe")
    for sample in SAMPLES.values():
        description = escape_markdown(f"{sample.description} {sample.credit}")
        sample_area.button(
            sample.name, help=description, on_click=_open_sample, args=(sample,), width="stretch"
        )
    _render_read_status()
    _render_closed_tables()


def _render_closed_tables() -> None:
    workspace = get_workspace()
    if not workspace.closed_tables:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Closed, with all its work:", width="content")
        for state in workspace.closed_tables:
            assert state.table is not None
            source = state.table.source
            name = escape_markdown(", ".join(filter(None, [source.name, source.understood.sheet])))
            st.button(
                f"Go back to {name}",
                key=f"upload.reopen.{id(state)}",
                icon=":material/undo:",
                on_click=workspace.load_state,
                args=(state,),
            )
        st.button(
            "Discard",
            type="tertiary",
            help="Delete the closed tables from the server, which frees its memory.",
            on_click=workspace.discard_closed_tables,
        )


def _render_uploader(label: str) -> None:
    if not (uploaded_file := render_file_uploader(label, "upload.file")):
        return
    file_name, content = uploaded_file
    _clear_pending_input()
    with catch_and_render_errors():
        if file_name.lower().endswith(SUFFIX):
            open_project(content)
        elif file_name.lower().endswith(".json") and _RECIPE_PREFIX.match(content):
            _apply_recipe(Recipe.from_json(content))
        else:
            _open_file(file_name, content, ReadOptions())


def _open_sample(sample: Sample) -> None:
    _open_file(sample.path.name, sample.path.read_bytes(), ReadOptions())


def _open_file(file_name: str, content: bytes, options: ReadOptions) -> None:
    workspace = get_workspace()
    _clear_pending_input()
    workspace.page_state[_RETRY_INPUT_KEY] = file_name, content, options
    submit_update_job(
        READ_JOB_NAME,
        f"Reading {file_name}",
        partial(read_and_profile, content, file_name, options),
        partial(_receive_table, workspace),
    )


def _clear_pending_input() -> None:
    for key in (_RETRY_INPUT_KEY, _UNCONFIRMED_TABLE_KEY):
        get_workspace().page_state.pop(key, None)


def _receive_table(workspace: Workspace, output: tuple[Table, Profile]) -> None:
    table, profile = output
    is_complete = (
        not profile.missing_counts.any() and not profile.suspects and not len(find_absent_rows(table))
    )
    if is_complete and workspace.table is not None:
        workspace.page_state.pop(_RETRY_INPUT_KEY, None)
        workspace.page_state[_UNCONFIRMED_TABLE_KEY] = table, profile
    else:
        _load_table(workspace, table, profile)


def _load_table(workspace: Workspace, table: Table, profile: Profile) -> None:
    for key in (_RETRY_INPUT_KEY, _UNCONFIRMED_TABLE_KEY):  # they must not return with the closed table
        workspace.page_state.pop(key, None)
    workspace.load_table(table)
    workspace.add_summary(PROFILE_KEY, CacheEntry(profile, workspace.table_version))


def _apply_recipe(recipe: Recipe) -> None:
    workspace = get_workspace()
    if workspace.table is None:
        raise InvalidParameterError(
            "A recipe holds settings and no data. Open its table first, then drop the recipe here."
        )

    def receive_table(table: Table) -> None:
        workspace.load_table(table, recipe)
        workspace.page_state[NOTICE_KEY] = (
            f"The recipe was applied: {describe_recipe(recipe)}; "
            f"{format_count(recipe.m, 'imputed dataset')}, "
            f"{format_count(len(recipe.columns), 'declared column')} and "
            f"{format_count(len(recipe.rules), 'rule')}. The goal is now {GOAL_LABELS[workspace.goal]}. "
            "Export imputes with it."
        )

    submit_update_job(
        READ_JOB_NAME,
        "Applying the recipe",
        partial(reread_with_recipe, workspace.table, recipe),
        receive_table,
    )


def _render_read_status() -> None:
    """Render the read job's progress, its failure with a retry form, or a request for confirmation."""
    workspace = get_workspace()
    render_job_status(READ_JOB_NAME)
    job = workspace.jobs.get(READ_JOB_NAME)
    if job is None:
        workspace.page_state.pop(_RETRY_INPUT_KEY, None)
    if job and job.failure and (retry_input := workspace.page_state.get(_RETRY_INPUT_KEY)):
        file_name, content, options = retry_input
        with st.popover("Read it another way", icon=":material/tune:"):
            if (new_options := render_read_options_form("retry", options)) is not None:
                _open_file(file_name, content, new_options)
                st.rerun()
    if unconfirmed := workspace.page_state.get(_UNCONFIRMED_TABLE_KEY):
        table, profile = unconfirmed
        st.info(
            f"**{escape_markdown(table.source.name)}** has no missing values, so there is nothing to impute. "
            "Your table is still open.",
            icon=":material/info:",
        )
        with st.container(horizontal=True):
            st.button("Open it anyway", on_click=_load_table, args=(workspace, table, profile))
            st.button("Keep my table", on_click=_clear_pending_input, type="tertiary")
