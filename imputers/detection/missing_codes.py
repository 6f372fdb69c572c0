"""Declares the clear missing-value codes, and asks about the values that may be real."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from imputers.data.appended_columns import build_declared_table
from imputers.data.coded_cells import parse_censored_value
from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.events import Event
from imputers.events.constraints import MissingCodeDetected, NotApplicableCodeDetected
from imputers.formatting import format_names
from imputers.profiling import sentinel_tests
from imputers.profiling.code_meanings import CodeMeaning, classify_label
from imputers.profiling.code_questions import build_code_questions
from imputers.profiling.disguised_missing import describe_sentinel, find_suspects
from imputers.profiling.value_counts import ValueCounts, iter_sorted_blocks
from imputers.questions import Answer, Question, QuestionType, SkipDetection
from imputers.schema import UNDECLARED, Column, DetectionKind, Kind, format_label

KIND = DetectionKind.MISSING_CODES
_NEGATIVE_LABELS = frozenset(["-9", "-99", "-999", "-9999"])
_MAX_SCREENED_LEVELS = 100


class _Code(NamedTuple):
    column: int
    text: str
    cell_count: int
    reason: str
    meaning: CodeMeaning = CodeMeaning.MISSING


def collect_findings(table: Table) -> Findings:
    schema, is_detectable = table.schema, table.get_detectable_mask(KIND)
    words, tags = list(_iter_words(table)), [tag for tag in _iter_tags(table) if is_detectable[tag.column]]
    codes = [*_iter_labelled_codes(table), *words, *tags, *_iter_negative_labels(table)]
    codes += _iter_sentinels(_parse_without_words(table, words))
    columns: dict[str, Column] = {}
    events: list[Event] = []
    for code in codes:
        name = schema.names[code.column]
        declaration = columns.get(name, UNDECLARED)
        is_settled = code.text in (*schema.get_column(code.column).keep, *declaration.missing)
        if is_settled or not is_detectable[code.column]:
            continue
        is_skip = code.meaning == CodeMeaning.NOT_APPLICABLE
        columns[name] = Column(
            missing=(*declaration.missing, code.text),
            not_applicable_codes=declaration.not_applicable_codes + (code.text,) * is_skip,
        )
        event_class = NotApplicableCodeDetected if is_skip else MissingCodeDetected
        events.append(event_class(code.text, code.reason, column=name, count=code.cell_count))
    questions = (_build_tag_question(table, tags),) if tags else ()
    return Findings(columns=columns, events=tuple(events), questions=questions)


def find_questions(table: Table) -> list[Question]:
    return build_code_questions(find_suspects(table))


def _iter_labelled_codes(table: Table) -> Iterator[_Code]:
    schema = table.schema
    for name, labels in schema.value_labels.items():
        column = schema.get_index(name)
        marker_counts = table.parse_metadata.markers.get(column, {})
        for text, label in labels.items():
            if not (meaning := classify_label(label)):
                continue
            if text in marker_counts:  # the file itself declares it missing
                cell_count = marker_counts[text] if meaning == CodeMeaning.NOT_APPLICABLE else 0
            else:
                cell_count = _count_cells(table, column, text)
            if cell_count:
                yield _Code(column, text, cell_count, f"The file labels it '{label}'.", meaning)


def _count_cells(table: Table, column: int, text: str) -> int:
    if column in table.schema.levels:
        matches = [
            code for code, level in enumerate(table.schema.levels[column]) if format_label(level) == text
        ]
    else:
        matches = [pd.to_numeric(text, errors="coerce")]
    return int(np.isin(table.values[:, column], matches).sum())


def _iter_tags(table: Table) -> Iterator[_Code]:
    """Yield the extended missing values, .a to .z, that no label explains."""
    if table.source.understood.format != "Stata":
        return
    reason = "Stata does not impute its extended missing values."
    for column, marker_counts in table.parse_metadata.markers.items():
        labels = table.schema.value_labels.get(table.schema.names[column], {})
        for text, cell_count in marker_counts.items():
            if text[:1] == "." and text[1:].isalpha() and not classify_label(labels.get(text, "")):
                yield _Code(column, text, cell_count, reason, CodeMeaning.NOT_APPLICABLE)


def _build_tag_question(table: Table, tags: list[_Code]) -> Question:
    names = tuple(dict.fromkeys(table.schema.names[tag.column] for tag in tags))
    return Question(
        identifier=f"{QuestionType.NOT_APPLICABLE}=tags",
        type=QuestionType.NOT_APPLICABLE,
        columns=names,
        text=(
            f"Should {format_names(dict.fromkeys(tag.text for tag in tags))} in {format_names(names)} be "
            "imputed?"
        ),
        evidence="Stata's mi leaves extended missing values alone, since they often mean 'not applicable'.",
        answers=(
            Answer("accept", "Does not apply"),
            Answer("reject", "They are missing", tuple(SkipDetection(name, KIND) for name in names)),
        ),
    )


def _iter_words(table: Table) -> Iterator[_Code]:
    reason = "It is a word for a missing value, among numbers or dates."
    for column, cell_counts in table.parse_metadata.unparsed_cells.items():
        for text, cell_count in cell_counts.items():
            if meaning := classify_label(text):
                yield _Code(column, text, cell_count, reason, meaning)


def _iter_negative_labels(table: Table) -> Iterator[_Code]:
    reason = "It is a common code for a missing value, among labels."
    for levels, columns in table.schema.group_columns_by_levels():
        if len(levels) > _MAX_SCREENED_LEVELS:
            continue
        negative_labels = {label for label in map(format_label, levels.tolist()) if label.startswith("-")}
        if not negative_labels <= _NEGATIVE_LABELS:
            continue
        for text in sorted(negative_labels):
            for column in columns:
                if table.schema.kinds[column] != Kind.TEXT and (
                    cell_count := _count_cells(table, column, text)
                ):
                    yield _Code(column, text, cell_count, reason)


def _parse_without_words(table: Table, words: list[_Code]) -> Table:
    """Parse the columns that only words and censored values keep from being numbers, to search them too."""
    declared, word_cells = dict(table.schema.declared), {(word.column, word.text) for word in words}
    for column, texts in table.parse_metadata.unparsed_cells.items():
        if all((column, text) in word_cells or parse_censored_value(text) for text in texts):
            declaration = table.schema.get_column(column)
            missing = (*declaration.missing, *texts)
            declared[table.schema.names[column]] = msgspec.structs.replace(declaration, missing=missing)
    return table if declared == table.schema.declared else build_declared_table(table.source, declared, table)


def _iter_sentinels(table: Table) -> Iterator[_Code]:
    """Yield the sentinels that are clear in their own column, and those that several columns share."""
    is_candidate = table.schema.is_numeric & sentinel_tests.screen_extremes(table.values)
    candidates: list[tuple[int, ValueCounts, ValueCounts]] = []
    for block in iter_sorted_blocks(table.values, np.flatnonzero(is_candidate)):
        for position in np.flatnonzero(
            sentinel_tests.screen_columns(block.values, block.observed_counts)
        ).tolist():
            column_values = ValueCounts.from_sorted(block.get_observed_values(position))
            sentinels, measurements = sentinel_tests.split_sentinels(column_values)
            candidates.append((int(block.column_indices[position]), sentinels, measurements))
    column_counts = Counter(value for _, sentinels, _ in candidates for value in sentinels.values.tolist())
    for column, sentinels, measurements in candidates:
        shared_counts = np.array([column_counts[value] for value in sentinels.values.tolist()])
        is_clear = sentinel_tests.find_clear_sentinels(sentinels, measurements, shared_counts > 1)
        texts = table.format_values(column, sentinels.values[is_clear])
        for text, cell_count in zip(texts, sentinels.counts[is_clear].tolist(), strict=True):
            yield _Code(column, text, cell_count, describe_sentinel(measurements))
