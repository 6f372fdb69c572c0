"""The sensitivity analysis: shift one column's imputed values, and find the tipping point."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from imputers.analysis.pooled_comparison import PooledComparison
from imputers.analysis.sensitivity import (
    DeltaAdjustment,
    Sensitivity,
    SensitivityCurve,
    get_shiftable_columns,
)
from imputers.analysis.trial import list_group_conditions
from imputers.errors import GaplensError
from imputers.formatting import format_names
from imputers.result import Imputation
from imputers.schema import Kind
from imputers.workflows.analysis_run import SensitivityRequest
from pages.components.analyses import compute_sensitivity, request_sensitivity, select_sensitivity_term
from pages.components.cached_summaries import get_column_options
from pages.components.charts import render_chart
from pages.components.markdown import escape_markdown
from pages.components.widget_state import get_workspace, render_persistent_widget
from pages.sections.analyse.trial import render_two_group_analysis
from viz.pooling import plot_tipping_curve

MAX_SHIFT_OPTIONS = [0.5, 1.0, 2.0, 3.0]
ADDITIVE_LABEL, MULTIPLICATIVE_LABEL = "Adding an amount", "Multiplying"


def render_sensitivity(pooled_comparison: PooledComparison, result: Imputation) -> SensitivityCurve | None:
    """Return the curve for the selected term, or None until the user has run the analysis."""
    curve = None
    if column_names := get_shiftable_columns(result):
        st.subheader("What if the missing values are different?", anchor=False)
        st.caption(
            "The imputation assumes that missing values resemble observed ones in similar rows (missing at "
            "random). No test can check that. So shift the imputed values of one column (a delta "
            "adjustment), and find the tipping point at which the conclusion changes."
        )
        curve = _render_analysis(pooled_comparison, result, column_names)
    return curve


def _render_analysis(
    pooled_comparison: PooledComparison, result: Imputation, column_names: list[str]
) -> SensitivityCurve | None:
    column_names = sorted(column_names, key=lambda name: -pooled_comparison.missing_counts.get(name, 0))
    column_area, operation_area, range_area, button_area = st.columns(
        [4, 4, 5, 4], vertical_alignment="bottom"
    )
    column_name = render_persistent_widget(
        column_area.selectbox,
        "Shift the imputed values of",
        column_names,
        key=f"analyse.shifted.{column_names[0]}",
    )
    where, other_columns = _render_scope_inputs(result, column_name, column_names)
    try:
        request = _render_request_inputs(result, column_name, where, operation_area, range_area)
    except GaplensError as error:
        st.warning(escape_markdown(str(error)))
        return None
    request = replace(request, other_columns=other_columns)

    analysis = pooled_comparison.analysis
    if button_area.button("Find the tipping point", type="primary", width="stretch"):
        request_sensitivity(analysis, request)
    sensitivity = compute_sensitivity(analysis, request)
    if sensitivity is None:
        return None
    curve = _render_curve(pooled_comparison, sensitivity, column_name)
    render_two_group_analysis(result, analysis, column_name, curve.term)
    return curve


def _render_scope_inputs(
    result: Imputation, column_name: str, column_names: list[str]
) -> tuple[str | None, tuple[str, ...]]:
    """Return the condition on the rows to shift, and the columns to shift together with `column_name`."""
    rows_area, columns_area = st.columns(2)
    where = render_persistent_widget(
        rows_area.selectbox,
        "In the rows where",
        get_workspace().get_or_compute("group_conditions", lambda: list_group_conditions(result.table)),
        key="analyse.shift_where",
        index=None,
        placeholder="All rows",
        accept_new_options=True,
        help="Choose a group, such as one arm of a trial, or type a condition.",
    )
    other_columns = render_persistent_widget(
        columns_area.multiselect,
        "Together with",
        [name for name in column_names if name != column_name],
        key=f"analyse.shift_together.{column_name}",
        placeholder="No other column",
    )
    return where or None, tuple(other_columns)


def _render_request_inputs(
    result: Imputation, column_name: str, where: str | None, operation_area: Any, range_area: Any
) -> SensitivityRequest:
    options = get_column_options(result.table, column_name)
    level, is_multiplicative = None, False
    if options.levels:
        is_ordered = result.schema.get_kind(result.schema.get_index(column_name)) == Kind.ORDERED
        level = render_persistent_widget(
            operation_area.selectbox,
            "Raise and lower the odds of",
            options.levels,
            key=f"analyse.level.{column_name}",
            format_func=partial(result.schema.describe_level, column_name),
            index=None if is_ordered else len(options.levels) - 1,
            placeholder="Higher levels",
        )
    elif "binomial" not in options.families:
        operation_label = render_persistent_widget(
            operation_area.selectbox,
            "By",
            [ADDITIVE_LABEL, MULTIPLICATIVE_LABEL],
            key="analyse.shift_operation",
        )
        is_multiplicative = operation_label == MULTIPLICATIVE_LABEL
    adjustment = DeltaAdjustment.from_result(result, column_name, level, is_multiplicative, where)
    max_shift = render_persistent_widget(
        range_area.selectbox,
        "Up to",
        MAX_SHIFT_OPTIONS,
        key=f"analyse.max_shift.{column_name}.{adjustment.operation}",
        index=2,
        format_func=lambda option: (
            f"{adjustment.format_amount(adjustment.make_amounts(option)[-1])} or lower"
        ),
    )
    amounts = tuple(map(float, adjustment.make_amounts(max_shift)))
    return SensitivityRequest(column_name, level, is_multiplicative, amounts, where)


def _render_curve(
    pooled_comparison: PooledComparison, sensitivity: Sensitivity, column_name: str
) -> SensitivityCurve:
    pooled = pooled_comparison.pooled
    left, right = st.columns(2)
    terms = list(dict.fromkeys([*pooled_comparison.rank_terms(column_name), *pooled.table.index]))
    term = render_persistent_widget(
        left.selectbox,
        "Conclusion about",
        terms,
        key=f"analyse.term.{column_name}",
        format_func=pooled.labels.get,
    )
    null_value = render_persistent_widget(
        right.number_input,
        "Compared with",
        key=f"analyse.null_value.{pooled.ratio_name}.{term}",
        value=None if sensitivity.curve(term).against is None else float(bool(pooled.ratio_name)),
        placeholder="A value of interest",
        min_value=0.001 if pooled.ratio_name else None,
        format="%g",
        help=(
            "The conclusion is whether the 95% confidence interval lies above this value, below it, or "
            "around it."
        ),
    )
    if null_value is not None and pooled.ratio_name:
        null_value = float(np.log(null_value))
    select_sensitivity_term(pooled_comparison.analysis, term, null_value)
    curve = sensitivity.curve(term, null_value)
    st.info(escape_markdown(curve.verdict), icon=":material/balance:")
    render_chart(
        plot_tipping_curve(curve), key="tipping", alt="The estimate as the imputed values are shifted"
    )
    if curve.tipping_points:
        st.caption("Only someone who knows the subject can judge whether such a difference is plausible.")
    other_terms = [other_term for other_term in pooled_comparison.main_terms if other_term != term]
    if tipped_terms := sensitivity.find_tipped_terms(other_terms):
        term_labels = format_names(pooled.labels[tipped_term] for tipped_term in tipped_terms)
        st.caption(f"Other conclusions that change in this range: {escape_markdown(term_labels)}.")
    return curve
