"""A selector among the workspace's results, and cache keys for values derived from them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import streamlit as st

from gaplens.server.workspaces.recipe_keys import compute_recipe_key
from gaplens.server.workspaces.result_store import ResultEntry
from imputers.result import Imputation
from pages.components.widget_state import get_workspace, render_bound_widget


def compute_result_key(result: Imputation) -> str:
    """For a given table version, the recipe determines every cell."""
    return compute_recipe_key(result.recipe)


def compute_results_key(results: Mapping[str, Imputation]) -> Hashable:
    return tuple((label, compute_result_key(result)) for label, result in results.items())


def render_result_selector(label: str, entries: Sequence[ResultEntry]) -> None:
    """Render a selectbox that changes the selected result, if `entries` holds an alternative."""
    selected_key = get_workspace().selected_key
    descriptions = {entry.key: entry.description for entry in entries}
    if descriptions.keys() - {selected_key}:
        render_result_widget(st.selectbox, label, descriptions, width=420, placeholder="Select")


def render_result_widget(
    widget: Callable[..., Any], label: str, descriptions: Mapping[str, str], **options: Any
) -> None:
    """Render a radio or selectbox that is bound to the selection. `descriptions` is keyed by result."""
    selected_key = get_workspace().selected_key
    render_bound_widget(
        widget,
        label,
        list(descriptions),
        # With a new key, a browser cannot report the previous selection as if the user had made it.
        # The browser holds the selected option's text, and would select nothing once that text changes.
        key=f"result.{label}.{selected_key}.{descriptions.get(selected_key)}",
        value=selected_key if selected_key in descriptions else None,
        on_change=select_result,
        index=0 if selected_key in descriptions else None,
        format_func=descriptions.get,
        **options,
    )


def select_result(key: str | None) -> None:
    """Select the current result with this `key`. An unknown one, from an outdated page, is ignored."""
    workspace = get_workspace()
    for entry in workspace.current_results:
        if entry.key == key:
            workspace.select_recipe(entry.recipe)
