"""An exercise: the sandbox's incomplete table, and the screen that offers it without the true values."""

from typing import Any
from urllib.parse import urlencode

import streamlit as st

from imputers.io.formula_injection import encode_safe_csv
from imputers.lessons import sandbox
from imputers.lessons.sandbox import Sandbox
from imputers.recipe import ReadOptions
from imputers.workflows.loading import read_and_profile
from pages.components.downloads import render_download_button
from pages.components.navigation import switch_page
from pages.components.widget_state import get_workspace

EXERCISE_PARAMETER = "exercise"


def render_exercise_files(experiment: Sandbox, *, include_truth: bool) -> None:
    incomplete_rows, true_rows = experiment.build_exercise()
    render_download_button("The incomplete table", "exercise.csv", encode_safe_csv, incomplete_rows)
    if include_truth:
        render_download_button("The true values", "exercise_truth.csv", encode_safe_csv, true_rows)
    if st.button("Open it in the main pages", icon=":material/arrow_forward:"):
        table, _ = read_and_profile(encode_safe_csv(incomplete_rows), "exercise.csv", ReadOptions())
        get_workspace().load_table(table)
        switch_page("patterns")


def render_exercise_link(settings: dict[str, Any]) -> None:
    query = urlencode({EXERCISE_PARAMETER: sandbox.encode_exercise(settings)})
    st.markdown("**A link for students.** It shows neither the true values nor the mechanism.")
    st.code(f"{st.context.url or ''}?{query}", language=None, wrap_lines=True)


def render_exercise_screen(code: str) -> None:
    experiment = sandbox.decode_exercise(code)
    st.title("Exercise")
    st.markdown(
        f"Values were deleted from this table of {len(experiment.truth)} rows. Find out where and why, "
        "impute them, and compare your estimates with the true ones when your teacher reveals them."
    )
    with st.container(horizontal=True):
        render_exercise_files(experiment, include_truth=False)
    st.dataframe(experiment.build_exercise()[0], hide_index=True, placeholder="missing")
