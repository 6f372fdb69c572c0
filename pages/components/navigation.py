"""The list of pages, links between them, and guards for pages that need a table or a result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import streamlit as st

from gaplens.server.workspaces.recipe_keys import describe_recipe
from gaplens.server.workspaces.workspace import COMPARISON_JOB_NAME
from imputers.catalog import methods
from imputers.data.table import Table
from imputers.result import Imputation
from imputers.workflows.loading import count_stored_imputations
from pages.components.job_progress import is_job_active, render_job_status, submit_imputation
from pages.components.markdown import escape_markdown
from pages.components.result_selector import render_result_selector
from pages.components.widget_state import get_workspace


@dataclass(frozen=True)
class PageSpec:
    title: str
    icon: str
    link_text: str


PAGE_SPECS = {
    "upload": PageSpec("Upload", "upload_file", "Upload a table"),
    "patterns": PageSpec("Patterns", "grid_on", "See where values are missing"),
    "mechanism": PageSpec("Mechanism", "troubleshoot", "Test why values are missing"),
    "compare": PageSpec("Compare", "compare_arrows", "Impute, and compare methods"),
    "analyse": PageSpec("Analyse", "functions", "Fit a model to the imputed datasets"),
    "export": PageSpec("Export", "download", "Export the imputed data"),
    "learn": PageSpec("Learn", "school", "Learn about missing data"),
}


class StopPage(Exception):
    """Ends a page's script early. Unlike `st.stop`, it lets the surrounding layout finish."""


def create_pages() -> list[Any]:
    return [_create_page(page_name) for page_name in PAGE_SPECS]


def _create_page(page_name: str) -> Any:
    script_path = Path(__file__).parents[1] / f"{page_name}.py"
    # No `icon`: the browser would fetch it from Google as the favicon.
    return st.Page(
        script_path, title=PAGE_SPECS[page_name].title, url_path=page_name, default=page_name == "upload"
    )


def _build_query_params(page_name: str) -> dict[str, str]:
    """Lesson URLs are meant to be shared, so they omit the tab ID."""
    return {} if page_name == "learn" else {"tab": get_workspace().tab_id}


def render_page_link(page_name: str, label: str | None = None, **options: Any) -> None:
    """Render a link that keeps the tab ID in the URL, which `st.page_link` alone would drop."""
    options.setdefault("icon", f":material/{PAGE_SPECS[page_name].icon}:")
    st.page_link(_create_page(page_name), label=label, query_params=_build_query_params(page_name), **options)


def switch_page(page_name: str) -> NoReturn:
    st.switch_page(_create_page(page_name), query_params=_build_query_params(page_name))


def render_next_steps(*page_names: str) -> None:
    """Render a footer with a link to each page. The first is the primary one."""
    st.divider()
    with st.container(horizontal=True, key="next"):
        for index, page_name in enumerate(page_names):
            label = f"{'Or' if index else 'Next'}: {PAGE_SPECS[page_name].link_text}"
            render_page_link(page_name, label, icon=":material/arrow_forward:", icon_position="right")


def stop_page() -> NoReturn:
    raise StopPage


def require_table() -> Table:
    """Return the current table, or render a notice and stop the page."""
    table = get_workspace().table
    if table is None:
        st.info("There is no table yet. Upload your own, or try a sample.", icon=":material/table:")
        render_next_steps("upload")
        stop_page()
    return table


def require_result() -> Imputation:
    """Return the selected result, or render a button that computes it and stop the page."""
    table = require_table()
    workspace = get_workspace()
    if workspace.selection.is_automatic:  # the scores may change the selection
        render_job_status(*filter(is_job_active, [COMPARISON_JOB_NAME]))
    if result := workspace.selected_result:
        return result
    recipe, job_name = workspace.selected_recipe, workspace.selected_key
    job = workspace.jobs.get(job_name)
    is_default = methods()[recipe.method].is_default and not recipe.per_column
    if is_default and count_stored_imputations(table) and not (job and job.failure):
        # For a stacked file, the default method returns the file's own imputed values.
        if workspace.needs_imputation(recipe):
            submit_imputation(recipe, "Reading the imputed datasets")
        render_job_status(job_name)
        stop_page()
    description = f"**{escape_markdown(describe_recipe(recipe))}**"
    if workspace.is_selection_stale:
        message = f"The table or the settings have changed, so the result of {description} is out of date."
        button_label = "Impute again"
    else:
        if workspace.selection.is_automatic:
            status = "recommended" if workspace.get_comparison() else "default"
            description = f"the {status} method for your goal, {description}"
        message = f"The missing values are not imputed yet. Selected: {description}."
        button_label = "Impute missing values"
    st.info(message, icon=":material/format_color_fill:")
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            button_label, key=f"impute.{job_name}", type="primary", disabled=is_job_active(job_name)
        ):
            submit_imputation(recipe, "Imputing missing values")
        render_page_link("compare", "Compare methods first")
    render_job_status(job_name)
    render_result_selector("Or use a finished result", workspace.current_results)
    stop_page()
