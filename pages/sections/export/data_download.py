"""The download of the imputed data, with its format and layout."""

from dataclasses import dataclass, replace
from typing import Literal

import streamlit as st

import imputers
from imputers.formatting import format_names
from imputers.io.writing import DEFAULT_LAYOUTS
from imputers.result import Imputation
from imputers.workflows.export import FORMAT_NAMES, ExportSummary, build_output_name, take_first_dataset
from pages.components.downloads import OUTPUT_PATH, render_download_button
from pages.components.markdown import render_warning
from pages.components.widget_state import render_persistent_widget

FORMAT_DESCRIPTIONS = {
    ".csv": "Observed cells are written as they were read. A CSV file keeps its separator and decimal mark.",
    ".tsv": "As CSV, but tab-separated.",
    ".xlsx": "Imputed values are shaded, a sheet describes the method, and text stays text.",
    ".parquet": "Compact and typed, for pandas, R and databases.",
    ".sav": "Labels are kept. A name that SPSS does not allow is adapted, and becomes the column's label.",
    ".dta": "Labels are kept. A name that Stata does not allow is adapted, and becomes the column's label.",
}
INPUT_WORKBOOK_DESCRIPTION = (
    "Your own workbook is returned, with its titles, formats, formulas and other sheets. Imputed values are "
    "shaded, and a new sheet describes the method."
)
LAYOUT_LABELS = {"mice": "R (mice)", "stata": "Stata", "spss": "SPSS"}
LAYOUT_INSTRUCTIONS = {
    "mice": "`.imp` numbers the datasets and `.id` the rows. In R, read it with `as.mids`.",
    "stata": "In Stata: `mi import flong, m(mi_m) id(mi_id) imputed(...)`.",
    "spss": "`Imputation_` numbers the datasets. In SPSS, split the file by it.",
}


@dataclass(frozen=True)
class ExportOptions:
    output_name: str
    has_missing_indicators: bool
    layout: str | None


def render_data_download(result: Imputation, summary: ExportSummary) -> ExportOptions:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="large"):
        suffix = render_persistent_widget(
            st.radio,
            "Format",
            summary.suffixes,
            format_func=FORMAT_NAMES.get,
            horizontal=True,
            key="export.format",
        )
        has_missing_indicators = render_persistent_widget(
            st.checkbox,
            "Add missing indicators",
            key="export.missing_indicators",
            help="One more column for each incomplete column: 1 where the value was missing, 0 elsewhere.",
        )
    if summary.formula_columns and suffix in (".csv", ".tsv"):
        render_warning(
            f"Some text in {format_names(summary.formula_columns)} starts with =, +, - or @. A "
            "spreadsheet that opens this file would run it as a formula. In every other format it "
            "stays text."
        )
    input_name = result.table.source.name
    options = ExportOptions(build_output_name(input_name, suffix), has_missing_indicators, None)
    if result.m == 1:
        render_data_button("Download the imputed data", options.output_name, result, options, type="primary")
    else:
        options = _render_dataset_choice(result, options, suffix, summary)
    reuses_workbook = suffix == ".xlsx" and summary.reuses_input_workbook
    st.caption(INPUT_WORKBOOK_DESCRIPTION if reuses_workbook else FORMAT_DESCRIPTIONS[suffix])
    return options


def render_data_button(
    label: str,
    file_name: str,
    result: Imputation,
    options: ExportOptions,
    type: Literal["primary", "secondary"] = "secondary",
) -> None:
    render_download_button(
        label,
        file_name,
        imputers.write,
        result,
        OUTPUT_PATH,
        type=type,
        flags=options.has_missing_indicators,
        layout=options.layout if result.m > 1 else None,
    )


def _render_dataset_choice(
    result: Imputation, options: ExportOptions, suffix: str, summary: ExportSummary
) -> ExportOptions:
    """Offer the first dataset alone, and all datasets stacked. Return the options of the stacked file."""
    single_card, stacked_card = st.columns(2, border=True)
    with single_card:
        st.markdown("**One completed table**")
        render_data_button(
            "Download one completed table",
            options.output_name,
            take_first_dataset(result),
            options,
            "primary",
        )
        st.caption(
            f"Your table with its missing values imputed: the first of the {result.m} datasets. It suits "
            "charts and software that needs complete data. Standard errors from it alone are too small."
        )
    with stacked_card:
        st.markdown(f"**All {result.m} imputed datasets**")
        with st.container(horizontal=True, vertical_alignment="center"):
            button_area = st.container(width="content")
            layout = DEFAULT_LAYOUTS.get(suffix) or render_persistent_widget(
                st.selectbox,
                "Layout",
                list(LAYOUT_LABELS),
                format_func=lambda name: f"For {LAYOUT_LABELS[name]}",
                key="export.layout",
                label_visibility="collapsed",
                width=150,
            )
        output_name = build_output_name(result.table.source.name, suffix, "imputed-datasets")
        options = replace(options, output_name=output_name, layout=layout)
        with button_area:
            if suffix == ".xlsx" and not summary.fits_stacked_in_sheet:
                st.markdown("They do not fit in a worksheet. Select another format.")
            else:
                render_data_button("Download the imputed datasets", output_name, result, options, "primary")
        st.caption(
            "For pooling in another program. They are stacked under dataset 0, your original, which keeps "
            f"its missing values. {LAYOUT_INSTRUCTIONS[layout]}"
        )
    return options
