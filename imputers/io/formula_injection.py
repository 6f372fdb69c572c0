"""Detection and escaping of text that a spreadsheet would evaluate as a formula."""

import re

import pandas as pd

from imputers.data.table import Table

_NUMBER_PATTERN = r"[-+−]?[$€£¥]?[\d.,]*\d(?:[eE][-+]?\d+)?(?:\s?[%‰$€£¥])?"
_FORMATTED_NUMBERS_PATTERN = (
    rf"(?>{_NUMBER_PATTERN})(?:(?: [(\[]|, | to | ± )(?>{_NUMBER_PATTERN})[)\]]?)*\**"
)
"""A number, or an estimate with its interval or spread, such as -6.3% (-8.1% to -4.5%)."""
_FORMULA_PATTERN = re.compile(rf"[\t\r]|\s*+(?:[=@]|(?!{_FORMATTED_NUMBERS_PATTERN}\s*$)[-+](?![-.]*\s*$))")


def is_formula(cell: object) -> bool:
    return isinstance(cell, str) and _FORMULA_PATTERN.match(cell) is not None


def find_formula_columns(table: Table) -> list[str]:
    """Return the columns whose name or cells a spreadsheet would evaluate on opening a CSV file."""
    schema = table.schema
    formula_columns = {column for column, name in enumerate(schema.names) if is_formula(name)}
    for levels, columns in schema.group_columns_by_levels():
        if any(escape_formula(level) != level for level in levels.tolist()):
            formula_columns.update(columns)
    return schema.get_names(sorted(formula_columns))


def encode_safe_csv(frame: pd.DataFrame) -> bytes:
    """Encode a table that Gaplens generated as CSV, with formulas escaped in its header and cells."""
    frame = frame.copy(deep=False)
    for column, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            frame.isetitem(column, frame.iloc[:, column].map(escape_formula, na_action="ignore"))
    return frame.rename(columns=escape_formula).to_csv(index=False, lineterminator="\r\n").encode()


def escape_formula(cell: object) -> object:
    """Prefix a formula with an apostrophe, which makes it text."""
    if not isinstance(cell, str):
        return cell
    # In locales whose list separator is a semicolon, a spreadsheet starts a new cell after each one.
    return ";".join(f"'{field}" if is_formula(field) else field for field in cell.split(";"))
