"""Asks about gross outliers. The engine finds them itself, since new rows can have them too."""

from collections.abc import Iterator

from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.engine.constraints.extrapolation import get_outlier_candidates
from imputers.events.constraints import MAX_LISTED_ROWS
from imputers.numerics.outlier_detection import find_outlier_rows
from imputers.questions import AddMarkers, Answer, Question, QuestionType, SkipDetection
from imputers.schema import DetectionKind


def collect_findings(table: Table) -> Findings:
    return Findings()


def find_questions(table: Table) -> Iterator[Question]:
    for column, rows in find_outlier_rows(table.values, get_outlier_candidates(table.schema)).items():
        name, texts = table.schema.names[column], table.format_values(column, table.values[rows, column])
        cells = [f"{text} in row {row + 1}" for text, row in zip(texts, rows.tolist(), strict=True)]
        listing = ", ".join(cells[:MAX_LISTED_ROWS]) + (", …" if len(cells) > MAX_LISTED_ROWS else "")
        yield Question(
            identifier=f"{QuestionType.OUTLIER}:{name}",
            type=QuestionType.OUTLIER,
            columns=(name,),
            text=f"'{name}' has {listing}. Is that an error?",
            evidence=(
                "It is far from all other values. It stays in the table and in analyses, but imputation "
                "ignores it."
            ),
            answers=(
                Answer("accept", "Treat as missing", (AddMarkers(name, tuple(dict.fromkeys(texts)), True),)),
                Answer("reject", "It is real", (SkipDetection(name, DetectionKind.OUTLIERS),)),
            ),
        )
