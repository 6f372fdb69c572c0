"""Audits of the selected result: variable importance, fairness and privacy."""

import pandas as pd
import streamlit as st

from imputers.analysis.fairness import fairness
from imputers.analysis.importance import importance
from imputers.analysis.prediction import gap_weights
from imputers.analysis.privacy import privacy
from imputers.data.table import Table
from imputers.io.formula_injection import encode_safe_csv
from imputers.result import Imputation
from pages.components.cached_summaries import get_comparable_column_names, get_group_column_names
from pages.components.charts import render_chart
from pages.components.column_selector import render_column_selector
from pages.components.downloads import render_download_button
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown, format_bullet_list
from pages.components.result_selector import compute_result_key
from pages.components.shared_keys import FAIRNESS_GROUP_KEY, IMPORTANCE_TARGET_KEY
from pages.components.widget_state import get_workspace, render_persistent_widget, render_tabs
from viz.compare import plot_importance, plot_missing_by_group

MAX_LISTED_DISPARITIES = 8
FAIRNESS_GRID_CONFIG = {
    "level": st.column_config.TextColumn("Group"),
    "rows": st.column_config.NumberColumn("Rows"),
    "gaps": st.column_config.NumberColumn("Missing"),
    "error": st.column_config.NumberColumn("Imputation error", format="%.3g"),
    "error_se": st.column_config.NumberColumn("±", format="%.2g", help="Standard error"),
    "before": st.column_config.NumberColumn("Before", format="%.4g"),
    "after": st.column_config.NumberColumn("After", format="%.4g"),
    "shift": st.column_config.NumberColumn("Shift", format="%.3g"),
}


def render_audits(table: Table, result: Imputation) -> None:
    st.subheader("Check your selection")
    audit_renderers = {
        "Importance": _render_importance,
        "Fairness": _render_fairness,
        "Privacy": _render_privacy,
    }
    audit_renderers[render_tabs("Check", list(audit_renderers), "compare.check")](table, result)


def _render_importance(table: Table, result: Imputation) -> None:
    st.caption(
        "Missing values make a column look less important than it is. See how much imputation recovers "
        "without the target."
    )
    with st.container(width=420):
        target = get_workspace().target or render_column_selector(
            "Importance for predicting",
            get_comparable_column_names(table),
            key=IMPORTANCE_TARGET_KEY,
            index=None,
        )
    if target is None:
        return
    importances = compute_in_worker(
        ("importance", compute_result_key(result), target), "Measuring importance", importance, result, target
    )
    if importances is None:
        return
    is_down_weighted = render_persistent_widget(
        st.toggle,
        "Down-weight columns by their proportion missing",
        help=(
            "The opposite policy, if you fear a model that overfits the imputed values: weight each column "
            "by its proportion observed. The prediction scores include a linear model that does so."
        ),
        key="compare.down_weight",
    )
    render_chart(plot_importance(importances, is_down_weighted), key="compare.importance")
    st.caption(
        "Permutation importance: the proportion of the target's variation that boosted trees no longer "
        f"predict once a column is shuffled. {escape_markdown(' '.join(importances.notes))}"
    )
    if is_down_weighted:
        weights = gap_weights(table).rename_axis("column").reset_index()
        render_download_button("Download the weights", "column-weights.csv", encode_safe_csv, weights)


def _render_fairness(table: Table, result: Imputation) -> None:
    st.caption("Missing values, and imputation errors, can affect some groups more than others.")
    group_options = get_group_column_names(table)
    if not group_options:
        st.info("No column has few enough distinct values to define groups.")
        return
    left, right = st.columns(2)
    with left:
        group_column = render_column_selector("Groups", group_options, key=FAIRNESS_GROUP_KEY, index=None)
    if group_column is None:
        return
    audit = compute_in_worker(
        ("fairness", compute_result_key(result), group_column),
        "Comparing the groups",
        fairness,
        result,
        group_column,
    )
    if audit is None:
        return
    column_name = render_persistent_widget(
        right.selectbox, "Imputed column", list(audit.table["column"].unique()), key="compare.fairness_column"
    )
    if audit.disparities:
        st.warning(format_bullet_list(audit.disparities[:MAX_LISTED_DISPARITIES]))
    else:
        st.markdown("No clear difference between the groups, in proportion missing or in imputation error.")

    group_rows = audit.table[audit.table["column"] == column_name]
    chart_area, grid_area = st.columns([2, 3])
    with chart_area:
        render_chart(plot_missing_by_group(group_rows), key="compare.fairness")
    group_labels = group_rows["level"] + group_rows["small"].map({True: " (small)", False: ""})
    grid_area.dataframe(
        group_rows.assign(level=group_labels)[list(FAIRNESS_GRID_CONFIG)],
        hide_index=True,
        placeholder="",
        column_config=FAIRNESS_GRID_CONFIG,
    )
    is_categorical = table.schema.is_categorical[table.schema.get_index(column_name)]
    error_description = "the proportion of wrong levels" if is_categorical else "in the column's units"
    statistic = group_rows["measure"].iloc[0]
    st.caption(
        escape_markdown(
            f"Imputation error is {error_description}. Before and after are the {statistic}. "
            f"{' '.join(audit.notes)}"
        )
    )


def _render_privacy(table: Table, result: Imputation) -> None:
    audit = get_workspace().get_or_compute(
        ("privacy", compute_result_key(result)), lambda: privacy(table, result)
    )
    st.markdown(format_bullet_list(audit.points))
    if audit.identifiers:
        st.dataframe(
            pd.DataFrame(audit.identifiers.items(), columns=["Column", "Why it may identify"]),
            hide_index=True,
        )
    else:
        st.caption(
            "No column looks like a direct identifier. A combination of ordinary columns can still "
            "identify a person."
        )
