"""The values that are read as missing in each column, with a checkbox to toggle each."""

import pandas as pd
import streamlit as st

from imputers.data.table import Table
from imputers.profiling.missing_markers import MissingMarker, build_toggle_edit, list_markers
from pages.components.widget_state import get_workspace, render_persistent_widget
from pages.sections.upload.declarations import build_versioned_key, submit_changes

MAX_GRID_ROWS = 1000
GRID_CONFIG = {
    "column": st.column_config.TextColumn("Column"),
    "text": st.column_config.TextColumn("Value in the file"),
    "cell_count": st.column_config.NumberColumn("Cells made missing", format="localized"),
    "reason": st.column_config.TextColumn("Reason"),
    "is_missing": st.column_config.CheckboxColumn("Treated as missing"),
}


def render_missing_markers(table: Table) -> None:
    markers = get_workspace().get_or_compute(("upload.markers", id(table)), lambda: list_markers(table))
    if not markers:
        st.info(
            "Only empty cells count as missing here. To add a code such as -999, enter it under Columns.",
            icon=":material/info:",
        )
        return
    st.caption(
        "Empty cells are always missing. Untick a value that is real: a dash, for example, can mean zero."
    )
    if len(markers) > MAX_GRID_ROWS:
        search_text = render_persistent_widget(
            st.text_input, "Find a column", key="upload.marker_search", width=280
        ).casefold()
        markers = [marker for marker in markers if search_text in marker.column.casefold()][:MAX_GRID_ROWS]
    rows = [
        (marker.column, marker.text, marker.cell_count, str(marker.reason), marker.is_missing)
        for marker in markers
    ]
    grid_key = build_versioned_key("markers")
    st.data_editor(
        pd.DataFrame(rows, columns=list(GRID_CONFIG)).astype({"cell_count": "Int64", "is_missing": bool}),
        column_config=GRID_CONFIG,
        disabled=[field for field in GRID_CONFIG if field != "is_missing"],
        hide_index=True,
        placeholder="",
        key=grid_key,
        on_change=_toggle_markers,
        args=(table, grid_key, markers),
    )


def _toggle_markers(table: Table, grid_key: str, markers: list[MissingMarker]) -> None:
    for row_index in st.session_state[grid_key]["edited_rows"]:
        submit_changes(build_toggle_edit(table.schema, markers[int(row_index)]))
