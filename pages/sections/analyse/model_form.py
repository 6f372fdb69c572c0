"""The form that specifies an analysis from selected columns."""

from collections.abc import Callable

import streamlit as st

from gaplens.server.streamlit_internals import Container
from imputers.data.table import Table
from imputers.models.column_options import compose_condition, list_analysable_columns
from imputers.models.correlations import Correlations, is_correlatable
from imputers.models.descriptives import Descriptives
from imputers.models.kaplan_meier import KaplanMeier
from imputers.models.pooling import Analysis
from pages.components.widget_state import get_workspace, render_persistent_widget
from pages.sections.analyse import regression_form
from pages.sections.analyse.shared_inputs import (
    list_groupable_columns,
    render_sample_options,
    render_survival_outcome,
)


def render_model_form(table: Table) -> Analysis | None:
    """Return the analysis, or None while the form is incomplete."""
    column_names = get_workspace().get_or_compute(
        "analysable_columns", lambda: list_analysable_columns(table)
    )
    form_renderers: dict[str, Callable[[Table, list[str]], Analysis | None]] = {
        "Regression": regression_form.render_regression_form,
        "Marginal means": regression_form.render_marginal_means_form,
        "Cox regression": regression_form.render_cox_form,
        "Kaplan-Meier": _render_kaplan_meier_form,
        "Means and proportions": _render_descriptives_form,
        "Correlations": _render_correlations_form,
    }
    with st.container(border=True):
        analysis_type = render_persistent_widget(
            st.radio,
            "Analysis",
            list(form_renderers),
            key="analyse.type",
            horizontal=True,
            label_visibility="collapsed",
        )
        analysis = form_renderers[analysis_type](table, column_names)
        return render_sample_options(table, column_names, analysis)


def _render_kaplan_meier_form(table: Table, column_names: list[str]) -> KaplanMeier | None:
    duration, event, event_level = render_survival_outcome(table, column_names)
    group_column = _render_group_selector(st.container(), table, column_names)
    if duration is None or event is None:
        st.caption("Select the time and the event, and the pooled curves appear below.")
        return None
    if event_level is not None:
        event = compose_condition(table.schema, event, [event_level])
    return KaplanMeier(duration, event, group_column)


def _render_group_selector(container: Container, table: Table, column_names: list[str]) -> str | None:
    options = list_groupable_columns(table, column_names)
    group_column: str | None = render_persistent_widget(
        container.selectbox, "By group", options, key="analyse.by", index=None, placeholder="No groups"
    )
    return group_column


def _render_descriptives_form(table: Table, column_names: list[str]) -> Descriptives | None:
    left, right = st.columns([2, 1])
    selected_names = render_persistent_widget(
        left.multiselect,
        "Columns",
        column_names,
        key="analyse.described",
        placeholder="The columns to describe",
    )
    group_column = _render_group_selector(right, table, column_names)
    if not set(selected_names) - {group_column}:
        st.caption("Select at least one column. Numeric columns get means, and categories get percentages.")
        return None
    return Descriptives(tuple(selected_names), group_column)


def _render_correlations_form(table: Table, column_names: list[str]) -> Correlations | None:
    schema = table.schema
    options = [name for name in column_names if is_correlatable(schema, schema.get_index(name))]
    selected_names = render_persistent_widget(
        st.multiselect, "Columns", options, key="analyse.correlated", placeholder="The columns to correlate"
    )
    if len(selected_names) < 2:
        st.caption("Select at least two columns.")
        return None
    return Correlations(tuple(selected_names))
