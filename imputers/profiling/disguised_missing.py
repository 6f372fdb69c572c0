"""Lists disguised missing values: those that are already read as missing, and those that may be real."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.events.constraints import MissingCodeDetected
from imputers.expressions.tokenizer import quote_name
from imputers.io.parsing.missing_tokens import is_missing_token
from imputers.profiling import sentinel_tests
from imputers.profiling.value_counts import ValueCounts, iter_sorted_blocks
from imputers.schema import SECONDS_PER_DAY, UNDECLARED, Kind, format_label

_SENTINEL_LABELS = frozenset(["-9", "-99", "-999", "-9999", "999", "9999", "99999"])
_MAX_UNSCREENED_LEVELS = 500
_MAX_TOKEN_LENGTH = 24
_MAX_ODD_VALUES = 12
_MAX_ODD_VALUE_LENGTH = 80
_MAX_CACHED_COLUMN_LENGTH = 1000


class DisguiseType(StrEnum):
    SENTINEL = "stand-in"
    ZERO = "zero"
    TOKEN = "word"
    DATE = "placeholder date"
    UNPARSABLE = "odd cell"


@dataclass(frozen=True)
class DisguisedMissingValue:
    column: str
    value: str
    """As the file spells it, which is the form that `Column.missing` takes."""
    count: int
    disguise_type: DisguiseType
    reason: str
    is_applied: bool = False
    """Whether it is a clear code, which the table already treats as missing."""


class _Detection(NamedTuple):
    """A `DisguisedMissingValue` before its stored value is formatted."""

    value: float
    cell_count: int
    disguise_type: DisguiseType
    reason: str


_suspects_by_table: WeakKeyDictionary[Table, list[DisguisedMissingValue]] = WeakKeyDictionary()
"""Both the questions and the profile need them, and the search sorts every numeric column."""


def find_suspects(data: TableLike) -> list[DisguisedMissingValue]:
    """Find values that may stand for a missing value, such as -999, "unknown" or an impossible zero.

    Parameters
    ----------
    data : Table or DataFrame
        Values that a column declares in `keep` are not reported.

    Returns
    -------
    list of DisguisedMissingValue
        In column order. Each has a `column`, `value`, `count` and `reason`. A clear code, which the
        table already treats as missing, has `is_applied` set.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import find_suspects
    >>> (suspect,) = find_suspects(pd.DataFrame({"age": [*range(20, 60), -999]}))
    >>> suspect.column, suspect.value, suspect.count
    ('age', '-999', 1)
    """
    table = as_table(data)
    if table not in _suspects_by_table:
        _suspects_by_table[table] = _search_table(table)
    return list(_suspects_by_table[table])


def _search_table(table: Table) -> list[DisguisedMissingValue]:
    schema = table.schema
    suspects: dict[int, list[DisguisedMissingValue]] = defaultdict(list)
    for column_index, suspect in (
        *_iter_applied_codes(table),
        *_iter_unparsable_cells(table),
        *_iter_missing_tokens(table),
    ):
        suspects[column_index].append(suspect)
    for column_index, detections in (*_iter_numeric_detections(table), *_iter_date_detections(table)):
        texts = table.format_values(column_index, np.array([detection.value for detection in detections]))
        suspects[column_index] += [
            DisguisedMissingValue(schema.names[column_index], text, cell_count, disguise_type, reason)
            for text, (_, cell_count, disguise_type, reason) in zip(texts, detections, strict=True)
        ]
    # A zero for which other columns do not apply, such as the area of no garage, is real.
    conditions = {declaration.not_applicable for declaration in schema.declared.values()}
    for column_index, column_suspects in suspects.items():
        if f"{quote_name(schema.names[column_index])} = 0" in conditions:
            column_suspects[:] = [
                suspect for suspect in column_suspects if suspect.disguise_type != DisguiseType.ZERO
            ]
    return [
        suspect
        for column_index in sorted(suspects)
        for suspect in suspects[column_index]
        if suspect.disguise_type == DisguiseType.UNPARSABLE
        or suspect.value not in schema.get_column(column_index).keep
    ]


def accept_suspects(data: TableLike, suspects: Iterable[DisguisedMissingValue]) -> Table:
    """Declare disguised missing values as missing.

    Parameters
    ----------
    data : Table or DataFrame
    suspects : iterable of DisguisedMissingValue
        Any of the results of `find_suspects`.

    Returns
    -------
    Table

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import accept_suspects, find_suspects
    >>> frame = pd.DataFrame({"age": [*range(20, 60), -999]})
    >>> int(accept_suspects(frame, find_suspects(frame)).missing.sum())
    1
    """
    table = as_table(data)
    edits: dict[str, dict[str, tuple[str, ...]]] = {}
    for suspect in suspects:
        declared_values = table.user_declarations.get(suspect.column, UNDECLARED).missing
        column_edit = edits.setdefault(suspect.column, {"missing": declared_values})
        column_edit["missing"] = tuple(dict.fromkeys([*column_edit["missing"], suspect.value]))
    return table.update_declarations(edits)


def _iter_applied_codes(table: Table) -> Iterator[tuple[int, DisguisedMissingValue]]:
    user_declarations = table.user_declarations
    for event in table.events:
        if not (isinstance(event, MissingCodeDetected) and event.column):
            continue
        if event.code not in user_declarations.get(event.column, UNDECLARED).missing:
            suspect = DisguisedMissingValue(
                event.column,
                event.code,
                event.count or 0,
                DisguiseType.SENTINEL,
                event.reason,
                is_applied=True,
            )
            yield table.schema.get_index(event.column), suspect


def _iter_unparsable_cells(table: Table) -> Iterator[tuple[int, DisguisedMissingValue]]:
    reason = (
        "The rest of this column is numbers or dates. It is not used until such cells are treated as missing."
    )
    for column_index, counts_by_text in table.parse_metadata.unparsed_cells.items():
        name = table.schema.names[column_index]
        # Many different cells that are not numbers are ordinary text, as in ticket or product numbers.
        is_text = len(counts_by_text) > _MAX_ODD_VALUES
        for text, count in counts_by_text.items():
            if len(text) > _MAX_ODD_VALUE_LENGTH or (is_text and not is_missing_token(text)):
                continue
            yield column_index, DisguisedMissingValue(name, text, count, DisguiseType.UNPARSABLE, reason)


def _iter_missing_tokens(table: Table) -> Iterator[tuple[int, DisguisedMissingValue]]:
    schema = table.schema
    reason = "This is often written where there is no answer. It may also be a real one."
    for levels, column_indices in schema.group_columns_by_levels():
        if not (candidate_codes := _find_candidate_tokens(levels)):
            continue
        labels = [format_label(level) for level in levels.tolist()]
        for column_index in set(column_indices) - table.parse_metadata.unparsed_cells.keys():
            for code in candidate_codes:
                if _is_ordinary_label(labels[code], labels, schema.get_kind(column_index)):
                    continue
                if count := int((table.values[:, column_index] == code).sum()):
                    name = schema.names[column_index]
                    yield (
                        column_index,
                        DisguisedMissingValue(name, labels[code], count, DisguiseType.TOKEN, reason),
                    )


def _find_candidate_tokens(levels: pd.Index) -> list[int]:
    codes = np.arange(len(levels))
    if len(levels) > _MAX_UNSCREENED_LEVELS and isinstance(levels.dtype, pd.StringDtype):
        # No word for a missing value has a digit, which excludes most identifiers in one call.
        codes = codes[~levels.str.contains(r"\d") | levels.str.strip().isin(_SENTINEL_LABELS)]
    labels = map(format_label, levels[codes].tolist())
    return [code for code, label in zip(codes.tolist(), labels, strict=True) if _is_candidate_token(label)]


def _is_candidate_token(label: str) -> bool:
    return len(label) <= _MAX_TOKEN_LENGTH and (is_missing_token(label) or label.strip() in _SENTINEL_LABELS)


def _is_ordinary_label(label: str, labels: list[str], kind: Kind) -> bool:
    """999 is an ordinary label in a sequence of numbers that leads up to it, as is "-" beside "+"."""
    if label.strip() in _SENTINEL_LABELS:
        return kind == Kind.IDENTIFIER or "995" in labels
    return label == "-" and "+" in labels


def _iter_numeric_detections(table: Table) -> Iterator[tuple[int, list[_Detection]]]:
    for block in iter_sorted_blocks(table.values, np.flatnonzero(table.schema.is_numeric)):
        # Short columns of codes, such as genetic markers, often have identical sorted values.
        cache: dict[bytes | int, list[_Detection]] = {}
        for position in np.flatnonzero(
            sentinel_tests.screen_columns(block.values, block.observed_counts)
        ).tolist():
            values = block.get_observed_values(position)
            cache_key = values.tobytes() if len(values) < _MAX_CACHED_COLUMN_LENGTH else position
            if cache_key not in cache:
                cache[cache_key] = list(_detect_sentinels(ValueCounts.from_sorted(values)))
            if cache[cache_key]:
                yield int(block.column_indices[position]), cache[cache_key]


def describe_sentinel(measurements: ValueCounts) -> str:
    return (
        "This is a common code for a missing value. The other values run from "
        f"{measurements.values[0]:,.10g} to {measurements.values[-1]:,.10g}."
    )


def _detect_sentinels(column: ValueCounts) -> Iterator[_Detection]:
    sentinels, measurements = sentinel_tests.split_sentinels(column)
    values, counts = measurements.values, measurements.counts
    for value, count in zip(sentinels.values.tolist(), sentinels.counts.tolist(), strict=True):
        yield _Detection(value, count, DisguiseType.SENTINEL, describe_sentinel(measurements))
    reason = "This is a common code for a missing value, and far more cells hold it than any other value."
    for index in sentinel_tests.find_interior_sentinels(measurements):
        yield _Detection(values[index], int(counts[index]), DisguiseType.SENTINEL, reason)
    if sentinel_tests.is_zero_isolated(measurements):
        reason = (
            "A true zero, or not measured? The other values are far from zero: the lowest is "
            f"{values[1]:,.10g}."
        )
        yield _Detection(0.0, int(counts[0]), DisguiseType.ZERO, reason)


def _iter_date_detections(table: Table) -> Iterator[tuple[int, list[_Detection]]]:
    reason = "Programs write this date where there is none, and it stands apart from the other dates."
    for block in iter_sorted_blocks(table.values, np.flatnonzero(table.schema.kinds == Kind.DATE)):
        for position in np.flatnonzero(block.observed_counts >= 3).tolist():
            seconds = ValueCounts.from_sorted(block.get_observed_values(position))
            days = ValueCounts(seconds.values / SECONDS_PER_DAY, seconds.counts)
            detections = [
                _Detection(seconds.values[index], int(seconds.counts[index]), DisguiseType.DATE, reason)
                for index in sentinel_tests.find_placeholder_dates(days)
            ]
            if detections:
                yield int(block.column_indices[position]), detections
