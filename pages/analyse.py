"""The Analyse page: specify an analysis, pool it over the imputed datasets, and test its robustness."""

import streamlit as st

from imputers.questions import QuestionType
from pages.components.analyses import get_displayed_analysis, render_analysis_list
from pages.components.cached_summaries import compute_profile
from pages.components.data_warnings import render_question_warnings
from pages.components.navigation import render_next_steps
from pages.components.shared_keys import TRIAL_KEY
from pages.components.widget_state import get_workspace
from pages.sections.analyse.convergence import render_convergence
from pages.sections.analyse.estimates import reads_missing_values, render_estimates
from pages.sections.analyse.imputation_selector import require_poolable_result
from pages.sections.analyse.methods_paragraph import render_methods_paragraph
from pages.sections.analyse.model_form import render_model_form
from pages.sections.analyse.sensitivity import render_sensitivity
from pages.sections.analyse.trial import render_trial_analysis

st.title("Analyse the imputed datasets")
st.caption(
    "Your analysis is run on every imputed dataset and the estimates are combined (pooled) by Rubin's rules, "
    "so the confidence intervals include the uncertainty due to missing values. "
    "Table 1 and a Word document follow the result."
)
trial = render_trial_analysis()
get_workspace().store_output(TRIAL_KEY, trial)
if trial:
    st.subheader("Other analyses", anchor=False)
result = require_poolable_result()
if profile := compute_profile(result.table):
    render_question_warnings(result.table, profile, QuestionType.DISGUISED_MISSING, QuestionType.STRUCTURE)
analysis = get_displayed_analysis(render_model_form(result.table))
if analysis and (pooled_comparison := render_estimates(analysis, result)):
    sensitivity_curve = None
    if reads_missing_values(pooled_comparison):
        sensitivity_curve = render_sensitivity(pooled_comparison, result)
    pooled_result = pooled_comparison.compatible_result or result
    render_convergence(pooled_result)
    render_methods_paragraph(pooled_comparison, sensitivity_curve, pooled_result, trial)
elif get_workspace().analyses.entries:
    st.subheader("In the report", anchor=False)
    render_analysis_list()
render_next_steps("export")
