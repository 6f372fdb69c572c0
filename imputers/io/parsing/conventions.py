"""Resolves a file's decimal mark and date order from its options, its first rows and an earlier file."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputers.io.parsing.codes import is_multiple_choice
from imputers.io.parsing.numbers import detect_decimal_mark
from imputers.io.parsing.type_inference import ParseConventions
from imputers.io.string_blocks import StringBlock
from imputers.recipe import ReadOptions

_SAMPLE_CELL_COUNT = 20_000


def detect_block_decimal_mark(block: StringBlock) -> Literal[".", ","] | None:
    """Return the decimal mark that the first rows of `block` prove."""
    sample_row_count = min(block.row_count, max(_SAMPLE_CELL_COUNT // block.column_count, 2))
    sample = block.select_rows(np.arange(sample_row_count))
    mark = detect_decimal_mark(_get_distinct_cells(sample))
    if mark == "," and sample.column_count < sample.row_count:
        columns_with_amounts = [
            column
            for column in range(sample.column_count)
            if not is_multiple_choice(_get_distinct_cells(sample.select_columns([column])))
        ]
        return detect_decimal_mark(_get_distinct_cells(sample.select_columns(columns_with_amounts)))
    return mark


def resolve_conventions(
    options: ReadOptions,
    inherited: ReadOptions,
    file_mark: str | None,
    separator: str | None,
    has_quotes: bool,
) -> ParseConventions:
    """`options` precede `file_mark`, the decimal mark that the file proves, which precedes `inherited`."""
    known_mark = options.decimal or file_mark or inherited.decimal
    has_semicolons = separator == ";"
    decimal_mark = known_mark or ("," if has_semicolons else ".")
    is_european_locale = decimal_mark == "," or has_semicolons
    date_order = options.dates or inherited.dates
    return ParseConventions(
        has_quotes=has_quotes,
        decimal_mark=decimal_mark,
        is_decimal_declared=options.decimal is not None,
        is_decimal_known=known_mark is not None,
        day_first=date_order == "day-first" if date_order else is_european_locale,
        is_date_order_declared=options.dates is not None,
        is_date_order_known=date_order is not None,
        year_ranges={name: (first, last) for name, first, last in (*inherited.years, *options.years)},
    )


def _get_distinct_cells(block: StringBlock) -> pa.Array:
    cells = pc.utf8_trim_whitespace(block.unquoted_cells.unique()[:_SAMPLE_CELL_COUNT])
    return cells.filter(pc.not_equal(cells, ""))
