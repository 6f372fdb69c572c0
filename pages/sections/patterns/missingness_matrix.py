"""The missingness matrix and its controls."""

import streamlit as st

from imputers.data.table import Table
from imputers.diagnostics.missingness_matrix import MAX_COLUMN_BINS, MAX_ROW_BINS, MissingnessIndex
from imputers.diagnostics.patterns import ColumnOrder, Missingness, order_columns
from pages.components.charts import render_chart
from pages.components.column_selector import render_column_selector
from pages.components.design_columns import get_co_missingness
from pages.components.widget_state import get_workspace, render_persistent_widget
from viz.missingness_matrix import plot_missingness_matrix
from viz.theme import escape_label

FILE_ORDER_LABEL = "As in the file"
PATTERN_ORDER_LABEL = "Similar patterns together"
SORTED_ORDER_LABEL = "Sorted by a column"
COLUMN_ORDERS: dict[str, ColumnOrder] = {
    FILE_ORDER_LABEL: "file",
    "Most missing first": "gaps",
    PATTERN_ORDER_LABEL: "cluster",
}


def render_missingness_matrix(table: Table, missingness: Missingness) -> None:
    chart_area = st.container()
    left, middle, right = st.columns(3)
    with left:
        row_order = render_persistent_widget(
            st.selectbox,
            "Row order",
            [FILE_ORDER_LABEL, PATTERN_ORDER_LABEL, SORTED_ORDER_LABEL],
            key="patterns.rows",
        )
        sort_column = None
        if row_order == SORTED_ORDER_LABEL:
            sort_column = render_column_selector("Sort by", missingness.column_names, key="patterns.sort")
    column_order = render_persistent_widget(
        middle.selectbox, "Column order", list(COLUMN_ORDERS), key="patterns.columns"
    )
    min_missing_percent = render_persistent_widget(
        right.number_input,
        "Only columns missing at least (%)",
        min_value=0.0,
        max_value=100.0,
        step=5.0,
        format="%g",
        key="patterns.min_missing",
    )
    co_missingness = get_co_missingness(table) if column_order == PATTERN_ORDER_LABEL else None
    column_indices = order_columns(
        missingness, co_missingness, COLUMN_ORDERS[column_order], min_missing_percent / 100
    )
    if not len(column_indices):
        st.info("No column has that many missing values. Lower the percentage.")
        return
    with st.expander("Zoom to a range"):
        row_start, row_stop = _render_range_inputs("row", missingness.row_count)
        if len(column_indices) > MAX_COLUMN_BINS:
            column_indices = column_indices[slice(*_render_range_inputs("column", len(column_indices)))]

    group_by_pattern = row_order == PATTERN_ORDER_LABEL
    missingness_index = get_workspace().get_or_compute(
        ("missingness_index", sort_column, group_by_pattern),
        lambda: MissingnessIndex(table, sort_column, group_by_pattern=group_by_pattern),
    )
    if sort_column:
        axis_title = f"Rows, by ascending {escape_label(sort_column)}"
    else:
        axis_title = "Rows, by pattern" if group_by_pattern else "Row"
    matrix = missingness_index.compute_matrix(column_indices, row_start, row_stop)
    with chart_area:
        render_chart(
            plot_missingness_matrix(matrix, axis_title), key="map", alt="Missing values by row and column"
        )

    notes = []
    if len(column_indices) < len(missingness.column_names):
        notes.append(f"Showing {len(column_indices):,} of {len(missingness.column_names):,} columns.")
    if row_stop - row_start > MAX_ROW_BINS:
        notes.append("Each band represents several rows, and is coloured if any of them has a missing value.")
    if len(column_indices) > MAX_COLUMN_BINS:
        notes.append(f"Columns are binned too: zoom to {MAX_COLUMN_BINS} or fewer to see each by name.")
    chart_area.caption(" ".join(notes))


def _render_range_inputs(axis_name: str, size: int) -> tuple[int, int]:
    """Render one-based inclusive inputs, and return a zero-based start and an exclusive stop."""
    bounds = [
        render_persistent_widget(
            container.number_input,
            f"{prefix} {axis_name}",
            1,
            size,
            default,
            key=f"patterns.{prefix}.{axis_name}.{size}",
        )
        for container, prefix, default in zip(st.columns(2), ("First", "Last"), (1, size), strict=True)
    ]
    return min(bounds) - 1, max(bounds)
