"""A lesson's screen: the question, the controls, the figure and the conclusion."""

from functools import partial

import streamlit as st

from imputers.lessons.base import Lesson, Slider
from pages.sections.learn.figure_runner import render_scene, render_simulation
from pages.sections.learn.toolbar import render_link, render_toolbar
from pages.sections.learn.url_state import MAX_SEGMENTED_OPTIONS, ScreenState

CONTROL_WIDTH_PIXELS = 380


def render_lesson(screen: ScreenState, lesson: Lesson) -> None:
    link_area = render_toolbar(screen)
    st.title(lesson.question)
    st.container(key="learn-setting").markdown(lesson.data_description)
    settings = {"seed": screen.seed}
    with st.container(horizontal=True, gap="large", key="learn-controls"):
        for control in lesson.controls:
            has_fixed_width = isinstance(control, Slider) or len(control.values) > MAX_SEGMENTED_OPTIONS
            settings[control.name] = screen.render_control(
                control, width=CONTROL_WIDTH_PIXELS if has_fixed_width else "content"
            )
    render_link(link_area, screen.update_url())
    if lesson.repeats:
        cache_key = (lesson.name, *settings.values())
        render_simulation(cache_key, lesson.repeats, settings, partial(lesson.build_scene, **settings))
    else:
        render_scene(lesson.build_scene(**settings))
