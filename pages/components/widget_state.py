"""Access to the tab's workspace, and widgets whose values persist in it."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

import streamlit as st

from gaplens.server.http.middleware import get_owner_id, is_local_request
from gaplens.server.lifecycle import registry
from gaplens.server.streamlit_internals import get_session_id
from gaplens.server.workspaces.workspace import CloseReason, Workspace

_OWNER_ID_KEY = "_owner_id"
_WORKSPACE_KEY = "_workspace"
_CLOSE_REASON_KEY = "_close_reason"


def get_workspace() -> Workspace:
    """Return the workspace of the current browser tab."""
    if _OWNER_ID_KEY not in st.session_state:
        # A browser that rejects cookies still gets a workspace, for the lifetime of its session.
        st.session_state[_OWNER_ID_KEY] = get_owner_id(dict(st.context.cookies)) or secrets.token_hex()
    workspace = registry.open_workspace(
        st.session_state[_OWNER_ID_KEY], st.query_params.get("tab"), get_session_id()
    )
    if (previous_workspace := st.session_state.get(_WORKSPACE_KEY)) is not workspace:
        workspace.is_local = is_local_request(st.context.headers)
        st.session_state[_WORKSPACE_KEY] = workspace
        st.session_state[_CLOSE_REASON_KEY] = previous_workspace and previous_workspace.close_reason
    return workspace


def get_previous_close_reason() -> CloseReason | None:
    """Return why the workspace that this tab displayed before the current one was closed."""
    close_reason: CloseReason | None = st.session_state.get(_CLOSE_REASON_KEY)
    return close_reason


def render_persistent_widget(
    widget: Callable[..., Any], label: str, /, *args: Any, key: str, **kwargs: Any
) -> Any:
    """Call `widget(label, *args, **kwargs)`, and keep its value across page switches and reloads.

    The value is reset when another file is opened.
    """
    page_state = get_workspace().page_state
    session_key = _build_session_key(key)
    needs_restore = key in page_state and session_key not in st.session_state
    if needs_restore and _is_valid_value(page_state[key], args, kwargs):
        st.session_state[session_key] = page_state[key]
    page_state[key] = value = widget(label, *args, key=session_key, **kwargs)
    return value


def render_bound_widget(
    widget: Callable[..., Any],
    label: str,
    /,
    *args: Any,
    key: str,
    value: Any,
    on_change: Callable[[Any], object],
    **kwargs: Any,
) -> None:
    """Render a widget that displays `value`, which the workspace owns. `on_change` receives an edit."""
    session_key = _build_session_key(key)
    # Assigning an equal value would discard what the user is typing.
    if session_key not in st.session_state or st.session_state[session_key] != value:
        st.session_state[session_key] = value
    widget(
        label, *args, key=session_key, on_change=lambda: on_change(st.session_state[session_key]), **kwargs
    )


def render_tabs(label: str, options: list[str], key: str) -> str:
    """Return the selected tab. Unlike `st.tabs`, the selection persists and other tabs are not computed."""
    selected_tab = render_persistent_widget(
        st.segmented_control,
        label,
        options,
        key=key,
        default=options[0],
        required=True,
        label_visibility="collapsed",
    )
    return selected_tab or options[0]


def get_widget_value(key: str, default: Any = None) -> Any:
    """Return a persistent widget's value, in its callback or before it is rendered."""
    return st.session_state.get(_build_session_key(key), get_workspace().page_state.get(key, default))


def set_widget_value(key: str, value: Any) -> None:
    """Set a persistent widget's value, in a callback or before it is rendered."""
    st.session_state[_build_session_key(key)] = get_workspace().page_state[key] = value


def _build_session_key(key: str) -> str:
    return f"{key}@{get_workspace().generation}"


def _is_valid_value(value: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Check a stored value against the widget's options or range, which may have changed since."""
    if value is None:
        return True
    items = value if isinstance(value, list | tuple) else [value]
    options = kwargs.get("options", args[0] if args else None)
    if isinstance(options, Iterable) and not isinstance(options, str):
        options = list(options)
        return value in options or all(item in options for item in items)
    min_value, max_value = (*args, None, None)[:2]
    min_value, max_value = kwargs.get("min_value", min_value), kwargs.get("max_value", max_value)
    if max_value is None:
        return True
    return all((min_value is None or min_value <= item) and item <= max_value for item in items)
