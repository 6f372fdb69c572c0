"""The input fields for each type of rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from imputers.data.table import Table
from imputers.rule_types import Between, Declaration, Lookup, Rule, Total, When
from pages.components.widget_state import get_widget_value, render_persistent_widget
from pages.sections.upload.declarations import build_column_widget_options

RULE_TYPE_LABELS = {
    "not_applicable": "A column does not apply to some rows",
    "derived": "A column is derived from others",
    "total": "A column is the total of its parts",
    "lookup": "Another column determines the value",
    "between": "The value is the same before and after",
    "when": "If a condition holds, then a value",
}
EXPRESSION_HELP = (
    "Use column names, numbers, `+ - * / ^`, `= != < <= > >=`, `and`, `or`, `not`, and `in (1, 2)`. "
    'Put labels and dates in quotes: `"male"`, `"2024-03-31"`. Put a name that contains spaces in backticks. '
    "Functions: abs, sqrt, exp, log, log10, round, floor, ceil, min, max, sum, mean, year, month, missing, "
    "if."
)


def render_rule_form(table: Table) -> None:
    rule_type = _render_field(
        "type", st.selectbox, "Type of rule", options=list(RULE_TYPE_LABELS), format_func=RULE_TYPE_LABELS.get
    )
    all_columns = build_column_widget_options(table)
    if rule_type == "derived":
        _render_field(
            "derived_column",
            st.selectbox,
            "For the column",
            index=None,
            **all_columns
            | {"accept_new_options": True, "placeholder": "Select, or type a new column's name"},
        )
    else:
        _render_field("column", st.selectbox, "For the column", index=None, **all_columns)
    render_expression = partial(_render_field, help=EXPRESSION_HELP)
    match rule_type:
        case "not_applicable":
            render_expression(
                "exclusion", st.text_input, "It does not apply where", placeholder='sex = "male"'
            )
            _render_field(
                "exclusion_value",
                st.text_input,
                "Such cells take the value",
                placeholder="None: they stay empty",
            )
        case "derived":
            render_expression("formula", st.text_input, "Formula", placeholder="weight / (height / 100)^2")
        case "total":
            numeric_columns = build_column_widget_options(table, table.schema.is_numeric)
            _render_field("parts", st.multiselect, "Its parts, two or more", **numeric_columns)
        case "lookup":
            _render_field(
                "keys",
                st.multiselect,
                "It follows from",
                help="As a postcode determines the city.",
                **all_columns,
            )
            _render_field(
                "agreement",
                st.slider,
                "Minimum agreement among the observed rows",
                min_value=55,
                max_value=100,
                value=100,
                step=5,
                format="%d%%",
            )
        case "between":
            _render_field(
                "group",
                st.multiselect,
                "Within each",
                help="The column that identifies the subject.",
                **all_columns,
            )
            _render_field(
                "order",
                st.selectbox,
                "In order of",
                index=None,
                **all_columns | {"placeholder": "The file's rows"},
            )
        case _:
            render_expression("condition", st.text_input, "If", placeholder="age < 16")
            _render_field("value", st.text_input, "Then its missing values are")


def get_proposal() -> Rule | Declaration | None:
    """Return the rule that the form describes, or None if it is incomplete.

    It reads the widgets' state, so in a button's callback it includes the text that the click committed.
    """
    rule_type = _get_field("type")
    if not (column_name := _get_field("derived_column" if rule_type == "derived" else "column")):
        return None
    match rule_type:
        case "not_applicable" if condition := _get_field("exclusion"):
            return Declaration(column_name, "not_applicable", condition)
        case "derived" if formula := _get_field("formula"):
            return Declaration(column_name, "derived", formula)
        case "total" if len(part_names := _get_field("parts") or ()) > 1:
            return Total(column_name, tuple(part_names))
        case "lookup" if key_names := _get_field("keys"):
            return Lookup(column_name, tuple(key_names), _get_field("agreement") / 100)
        case "between":
            return Between(column_name, tuple(_get_field("group") or ()), _get_field("order"))
        case "when" if _get_field("condition") and _get_field("value"):
            return When(column_name, _get_field("condition"), _get_field("value"))
    return None


def get_not_applicable_value() -> str | None:
    return _get_field("exclusion_value") or None


def _render_field(name: str, widget: Callable[..., Any], label: str, **options: Any) -> Any:
    return render_persistent_widget(widget, label, key=f"upload.rule.{name}", **options)


def _get_field(name: str) -> Any:
    return get_widget_value(f"upload.rule.{name}")
