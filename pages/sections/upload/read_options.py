"""The detected file format, and a form to override it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from imputers.data.design_summary import describe_design
from imputers.data.table import Table
from imputers.profiling.column_profile import Profile
from imputers.recipe import ReadOptions
from imputers.samples import SAMPLES
from imputers.workflows.loading import reread_with_options
from pages.components.cached_summaries import count_absent_rows
from pages.components.job_progress import READ_JOB_NAME, submit_update_job
from pages.components.markdown import escape_markdown, render_events
from pages.components.widget_state import get_workspace
from pages.sections.upload.declarations import build_versioned_key

SEPARATOR_LABELS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
DECIMAL_MARK_LABELS = {".": "point (1.5)", ",": "comma (1,5)"}
DATE_ORDER_LABELS = {"day-first": "day first (31/12/2025)", "month-first": "month first (12/31/2025)"}
EMPTY_ROW_LABELS = {"keep": "are rows of missing values", "skip": "are skipped"}
ENCODING_LABELS = {
    name: name
    for name in ("utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "latin-1", "shift_jis", "gb18030")
}


def render_read_summary(table: Table, profile: Profile) -> None:
    source = table.source
    with st.container(horizontal=True, vertical_alignment="center"):
        format_description = escape_markdown(_describe_format(table))
        design = get_workspace().get_or_compute("design", lambda: describe_design(table))
        lines = [escape_markdown(profile.headline), f":gray[Read as {format_description}]"]
        if design:
            lines.insert(1, f":blue-badge[Design] {escape_markdown(design)}")
        st.markdown("  \n".join(lines), width="stretch")
        with st.popover("Change how it is read", icon=":material/tune:"):
            st.caption("If this changes the columns, the table is opened afresh. You can undo that.")
            new_options = render_read_options_form("options", source.options, source.understood.sheets)
            if new_options is not None:
                _reread_table(table, new_options)
                st.rerun()
    # Unparsed cells and ambiguous dates are shown as questions instead.
    metadata = table.parse_metadata
    questioned_columns = set(table.schema.get_names([*metadata.unparsed_cells, *metadata.ambiguous_dates]))
    detection_event_ids = {
        id(event)
        for findings in table.detection.findings.values()
        for event in findings.events
        if event.column
    }
    render_events(
        event
        for event in table.events
        if event.column not in questioned_columns and id(event) not in detection_event_ids
    )
    for sample in SAMPLES.values():
        if source.name == sample.path.name and source.digest == sample.digest:
            st.caption(escape_markdown(f"Source: {sample.credit}"))
    if profile.remark and not profile.suspects and not count_absent_rows(table):
        st.info(profile.remark, icon=":material/info:")


def _describe_format(table: Table) -> str:
    detected = table.source.understood
    descriptions = [
        detected.format,
        detected.sheet and f"sheet {detected.sheet}",
        detected.encoding,
        detected.separator and f"{SEPARATOR_LABELS.get(detected.separator, detected.separator)}-separated",
        detected.decimal == "," and "decimal comma",
        detected.header_row == 0 and "no header",
        (detected.header_row or 0) > 1 and f"column names in row {detected.header_row}",
    ]
    return " · ".join(map(str, filter(None, descriptions)))


def _reread_table(table: Table, options: ReadOptions) -> None:
    workspace = get_workspace()

    def store_table(new_table: Table) -> None:
        if new_table.schema.names == table.schema.names:
            if new_table.source.understood.sheet != table.source.understood.sheet:
                workspace.save_checkpoint()
            workspace.replace_table(new_table)
        else:
            workspace.load_table(new_table)

    submit_update_job(
        READ_JOB_NAME, "Reading the file again", partial(reread_with_options, table, options), store_table
    )


def render_read_options_form(
    key: str, options: ReadOptions, sheet_names: Sequence[str] = ()
) -> ReadOptions | None:
    """Return the new options in the script run in which the form is submitted, and None otherwise."""
    with st.form(build_versioned_key(key), border=False, width=480):
        sheet = options.sheet
        if sheet_names:
            sheet = _render_option(st, "Sheet", sheet, {name: name for name in sheet_names})
        left, right = st.columns(2)
        new_options = ReadOptions(
            sheet=sheet,
            separator=_render_option(left, "Separator", options.separator, SEPARATOR_LABELS),
            decimal=_render_option(right, "Decimal mark", options.decimal, DECIMAL_MARK_LABELS),
            dates=_render_option(left, "Dates", options.dates, DATE_ORDER_LABELS),
            encoding=_render_option(right, "Text encoding", options.encoding, ENCODING_LABELS),
            empty_rows=_render_option(left, "Empty rows", options.empty_rows, EMPTY_ROW_LABELS),
            header_row=right.number_input(
                "Header row (0: none)", 0, value=options.header_row, placeholder="Automatic"
            ),
        )
        return new_options if st.form_submit_button("Read again", type="primary") else None


def _render_option(container: Any, label: str, value: str | None, choice_labels: Mapping[str, str]) -> Any:
    choices = list(choice_labels)
    if value and value not in choices:
        choices.append(value)
    return container.selectbox(
        label,
        choices,
        index=choices.index(value) if value else None,
        format_func=lambda choice: choice_labels.get(choice, choice),
        placeholder="Automatic",
    )
