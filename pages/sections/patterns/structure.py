"""The views of a table with clusters or time. Each chart is displayed above its controls."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.diagnostics.cluster_patterns import find_subject_groups, measure_concentration, summarize_visits
from imputers.diagnostics.study_design import SERIES_DESIGNS
from imputers.diagnostics.timeline import summarize_timeline
from imputers.formatting import format_count
from pages.components.charts import render_chart
from pages.components.column_selector import render_column_selector
from pages.components.design_columns import get_measured_column_names, render_series_selector
from pages.components.widget_state import get_workspace
from viz import structure_patterns as figures


def get_structure_views(table: Table) -> dict[str, Callable[[], None]]:
    """Return the renderer of each view that suits the table's design."""
    design = table.structure.design
    if design == DesignType.INDEPENDENT or not (names := get_measured_column_names(table)):
        return {}
    views = (
        ("Timeline", _render_timeline, design in SERIES_DESIGNS),
        ("Visits", _render_visits, design == DesignType.COMMON_SCHEDULE),
        ("By cluster", _render_concentration, table.structure.clusters is not None),
    )
    return {title: partial(render, table, names) for title, render, is_suitable in views if is_suitable}


def _select_column(names: list[str]) -> str:
    return (
        render_column_selector("Column", names, key="patterns.measure") if len(names) > 1 else None
    ) or names[0]


def _render_visits(table: Table, names: list[str]) -> None:
    workspace, (left, right), summary_area = get_workspace(), st.columns(2), st.container()
    column_control, group_control = st.columns(2)
    with column_control:
        column_name = _select_column(names)
    group_names = workspace.get_or_compute("subject_groups", lambda: find_subject_groups(table))
    with group_control:
        group_name = (
            render_column_selector("Dropout by", group_names, key="patterns.arm") if group_names else None
        )
    patterns = workspace.get_or_compute(
        ("visits", column_name, group_name), lambda: summarize_visits(table, column_name, group_name)
    )
    with left:
        render_chart(
            figures.plot_visit_heatmap(patterns), key="visits", alt="Missing values by subject and visit"
        )
    with right:
        render_chart(figures.plot_dropout_curves(patterns, group_name), key="dropout", alt="Dropout curves")
    summary_area.markdown(
        f"Of {format_count(patterns.subject_count, 'subject')}: **{patterns.complete_count:,} complete**, "
        f"**{patterns.monotone_count:,} monotone** (no value after dropout) and "
        f"**{patterns.intermittent_count:,} intermittent** (a missing value before an observed one)."
    )
    if len(patterns.subject_labels) < patterns.subject_count:
        summary_area.caption(f"The heatmap shows {len(patterns.subject_labels)} evenly spaced subjects.")


def _render_concentration(table: Table, names: list[str]) -> None:
    chart_area, column_name = st.container(), _select_column(names)
    concentration = get_workspace().get_or_compute(
        ("concentration", column_name), lambda: measure_concentration(table, column_name)
    )
    conclusion = (
        "concentrate in some clusters"
        if concentration.is_concentrated
        else "are spread over the clusters as by chance"
    )
    with chart_area:
        render_chart(
            figures.plot_concentration(concentration),
            key="concentration",
            alt="Clusters by their missing fraction",
        )
        st.markdown(
            f"**Missing values {conclusion}** (permutation test, p ≤ {concentration.p_value:.2g}). They are "
            f"in {format_count(concentration.affected_count, 'cluster')}; chance would put them in about "
            f"{concentration.expected_affected_count:,.0f}."
        )


def _render_timeline(table: Table, names: list[str]) -> None:
    chart_area, (left, right) = st.container(), st.columns(2)
    with left:
        column_name = _select_column(names)
    with right:
        cluster = render_series_selector(table, column_name, "patterns.series")
    timeline = get_workspace().get_or_compute(
        ("timeline", column_name, cluster), lambda: summarize_timeline(table, column_name, cluster)
    )
    caption = (
        f"{format_count(timeline.run_count, 'run')} of missing values; the longest has "
        f"{format_count(timeline.longest_run_length, 'row')}."
    )
    if timeline.max_unmarked_length:
        caption += f" Only runs of more than {format_count(timeline.max_unmarked_length, 'row')} are marked."
    with chart_area:
        render_chart(figures.plot_timeline(timeline), key="timeline", alt="The series and its missing runs")
        st.caption(caption)
    charts = {
        "Run lengths": figures.plot_labelled_bars(
            timeline.run_length_counts, "Consecutive missing values", "Runs", ",~f"
        )
    } | {
        f"By {name.lower()}": figures.plot_labelled_bars(fractions, name, "Missing", ".2~%")
        for name, fractions in timeline.calendar.items()
    }
    containers = st.columns(2)
    for index, (title, figure) in enumerate(charts.items()):
        with containers[index % 2]:
            st.markdown(f"**{title}**")
            render_chart(figure, key=f"timeline.{title}", alt=title)
