"""Inputs that several analyses share: a survival outcome, a subgroup, weights and standard errors."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from gaplens.server.streamlit_internals import Container
from imputers.data.table import Table
from imputers.models.column_options import compose_condition
from imputers.models.pooling import Analysis
from imputers.schema import Structure
from pages.components.cached_summaries import get_column_options
from pages.components.widget_state import render_persistent_widget

STANDARD_ERROR_LABELS = {
    "automatic": "Automatic",
    "model": "Model-based",
    "robust": "Robust",
    "cluster": "Cluster-robust, by a column",
}
ROBUST_BY_ERROR_TYPE = {"model": False, "robust": True}
MAX_SCREENED_GROUP_COLUMNS = 300


def list_groupable_columns(table: Table, column_names: list[str]) -> list[str]:
    # Screening a column scans its values, so the remaining columns of a wide table are offered unscreened.
    return [
        name
        for index, name in enumerate(column_names)
        if index >= MAX_SCREENED_GROUP_COLUMNS or get_column_options(table, name).is_groupable
    ]


def render_structure_selector(
    container: Container, label: str, table: Table, options: list[str], structure: Structure
) -> str | None:
    """Select a column. The default is the one that has `structure`."""
    columns = table.schema.get_structure_columns(structure)
    if structure == Structure.CLUSTER:
        columns = table.structure.cluster_columns  # outermost first
    indices = (options.index(name) for name in table.schema.get_names(columns) if name in options)
    name: str | None = render_persistent_widget(
        container.selectbox, label, options, key=f"analyse.column.{structure}", index=next(indices, None)
    )
    return name


def render_survival_outcome(
    table: Table, column_names: list[str]
) -> tuple[str | None, str | None, str | None]:
    """Return the duration column, the event column, and the value that marks the event."""
    left, middle, right = st.columns(3)
    schema = table.schema
    numeric_names = [name for name in column_names if schema.is_numeric[schema.get_index(name)]]
    duration = render_structure_selector(left, "Follow-up time", table, numeric_names, Structure.DURATION)
    event_options = list_groupable_columns(table, column_names)
    event = render_structure_selector(middle, "Event column", table, event_options, Structure.EVENT)
    if event is None or not (values := get_column_options(table, event).values):
        return duration, event, None
    event_level = render_persistent_widget(
        right.selectbox,
        "Event value",
        values,
        key=f"analyse.event_value.{event}",
        format_func=partial(schema.describe_level, event),
        index=len(values) - 1,
        help="Rows with any other value are censored.",
    )
    return duration, event, None if values[1:] == (event_level,) else event_level


def render_sample_options(
    table: Table, column_names: list[str], analysis: Analysis | None
) -> Analysis | None:
    """Return `analysis` with the selected subgroup, weighting and standard errors."""
    with st.expander("Subgroup, weights and standard errors"):
        settings: dict[str, Any] = {"where": _render_subgroup(table, column_names)}
        left, right = st.columns(2)
        accepts_cluster = analysis is None or analysis.regression is not None
        error_type = render_persistent_widget(
            left.selectbox,
            "Standard errors",
            [name for name in STANDARD_ERROR_LABELS if accepts_cluster or name != "cluster"],
            key="analyse.standard_errors",
            format_func=STANDARD_ERROR_LABELS.get,
            help=(
                "Automatic allows for the table's clusters, time order or survey design, and for "
                "overdispersed counts. Robust also allows for unequal variances. Model-based assumes "
                "independent rows."
            ),
        )
        settings["robust"] = ROBUST_BY_ERROR_TYPE.get(error_type)
        if error_type == "cluster":
            settings["cluster"] = render_persistent_widget(
                right.selectbox, "Cluster column", table.schema.names, key="analyse.cluster", index=None
            )
        if table.structure.weight_column is not None or table.structure.stratum_column is not None:
            settings["weighted"] = render_persistent_widget(
                st.checkbox, "Apply the sampling weights and strata", key="analyse.weighted", value=True
            )
    if error_type == "cluster" and settings["cluster"] is None:
        st.caption("Select the column that identifies the clusters.")
        return None
    return None if analysis is None else replace(analysis, **settings)


def _render_subgroup(table: Table, column_names: list[str]) -> str | None:
    left, middle, right = st.columns(3)
    name = render_persistent_widget(
        left.selectbox,
        "Only the rows where",
        list_groupable_columns(table, column_names),
        key="analyse.subgroup",
        index=None,
        placeholder="All rows",
    )
    values = render_persistent_widget(
        middle.multiselect,
        "Has one of the values",
        () if name is None else get_column_options(table, name).values,
        key=f"analyse.subgroup_values.{name}",
        format_func=partial(table.schema.describe_level, name),
        placeholder="Any value",
        disabled=name is None,
    )
    conditions = [] if name is None else [compose_condition(table.schema, name, values)]
    typed_condition = render_persistent_widget(
        right.text_input, "And this condition holds", key="analyse.where", placeholder="age >= 65"
    )
    conditions = list(filter(None, [*conditions, typed_condition.strip()]))
    return " and ".join(f"({text})" if len(conditions) > 1 else text for text in conditions) or None
