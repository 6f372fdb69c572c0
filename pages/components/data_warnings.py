"""Warnings about the table that several pages show."""

import pandas as pd
import streamlit as st

from imputers.data.table import Table
from imputers.diagnostics.blind_spots import blind_spots
from imputers.events.structure import AbsentRowsIgnored
from imputers.formatting import format_count, format_names
from imputers.profiling.column_profile import Profile
from imputers.questions import QuestionType
from imputers.result import Imputation
from pages.components.job_progress import compute_in_worker, submit_imputation
from pages.components.markdown import escape_markdown, format_bullet_list
from pages.components.navigation import render_page_link
from pages.components.questions import get_open_questions
from pages.components.widget_state import get_workspace

MAX_LISTED_BLIND_SPOTS = 6
_QUESTION_WARNINGS = {
    QuestionType.DISGUISED_MISSING: (
        "Some values in {columns} may be disguised missing values, such as a 0 for 'not measured'. Until you "
        "decide, they count as observed and are not imputed.",
        "Decide on the Upload page",
    ),
    QuestionType.STRUCTURE: (
        "{columns} may be part of the study design. Until you decide, estimates and standard errors ignore "
        "that part.",
        "Decide on the Upload page",
    ),
    QuestionType.NOT_APPLICABLE: (
        "Empty cells of {columns} may be missing values, or may not apply, as when a survey skips a "
        "question.",
        "Say where they apply, on the Upload page",
    ),
}


def render_question_warnings(table: Table, profile: Profile, *question_types: QuestionType) -> bool:
    """Warn of the open questions of `question_types`, and return whether there are any."""
    questions_by_type = get_open_questions(table, profile)
    open_types = [question_type for question_type in question_types if questions_by_type[question_type]]
    for question_type in open_types:
        message_template, link_text = _QUESTION_WARNINGS[question_type]
        column_names = [name for question in questions_by_type[question_type] for name in question.columns]
        message = message_template.format(columns=escape_markdown(format_names(column_names)))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(message, icon=":material/help:")
            render_page_link("upload", link_text, icon=":material/arrow_back:")
    return bool(open_types)


def render_absent_rows_offer(result: Imputation) -> None:
    """Offer to add the rows that a single imputed dataset leaves absent by default."""
    event = next((event for event in result.events if isinstance(event, AbsentRowsIgnored)), None)
    if event is None or not event.can_add_rows:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.warning(
            f"The result still lacks {format_count(event.row_count, 'row')} of missed visits or time steps.",
            icon=":material/help:",
        )
        st.button("Add and impute them", on_click=_add_absent_rows)


def _add_absent_rows() -> None:
    workspace = get_workspace()
    workspace.update_recipe(absent_rows="add")
    submit_imputation(workspace.selected_recipe, "Imputing missing values")


def render_blind_spot_warning(table: Table) -> None:
    """Warn of groups and periods in which a column has no observed value."""
    spots = compute_in_worker(
        "blind_spots", "Searching for groups with no observed value", blind_spots, table
    )
    if not spots:
        return
    column_names = escape_markdown(format_names(dict.fromkeys(spot.column for spot in spots), 3))
    title = f":orange[**Some groups or periods have no observed value**] of {column_names}"
    with st.expander(title, icon=":material/visibility_off:"):
        st.markdown(
            "Any method must extrapolate there from other groups or periods. Report results with and without "
            "these rows."
        )
        if len(spots) <= MAX_LISTED_BLIND_SPOTS:
            st.markdown(format_bullet_list(spots))
            return
        rows = [(spot.column, spot.format_location(), spot.missing_count) for spot in spots]
        st.dataframe(
            pd.DataFrame(rows, columns=["Column", "No observed value", "Missing values"]), hide_index=True
        )
