"""The analyses that the user has run. They are specifications, so they apply to any selected result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

lazy from imputers.models.pooling import Analysis
lazy from imputers.workflows.analysis_run import SensitivityRequest
lazy from imputers.workflows.reported_analyses import format_specification

MAX_ANALYSES = 40


@dataclass(frozen=True)
class AnalysisEntry:
    analysis: Analysis
    title: str
    """Names the model and its outcome, but not the predictors."""
    sensitivity: SensitivityRequest | None = None
    term: str | None = None
    """The term whose tipping point is reported. None selects the most relevant one."""
    null_value: float | None = None
    is_in_report: bool = True
    is_draft: bool = True
    """False once the user has requested its tipping point, or has included or excluded it."""

    @property
    def specification(self) -> str:
        return format_specification(self.analysis)


def _get_subject(analysis: Analysis) -> tuple[type, str | None]:
    """Return the type of `analysis` and, for a regression, the left side of its formula."""
    regression = analysis.regression
    return type(analysis), regression.formula.partition("~")[0].strip() if regression else None


@dataclass(frozen=True)
class AnalysisList:
    entries: tuple[AnalysisEntry, ...] = ()

    def __iter__(self) -> Iterator[AnalysisEntry]:
        return iter(self.entries)

    def get_entry(self, analysis: Analysis) -> AnalysisEntry | None:
        return next((entry for entry in self.entries if entry.analysis == analysis), None)

    def add_analysis(self, analysis: Analysis, title: str) -> Self:
        """Make `analysis` the latest entry.

        A form runs a model after each edit, so a preceding draft of the same type and outcome leaves the
        report. It stays in the list.
        """
        if self.entries and self.entries[-1].analysis == analysis:
            return self
        new_entry = self.get_entry(analysis) or AnalysisEntry(analysis, title)
        if new_entry.is_draft:
            new_entry = replace(new_entry, is_in_report=True)
        entries = list(self.remove_analysis(analysis))
        if entries and entries[-1].is_draft and _get_subject(entries[-1].analysis) == _get_subject(analysis):
            entries[-1] = replace(entries[-1], is_in_report=False)
        if len(entries) >= MAX_ANALYSES and (
            excluded := [entry for entry in entries if not entry.is_in_report]
        ):
            entries.remove(excluded[0])
        return replace(self, entries=(*entries, new_entry))

    def update_entry(self, analysis: Analysis, **changes: Any) -> Self:
        """Apply a choice of the user to the entry of `analysis`."""
        entries = (
            replace(entry, is_draft=False, **changes) if entry.analysis == analysis else entry
            for entry in self.entries
        )
        return replace(self, entries=tuple(entries))

    def remove_analysis(self, analysis: Analysis) -> Self:
        return replace(self, entries=tuple(entry for entry in self.entries if entry.analysis != analysis))
