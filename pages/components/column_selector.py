"""A column selector that scales to very wide tables."""

from collections.abc import Sequence

import streamlit as st

from pages.components.widget_state import render_persistent_widget

MAX_COLUMN_OPTIONS = 1000


def render_column_selector(
    label: str,
    column_names: Sequence[str],
    *,
    key: str,
    index: int | None = 0,
    placeholder: str | None = None,
) -> str | None:
    """Render a persistent selectbox, with a search box if there are over MAX_COLUMN_OPTIONS columns."""
    if len(column_names) > MAX_COLUMN_OPTIONS:
        search_text = render_persistent_widget(
            st.text_input,
            f"{label}: search",
            key=f"{key}.search",
            placeholder=f"Type part of a name to search all {len(column_names):,}",
        ).casefold()
        column_names = [name for name in column_names if search_text in name.casefold()] or column_names
    options = list(column_names[:MAX_COLUMN_OPTIONS])
    return render_persistent_widget(
        st.selectbox, label, options, index=index, key=key, placeholder=placeholder
    )
