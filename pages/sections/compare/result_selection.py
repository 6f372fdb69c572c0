"""The result that the next pages use: from one method, or from a method per column."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

import imputers
from gaplens.server.workspaces.recipe_keys import compute_recipe_key, describe_recipe
from gaplens.server.workspaces.selection import MethodSettings
from imputers.data.table import Table
from pages.components.cached_summaries import get_incomplete_column_names
from pages.components.column_selector import MAX_COLUMN_OPTIONS
from pages.components.job_progress import render_job_status, submit_imputation
from pages.components.markdown import escape_markdown, render_warning
from pages.components.result_selector import render_result_widget
from pages.components.widget_state import get_workspace, render_bound_widget
from pages.sections.compare.audits import render_audits

SELECTORS_PER_ROW = 4
INITIAL_OVERRIDE_COUNT = 3


def render_result_selection(table: Table, method_settings: MethodSettings) -> None:
    st.subheader("Your selection")
    workspace = get_workspace()
    comparison, recipe, selected_key = (
        workspace.get_comparison(),
        workspace.selected_recipe,
        workspace.selected_key,
    )
    recommended_key = compute_recipe_key(workspace.get_recommended_recipe(comparison)) if comparison else None
    descriptions = {
        entry.key: escape_markdown(entry.description)
        + (" (recommended)" if entry.key == recommended_key else "")
        for entry in workspace.current_results
    }
    descriptions.setdefault(
        selected_key, f"{escape_markdown(describe_recipe(recipe))} :orange-badge[not imputed yet]"
    )
    render_result_widget(st.radio, "The result to analyse and export", descriptions, horizontal=True)
    column_names = [name for name in get_incomplete_column_names(table) if name != workspace.target]
    best_by_column = comparison.best_by_column if comparison else {}
    render_bound_widget(
        st.toggle,
        "Use other methods for some columns",
        key="compare.per_column",
        value=bool(recipe.per_column),
        on_change=lambda is_on: _select_columns(
            best_by_column, column_names[:INITIAL_OVERRIDE_COUNT] if is_on else []
        ),
        disabled=not (column_names or recipe.per_column),
    )
    if recipe.per_column:
        with st.container(border=True):
            _render_per_column_form(column_names, method_settings, best_by_column)
    if workspace.needs_imputation(recipe) and st.button("Impute with this selection", type="primary"):
        submit_imputation(recipe)
        st.rerun()  # the jobs are listed above too
    render_job_status(selected_key)
    if result := workspace.selected_result:
        if workspace.goal == "analysis" and not (result.is_stochastic and result.m > 1):
            render_warning(
                "This result is not a multiple imputation, so it cannot be pooled. For valid confidence "
                "intervals and p-values, select a stochastic method, such as auto, and several imputed "
                "datasets."
            )
        render_audits(table, result)


def _render_per_column_form(
    column_names: list[str], method_settings: MethodSettings, best_by_column: Mapping[str, str]
) -> None:
    """Every edit changes the selection at once, so the form always describes what is exported."""
    recipe = get_workspace().selected_recipe
    method_names = list(dict.fromkeys([*method_settings, *imputers.methods()]))
    render_bound_widget(
        st.multiselect,
        "Columns with their own method",
        list(dict.fromkeys([*column_names[:MAX_COLUMN_OPTIONS], *recipe.per_column])),
        key="compare.per_column.columns",
        value=list(recipe.per_column),
        on_change=partial(_select_columns, best_by_column),
    )
    containers = st.columns(SELECTORS_PER_ROW)
    for index, (column_name, step) in enumerate([(None, recipe.steps[0]), *recipe.per_column.items()]):
        render_bound_widget(
            containers[index % SELECTORS_PER_ROW].selectbox,
            "All other columns" if column_name is None else escape_markdown(column_name),
            method_names,
            key=f"compare.per_column.method.{column_name!r}",
            value=step.method,
            on_change=partial(_select_method, column_name),
        )
    if best_by_column:
        st.caption(
            "Each column defaults to the method that scored best on it. One column's score rests on few "
            "cells."
        )


def _select_columns(best_by_column: Mapping[str, str], column_names: list[str]) -> None:
    workspace = get_workspace()
    recipe = workspace.selected_recipe
    methods_by_column = {**best_by_column, **{name: step.method for name, step in recipe.per_column.items()}}
    workspace.select_methods(
        recipe.method, {name: methods_by_column.get(name, recipe.method) for name in column_names}
    )


def _select_method(column_name: str | None, method_name: str) -> None:
    """Change the method of one column or, if `column_name` is None, that of all other columns."""
    workspace = get_workspace()
    recipe = workspace.selected_recipe
    methods_by_column = {name: step.method for name, step in recipe.per_column.items()}
    if column_name is None:
        workspace.select_methods(method_name, methods_by_column)
    else:
        workspace.select_methods(recipe.method, methods_by_column | {column_name: method_name})
