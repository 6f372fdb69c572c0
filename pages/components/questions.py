"""The unanswered questions about the current table, and the widgets that answer questions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from imputers.data.table import Table
from imputers.profiling.column_profile import Profile
from imputers.profiling.question_detection import detect_questions
from imputers.questions import Answer, Question, QuestionType
from imputers.rules.suggestions import Suggestion
from pages.components.markdown import escape_markdown, format_subtitle
from pages.components.widget_state import get_workspace

type AnswerHandler = Callable[[Question, Answer], None]

QUESTIONS_PER_PAGE = 6


def get_open_questions(
    table: Table, profile: Profile, rule_suggestions: Sequence[Suggestion] = ()
) -> dict[QuestionType, list[Question]]:
    """Return the questions that are neither answered nor dismissed. Every type is a key."""
    workspace = get_workspace()
    questions = detect_questions(
        table,
        workspace.recipe.rules,
        dismissed=workspace.dismissed_questions,
        table_profile=profile,
        rule_suggestions=rule_suggestions,
    )
    return {
        question_type: [question for question in questions if question.type is question_type]
        for question_type in QuestionType
    }


def render_question_list(questions: Sequence[Question], on_answer: AnswerHandler, key: str) -> None:
    """Render paginated questions."""
    page_count = math.ceil(len(questions) / QUESTIONS_PER_PAGE)
    list_area = st.container(gap="xsmall")
    page_number = st.pagination(page_count, key=f"{key}.{page_count}") if page_count > 1 else 1
    with list_area:
        for question in questions[(page_number - 1) * QUESTIONS_PER_PAGE : page_number * QUESTIONS_PER_PAGE]:
            _render_question(question, on_answer, key)


def render_prompt(title_markdown: str, evidence: str) -> Any:
    """Render a question's text, and return the container for its buttons."""
    text_area, button_area = st.columns([3, 2], vertical_alignment="center")
    text_area.markdown(title_markdown + format_subtitle(evidence))
    return button_area.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center")


def _render_question(question: Question, on_answer: AnswerHandler, key: str) -> None:
    def render_button(answer: Answer, *, is_subtle: bool = False) -> None:
        st.button(
            escape_markdown(answer.label),
            key=f"{key}.{question.identifier}.{answer.identifier}",
            type="tertiary" if is_subtle else "secondary",
            on_click=on_answer,
            args=(question, answer),
        )

    *leading_answers, last_answer = (answer for answer in question.answers if not answer.is_partial)
    partial_answers = [answer for answer in question.answers if answer.is_partial]
    with render_prompt(f"**{escape_markdown(question.text)}**", question.evidence):
        for answer in leading_answers:
            render_button(answer)
        if partial_answers:
            with st.popover("Only some", type="tertiary"):
                for answer in partial_answers:
                    render_button(answer)
        # The last answer rejects the finding, except for dates, where both orders are equally likely.
        render_button(last_answer, is_subtle=question.type is not QuestionType.DATE_ORDER)
