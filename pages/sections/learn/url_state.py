"""The current screen's settings: read from the URL, changed by its controls, and written back to the URL."""

from typing import Any
from urllib.parse import urlencode

import streamlit as st

from imputers.lessons import query_parameters
from imputers.lessons.base import Control, MultiChoice, Slider
from pages.components.widget_state import (
    get_widget_value,
    get_workspace,
    render_persistent_widget,
    set_widget_value,
)

CONTENTS_SCREEN = "contents"
SANDBOX_SCREEN = "sandbox"
DEFAULT_SEED = 1
MAX_SEGMENTED_OPTIONS = 4
_SCREEN_KEY = "learn.screen"
_SEED_KEY = "learn.seed"
_WRITTEN_QUERY_KEY = "learn.written_query"
_IS_DIRTY_KEY = "learn.is_dirty"


def open_screen(screen_name: str) -> None:
    """Switch to another screen, from a widget callback."""
    set_widget_value(_SCREEN_KEY, screen_name)
    _mark_dirty()


def _mark_dirty() -> None:
    st.session_state[_IS_DIRTY_KEY] = True


class ScreenState:
    """The name, seed and control values of the current screen, for one script run."""

    def __init__(self, screen_names: list[str]) -> None:
        query = st.query_params.to_dict()
        is_new_url = "lesson" in query and query != get_workspace().page_state.get(_WRITTEN_QUERY_KEY)
        # Directly after an interaction the URL still has the old values, which must not undo it.
        self._incoming_query = query if is_new_url and not st.session_state.get(_IS_DIRTY_KEY) else None
        self._shared_settings: dict[str, Any] = {}
        self._invalid_parameters: list[str] = []
        if self._incoming_query is not None:
            screen_name = query["lesson"] if query["lesson"] in screen_names else None
            self._apply_parameter(_SCREEN_KEY, "lesson", screen_name, CONTENTS_SCREEN)
            self._apply_parameter(_SEED_KEY, "seed", query_parameters.parse_seed(query), DEFAULT_SEED)
        self.name: str = get_widget_value(_SCREEN_KEY, CONTENTS_SCREEN)
        self.seed: int = get_widget_value(_SEED_KEY, DEFAULT_SEED)

    def _apply_parameter(self, widget_key: str, parameter_name: str, value: Any, default: Any) -> None:
        if value is None:
            self._invalid_parameters.append(parameter_name)
            value = default
        set_widget_value(widget_key, list(value) if isinstance(value, tuple) else value)

    def render_control(
        self, control: Control, *, key_scope: str = "", is_private: bool = False, **options: Any
    ) -> Any:
        """Render a control and return its value. A private one names the user's data, so URLs omit it."""
        key = f"learn.{self.name}.{key_scope}.{control.name}"
        if self._incoming_query is not None and not is_private:
            url_value = query_parameters.parse_setting(self._incoming_query, control)
            self._apply_parameter(key, control.name, url_value, control.default)
        value = _render_widget(control, key=key, on_change=_mark_dirty, **options)
        if not is_private:
            self._shared_settings[control.name] = value
        return value

    def exclude_from_url(self, control_name: str) -> None:
        """Omit an already rendered control from the URL."""
        del self._shared_settings[control_name]

    def increment_seed(self) -> None:
        set_widget_value(_SEED_KEY, (self.seed + 1) % (query_parameters.MAX_SEED + 1))
        _mark_dirty()

    def update_url(self) -> str:
        """Write the settings to the URL and return it. Call this after all controls are rendered."""
        settings = {} if self.name == CONTENTS_SCREEN else self._shared_settings | {"seed": self.seed}
        query = query_parameters.to_query(self.name, settings)
        if st.query_params.to_dict() != query:
            st.query_params.from_dict(query)
        # It outlives the session, so that a reload keeps the settings that the URL omits.
        get_workspace().page_state[_WRITTEN_QUERY_KEY] = query
        st.session_state[_IS_DIRTY_KEY] = False
        if self._invalid_parameters:
            st.toast(
                f"This link's {', '.join(self._invalid_parameters)} is not valid, so the default is shown."
            )
        return f"{st.context.url or ''}?{urlencode(query, safe=',')}"


def _render_widget(control: Control, *, use_selectbox: bool = False, **options: Any) -> Any:
    """Only a selectbox displays its options literally, so column names need `use_selectbox`."""
    if isinstance(control, Slider):
        return render_persistent_widget(
            st.slider,
            control.label,
            control.low,
            control.high,
            control.default,
            control.step,
            format="%d" + control.unit.replace("%", "%%"),
            help=control.help,
            **options,
        )
    choices = list(control.options)
    if isinstance(control, MultiChoice):
        options |= {"default": list(control.default), "max_selections": control.max_selections}
        return tuple(render_persistent_widget(st.multiselect, control.label, choices, **options))
    options |= {"format_func": control.options.get, "help": control.help}
    if use_selectbox or len(choices) > MAX_SEGMENTED_OPTIONS:
        return render_persistent_widget(
            st.selectbox, control.label, choices, index=choices.index(control.default), **options
        )
    return render_persistent_widget(
        st.segmented_control, control.label, choices, default=control.default, required=True, **options
    )
