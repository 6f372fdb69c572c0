"""The results side by side. Only the open view is computed."""

from collections.abc import Mapping

import streamlit as st

from imputers.analysis import overlays
from imputers.data.table import Table
from imputers.diagnostics.study_design import add_absent_rows
from imputers.result import Imputation
from pages.components.cached_summaries import get_comparable_column_names
from pages.components.charts import render_chart
from pages.components.column_selector import MAX_COLUMN_OPTIONS, render_column_selector
from pages.components.markdown import catch_and_render_errors, escape_markdown, render_events
from pages.components.widget_state import get_workspace, render_persistent_widget, render_tabs
from pages.sections.compare.structure_overlays import get_overlay_summary, get_structure_views
from viz import overlays as figures

type LabelledResults = Mapping[str, Imputation]

VARIANCE_COLUMNS_PER_PAGE = 20
MAX_OVERLAID_RESULTS = 9


def render_overlays(table: Table, results: LabelledResults) -> None:
    st.subheader("Side by side")
    if len(results) > MAX_OVERLAID_RESULTS:
        labels = list(results)
        visible_labels = render_persistent_widget(
            st.multiselect,
            "Show",
            labels,
            labels[:MAX_OVERLAID_RESULTS],
            max_selections=MAX_OVERLAID_RESULTS,
            key="compare.visible_results",
        )
        results = {label: results[label] for label in visible_labels or labels[:1]}
    view_renderers = get_structure_views(table) | {
        "Distributions": _render_distributions,
        "Variance": _render_variances,
        "Correlations": _render_correlations,
        "Scatter": _render_scatter,
        "Events": _render_result_events,
    }
    view_names = list(view_renderers) if _get_imputed_column_names(table) else ["Events"]
    selected_view = render_tabs("View", view_names, "compare.view")
    with catch_and_render_errors():
        view_renderers[selected_view](table, results)


def _get_imputed_column_names(table: Table) -> list[str]:
    """Return the columns that have missing values once the absent rows are added."""
    return get_workspace().get_or_compute(
        "imputed_columns", lambda: table.schema.get_names(add_absent_rows(table).get_incomplete_columns())
    )


def _render_distributions(table: Table, results: LabelledResults) -> None:
    left, right = st.columns(2, vertical_alignment="bottom")
    with left:
        column_name = render_column_selector("Column", _get_imputed_column_names(table), key="compare.column")
    is_cumulative = render_persistent_widget(right.toggle, "Cumulative", key="compare.cumulative")
    if column_name is None:
        return
    distribution = get_overlay_summary(overlays.distribution, table, results, column_name)
    left, right = st.columns(2)
    with left:
        st.markdown("**The imputed values only**")
        render_chart(figures.distribution(distribution, "filled", is_cumulative), key="compare.filled")
    with right:
        st.markdown("**The completed column**")
        render_chart(figures.distribution(distribution, "completed", is_cumulative), key="compare.completed")
    st.caption(
        "Imputed values need not resemble the observed ones: if values are missing in unusual rows, they "
        "should not. Beware of a spike, which is one value imputed everywhere, and of impossible values."
    )
    if absent_labels := [label for label in results if label not in distribution.imputed]:
        st.caption(
            f"No imputed values in this column from {escape_markdown(', '.join(absent_labels))}. The events "
            "say why."
        )


def _render_variances(table: Table, results: LabelledResults) -> None:
    column_names = _get_imputed_column_names(table)
    column_count = len(column_names)
    page_start = 0
    if column_count > VARIANCE_COLUMNS_PER_PAGE:
        page_start = render_persistent_widget(
            st.selectbox,
            "Columns, most missing first",
            list(range(0, column_count, VARIANCE_COLUMNS_PER_PAGE))[:MAX_COLUMN_OPTIONS],
            format_func=lambda start: (
                f"{start + 1:,} to {min(start + VARIANCE_COLUMNS_PER_PAGE, column_count):,} of "
                f"{column_count:,}"
            ),
            key="compare.variance_page",
            width=320,
        )
    page_names = tuple(column_names[page_start : page_start + VARIANCE_COLUMNS_PER_PAGE])
    variances = get_overlay_summary(overlays.variances, table, results, page_names)
    left, right = st.columns(2) if variances.between_sd_ratios else (st.container(), None)
    with left:
        st.markdown("**Variance of each completed column**")
        render_chart(figures.variances(variances), key="compare.variance")
        st.caption(
            "Well below 100%, the imputed values vary too little, and confidence intervals will be too "
            "narrow. A bar spans the imputed datasets. A category's variance is the probability that two "
            "of its values differ."
        )
    if right:
        with right:
            st.markdown("**Variation between the imputed datasets**")
            render_chart(figures.plot_between_imputations(variances), key="compare.between")
            st.caption(
                "How much one cell's imputed value differs between datasets. Near 100%, the other columns "
                "say little about it; at 0%, the method claims certainty."
            )


def _render_correlations(table: Table, results: LabelledResults) -> None:
    correlations = get_overlay_summary(overlays.correlations, table, results)
    if not correlations.pairs:
        st.info("Correlations need two numeric, ordered or binary columns, one of them with missing values.")
        return
    render_chart(figures.correlations(correlations), key="compare.correlations")
    caption = (
        "Each point is a pair of columns. Points that fall from left to right show attenuated "
        "correlations, as mean imputation gives; points that rise show inflated ones, as regression "
        "imputation gives."
    )
    if correlations.omitted_column_count:
        caption += (
            f" The {correlations.omitted_column_count:,} columns with fewest missing values are omitted."
        )
    st.caption(caption)


def _render_scatter(table: Table, results: LabelledResults) -> None:
    left, right = st.columns(2)
    with left:
        y = render_column_selector("Y axis", _get_imputed_column_names(table), key="compare.y")
    with right:
        x_options = overlays.rank_scatter_columns(table, y, get_comparable_column_names(table)) if y else []
        x = render_column_selector("X axis", x_options, key="compare.x")
    if x is None or y is None:
        st.info("A scatter plot needs two numeric or categorical columns.")
        return
    scatter = get_overlay_summary(overlays.scatter, table, results, x, y)
    render_chart(figures.scatter(scatter), key="compare.scatter")
    caption = (
        "Small grey points are observed. Coloured ones have an imputed value, from the first imputed dataset."
    )
    if scatter.is_sampled:
        caption += " Each set of points is a random sample of its rows."
    st.caption(caption)


def _render_result_events(table: Table, results: LabelledResults) -> None:
    st.caption("Every departure from the basic method: fallbacks, adjusted values, and cells left empty.")
    for label, result in results.items():
        st.markdown(f"**{escape_markdown(label)}**")
        render_events([event for event in result.events if event not in table.events], "Nothing to report.")
