"""Converts an export to the variables of an SPSS or Stata file, with the input's labels and formats."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from imputers.arrays import Index
from imputers.data.kind_inference import MAX_EXACT_INTEGER
from imputers.events.writing import LabelTruncated, UtcOffsetDropped, VariableRenamed
from imputers.io.export_plan import ExportPlan, format_as_text
from imputers.io.readers.readstat import ReadStatSource
from imputers.io.readers.readstat_dates import get_date_encoding
from imputers.schema import SECONDS_PER_DAY, Kind, format_label

_MEASURE_BY_KIND = {Kind.NUMBER: "scale", Kind.DATE: "scale", Kind.ORDERED: "ordinal"}
_DUPLICATE_SUFFIX_LENGTH = 8
_SAS_DURATION_REGEX = re.compile(r"(TIME|HHMM|MMSS|TOD|HOUR|TIMEAMPM|[BE]8601TM)[\d.]*")


@dataclass(frozen=True, kw_only=True)
class VariableRules:
    """What a statistical format allows."""

    format_name: str
    suffix: str
    invalid_name_pattern: str
    name_start_pattern: str
    reserved_name_pattern: str
    is_case_sensitive: bool
    max_name_length: int
    max_label_length: int
    counts_bytes: bool
    """Whether the lengths are in UTF-8 bytes, and not in characters."""
    date_format: str
    datetime_format: str
    time_format: str
    time_units_per_second: int

    def truncate_text(self, text: str, max_length: int) -> str:
        return text.encode()[:max_length].decode(errors="ignore") if self.counts_bytes else text[:max_length]


@dataclass
class Variable:
    name: str
    column_name: str
    values: pd.Series
    """Doubles, with dates in the format's own encoding, or text."""
    label: str = ""
    value_labels: dict[Any, str] = field(default_factory=dict)
    missing_codes: list[Any] = field(default_factory=list)
    """SPSS's user-missing values and ranges."""
    missing_tags: pd.Series | None = None
    """By row, the letter of each of Stata's .a to .z."""
    display_format: str | None = None
    measure: str | None = None
    storage_type: str | None = None
    """The input's type, as ReadStat names it."""

    @property
    def is_text(self) -> bool:
        return bool(self.values.dtype.kind != "f")


def build_variables(plan: ExportPlan, rules: VariableRules) -> list[Variable]:
    schema, source = plan.result.schema, plan.result.table.source
    names, table_columns = _sanitize_names(plan.column_names, rules), plan.table_columns
    variables = []
    for position, (_, series) in enumerate(plan.build_frame().items()):
        variable, column = Variable(names[position], str(series.name), series), table_columns.get(position)
        if variable.name != variable.column_name:
            variable.label = variable.column_name
            plan.log.record_event(
                VariableRenamed(variable.name, rules.format_name, column=variable.column_name)
            )
        if column is not None:
            variable.measure = _MEASURE_BY_KIND.get(schema.get_kind(column), "nominal")
            variable.label = schema.labels.get(variable.column_name, variable.label)
            if (
                plan.layout
                and schema.is_categorical[column]
                and schema.levels[column].dtype.kind not in "iuf"
            ):
                # Both programs impute and model categories as labelled numbers, not as text.
                levels = schema.levels[column]
                variable.value_labels = dict(enumerate(map(format_label, levels), 1))
                variable.values = pd.Series(levels.get_indexer(series) + 1.0).mask(series.isna())
        if column is not None and isinstance(source, ReadStatSource):
            _convert_like_input(variable, plan, source, column, rules)
        else:
            _convert_to_storable(variable, plan, rules)
        if (label := rules.truncate_text(variable.label, rules.max_label_length)) != variable.label:
            variable.label = label
            plan.log.record_event(LabelTruncated(rules.max_label_length, column=variable.column_name))
        variables.append(variable)
    return variables


def _sanitize_names(names: list[str], rules: VariableRules) -> list[str]:
    """Return the closest unique names that the format allows. A valid name takes precedence."""
    fold_case = str if rules.is_case_sensitive else str.lower
    stems = [_sanitize_name(name, rules) for name in names]
    variable_names, used_keys = list(stems), set()
    for position in sorted(range(len(names)), key=lambda position: stems[position] != names[position]):
        short_stem = rules.truncate_text(stems[position], rules.max_name_length - _DUPLICATE_SUFFIX_LENGTH)
        duplicate_number = 1
        while fold_case(variable_names[position]) in used_keys:
            duplicate_number += 1
            variable_names[position] = f"{short_stem}_{duplicate_number}"
        used_keys.add(fold_case(variable_names[position]))
    return variable_names


def _sanitize_name(name: str, rules: VariableRules) -> str:
    if re.search(rules.invalid_name_pattern, name):
        name = re.sub(rules.invalid_name_pattern, "_", name).strip("_")
    if not re.match(rules.name_start_pattern, name) or re.fullmatch(rules.reserved_name_pattern, name):
        name = f"v{name}"
    return rules.truncate_text(name, rules.max_name_length).rstrip(".")


def _convert_to_storable(variable: Variable, plan: ExportPlan, rules: VariableRules) -> None:
    """Convert the values to doubles or text. Integers that a double would round become text."""
    series = variable.values
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    inferred_type = pd.api.types.infer_dtype(series)
    if inferred_type in ("datetime64", "datetime", "date"):
        seconds = _convert_to_local_seconds(series, variable, plan)
        has_times = (np.nan_to_num(seconds) % SECONDS_PER_DAY).any()
        variable.display_format = variable.display_format or (
            rules.datetime_format if has_times else rules.date_format
        )
        encoding = get_date_encoding(rules.suffix, variable.display_format)
        assert encoding is not None
        variable.values = pd.Series(encoding.encode(seconds))
        return
    if inferred_type == "time":
        durations = pd.to_timedelta(series.map(lambda time: f"{time:%T.%f}", na_action="ignore"))
        variable.values = durations.dt.total_seconds() * rules.time_units_per_second
        variable.display_format = rules.time_format
        return
    if inferred_type in ("floating", "integer", "boolean", "decimal", "mixed-integer-float"):
        variable.values = pd.Series(series.to_numpy(float, na_value=np.nan))
        if inferred_type != "integer" or not (variable.values.abs() >= MAX_EXACT_INTEGER).any():
            return
    variable.values = format_as_text(series).astype(object).fillna("")


def _convert_to_local_seconds(series: pd.Series, variable: Variable, plan: ExportPlan) -> np.ndarray:
    """Neither format has time zones."""
    if series.dtype.kind != "M" or isinstance(series.dtype, pd.ArrowDtype):
        times = series.astype(object).map(pd.Timestamp, na_action="ignore")
        has_offset = any(time.utcoffset() for time in times.dropna())
        local_times = pd.to_datetime(times.map(lambda time: time.tz_localize(None), na_action="ignore"))
    elif (local_times := series).dt.tz:
        local_times = series.dt.tz_localize(None)
        has_offset = not local_times.equals(series.dt.tz_convert(None))
    else:
        has_offset = False
    if has_offset:
        plan.log.record_event(UtcOffsetDropped(column=variable.column_name))
    return (local_times.to_numpy("datetime64[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _convert_like_input(
    variable: Variable, plan: ExportPlan, source: ReadStatSource, column: int, rules: VariableRules
) -> None:
    """Copy value labels, and within the same format also types, display formats and missing-value codes."""
    metadata = source.file_metadata
    input_name = metadata.column_names[column]
    input_format = metadata.original_variable_types[input_name] or ""
    is_text = metadata.readstat_variable_types[input_name] == "string"
    is_same_format = source.understood.suffix == rules.suffix
    if is_same_format and not is_text:
        variable.display_format = input_format
        variable.storage_type = metadata.readstat_variable_types[input_name]
    elif rules.suffix == ".sav" and not is_text and _SAS_DURATION_REGEX.fullmatch(input_format.upper()):
        variable.display_format = rules.time_format
    _convert_to_storable(variable, plan, rules)
    if is_text != variable.is_text or (column in source.raw_dates and not is_same_format):
        return

    value_labels = metadata.variable_value_labels.get(input_name, {})
    if not (is_same_format or is_text):  # tagged missing values do not transfer between formats
        value_labels = {code: label for code, label in value_labels.items() if not isinstance(code, str)}
    variable.value_labels = variable.value_labels or value_labels
    if not is_same_format:
        return
    if metadata.variable_measure.get(input_name, "unknown") != "unknown":
        variable.measure = metadata.variable_measure[input_name]
    kept_markers = plan.result.schema.get_column(column).keep
    codes_and_ranges = [
        missing_range["lo"] if missing_range["lo"] == missing_range["hi"] else missing_range
        for missing_range in metadata.missing_ranges.get(input_name, ())
    ]
    variable.missing_codes = [code for code in codes_and_ranges if format_label(code) not in kept_markers]
    _restore_input_cells(variable, plan, source, column)


def _restore_input_cells(variable: Variable, plan: ExportPlan, source: ReadStatSource, column: int) -> None:
    """Write the input's own numbers for observed dates, and its codes for the cells that stay missing.

    In the original dataset of a long layout, imputed cells stay system-missing: Stata never imputes .a.
    """
    result = plan.result
    rows: Index = np.arange(result.table.shape[0]) if result.source_rows is None else result.source_rows
    dataset_count = len(variable.values) // max(len(rows), 1)
    if column in source.raw_dates:
        is_observed = np.tile(~np.isnan(result.original_values[:, column]), dataset_count)
        variable.values = variable.values.mask(
            is_observed, np.tile(source.raw_dates[column][rows], dataset_count)
        )
    if column in source.missing_codes:
        keeps_code = np.isnan(result.get_completed_column(column))
        if result.added_rows is not None:
            keeps_code &= ~result.added_rows
        dataset_codes = source.missing_codes[column].reindex(rows).where(keeps_code).to_numpy(object)
        codes = pd.Series(np.tile(dataset_codes, dataset_count), dtype=object).dropna()
        if source.understood.suffix == ".dta":
            variable.missing_tags = codes
        else:
            variable.values = variable.values.copy()
            variable.values.iloc[codes.index] = codes.astype(variable.values.dtype)
