"""Downloads that document a result."""

import streamlit as st

from imputers.reporting.code_snippets import RECIPE_FILE_NAME
from imputers.result import Imputation
from imputers.workflows.export import build_output_name, write_origins
from pages.components.downloads import OUTPUT_PATH, render_download_button


def render_audit_files(result: Imputation) -> None:
    st.subheader("Audit trail")
    recipe_card, origins_card = st.columns(2, border=True)
    with recipe_card:
        st.markdown("**Recipe**  \nEvery setting behind this result. It reproduces the same values.")
        render_download_button("Download the recipe", RECIPE_FILE_NAME, result.recipe.to_json)
    with origins_card:
        st.markdown(
            "**Cell origins**  \nFor each cell: observed, deduced, imputed and how, or left empty and why."
        )
        file_name = build_output_name(result.table.source.name, ".csv", "origins")
        render_download_button("Download cell origins", file_name, write_origins, result, OUTPUT_PATH)
