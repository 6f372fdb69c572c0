"""The Compare page: state the goal, run several methods, compare their results, and select one."""

import streamlit as st

from imputers.questions import QuestionType
from pages.components.cached_summaries import compute_profile, has_cells_to_impute
from pages.components.data_warnings import render_blind_spot_warning, render_question_warnings
from pages.components.navigation import render_next_steps, require_table, stop_page
from pages.components.widget_state import get_workspace
from pages.sections.compare.goal import render_advice, render_goal
from pages.sections.compare.method_selector import render_method_selector
from pages.sections.compare.overlays import render_overlays
from pages.sections.compare.recommendation import render_recommendation
from pages.sections.compare.result_selection import render_result_selection
from pages.sections.compare.run_controls import render_run_controls

st.title("Which imputation method suits this table?")
table = require_table()
workspace = get_workspace()
profile = compute_profile(table)
may_have_disguised_values = profile is None or render_question_warnings(
    table, profile, QuestionType.DISGUISED_MISSING
)
if not has_cells_to_impute(table):
    if not may_have_disguised_values:
        st.info(
            "This table has no missing values, so there is nothing to impute. If codes such as 0 or -999 "
            "mean 'missing', declare them on the Upload page."
        )
        render_next_steps("upload")
    stop_page()

advice = render_goal(table)
# The result is displayed above the settings that it depends on.
run_area, result_area = st.container(), st.container()
with st.container(gap="xsmall"):
    method_settings = render_method_selector(table, advice)
    render_advice(advice)
    render_blind_spot_warning(table)
with run_area:
    render_run_controls(table, method_settings, advice)
with result_area:
    render_recommendation(table, advice)
if results := workspace.labelled_results:
    render_overlays(table, results)
if workspace.has_results:
    render_result_selection(table, method_settings)
if workspace.goal == "analysis":
    render_next_steps("analyse", "export")
else:
    render_next_steps("export")
