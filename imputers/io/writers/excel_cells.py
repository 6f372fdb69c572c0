"""The limits of a sheet, and the encoding of values as the XML of its cells.

A cell's content is its XML after the address and the style, such as `><v>1</v></c>`.
"""

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Index, Vector
from imputers.io.export_plan import ExportPlan, WriteError, format_as_text
from imputers.io.ooxml import format_column_letters
from imputers.io.sheet_xml import MAX_COLUMNS
from imputers.io.string_blocks import concatenate_strings
from imputers.schema import SECONDS_PER_DAY

MAX_DATA_ROWS = 1_048_575
"""Excel's row limit, less the header."""
MAX_TEXT_LENGTH = 32_767
EMPTY_CONTENT = "/>"
_INTEGER_PRECISION_LIMIT = 10**15
_UNIX_EPOCH_SERIALS = {False: 25_569, True: 24_107}
_FIRST_DATE_SERIALS = {False: 61, True: 0}
"""By whether the workbook counts from 1904. Programs disagree on the serials before 1 March 1900."""
_XML_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
# Excel decodes _xHHHH_, so a literal one needs its underscore encoded (ECMA-376, ST_Xstring).
_ESCAPED_CHARACTER_REGEX = re.compile(r"[&<>\r\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def fits_in_sheet(plan: ExportPlan) -> bool:
    return plan.row_count <= MAX_DATA_ROWS and len(plan.column_names) <= MAX_COLUMNS


def encode_cells(row_numbers: Index, column_number: int, style_ids: Index, contents: pa.Array) -> pa.Array:
    """Return the XML of cells of one column."""
    address_prefix = f'<c r="{format_column_letters(column_number)}'
    return concatenate_strings(
        address_prefix, pa.array(row_numbers), '" s="', pa.array(style_ids), '"', contents
    )


def encode_series(series: pd.Series, uses_1904_epoch: bool) -> pa.StringArray:
    """Return the content of each cell. A value that a sheet cannot represent becomes text."""
    if series.dtype.kind == "f":
        return encode_numbers(series.to_numpy(series.dtype.type, na_value=np.nan))
    if not isinstance(series.dtype, pd.CategoricalDtype) and is_naive_datetime(series):
        return encode_dates(pd.to_datetime(series), uses_1904_epoch)
    codes, values = pd.factorize(format_as_text(series) if _has_nested_values(series) else series)
    contents = map(_encode_value, values.astype(object))
    return pa.array([*contents, EMPTY_CONTENT], pa.string()).take(codes % (len(values) + 1))


def is_naive_datetime(series: pd.Series) -> bool:
    if series.dtype.kind not in "MO" or pd.api.types.infer_dtype(series) not in (
        "datetime64",
        "datetime",
        "date",
    ):
        return False
    return all(getattr(value, "tzinfo", None) is None for value in series.dropna().iloc[:1])


def encode_numbers(values: Vector) -> pa.StringArray:
    return concatenate_strings("><v>", pa.array(values, from_pandas=True), "</v></c>").fill_null(
        EMPTY_CONTENT
    )


def encode_dates(times: pd.Series, uses_1904_epoch: bool) -> pa.StringArray:
    seconds = (times - pd.Timestamp(0).as_unit("s")).dt.total_seconds().to_numpy(float, na_value=np.nan)
    serials = seconds / SECONDS_PER_DAY + _UNIX_EPOCH_SERIALS[uses_1904_epoch]
    is_too_early = serials < _FIRST_DATE_SERIALS[uses_1904_epoch]
    texts = (time.isoformat(" ").removesuffix(" 00:00:00") for time in times[is_too_early])
    return pc.replace_with_mask(encode_numbers(serials), pa.array(is_too_early), encode_texts(texts))


def encode_texts(texts: Iterable[str]) -> pa.StringArray:
    return pa.array([_encode_text(text) for text in texts], pa.string())


def _has_nested_values(series: pd.Series) -> bool:
    return series.dtype.kind in "OV" and not series.astype(object).map(pd.api.types.is_hashable).all()


def _encode_value(value: object) -> str:
    if isinstance(value, bool | np.bool):
        return f' t="b"><v>{int(value)}</v></c>'
    if isinstance(value, int | float | Decimal | np.number):
        limit = np.inf if isinstance(value, float | np.floating) else _INTEGER_PRECISION_LIMIT
        if abs(float(value)) < limit:
            return f"><v>{value}</v></c>"
    return _encode_text(str(value))


def _encode_text(text: str) -> str:
    """An inline string is never evaluated, even if it starts with '='."""
    if len(text) > MAX_TEXT_LENGTH:
        raise WriteError(
            f"A cell has {len(text):,} characters, and Excel holds at most {MAX_TEXT_LENGTH:,}. Export to "
            "CSV."
        )
    escaped = _ESCAPED_CHARACTER_REGEX.sub(
        lambda match: _XML_ESCAPES.get(match[0]) or f"_x{ord(match[0]):04X}_", text
    )
    return f' t="inlineStr"><is><t xml:space="preserve">{escaped}</t></is></c>'
