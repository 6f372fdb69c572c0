"""Writes SPSS .sav files."""

import struct
from pathlib import Path
from typing import IO

import pandas as pd
import pyreadstat

from imputers.io.export_plan import ExportPlan, WriteError
from imputers.io.readers.readstat import ReadStatSource
from imputers.io.sav_dictionary import WEIGHT_INDEX_OFFSET, find_numeric_segments, get_byte_order
from imputers.io.temporary_files import create_private_directory
from imputers.io.writers.variables import Variable, VariableRules, build_variables

SPSS_RULES = VariableRules(
    format_name="SPSS",
    suffix=".sav",
    invalid_name_pattern=r"[^\w.@#$]+",
    name_start_pattern=r"[^\W\d_]",
    reserved_name_pattern="(?i)all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with",
    is_case_sensitive=False,
    max_name_length=64,
    max_label_length=255,
    counts_bytes=True,
    date_format="DATE11",
    datetime_format="DATETIME20",
    time_format="TIME11",
    time_units_per_second=1,
)
_PROBE_BYTES = 2**16


def write_sav(stream: IO[bytes], plan: ExportPlan) -> None:
    variables, source = build_variables(plan, SPSS_RULES), plan.result.table.source
    metadata = source.file_metadata if isinstance(source, ReadStatSource) else None
    with create_private_directory() as directory:  # pyreadstat writes only to a path
        path = directory / "table"
        try:
            pyreadstat.write_sav(
                pd.DataFrame({variable.name: variable.values for variable in variables}),
                path,
                file_label=(metadata and metadata.file_label) or "",
                column_labels=_collect_attribute(variables, "label"),
                variable_value_labels=_collect_attribute(variables, "value_labels"),
                variable_format=_collect_attribute(variables, "display_format"),
                missing_ranges=_collect_attribute(variables, "missing_codes"),
                variable_measure=_collect_attribute(variables, "measure"),
            )
        except (pyreadstat.PyreadstatError, pyreadstat.ReadstatError) as error:
            _validate_free_space(path)
            raise WriteError(
                f"The table cannot be written in SPSS format: {error}. Export to CSV or Parquet."
            ) from None
        content = bytearray(path.read_bytes())
    numeric_names = [variable.column_name for variable in variables if not variable.is_text]
    if source.weight_name in numeric_names:
        weight_index = find_numeric_segments(content)[numeric_names.index(source.weight_name)]
        struct.pack_into(f"{get_byte_order(content)}i", content, WEIGHT_INDEX_OFFSET, weight_index)
    stream.write(content)


def _collect_attribute(variables: list[Variable], attribute: str) -> dict:
    return {variable.name: value for variable in variables if (value := getattr(variable, attribute))}


def _validate_free_space(path: Path) -> None:
    """ReadStat discards the operating system's error, so append to its file to get that error again."""
    try:
        with path.open("ab") as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        raise WriteError(
            f"The SPSS file cannot be prepared in '{path.parent.parent}': {error.strerror}. Free some "
            "space, or set TMPDIR to another directory."
        ) from None
