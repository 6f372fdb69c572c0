"""The methods to run, their descriptions and settings, and the settings that they share."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import batched, groupby
from typing import Any

import numpy as np
import streamlit as st

import imputers
from gaplens.server.workspaces.selection import MethodSettings
from imputers import limits
from imputers.analysis.advice import Advice
from imputers.analysis.runtime_estimate import format_duration
from imputers.data.table import Table
from imputers.formatting import format_count
from imputers.method import Method
from imputers.schema import Kind
from pages.components.cached_summaries import count_absent_rows
from pages.components.column_selector import MAX_COLUMN_OPTIONS
from pages.components.forms import render_method_settings
from pages.components.markdown import escape_markdown
from pages.components.widget_state import (
    get_workspace,
    render_bound_widget,
    render_persistent_widget,
)

GROUPS_PER_ROW = 3
MAX_SEED = 2**32
ABSENT_ROW_LABELS = {"add": "Add them, and impute their values", "ignore": "Leave them out"}


def render_method_selector(table: Table, advice: Advice) -> MethodSettings:
    """Return the selected methods, advised ones first, each with its non-default settings."""
    methods = imputers.methods()
    with st.expander(f"Choose among all {len(methods)} methods"):
        selected_names = _render_method_pills(methods, advice)
    selected_names.sort(
        key=lambda name: advice.methods.index(name) if name in advice.methods else len(methods)
    )
    workspace = get_workspace()
    with st.expander("Assumptions and settings of the selected methods"):
        displayed_names = list(
            dict.fromkeys([*selected_names, *(step.method for step in workspace.selected_recipe.steps)])
        )
        for name, tab in zip(
            displayed_names, st.tabs(list(map(escape_markdown, displayed_names))), strict=True
        ):
            with tab:
                _render_method_details(methods[name], table, advice)
    with st.expander("Subgroups, imputed datasets (m), seed and iterations"):
        _render_shared_settings(table)
    return {name: workspace.selection.method_settings.get(name, {}) for name in selected_names}


def format_method_title(method_name: str) -> str:
    """Return the method's title as grey Markdown, or '' if it only repeats the name."""
    title = imputers.methods()[method_name].about.title
    return "" if title.lower() == method_name else f":gray[{escape_markdown(title)}]"


def _render_method_pills(methods: Mapping[str, type[Method]], advice: Advice) -> list[str]:
    method_groups = [
        (group, list(names)) for group, names in groupby(methods, lambda name: methods[name].about.group)
    ]
    selected_names: list[str] = []
    workspace = get_workspace()
    # An opened project or recipe restores its methods.
    default_names = workspace.selection.compared_methods or advice.methods
    for row in batched(method_groups, GROUPS_PER_ROW, strict=False):
        for container, (group, names) in zip(st.columns(GROUPS_PER_ROW), row, strict=False):
            selected_names += render_persistent_widget(
                container.pills,
                str(group),
                names,
                selection_mode="multi",
                wrap=True,
                default=[name for name in names if name in default_names],
                format_func=escape_markdown,
                help="\n\n".join(
                    f"**{escape_markdown(name)}**: {escape_markdown(methods[name].get_summary())}"
                    for name in names
                ),
                key=f"compare.methods.{advice.goal}.{group.name}",
            )
    return selected_names


def _render_method_details(method: type[Method], table: Table, advice: Advice) -> None:
    about = method.about
    runtime_seconds = advice.table_size.estimate_runtime_seconds(method.name, get_workspace().recipe.m)
    details = {
        "Use": about.use,
        "Assumes": about.assumes,
        "Variance": about.variance,
        "For a category": about.categories,
        "Expected time": f"{format_duration(runtime_seconds).capitalize()}.",
    }
    description_area, settings_area = st.columns([2, 1], gap="large")
    with description_area:
        st.markdown(f"**{escape_markdown(about.title)}.** {escape_markdown(method.get_summary())}")
        st.markdown(
            "\n".join(f"- **{heading}:** {escape_markdown(text)}" for heading, text in details.items())
        )
        st.caption(escape_markdown(about.source))
    with settings_area:
        if not method.settings():
            st.caption("It has no settings.")
        render_method_settings(
            method,
            f"compare.settings.{method.name}",
            get_workspace().selection.method_settings.get(method.name, {}),
            partial(_update_setting, method.name),
            table.schema.names[:MAX_COLUMN_OPTIONS],
        )


def _update_setting(method_name: str, setting_name: str, value: Any) -> None:
    workspace = get_workspace()
    params = workspace.selection.method_settings.get(method_name, {})
    workspace.update_method_settings({method_name: params | {setting_name: value}})


def _render_shared_settings(table: Table) -> None:
    schema = table.schema
    candidate_indices = [
        *np.flatnonzero(schema.is_categorical),
        *np.flatnonzero(~schema.is_categorical & (schema.kinds != Kind.TEXT)),
    ]
    subgroup_options = dict.fromkeys(
        [*get_workspace().recipe.by, *schema.get_names(candidate_indices[:MAX_COLUMN_OPTIONS])]
    )
    _render_recipe_field(
        "by",
        st.multiselect,
        "Impute each subgroup from its own rows",
        options=list(subgroup_options),
        placeholder="No subgroups",
        help="For groups that differ in more than their mean, such as treatment arms. A group with too few "
        "observed values is imputed from the whole table, and the events say so.",
    )
    left, middle, right = st.columns(3)
    _render_recipe_field(
        "m",
        left.number_input,
        "Imputed datasets (m)",
        min_value=1,
        max_value=limits.IMPUTATIONS.maximum,
        help="Several datasets, each with its own random draws, carry the uncertainty into pooled intervals.",
    )
    _render_recipe_field(
        "seed",
        middle.number_input,
        "Seed",
        min_value=0,
        max_value=MAX_SEED,
        help="The same seed gives the same imputed values.",
    )
    _render_recipe_field(
        "iterations",
        partial(right.number_input, value=None),
        "Iterations",
        min_value=1,
        max_value=limits.ITERATIONS.maximum,
        placeholder="Until convergence",
        help="How many times a chained-equations method cycles through the incomplete columns.",
    )
    if absent_row_count := count_absent_rows(table):
        _render_recipe_field(
            "absent_rows",
            st.selectbox,
            f"The {format_count(absent_row_count, 'absent row')}",
            options=list(ABSENT_ROW_LABELS),
            index=None,
            format_func=ABSENT_ROW_LABELS.get,
            placeholder="Added if there are several imputed datasets",
            help="A missed visit or a skipped time step that has no row in the file.",
            width=420,
        )
    _render_recipe_field(
        "plausible",
        st.toggle,
        "Keep imputed values plausible",
        help=(
            "Integer where all observed values are, non-negative where all are, and so on. Off gives "
            "textbook values."
        ),
    )


def _render_recipe_field(field_name: str, widget: Callable[..., Any], label: str, **options: Any) -> None:
    """Render a widget bound to a field of the workspace's recipe, which other pages also change."""
    workspace = get_workspace()
    value = getattr(workspace.recipe, field_name)
    render_bound_widget(
        widget,
        label,
        key=f"compare.{field_name}",
        value=list(value) if isinstance(value, tuple) else value,
        on_change=lambda new_value: workspace.update_recipe(**{field_name: new_value}),
        **options,
    )
