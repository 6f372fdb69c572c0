"""The Mechanism page: evidence on whether values are missing completely at random."""

import streamlit as st

from imputers.diagnostics.study_design import add_absent_rows
from imputers.diagnostics.verdict import Verdict
from pages.components.design_columns import get_expanded_missingness
from pages.components.navigation import render_next_steps, require_table, stop_page
from pages.sections.mechanism import diagnostics
from pages.sections.mechanism.interpretation import render_interpretation, render_verdict

st.title("Why are values missing?")
table = add_absent_rows(require_table())
missingness = get_expanded_missingness(table)
if missingness.total_missing_fraction in (0, 1):
    quantifier = "only" if missingness.total_missing_fraction else "no"
    st.info(
        f"This table has {quantifier} missing values, so there is nothing to test. Check on the Upload page "
        "how it was read."
    )
    render_next_steps("upload")
    stop_page()

verdict_area = st.container()
dropout_tests = diagnostics.render_dropout_tests(table)
little_test = diagnostics.render_little_test(table)
differences, column_name, associated_name = diagnostics.render_mean_differences(table, missingness)
if differences is not None:  # they choose the default axes
    diagnostics.render_margin_plot(table, column_name, associated_name)
    verdict = Verdict.from_tests(little_test, differences, dropout_tests)
    with verdict_area:
        render_verdict(verdict)
    render_interpretation(verdict, differences)
diagnostics.render_deletion_comparison(table)
render_next_steps("compare")
