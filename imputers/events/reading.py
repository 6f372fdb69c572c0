"""Events recorded while reading a file or a partitioned dataset.

Reports print the redacted messages, which omit all text taken from the file: cells, titles and sheet names.
"""

from enum import StrEnum

from imputers.events import Event, Topic
from imputers.formatting import format_count, format_names

_MAX_TITLE_LENGTH = 60
_MAX_TITLES_SHOWN = 3
_KEEP_ROW_HINT = "If they are records, set empty rows to 'keep'."


class RowType(StrEnum):
    """The type of a row under the header that is not a record."""

    REPEATED_HEADER = "repeated header"
    NOTE = "note"
    TOTAL = "total"


class EncodingAssumed(Event, frozen=True):
    """The file is not valid Unicode, and was decoded as Windows-1252."""

    topic = Topic.READING

    def format_message(self) -> str:
        return "Read as Windows-1252, since it is not Unicode. If letters look wrong, set the encoding."


class SheetSelected(Event, frozen=True):
    """One of several worksheets was selected automatically."""

    topic = Topic.READING
    sheet: str
    other_sheets: tuple[str, ...]

    def format_message(self) -> str:
        return f"Read the sheet '{self.sheet}'. The workbook also has {format_names(self.other_sheets)}."

    def format_redacted_message(self) -> str:
        return f"Read one of the workbook's {format_count(len(self.other_sheets) + 1, 'sheet')}."


class TitleRowsSkipped(Event, frozen=True):
    """Rows above the header were excluded from the table."""

    topic = Topic.READING
    titles: tuple[str, ...]

    def format_message(self) -> str:
        titles = _format_excerpts(self.titles)
        return f"Skipped above the table: {titles}. Set the header row if that is wrong."

    def format_redacted_message(self) -> str:
        return f"Skipped {format_count(len(self.titles), 'title row')} above the table."


class HeaderNotDetected(Event, frozen=True):
    """The first row fits the types of the columns, and was read as data."""

    topic = Topic.READING

    def format_message(self) -> str:
        return "The first row looks like the others, so it was read as data. Set the header row if it is one."


class LabelRowsSkipped(Event, frozen=True):
    """Rows under the header hold units, descriptions or a rule, and were excluded from the table."""

    topic = Topic.READING
    row_count: int
    labels: tuple[str, ...]
    """The cells of the first of them."""

    def format_message(self) -> str:
        return (
            f"{self.format_redacted_message()[:-1]}: {_format_excerpts(self.labels)}. If they are the column "
            f"names, set the header row. {_KEEP_ROW_HINT}"
        )

    def format_redacted_message(self) -> str:
        return f"Skipped {format_count(self.row_count, 'row')} of labels or units under the header."


class EmptyRowsSkipped(Event, frozen=True):
    """Empty rows were treated as layout, not as records."""

    topic = Topic.READING
    row_count: int

    def format_message(self) -> str:
        return (
            f"Skipped {format_count(self.row_count, 'empty row')} as spacing. "
            "If they are records with every value missing, set empty rows to 'keep'."
        )


class RowsSkipped(Event, frozen=True):
    """Rows under the header are not records, and were excluded from the table."""

    topic = Topic.READING
    row_type: RowType
    row_count: int
    examples: tuple[str, ...] = ()

    def format_message(self) -> str:
        examples = f": {_format_excerpts(self.examples)}" if self.examples else ""
        return f"{self.format_redacted_message()[:-1]}{examples}. {_KEEP_ROW_HINT}"

    def format_redacted_message(self) -> str:
        return f"Left {format_count(self.row_count, f'{self.row_type} row')} out of all statistics."


class MarginSkipped(Event, frozen=True):
    """Cells to the right of the table, such as notes, were excluded from it."""

    topic = Topic.READING
    cell_count: int

    def format_message(self) -> str:
        return (
            f"Skipped {format_count(self.cell_count, 'cell')} to the right of the table. "
            "To include them, give their column a name and remove any empty column before it."
        )


class FormulasWithoutValue(Event, frozen=True):
    """`count` formula cells have no usable result. They are neither missing nor imputed."""

    topic = Topic.READING

    def format_message(self) -> str:
        return (
            "These cells hold formulas with no result, or with an empty input. They are not imputed; "
            "a spreadsheet program computes them when it opens the export of an .xlsx file."
        )


class StatusFlagsIgnored(Event, frozen=True):
    """`count` numbers are followed by a status letter or a footnote mark."""

    topic = Topic.READING
    example: str

    def format_message(self) -> str:
        return f"Cells such as '{self.example}' were read as numbers, without their status marks."

    def format_redacted_message(self) -> str:
        return "Numbers were read without their status marks."


class CenturyAssumed(Event, frozen=True):
    """The column's years have two digits."""

    topic = Topic.READING
    first_year: int
    last_year: int

    def format_message(self) -> str:
        return (
            f"Two-digit years were read as {self.first_year} to {self.last_year}. "
            "If that is wrong, write them with four digits."
        )

    def format_redacted_message(self) -> str:
        return "The century of two-digit years was inferred."


class AmbiguousDateOrder(Event, frozen=True):
    """The column's dates are valid both day-first and month-first."""

    topic = Topic.READING
    example: str
    is_day_first: bool

    def format_message(self) -> str:
        return self._format_with_subject(f"Dates such as '{self.example}'")

    def format_redacted_message(self) -> str:
        return self._format_with_subject("The dates")

    def _format_with_subject(self, subject: str) -> str:
        applied, alternative = ("day", "month") if self.is_day_first else ("month", "day")
        return (
            f"{subject} are ambiguous: day or month could come first. "
            f"They were read {applied} first; set dates to '{alternative}-first' if that is wrong."
        )


class AmbiguousDecimalMark(Event, frozen=True):
    """The mark in the column's numbers is valid both as a decimal mark and as a thousands separator."""

    topic = Topic.READING
    example: str
    decimal_mark: str

    def format_message(self) -> str:
        return self._format_with_subject(f"Numbers such as '{self.example}'")

    def format_redacted_message(self) -> str:
        return self._format_with_subject("The numbers")

    def _format_with_subject(self, subject: str) -> str:
        return (
            f"{subject} are ambiguous: the mark can separate decimals or thousands. "
            f"'{self.decimal_mark}' was used as the decimal mark; set it if that is wrong."
        )


class SimilarLabels(Event, frozen=True):
    """Levels of a category differ only in letter case, spacing, Unicode form or a final period."""

    topic = Topic.READING
    labels: tuple[str, ...]

    def format_message(self) -> str:
        return self._format_with_subject(f"The labels {format_names(self.labels)}")

    def format_redacted_message(self) -> str:
        return self._format_with_subject(format_count(len(self.labels), "label"))

    def _format_with_subject(self, subject: str) -> str:
        return (
            f"{subject} differ only in case, spacing or punctuation, and count as different categories. "
            "If they mean the same, make them identical in the file."
        )


class UnparsableValues(Event, frozen=True):
    """A column of numbers or dates was read as text, because `count` cells could not be parsed."""

    topic = Topic.READING
    values: tuple[str, ...]

    def format_message(self) -> str:
        return self._format_with_values(format_names(self.values))

    def format_redacted_message(self) -> str:
        return self._format_with_values("other text")

    def _format_with_values(self, values: str) -> str:
        return (
            f"It holds numbers or dates, but also {values}. It is not imputed or used as a predictor "
            "until those cells are declared missing, or the column is given another kind."
        )


class PartitionsSampled(Event, frozen=True):
    """Counts cover every row of a partitioned dataset; everything else is estimated from a sample."""

    topic = Topic.READING
    row_count: int
    partition_count: int
    sample_size: int

    def format_message(self) -> str:
        sample = (
            f"a random {self.sample_size:,} of them" if self.sample_size < self.row_count else "all of them"
        )
        return (
            f"Counts cover {format_count(self.row_count, 'row')} in "
            f"{format_count(self.partition_count, 'partition')}. "
            f"Models, ranges and suspected missing values come from {sample}."
        )


class DerivedColumnAdded(Event, frozen=True):
    topic = Topic.READING
    formula: str

    def format_message(self) -> str:
        return f"The table has no such column, so it is added, as {self.formula}."


def _format_excerpts(texts: tuple[str, ...]) -> str:
    return format_names((text[:_MAX_TITLE_LENGTH] for text in texts), _MAX_TITLES_SHOWN)
