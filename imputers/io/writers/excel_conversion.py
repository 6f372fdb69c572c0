"""Converts an .xls, .xlsb or OpenDocument workbook to .xlsx, with the value of every cell of every sheet."""

import io
import re
from collections.abc import Buffer, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CellError

from imputers.data.dataframe import make_unique_names
from imputers.io.ooxml import OoxmlPackage, format_column_letters
from imputers.io.readers.excel import WorkbookSource
from imputers.io.string_blocks import CELLS_PER_BLOCK
from imputers.io.writers import excel_cells
from imputers.io.writers.excel_sheets import (
    DATE_FORMAT_CODE,
    DATETIME_FORMAT_CODE,
    create_package,
    encode_column_widths,
    encode_rows,
    wrap_rows,
)
from imputers.io.writers.excel_styles import StyleEditor
from imputers.numerics.chunking import make_chunks

_MAX_SHEET_NAME_LENGTH = 31
_FORMAT_CODES = {
    date: DATE_FORMAT_CODE,
    datetime: DATETIME_FORMAT_CODE,
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def convert_workbook(source: WorkbookSource) -> tuple[OoxmlPackage, str]:
    """Return the converted workbook, and the name in it of the sheet that holds the table."""
    worksheets = source.load_all_worksheets()
    names = make_unique_names(
        re.sub(r"[\\*?:/\[\]\x00-\x1f]", "_", sheet.name)[:_MAX_SHEET_NAME_LENGTH] for sheet in worksheets
    )
    table_index = [sheet.name for sheet in worksheets].index(str(source.understood.sheet))
    is_visible = {name: sheet.is_visible for name, sheet in zip(names, worksheets, strict=True)}
    package = create_package(is_visible | {names[table_index]: True}, names[table_index])
    styles = StyleEditor(package)
    style_ids = {cell_type: styles.get_number_style_id(code) for cell_type, code in _FORMAT_CODES.items()}
    for name, sheet in zip(names, worksheets, strict=True):
        if sheet.cells:
            package.set_part(
                package.get_sheet_part_name(name), _encode_sheet(sheet.cells, package, style_ids)
            )
    stream = io.BytesIO()
    package.save_as_xlsx(stream)
    return OoxmlPackage(stream.getvalue(), source.name), names[table_index]


def _encode_sheet(
    rows: list[list[Any]], package: OoxmlPackage, style_ids: dict[type, int]
) -> Iterator[Buffer]:
    cells = np.array(rows, dtype=object)
    cell_types = np.frompyfunc(type, 1, 1)(cells)
    cell_style_ids = np.frompyfunc(lambda cell_type: style_ids.get(cell_type, 0), 1, 1)(cell_types).astype(
        int
    )
    blocks = (
        encode_rows(block.start + 1, cell_style_ids[block], list(map(_encode_column, cells[block].T)))
        for block in make_chunks(len(cells), max(CELLS_PER_BLOCK // cells.shape[1], 1))
    )
    # A date that is wider than its column is displayed as ####.
    widths = np.where((cell_style_ids == style_ids[datetime]).any(axis=0), 21, 13).tolist()
    dimension = f'<dimension ref="A1:{format_column_letters(cells.shape[1])}{len(cells)}"/>'
    return wrap_rows(package, dimension + encode_column_widths(widths), blocks)


def _encode_column(cells: np.ndarray) -> pa.StringArray:
    contents = np.empty(len(cells), dtype=object)
    type_codes, cell_types = pd.factorize(np.frompyfunc(type, 1, 1)(cells))
    for code, cell_type in enumerate(cell_types):
        series = pd.Series(cells[type_codes == code], dtype=object)
        if cell_type is CellError:
            encoded = pa.array([f' t="e"><v>{error.value}</v></c>' for error in series])
        else:
            if cell_type in (time, timedelta):
                series = pd.to_timedelta(series.map(str)) / pd.Timedelta(days=1)
            encoded = excel_cells.encode_series(series.infer_objects(), uses_1904_epoch=False)
        contents[type_codes == code] = encoded.to_numpy(zero_copy_only=False)
    return pa.array(contents, pa.string())
