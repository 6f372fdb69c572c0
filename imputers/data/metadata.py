"""What reading detected about a file and its columns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol

lazy import pyarrow as pa

from imputers.arrays import Index, Vector


class ValueFormatter(Hashable, Protocol):
    """The notation of a column's numbers or dates."""

    def format_values(self, values: Vector, /) -> pa.StringArray: ...


@dataclass(frozen=True, kw_only=True)
class DetectedFormat:
    """A file's format and dialect. A field that does not apply to the format is None."""

    format: str
    suffix: str = ".csv"
    """The suffix of the most similar writable format."""
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    titles: tuple[str, ...] = ()
    """Lines above the header, which are not part of the table."""
    sheets: tuple[str, ...] = ()
    sheet: str | None = None


@dataclass(frozen=True)
class ParseMetadata:
    """What parsing detected, by column index."""

    markers: dict[int, dict[str, int]] = field(default_factory=dict)
    """The number of cells with each missing-value marker or code; "" stands for empty cells."""
    unparsed_cells: dict[int, dict[str, int]] = field(default_factory=dict)
    """The cells that prevent a column from being parsed as numbers or dates, with their counts."""
    ambiguous_dates: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The date format that was used, and the alternative that also matches."""
    formats: dict[int, ValueFormatter] = field(default_factory=dict)
    """The notation of the observed values, in which imputed values are written too."""
    not_applicable_rows: dict[int, Index] = field(default_factory=dict)
    """The rows in which an empty cell is not a missing value, such as a workbook's formulas."""
