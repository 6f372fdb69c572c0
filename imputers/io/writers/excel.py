"""Writes Excel. An .xlsx input comes back as the same workbook, edited or with the data in a new sheet."""

from collections.abc import Buffer, Iterator
from itertools import chain
from typing import IO

import numpy as np
import pandas as pd

from imputers.data.dataframe import make_unique_names
from imputers.events.writing import SheetAdded, WorkbookConverted
from imputers.formatting import format_count
from imputers.io.export_plan import ExportPlan, WriteError
from imputers.io.file_source import translate_read_errors
from imputers.io.ooxml import OoxmlPackage, format_column_letters
from imputers.io.parsing.numbers import NumberFormat
from imputers.io.readers.excel import WorkbookSource
from imputers.io.sheet_xml import MAX_COLUMNS
from imputers.io.string_blocks import CELLS_PER_BLOCK
from imputers.io.writers import excel_cells
from imputers.io.writers.excel_conversion import convert_workbook
from imputers.io.writers.excel_in_place import edit_input_sheet, has_input_shape, load_input_package
from imputers.io.writers.excel_sheets import (
    DATE_FORMAT_CODE,
    DATETIME_FORMAT_CODE,
    create_package,
    encode_column_widths,
    encode_rows,
    wrap_rows,
)
from imputers.io.writers.excel_styles import DEFAULT_STYLE_ID, StyleEditor
from imputers.numerics.chunking import make_chunks
from imputers.result import Imputation

DATA_SHEET_NAME = "Completed"
METHOD_SHEET_NAME = "Method"
_METHOD_SHEET_COLUMN_WIDTHS = (24, 110)
_COLUMN_WIDTH_RANGE = (11, 40)
_FROZEN_HEADER_VIEW = (
    '<sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
)
_MIN_BLOCK_ROWS = 1000
_ZIP64_CELL_COUNT = 20_000_000
"""From this size a sheet's XML may exceed 2 GiB. That needs ZIP64, which some programs reject."""


def write_workbook(stream: IO[bytes], plan: ExportPlan) -> None:
    if not excel_cells.fits_in_sheet(plan):
        raise WriteError(
            f"The table has {plan.row_count:,} rows and {len(plan.column_names):,} columns, and a sheet "
            f"holds at most {excel_cells.MAX_DATA_ROWS:,} by {MAX_COLUMNS:,}. Export to CSV or Parquet."
        )
    result, source = plan.result, plan.result.table.source
    with translate_read_errors("a workbook", source.name):
        package, input_sheet_name = load_input_package(result), str(source.understood.sheet)
        if package is None and isinstance(source, WorkbookSource):
            package, input_sheet_name = convert_workbook(source)
            plan.log.record_event(WorkbookConverted())
    if package is None:
        package = create_package({DATA_SHEET_NAME: True}, DATA_SHEET_NAME)
        styles = StyleEditor(package)
        package.set_part(
            package.get_sheet_part_name(DATA_SHEET_NAME), _encode_data_sheet(plan, package, styles)
        )
    elif not plan.layout and has_input_shape(result):
        with translate_read_errors("a workbook", source.name):
            styles = StyleEditor(package)
            edit_input_sheet(plan, package, input_sheet_name, styles)
    else:
        with translate_read_errors("a workbook", source.name):
            styles = StyleEditor(package)
        sheet_name = _get_unused_sheet_name(package, DATA_SHEET_NAME)
        package.add_sheet(sheet_name, _encode_data_sheet(plan, package, styles), is_first=True)
        plan.log.record_event(SheetAdded(sheet_name, input_sheet_name))
    if method_rows := list(_iter_method_rows(result)):
        sheet_name = _get_unused_sheet_name(package, METHOD_SHEET_NAME)
        package.add_sheet(sheet_name, _encode_method_sheet(method_rows, package, styles))
    package.save_as_xlsx(stream, force_zip64=plan.row_count * len(plan.column_names) >= _ZIP64_CELL_COUNT)


def _get_unused_sheet_name(package: OoxmlPackage, name: str) -> str:
    existing_names = [name.capitalize() for name in package.get_sheet_entries()]  # Excel ignores their case
    return make_unique_names([*existing_names, name])[-1]


def _encode_data_sheet(plan: ExportPlan, package: OoxmlPackage, styles: StyleEditor) -> Iterator[Buffer]:
    """Add the styles at once, and return an iterator that encodes the rows while the package is saved."""
    result, names, table_columns = plan.result, plan.column_names, plan.table_columns
    frames = plan.iter_frames()
    first_frame, first_values = next(frames)
    formats = result.table.parse_metadata.formats
    format_codes = [
        _build_format_code(series, formats.get(table_columns.get(position, -1)))
        for position, (_, series) in enumerate(first_frame.items())
    ]
    style_ids = [styles.get_number_style_id(code) for code in format_codes]
    imputed_style_ids = [styles.get_imputed_style_id(DEFAULT_STYLE_ID, style_id) for style_id in style_ids]
    header_style_id, uses_1904_epoch = styles.add_bold_style(), package.uses_1904_epoch

    def iter_rows() -> Iterator[Buffer]:
        header_contents = [excel_cells.encode_texts([name]) for name in names]
        yield encode_rows(1, np.full((1, len(names)), header_style_id), header_contents)
        output_positions = np.zeros(len(result.schema), np.intp)
        output_positions[list(table_columns.values())] = list(table_columns)
        cell_rows, cell_columns = result.missing_index.get_coordinates()
        is_retained = np.isin(cell_columns, result.retained_columns)
        for number, (frame, imputed_values) in enumerate(chain([(first_frame, first_values)], frames)):
            imputed_mask, is_imputed = np.zeros(frame.shape, bool), is_retained & ~np.isnan(imputed_values)
            imputed_mask[cell_rows[is_imputed], output_positions[cell_columns[is_imputed]]] = True
            for rows in make_chunks(len(frame), max(CELLS_PER_BLOCK // len(names), _MIN_BLOCK_ROWS)):
                columns = frame.iloc[rows].items()
                contents = [excel_cells.encode_series(series, uses_1904_epoch) for _, series in columns]
                block_style_ids = np.where(imputed_mask[rows], imputed_style_ids, style_ids)
                yield encode_rows(2 + number * len(frame) + rows.start, block_style_ids, contents)

    lengths = [
        max(len(name), len(code) if code == DATETIME_FORMAT_CODE else 0) + 2
        for name, code in zip(names, format_codes, strict=True)
    ]
    dimension = f'<dimension ref="A1:{format_column_letters(len(names))}{plan.row_count + 1}"/>'
    head = (
        dimension
        + _FROZEN_HEADER_VIEW
        + encode_column_widths(np.clip(lengths, *_COLUMN_WIDTH_RANGE).tolist())
    )
    return wrap_rows(package, head, iter_rows())


def _encode_method_sheet(
    rows: list[tuple[str, str]], package: OoxmlPackage, styles: StyleEditor
) -> Iterator[Buffer]:
    style_ids = np.tile([styles.add_bold_style(), DEFAULT_STYLE_ID], (len(rows), 1))
    contents = [excel_cells.encode_texts(texts) for texts in zip(*rows, strict=True)]
    head = encode_column_widths(list(_METHOD_SHEET_COLUMN_WIDTHS))
    return wrap_rows(package, head, iter([encode_rows(1, style_ids, contents)]))


def _iter_method_rows(result: Imputation) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) rows of the method sheet; none if no method was run."""
    recipe, max_length = result.recipe, excel_cells.MAX_TEXT_LENGTH
    if not (recipe.record or result.imputed_count):
        return
    yield "Made by", "Gaplens"
    yield "Input", result.table.source.name
    yield "Method", " ".join([recipe.method, *(f"{name}={value}" for name, value in recipe.params.items())])
    yield "Imputed datasets (m)", str(result.m)
    yield "Seed", str(recipe.seed)
    imputed_cells = format_count(result.imputed_count, "cell")
    yield "Imputed", f"{imputed_cells}, shaded and in italics. They are estimates, not observations."
    for event in result.events:
        yield event.topic.capitalize(), str(event)[:max_length]
    for index, line in enumerate(recipe.to_json().splitlines()):
        yield "Recipe" if index == 0 else "", line[:max_length]


def _build_format_code(series: pd.Series, value_format: object) -> str | None:
    """Return the Excel number format of dates, or the one that keeps trailing zeros and a unit."""
    if excel_cells.is_naive_datetime(series):
        times = pd.to_datetime(series).dropna()
        return DATE_FORMAT_CODE if (times == times.dt.floor("D")).all() else DATETIME_FORMAT_CODE
    if not isinstance(value_format, NumberFormat):
        return None
    decimal_places = value_format.min_decimal_places
    if decimal_places <= 1 and not (value_format.prefix or value_format.suffix):
        return None
    integer_code = "#,##0" if value_format.group_separator else "0"
    digits_code = f"{integer_code}.{'0' * decimal_places}" if decimal_places else "General"
    prefix, suffix = (f'"{unit}"' if unit else "" for unit in (value_format.prefix, value_format.suffix))
    return prefix + digits_code + ("" if prefix or suffix else "######") + suffix
