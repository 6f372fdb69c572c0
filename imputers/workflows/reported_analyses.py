"""Computes the analyses of a report, each with its tipping point."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, cast

from imputers.analysis.pooled_comparison import PooledComparison, compare_pooled_results
from imputers.analysis.sensitivity import Sensitivity
from imputers.errors import GaplensError
from imputers.events import Progress
from imputers.models.pooling import Analysis, PoolingError
from imputers.reporting.manuscript import Manuscript, build_manuscript
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import ReportedAnalysis
from imputers.result import Imputation
from imputers.workflows.analysis_run import SensitivityRequest, pool_analysis, run_sensitivity


@dataclass(frozen=True, eq=False)
class AnalysisToReport:
    """An analysis to include in a report. The outputs that are None are computed."""

    analysis: Analysis
    sensitivity_request: SensitivityRequest | None = None
    term: str | None = None
    """The term whose tipping point is shown. None selects the most relevant one."""
    null_value: float | None = None
    pooled_comparison: PooledComparison | None = None
    sensitivity: Sensitivity | None = None


def compute_reported_analyses(
    requests: Iterable[AnalysisToReport], results: Mapping[str, Imputation], selected_label: str
) -> tuple[list[ReportedAnalysis], list[str]]:
    """Return the analyses of `results[selected_label]`, and the reason for each part that failed."""
    analyses, failures = [], []
    for request in requests:
        analysis, pooled_comparison, curve = request.analysis, request.pooled_comparison, None
        try:
            pooled_comparison = pooled_comparison or compare_pooled_results(analysis, results, selected_label)
            if shift := request.sensitivity_request:
                sensitivity = request.sensitivity or run_sensitivity(results[selected_label], analysis, shift)
                has_term = request.term in pooled_comparison.pooled.table.index
                term = (
                    request.term
                    if request.term and has_term
                    else pooled_comparison.rank_terms(shift.column)[0]
                )
                curve = sensitivity.curve(term, request.null_value)
        except GaplensError as error:
            subject = "The tipping point of" if pooled_comparison else "The analysis"
            failures.append(f"{subject} {format_specification(analysis)}: {error}")
        if pooled_comparison:
            analyses.append(ReportedAnalysis(pooled_comparison, curve))
    return analyses, failures


def render_analyses_document[T](
    render: Callable[[Manuscript], T],
    methods: MethodsParagraph,
    requests: Iterable[AnalysisToReport],
    results: Mapping[str, Imputation],
    selected_label: str,
    **parts: Any,
) -> T:
    """Render the manuscript of the requested analyses. `parts` are keywords of `build_manuscript`."""
    analyses, failures = compute_reported_analyses(requests, results, selected_label)
    if failures:
        raise PoolingError(f"{failures[0]} To write the document without it, untick it in the list.")
    return render(build_manuscript(methods, analyses, **parts))


def compute_other_analyses(
    analyses: Iterable[Analysis], result: Imputation, progress: Progress | None = None
) -> list[ReportedAnalysis]:
    """Pool each of `analyses` on `result`, which was imputed for another analysis."""
    label = result.recipe.method
    return [
        ReportedAnalysis(pool_analysis(analysis, {label: result}, label, progress)) for analysis in analyses
    ]


def format_specification(analysis: Analysis) -> str:
    """List the required fields of `analysis` by value, and the other non-default fields by name and value."""
    parts = []
    for field in sorted(fields(cast(Any, analysis)), key=lambda field: field.default is not MISSING):
        value = getattr(analysis, field.name)
        text = ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        if field.default is MISSING:
            parts.append(text)
        elif value != field.default:
            parts.append(f"{field.name}: {text}")
    return "; ".join(parts)
