"""Finds the formula cells of a worksheet, which calamine reports only by their stored results."""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from imputers.io.readers.compound_file import read_stream

_FORMULA_REGEX = re.compile(
    rb"""c [^<>]*?r=["']([A-Z]{1,3})(\d{1,7})["'][^<>/]*>\s*<(?:\w+:)?f\b([^<>]*?)(?:/>|>([^<]*)<)"""
)
_SHARED_INDEX_REGEX = re.compile(rb"""si=["'](\d+)""")
_ARITHMETIC_REGEX = re.compile(rb"(ROUND\(|\$?[A-Z]{1,3}\$?\d+|[-+*/^(),.%\d ])*+")
_RELATIVE_REFERENCE_REGEX = re.compile(rb"(\$?)([A-Z]{1,3})(\d{1,7})")
_ODS_REFERENCE_REGEX = re.compile(r"\[\.([$A-Z\d]+)\]")

# Record types and formula tokens of BIFF8, as in [MS-XLS] 2.3 and 2.5.198.
_BOF, _EOF, _BOUND_SHEET, _FORMULA, _SHARED_FORMULA = 0x0809, 0x000A, 0x0085, 0x0006, 0x04BC
_CELL_RECORDS = frozenset([_FORMULA, 0x00BD, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E])
"""Their body starts with the row and the column, in two bytes each."""
_BIFF8_VERSION = b"\x00\x06"
_FUNCTION_TOKEN, _REFERENCE_TOKEN, _OFFSET_TOKEN = 0x21, 0x24, 0x2C
_OPERAND_BYTES = {
    **dict.fromkeys([*range(0x03, 0x08), *range(0x12, 0x16)], 0),  # operators and parentheses
    0x19: 3,
    0x1E: 2,
    0x1F: 8,  # spaces, and two types of number
    _FUNCTION_TOKEN: 2,
    _REFERENCE_TOKEN: 4,
    _OFFSET_TOKEN: 4,
}
_ROUND_OPERAND = struct.pack("<H", 27)
_SUM_ATTRIBUTE = b"\x19\x10"
_RELATIVE_COLUMN_BIT, _RELATIVE_ROW_BIT = 0x4000, 0x8000


class Formula(NamedTuple):
    row: int
    column: int
    input_columns: tuple[int, ...]
    """The cells of its own row that it uses, if it is arithmetic, which takes an empty cell for zero."""


def iter_xlsx_formulas(xml: bytes) -> Iterator[Formula]:
    if b"f>" not in xml:
        return
    shared_formulas: dict[bytes, tuple[bytes, bytes, int]] = {}
    for letters, digits, attributes, text in _FORMULA_REGEX.findall(xml):
        column = parse_column_letters(letters)
        definition = (text, digits, column)
        if shared_index := _SHARED_INDEX_REGEX.search(attributes):
            definition = shared_formulas.setdefault(shared_index[1], definition)
        text, defining_digits, defining_column = definition
        yield Formula(int(digits) - 1, column, _find_inputs(text, defining_digits, column - defining_column))


def parse_ods_formula(text: str, row: int, column: int) -> Formula:
    """Parse the `table:formula` attribute of a cell, such as `of:=[.A2]*[.B2]`."""
    excel_text = _ODS_REFERENCE_REGEX.sub(r"\1", text.partition("=")[2]).replace(";", ",")
    return Formula(row, column, _find_inputs(excel_text.encode(), b"%d" % (row + 1), 0))


def scan_xls_sheets(content: bytes) -> list[list[Formula]]:
    """Return the formulas of each sheet of an Excel 97 workbook, and no sheets for an earlier version.

    Raises ValueError for a cell outside a sheet's 256 columns, since calamine allocates the whole used range.
    """
    stream = read_stream(content, "Workbook")
    if stream[4:6] != _BIFF8_VERSION:
        return []
    sheet_offsets = [body[:4] for kind, body in _iter_records(stream, 0) if kind == _BOUND_SHEET]
    return [_scan_xls_sheet(stream, int.from_bytes(offset, "little")) for offset in sheet_offsets]


@lru_cache(maxsize=4096)
def parse_column_letters(letters: bytes) -> int:
    """Return the 0-based index of a column such as b"AB"."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _find_inputs(text: bytes, row_digits: bytes, column_shift: int) -> tuple[int, ...]:
    references = _RELATIVE_REFERENCE_REGEX.findall(text) if _ARITHMETIC_REGEX.fullmatch(text) else []
    return tuple(
        parse_column_letters(letters) + (0 if is_absolute else column_shift)
        for is_absolute, letters, digits in references
        if digits == row_digits
    )


def _scan_xls_sheet(stream: bytes, offset: int) -> list[Formula]:
    cells: list[tuple[int, int, bytes]] = []
    shared_tokens: dict[bytes, bytes] = {}
    for kind, body in _iter_records(stream, offset):
        if kind in _CELL_RECORDS and body[3]:
            raise ValueError("a cell lies outside its sheet")
        if kind == _FORMULA:
            row, column, token_size = struct.unpack_from("<2H16xH", body)
            cells.append((row, column, body[22 : 22 + token_size]))
        elif kind == _SHARED_FORMULA and cells:  # it follows the first cell that refers to it
            shared_tokens[cells[-1][2]] = body[10 : 10 + int.from_bytes(body[8:10], "little")]
    return [
        Formula(row, column, _find_token_inputs(shared_tokens.get(tokens, tokens), row, column))
        for row, column, tokens in cells
    ]


def _iter_records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and body of each record of the substream at `offset`, which may nest charts."""
    depth = 0
    while offset + 4 <= len(stream):
        kind, size = struct.unpack_from("<2H", stream, offset)
        if not (depth := depth + (kind == _BOF) - (kind == _EOF)):
            return
        yield kind, stream[offset + 4 : offset + 4 + size]
        offset += 4 + size


def _find_token_inputs(tokens: bytes, row: int, column: int) -> tuple[int, ...]:
    input_columns, offset = [], 0
    while offset < len(tokens):
        # From 0x20, two bits of a token give the class of its operand.
        token = tokens[offset] if tokens[offset] < 0x20 else tokens[offset] & 0x1F | 0x20
        if token not in _OPERAND_BYTES or tokens.startswith(_SUM_ATTRIBUTE, offset):
            return ()
        operand = tokens[offset + 1 : (offset := offset + 1 + _OPERAND_BYTES[token])]
        if token == _FUNCTION_TOKEN and operand != _ROUND_OPERAND:
            return ()
        if token in (_REFERENCE_TOKEN, _OFFSET_TOKEN):
            input_row, flags = struct.unpack("<2H", operand)
            is_offset = token == _OFFSET_TOKEN
            if flags & _RELATIVE_ROW_BIT and input_row == (0 if is_offset else row):
                origin = column if is_offset and flags & _RELATIVE_COLUMN_BIT else 0
                input_columns.append((origin + flags) & 0xFF)
    return tuple(input_columns)
