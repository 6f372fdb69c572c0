"""The toolbar above every screen: its position in the course, navigation, a new sample, and its link."""

from typing import Any

import streamlit as st

from gaplens.server.http.middleware import get_base_path
from imputers.lessons.course import LESSONS, TALK_STEPS
from pages.sections.learn.shortcuts import SHORTCUT_SCRIPT_URL
from pages.sections.learn.url_state import CONTENTS_SCREEN, SANDBOX_SCREEN, ScreenState, open_screen

SCREEN_SEQUENCES = (
    [step.name for step in TALK_STEPS],
    [*(lesson.name for lesson in LESSONS), SANDBOX_SCREEN],
)
SCREEN_TITLES = {
    **{
        step.name: f"Why mean imputation misleads · {number} of {len(TALK_STEPS)}"
        for number, step in enumerate(TALK_STEPS, start=1)
    },
    **{lesson.name: f"Lesson {number} · {lesson.title}" for number, lesson in enumerate(LESSONS, start=1)},
    SANDBOX_SCREEN: "Sandbox",
}
DEFAULT_LINK_NOTE = "It opens the same figure for anyone who can reach this server."


def render_toolbar(screen: ScreenState) -> Any:
    """Return the container for the link, whose URL is known only after the controls are rendered."""
    sequence = next(names for names in SCREEN_SEQUENCES if screen.name in names)
    previous_screen, _, next_screen = [CONTENTS_SCREEN, *sequence, CONTENTS_SCREEN][
        sequence.index(screen.name) :
    ][:3]
    with st.container(horizontal=True, vertical_alignment="center", key="learn-bar"):
        st.button(
            "All lessons",
            icon=":material/apps:",
            type="tertiary",
            on_click=open_screen,
            args=(CONTENTS_SCREEN,),
        )
        st.markdown(f"**{SCREEN_TITLES[screen.name]}**", width="stretch")
        st.button("New sample", icon=":material/casino:", on_click=screen.increment_seed)
        link_area = st.popover("Link", icon=":material/link:")
        st.button("Back", key="learn.back", on_click=open_screen, args=(previous_screen,))
        st.button(
            "Finish" if next_screen == CONTENTS_SCREEN else "Next",
            key="learn.next",
            type="primary",
            on_click=open_screen,
            args=(next_screen,),
        )
    # The Content-Security-Policy forbids inline scripts. A browser runs a module once per page load.
    with st.container(key="learn-script"):
        st.html(
            f'<script type="module" src="{get_base_path()}{SHORTCUT_SCRIPT_URL}"></script>',
            unsafe_allow_javascript=True,
        )
    return link_area


def render_link(link_area: Any, url: str, note: str = DEFAULT_LINK_NOTE) -> None:
    link_area.code(url, language=None, wrap_lines=True)
    link_area.caption(f"The link holds the settings and the seed, and no data. {note}")
