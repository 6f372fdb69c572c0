"""Questions about the table that only the user can answer, grouped by type."""

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from imputers.data.table import Table
from imputers.formatting import format_count
from imputers.profiling.column_profile import Profile
from imputers.questions import Answer, Question, QuestionType
from pages.components.questions import get_open_questions, render_prompt, render_question_list
from pages.components.widget_state import get_workspace
from pages.sections.upload.declarations import submit_changes
from pages.sections.upload.rules import compute_rule_suggestions


@dataclass(frozen=True)
class QuestionGroup:
    title: str
    explanation: str = ""
    accept_all_label: str = ""


QUESTION_GROUPS = {
    QuestionType.DATE_ORDER: QuestionGroup("How are the dates written?"),
    QuestionType.DECIMAL_MARK: QuestionGroup("How are the numbers written?"),
    QuestionType.DISGUISED_MISSING: QuestionGroup(
        "Are these disguised missing values?",
        "They count as observed until you answer. You can undo an answer under Missing markers.",
        "Treat all as missing",
    ),
    QuestionType.CENSORING: QuestionGroup("Are some values censored?"),
    QuestionType.STRUCTURE: QuestionGroup("What is the study's design?"),
    QuestionType.OUTLIER: QuestionGroup("Are these values mistyped?"),
    QuestionType.NOT_APPLICABLE: QuestionGroup(
        "Do some columns apply only to some rows?",
        "Mark cells as not applicable only if no value could exist there. You can undo it, or set a value "
        "for them, under Rules.",
        "Mark all as not applicable",
    ),
    QuestionType.RULE: QuestionGroup("Can some missing values be deduced?"),
    QuestionType.COLUMN_KIND: QuestionGroup("What kind of column is it?"),
}
DEFAULT_GROUP = QuestionGroup("Please check")


def render_questions(table: Table, profile: Profile, *, include_rules: bool) -> None:
    """Render a section per type of question. Only the first is expanded, as it affects the rest."""
    questions_by_type = get_open_questions(table, profile)
    # These answers change which cells are missing, so the slow search for rules waits for them.
    is_missing_mask_final = not (
        questions_by_type[QuestionType.DISGUISED_MISSING] or questions_by_type[QuestionType.NOT_APPLICABLE]
    )
    question_area = st.container(key="questions")
    if not include_rules:
        questions_by_type[QuestionType.RULE] = []
    elif is_missing_mask_final and profile.missing_counts.any():
        questions_by_type = get_open_questions(table, profile, compute_rule_suggestions(table) or ())
    with question_area:
        for index, questions in enumerate(filter(None, questions_by_type.values())):
            _render_group(questions, is_expanded=index == 0)


def _render_group(questions: Sequence[Question], *, is_expanded: bool) -> None:
    group = QUESTION_GROUPS.get(questions[0].type, DEFAULT_GROUP)
    title = f"**{group.title}** {format_count(len(questions), 'question')}"
    with st.expander(title, expanded=is_expanded, icon=":material/help:"), st.container(gap="xsmall"):
        if group.explanation:
            button_area = render_prompt("", group.explanation)
            if len(questions) > 1:
                button_area.button(
                    group.accept_all_label, type="primary", on_click=_accept_all, args=(questions,)
                )
        render_question_list(questions, _submit_answer, key=f"upload.{questions[0].type}")


def _submit_answer(question: Question, answer: Answer) -> None:
    if answer.edits:
        submit_changes(answers=[answer])
    else:
        workspace = get_workspace()
        workspace.dismissed_questions = (*workspace.dismissed_questions, question.identifier)


def _accept_all(questions: Sequence[Question]) -> None:
    submit_changes(answers=[question.answers[0] for question in questions])
