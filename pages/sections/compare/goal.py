"""The user's goal, and the advice that follows from it and the table."""

import streamlit as st

from imputers.analysis.advice import GOALS, Advice, advise
from imputers.data.table import Table
from pages.components.cached_summaries import get_comparable_column_names
from pages.components.column_selector import MAX_COLUMN_OPTIONS
from pages.components.markdown import format_bullet_list
from pages.components.widget_state import get_workspace, render_bound_widget

GOAL_LABELS = {"analysis": "Analysis", "closest": "Closest values", "prediction": "Prediction"}
GOAL_CAPTIONS = (
    "Estimates, intervals and p-values",
    "The best guess for each missing value",
    "Training a model to predict a column",
)


def render_goal(table: Table) -> Advice:
    workspace = get_workspace()
    with st.container(horizontal=True, vertical_alignment="bottom", gap="large"):
        render_bound_widget(
            st.radio,
            "**What will you use the imputed data for?**",
            GOALS,
            key="compare.goal",
            value=workspace.goal,
            on_change=workspace.set_goal,
            format_func=GOAL_LABELS.get,
            captions=GOAL_CAPTIONS,
            horizontal=True,
        )
        if workspace.goal == "prediction":
            _render_target_selector(table)
    goal, target = workspace.goal, workspace.target
    return workspace.get_or_compute(("advice", goal, target), lambda: advise(table, goal, target))


def render_advice(advice: Advice) -> None:
    workspace = get_workspace()
    with st.expander("Advice for this table and each column"):
        st.markdown(format_bullet_list(advice.points))
        if len(advice.columns):
            _render_column_advice(advice, workspace.target)


def _render_target_selector(table: Table) -> None:
    workspace = get_workspace()
    target, column_names = workspace.target, get_comparable_column_names(table)
    render_bound_widget(
        st.selectbox,
        "Column to predict",
        list(dict.fromkeys([*column_names[:MAX_COLUMN_OPTIONS], *filter(None, [target])])),
        key="compare.target",
        value=target,
        on_change=workspace.set_target,
        index=None,
        accept_new_options=len(column_names) > MAX_COLUMN_OPTIONS,
        help="No method uses this column as a predictor, and its own missing values are not imputed.",
        width=260,
    )


def _render_column_advice(advice: Advice, target: str | None) -> None:
    importance_reference = "the target" if target else "the other columns, on average"
    st.dataframe(
        advice.columns.assign(missing=100 * advice.columns["missing"]).rename_axis("Column"),
        placeholder="",
        column_config={
            "kind": "Kind",
            "missing": st.column_config.NumberColumn("Missing", format="%.1f%%"),
            "closest": st.column_config.TextColumn("Most correlated with"),
            "link": st.column_config.ProgressColumn(
                "Correlation", help="Their absolute correlation", format="%.2f", max_value=1, width=110
            ),
            "importance": st.column_config.ProgressColumn(
                "Importance",
                help=f"How strongly it is associated with {importance_reference}",
                format="%.2f",
                max_value=1,
                width=110,
            ),
            "advice": "Advice",
        },
    )
