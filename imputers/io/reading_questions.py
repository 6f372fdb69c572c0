"""Questions about how a file was read: the date order, the decimal mark and dates stored as numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from imputers.data.table import Table
from imputers.events.reading import AmbiguousDecimalMark
from imputers.formatting import format_names
from imputers.io.parsing.dates import SERIAL_PATTERN, SERIAL_RANGE, is_date_name, parse_dates
from imputers.questions import Answer, Question, QuestionType, SetDateOrder, SetDecimalMark, SetKind
from imputers.schema import Kind


def iter_reading_questions(table: Table) -> Iterator[Question]:
    if names := tuple(table.schema.get_names(table.parse_metadata.ambiguous_dates)):
        yield Question(
            identifier=QuestionType.DATE_ORDER.value,
            type=QuestionType.DATE_ORDER,
            columns=names,
            text="Is 03/04 the 3rd of April, or March the 4th?",
            evidence=f"Every date in {format_names(names)} can be read in both ways.",
            answers=(
                Answer("day-first", "Day first", (SetDateOrder("day-first"),)),
                Answer("month-first", "Month first", (SetDateOrder("month-first"),)),
            ),
        )
    if events := [event for event in table.events if isinstance(event, AmbiguousDecimalMark)]:
        names = tuple(str(event.column) for event in events)
        yield Question(
            identifier=QuestionType.DECIMAL_MARK.value,
            type=QuestionType.DECIMAL_MARK,
            columns=names,
            text=f"Which is the decimal mark in numbers such as '{events[0].example}'?",
            evidence=f"In {format_names(names)}, the mark can separate decimals or thousands.",
            answers=(
                Answer("comma", "Comma", (SetDecimalMark(","),)),
                Answer("point", "Point", (SetDecimalMark("."),)),
            ),
        )
    yield from _iter_serial_questions(table)


def _iter_serial_questions(table: Table) -> Iterator[Question]:
    first_rows, (low, high) = table.values[:100], SERIAL_RANGE
    is_candidate = table.schema.is_numeric & ~((first_rows < low) | (first_rows > high)).any(axis=0)
    for column in np.flatnonzero(is_candidate).tolist():
        name, values = table.schema.names[column], table.values[:, column]
        if not is_date_name(name) or table.schema.get_column(column).kind:
            continue
        minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
        if low <= minimum <= maximum <= high:
            seconds = parse_dates(
                pd.Index([f"{minimum:.0f}", f"{maximum:.0f}"]), SERIAL_PATTERN, False
            ).values
            first_date, last_date = seconds.astype("datetime64[s]").astype("datetime64[D]")
            yield Question(
                identifier=f"{QuestionType.COLUMN_KIND}:{name}",
                type=QuestionType.COLUMN_KIND,
                columns=(name,),
                text=f"Does '{name}' hold dates?",
                evidence=f"As Excel's day numbers, its values run from {first_date} to {last_date}.",
                answers=(
                    Answer("accept", "Dates", (SetKind(name, Kind.DATE),)),
                    Answer("reject", "Amounts", (SetKind(name, Kind.NUMBER),)),
                ),
            )
