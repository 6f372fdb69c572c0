"""The methods paragraph, and downloads of the pooled results."""

from typing import Any

import streamlit as st

from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.privacy import MIN_CELL_COUNT
from imputers.analysis.sensitivity import SensitivityCurve
from imputers.analysis.trial import TrialAnalysis
from imputers.io.formula_injection import encode_safe_csv
from imputers.models.result_text import build_estimates_frame, format_results_table
from imputers.reporting.manuscript import build_manuscript
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import ReportedAnalysis
from imputers.result import Imputation
from imputers.workflows.reported_analyses import render_analyses_document
from pages.components.analyses import list_report_analyses, render_analysis_list
from pages.components.cached_summaries import get_missingness
from pages.components.downloads import render_download_button
from pages.components.shared_keys import LITTLE_TEST_KEY
from pages.components.widget_state import get_workspace, render_persistent_widget
from pages.sections.analyse.table_one import render_table_one
lazy from viz.manuscript import render_manuscript
lazy from viz.word import render_word


def render_methods_paragraph(
    pooled_comparison: PooledComparison,
    sensitivity_curve: SensitivityCurve | None,
    result: Imputation,
    trial: TrialAnalysis | None = None,
) -> None:
    workspace = get_workspace()
    imputation_paragraph = MethodsParagraph(
        result,
        missingness_summary=get_missingness(result.table),
        little=workspace.get_output(LITTLE_TEST_KEY),
        comparison=workspace.get_comparison(),
    )
    st.subheader("For your paper", anchor=False)
    shows_small_counts = render_persistent_widget(
        st.toggle,
        f"Include counts under {MIN_CELL_COUNT}",
        key="analyse.shows_small_counts",
        help="Downloads suppress small groups, levels and cells, because they can identify a person.",
    )
    suppress = not shows_small_counts
    baseline = render_table_one(result, pooled_comparison.analysis, suppress=suppress)
    parts: dict[str, Any] = {"table_one": baseline, "trial": trial, "suppress": suppress}
    displayed_analysis = ReportedAnalysis(pooled_comparison, sensitivity_curve)
    manuscript = build_manuscript(imputation_paragraph, [displayed_analysis], **parts)
    paragraph = manuscript.methods
    st.caption("A methods paragraph. Check it, and add what you know about why values are missing.")
    references = [f"[{number}] {reference}" for number, reference in enumerate(paragraph.references, start=1)]
    st.container(border=True).text("\n".join([paragraph.text, "", *references]))
    st.markdown("The documents, and the report on the Export page, hold:")
    with st.container(gap="xxsmall"):
        render_analysis_list()
    pooled = manuscript.analyses[0].pooled_comparison.pooled
    inputs = (
        imputation_paragraph,
        list_report_analyses(),
        workspace.labelled_results,
        workspace.selected_label,
    )
    with st.container(horizontal=True):
        render_download_button(
            "Word document",
            "paper.docx",
            render_analyses_document,
            render_word,
            *inputs,
            type="primary",
            help="The methods text, editable tables and figures.",
            **parts,
        )
        render_download_button(
            "Web page", "paper.html", render_analyses_document, render_manuscript, *inputs, **parts
        )
        render_download_button(
            "Rounded table (CSV)", "table.csv", encode_safe_csv, format_results_table(pooled)
        )
        render_download_button(
            "All estimates (CSV)", "estimates.csv", encode_safe_csv, build_estimates_frame(pooled)
        )
