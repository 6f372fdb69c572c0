"""The pooled estimates, warnings about them, and the same analysis under other methods."""

import streamlit as st

from gaplens.server.streamlit_internals import Container
from imputers.analysis.pooled_comparison import MAX_FOREST_PANELS, PooledComparison
from imputers.models.kaplan_meier import KaplanMeierResult
from imputers.models.pooling import Analysis, PooledResult
from imputers.models.result_text import (
    ASSUMPTIONS_CAPTION,
    AT_RISK_CAPTION,
    PARAMETERS_CAPTION,
    format_footnotes,
    format_tables,
)
from imputers.result import Imputation
from pages.components.analyses import compute_pooled_comparison
from pages.components.charts import render_chart
from pages.components.markdown import escape_markdown, render_warning
from pages.components.navigation import render_page_link
from pages.components.widget_state import render_persistent_widget
from pages.sections.analyse.imputation_selector import render_analysis_warning
from viz.pooling import plot_forest, plot_survival_curves

MAX_NARROW_TABLE_COLUMNS = 5
CAPTION_TOOLTIPS = {
    ASSUMPTIONS_CAPTION: "A small p means that the term's hazard ratio changes over time.",
    PARAMETERS_CAPTION: (
        "Means over the imputed datasets. The ICC (intraclass correlation) is the share of the unexplained "
        "variance that lies between clusters."
    ),
}
RESULT_TOOLTIPS = {
    "Hazard ratio": (
        "The factor by which the event rate changes, per unit or against the reference level. 1 is no effect."
    ),
    "Adjusted p": "The p-value, allowing for the number of contrasts.",
    "Odds ratio": (
        "The factor by which the odds change, per unit or against the reference level. 1 is no effect."
    ),
    "Rate ratio": (
        "The factor by which the count changes, per unit or against the reference level. 1 is no effect."
    ),
    "p": "How often chance alone would give a result this far from no effect.",
    "Missing information": "The fraction of this estimate's uncertainty that is due to missing values.",
}
RESULT_GRID_CONFIG = {
    name: st.column_config.TextColumn(help=tooltip) for name, tooltip in RESULT_TOOLTIPS.items()
}
DETAIL_GRID_CONFIG = {
    name: st.column_config.NumberColumn(heading, help=tooltip, format="%d" if name == "m_needed" else "%.4g")
    for name, heading, tooltip in [
        ("estimate", "Estimate", "On the log scale, if the table shows ratios."),
        ("std_error", "Standard error", None),
        ("df", "Degrees of freedom", "With the Barnard-Rubin correction."),
        ("within", "Within variance", "The sampling variance within one imputed dataset."),
        ("between", "Between variance", "The variance of the estimate between imputed datasets."),
        ("mc_error", "Monte Carlo error", "How much the estimate would change with another seed."),
        ("m_needed", "Imputations needed", "For the standard error to be reproducible to within about 5%."),
    ]
}


def render_estimates(analysis: Analysis, result: Imputation) -> PooledComparison | None:
    """Return the pooled estimates, or None while they are computed or if that failed."""
    pooled_comparison = compute_pooled_comparison(analysis)
    if pooled_comparison is None:
        return None

    pooled = pooled_comparison.pooled
    st.subheader(escape_markdown(pooled.title), anchor=False)
    for index, warning in enumerate(pooled_comparison.warnings):
        render_analysis_warning(warning, f"analyse.remedy.{index}")
    for caution in pooled.cautions:
        render_warning(caution)
    if isinstance(pooled, KaplanMeierResult):
        render_chart(
            plot_survival_curves(pooled),
            key="survival",
            alt="Survival curves with confidence bands, and the numbers at risk",
        )
    _render_tables(pooled)
    st.caption(escape_markdown(" ".join(format_footnotes(pooled))))
    if pooled_comparison.imputation_count_warning:
        render_analysis_warning(
            pooled_comparison.imputation_count_warning, "analyse.more_imputations", is_minor=True
        )
    _render_details(pooled)
    if reads_missing_values(pooled_comparison):
        _render_forest_plot(pooled_comparison)
    return pooled_comparison


def reads_missing_values(pooled_comparison: PooledComparison) -> bool:
    """If not, no method and no shift can change the estimates. Only variance shows those of added rows."""
    return bool(pooled_comparison.missing_counts or (pooled_comparison.pooled.table["between"] > 0).any())


def _render_tables(pooled: PooledResult) -> None:
    """Render the main table, and then the others; narrow ones go side by side."""
    free_containers: list[Container] = []
    for index, (caption, table) in enumerate(format_tables(pooled).items()):
        if caption == AT_RISK_CAPTION:  # the figure has them
            continue
        if index and table.shape[1] <= MAX_NARROW_TABLE_COLUMNS:
            free_containers = free_containers or list(st.columns(2))
            container = free_containers.pop(0)
        else:
            container, free_containers = st.container(), []
        if index:
            container.markdown(f"**{escape_markdown(caption)}**", help=CAPTION_TOOLTIPS.get(caption))
        container.dataframe(table, hide_index=True, column_config=RESULT_GRID_CONFIG, height="content")


def _render_details(pooled: PooledResult) -> None:
    with st.expander("Standard errors and Monte Carlo error"):
        details = pooled.table[list(DETAIL_GRID_CONFIG)].rename(index=pooled.labels).rename_axis("Term")
        st.dataframe(details, column_config=DETAIL_GRID_CONFIG)


def _render_forest_plot(pooled_comparison: PooledComparison) -> None:
    st.subheader("Does the method matter?", anchor=False)
    st.caption(
        "The same analysis on the complete cases (listwise deletion), and under each method that you have "
        "run."
    )
    terms = pooled_comparison.main_terms
    if len(terms) > MAX_FOREST_PANELS:
        terms = render_persistent_widget(
            st.multiselect,
            "Terms shown",
            terms,
            key="analyse.forest_terms",
            format_func=pooled_comparison.pooled.labels.get,
            max_selections=3 * MAX_FOREST_PANELS,
            placeholder=f"The {MAX_FOREST_PANELS} of {len(terms)} with most missing information",
        )
    render_chart(
        plot_forest(pooled_comparison.build_forest_data(terms or None)),
        key="forest",
        alt="Each estimate and its confidence interval, by method",
    )
    for label, reason in pooled_comparison.failures.items():
        st.caption(f"**{escape_markdown(label)}** is not shown. {escape_markdown(reason)}")
    if len(pooled_comparison.fits) <= 2:
        render_page_link("compare", "Run more methods to see them here")
