"""Convergence of the chains: a conclusion, trace plots, and a button to run more iterations."""

import streamlit as st

from imputers.analysis.convergence import convergence
from imputers.result import Imputation
from pages.components.charts import render_chart
from pages.components.job_progress import render_job_status
from pages.components.markdown import escape_markdown
from pages.components.result_selector import compute_result_key
from pages.components.widget_state import get_workspace, render_persistent_widget
from pages.sections.analyse.imputation_selector import render_reimpute_button
from viz.pooling import plot_traces

_JOB_NAME = "analyse.more_iterations"


def render_convergence(result: Imputation) -> None:
    diagnostics = get_workspace().get_or_compute(
        ("convergence", compute_result_key(result)), lambda: convergence(result)
    )
    st.subheader("Has the imputation converged?", anchor=False)
    with st.container(horizontal=True, vertical_alignment="center"):
        icon = "check_circle" if diagnostics.is_converged else "warning"
        st.markdown(f":material/{icon}: {escape_markdown(diagnostics.verdict)}", width="stretch")
        if diagnostics.traces:
            iteration_count = diagnostics.suggested_iteration_count
            recipe = result.recipe.replace(iterations=iteration_count)
            render_reimpute_button(
                f"Run more iterations ({iteration_count})", recipe, _JOB_NAME, is_primary=False
            )
    render_job_status(_JOB_NAME)
    statistics = diagnostics.table
    if statistics is None:
        return

    def format_column_option(column_name: str) -> str:
        status = "converged" if statistics.at[column_name, "settled"] else "not converged"
        return f"{column_name}: R-hat {statistics.at[column_name, 'r_hat']:.2f}, {status}"

    with st.expander("Trace plots and R-hat"):
        st.caption(
            "Each imputed dataset comes from a chain that imputes the missing values again in every "
            "iteration. Converged chains cross each other and show no trend. R-hat compares the chains: 1 "
            "is perfect agreement. Over a few iterations it is often above 1.1 in converged chains too."
        )
        column_name = render_persistent_widget(
            st.selectbox,
            "Column",
            list(statistics.index),
            key="analyse.trace_column",
            format_func=format_column_option,
        )
        render_chart(
            plot_traces(diagnostics, column_name),
            key="traces",
            alt="The mean and SD of the imputed values, by iteration",
        )
