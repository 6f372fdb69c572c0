"""The table of contents: a prepared talk, the sandbox and the lessons."""

from itertools import batched

import streamlit as st

from imputers.lessons.course import LESSONS, TALK_STEPS
from imputers.lessons.sandbox import REPEAT_COUNT
from pages.sections.learn.url_state import SANDBOX_SCREEN, ScreenState, open_screen

LESSONS_PER_ROW = 3


def render_contents(screen: ScreenState) -> None:
    screen.update_url()
    st.title("Learn what missing data does")
    st.markdown(
        "Here the true values are known, so every method can be checked against them. Each screen fits a "
        "projector, and has a link to send to a class. Page Down and Page Up, or a presentation remote, "
        "change the screen."
    )
    talk_card, sandbox_card = (column.container(border=True, height="stretch") for column in st.columns(2))
    with talk_card:
        st.subheader("Why mean imputation misleads")
        step_titles = ", ".join(step.title.lower() for step in TALK_STEPS)
        st.markdown(f"A ten-minute talk in {len(TALK_STEPS)} screens: {step_titles}.")
        st.button(
            "Start the talk",
            type="primary",
            icon=":material/slideshow:",
            on_click=open_screen,
            args=(TALK_STEPS[0].name,),
        )
    with sandbox_card:
        st.subheader("Sandbox")
        st.markdown(
            f"Delete values from a complete table, impute them, and repeat {REPEAT_COUNT} times. Download "
            "the result as an exercise."
        )
        st.button("Open the sandbox", icon=":material/science:", on_click=open_screen, args=(SANDBOX_SCREEN,))
    st.subheader("Lessons")
    with st.container(key="learn-lessons"):
        for row in batched(enumerate(LESSONS, start=1), LESSONS_PER_ROW, strict=False):
            for container, (number, lesson) in zip(st.columns(LESSONS_PER_ROW), row, strict=False):
                label = f"**{number} · {lesson.title}**  \n{lesson.question}"
                container.button(label, width="stretch", on_click=open_screen, args=(lesson.name,))
