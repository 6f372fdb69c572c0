"""What was detected in the table and acted on, with a button that undoes or restores each finding."""

from collections.abc import Iterable, Sequence

import streamlit as st

from imputers.data.table import Table
from imputers.formatting import format_count, format_list
from imputers.schema import UNDECLARED, DetectionKind
from imputers.workflows.detected_findings import ColumnFinding, list_findings
from pages.components.markdown import escape_markdown, format_subtitle
from pages.components.widget_state import get_workspace
from pages.sections.upload.declarations import submit_changes

MAX_LISTED_FINDINGS = 40
KIND_LABELS = {
    DetectionKind.MISSING_CODES: "missing-value codes",
    DetectionKind.CENSORING: "censored values",
    DetectionKind.STRUCTURE: "the study design",
    DetectionKind.NOT_APPLICABLE: "cells that do not apply",
    DetectionKind.OUTLIERS: "outliers",
    DetectionKind.CONSTRAINTS: "constraints",
    DetectionKind.BOUNDS: "bounds",
}


def render_detection(table: Table) -> None:
    findings = get_workspace().get_or_compute("upload.findings", lambda: list_findings(table))
    if not findings:
        return
    kinds = list(dict.fromkeys(finding.kind for finding in findings))
    title = f"**Detected:** {format_list(KIND_LABELS[kind] for kind in kinds)}. Review or undo"
    with st.expander(title, icon=":material/auto_fix_high:"), st.container(gap="xsmall"):
        for kind in kinds:
            _render_kind(table, kind, [finding for finding in findings if finding.kind == kind])


def _render_kind(table: Table, kind: DetectionKind, findings: Sequence[ColumnFinding]) -> None:
    applied_names = [finding.column for finding in findings if finding.is_applied]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"##### {KIND_LABELS[kind].capitalize()}", width="stretch")
        if len(findings) > 1:
            names = applied_names or [finding.column for finding in findings]
            st.button(
                "Undo all" if applied_names else "Detect all again",
                key=f"upload.detection.{kind}.{bool(applied_names)}",
                type="tertiary",
                on_click=_set_detection,
                args=(table, kind, names, not applied_names),
            )
    for finding in findings[:MAX_LISTED_FINDINGS]:
        with st.container(horizontal=True, vertical_alignment="center"):
            description = finding.description if finding.is_applied else "Detection is turned off."
            st.markdown(
                f"**{escape_markdown(finding.column)}**{format_subtitle(description)}", width="stretch"
            )
            st.button(
                "Undo" if finding.is_applied else "Detect again",
                key=f"upload.detection.{kind}.{finding.is_applied}.{finding.column}",
                on_click=_set_detection,
                args=(table, kind, [finding.column], not finding.is_applied),
            )
    if len(findings) > MAX_LISTED_FINDINGS:
        st.caption(f"And {format_count(len(findings) - MAX_LISTED_FINDINGS, 'more column')}.")


def _set_detection(table: Table, kind: DetectionKind, column_names: Iterable[str], is_enabled: bool) -> None:
    declarations, edits = table.user_declarations, {}
    for name in column_names:
        other_kinds = [other for other in declarations.get(name, UNDECLARED).skip_detection if other != kind]
        edits[name] = {"skip_detection": other_kinds if is_enabled else [*other_kinds, kind]}
    submit_changes(edits)
