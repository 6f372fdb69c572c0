"""Writes the imputed values into the input's sheet, and changes no other cell."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from openpyxl.utils.cell import range_boundaries

from imputers.arrays import Index, Vector
from imputers.data.table import decode_column
from imputers.events.writing import FormulaCellsKept
from imputers.io.archives import unpack_archive
from imputers.io.export_plan import ExportPlan
from imputers.io.ooxml import WORKBOOK_PART, OoxmlPackage, add_child, format_column_letters, is_xlsx
from imputers.io.parsing.numbers import round_for_display
from imputers.io.readers.excel import WorkbookSource
from imputers.io.sheet_xml import SheetXml, extract_attribute
from imputers.io.string_blocks import match_pattern, match_values
from imputers.io.writers import excel_cells
from imputers.io.writers.excel_styles import DEFAULT_STYLE_ID, StyleEditor
from imputers.result import Imputation
from imputers.schema import Kind, format_label

_TAGS_BEFORE_CALCULATION_PROPERTIES = ("sheets", "functionGroups", "externalReferences", "definedNames")
_TEXT_CELL_TYPES = ("s", "str", "inlineStr")
_TYPE_SAMPLE_ROWS = 1000
_FORMULA_PATTERN = r"(?s)<f(?:\s[^>]*)?/>|<f[\s>].*?</f>"
_MERGED_RANGE_REGEX = re.compile(rb'<mergeCell ref="([A-Z\d:]+)"\s*/>')

type _ColumnEdit = tuple[Index, int, Index, pa.StringArray]
"""The arguments of `encode_cells`: row numbers, a column number, style IDs and contents."""


def load_input_package(result: Imputation) -> OoxmlPackage | None:
    """Return the input, if it is an .xlsx file with a stylesheet."""
    source = result.table.source
    if not isinstance(source, WorkbookSource):
        return None
    content, _ = unpack_archive(source.data, source.name)
    package = OoxmlPackage(content, source.name) if is_xlsx(content) else None
    return package if package and package.get_relationships("styles") else None


def can_edit_input_workbook(result: Imputation) -> bool:
    """Return whether the input is an .xlsx file with the same rows and columns as `result`."""
    return has_input_shape(result) and bool(load_input_package(result))


def has_input_shape(result: Imputation) -> bool:
    return result.source_rows is None and not result.dropped_columns


def edit_input_sheet(plan: ExportPlan, package: OoxmlPackage, sheet_name: str, styles: StyleEditor) -> None:
    source = plan.result.table.source
    assert isinstance(source, WorkbookSource)
    part_name = package.get_sheet_part_name(sheet_name)
    sheet = SheetXml(package.read_part(part_name))
    editor = _SheetEditor(plan, source, sheet, styles, package.uses_1904_epoch)
    edits = [edit for edit in (*editor.iter_table_edits(), *editor.iter_extra_columns()) if len(edit[0])]
    if not edits:
        return
    rows = np.concatenate([row_numbers for row_numbers, *_ in edits])
    columns = np.concatenate([np.full(len(row_numbers), column) for row_numbers, column, *_ in edits])
    cells = pa.concat_arrays([excel_cells.encode_cells(*edit).cast(pa.large_string()) for edit in edits])
    _update_dimension(sheet, rows, columns)
    _unmerge_cells(sheet, rows, columns)
    package.set_part(part_name, sheet.iter_edited_chunks(rows, columns, cells))
    _request_recalculation(package)


class _SheetEditor:
    def __init__(
        self,
        plan: ExportPlan,
        source: WorkbookSource,
        sheet: SheetXml,
        styles: StyleEditor,
        uses_1904_epoch: bool,
    ) -> None:
        self._plan, self._source, self._sheet, self._styles = plan, source, sheet, styles
        self._uses_1904_epoch = uses_1904_epoch
        self._row_numbers = source.get_grid_rows(plan.result.missing_index.row_count) + source.row_offset + 1

    def iter_table_edits(self) -> Iterator[_ColumnEdit]:
        """Yield the imputed cells, and the emptied cells of codes that stay missing. Formulas are kept."""
        result = self._plan.result
        for column in np.flatnonzero(result.missing_index.counts).tolist():
            column_number, cells = (
                self._source.column_offset + column + 1,
                result.missing_index.get_slice(column),
            )
            values, row_numbers = (
                result.imputed_values[0, cells],
                self._row_numbers[result.missing_index.get_rows(column)],
            )
            stored_cells = self._sheet.get_cells(row_numbers, column_number)
            has_formula, has_value = match_pattern(stored_cells, r"<f[\s>/]"), ~np.isnan(values)
            if kept_count := int((has_formula & has_value).sum()):
                self._plan.log.record_event(
                    FormulaCellsKept(column=result.schema.names[column], count=kept_count)
                )
            style_ids = _get_style_ids(stored_cells, default=-1)

            is_cleared = ~has_value & ~has_formula & self._plan.cleared_mask[cells]
            empty_contents = pa.repeat(excel_cells.EMPTY_CONTENT, int(is_cleared.sum()))
            yield row_numbers[is_cleared], column_number, style_ids[is_cleared].clip(0), empty_contents
            if (is_imputed := has_value & ~has_formula).any():
                encode = self._encode_levels if column in result.schema.levels else self._encode_amounts
                observed_style_ids, contents = encode(column, column_number, values[is_imputed])
                imputed_style_ids = self._get_imputed_style_ids(style_ids[is_imputed], observed_style_ids)
                yield row_numbers[is_imputed], column_number, imputed_style_ids, contents

    def iter_extra_columns(self) -> Iterator[_ColumnEdit]:
        source = self._source
        first_column_number = source.column_offset + len(source.headers) + 1
        for column_number, (name, series) in enumerate(self._plan.extra_columns.items(), first_column_number):
            if source.understood.header_row:
                header_row = np.array([source.understood.header_row])
                style_ids = _get_style_ids(self._sheet.get_cells(header_row, source.column_offset + 1))
                yield header_row, column_number, style_ids, excel_cells.encode_texts([str(name)])
            contents = excel_cells.encode_series(series, self._uses_1904_epoch)
            yield self._row_numbers, column_number, np.full(len(series), DEFAULT_STYLE_ID), contents

    def _encode_levels(self, column: int, column_number: int, codes: Vector) -> tuple[Index, pa.StringArray]:
        """Copy the first observed cell of each level, which keeps its type: text, number, date or boolean."""
        result = self._plan.result
        distinct_codes, inverse = np.unique(codes, return_inverse=True)
        observed_codes = pd.Series(result.original_values[:, column], self._row_numbers).drop_duplicates()
        donors = pd.Index(observed_codes).get_indexer(distinct_codes)
        donor_cells = self._sheet.get_cells(observed_codes.index.to_numpy()[donors], column_number)
        donor_contents = pc.replace_substring_regex(
            pc.replace_substring_regex(donor_cells, _FORMULA_PATTERN, ""),
            r"""^<c(?:\s+(?:[^t\s>/][^\s>/]*))*(\s+t=["']\w+["'])?[^>]*>""",
            r"\1>",
        )
        labels = map(format_label, result.schema.levels[column][distinct_codes.astype(np.intp)])
        has_donor = (donors >= 0) & match_pattern(donor_cells, "</c>")
        contents = pc.if_else(has_donor, donor_contents, excel_cells.encode_texts(labels))
        return _get_style_ids(donor_cells)[inverse], contents.take(inverse)

    def _encode_amounts(
        self, column: int, column_number: int, values: Vector
    ) -> tuple[Index, pa.StringArray]:
        """Encode numbers or dates, as text if the sheet stores the column as text."""
        result, table = self._plan.result, self._plan.result.table
        observed_rows = self._row_numbers[~np.isnan(result.original_values[:, column])][:_TYPE_SAMPLE_ROWS]
        observed_cells = self._sheet.get_cells(observed_rows, column_number)
        is_text = match_values(extract_attribute(observed_cells, "t").fill_null("n"), _TEXT_CELL_TYPES)
        is_date = result.schema.kinds[column] == Kind.DATE
        if not len(observed_rows):
            style_id = self._styles.get_number_style_id("yyyy-mm-dd" if is_date else None)
        else:
            style_id = _get_style_ids(observed_cells)[np.argmin(is_text)]
        if len(observed_rows) and is_text.all():
            contents = excel_cells.encode_texts(
                table.format_values(column, round_for_display(table, column, values))
            )
        else:
            series = pd.Series(decode_column(values, result.schema, column))
            contents = excel_cells.encode_series(series, self._uses_1904_epoch)
        return np.full(len(values), style_id), contents

    def _get_imputed_style_ids(self, own_style_ids: Index, observed_style_ids: Index) -> Index:
        """A cell with no style of its own, marked by -1, is based on the observed one."""
        base_style_ids = np.where(own_style_ids < 0, observed_style_ids, own_style_ids)
        radix = int(observed_style_ids.max()) + 1
        pairs, inverse = np.unique(base_style_ids * radix + observed_style_ids, return_inverse=True)
        return np.array([self._styles.get_imputed_style_id(*divmod(pair, radix)) for pair in pairs.tolist()])[
            inverse
        ]


def _get_style_ids(cells: pa.Array, default: int = DEFAULT_STYLE_ID) -> Index:
    return extract_attribute(cells, "s").cast(pa.int64()).fill_null(default).to_numpy()


def _update_dimension(sheet: SheetXml, rows: Index, columns: Index) -> None:
    """Some readers ignore cells outside the sheet's declared dimension."""
    last_row, last_column = sheet.rows.max(initial=rows.max()), sheet.columns.max(initial=columns.max())
    dimension = f'<dimension ref="A1:{format_column_letters(int(last_column))}{last_row}"'
    sheet.head = re.sub(rb'<dimension ref="[^"]*"', dimension.encode(), sheet.head)


def _unmerge_cells(sheet: SheetXml, rows: Index, columns: Index) -> None:
    """A merged range would hide a value in any cell but its first."""
    order = np.argsort(rows, kind="stable")
    rows, columns = rows[order], columns[order]

    def remove_if_edited(match: re.Match[bytes]) -> bytes:
        left, top, right, bottom = range_boundaries(match[1].decode())
        edited_columns = columns[slice(*rows.searchsorted([top, bottom + 1]))]
        return b"" if ((left <= edited_columns) & (edited_columns <= right)).any() else match[0]

    tail = re.sub(
        rb"<mergeCells [^>/]*>", b"<mergeCells>", _MERGED_RANGE_REGEX.sub(remove_if_edited, sheet.tail)
    )
    sheet.tail = re.sub(rb"<mergeCells>\s*</mergeCells>", b"", tail)


def _request_recalculation(package: OoxmlPackage) -> None:
    """Make Excel recalculate on load, since cached formula values predate the imputed values."""
    workbook = package.get_tree(WORKBOOK_PART)
    properties = workbook.find("{*}calcPr")
    if properties is None:
        predecessors = workbook.iterchildren(*(f"{{*}}{tag}" for tag in _TAGS_BEFORE_CALCULATION_PROPERTIES))
        properties = add_child(workbook, "calcPr", max(map(workbook.index, predecessors)) + 1)
    properties.set("fullCalcOnLoad", "1")
