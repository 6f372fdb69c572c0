"""The tests of MCAR, the margin plot, and the comparison of deletion methods."""

import numpy as np
import streamlit as st

from imputers.data.table import Table
from imputers.diagnostics.dropout import DropoutTest, run_dropout_tests
from imputers.diagnostics.em_estimates import EstimationError, select_numeric_columns
from imputers.diagnostics.little import LittleTest, try_little_test
from imputers.diagnostics.mean_differences import Differences, compute_margins, differences
from imputers.diagnostics.pairwise_deletion import pairwise
from imputers.diagnostics.patterns import Missingness
from imputers.formatting import format_count, format_names
from imputers.schema import Kind
from pages.components.charts import render_chart
from pages.components.column_selector import MAX_COLUMN_OPTIONS, render_column_selector
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown, format_bullet_list
from pages.components.shared_keys import LITTLE_TEST_KEY
from pages.components.widget_state import (
    get_widget_value,
    get_workspace,
    render_persistent_widget,
    set_widget_value,
)
from viz.mechanism import MAX_EFFECTS, plot_effects, plot_margins

MAX_DEFAULT_PAIRWISE_COLUMNS = 20
MAX_LISTED_DROPOUT_TESTS = 5
ESTIMATOR_LABELS = {"pairwise": "Pairwise", "listwise": "Listwise", "em": "EM"}
_TESTED_COLUMNS_KEY = "mechanism.tested"


def _get_numeric_column_names(table: Table) -> list[str]:
    return get_workspace().get_or_compute(
        "numeric_columns", lambda: table.schema.get_names(select_numeric_columns(table, None)[0])
    )


def render_dropout_tests(table: Table) -> list[DropoutTest]:
    tests = get_workspace().get_or_compute("dropout_tests", lambda: run_dropout_tests(table))
    if tests:
        st.header("Does dropout depend on the previous value?")
        st.markdown(
            format_bullet_list(
                [f"{test} Adjusted p-value: {test.p_value:.2g}." for test in tests[:MAX_LISTED_DROPOUT_TESTS]]
            )
        )
        st.caption(
            "A rank-sum test, stratified by visit. If dropout depends on earlier values, the subjects who "
            "stay are not typical, and imputation must use each subject's other visits."
        )
    return tests


def render_little_test(table: Table) -> LittleTest | None:
    st.header("Little's test: do the missingness patterns differ?")
    numeric_names = _get_numeric_column_names(table)
    tested_names = [name for name in get_widget_value(_TESTED_COLUMNS_KEY, []) if name in numeric_names]
    outcome = compute_in_worker(
        ("little", *tested_names), "Little's test", try_little_test, table, tested_names or None
    )
    if isinstance(outcome, EstimationError) and outcome.usable and not tested_names:
        st.caption(
            "The test is undefined on all numeric columns together, so it uses a subset.",
            help=escape_markdown(outcome.reason),
        )
        outcome = compute_in_worker(
            ("little", *outcome.usable), "Little's test", try_little_test, table, outcome.usable
        )
    if isinstance(outcome, EstimationError):
        (st.warning if outcome.usable else st.info)(escape_markdown(outcome.reason), icon=":material/block:")
        if outcome.usable:
            st.button(
                f"Test these {len(outcome.usable)} columns",
                type="primary",
                on_click=set_widget_value,
                args=(_TESTED_COLUMNS_KEY, list(outcome.usable)),
            )
    elif outcome:
        get_workspace().store_output(LITTLE_TEST_KEY, outcome)
        _render_test_result(outcome)
    with st.expander("Select the columns to test"):
        options = sorted({*tested_names, *numeric_names[:MAX_COLUMN_OPTIONS]}, key=table.schema.get_index)
        render_persistent_widget(
            st.multiselect, "Columns", options, key=_TESTED_COLUMNS_KEY, placeholder="All numeric columns"
        )
    return outcome if isinstance(outcome, LittleTest) else None


def _render_test_result(test: LittleTest) -> None:
    metrics = {
        "Little's statistic": (
            f"{test.statistic:,.2f}",
            "How far apart the patterns' means are (chi-square).",
        ),
        "Degrees of freedom": (f"{test.df:,}", "The statistic's mean under MCAR, for independent rows."),
        "p-value": (test.p_text, "How often chance alone gives a statistic this large."),
        "Patterns": (f"{test.patterns:,}", "Distinct sets of missing columns among the tested rows."),
    }
    for card, (title, (value, tooltip)) in zip(st.columns(len(metrics)), metrics.items(), strict=True):
        card.metric(title, value, help=tooltip, border=True)
    st.markdown(
        "The patterns' means differ by more than chance explains."
        if test.rejected
        else "The patterns have similar means in the numeric columns. This test does not see categories."
    )
    scope = f"Tested on {format_count(test.rows, 'row')} of {format_names(test.columns)}."
    st.caption(escape_markdown(" ".join([scope, *test.notes])))


def render_mean_differences(
    table: Table, missingness: Missingness
) -> tuple[Differences | None, str, str | None]:
    """Return the table's differences, the selected column, and the column most tied to its missingness."""
    st.header("How do rows with a missing value differ?")
    table_differences = compute_in_worker("differences", "Comparing rows", differences, table)
    incomplete_names = get_workspace().get_or_compute(
        "mechanism.incomplete_columns", lambda: table.schema.get_names(missingness.incomplete_columns)
    )
    column_name = (
        render_column_selector("Rows with a missing value in", incomplete_names, key="mechanism.column")
        or incomplete_names[0]
    )
    column_differences = table_differences
    if table_differences and column_name not in table_differences.targets:
        column_differences = compute_in_worker(
            ("differences", column_name), "Comparing rows", differences, table, [column_name]
        )
    if column_differences is None:
        return table_differences, column_name, None
    st.markdown(escape_markdown(column_differences.reading(column_name)))
    pairs = column_differences.get_pairs(column_name)
    if pairs.empty:
        return table_differences, column_name, None
    render_chart(
        plot_effects(pairs), key="effects", alt="Differences between rows with and without the value"
    )
    caption = (
        "A difference of 0.2 standard deviations is small, and 0.8 is large. The 95% confidence intervals "
        f"are adjusted for {format_count(len(column_differences.pairs), 'comparison')} (Bonferroni)."
    )
    if column_differences.units:
        caption += f" They are robust to dependence within the {escape_markdown(column_differences.units)}."
    if len(pairs) > MAX_EFFECTS:
        caption += f" These are the clearest {MAX_EFFECTS} of {len(pairs):,} columns."
    st.caption(caption)
    return table_differences, column_name, pairs.column.iloc[0]


def render_margin_plot(table: Table, column_name: str, associated_name: str | None) -> None:
    """Render a margin plot whose axes default to `column_name` and `associated_name`."""
    schema = table.schema
    plottable_indices = np.flatnonzero(~np.isin(schema.kinds, [Kind.TEXT, Kind.IDENTIFIER]))
    if len(plottable_indices) < 2:
        return
    st.header("Margin plot of two columns")
    default_names = [
        name
        for name in (column_name, associated_name)
        if name and schema.get_index(name) in plottable_indices
    ]
    y_options = list(dict.fromkeys(default_names + schema.get_names(plottable_indices)))
    left, right = st.columns(2)
    with left:
        y = render_column_selector("Y axis", y_options, key=f"mechanism.y.{column_name}") or y_options[0]
    with right:
        x_options = [name for name in y_options if name != y]
        x = (
            render_column_selector("X axis", x_options, key=f"mechanism.x.{column_name}.{associated_name}")
            or x_options[0]
        )
    margins = get_workspace().get_or_compute(("margins", x, y), lambda: compute_margins(table, x, y))
    render_chart(plot_margins(margins), key="margins", alt="Margin plot of two columns")

    caption = (
        "Triangles in a margin are rows in which the other column is missing. Their box plot is next to "
        "them, and beyond it that of the rows with both values: boxes that differ suggest that missingness "
        f"depends on this column. Rows in which both are missing: {margins.both_missing_count:,}."
    )
    if margins.x.jitter or margins.y.jitter:
        caption += " Points are jittered, so that all are visible."
    is_sampled = margins.both_observed_count > len(margins.x.paired_values) or any(
        margin.unpaired_count > len(margin.unpaired_values) for margin in (margins.x, margins.y)
    )
    if is_sampled:
        caption += " Points are a random sample; boxes use every row."
    st.caption(caption)


def render_deletion_comparison(table: Table) -> None:
    numeric_names = _get_numeric_column_names(table)[:MAX_COLUMN_OPTIONS]
    if not numeric_names:
        return
    st.header("Would deleting rows change the estimates?")
    if not render_persistent_widget(
        st.toggle, "Compare pairwise deletion, listwise deletion and EM", key="mechanism.deletion"
    ):
        return
    default_names = numeric_names[:MAX_DEFAULT_PAIRWISE_COLUMNS]
    quantifier = "All" if default_names == numeric_names else f"The first {len(default_names)}"
    selected_names = render_persistent_widget(
        st.multiselect,
        "Columns to compare",
        numeric_names,
        key="mechanism.paired",
        placeholder=f"{quantifier} numeric columns",
    )
    column_names = selected_names or default_names
    estimates = compute_in_worker(
        ("pairwise", *column_names), "Comparing estimates", pairwise, table, column_names
    )
    if estimates is None:
        return
    for note in estimates.notes:
        st.warning(escape_markdown(note))
    statistic = render_persistent_widget(
        st.radio,
        "Statistic",
        ["mean", "correlation", "covariance"],
        format_func=str.capitalize,
        horizontal=True,
        key="mechanism.statistic",
    )
    number_format = "%.3f" if statistic == "correlation" else "%.5g"
    column_config = {"column": "Column", "with": "With", "rows": "Rows (pairwise)"} | {
        estimator: st.column_config.NumberColumn(label, format=number_format)
        for estimator, label in ESTIMATOR_LABELS.items()
    }
    st.dataframe(
        estimates.side_by_side(statistic), hide_index=True, column_config=column_config, placeholder="–"
    )
    complete_case_count = int(estimates.listwise.n.max(axis=None))
    st.caption(
        "Pairwise deletion uses every row in which the columns in question are observed. Listwise deletion "
        f"uses only the {format_count(complete_case_count, 'complete case')} of these columns. Both can be "
        "biased unless values are MCAR. EM fits a normal model to every observed value, and needs only MAR."
    )
