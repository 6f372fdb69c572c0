"""Summaries and selectors for a table that has its absent rows (`add_absent_rows`)."""

import streamlit as st

from imputers.data.table import Table
from imputers.diagnostics.patterns import CoMissingness, Missingness, compute_co_missingness, missingness
from imputers.diagnostics.study_design import get_measured_columns
from imputers.diagnostics.timeline import rank_incomplete_clusters
from pages.components.cached_summaries import get_missingness
from pages.components.widget_state import get_workspace, render_persistent_widget


def get_expanded_missingness(table: Table) -> Missingness:
    if table is get_workspace().table:
        return get_missingness(table)
    return get_workspace().get_or_compute("expanded_missingness", lambda: missingness(table))


def get_co_missingness(table: Table) -> CoMissingness:
    return get_workspace().get_or_compute(
        "co_missingness", lambda: compute_co_missingness(table, get_expanded_missingness(table))
    )


def get_measured_column_names(table: Table) -> list[str]:
    return get_workspace().get_or_compute(
        "measured_columns", lambda: table.schema.get_names(get_measured_columns(table))
    )


def get_incomplete_clusters(table: Table, column_name: str) -> dict[int, str]:
    return get_workspace().get_or_compute(
        ("incomplete_clusters", column_name), lambda: rank_incomplete_clusters(table, column_name)
    )


def render_series_selector(table: Table, column_name: str, key: str) -> int:
    """Return the cluster code of the selected series. A table with one series needs no selector."""
    if table.structure.clusters is None:
        return 0
    labels = get_incomplete_clusters(table, column_name)
    return render_persistent_widget(
        st.selectbox,
        "Series, most missing first",
        list(labels),
        format_func=labels.get,
        key=f"{key}.{column_name}",
    )
