"""The contents of a document for a paper: Table 1, the pooled tables, and the methods paragraph."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

import pandas as pd

from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.trial import COMPLETE_CASE_LABEL, TrialAnalysis, format_effects
from imputers.data.table import Table
from imputers.formatting import format_list
from imputers.models.result_text import format_footnotes, format_tables
from imputers.reporting import baseline_table
from imputers.reporting.baseline_table import COMPLETENESS_CAPTION, IMPUTED_CAPTION, TableOne
from imputers.reporting.disclosure_control import is_small_count, suppress_trial
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import ReportedAnalysis, describe_analysis
from imputers.result import Imputation


@dataclass(frozen=True, eq=False)
class TableSection:
    tables: Mapping[str, pd.DataFrame]
    """Tables of text, by caption."""
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Manuscript:
    title: str
    methods: MethodsParagraph
    sections: Sequence[TableSection]
    analyses: Sequence[ReportedAnalysis]
    trial: TrialAnalysis | None


def build_manuscript(
    methods: MethodsParagraph,
    analyses: Sequence[ReportedAnalysis] = (),
    *,
    table_one: TableOne | None = None,
    trial: TrialAnalysis | None = None,
    suppress: bool = True,
) -> Manuscript:
    """Collect the parts that are given. The analyses are appended to a copy of `methods`."""
    methods = deepcopy(methods)
    sections = [TableSection(table_one.tables, table_one.notes)] if table_one else []
    if table_one and COMPLETENESS_CAPTION in table_one.tables:
        methods.add_sentences("Complete and incomplete cases were compared by standardised differences.")
    if table_one and IMPUTED_CAPTION in table_one.tables:
        methods.add_sentences("The observed values were tabulated beside those of the imputed datasets.")
    if suppress:
        analyses = [reported.suppress_small_counts() for reported in analyses]
    for reported in analyses:
        describe_analysis(methods, reported.pooled_comparison, reported.sensitivity_curve)
        sections.append(_build_section(reported.pooled_comparison))
    if trial and suppress:
        trial = suppress_trial(trial)
    if trial:
        notes = _describe_completers(trial, suppress)
        sections.append(TableSection({trial.caption: format_effects(trial.effects)}, notes))
    titles = [reported.pooled_comparison.pooled.title for reported in analyses]
    titles += [trial.title] if trial else []
    title = "; ".join(dict.fromkeys(titles)) or "Missing values and their imputation"
    return Manuscript(title=title, methods=methods, sections=sections, analyses=analyses, trial=trial)


def build_trial_manuscript(table: Table, trial: TrialAnalysis, *, suppress: bool = True) -> Manuscript:
    """Collect the document of a trial alone, with Table 1 by arm."""
    baseline = baseline_table.table_one(table, by=trial.arm, suppress=suppress)
    methods = MethodsParagraph(Imputation.from_table(table))
    return build_manuscript(methods, table_one=baseline, trial=trial, suppress=suppress)


def _describe_completers(trial: TrialAnalysis, suppress: bool) -> list[str]:
    """Count the complete cases of each arm, unless a count or its complement is small."""
    counts = trial.subject_counts
    if counts.empty or COMPLETE_CASE_LABEL not in counts:
        return []
    completers, subjects = counts[COMPLETE_CASE_LABEL], counts.iloc[:, -1]
    if suppress and is_small_count([completers, subjects - completers]).any():
        return []
    phrases = (f"{completers[arm]:,.0f} of {subjects[arm]:,.0f} in {arm}" for arm in counts.index)
    return [f"Complete cases: {format_list(phrases)}."]


def _build_section(pooled_comparison: PooledComparison) -> TableSection:
    pooled = pooled_comparison.pooled
    warning_messages = (warning.message for warning in pooled_comparison.warnings)
    cautions = list(dict.fromkeys([*pooled.cautions, *warning_messages]))
    return TableSection(format_tables(pooled), format_footnotes(pooled), cautions)
