"""Creates an empty workbook, and encodes the XML of a whole new sheet."""

import io
from collections.abc import Buffer, Iterator, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
lazy import openpyxl

from imputers.io.ooxml import OoxmlPackage
from imputers.io.sheet_xml import encode_row_tags, join_tokens
from imputers.io.string_blocks import concatenate_strings
from imputers.io.writers import excel_cells

DATE_FORMAT_CODE = "yyyy-mm-dd"
DATETIME_FORMAT_CODE = "yyyy-mm-dd hh:mm:ss"


def create_package(is_visible_by_sheet: Mapping[str, bool], active_sheet: str) -> OoxmlPackage:
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.worksheets[0])
    for name, is_visible in is_visible_by_sheet.items():
        workbook.create_sheet(name).sheet_state = "visible" if is_visible else "hidden"
    workbook.active = list(is_visible_by_sheet).index(active_sheet)
    workbook.save(stream)
    return OoxmlPackage(stream.getvalue())


def wrap_rows(package: OoxmlPackage, head: str, rows: Iterator[Buffer]) -> Iterator[Buffer]:
    opening = (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<worksheet xmlns="{package.namespace}">{head}<sheetData>'
    )
    return chain([opening.encode()], rows, [b"</sheetData></worksheet>"])


def encode_column_widths(widths: list[int]) -> str:
    columns = (
        f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
        for number, width in enumerate(widths, 1)
    )
    return f"<cols>{''.join(columns)}</cols>"


def encode_rows(first_row_number: int, style_ids: np.ndarray, contents: list[pa.StringArray]) -> Buffer:
    """Encode consecutive rows from `style_ids` of shape (rows, columns), and each column's contents."""
    row_numbers = first_row_number + np.arange(len(style_ids))
    columns = (
        excel_cells.encode_cells(row_numbers, position + 1, style_ids[:, position], column_contents)
        for position, column_contents in enumerate(contents)
    )
    return join_tokens(concatenate_strings(encode_row_tags(row_numbers), *columns, "</row>"))
