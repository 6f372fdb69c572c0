"""The Learn page: lessons and a sandbox, on data whose true values are known."""

from pathlib import Path

import streamlit as st

from imputers.lessons.course import LESSONS_BY_NAME
from pages.components.navigation import stop_page
from pages.sections import learn
from pages.sections.learn.contents import render_contents
from pages.sections.learn.exercise import EXERCISE_PARAMETER, render_exercise_screen
from pages.sections.learn.lesson import render_lesson
from pages.sections.learn.sandbox import render_sandbox
from pages.sections.learn.url_state import CONTENTS_SCREEN, SANDBOX_SCREEN, ScreenState

st.html(Path(learn.__file__).with_name("style.css"))
if exercise_code := st.query_params.get(EXERCISE_PARAMETER):
    render_exercise_screen(exercise_code)
    stop_page()
screen = ScreenState([CONTENTS_SCREEN, SANDBOX_SCREEN, *LESSONS_BY_NAME])
with st.container(key="learn", gap="small" if screen.name == CONTENTS_SCREEN else "xsmall"):
    if screen.name == CONTENTS_SCREEN:
        render_contents(screen)
    elif screen.name == SANDBOX_SCREEN:
        render_sandbox(screen)
    else:
        render_lesson(screen, LESSONS_BY_NAME[screen.name])
