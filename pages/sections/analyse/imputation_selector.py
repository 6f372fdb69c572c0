"""The imputation to analyse, and buttons that replace it with a more suitable one."""

from functools import partial

import streamlit as st

import imputers
from imputers.analysis.congeniality import AnalysisWarning, make_poolable_recipe
from imputers.recipe import Recipe
from imputers.result import Imputation
from pages.components.job_progress import is_job_active, render_job_status, submit_job
from pages.components.markdown import escape_markdown, render_warning
from pages.components.navigation import require_result, stop_page
from pages.components.result_selector import render_result_selector
from pages.components.widget_state import get_workspace


def require_poolable_result() -> Imputation:
    """Return the selected result. If it cannot be pooled, offer one that can, and stop the page."""
    result = require_result()
    if reason := result.unpoolable_reason:
        recipe = make_poolable_recipe(result.recipe)
        warning = AnalysisWarning(reason, f"Impute {recipe.m} datasets with {recipe.method}", recipe)
        render_analysis_warning(warning, "analyse.make_poolable")
    poolable_entries = [
        entry for entry in get_workspace().current_results if not entry.result.unpoolable_reason
    ]
    render_result_selector("Imputation method", poolable_entries)
    if reason:
        stop_page()
    return result


def render_analysis_warning(warning: AnalysisWarning, job_name: str, *, is_minor: bool = False) -> None:
    """Render a warning, with a button that applies its remedy in the job `job_name`."""
    with st.container(horizontal=True, vertical_alignment="center"):
        if is_minor:
            st.caption(escape_markdown(warning.message), width="stretch")
        else:
            render_warning(warning.message)
        if warning.remedy_label and warning.remedy_recipe:
            render_reimpute_button(
                warning.remedy_label, warning.remedy_recipe, job_name, is_primary=not is_minor
            )
    render_job_status(job_name)


def render_reimpute_button(label: str, recipe: Recipe, job_name: str, *, is_primary: bool) -> None:
    """Render a button that runs `recipe`. The current result stays selected until the new one is ready."""
    workspace = get_workspace()
    cache_key = workspace.cache_key

    def adopt_result(result: Imputation, _size: int) -> None:
        if workspace.cache_key == cache_key:  # otherwise the table or the settings changed during the job
            workspace.adopt_result(recipe, result)

    if st.button(
        label, key=job_name, type="primary" if is_primary else "secondary", disabled=is_job_active(job_name)
    ):
        submit_job(
            job_name,
            "Imputing again",
            partial(imputers.run, workspace.table, recipe),
            adopt_result,
            is_urgent=True,
        )
