"""Writes Stata .dta files in format 118, or 119 for more variables than that holds (Stata's `help dta`).

pyreadstat writes neither byte, int and float variables nor every legal name, and pandas writes
neither display formats nor .a to .z.
"""

import struct
from itertools import accumulate
from typing import IO, Any, NamedTuple

import numpy as np

from imputers.events.writing import StorageTypeWidened
from imputers.io.export_plan import ExportPlan, WriteError
from imputers.io.readers.readstat import ReadStatSource
from imputers.io.writers.variables import Variable, VariableRules, build_variables

STATA_RULES = VariableRules(
    format_name="Stata",
    suffix=".dta",
    invalid_name_pattern=r"[\W\x80-\xbf]+",
    name_start_pattern=r"[^\W\d]",
    reserved_name_pattern=(
        r"_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_rc|_se|_skip|str\d+|strL|using|with"
    ),
    is_case_sensitive=True,
    max_name_length=32,
    max_label_length=80,
    counts_bytes=False,
    date_format="%td",
    datetime_format="%tc",
    time_format="%tcHH:MM:SS",
    time_units_per_second=1000,
)
_MAX_FORMAT_118_VARIABLES = 32_767
_MAX_FIXED_STRING_BYTES = 2045
_MAX_VALUE_LABEL_BYTES = 32_000
_LONG_STRING_TYPE_CODE = 32_768
_TEXT_OBJECT_TYPE = 130
_NAME_BYTES, _FORMAT_BYTES, _LABEL_BYTES = 129, 57, 321
_MAP_ENTRY_COUNT = 14


class _NumericType(NamedTuple):
    name: str
    code: int
    dtype: str
    low: float
    high: float
    missing_bits: int
    """The bit pattern of '.'. Those of .a to .z follow at intervals of `tag_step`."""
    tag_step: int = 1


_NUMERIC_TYPES = {
    "int8": _NumericType("byte", 65530, "<i1", -127, 100, 101),
    "int16": _NumericType("int", 65529, "<i2", -32_767, 32_740, 32_741),
    "int32": _NumericType("long", 65528, "<i4", -2_147_483_647, 2_147_483_620, 2_147_483_621),
    "double": _NumericType("double", 65526, "<f8", -np.inf, 8.988e307, 0x7FE0 << 48, 1 << 40),
    "float": _NumericType("float", 65527, "<f4", -1.701e38, 1.701e38, 0x7F00 << 16, 1 << 11),
}
"""By ReadStat's names. A type widens to the next one that holds the values."""


class _EncodedVariable(NamedTuple):
    type_code: int
    display_format: str
    cells: np.ndarray


def write_dta(stream: IO[bytes], plan: ExportPlan) -> None:
    variables, source = build_variables(plan, STATA_RULES), plan.result.table.source
    release, index_code = (118, "H") if len(variables) <= _MAX_FORMAT_118_VARIABLES else (119, "I")
    long_strings: dict[tuple[int, int], bytes] = {}
    columns = [
        _encode_text(variable, number, release, long_strings)
        if variable.is_text
        else _encode_numbers(variable, plan)
        for number, variable in enumerate(variables, 1)
    ]
    label_tables = [_encode_value_labels(variable) for variable in variables]
    file_label = (isinstance(source, ReadStatSource) and source.file_metadata.file_label) or ""
    label_bytes = file_label[: STATA_RULES.max_label_length].encode()
    header_fields = {
        "release": str(release).encode(),
        "byteorder": b"LSF",
        "K": struct.pack(f"<{index_code}", len(variables)),
        "N": struct.pack("<Q", plan.row_count),
        "label": struct.pack("<H", len(label_bytes)) + label_bytes,
        "timestamp": b"\0",
    }
    names = [variable.name for variable in variables]
    labelled_names = [name if table else "" for name, table in zip(names, label_tables, strict=True)]
    sections = {
        "variable_types": np.array([column.type_code for column in columns], "<u2").tobytes(),
        "varnames": _pad_strings(names, _NAME_BYTES),
        "sortlist": bytes(struct.calcsize(index_code) * (len(variables) + 1)),
        "formats": _pad_strings([column.display_format for column in columns], _FORMAT_BYTES),
        "value_label_names": _pad_strings(labelled_names, _NAME_BYTES),
        "variable_labels": _pad_strings([variable.label for variable in variables], _LABEL_BYTES),
        "characteristics": b"",
        "data": np.rec.fromarrays([column.cells for column in columns]).tobytes(),
        "strls": b"".join(
            b"GSO" + struct.pack("<IQBI", number, row_number, _TEXT_OBJECT_TYPE, len(text) + 1) + text + b"\0"
            for (row_number, number), text in sorted(long_strings.items())
        ),
        "value_labels": b"".join(label_tables),
    }
    chunks = [
        b"<stata_dta>"
        + _wrap_in_tag("header", b"".join(_wrap_in_tag(*item) for item in header_fields.items())),
        _wrap_in_tag("map", bytes(8 * _MAP_ENTRY_COUNT)),
        *(_wrap_in_tag(*item) for item in sections.items()),
        b"</stata_dta>",
    ]
    chunks[1] = _wrap_in_tag("map", np.array([0, *accumulate(map(len, chunks))], "<u8").tobytes())
    for chunk in chunks:
        stream.write(chunk)


def _wrap_in_tag(tag: str, content: bytes) -> bytes:
    return b"".join([f"<{tag}>".encode(), content, f"</{tag}>".encode()])


def _pad_strings(strings: list[str], width: int) -> bytes:
    return np.array([string.encode() for string in strings], f"S{width}").tobytes()


def _encode_numbers(variable: Variable, plan: ExportPlan) -> _EncodedVariable:
    values = variable.values.to_numpy(float)
    is_missing = np.isnan(values)
    numeric_type = _select_numeric_type(variable, values[~is_missing])
    if variable.storage_type and numeric_type != (input_type := _NUMERIC_TYPES[variable.storage_type]):
        plan.log.record_event(
            StorageTypeWidened(input_type.name, numeric_type.name, column=variable.column_name)
        )
    cells = np.where(is_missing, 0, values).astype(numeric_type.dtype)
    bits = cells.view(f"<u{cells.itemsize}")
    bits[is_missing] = numeric_type.missing_bits
    if variable.missing_tags is not None:
        bits[variable.missing_tags.index] = [_encode_tag(tag, numeric_type) for tag in variable.missing_tags]
    default_format = "%12.0g" if numeric_type.name == "long" else "%10.0g"
    return _EncodedVariable(numeric_type.code, variable.display_format or default_format, cells)


def _select_numeric_type(variable: Variable, values: np.ndarray) -> _NumericType:
    """Keep the input's type if it holds `values`. A labelled variable of another format is a long."""
    type_names, is_integer = list(_NUMERIC_TYPES), not (values % 1).any()
    first_type = variable.storage_type or ("int32" if variable.value_labels else "double")
    for type_name in (*type_names[type_names.index(first_type) :], "double"):
        candidate = _NUMERIC_TYPES[type_name]
        if (is_integer or "f" in candidate.dtype) and (
            (candidate.low <= values) & (values <= candidate.high)
        ).all():
            return candidate
    raise WriteError(
        f"'{variable.column_name}' has a number that is too large for Stata. Export to CSV or Parquet."
    )


def _encode_tag(tag: str, numeric_type: _NumericType) -> int:
    return numeric_type.missing_bits + (ord(tag) - ord("a") + 1) * numeric_type.tag_step


def _encode_text(
    variable: Variable, number: int, release: int, long_strings: dict[tuple[int, int], bytes]
) -> _EncodedVariable:
    """Long strings are added to `long_strings` by row and variable number, and their cells refer to them."""
    texts = [text.encode() for text in variable.values]
    width = max(map(len, texts), default=0) or 1
    if width <= _MAX_FIXED_STRING_BYTES:
        return _EncodedVariable(width, f"%{width}s", np.array(texts, f"S{width}"))
    references, number_bits = np.zeros(len(texts), "<u8"), 16 if release == 118 else 24
    for row_number, text in enumerate(texts, 1):
        if text:
            long_strings[row_number, number] = text
            references[row_number - 1] = row_number << number_bits | number
    return _EncodedVariable(_LONG_STRING_TYPE_CODE, "%9s", references)


def _encode_value_labels(variable: Variable) -> bytes:
    """Stata labels only integers and .a to .z."""
    long_type = _NUMERIC_TYPES["int32"]
    labels: dict[int, Any] = {
        _encode_tag(code, long_type) if isinstance(code, str) else int(code): label
        for code, label in ({} if variable.is_text else variable.value_labels).items()
        if isinstance(code, str) or (code % 1 == 0 and long_type.low <= code <= long_type.high)
    }
    if not labels:
        return b""
    codes = sorted(labels)
    texts = [
        labels[code].encode()[:_MAX_VALUE_LABEL_BYTES].decode(errors="ignore").encode() + b"\0"
        for code in codes
    ]
    *offsets, text_size = accumulate(map(len, texts), initial=0)
    table = np.array([len(codes), text_size, *offsets, *codes], "<i4").tobytes() + b"".join(texts)
    return _wrap_in_tag(
        "lbl", struct.pack("<i", len(table)) + _pad_strings([variable.name], _NAME_BYTES + 3) + table
    )
