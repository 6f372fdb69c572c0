"""Empty cells whose code in the source says more than "missing": a censoring limit, or "not applicable"."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from imputers.arrays import Index, Mask, Matrix
from imputers.schema import DetectionKind

if TYPE_CHECKING:
    from imputers.data.table import Table

_CENSORED_VALUE = re.compile(
    r"(?P<comparison>[<>]=?|[≤≥])?\s*[$€£]?(?P<number>-?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*[%$€£]?\s*"
    r"(?P<suffix>[-+]|(?:or|and) (?:more|over|above|older|later|less|fewer|under|below|younger|earlier))?"
)
_UPPER_TAIL_MARKS = (">", ">=", "≥", "+", "more", "over", "above", "older", "later")


def parse_censored_value(text: str, decimal_mark: str = ".") -> tuple[float, float] | None:
    """Return the closed interval that `text`, such as `<0.5` or `85+`, denotes, if any."""
    match = _CENSORED_VALUE.fullmatch(text.strip())
    if not match or bool(match["comparison"]) == bool(match["suffix"]):
        return None
    digits, group_separator = match["number"], "." if decimal_mark == "," else ","
    if re.match(rf"-?[1-9]\d{{0,2}}[{group_separator}]\d{{3}}(?!\d)", digits):
        digits = digits.replace(group_separator, "")
    try:
        limit = float(digits.replace(",", "."))
    except ValueError:
        return None
    mark = match["comparison"] or match["suffix"].split()[-1]
    direction = np.inf if mark in _UPPER_TAIL_MARKS else -np.inf
    if mark in ("<", ">"):
        limit = float(np.nextafter(limit, direction))
    return min(limit, direction), max(limit, direction)


@dataclass(frozen=True, eq=False)
class CodedCells:
    """Both mappings are keyed by column index, and have an element for every row."""

    censoring_limits: Mapping[int, Matrix] = field(default_factory=dict)
    """Of shape (rows, 2): the interval that holds each value. It is (-inf, inf) for an uncensored cell."""
    not_applicable: Mapping[int, Mask] = field(default_factory=dict)

    @classmethod
    def from_table(cls, table: Table) -> CodedCells:
        """Look up the source text of the declared missing cells, in the columns that have such codes."""
        censoring_limits, not_applicable, row_count = {}, {}, table.shape[0]
        for column, rows in table.declared_missing_rows.items():
            declaration = table.schema.get_column(column)
            intervals = _parse_censoring_codes(table, column)
            if not (intervals or declaration.not_applicable_codes):
                continue
            (texts,) = table.source.get_raw_text(slice(0, row_count), [column])
            codes = [texts[row].strip().strip('"') for row in rows.tolist()]
            if not intervals.keys().isdisjoint(codes):
                censoring_limits[column] = np.tile([-np.inf, np.inf], (row_count, 1))
                censoring_limits[column][rows] = [intervals.get(code, (-np.inf, np.inf)) for code in codes]
            if (is_skipped := np.isin(codes, declaration.not_applicable_codes)).any():
                not_applicable[column] = np.zeros(row_count, dtype=bool)
                not_applicable[column][rows] = is_skipped
        for column, rows in table.parse_metadata.not_applicable_rows.items():
            not_applicable.setdefault(column, np.zeros(row_count, dtype=bool))[rows] = True
        return cls(censoring_limits, not_applicable)

    def __bool__(self) -> bool:
        return bool(self.censoring_limits or self.not_applicable)

    def get_censored_mask(self, column: int) -> Mask:
        return np.isfinite(self.censoring_limits[column]).any(axis=1)

    def take_rows(self, rows: Index) -> CodedCells:
        return CodedCells(
            {column: limits[rows] for column, limits in self.censoring_limits.items()},
            {column: mask[rows] for column, mask in self.not_applicable.items()},
        )

    def reindex_columns(self, new_columns: Index) -> CodedCells:
        """Key each column by `new_columns[column]`, and omit it if that is negative."""
        kept_columns = {column: int(new) for column, new in enumerate(new_columns) if new >= 0}
        return CodedCells(
            {
                kept_columns[key]: limits
                for key, limits in self.censoring_limits.items()
                if key in kept_columns
            },
            {kept_columns[key]: mask for key, mask in self.not_applicable.items() if key in kept_columns},
        )


NO_CODED_CELLS = CodedCells()


def get_decimal_mark(table: Table, column: int) -> str:
    return getattr(table.parse_metadata.formats.get(column), "decimal_mark", ".")


def _parse_censoring_codes(table: Table, column: int) -> dict[str, tuple[float, float]]:
    declaration = table.schema.get_column(column)
    if not table.schema.is_numeric[column] or DetectionKind.CENSORING in declaration.skip_detection:
        return {}
    decimal_mark = get_decimal_mark(table, column)
    return {
        code.strip(): interval
        for code in declaration.missing
        if (interval := parse_censored_value(code, decimal_mark))
    }
