"""The Upload page: open a table, check how it was read, and declare what is known about it."""

from functools import partial

import streamlit as st

from imputers.workflows.loading import count_stored_imputations
from pages.components.cached_summaries import compute_profile
from pages.components.job_progress import render_job_status
from pages.components.markdown import catch_and_render_errors
from pages.components.navigation import render_next_steps, render_page_link, stop_page
from pages.components.widget_state import get_widget_value, get_workspace, render_tabs
from pages.sections.upload.column_editor import render_column_editor
from pages.sections.upload.declarations import EDIT_JOB_NAME
from pages.sections.upload.detection import render_detection
from pages.sections.upload.file_input import render_file_header, render_welcome_screen
from pages.sections.upload.missing_markers import render_missing_markers
from pages.sections.upload.outliers import render_outliers
from pages.sections.upload.preview import render_preview
from pages.sections.upload.questions import render_questions
from pages.sections.upload.read_options import render_read_summary
from pages.sections.upload.rules import render_rules

TAB_KEY = "upload.section"

table = get_workspace().table
if table is None:
    st.title("Upload a table")
    render_welcome_screen()
    stop_page()

render_file_header(table)
table = get_workspace().table or table  # a read job may have replaced the table since the last lookup
profile = compute_profile(table)
if profile is None:
    stop_page()

render_read_summary(table, profile)
if imputation_count := count_stored_imputations(table):
    with st.container(horizontal=True, vertical_alignment="center"):
        st.info(
            f"This file holds {imputation_count} imputed datasets, stacked. They are analysed as they are, "
            "and this page shows the rows as they were before imputation.",
            icon=":material/stacks:",
        )
        render_page_link("analyse", "Analyse them")
render_detection(table)
# The Rules tab lists the suggested rules itself.
render_questions(table, profile, include_rules=get_widget_value(TAB_KEY) != "Rules")
tab_renderers = {
    "Preview": partial(render_preview, table, profile),
    "Columns": partial(render_column_editor, table, profile),
    "Missing markers": partial(render_missing_markers, table),
    "Rules": partial(render_rules, table),
    "Outliers": partial(render_outliers, table),
}
selected_tab = render_tabs("Show", list(tab_renderers), TAB_KEY)
render_job_status(EDIT_JOB_NAME)
with catch_and_render_errors():
    tab_renderers[selected_tab]()
render_next_steps(*(("analyse", "patterns") if imputation_count else ("patterns", "compare")))
