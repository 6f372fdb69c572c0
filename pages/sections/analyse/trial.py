"""Trial analyses: reference-based strategies, and shifts in each of two groups."""

from functools import partial

import numpy as np
import streamlit as st

from imputers.analysis.trial import (
    TrialAnalysis,
    analyse_trial,
    extreme_cases,
    find_arm_columns,
    find_group_columns,
    format_effects,
    list_arms,
    sensitivity_grid,
)
from imputers.catalog._trial_design import find_subject_columns
from imputers.data.table import Table
from imputers.models.pooling import Analysis
from imputers.models.result_text import format_tables
from imputers.result import Imputation
from pages.components.charts import render_chart
from pages.components.downloads import render_download_button
from pages.components.job_progress import compute_in_worker
from pages.components.markdown import escape_markdown
from pages.components.widget_state import get_workspace, render_persistent_widget
from viz.trial import plot_sensitivity_grid, plot_trajectories, plot_trial_effects
lazy from viz.word import render_trial_word

REFERENCE_HINTS = ("placebo", "control", "usual", "standard")


def render_trial_analysis() -> TrialAnalysis | None:
    """Offer the analysis if the table has subjects, scheduled visits and an arm; return its result."""
    workspace = get_workspace()
    table = workspace.table
    if table is None or not (arm_names := workspace.get_or_compute("arms", lambda: find_arm_columns(table))):
        return None
    if not (outcome_names := workspace.get_or_compute("trial_outcomes", lambda: _list_outcomes(table))):
        return None
    with st.container(border=True):
        if not render_persistent_widget(
            st.toggle,
            "Analyse as a trial with dropout",
            key="analyse.is_trial",
            help=(
                "Compares the treatment effect at the last visit under MAR and under reference-based "
                "assumptions."
            ),
        ):
            return None
        outcome_area, arm_area, reference_area = st.columns(3)
        outcome = render_persistent_widget(
            outcome_area.selectbox, "Trial outcome", outcome_names, key="analyse.trial_outcome"
        )
        arm = render_persistent_widget(
            arm_area.selectbox, "Treatment arm", arm_names, key="analyse.trial_arm"
        )
        describe_arm = partial(table.schema.describe_level, arm)
        arms = sorted(
            list_arms(table, arm), key=lambda level: describe_arm(level).lower() not in REFERENCE_HINTS
        )
        reference = render_persistent_widget(
            reference_area.selectbox,
            "Reference arm",
            arms,
            key=f"analyse.trial_reference.{arm}",
            format_func=describe_arm,
        )
        trial = compute_in_worker(
            ("trial", outcome, arm, reference, workspace.recipe.seed),
            "Imputing under each assumption",
            analyse_trial,
            table,
            outcome,
            arm,
            reference,
            seed=workspace.recipe.seed,
        )
        if trial:
            effects_area, trajectories_area = st.columns(2)
            with effects_area:
                render_chart(
                    plot_trial_effects(trial),
                    key="trial_effects",
                    alt="The treatment effect under each assumption",
                )
            with trajectories_area:
                render_chart(
                    plot_trajectories(trial),
                    key="trial_trajectories",
                    alt="The mean outcome by visit and arm",
                )
            st.markdown(f"**{escape_markdown(trial.caption)}**")
            st.dataframe(format_effects(trial.effects), hide_index=True)
            st.caption(escape_markdown(trial.paragraph))
            render_download_button(
                "Trial results for Word",
                "trial.docx",
                render_trial_word,
                table,
                trial,
                help="Table 1 by arm, and this table, these figures and this paragraph.",
            )
        return trial


def _list_outcomes(table: Table) -> list[str]:
    """Return the numbers that vary within subjects, the most incomplete first."""
    schema, structure = table.schema, table.structure
    is_outcome = schema.is_numeric & schema.is_predictor
    is_outcome[[*structure.columns, *find_subject_columns(table.values, schema, structure)]] = False
    columns = np.flatnonzero(is_outcome)
    return schema.get_names(columns[np.argsort(-table.missing[:, columns].sum(axis=0), kind="stable")])


def render_two_group_analysis(result: Imputation, analysis: Analysis, column: str, term: str) -> None:
    """Offer a grid of separate shifts in two groups and, for a binary column, the best and worst cases."""
    workspace = get_workspace()
    group_names = workspace.get_or_compute("two_level_columns", lambda: find_group_columns(result.table, 2))
    if not (options := [name for name in group_names if name != column]):
        return
    arm = render_persistent_widget(
        st.selectbox,
        "Shift two groups separately, by",
        options,
        key=f"analyse.grid_arm.{column}",
        index=None,
        placeholder="Choose a column, such as the treatment arm",
    )
    if arm is None:
        return
    key = analysis, workspace.selected_key, column, arm
    if grid := compute_in_worker(
        ("grid", *key, term), "Shifting both groups", sensitivity_grid, result, analysis, column, arm, term
    ):
        st.caption(f"The estimate for {escape_markdown(grid.label)} under each pair of shifts.")
        render_chart(
            plot_sensitivity_grid(grid), key="tipping_grid", alt="The estimate under a shift in each group"
        )
    if column in group_names:
        cases = compute_in_worker(
            ("extremes", *key), "Best and worst cases", extreme_cases, result, analysis, column, arm
        )
        for description, pooled in (cases or {}).items():
            st.caption(f"Every missing value is {escape_markdown(description)}:")
            st.dataframe(next(iter(format_tables(pooled).values())), hide_index=True)
