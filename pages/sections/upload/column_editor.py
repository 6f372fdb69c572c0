"""The editable grid of columns, and the advanced settings of one column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import streamlit as st

from imputers.arrays import Index
from imputers.data.table import Table
from imputers.profiling.column_profile import Profile
from imputers.schema import ColumnEdits, Kind, Role, Structure, format_label
from pages.components.widget_state import render_persistent_widget
from pages.sections.upload.declarations import (
    build_column_widget_options,
    build_versioned_key,
    compute_grid_height,
    render_range_inputs,
    submit_changes,
)
from viz import theme

MAX_GRID_ROWS = 300
MAX_UNFILTERED_COLUMNS = 12
MAX_ORDERABLE_LEVELS = 200
ROLE_LABELS = {
    Role.FILL: "impute and predict",
    Role.PREDICT: "predict only",
    Role.PASSTHROUGH: "pass through",
}
ROLES_BY_LABEL = {label: role for role, label in ROLE_LABELS.items()}
EDITABLE_FIELDS = ("kind", "role", "structure", "missing_codes")
GRID_CONFIG = {
    "name": st.column_config.TextColumn("Column", pinned=True),
    "kind": st.column_config.SelectboxColumn(
        "Kind",
        options=[kind.value for kind in Kind],
        required=True,
        help="'ordered' is a category whose levels have an order.",
    ),
    "role": st.column_config.SelectboxColumn(
        "Role",
        options=list(ROLE_LABELS.values()),
        required=True,
        help="Whether its missing values are imputed, and whether it is a predictor for other columns.",
    ),
    "structure": st.column_config.SelectboxColumn(
        "Structure",
        options=[structure.value for structure in Structure],
        help=(
            "The column's part in the study design: 'cluster' for a school or a patient, 'time' for a "
            "visit or a date, a sampling 'weight' or 'stratum', or a survival 'duration' and 'event'. "
            "'none' turns detection off."
        ),
    ),
    "missing": st.column_config.NumberColumn("Missing", format="localized"),
    "missing_percentage": st.column_config.ProgressColumn(
        "Percent missing", min_value=0, max_value=100, format="%g%%", color=theme.MISSING
    ),
    "histogram": st.column_config.BarChartColumn("Distribution", y_min=0, color=theme.OBSERVED),
    "low": st.column_config.NumberColumn("Minimum", format="%g"),
    "high": st.column_config.NumberColumn("Maximum", format="%g"),
    "missing_codes": st.column_config.ListColumn(
        "Missing codes", help="Values that mean 'missing' in this column, such as -999."
    ),
    "description": st.column_config.TextColumn("Description"),
}


def render_column_editor(table: Table, profile: Profile) -> None:
    schema = table.schema
    column_indices = _render_column_filter(profile)
    frame = profile.frame(column_indices).reset_index()
    frame = frame.assign(
        role=frame["role"].map(ROLE_LABELS),
        structure=[
            (structure := schema.get_column(index).structure) and structure.value for index in column_indices
        ],
        missing_percentage=profile.missing_percentages[column_indices],
        histogram=[bin_counts[bin_counts >= 0].tolist() for bin_counts in profile.histograms[column_indices]],
        missing_codes=[list(schema.get_column(index).missing) for index in column_indices],
        description=[schema.labels.get(name, "") for name in frame["name"]],
    )
    grid_key = build_versioned_key("columns")
    st.data_editor(
        frame[[field for field in GRID_CONFIG if field != "description" or schema.labels]],
        column_config=GRID_CONFIG,
        disabled=[field for field in GRID_CONFIG if field not in EDITABLE_FIELDS],
        hide_index=True,
        placeholder="",
        height=compute_grid_height(len(frame), max_visible_rows=14),
        key=grid_key,
        on_change=_submit_grid_edits,
        args=(table, grid_key, frame["name"].tolist()),
    )
    st.caption(
        "To change a kind, a role, a structure or the missing codes, double-click the cell or press Enter "
        "on it."
    )
    with st.expander("Level order, bounds and predictors"):
        column_name = render_persistent_widget(
            st.selectbox, "Column", key="upload.column", width=360, **build_column_widget_options(table)
        )
        _render_column_settings(table, schema.get_index(column_name))


def _render_column_filter(profile: Profile) -> Index:
    """Return the indices of the columns to list, in display order."""
    column_names = profile.schema.names
    if len(column_names) <= MAX_UNFILTERED_COLUMNS:
        return np.arange(len(column_names))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        search_text = render_persistent_widget(
            st.text_input, "Find a column", key="upload.column_search", width=280
        ).casefold()
        sort_by_missing = render_persistent_widget(
            st.toggle, "Most missing first", key="upload.sort_by_missing"
        )
    matching_indices = np.flatnonzero([search_text in name.casefold() for name in column_names])
    if sort_by_missing:
        matching_indices = matching_indices[
            np.argsort(-profile.missing_counts[matching_indices], kind="stable")
        ]
    if len(matching_indices) > MAX_GRID_ROWS:
        st.caption(
            f"The first {MAX_GRID_ROWS} of {len(matching_indices):,} columns. Search by name for the others."
        )
    return matching_indices[:MAX_GRID_ROWS]


def _submit_grid_edits(table: Table, grid_key: str, column_names: list[str]) -> None:
    submit_changes(build_grid_edits(table, st.session_state[grid_key]["edited_rows"], column_names))


def build_grid_edits(
    table: Table, edited_rows: Mapping[int, Mapping[str, Any]], column_names: list[str]
) -> ColumnEdits:
    edits = {}
    for row_index, edited_cells in edited_rows.items():
        fields: dict[str, Any] = {}
        if "kind" in edited_cells:
            fields |= {"kind": edited_cells["kind"], "role": None}
        if "role" in edited_cells:
            fields["role"] = ROLES_BY_LABEL[edited_cells["role"]]
        name = column_names[int(row_index)]
        if "structure" in edited_cells:
            fields["structure"] = edited_cells["structure"] or Structure.NONE
        if "missing_codes" in edited_cells:
            codes = [str(code) for code in edited_cells["missing_codes"] or ()]
            column = table.schema.get_column(table.schema.get_index(name))
            # Without `keep`, a detected code that the user has removed would be detected again.
            kept_codes = [code for code in (*column.keep, *column.missing) if code not in codes]
            fields |= {"missing": codes, "keep": kept_codes}
        edits[name] = fields
    return edits


def _render_column_settings(table: Table, column_index: int) -> None:
    schema = table.schema
    column = schema.get_column(column_index)
    fields: dict[str, Any] = {}
    with st.form(build_versioned_key(f"settings.{column_index}"), border=False):
        if schema.is_numeric[column_index]:
            fields["bounds"] = render_range_inputs(
                f"bounds.{column_index}", column.bounds, "Minimum imputed value", "Maximum imputed value"
            )
        if schema.is_categorical[column_index] and len(schema.levels[column_index]) <= MAX_ORDERABLE_LEVELS:
            is_ordered = schema.kinds[column_index] == Kind.ORDERED
            levels = [format_label(level) for level in schema.levels[column_index]]
            ordered_levels = st.multiselect(
                "Order of the levels: select them from lowest to highest",
                levels,
                default=levels if is_ordered else [],
                placeholder="No order",
            )
            if ordered_levels or is_ordered:
                fields |= {
                    "levels": ordered_levels,
                    "kind": Kind.ORDERED if ordered_levels else Kind.CATEGORY,
                }
        candidate_mask = (schema.roles != Role.PASSTHROUGH) & (np.arange(len(schema)) != column_index)
        widget_options = build_column_widget_options(table, candidate_mask)
        widget_options["placeholder"] = "Selected automatically"
        widget_options["options"] = list(
            dict.fromkeys([*widget_options["options"], *(column.predictors or ())])
        )
        predictors = st.multiselect("Use only these predictors", default=column.predictors, **widget_options)
        fields["predictors"] = predictors or None
        if st.form_submit_button("Apply"):
            submit_changes({schema.names[column_index]: fields})
            st.rerun()
