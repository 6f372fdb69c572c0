"""Finds columns that are empty in every row with some answer, as when a survey skips a question."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.column_names import has_common_word
from imputers.data.table import Table
from imputers.expressions.compiler import compile_expression
from imputers.expressions.tokenizer import quote_name, quote_string
from imputers.questions import Answer, Question, QuestionType, SetExpression, SkipDetection
from imputers.schema import DetectionKind, Kind, Schema

MAX_SEARCH_ROWS = 5000
MAX_SEARCH_COLUMNS = 200
MAX_KEY_LEVELS = 12
_SCREENING_ROW_COUNT = 100
_MAX_KEY_COUNT = 3
_MAX_PAIRED_COLUMNS = 5
_MIN_ROW_COUNT = 5
_MIN_EXPLAINED_FRACTION = 1 / 3
_SIGNIFICANCE = 0.001
_AGE_NAME = re.compile(r"(?<![a-z])age(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class SkipClause:
    """One alternative of a pattern's condition: the key `column` has one of `labels`."""

    column: int
    labels: tuple[str, ...]
    comparisons: tuple[str, ...]
    """The operator for each of `labels`, unless all are equality."""
    is_zero_amount: bool
    """Whether the key is an amount, which meets the condition by being 0."""
    paired_column: int | None = None
    """A second amount that must be 0 too."""

    def format_condition(self, schema: Schema) -> str:
        name = quote_name(schema.names[self.column])
        if self.paired_column is not None:
            return f"({name} = 0 and {quote_name(schema.names[self.paired_column])} = 0)"
        if self.comparisons:
            pairs = zip(self.comparisons, self.labels, strict=True)
            return " or ".join(f"{name} {operator} {label}" for operator, label in pairs)
        literals = tuple(map(quote_string, self.labels)) if self.column in schema.levels else self.labels
        return f"{name} = {literals[0]}" if len(literals) == 1 else f"{name} in ({', '.join(literals)})"


@dataclass(frozen=True)
class SkipPattern:
    column: int
    condition: str
    clauses: tuple[SkipClause, ...]
    row_count: int
    """The rows that meet the condition."""
    unexplained_count: int
    """The missing values in rows that are known not to meet it."""
    missing_count: int

    @property
    def key_columns(self) -> tuple[int, ...]:
        return tuple(
            column
            for clause in self.clauses
            for column in (clause.column, clause.paired_column)
            if column is not None
        )

    @property
    def evidence(self) -> str:
        return (
            f"It is empty in all {self.row_count:,} such rows; it has {self.missing_count:,} missing values "
            "in all."
        )

    def build_question(self, table: Table, *, is_applied: bool = False) -> Question:
        """`is_applied` says that the cells are treated as not applicable until the question is answered."""
        name = table.schema.names[self.column]
        default_action = "left empty" if is_applied else "imputed"
        declaration = SetExpression(name, "not_applicable", self.condition)
        skip_detection = SkipDetection(name, DetectionKind.NOT_APPLICABLE)
        return Question(
            identifier=f"{QuestionType.NOT_APPLICABLE}:{name}",
            type=QuestionType.NOT_APPLICABLE,
            columns=(name,),
            text=f"'{name}' does not apply where {self.condition}.",
            evidence=f"{self.evidence} Until you answer, they are {default_action}.",
            answers=(
                Answer(
                    "accept",
                    "Does not apply",
                    (declaration, skip_detection) if is_applied else (declaration,),
                ),
                Answer("reject", "They are missing", (skip_detection,)),
            ),
        )


class _Key(NamedTuple):
    column: int
    codes: Index
    """Each row's index into `values`, from 1; 0 for a row that cannot meet a condition on this key."""
    values: Vector
    comparisons: tuple[str, ...] = ()
    """The operator for each of `values`, unless all are equality."""
    paired_column: int | None = None


def find_skip_patterns(table: Table) -> list[SkipPattern]:
    """Search a sample of the table, and verify each pattern on all rows."""
    schema, row_count = table.schema, table.shape[0]
    rows: Index | slice = slice(None)
    if row_count > MAX_SEARCH_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(row_count, MAX_SEARCH_ROWS, replace=False))
    columns = np.flatnonzero(schema.kinds != Kind.IDENTIFIER)[:MAX_SEARCH_COLUMNS]
    sample = table.values[:, : columns.max(initial=-1) + 1][rows]
    empty_mask = np.isnan(sample)
    empty_counts = empty_mask.sum(axis=0)[columns]
    targets = columns[np.minimum(empty_counts, len(sample) - empty_counts) >= _MIN_ROW_COUNT]
    if not len(targets):
        return []
    keys = list(_iter_keys(sample, columns, schema))
    # Of two equivalent keys, the one with more observed values leaves fewer rows undecided.
    keys.sort(key=lambda key: np.count_nonzero(empty_mask[:, key.column]))
    hypothesis_count = sum(len(key.values) for key in keys)
    age_columns = [column for column in columns.tolist() if _is_age(schema, column, sample[:, column])]
    patterns, amount_columns = [], columns[schema.is_numeric[columns]]
    is_zero = sample[:, amount_columns] == 0
    for target, is_candidate_key in zip(
        targets.tolist(), _screen_keys(keys, empty_mask[:, targets]), strict=True
    ):
        candidates = [key for key, is_candidate in zip(keys, is_candidate_key, strict=True) if is_candidate]
        candidates += [_encode_age_range(column, sample, empty_mask[:, target]) for column in age_columns]
        candidates += _iter_zero_pairs(schema, target, empty_mask[:, target], amount_columns, is_zero)
        candidates = [key for key in candidates if key.column != target and key.codes.any()]
        if not candidates or schema.get_column(target).not_applicable:
            continue
        selected = _select_clauses(empty_mask[:, target], candidates, hypothesis_count + len(age_columns))
        clauses = tuple(_build_clause(schema, key, codes) for key, codes in selected)
        if clauses and (pattern := _verify_pattern(table, target, clauses)):
            patterns.append(pattern)
    return patterns


def _iter_keys(sample: Matrix, columns: Index, schema: Schema) -> Iterator[_Key]:
    """Yield each column with few values, and each other amount that is often 0."""
    head = np.sort(sample[:_SCREENING_ROW_COUNT, columns], axis=0)
    has_few_values = (np.diff(head, axis=0) > 0).sum(axis=0) < MAX_KEY_LEVELS
    has_zeros = schema.is_numeric[columns] & ((sample == 0).sum(axis=0)[columns] >= _MIN_ROW_COUNT)
    for position in np.flatnonzero((has_few_values | has_zeros) & (schema.kinds[columns] != Kind.DATE)):
        column = int(columns[position])
        cells = sample[:, column]
        values = np.unique(cells[~np.isnan(cells)])
        if 1 < len(values) <= MAX_KEY_LEVELS:
            yield _Key(column, np.where(np.isnan(cells), 0, values.searchsorted(cells) + 1), values)
        elif has_zeros[position] and len(values) > 1 and values[0] == 0:
            yield _Key(column, (cells == 0).astype(np.intp), np.zeros(1))


def _screen_keys(keys: Sequence[_Key], empty_mask: Mask) -> Mask:
    """Return, per column of `empty_mask` and key, whether some value of the key has only empty rows."""
    if not keys:
        return np.zeros((empty_mask.shape[1], 0), dtype=bool)
    indicators = np.concatenate([key.codes == np.arange(1, len(key.values) + 1)[:, None] for key in keys])
    observed_counts = indicators.astype(np.float32) @ (~empty_mask).astype(np.float32)
    is_skipped = (observed_counts == 0) & (indicators.sum(axis=1, keepdims=True) >= _MIN_ROW_COUNT)
    starts = np.cumsum([0, *(len(key.values) for key in keys[:-1])])
    return np.logical_or.reduceat(is_skipped, starts).T


def _iter_zero_pairs(
    schema: Schema, target: int, empty_mask: Mask, columns: Index, is_zero: Mask
) -> Iterator[_Key]:
    """Yield a key for each two amounts that are both 0, as when a follow-up question covers both.

    Their names must have a word in common with that of `target`.
    """
    is_frequent = is_zero[empty_mask].mean(axis=0) >= _MIN_EXPLAINED_FRACTION
    related_positions = (
        position
        for position in np.flatnonzero(is_frequent).tolist()
        if has_common_word(schema.names[target], schema.names[columns[position]])
    )
    for first, second in combinations(islice(related_positions, _MAX_PAIRED_COLUMNS), 2):
        if not (has_zeros := is_zero[:, first] & is_zero[:, second])[~empty_mask].any():
            yield _Key(int(columns[first]), has_zeros.astype(np.intp), np.zeros(1), (), int(columns[second]))


def _is_age(schema: Schema, column: int, cells: Vector) -> bool:
    """Surveys skip by age in years. Empty cells at one end of another measurement are likely missing."""
    if not (schema.is_numeric[column] and _AGE_NAME.search(schema.names[column])):
        return False
    values = np.unique(cells[~np.isnan(cells)])
    return len(values) > MAX_KEY_LEVELS and not (values % 1).any()


def _encode_age_range(column: int, sample: Matrix, empty_mask: Mask) -> _Key:
    """Give code 1 to the rows that are younger than every respondent, and 2 to the older ones."""
    ages = sample[:, column]
    limits = np.array([np.fmin.reduce(ages[~empty_mask]), np.fmax.reduce(ages[~empty_mask])])
    return _Key(column, (ages < limits[0]) + 2 * (ages > limits[1]), limits, ("<", ">"))


def _select_clauses(
    empty_mask: Mask, keys: Sequence[_Key], hypothesis_count: int
) -> list[tuple[_Key, Index]]:
    """Return the keys and codes whose rows are all empty, if they explain a third of the empty rows.

    A code qualifies only if its rows being all empty is significant after a Bonferroni correction.
    """
    clauses: list[tuple[_Key, Index]] = []
    unexplained_mask = np.ones(len(empty_mask), dtype=bool)
    log_threshold = np.log(_SIGNIFICANCE / hypothesis_count)
    observed_count = int((~empty_mask).sum())
    for _ in range(_MAX_KEY_COUNT):
        empty_count = int((empty_mask & unexplained_mask).sum())
        # Item n - 1 is the log-probability that n rows, drawn from the unexplained ones, are all empty.
        remaining_counts = np.arange(empty_count, 0, -1)
        log_probabilities = np.cumsum(np.log(remaining_counts / (remaining_counts + observed_count)))
        best_clause, best_row_count = None, 0
        for key in keys:
            row_counts = np.bincount(key.codes[unexplained_mask], minlength=len(key.values) + 1)
            is_never_observed = np.bincount(key.codes[~empty_mask], minlength=len(row_counts)) == 0
            is_skipped = is_never_observed & (row_counts >= _MIN_ROW_COUNT)
            is_skipped[0] = False
            is_skipped[is_skipped] = log_probabilities[row_counts[is_skipped] - 1] < log_threshold
            if (row_count := row_counts[is_skipped].sum()) > best_row_count:
                best_clause, best_row_count = (key, np.flatnonzero(is_skipped)), row_count
        # A further key that explains only some of the remaining rows is likely to be a proxy, not a cause.
        if best_clause is None or (clauses and best_row_count < empty_count / 2):
            break
        clauses.append(best_clause)
        unexplained_mask &= ~np.isin(best_clause[0].codes, best_clause[1])
    return (
        clauses
        if (empty_mask & ~unexplained_mask).sum() >= _MIN_EXPLAINED_FRACTION * empty_mask.sum()
        else []
    )


def _verify_pattern(table: Table, target: int, clauses: tuple[SkipClause, ...]) -> SkipPattern | None:
    condition = " or ".join(clause.format_condition(table.schema) for clause in clauses)
    outcomes = compile_expression(condition, table.schema).evaluate(lambda index: table.values[:, index])
    missing_mask = np.isnan(table.values[:, target]) & ~table.not_applicable.get(target, np.False_)
    if not missing_mask[outcomes == 1].all():
        return None
    return SkipPattern(
        column=target,
        condition=condition,
        clauses=clauses,
        row_count=int((outcomes == 1).sum()),
        unexplained_count=int(missing_mask[outcomes == 0].sum()),
        missing_count=int(missing_mask.sum()),
    )


def _build_clause(schema: Schema, key: _Key, codes: Index) -> SkipClause:
    return SkipClause(
        column=key.column,
        labels=tuple(schema.format_value(key.column, value) for value in key.values[codes - 1].tolist()),
        comparisons=tuple(key.comparisons[code - 1] for code in codes.tolist() if key.comparisons),
        is_zero_amount=len(key.values) == 1,
        paired_column=key.paired_column,
    )
