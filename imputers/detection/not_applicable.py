"""Finds the empty cells that are not missing values: skipped questions, and the blanks of checkboxes."""

from collections.abc import Iterator

import numpy as np

from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.detection._skip_evidence import SkipVerdict, classify_pattern
from imputers.events import Event
from imputers.events.constraints import CheckboxDetected, NotApplicableDetected
from imputers.expressions.tokenizer import quote_name
from imputers.questions import AddRule, Answer, Question, QuestionType, SkipDetection
from imputers.rule_types import When
from imputers.rules.dependencies import DependencyGraph
from imputers.rules.skip_patterns import find_skip_patterns
from imputers.schema import Column, DetectionKind, Role

KIND = DetectionKind.NOT_APPLICABLE
MIN_CHECKBOX_ROWS = 20
MIN_LABEL_BLANK_FRACTION = 0.3
"""A single label in fewer blanks than this is a constant, unless it is a check mark."""
NOT_SELECTED = "not selected"
_CHECK_MARKS = frozenset(["1", "x", "y", "yes", "true", "checked", "selected", "on", "ja", "oui", "✓", "✔"])
_SCREENING_ROW_COUNT = 64


def collect_findings(table: Table) -> Findings:
    schema, is_detectable = table.schema, table.get_detectable_mask(KIND)
    columns: dict[str, Column] = {}
    events: list[Event] = []
    questions = []
    for column, label, blank_count in _iter_checkboxes(table):
        if is_detectable[column] and not schema.get_column(column).role:
            name = schema.names[column]
            columns[name] = Column(role=Role.PREDICT)
            events.append(CheckboxDetected(label, column=name, count=blank_count))
            questions.append(_build_checkbox_question(table, column, label, blank_count))
    dependencies = DependencyGraph(schema)
    for pattern in find_skip_patterns(table):
        name = schema.names[pattern.column]
        if not is_detectable[pattern.column] or name in columns:
            continue
        verdict = classify_pattern(pattern, table)
        if verdict != SkipVerdict.MISSING and dependencies.try_add(pattern.column, pattern.key_columns):
            columns[name] = Column(not_applicable=pattern.condition)
            events.append(NotApplicableDetected(pattern.condition, column=name, count=pattern.row_count))
            if verdict == SkipVerdict.AMBIGUOUS:
                questions.append(pattern.build_question(table, is_applied=True))
    return Findings(columns=columns, events=tuple(events), questions=tuple(questions))


def find_questions(table: Table) -> Iterator[Question]:
    """Ask about the patterns that `detect` did not act on."""
    is_detectable = table.get_detectable_mask(KIND)
    return (
        pattern.build_question(table)
        for pattern in find_skip_patterns(table)
        if is_detectable[pattern.column]
    )


def _iter_checkboxes(table: Table) -> Iterator[tuple[int, str, int]]:
    """Yield each column in which every cell is blank or one value, with that value and the blank count."""
    schema, values = table.schema, table.values
    if len(values) < MIN_CHECKBOX_ROWS:
        return
    head = values[:_SCREENING_ROW_COUNT]
    is_candidate = ~(np.fmin.reduce(head) < np.fmax.reduce(head)) & np.isnan(head).any(axis=0)
    for column in np.flatnonzero(is_candidate & (schema.roles == Role.FILL)).tolist():
        observed = values[~np.isnan(values[:, column]), column]
        if not len(observed) or np.ptp(observed) or column in table.declared_missing_rows:
            continue
        label, blank_count = schema.format_value(column, observed[0]), len(values) - len(observed)
        is_sparse_label = column in schema.levels and blank_count >= MIN_LABEL_BLANK_FRACTION * len(values)
        if label.lower() in _CHECK_MARKS or is_sparse_label:
            yield column, label, blank_count


def _build_checkbox_question(table: Table, column: int, label: str, blank_count: int) -> Question:
    name = table.schema.names[column]
    rule = When(name, f"missing({quote_name(name)})", NOT_SELECTED if column in table.schema.levels else 0)
    return Question(
        identifier=f"{QuestionType.NOT_APPLICABLE}:{name}",
        type=QuestionType.NOT_APPLICABLE,
        columns=(name,),
        text=f"Does a blank in '{name}' mean 'not selected'?",
        evidence=(
            f"It has {blank_count:,} blanks, and every other cell is {label}. The blanks are not imputed."
        ),
        answers=(
            Answer("accept", "Not selected", (AddRule(rule), SkipDetection(name, KIND))),
            Answer("reject", f"They are all {label}", (SkipDetection(name, KIND),)),
        ),
    )
