"""Collects the contents of a report. Unless rows are requested, nothing in it identifies a row."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import pandas as pd

from imputers.analysis import overlays
from imputers.analysis.comparison import Comparison
from imputers.analysis.comparison_text import format_extrapolation_caution
from imputers.analysis.convergence import convergence
from imputers.analysis.fairness import Fairness, fairness
from imputers.analysis.importance import Importance, importance
from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.privacy import MIN_CELL_COUNT, Privacy, privacy
from imputers.analysis.sensitivity import SensitivityCurve
from imputers.analysis.trial import TrialAnalysis
from imputers.data.table import Table, decode_column
from imputers.diagnostics.blind_spots import blind_spots
from imputers.diagnostics.dropout import run_dropout_tests
from imputers.diagnostics.little import LittleTest, try_little_test
from imputers.diagnostics.mean_differences import differences
from imputers.diagnostics.patterns import Missingness, missingness
from imputers.diagnostics.verdict import Verdict
from imputers.errors import InvalidParameterError
from imputers.events import Event, Progress, ignore_progress
from imputers.formatting import format_names
from imputers.reporting.disclosure_control import (
    suppress_correlation_overlay,
    suppress_small_groups,
    suppress_trial,
)
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import ReportedAnalysis, describe_analysis
from imputers.result import Imputation

MAX_PATTERNS = 12
MAX_DISTRIBUTIONS = 8
MAX_VARIANCES = 20
MAX_IMPUTED_CELLS = 2000
LIBRARIES = ("gaplens", "numpy", "scipy", "pandas", "pyarrow", "numba", "scikit-learn", "statsmodels")


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportData:
    result: Imputation
    created_at: datetime
    min_cell_count: int
    """Smaller counts are suppressed."""
    missingness: Missingness
    patterns: list[tuple[str, int]]
    """The missing columns and the row count of each of the most frequent patterns."""
    blind_spots: list[str]
    little: LittleTest | str
    """The test, or the reason why it could not be run."""
    differences: pd.DataFrame
    verdict: Verdict
    comparison: Comparison | None
    distributions: list[overlays.Distribution]
    variances: overlays.Variances
    correlations: overlays.Correlations
    importance: Importance | None
    fairness: Fairness | None
    privacy: Privacy
    convergence: str
    analyses: list[ReportedAnalysis]
    analysis_failures: list[str]
    trial: TrialAnalysis | None
    methods_paragraph: MethodsParagraph
    events: list[Event]
    versions: dict[str, str]
    imputed_cells: pd.DataFrame | None
    """The row, column and value of the first imputed cells, if rows were requested."""
    omissions: list[str]
    """The reason for each requested section that could not be computed."""


def build_report_data(
    result: Imputation,
    *,
    comparison: Comparison | None = None,
    pooled_comparison: PooledComparison | None = None,
    sensitivity_curve: SensitivityCurve | None = None,
    analyses: Sequence[ReportedAnalysis] = (),
    analysis_failures: Sequence[str] = (),
    trial: TrialAnalysis | None = None,
    little: LittleTest | None = None,
    group: str | None = None,
    target: str | None = None,
    include_rows: bool = False,
    progress: Progress | None = None,
) -> ReportData:
    """`group` adds fairness, and `target` adds importance. `include_rows` disables all suppression.

    `analyses` follow that of `pooled_comparison`.
    """
    table, results = result.table, {result.recipe.method: result}
    min_cell_count, progress = 0 if include_rows else MIN_CELL_COUNT, progress or ignore_progress
    progress(0.0, "Missing values")
    summary = missingness(table)
    little_outcome = little or try_little_test(table)
    little = little_outcome if isinstance(little_outcome, LittleTest) else None
    progress(0.3, "Mechanism")
    table_differences = differences(table)
    significant_differences = table_differences.clear
    spots = [spot for spot in blind_spots(table) if len(spot.row_indices) >= min_cell_count]

    progress(0.5, "Checks")
    group_fairness, column_importance, omissions = _run_audits(result, group, target)
    if group_fairness and not include_rows:
        group_fairness = suppress_small_groups(group_fairness)
    plotted_names = _get_plottable_columns(table, summary, min_cell_count)

    reported_analyses = list(analyses)
    if pooled_comparison:
        reported_analyses.insert(0, ReportedAnalysis(pooled_comparison, sensitivity_curve))
    correlations = overlays.correlations(table, results)
    if not include_rows:
        correlations = suppress_correlation_overlay(correlations, table)
        trial = suppress_trial(trial) if trial else None
        reported_analyses = [reported.suppress_small_counts() for reported in reported_analyses]

    paragraph = MethodsParagraph(result, missingness_summary=summary, little=little, comparison=comparison)
    paragraph.add_sentences(format_extrapolation_caution(table, spots))
    for reported in reported_analyses:
        describe_analysis(paragraph, reported.pooled_comparison, reported.sensitivity_curve)
    return ReportData(
        result=result,
        created_at=datetime.now(UTC),
        min_cell_count=min_cell_count,
        missingness=summary,
        patterns=_list_patterns(summary, min_cell_count),
        blind_spots=[str(spot if include_rows else spot.redact()) for spot in spots],
        little=little or str(little_outcome),
        differences=significant_differences[significant_differences["rows_with_gap"] >= min_cell_count],
        verdict=Verdict.from_tests(little, table_differences, run_dropout_tests(table)),
        comparison=comparison,
        distributions=[
            overlays.distribution(table, results, name, min_cell_count=min_cell_count)
            for name in plotted_names[:MAX_DISTRIBUTIONS]
        ],
        variances=overlays.variances(table, results, plotted_names[:MAX_VARIANCES]),
        correlations=correlations,
        importance=column_importance,
        fairness=group_fairness,
        privacy=privacy(table, result),
        convergence=convergence(result).verdict,
        analyses=reported_analyses,
        analysis_failures=list(analysis_failures),
        trial=trial,
        methods_paragraph=paragraph,
        events=[event if include_rows else event.redact() for event in result.events],
        versions={"Python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        imputed_cells=_list_imputed_cells(result) if include_rows else None,
        omissions=omissions,
    )


def _run_audits(
    result: Imputation, group: str | None, target: str | None
) -> tuple[Fairness | None, Importance | None, list[str]]:
    """Return the requested audits, and the reason for each one that failed."""
    group_fairness = column_importance = None
    omissions = []
    try:
        group_fairness = None if group is None else fairness(result, group)
    except InvalidParameterError as error:
        omissions.append(f"Fairness: {error}")
    try:
        column_importance = None if target is None else importance(result, target, result.recipe.seed)
    except InvalidParameterError as error:
        omissions.append(f"Importance: {error}")
    return group_fairness, column_importance, omissions


def _get_plottable_columns(table: Table, summary: Missingness, min_cell_count: int) -> list[str]:
    """Return the incomplete columns with enough missing and observed values to disclose no single one."""
    observed_counts = summary.row_count - summary.missing_counts - summary.not_applicable_counts
    # A density omits `min_cell_count` observed values in each tail, and needs as many between them.
    is_plottable = np.minimum(summary.missing_counts, observed_counts // 3) >= min_cell_count
    columns = table.get_incomplete_columns()
    return table.schema.get_names(columns[is_plottable[columns]])


def _list_patterns(summary: Missingness, min_cell_count: int) -> list[tuple[str, int]]:
    row_counts = [
        int(count) for count in summary.pattern_row_counts[:MAX_PATTERNS] if count >= min_cell_count
    ]
    # The count of all remaining rows follows from the total, so it must not be small either.
    if 0 < summary.row_count - sum(row_counts) < min_cell_count:
        row_counts = row_counts[:-1]
    return [
        (format_names((summary.column_names[column] for column in np.flatnonzero(pattern)), 6), row_count)
        for pattern, row_count in zip(summary.patterns, row_counts, strict=False)
    ]


def _list_imputed_cells(result: Imputation) -> pd.DataFrame:
    cell_indices = np.flatnonzero(~np.isnan(result.imputed_values[0]))[:MAX_IMPUTED_CELLS]
    columns, rows = np.divmod(result.missing_index.flat_indices[cell_indices], result.missing_index.row_count)
    values = [
        value
        for column in np.unique(columns).tolist()
        for value in decode_column(
            result.imputed_values[0, cell_indices[columns == column]], result.schema, column
        )
    ]
    source_rows = rows if result.source_rows is None else result.source_rows[rows]
    return pd.DataFrame(
        {
            "row": source_rows + 1,
            "column": result.schema.get_names(columns),
            "value": pd.Series(values, dtype=object),
        }
    )
