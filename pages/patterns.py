"""The Patterns page: where values are missing, by row, column, pattern and group."""

from functools import partial

import streamlit as st

from imputers.diagnostics.study_design import add_absent_rows
from pages.components.cached_summaries import count_absent_rows, get_missingness, has_cells_to_impute
from pages.components.data_warnings import render_blind_spot_warning
from pages.components.design_columns import get_expanded_missingness
from pages.components.navigation import render_next_steps, require_table, stop_page
from pages.components.widget_state import render_tabs
from pages.sections.patterns import charts
from pages.sections.patterns.missingness_matrix import render_missingness_matrix
from pages.sections.patterns.structure import get_structure_views

st.title("Where are the missing values?")
input_table = require_table()
charts.render_headline_metrics(get_missingness(input_table), count_absent_rows(input_table))
table = add_absent_rows(input_table)
missingness = get_expanded_missingness(table)

if not has_cells_to_impute(input_table):
    st.success(
        "This table has no missing values. If a code such as -999 means 'missing', declare it on the "
        "Upload page."
    )
    render_next_steps("upload")
    stop_page()
if missingness.total_missing_fraction == 1:
    st.warning("This table has only missing values. Check on the Upload page how it was read.")
    render_next_steps("upload")
    stop_page()

warning_area = st.container()
view_renderers = get_structure_views(table) | {
    "Matrix": partial(render_missingness_matrix, table, missingness),
    "By column": partial(charts.render_column_charts, missingness),
    "Frequent patterns": partial(charts.render_frequent_patterns, missingness),
    "Correlations": partial(charts.render_nullity_correlations, table, missingness),
    "By group or time": partial(charts.render_group_chart, table, missingness),
    "For papers": partial(charts.render_publication_figure, table),
}
view_renderers[render_tabs("View", list(view_renderers), "patterns.view")]()
if table is not input_table:
    st.caption("The charts count each absent row as a row of missing values, next to its neighbour in time.")
with warning_area:  # rendered last, so that the chart does not wait for the search
    render_blind_spot_warning(input_table)
render_next_steps("mechanism", "compare")
