"""Marking outliers as missing, by a fixed or a robust range."""

import streamlit as st

import imputers
from imputers.data.table import Table
from imputers.formatting import format_count
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown
from pages.components.widget_state import render_persistent_widget
from pages.sections.upload.declarations import (
    ValueRange,
    build_column_widget_options,
    compute_grid_height,
    render_range_inputs,
    submit_changes,
)

MAX_GRID_ROWS = 500
ROBUST_RANGE_LABEL = "Far from the median"
FIXED_RANGE_LABEL = "Outside a range"
UNBOUNDED_RANGE = (None, None)


def render_outliers(table: Table) -> None:
    if not table.schema.is_numeric.any():
        st.info("Only numeric columns have outliers, and this table has none.", icon=":material/info:")
        return
    st.caption("Treat a value as missing only if it must be wrong. Real extremes belong in the data.")
    for name, column in table.user_declarations.items():
        if column.valid != UNBOUNDED_RANGE:
            _render_declared_range(name, column.valid)
    form_area, preview_area = st.columns(2, gap="large")
    with form_area:
        column_name = render_persistent_widget(
            st.selectbox,
            "Column",
            key="upload.outlier_column",
            **build_column_widget_options(table, table.schema.is_numeric),
        )
        valid_range = _render_range_form(table, column_name)
    if valid_range is not None and valid_range != UNBOUNDED_RANGE:
        with preview_area:
            _render_outlier_preview(table, column_name, valid_range)


def _render_declared_range(column_name: str, valid_range: ValueRange) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"In **{escape_markdown(column_name)}**, values {_format_outlier_condition(valid_range)} are "
            "missing.",
            width="content",
        )
        st.button(
            "Undo",
            key=f"upload.valid.{column_name}",
            on_click=submit_changes,
            args=({column_name: {"valid": UNBOUNDED_RANGE}},),
            type="tertiary",
        )


def _render_range_form(table: Table, column_name: str) -> ValueRange | None:
    """Return the valid range, or None while a worker computes it."""
    range_type = render_persistent_widget(
        st.radio,
        "Outliers are",
        [ROBUST_RANGE_LABEL, FIXED_RANGE_LABEL],
        horizontal=True,
        key="upload.outlier_rule",
    )
    if range_type == FIXED_RANGE_LABEL:
        declared_range = table.schema.get_column(table.schema.get_index(column_name)).valid
        return render_range_inputs(
            f"valid.{column_name}", declared_range, "Minimum valid value", "Maximum valid value"
        )
    threshold = render_persistent_widget(
        st.slider,
        "Distance from the median, in robust standard deviations",
        min_value=2.0,
        max_value=10.0,
        value=3.5,
        step=0.5,
        format="%.1f",
        help="The standard deviation is estimated for each side, so that a skewed column keeps its tail.",
        key="upload.outlier_threshold",
    )
    return compute_in_worker(
        ("robust_range", column_name, threshold),
        "Computing the range",
        imputers.robust_range,
        table,
        column_name,
        threshold,
    )


def _render_outlier_preview(table: Table, column_name: str, valid_range: ValueRange) -> None:
    outliers = compute_in_worker(
        ("outliers", column_name, valid_range),
        "Finding outliers",
        imputers.outliers,
        table,
        column_name,
        valid_range,
    )
    if outliers is None:
        return
    st.markdown(f"**{format_count(len(outliers), 'cell')}** {_format_outlier_condition(valid_range)}")
    if len(outliers):
        declared_range = table.schema.get_column(table.schema.get_index(column_name)).valid
        st.dataframe(
            outliers.head(MAX_GRID_ROWS).rename(columns=str.capitalize),
            hide_index=True,
            height=compute_grid_height(len(outliers), max_visible_rows=6),
        )
        st.button(
            "Treat them as missing",
            type="primary",
            on_click=submit_changes,
            args=({column_name: {"valid": intersect_ranges(declared_range, valid_range)}},),
        )


def intersect_ranges(first: ValueRange, second: ValueRange) -> ValueRange:
    """Return the values that both ranges allow, so that a second rule adds to the first."""
    lower_bounds, upper_bounds = (
        [bound for bound in pair if bound is not None] for pair in zip(first, second, strict=True)
    )
    return max(lower_bounds, default=None), min(upper_bounds, default=None)


def _format_outlier_condition(valid_range: ValueRange) -> str:
    return " or ".join(
        f"{direction} {bound:,.10g}"
        for direction, bound in zip(("below", "above"), valid_range, strict=True)
        if bound is not None
    )
