"""The user's analyses: computing them for the selected result, and choosing those that the report holds."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import streamlit as st

from gaplens.server.workspaces.analysis_list import AnalysisEntry
from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.sensitivity import Sensitivity
from imputers.models.pooling import Analysis
from imputers.result import Imputation
from imputers.workflows.analysis_run import SensitivityRequest, pool_analysis, run_sensitivity
from imputers.workflows.reported_analyses import AnalysisToReport
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown
from pages.components.result_selector import compute_results_key
from pages.components.widget_state import get_workspace, render_bound_widget

_IS_FORM_USED_KEY = "analyse.is_form_used"


def get_displayed_analysis(form_analysis: Analysis | None) -> Analysis | None:
    """Return the form's analysis or, until the form is first completed, an opened project's latest one."""
    workspace = get_workspace()
    if form_analysis is not None:
        workspace.page_state[_IS_FORM_USED_KEY] = True
    if workspace.page_state.get(_IS_FORM_USED_KEY) or not workspace.analyses.entries:
        return form_analysis
    return workspace.analyses.entries[-1].analysis


def compute_pooled_comparison(analysis: Analysis) -> PooledComparison | None:
    """Pool `analysis` on the selected result, and list it. Return None until a worker has done so."""
    workspace = get_workspace()
    pooled_comparison = compute_in_worker(
        _build_pooling_key(analysis),
        "Pooling",
        pool_analysis,
        analysis,
        workspace.labelled_results,
        workspace.selected_label,
        compatible_results=_list_compatible_results([entry.analysis for entry in workspace.analyses]),
    )
    if pooled_comparison:
        workspace.add_analysis(analysis, pooled_comparison.pooled.title)
    return pooled_comparison


def request_sensitivity(analysis: Analysis, request: SensitivityRequest) -> None:
    _update_entry(analysis, sensitivity=request, term=None, null_value=None, is_in_report=True)


def compute_sensitivity(analysis: Analysis, request: SensitivityRequest) -> Sensitivity | None:
    """Return None until `request_sensitivity` was called with these arguments, and the job has ended."""
    workspace = get_workspace()
    entry = workspace.analyses.get_entry(analysis)
    if entry is None or entry.sensitivity != request:
        return None
    return compute_in_worker(
        _build_sensitivity_key(entry),
        "Shifting the imputed values",
        run_sensitivity,
        next(iter(_list_compatible_results([analysis])), workspace.selected_result),
        analysis,
        request,
    )


def select_sensitivity_term(analysis: Analysis, term: str, null_value: float | None) -> None:
    """Record which conclusion's tipping point the report shows."""
    _update_entry(analysis, term=term, null_value=null_value)


def list_report_analyses() -> list[AnalysisToReport]:
    """Return the analyses that the report holds, with any output that is cached for the selected result."""
    workspace = get_workspace()

    def get_cached_value(key: Hashable) -> Any:
        cache_entry = workspace.get_summary(key)
        return cache_entry.value if cache_entry else None

    return [
        AnalysisToReport(
            entry.analysis,
            entry.sensitivity,
            entry.term,
            entry.null_value,
            get_cached_value(_build_pooling_key(entry.analysis)),
            get_cached_value(_build_sensitivity_key(entry)),
        )
        for entry in workspace.analyses
        if entry.is_in_report
    ]


def render_analysis_list() -> None:
    """Render a checkbox for each analysis, which includes it in the report."""
    for entry in get_workspace().analyses:
        render_bound_widget(
            st.checkbox,
            _format_entry(entry),
            key=f"report.analysis.{entry.analysis!r}",
            value=entry.is_in_report,
            on_change=partial(_set_inclusion, entry.analysis),
        )


def _list_compatible_results(analyses: list[Analysis]) -> list[Imputation]:
    """Return the imputations that earlier jobs made from the selected result for `analyses`."""
    workspace = get_workspace()
    cache_entries = [workspace.get_summary(_build_pooling_key(analysis)) for analysis in analyses]
    return [
        entry.value.compatible_result
        for entry in cache_entries
        if entry and entry.cache_key == workspace.table_version and entry.value.compatible_result
    ]


def _format_entry(entry: AnalysisEntry) -> str:
    details = [entry.specification]
    if entry.sensitivity:
        details.append(f"with the tipping point for {entry.sensitivity.column}")
    return f"{escape_markdown(entry.title)} :gray[{escape_markdown(', '.join(filter(None, details)))}]"


def _set_inclusion(analysis: Analysis, is_in_report: bool) -> None:
    _update_entry(analysis, is_in_report=is_in_report)


def _update_entry(analysis: Analysis, **changes: Any) -> None:
    workspace = get_workspace()
    workspace.analyses = workspace.analyses.update_entry(analysis, **changes)


def _build_pooling_key(analysis: Analysis) -> Hashable:
    workspace = get_workspace()
    results_key = compute_results_key(workspace.labelled_results)
    return "pooled_comparison", analysis, workspace.selected_key, results_key


def _build_sensitivity_key(entry: AnalysisEntry) -> Hashable:
    return "sensitivity", entry.analysis, get_workspace().selected_key, entry.sensitivity
