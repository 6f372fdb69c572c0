"""A summary of the result before export: what was imputed, what was not, and a preview."""

from collections import Counter

import numpy as np
import streamlit as st

from imputers.events import Topic
from imputers.formatting import format_count, format_list
from imputers.questions import QuestionType
from imputers.result import Imputation
from imputers.workflows.export import (
    CellCounts,
    ExportSummary,
    build_origin_preview,
    build_preview,
    summarize_export,
)
from pages.components.cached_summaries import compute_profile
from pages.components.data_warnings import (
    render_absent_rows_offer,
    render_blind_spot_warning,
    render_question_warnings,
)
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown, format_topic_badge, render_events
from pages.components.result_selector import compute_result_key, render_result_selector
from pages.components.widget_state import get_workspace, render_persistent_widget
from viz import theme

type Metric = tuple[str, int, str]
"""A title, a count and a tooltip."""

REPORTED_TOPICS = (
    Topic.LEFT_EMPTY,
    Topic.RESHAPED,
    Topic.CAUTION,
    Topic.CONVERGENCE,
    Topic.FALLBACK,
    Topic.ADJUSTED,
)
IMPUTED_CELL_STYLE = f"background-color: {theme.with_opacity(theme.MISSING, 0.25)}"


def render_export_summary(result: Imputation) -> ExportSummary | None:
    """Return the summary, or None while a worker computes it."""
    workspace = get_workspace()
    summary = compute_in_worker(
        ("export_summary", compute_result_key(result)), "Checking the result", summarize_export, result
    )
    if summary is None:
        return None
    table, entries = result.table, workspace.current_results
    description = next(
        (entry.description for entry in entries if entry.result is result), workspace.selected_label
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.markdown(
            f"**{escape_markdown(table.source.name)}**, imputed by **{escape_markdown(description)}**: "
            f"{format_count(result.m, 'imputed dataset')} of "
            f"{format_count(result.missing_index.row_count, 'row')}.",
            width="stretch",
        )
        render_result_selector("Result to export", entries)
    _render_metrics(summary)
    render_absent_rows_offer(result)
    # A user who came directly to this page has not seen these warnings.
    if profile := compute_profile(table):
        render_question_warnings(table, profile, QuestionType.DISGUISED_MISSING, QuestionType.NOT_APPLICABLE)
    return summary


def render_export_details(result: Imputation) -> None:
    """Render the warnings, events and preview, each as a line that expands."""
    with st.container(gap="xsmall"):
        if events := result.get_events(*REPORTED_TOPICS):
            topic_counts = Counter(event.topic for event in events)
            badges = " ".join(
                f"{format_topic_badge(topic)} {count:,} &ensp;" for topic, count in topic_counts.items()
            )
            with st.expander(f"What to know about this result &ensp; {badges}", icon=":material/info:"):
                render_events(events)
        render_blind_spot_warning(result.table)
        preview_area = st.expander(
            "Preview the first rows", icon=":material/table:", key="export.preview", on_change="rerun"
        )
        if preview_area.open:
            with preview_area:
                _render_preview(result)


def format_cell_counts(counts: CellCounts) -> str:
    outcomes = [f"{count:,} {title.lower()}" for title, count, _ in _list_outcomes(counts)]
    return f"{format_count(counts.missing, 'missing value')}, of which {format_list(outcomes)}."


def _list_outcomes(counts: CellCounts) -> list[Metric]:
    """Return the outcomes of the missing values, whose counts add up to `counts.missing`."""
    optional_outcomes = [
        ("Deduced", counts.deduced, "Determined by a rule or a formula, with no model."),
        ("Not applicable", counts.not_applicable, "By a condition that holds once other values are imputed."),
        ("Dropped", counts.dropped, "In the rows or columns that the export does not have."),
    ]
    return [
        ("Imputed", counts.imputed, "In each imputed dataset. Observed values are never changed."),
        *(outcome for outcome in optional_outcomes if outcome[1]),
        ("Still missing", counts.remaining, "Cells that stay empty. The reasons are listed below."),
    ]


def _render_metrics(summary: ExportSummary) -> None:
    counts = summary.counts
    shape_changes = [
        ("Rows added", summary.added_row_count, "Missed visits or time steps, whose values are imputed too."),
        ("Imputed in them", summary.added_value_count, "The imputed values in the added rows."),
        ("Rows dropped", summary.dropped_row_count, "Rows of your table that the export does not have."),
        ("Columns dropped", summary.dropped_column_count, "Columns that the export does not have."),
    ]
    metrics = [
        ("Missing values", counts.missing, "In your table. The counts of their outcomes add up to this."),
        *(_list_outcomes(counts) if counts.missing else ()),
        *(change for change in shape_changes if change[1]),
    ]
    for card, (title, count, tooltip) in zip(st.columns(len(metrics)), metrics, strict=True):
        card.metric(title, f"{count:,}", help=tooltip, border=True)


def _render_preview(result: Imputation) -> None:
    result_key = compute_result_key(result)
    preview = compute_in_worker(
        ("export_preview", result_key), "Reading the first rows", build_preview, result
    )
    if preview is None:
        return
    cell_text, imputed_mask = preview
    if render_persistent_widget(st.toggle, "Show the origin of each cell", key="export.origins"):
        frame = compute_in_worker(
            ("origin_preview", result_key), "Tracing the cells", build_origin_preview, result
        )
    else:
        frame = cell_text.mask(imputed_mask, cell_text + " *")
    if frame is not None:
        cell_styles = np.where(imputed_mask, IMPUTED_CELL_STYLE, "")
        st.dataframe(frame.style.apply(lambda _: cell_styles, axis=None), height=320)
        st.caption("Imputed values are shaded, starred and rounded here. The star is not exported.")
