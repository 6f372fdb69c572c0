"""Imputing another file with the models that were fitted on the current one."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import PurePath

import streamlit as st

from imputers.formatting import format_count
from imputers.questions import Answer, Question
from imputers.result import Imputation
from imputers.workflows.export import ImputedFile, build_output_name, impute_new_file, take_first_dataset
from pages.components.forms import render_file_uploader
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown, render_events
from pages.components.questions import render_question_list
from pages.components.widget_state import get_workspace
from pages.sections.export.data_download import ExportOptions, render_data_button
from pages.sections.export.summary import format_cell_counts

_STATE_KEY = "export.later_file"


@dataclass(frozen=True, eq=False)
class LaterFile:
    name: str
    content: bytes
    digest: str
    answers: tuple[Answer, ...] = ()
    answered_identifiers: tuple[str, ...] = ()


def render_later_file(result: Imputation, options: ExportOptions) -> None:
    workspace = get_workspace()
    label = "Impute another file the same way. It needs the same columns, and no model is fitted on it."
    if uploaded_file := render_file_uploader(label, "export.file"):
        name, content = uploaded_file
        workspace.page_state[_STATE_KEY] = LaterFile(name, content, hashlib.sha256(content).hexdigest())
    later_file: LaterFile | None = workspace.page_state.get(_STATE_KEY)
    if later_file is None:
        return
    imputed_file = compute_in_worker(
        ("later_file", workspace.selected_key, later_file.name, later_file.digest, later_file.answers),
        f"Imputing {later_file.name}",
        impute_new_file,
        result,
        later_file.content,
        later_file.name,
        later_file.answers,
    )
    if imputed_file:
        _render_imputed_file(later_file, imputed_file, options)
    with st.container(horizontal=True):
        if later_file.answered_identifiers:
            st.button("Undo my answers", type="tertiary", on_click=_clear_answers)
        st.button(
            "Close this file", type="tertiary", on_click=workspace.page_state.pop, args=(_STATE_KEY, None)
        )


def _render_imputed_file(later_file: LaterFile, imputed_file: ImputedFile, options: ExportOptions) -> None:
    result = imputed_file.result
    summary = format_cell_counts(imputed_file.counts)
    if result.added_rows is not None:
        summary += f" Added and imputed: {format_count(int(result.added_rows.sum()), 'absent row')}."
    st.markdown(f"**{escape_markdown(later_file.name)}**: {summary}")
    questions = [
        question
        for question in imputed_file.questions
        if question.identifier not in later_file.answered_identifiers
    ]
    if questions:
        with st.container(border=True, gap="xsmall"):
            st.markdown(
                f":orange[:material/help:] **{format_count(len(questions), 'question')} about this file**"
            )
            render_question_list(questions, _answer_question, key="export.questions")
    suffix = PurePath(options.output_name).suffix
    with st.container(horizontal=True):
        output_name = build_output_name(later_file.name, suffix)
        render_data_button("Download the other file", output_name, take_first_dataset(result), options)
        if result.m > 1:
            output_name = build_output_name(later_file.name, suffix, "imputed-datasets")
            render_data_button("Download all its imputed datasets", output_name, result, options)
    st.caption("The format and the missing indicators are as selected above.")
    with st.expander("Events"):
        render_events(result.events, "Nothing to report.")


def _answer_question(question: Question, answer: Answer) -> None:
    page_state = get_workspace().page_state
    if later_file := page_state.get(_STATE_KEY):
        page_state[_STATE_KEY] = replace(
            later_file,
            answers=(*later_file.answers, answer) if answer.edits else later_file.answers,
            answered_identifiers=(*later_file.answered_identifiers, question.identifier),
        )


def _clear_answers() -> None:
    page_state = get_workspace().page_state
    if later_file := page_state.get(_STATE_KEY):
        page_state[_STATE_KEY] = replace(later_file, answers=(), answered_identifiers=())
