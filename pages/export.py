"""The Export page: a summary of the result, the imputed data, and what is needed to reproduce them."""

import streamlit as st

from pages.components.navigation import render_next_steps, require_result, stop_page
from pages.sections.export.audit_files import render_audit_files
from pages.sections.export.data_download import render_data_download
from pages.sections.export.report import render_report
from pages.sections.export.reproduction import render_reproduction
from pages.sections.export.summary import render_export_details, render_export_summary

st.title("Export the imputed data")
result = require_result()
export_summary = render_export_summary(result)
if export_summary is None:
    stop_page()
export_options = render_data_download(result, export_summary)
render_export_details(result)
render_report(result)
render_audit_files(result)
render_reproduction(result, export_options)
render_next_steps("upload")
