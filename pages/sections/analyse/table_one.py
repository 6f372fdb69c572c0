"""The form and the preview of Table 1."""

import streamlit as st

from imputers.analysis.fairness import get_group_columns
from imputers.errors import GaplensError
from imputers.models.pooling import Analysis
from imputers.reporting.baseline_table import (
    MAX_DEFAULT_VARIABLES,
    TableOne,
    list_describable_columns,
    table_one,
)
from imputers.result import Imputation
from pages.components.markdown import escape_markdown, render_warning
from pages.components.widget_state import get_workspace, render_persistent_widget

SUMMARIES = ("By skewness", "Mean (SD)", "Median (IQR)")


def render_table_one(result: Imputation, analysis: Analysis, *, suppress: bool) -> TableOne | None:
    """Return the table that the form specifies; None if it is switched off or cannot be built."""
    is_included = render_persistent_widget(
        st.toggle,
        "Add Table 1",
        key="analyse.has_table_one",
        help=(
            "The sample's characteristics: by group, before and after imputation, and for complete and "
            "incomplete cases."
        ),
    )
    if not is_included:
        return None
    workspace, table = get_workspace(), result.table
    candidates = list_describable_columns(table)
    group_names = workspace.get_or_compute("table_one.groups", lambda: get_group_columns(table))
    variables_area, group_area, summary_area = st.columns([2, 1, 1])
    selected_names = render_persistent_widget(
        variables_area.multiselect,
        "Characteristics",
        candidates,
        key="analyse.table_one_variables",
        placeholder="All"
        if len(candidates) <= MAX_DEFAULT_VARIABLES
        else f"The first {MAX_DEFAULT_VARIABLES}",
    )
    by = render_persistent_widget(
        group_area.selectbox,
        "A column for each level of",
        group_names,
        key="analyse.table_one_group",
        index=None,
        placeholder="No groups",
    )
    summary = render_persistent_widget(
        summary_area.selectbox,
        "Numbers as",
        SUMMARIES,
        key="analyse.table_one_summary",
        help=(
            "By skewness gives the median and interquartile range (IQR) of skewed numbers, and the mean "
            "and SD of the others."
        ),
    )
    names = [name for name in selected_names or candidates[:MAX_DEFAULT_VARIABLES] if name != by]
    median = dict(zip(SUMMARIES, [None, [], names], strict=True))[summary]
    try:
        baseline = workspace.get_or_compute(
            ("table_one", workspace.selected_key, analysis, tuple(names), by, summary, suppress),
            lambda: table_one(
                result,
                names,
                by,
                median=median,
                where=analysis.where,
                weighted=analysis.weighted,
                suppress=suppress,
            ),
        )
    except GaplensError as error:
        render_warning(str(error))
        return None
    for tab, frame in zip(
        st.tabs(list(map(escape_markdown, baseline.tables))), baseline.tables.values(), strict=True
    ):
        tab.dataframe(frame, hide_index=True, height="content")
    st.caption(escape_markdown(" ".join(baseline.notes)))
    return baseline
