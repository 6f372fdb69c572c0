"""Repeating the imputation: on another file, from the command line, or from Python."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import streamlit as st

from imputers.reporting.code_snippets import build_python_script, build_shell_command
from imputers.result import Imputation
from imputers.workflows.export import build_output_name
from pages.sections.export.data_download import ExportOptions
from pages.sections.export.later_file import render_later_file


def render_reproduction(result: Imputation, options: ExportOptions) -> None:
    st.subheader("Reproduce and reuse")
    file_tab, command_tab, python_tab = st.tabs(["Another file", "Command", "Python"])
    input_name = result.table.source.name
    with file_tab:
        render_later_file(result, options)
    with command_tab:
        _render_snippets(build_shell_command, "bash", input_name, options)
        if result.m == 1:
            st.markdown(
                "**Data too large for one machine.** Pass a directory of CSV or Parquet partitions. This "
                "needs `gaplens[dask]`; add `--scheduler ADDRESS` to use a Dask cluster."
            )
            st.code(build_shell_command("partitions", "imputed"), language="bash")
        else:
            st.caption(
                "With one imputed dataset, the command also imputes a directory of partitions, through Dask."
            )
    with python_tab:
        _render_snippets(build_python_script, "python", input_name, options)


def _render_snippets(
    build_snippet: Callable[..., str], language: str, input_name: str, options: ExportOptions
) -> None:
    build_snippet = partial(build_snippet, flags=options.has_missing_indicators, layout=options.layout)
    st.markdown(
        "**The same values again.** Put your file and the recipe in one directory, and run this there."
    )
    st.code(build_snippet(input_name, options.output_name), language=language, wrap_lines=True)

    new_input_name = f"next{PurePath(input_name).suffix}"
    new_output_name = build_output_name(new_input_name, PurePath(options.output_name).suffix)
    st.markdown("**A later file, imputed the same way.** The models are fitted on your file only.")
    st.code(
        build_snippet(new_input_name, new_output_name, fit_on=input_name), language=language, wrap_lines=True
    )
