"""The sandbox screen: controls on the left, and one of three views on the right."""

from typing import Any

import streamlit as st

from imputers.lessons import populations, sandbox
from imputers.lessons.base import Choice, Repeats
from imputers.lessons.populations import SIMULATED, UPLOADED, Population
from imputers.lessons.sandbox import SampleSummary, Sandbox
from pages.components.charts import render_chart
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import catch_and_render_errors
from pages.components.navigation import stop_page
from pages.components.widget_state import get_workspace
from pages.sections.learn.exercise import render_exercise_files, render_exercise_link
from pages.sections.learn.figure_runner import (
    create_figure_area,
    render_conclusion,
    render_scene,
    render_simulation,
)
from pages.sections.learn.toolbar import DEFAULT_LINK_NOTE, render_link, render_toolbar
from pages.sections.learn.url_state import ScreenState
from viz import overlays
from viz.lessons.figure import arrange_side_by_side

UPLOADED_LINK_NOTE = (
    "Your table and its column names are omitted, so others see these settings on simulated patients."
)


def render_sandbox(screen: ScreenState) -> None:
    link_area = render_toolbar(screen)
    st.title("Delete values, impute them, check the truth")
    control_area, view_area = st.columns([1, 2.9], gap="medium")
    with control_area.container(gap="xsmall"):
        population_name, population = _render_population_selector(screen)
        settings = _render_settings(screen, population_name, population)
    with view_area.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            view = screen.render_control(sandbox.VIEW, label_visibility="collapsed")
            estimate = "mean"
            if view == "repeat":
                estimate = screen.render_control(sandbox.ESTIMATE, label_visibility="collapsed")
            experiment = Sandbox(population=population, seed=screen.seed, estimate=estimate, **settings)
            st.space("stretch")
            with st.popover("Exercise", icon=":material/assignment:"):
                st.markdown(f"These {len(experiment.truth)} rows, in the same order in both files.")
                render_exercise_files(experiment, include_truth=True)
                if population_name != UPLOADED:
                    render_exercise_link(settings | {"table": population_name, "seed": screen.seed})
        link_note = UPLOADED_LINK_NOTE if population_name == UPLOADED else DEFAULT_LINK_NOTE
        render_link(link_area, screen.update_url(), link_note)
        if experiment.methods:
            _render_view(experiment, view, (population_name, screen.seed, estimate, *settings.values()))
        else:
            st.info("Select at least one method.")
        st.caption(experiment.description)


def _render_population_selector(screen: ScreenState) -> tuple[str, Population]:
    workspace = get_workspace()
    table = workspace.table
    labels = populations.POPULATION_LABELS | ({UPLOADED: "My own table"} if table else {})
    population_name = screen.render_control(Choice("table", "Table", labels, SIMULATED), use_selectbox=True)
    if table and population_name == UPLOADED:
        screen.exclude_from_url("table")
        with catch_and_render_errors():
            return UPLOADED, workspace.get_or_compute(
                "learn.population", lambda: populations.build_population(table)
            )
        screen.update_url()
        stop_page()
    return population_name, populations.load_population(population_name)


def _render_settings(screen: ScreenState, population_name: str, population: Population) -> dict[str, Any]:
    column_options: dict[str, Any] = {"use_selectbox": True, "is_private": population_name == UPLOADED}
    column = screen.render_control(
        sandbox.create_column_control(population), key_scope=population_name, **column_options
    )
    driver = screen.render_control(
        sandbox.create_driver_control(population, column),
        key_scope=f"{population_name}.{column}",
        **column_options,
    )
    mechanism = screen.render_control(sandbox.MECHANISM, width="stretch")
    return {
        "column": column,
        "driver": driver,
        "mechanism": mechanism,
        "share": screen.render_control(sandbox.SHARE),
        "strength": screen.render_control(sandbox.STRENGTH, disabled=mechanism == "MCAR"),
        "methods": screen.render_control(sandbox.create_method_control()),
    }


def _render_view(experiment: Sandbox, view: str, cache_key: tuple[Any, ...]) -> None:
    if view == "repeat":
        repeats = Repeats(sandbox.REPEAT_COUNT, experiment.run_repeat)
        render_simulation(cache_key, repeats, {}, experiment.build_coverage_scene)
        return
    summary: SampleSummary | None
    if sandbox.FAST_METHODS.issuperset(experiment.methods):
        summary = experiment.summarize_sample()
    else:
        summary = compute_in_worker(
            ("learn.sandbox", *cache_key), "Imputing missing values", experiment.summarize_sample
        )
    if summary is None:
        return
    if view == "fills":
        render_scene(summary.imputation_scene)
    else:
        _render_distribution(summary)


def _render_distribution(summary: SampleSummary) -> None:
    distribution_figure, variance_figure = arrange_side_by_side(
        overlays.distribution(summary.distribution, "completed"), overlays.variances(summary.variances)
    )
    with create_figure_area():
        left, right = st.columns([2, 1])
        with left:
            render_chart(distribution_figure, key="learn.distribution")
        with right:
            render_chart(variance_figure, key="learn.variances")
    render_conclusion(summary.variance_conclusion)
