"""Loads the worksheets of an Excel or OpenDocument workbook, and selects the one that holds the table."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from imputers.errors import InvalidParameterError, ReadError
from imputers.formatting import format_names
from imputers.io.archives import DECOMPRESSION_CHUNK_BYTES, ZIP_SIGNATURE
from imputers.io.format_detection import COMPOUND_FILE_SIGNATURE
from imputers.io.layout.cell_types import CellType, classify_cells
from imputers.io.layout.header import HEADER_SEARCH_ROWS, find_named_row
from imputers.io.ooxml import OoxmlPackage, is_xlsx
from imputers.io.readers.formula_cells import Formula, iter_xlsx_formulas, scan_xls_sheets
from imputers.io.readers.worksheet_xml import find_special_ods_cells, validate_used_range
from imputers.recipe import ReadOptions
from imputers.schema import format_label

_DOCUMENTATION_NAME_REGEX = re.compile(
    r"(?i)cover|read ?me|notes?\b|info|about|contents|index|meta|legend|codebook|dictionary|summary|hinweis"
    r"|deckblatt|inhalt|titel|title"
)
_ISO_DURATION_REGEX = re.compile(r"PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")
_MAX_COVER_ROWS = 12
_MAX_SAMPLED_COLUMNS = 30


class Worksheet(NamedTuple):
    name: str
    cells: list[list[Any]]
    """Typed cells by row, starting at A1. An empty cell is None."""
    all_sheet_names: tuple[str, ...]
    formulas: Sequence[Formula]
    is_visible: bool


class Workbook:
    def __init__(self, content: bytes, file_name: str) -> None:
        self._file_name = file_name
        self._xls_formulas = scan_xls_sheets(content) if content.startswith(COMPOUND_FILE_SIGNATURE) else []
        self._archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(ZIP_SIGNATURE) else None
        self._package = OoxmlPackage(content) if is_xlsx(content) else None
        self._is_ods = self._archive is not None and "mimetype" in self._archive.namelist()
        self._workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        entries = [entry for entry in self._workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
        self.sheet_names = tuple(entry.name for entry in entries)
        if not entries:
            raise ReadError(f"'{file_name}' has no worksheet. Choose a file that contains a table.")
        visible_names = [entry.name for entry in entries if entry.visible == SheetVisibleEnum.Visible]
        self._candidate_names = visible_names or list(self.sheet_names)
        self._sheets: dict[str, tuple[CalamineSheet, bytes]] = {}

    def select_sheet(self, options: ReadOptions, inherited: ReadOptions) -> str:
        """Return the declared sheet, or the one with an earlier file's columns, or the first with data."""
        if options.sheet in self.sheet_names:
            return str(options.sheet)
        column_names = options.column_names or inherited.column_names
        if column_names and options.sheet in (None, inherited.sheet):
            for name in sorted(self._candidate_names, key=lambda name: name != inherited.sheet):
                if find_named_row(self._get_leading_rows(name), column_names) is not None:
                    return name
        if options.sheet is not None:
            raise InvalidParameterError(
                f"'{self._file_name}' has no sheet '{options.sheet}'. Its sheets are "
                f"{format_names(self.sheet_names)}."
            )
        selected_name = self._candidate_names[0]
        for name in self._candidate_names[1:]:
            if not (size_ratio := self._get_required_size_ratio(selected_name)):
                break
            if self._get_size(name) > size_ratio * self._get_size(selected_name):
                selected_name = name
        return selected_name

    def load_worksheet(self, name: str) -> Worksheet:
        sheet, xml = self._get_sheet(name)
        cells: list[list[Any]] = sheet.to_python(
            skip_empty_area=False, preserve_errors=True, empty_as_none=True
        )
        width = len(cells[0]) if cells else 0
        if self._archive and self._is_ods:
            xml = self._archive.read("content.xml")
            merged_ranges, errors, formulas = find_special_ods_cells(xml, name)
            if b'time-value="PT' in xml:
                cells = [list(map(_parse_ods_duration, row)) for row in cells]
            for (top, left), (bottom, right), error_value in errors:
                for row in cells[top : bottom + 1]:
                    row[left : right + 1] = [error_value] * len(row[left : right + 1])
        else:
            merged_ranges = sheet.merged_cell_ranges if self._has_merges(xml) else []
            formulas = list(iter_xlsx_formulas(xml))
            if self._xls_formulas:
                formulas = self._xls_formulas[self._workbook.sheet_names.index(name)]
        for (top, left), (bottom, right) in merged_ranges:
            # A vertically merged label applies to every row that it spans.
            if left == right < width:
                for row in cells[top + 1 : bottom + 1]:
                    row[left] = cells[top][left]
        formulas = [cell for cell in formulas if cell.row < len(cells) and cell.column < width]
        return Worksheet(name, cells, self.sheet_names, formulas, name in self._candidate_names)

    def verify_checksums(self, sheet_name: str) -> None:
        """Read the parts other than the sheet `sheet_name`, since an export copies them."""
        if self._archive and self._package:
            loaded_parts = set(map(self._package.get_sheet_part_name, {*self._sheets, sheet_name}))
            for part_name in set(self._archive.namelist()) - loaded_parts:
                with self._archive.open(part_name) as stream:
                    while stream.read(DECOMPRESSION_CHUNK_BYTES):
                        pass

    def _get_sheet(self, name: str) -> tuple[CalamineSheet, bytes]:
        """Return a sheet, and its XML if the workbook is an .xlsx file."""
        if name not in self._sheets:
            xml = b""
            if self._archive and self._package:
                xml = self._archive.read(self._package.get_sheet_part_name(name))
                validate_used_range(xml, self._file_name)
            sheet = self._workbook.get_sheet_by_name(name, load_merged_cells=self._has_merges(xml))
            self._sheets[name] = sheet, xml
        return self._sheets[name]

    def _has_merges(self, xml: bytes) -> bool:
        """Return whether calamine may find merged cells, which takes it a second pass over the sheet."""
        return not self._is_ods and (self._package is None or b"mergeCell" in xml)

    def _get_size(self, name: str) -> int:
        """Return the number of cells in the used range, or 0 if that is too small for a table."""
        sheet, _ = self._get_sheet(name)
        return sheet.height * sheet.width if sheet.height > 2 and sheet.width > 1 else 0

    def _get_leading_rows(self, name: str) -> list[list[str]]:
        rows = self._get_sheet(name)[0].to_python(nrows=HEADER_SEARCH_ROWS)
        return [[format_cell(cell, ".").strip() for cell in row] for row in rows]

    def _get_required_size_ratio(self, name: str) -> int | None:
        """Return how many times larger a later sheet must be to be preferred, or None if this one is data."""
        if not self._get_size(name) or _DOCUMENTATION_NAME_REGEX.search(name):
            return 1
        rows = [row[:_MAX_SAMPLED_COLUMNS] for row in self._get_leading_rows(name)]
        types = classify_cells([cell for row in rows for cell in row]).reshape(len(rows), -1)[
            len(rows) // 3 :
        ]
        quantity_counts = (types == CellType.QUANTITY).sum(axis=0)
        if not (quantity_counts > 4 * (types == CellType.TEXT).sum(axis=0) + 1).any():
            return 2
        return 20 if len(rows) <= _MAX_COVER_ROWS else None


def _parse_ods_duration(cell: object) -> object:
    """Calamine returns a duration of 24 hours or more as its ISO 8601 text."""
    if not (isinstance(cell, str) and (match := _ISO_DURATION_REGEX.fullmatch(cell))):
        return cell
    return timedelta(hours=int(match[1]), minutes=int(match[2]), seconds=float(match[3]))


def format_cell(cell: object, decimal_mark: str) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    return cell.isoformat() if isinstance(cell, date) else format_label(cell).replace(".", decimal_mark)
