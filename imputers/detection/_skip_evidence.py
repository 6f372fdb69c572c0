"""Decides whether a column that is empty under a condition has no value there, or one that was not collected.

The empty cells look the same in both cases, so the evidence is what the condition says.
"""

import re
from enum import Enum, auto

import numpy as np

from imputers.data.column_names import has_common_word, separate_words
from imputers.data.table import Table
from imputers.data.time_axes import has_period_name
from imputers.rules.skip_patterns import SkipClause, SkipPattern
from imputers.schema import Schema

MIN_SKIPPED_ROWS = 10
MIN_OBSERVED_FRACTION = 0.5
"""Of the rows that do not meet the condition."""
MIN_OBSERVED_FRACTION_BESIDE_ZERO = 0.9
MAX_ADULT_AGE = 21
_DROPOUT_LABEL = re.compile(r"drop.?(?:ped.?)?out|withdr|\blost\b")
_COLLECTION_NAME = re.compile(
    r"(?<![a-z])(?:(?:site|cent(?:er|re)|study|cohort|hospital|clinic|school|country|station|lab|batch|source|src|"
    r"dataset|form|version|lost)(?![a-z])|miss|drop|withdr|complet|(?:non)?respon[ds]|refus|observed|measured|"
    r"sampled|follow|attend)"
)
_UNIT_NAME = re.compile(
    r"(?<![a-z])(?:id|buoy|sensor|logger|meter|probe|monitor|machine|interviewer|rater|observer|operator|region|"
    r"state|province|county|district|city|town|location|ward|branch|store|plant|farm|plot|lat|latitude|lon|"
    r"longitude)(?![a-z])"
)
_UNIT_LABEL = re.compile(r"[a-z]|[a-z]+[ _#-]?\d+")
_NEGATIVE_LABEL = re.compile(r"0|n|false|nein|absent|(?:no|none|not|non|never|without)(?![a-z]).*|unemployed")
_SEX_NAME = re.compile(r"(?<![a-z])(?:sex|gender|male|female)(?![a-z])")


class SkipVerdict(Enum):
    NOT_APPLICABLE = auto()
    AMBIGUOUS = auto()
    MISSING = auto()


def classify_pattern(pattern: SkipPattern, table: Table) -> SkipVerdict:
    schema, name = table.schema, table.schema.names[pattern.column]
    if not _is_well_supported(pattern, table) or any(
        _describes_collection(clause, schema) for clause in pattern.clauses
    ):
        return SkipVerdict.MISSING
    if any(_is_filter_answer(clause, name, schema) for clause in pattern.clauses):
        return SkipVerdict.NOT_APPLICABLE
    # As at one end of any measurement, an age limit among adults is more often the limit of a sample.
    if all(clause.comparisons or _identifies_units(clause, schema) for clause in pattern.clauses):
        return SkipVerdict.MISSING
    return SkipVerdict.AMBIGUOUS


def _is_well_supported(pattern: SkipPattern, table: Table) -> bool:
    names = table.schema.names
    observed_count = np.count_nonzero(~np.isnan(table.values[:, pattern.column]))
    # The zero of an unrelated amount may be a disguised missing value, as in one that was not measured.
    is_related = all(
        has_common_word(names[pattern.column], names[clause.column])
        for clause in pattern.clauses
        if clause.is_zero_amount
    )
    min_fraction = MIN_OBSERVED_FRACTION if is_related else MIN_OBSERVED_FRACTION_BESIDE_ZERO
    return bool(
        pattern.row_count >= MIN_SKIPPED_ROWS
        and observed_count >= min_fraction * (observed_count + pattern.unexplained_count)
    )


def _describes_collection(clause: SkipClause, schema: Schema) -> bool:
    """A value that one site did not collect, or that a dropout did not give, exists and is missing."""
    key_name = schema.names[clause.column]
    return bool(
        _COLLECTION_NAME.search(key_name.lower())
        or _DROPOUT_LABEL.search(" ".join(_describe_levels(clause, schema)))
        or has_period_name(key_name)
        or schema.get_structure(clause.column)
        or not schema.is_predictor[clause.column]
    )


def _is_filter_answer(clause: SkipClause, name: str, schema: Schema) -> bool:
    """Return whether `clause` is a reason to skip the column `name`: no, zero, a sex, or being a minor."""
    key_name = schema.names[clause.column]
    if clause.comparisons:
        return clause.comparisons[0] == "<" and float(clause.labels[0]) <= MAX_ADULT_AGE
    if has_common_word(name, key_name) or _SEX_NAME.search(separate_words(key_name)):
        return True
    return not _UNIT_NAME.search(separate_words(key_name)) and any(
        _NEGATIVE_LABEL.fullmatch(label) for label in _describe_levels(clause, schema)
    )


def _describe_levels(clause: SkipClause, schema: Schema) -> list[str]:
    return [schema.describe_level(schema.names[clause.column], label).lower() for label in clause.labels]


def _identifies_units(clause: SkipClause, schema: Schema) -> bool:
    """Return whether the key names devices, people or places that collect data, or has labels such as S01."""
    if _UNIT_NAME.search(separate_words(schema.names[clause.column])):
        return True
    levels = schema.levels.get(clause.column, ())
    return len(levels) > 1 and all(_UNIT_LABEL.fullmatch(str(level).lower()) for level in levels)
