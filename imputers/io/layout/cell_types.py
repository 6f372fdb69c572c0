"""The coarse type of a text cell, and the patterns of cells that are layout and not data."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imputers.io.parsing.missing_tokens import is_missing_token
from imputers.io.parsing.numbers import CURRENCY_PATTERN
from imputers.io.string_blocks import match_pattern

type TextRows = Sequence[Sequence[str]]

_COMMENT_PREFIXES = ("#", "%", "//", "@")
LETTERS = "A-Za-zÀ-ӿ"
"""Latin, Greek and Cyrillic. Arrow takes 100 times as long to compile a pattern with the Unicode class."""
NOTE_PATTERN = (
    rf"^\s*(#\s|##|//|([*†‡©¹²³]+|[(\[]\w[)\]])\s*[{LETTERS}]|[{LETTERS}][{LETTERS} ]+:(\s|$)|[※注]"
    r"|(?i:\(\d+ rows?\b|page \d|(last )?(updated|generated|exported|created|printed|downloaded)\b"
    r"|(data )?(sources?|notes?|footnotes?|quelle|hinweis|anmerkung|fuente|fonte|bron|nota)\b))"
)
"""The opening of a comment, a footnote or a `key: value` line."""
PROSE_PATTERN = rf"[{LETTERS}]{{2}}\S*\s+(\S+\s+)+[{LETTERS}]{{2}}"
_NOTE_REGEX = re.compile(f"{NOTE_PATTERN}|{PROSE_PATTERN}|^#")
_RULE_REGEX = re.compile(r"[-=_*+|:–—─\s]*|```\w*")
_CLOCK_PATTERN = r"\d\d?:\d\d(:\d\d)?([.,]\d+)?"
_QUANTITY_PATTERN = (
    rf"^([<>≤≥]=? ?)?\(?[-+−]?(({CURRENCY_PATTERN}) ?)?-?[.,]?\d([\d.,'’ \x{{a0}}\x{{202f}}]*[\d.])?"
    rf"([eE][-+]?\d+)?[-+]?([ \x{{a0}}]?(%|‰|{CURRENCY_PATTERN})| [a-z]{{1,2}}|[*#]+)?\)?$"
    rf"|^(\d{{1,4}}[-/.]\d\d?([-/.]\d{{1,4}})?|\d\d?[-/ ]?[A-Za-z]{{3}}[-/ ]?\d{{2,4}}"
    rf"|[A-Za-z]{{3,9}}\.? \d\d?, \d{{4}}|\d\d?\.? [A-Za-z]{{3,9}} \d{{4}})([T ,]+{_CLOCK_PATTERN}.{{0,9}})?$"
    rf"|^{_CLOCK_PATTERN}$"
)
_NON_VALUE_REGEX = re.compile(
    r"#[A-Z/0]+[!?]?|[-+]?inf(inity)?|[<>].*|n\.?d\.?|bdl|b?l[oq][dq]|trace", re.IGNORECASE
)
_MAX_CLASSIFIED_LENGTH = 60
_MAX_NOTE_LENGTH = 200


class CellType(IntEnum):
    BLANK = 0
    PLACEHOLDER = 1
    """A missing-value word, an error value or a non-detect. It fits a column of any type."""
    QUANTITY = 2
    """A number, a date or a time."""
    TEXT = 3


def classify_cells(cells: Sequence[str]) -> NDArray[np.int8]:
    """Return the `CellType` of each trimmed cell."""
    encoded = pa.array([cell[:_MAX_CLASSIFIED_LENGTH] for cell in cells], pa.string()).dictionary_encode()
    types = np.full(len(encoded.dictionary), CellType.QUANTITY, np.int8)
    other_indices = np.flatnonzero(~match_pattern(encoded.dictionary, _QUANTITY_PATTERN))
    other_cells = pc.take(encoded.dictionary, other_indices).to_pylist()
    types[other_indices] = [_classify_non_quantity(cell) for cell in other_cells]
    return types[encoded.indices.to_numpy()]


def is_comment_line(first_cell: str) -> bool:
    """Return whether a line with this first cell is a comment, and not a value such as #12 or @name."""
    return first_cell.startswith(_COMMENT_PREFIXES) and (
        len(first_cell) == 1 or first_cell[1] in "#%/ -=" or " " in first_cell or first_cell == "@data"
    )


def is_rule(cells: Sequence[str]) -> bool:
    """Return whether the row is a horizontal line drawn with dashes or similar characters."""
    text = "".join(cells)
    return bool(text.strip(": ")) and bool(_RULE_REGEX.fullmatch(text))


def is_note(text: str) -> bool:
    """Return whether `text` reads as a comment or a sentence."""
    return bool(_NOTE_REGEX.search(text[:_MAX_NOTE_LENGTH]))


def _classify_non_quantity(cell: str) -> CellType:
    if not cell:
        return CellType.BLANK
    if cell.isdecimal():  # the digits of another script
        return CellType.QUANTITY
    is_placeholder = is_missing_token(cell) or _NON_VALUE_REGEX.fullmatch(cell)
    return CellType.PLACEHOLDER if is_placeholder else CellType.TEXT
