"""A form for a method's settings, and a file uploader."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import streamlit as st

from gaplens.server.lifecycle import registry
from gaplens.server.streamlit_internals import remove_uploaded_file
from imputers import limits
from imputers.method import Method, Setting
from pages.components.markdown import catch_and_render_errors, escape_markdown
from pages.components.widget_state import get_workspace, render_bound_widget


def render_method_settings(
    method: type[Method],
    key: str,
    params: Mapping[str, Any],
    on_change: Callable[[str, Any], None],
    column_names: Sequence[str] = (),
) -> None:
    """Render a widget per setting. `on_change` receives the name and the new value of an edited one."""
    for name, setting in method.settings().items():
        value = params.get(name, setting.default)
        _render_setting(setting, f"{key}.{name}", value, partial(on_change, name), column_names)


def _render_setting(
    setting: Setting, key: str, value: Any, on_change: Callable[[Any], None], column_names: Sequence[str]
) -> None:
    value_type, is_optional = _unwrap_optional(setting.type)
    label = setting.name.replace("_", " ").capitalize()

    def store_value(new_value: Any) -> None:
        if new_value is None or new_value in ("", []):
            on_change(None if is_optional and new_value is None else setting.default)
        else:
            on_change(tuple(new_value) if isinstance(new_value, list) else new_value)

    def render_widget(widget: Callable[..., Any], widget_value: Any, *args: Any, **options: Any) -> None:
        options |= {"key": key, "help": escape_markdown(setting.doc)}
        render_bound_widget(widget, label, *args, value=widget_value, on_change=store_value, **options)

    if get_origin(value_type) is tuple:
        items = [str(item) for item in value or ()]
        options = list(dict.fromkeys([*(column_names if setting.is_column_name else ()), *items]))
        render_widget(st.multiselect, items, options, accept_new_options=not setting.is_column_name)
    elif value_type is bool and not is_optional:
        render_widget(st.toggle, value)
    elif choices := _list_choices(setting, value_type, column_names):
        choices += [] if value is None or value in choices else [value]
        render_widget(st.selectbox, value, choices, None if is_optional else 0, placeholder="Not set")
    elif value_type in (int, float):
        min_value, max_value, number, default = (
            None if item is None else value_type(item)
            for item in (setting.low, setting.high, value, setting.default)
        )
        render_widget(
            st.number_input,
            number,
            min_value,
            max_value,
            default,
            step=1 if value_type is int else min(abs(default or 0.1), 0.1),
            format="%d" if value_type is int else "%g",
            placeholder="Automatic",
        )
    else:
        render_widget(st.text_input, "" if value is None else str(value))


def _unwrap_optional(annotation: Any) -> tuple[Any, bool]:
    """Return the type without None (`str` for a union of several), and whether None is allowed."""
    member_types = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    value_types = [member_type for member_type in member_types if member_type is not NoneType]
    return value_types[0] if len(value_types) == 1 else str, NoneType in member_types


def _list_choices(setting: Setting, value_type: Any, column_names: Sequence[str]) -> list[Any]:
    if setting.is_column_name:
        return list(column_names)
    if value_type is bool:
        return [True, False]
    if isinstance(value_type, type) and issubclass(value_type, Enum):
        return [member.value for member in value_type]
    return list(get_args(value_type)) if get_origin(value_type) is Literal else []


def render_file_uploader(label: str, key: str) -> tuple[str, bytes] | None:
    """Return the file's name and content in the script run in which it arrives, and drop Streamlit's copy."""
    counter_key = f"_upload_count.{key}"
    upload_count = st.session_state.setdefault(counter_key, 0)
    max_size_mb = limits.UPLOAD.maximum // limits.MB
    with st.container(key=f"upload_box.{key}"):
        placeholder = st.empty()
        st.caption(
            f"This server accepts files of up to {max_size_mb:,} MB (GAPLENS\\_MAX\\_UPLOAD\\_MB), while it "
            "has free memory (GAPLENS\\_MAX\\_MEMORY\\_MB). The command line has no such limit: see "
            "`gaplens impute --help`."
        )
    file = placeholder.file_uploader(label, key=f"{key}.{upload_count}", max_upload_size=max_size_mb)
    if file is None:
        return None
    # A new key replaces the uploader with an empty one.
    st.session_state[counter_key] = upload_count + 1
    placeholder.file_uploader(label, key=f"{key}.{upload_count + 1}", max_upload_size=max_size_mb)
    remove_uploaded_file(file.file_id)
    with catch_and_render_errors():
        limits.enforce_limit(limits.UPLOAD, file.size)
        registry.check_memory_limits(get_workspace().owner, file.size)
        return file.name, file.getvalue()
    return None
