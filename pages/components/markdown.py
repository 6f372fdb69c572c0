"""Safe rendering of user-supplied text. Labels, captions, alerts, tabs and radio options are all Markdown."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd
import streamlit as st

from imputers.errors import GaplensError
from imputers.events import Event, Topic
from imputers.formatting import format_names

MAX_EVENT_LINES = 8
_ASCII_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit substitutes URLs, icons, emoji, arrows and dashes after it has removed the backslash escapes.
_SUBSTITUTION_BOUNDARY = re.compile(
    r"(?<=:)(?=[\w/+-])|(?<=www)(?=\.)|(?<=\w)(?=@)|(?<=[-<>~])(?=[->=])", re.IGNORECASE
)
_WORD_JOINER = "\u2060"
_WARNING_TOPICS = (Topic.CAUTION, Topic.LEFT_EMPTY, Topic.CONVERGENCE, Topic.FALLBACK)


def escape_markdown(text: object) -> str:
    """Return Markdown that displays `text` literally, on one line."""
    single_line = " ".join(str(text).split())
    return _ASCII_PUNCTUATION.sub(r"\\\g<0>", _SUBSTITUTION_BOUNDARY.sub(_WORD_JOINER, single_line))


def format_bullet_list(items: Iterable[object]) -> str:
    """Return a Markdown list of the escaped `items`."""
    return "\n".join(f"- {escape_markdown(item)}" for item in items)


def format_subtitle(text: str) -> str:
    """Return Markdown that appends the escaped `text` as a small grey line."""
    return f"  \n:small[:gray[{escape_markdown(text)}]]"


def render_error(error: GaplensError | str) -> None:
    st.error(escape_markdown(error), icon=":material/error:")


def render_warning(text: str) -> None:
    st.warning(escape_markdown(text), icon=":material/warning:")


@contextmanager
def catch_and_render_errors() -> Iterator[None]:
    """Render a GaplensError that the block raises, and continue with the rest of the page."""
    try:
        yield
    except GaplensError as error:
        render_error(error)


def render_events(events: Iterable[Event], empty_message: str = "") -> None:
    """Render events with warnings first: as lines, or as a table if there are over MAX_EVENT_LINES."""
    sorted_events = sorted(events, key=lambda event: event.topic not in _WARNING_TOPICS)
    if len(sorted_events) > MAX_EVENT_LINES:
        _render_event_table(sorted_events)
    elif sorted_events:
        lines = [f"{format_topic_badge(event.topic)} {escape_markdown(event)}" for event in sorted_events]
        st.markdown("  \n".join(lines))
    elif empty_message:
        st.caption(empty_message)


def _render_event_table(events: list[Event]) -> None:
    """Render one row per group of events that differ only in their column."""
    event_groups = defaultdict(list)
    for event in events:
        event_groups[event.topic, event.message].append(event)
    rows = []
    for (topic, message), group in event_groups.items():
        column_names = [event.column for event in group if event.column]
        cell_counts = [event.count for event in group if event.count is not None]
        columns_text = format_names(column_names, 4) if len(column_names) > 1 else "".join(column_names)
        rows.append((topic.capitalize(), columns_text, sum(cell_counts) if cell_counts else None, message))
    frame = pd.DataFrame(rows, columns=["Type", "Column", "Cells", "Event"]).astype({"Cells": "Int64"})
    st.dataframe(frame, hide_index=True, placeholder="", height=min(35 * len(rows) + 38, 353))


def format_topic_badge(topic: Topic) -> str:
    color = "orange" if topic in _WARNING_TOPICS else "gray"
    return f":{color}-badge[{topic.capitalize()}]"
