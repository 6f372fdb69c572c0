"""What calamine does not report: a worksheet's extent, and the merges, errors and formulas of ODS."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree

from imputers import limits
from imputers.errors import ReadError
from imputers.io.readers.formula_cells import Formula, parse_column_letters, parse_ods_formula

type CellIndex = tuple[int, int]
"""A 0-based row and column."""

_CELL_ADDRESS_REGEX = re.compile(rb"""c [^>]*?r=["']([A-Z]{1,9})(\d{1,12})["'][^>/]*>""")
_MAX_SPARSE_RANGE_CELLS = 20_000_000
_MAX_RANGE_CELLS_PER_STORED_CELL = 100
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"


def validate_used_range(xml: bytes, file_name: str) -> None:
    """Calamine allocates a sheet's whole used range, so one distant cell could exhaust memory."""
    stored_cell_count = xml.count(b"<v>") + xml.count(b"<is>")
    max_range_size = _MAX_SPARSE_RANGE_CELLS + _MAX_RANGE_CELLS_PER_STORED_CELL * stored_cell_count
    # One search shows that most sheets have no address outside a small range.
    document = pa.array([xml], pa.large_binary())
    for letter_count, column_count in ((1, 26), (2, 702)):
        digit_count = len(str(max_range_size // column_count)) - 1
        distant_address = rf"""r=["']([A-Z]{{{letter_count + 1},}}\d|[A-Z]+\d{{{digit_count + 1}}})"""
        if not pc.match_substring_regex(document, distant_address)[0].as_py():
            return
    last_row, last_letters, cell_count = 0, b"", 0
    for match in _CELL_ADDRESS_REGEX.finditer(xml):
        last_row, cell_count = max(last_row, int(match[2])), cell_count + 1
        last_letters = max(last_letters, match[1], key=parse_column_letters)
    range_size = last_row * (parse_column_letters(last_letters) + 1)
    limits.enforce_limit(limits.CELLS, range_size)
    if range_size > _MAX_SPARSE_RANGE_CELLS + _MAX_RANGE_CELLS_PER_STORED_CELL * cell_count:
        raise ReadError(
            f"'{file_name}' has a sheet that is nearly empty but extends to "
            f"{last_letters.decode()}{last_row}. Delete the stray cells, or save the table as CSV."
        )


class OdsCells(NamedTuple):
    merges: list[tuple[CellIndex, CellIndex]]
    """The first and last cell of each vertical merge."""
    errors: list[tuple[CellIndex, CellIndex, str]]
    """The first and last cell of each run of equal error values."""
    formulas: list[Formula]


def find_special_ods_cells(xml: bytes, sheet_name: str) -> OdsCells:
    merges, errors, formulas = special_cells = OdsCells([], [], [])
    if not any(marker in xml for marker in (b"number-rows-spanned", b'value-type="error"', b":formula=")):
        return special_cells
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, no_network=True))
    table = next(
        table for table in root.iter(f"{_ODS_TABLE}table") if table.get(f"{_ODS_TABLE}name") == sheet_name
    )
    row = 0
    for row_element in table.iter(f"{_ODS_TABLE}table-row"):
        column, row_count = 0, int(row_element.get(f"{_ODS_TABLE}number-rows-repeated", 1))
        for cell in row_element.iterchildren(etree.Element):
            column_count = int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            if (row_span := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
                column_span = int(cell.get(f"{_ODS_TABLE}number-columns-spanned", 1))
                merges.append(((row, column), (row + row_span - 1, column + column_span - 1)))
            if cell.get(_ODS_VALUE_TYPE) == "error":
                last_cell = (row + row_count - 1, column + column_count - 1)
                errors.append(((row, column), last_cell, cell.findtext("{*}p", "")))
            if text := cell.get(f"{_ODS_TABLE}formula"):
                formulas.append(parse_ods_formula(text, row, column))
            column += column_count
        row += row_count
    return special_cells
