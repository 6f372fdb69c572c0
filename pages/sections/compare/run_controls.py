"""The button that imputes with the selected methods and scores them, and the status of those jobs."""

from functools import partial

import streamlit as st

from gaplens.server.workspaces.selection import MethodSettings
from gaplens.server.workspaces.workspace import COMPARISON_JOB_NAME
from imputers.analysis.advice import Advice
from imputers.analysis.comparison import compare
from imputers.analysis.runtime_estimate import format_duration
from imputers.data.table import Table
from imputers.formatting import format_count, format_names
from imputers.recipe import Recipe
from pages.components.job_progress import render_job_status, submit_imputation, submit_job
from pages.components.markdown import escape_markdown, format_subtitle
from pages.components.widget_state import get_workspace
from pages.sections.compare.method_selector import format_method_title

FIRST_RANKING_FRACTION = 0.2
"""The fraction of the scoring time after which a first ranking is displayed."""


def render_run_controls(table: Table, method_settings: MethodSettings, advice: Advice) -> None:
    workspace = get_workspace()
    _submit_imputations(workspace.pop_deferred_recipes(), advice)
    needs_target = workspace.goal == "prediction" and workspace.target is None
    pending_recipes = workspace.get_pending_recipes(method_settings)
    is_up_to_date = not pending_recipes and workspace.is_scored(method_settings)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "Run and compare",
            type="secondary" if is_up_to_date else "primary",
            icon=":material/play_arrow:",
            disabled=needs_target or not method_settings,
        ):
            _submit_comparison(table, method_settings, advice)
        hint = ""
        if needs_target:
            hint = "First select the column to predict."
        elif not method_settings:
            hint = "First select a method."
        elif pending_recipes:
            hint = _format_runtime_estimate(pending_recipes, method_settings, advice)
        titles = (f"**{escape_markdown(name)}** {format_method_title(name)}" for name in method_settings)
        st.markdown(" &ensp;·&ensp; ".join(titles) + (format_subtitle(hint) if hint else ""), width="stretch")
    if stale_labels := workspace.get_stale_labels():
        st.warning(
            f"Out of date: {escape_markdown(format_names(stale_labels))}. The table or the settings have "
            "changed since. Run again.",
            icon=":material/history:",
        )
    render_job_status(*workspace.imputation_job_names, COMPARISON_JOB_NAME)


def _format_runtime_estimate(
    pending_recipes: list[Recipe], method_settings: MethodSettings, advice: Advice
) -> str:
    imputation_count = get_workspace().recipe.m
    table_size = advice.table_size
    runtime_seconds = table_size.estimate_scoring_seconds(method_settings, advice.goal) + sum(
        table_size.estimate_runtime_seconds(recipe.method, imputation_count) for recipe in pending_recipes
    )
    return (
        f"{format_count(len(pending_recipes), 'method')} to run, with "
        f"{format_count(imputation_count, 'imputed dataset')}. Expect {format_duration(runtime_seconds)}."
    )


def _submit_comparison(table: Table, method_settings: MethodSettings, advice: Advice) -> None:
    workspace = get_workspace()
    recipes = workspace.begin_comparison(method_settings)
    if workspace.is_scored(method_settings):
        _submit_imputations(recipes, advice)
        return
    # The user waits for the ranking, so only the imputations that are quicker than a first one precede it.
    ranking_seconds = FIRST_RANKING_FRACTION * advice.table_size.estimate_scoring_seconds(
        method_settings, advice.goal
    )
    quick_recipes = [recipe for recipe in recipes if _estimate_seconds(recipe, advice) <= ranking_seconds]
    _submit_imputations(quick_recipes, advice)
    submit_job(
        COMPARISON_JOB_NAME,
        "Scoring the methods",
        partial(
            compare, table, method_settings, workspace.goal, target=workspace.target, recipe=workspace.recipe
        ),
        partial(workspace.store_comparison, workspace.comparison_key),
    )
    _submit_imputations([recipe for recipe in recipes if recipe not in quick_recipes], advice)


def _submit_imputations(recipes: list[Recipe], advice: Advice) -> None:
    """Submit the quickest first, because a visitor's jobs start in the order of submission."""
    for recipe in sorted(recipes, key=lambda recipe: _estimate_seconds(recipe, advice)):
        submit_imputation(recipe)


def _estimate_seconds(recipe: Recipe, advice: Advice) -> float:
    return max(advice.table_size.estimate_runtime_seconds(step.method, recipe.m) for step in recipe.steps)
