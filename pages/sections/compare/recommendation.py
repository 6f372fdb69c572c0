"""The recommended method, and the scores behind it."""

import pandas as pd
import streamlit as st

from gaplens.server.workspaces.workspace import COMPARISON_JOB_NAME
from imputers.analysis.advice import Advice
from imputers.analysis.comparison import Comparison
from imputers.analysis.prediction_code import generate_figure_code, pipeline_lines
from imputers.data.table import Table
from imputers.recipe import Recipe
from pages.components.charts import render_chart
from pages.components.job_progress import is_job_active, submit_imputation
from pages.components.markdown import escape_markdown, format_bullet_list
from pages.components.widget_state import get_workspace
from pages.sections.compare.method_selector import format_method_title
from viz import compare as figures

MAX_OPENING_POINTS = 2


def render_recommendation(table: Table, advice: Advice) -> None:
    workspace = get_workspace()
    comparison = workspace.get_comparison()
    if comparison is None or is_job_active(COMPARISON_JOB_NAME):
        if not (workspace.has_results or workspace.imputation_job_names):
            st.markdown(format_bullet_list(advice.points[:MAX_OPENING_POINTS]))
        return
    recommended_recipe = workspace.get_recommended_recipe(comparison)
    method_name = escape_markdown(comparison.best)
    with st.container(border=True):
        st.subheader(
            " · ".join(filter(None, [f"Recommended: {method_name}", format_method_title(comparison.best)]))
        )
        text_area, chart_area = st.columns(2, gap="large")
        with text_area:
            st.markdown(format_bullet_list(comparison.reasons))
            if workspace.is_selected(recommended_recipe) and not workspace.needs_imputation(
                recommended_recipe
            ):
                st.markdown(f":green-badge[:material/check: In use] The next steps use **{method_name}**.")
            else:
                st.button(
                    f"Use {method_name}",
                    type="primary",
                    on_click=_select_recommendation,
                    args=(recommended_recipe,),
                )
        with chart_area:
            render_chart(figures.scores(comparison), key="compare.scores", alt="Each method's score")
            st.caption(
                "★ is recommended. An error bar shows the sampling uncertainty of a score. Comparisons are "
                "paired, so two methods can differ clearly although their bars overlap."
            )
        with st.expander("All scores, and how they were computed"):
            _render_score_details(comparison)
        if comparison.target is not None:
            with st.expander(f"Use {method_name} in scikit-learn, and this figure in a notebook"):
                _render_pipeline_code(table, comparison, comparison.target)


def _select_recommendation(recipe: Recipe) -> None:
    workspace = get_workspace()
    workspace.select_recipe(recipe)
    if workspace.needs_imputation(recipe):
        submit_imputation(workspace.selected_recipe)


def _render_pipeline_code(table: Table, comparison: Comparison, target: str) -> None:
    st.caption("Run this in your file's directory. As here, the imputer is fitted inside each fold.")
    pipeline_code = get_workspace().get_or_compute(
        ("pipeline_code", comparison), lambda: pipeline_lines(table, comparison, target)
    )
    st.code(pipeline_code, language="python", wrap_lines=True)
    st.code(generate_figure_code(comparison), language="python", wrap_lines=True)


def _render_score_details(comparison: Comparison) -> None:
    st.markdown(escape_markdown(comparison.metric_description))
    _render_score_table(comparison.display_scores)
    for method_name, reason in comparison.failures.items():
        st.caption(f"**{escape_markdown(method_name)}** was not scored. {escape_markdown(reason)}")
    st.caption(escape_markdown(" ".join(comparison.notes)))
    if not comparison.by_model.empty:
        st.markdown(
            "The score of each model. *Indicators* adds a missing indicator for each incomplete column."
        )
        _render_score_table(comparison.by_model)
    if not comparison.by_column.empty:
        st.markdown("The score of each column:")
        column_config = dict.fromkeys(comparison.by_column, st.column_config.NumberColumn(format="%.3f"))
        st.dataframe(comparison.by_column.rename_axis("Column"), column_config=column_config)


def _render_score_table(scores: pd.DataFrame) -> None:
    number_columns = {
        name: st.column_config.NumberColumn(
            figures.SCORE_HEADINGS[name], format="%.1f%%" if name in figures.PERCENT_COLUMNS else "%.3f"
        )
        for name in scores.select_dtypes("number")
    }
    percentages = {name: 100 * scores[name] for name in figures.PERCENT_COLUMNS if name in scores}
    st.dataframe(
        scores.assign(**percentages),
        column_config={**figures.SCORE_HEADINGS, **number_columns},
        placeholder="",
    )
