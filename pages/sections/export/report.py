"""The download of the HTML report, and its options."""

import streamlit as st

from imputers.analysis.privacy import MIN_CELL_COUNT
from imputers.result import Imputation
from pages.components.analyses import list_report_analyses, render_analysis_list
from pages.components.cached_summaries import get_group_column_names
from pages.components.column_selector import render_column_selector
from pages.components.downloads import render_download_button
from pages.components.navigation import render_page_link
from pages.components.shared_keys import (
    FAIRNESS_GROUP_KEY,
    IMPORTANCE_TARGET_KEY,
    LITTLE_TEST_KEY,
    TRIAL_KEY,
)
from pages.components.widget_state import get_workspace, render_persistent_widget
from viz.report import report_analyses


def render_report(result: Imputation) -> None:
    workspace = get_workspace()
    comparison = workspace.get_comparison()
    st.subheader("Report")
    st.markdown(
        "One HTML file that opens offline and prints well: what was missing, the method and why, the "
        "diagnostics, a methods paragraph for a paper, and an audit trail. It also holds:"
    )
    with st.container(gap="xxsmall"):
        if comparison is None:
            render_page_link("compare", "Add a comparison of methods", icon=":material/add:")
        elif not render_persistent_widget(st.checkbox, "The methods compared", True, key="export.comparison"):
            comparison = None
        render_analysis_list()
        render_page_link("analyse", "Add an analysis", icon=":material/add:")
    with st.expander("Fairness and row-level data"):
        group_column = render_column_selector(
            "Fairness across the groups of",
            get_group_column_names(result.table),
            key=FAIRNESS_GROUP_KEY,
            index=None,
        )
        include_rows = render_persistent_widget(
            st.toggle,
            "Include row-level data",
            help=(
                f"Lists the imputed cells, and shows patterns, groups and levels of under {MIN_CELL_COUNT} "
                "rows."
            ),
            key="export.report_rows",
        )
    source_name = result.table.source.name
    render_download_button(
        "Download the report",
        f"{source_name.rpartition('.')[0] or source_name}-report.html",
        report_analyses,
        result,
        list_report_analyses(),
        workspace.labelled_results,
        comparison=comparison,
        trial=workspace.get_output(TRIAL_KEY),
        little=workspace.get_output(LITTLE_TEST_KEY),
        group=group_column,
        target=workspace.target or workspace.page_state.get(IMPORTANCE_TARGET_KEY),
        include_rows=include_rows,
    )
