"""A window of the table's raw text, with missing cells highlighted."""

from functools import partial

import numpy as np
import streamlit as st

from imputers.data.table import Table
from imputers.profiling.column_profile import Profile, get_cell_states
from pages.components.widget_state import get_workspace, render_persistent_widget
from pages.sections.upload.declarations import compute_grid_height
from viz import theme

WINDOW_ROW_COUNT = 100
WINDOW_COLUMN_COUNT = 40
MAX_COLUMN_CHARACTERS = 40
MISSING_STATE, NOT_APPLICABLE_STATE = 1, 2
CELL_STYLES = np.array(
    [
        "",
        *(
            f"background-color: {theme.with_opacity(color, 0.28)}"
            for color in (theme.MISSING, theme.NOT_APPLICABLE)
        ),
    ]
)
"""CSS for each cell state."""


def render_preview(table: Table, profile: Profile) -> None:
    row_count, column_count = table.shape
    grid_area = st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        legend_area = st.empty()
        first_row = _render_offset_input("From row", row_count, WINDOW_ROW_COUNT)
        first_column = _render_offset_input("From column", column_count, WINDOW_COLUMN_COUNT)
    row_indices = np.arange(first_row, min(first_row + WINDOW_ROW_COUNT, row_count))
    column_indices = np.arange(first_column, min(first_column + WINDOW_COLUMN_COUNT, column_count))

    raw_text = get_workspace().get_or_compute(
        ("upload.preview", id(table), first_row, first_column),
        partial(table.get_raw_text, slice(first_row, first_row + WINDOW_ROW_COUNT), column_indices.tolist()),
    )
    raw_text = raw_text.set_axis(row_indices + 1)
    cell_states = get_cell_states(table, row_indices, column_indices)
    missing_text = ("missing (" + raw_text + ")").where(raw_text.map(str.strip) != "", "missing")
    cell_text = raw_text.mask(cell_states == MISSING_STATE, missing_text)
    cell_text = cell_text.mask(cell_states == NOT_APPLICABLE_STATE, "not applicable")

    # The grid sizes a column by its first cells, which would truncate longer text further down.
    text_lengths = np.maximum(cell_text.map(len).max(), cell_text.columns.str.len())
    column_config = {
        name: st.column_config.TextColumn(
            alignment="right" if is_numeric else "left", width=8 * min(length, MAX_COLUMN_CHARACTERS) + 20
        )
        for (name, length), is_numeric in zip(
            text_lengths.items(), table.schema.is_numeric[column_indices], strict=True
        )
    }
    grid_area.dataframe(
        cell_text.style.apply(lambda _: CELL_STYLES[cell_states], axis=None),
        column_config=column_config,
        height=compute_grid_height(len(row_indices), max_visible_rows=11),
    )
    legend = ":orange-badge[missing]"
    if profile.not_applicable_counts.any():
        legend += " :blue-badge[not applicable]"
    legend_area.caption(
        f"{legend} Rows {first_row + 1:,} to {row_indices[-1] + 1:,} of {row_count:,}, as written in the "
        "file.",
        width="stretch",
    )


def _render_offset_input(label: str, total_size: int, window_size: int) -> int:
    """Return the zero-based start of the window. The input is one-based."""
    if total_size <= window_size:
        return 0
    position = render_persistent_widget(
        st.number_input, label, 1, total_size, step=window_size, key=f"upload.{label}", width=160
    )
    return int(position) - 1
