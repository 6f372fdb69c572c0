"""Detects columns that are separated by runs of spaces or have fixed widths, and converts them to CSV."""

import re
from bisect import bisect
from collections import Counter
from dataclasses import dataclass

import numpy as np

from imputers.io.layout.cell_types import is_comment_line, is_note

_TOKEN_REGEX = re.compile(r'"(?:[^"]|"")*+"(?!\S)|\S+')
_NUMBER_REGEX = re.compile(
    r"[-+]?(\d+[.,]?\d*+|[.,]\d+)([eE][-+]?\d+)?(?<!,)[*#]?|\d+([-/:]\d+)+|NA|NaN|[?.]"
)
_DELIMITER_REGEX = re.compile("[,;|]")
_QUOTED_REGEX = re.compile(r'"[^"]*"')
_MAX_FIXED_LINE_LENGTH = 2000
_MAX_TITLES_WITH_NUMBERS = 3


@dataclass(frozen=True)
class AlignedLayout:
    first_line: int
    """The index of the header's line, or else of the first record's."""
    first_record: int
    column_count: int
    boundaries: tuple[float, ...] = ()
    """The positions between adjacent columns of fixed widths."""

    def convert_lines(self, lines: list[str]) -> str:
        """Return comma-separated text with the same lines. Titles and notes are unchanged."""
        header_lines = lines[self.first_line : self.first_record]
        return "".join(
            [
                *lines[: self.first_line],
                *(self._convert_line(re.sub("^#", " ", line), is_header=True) for line in header_lines),
                *map(self._convert_line, lines[self.first_record :]),
            ]
        )

    def _convert_line(self, line: str, is_header: bool = False) -> str:
        text = line.rstrip("\r\n")
        cells = _split_tokens(text)
        is_regular = len(cells) == self.column_count
        if not cells or is_comment_line(text):
            return line
        if not (is_regular or is_header) and "  " not in text.strip() and is_note(text):
            return line
        if self.boundaries and not (is_regular and (is_header or not self._has_fixed_widths(text))):
            cells = self._split_by_position(text)
        if "," in text:
            cells = [f'"{cell}"' if "," in cell and '"' not in cell else cell for cell in cells]
        return ",".join(cells) + line[len(text) :]

    def _has_fixed_widths(self, text: str) -> bool:
        return not any(
            text[int(boundary - 0.5) : int(boundary + 0.5)].strip() for boundary in self.boundaries
        )

    def _split_by_position(self, text: str) -> list[str]:
        cells = [""] * self.column_count
        for token in _TOKEN_REGEX.finditer(text.expandtabs()):
            column = bisect(self.boundaries, (token.start() + token.end()) / 2)
            cells[column] = f"{cells[column]} {token[0]}".lstrip()
        return cells


def detect_aligned_layout(lines: list[str], is_declared: bool = False) -> AlignedLayout | None:
    """Return the layout of the leading `lines`, or None if whitespace does not separate their columns."""
    tokens_by_line = {
        index: tokens
        for index, line in enumerate(lines)
        if not is_comment_line(line.strip()) and (tokens := _split_tokens(line))
    }
    records = {
        index: tokens
        for index, tokens in tokens_by_line.items()
        if _is_record(lines[index], tokens) or (is_declared and len(tokens) > 1)
    }
    if len(records) < max(0.5 * len(tokens_by_line), 2):
        return AlignedLayout(0, 0, 1) if is_declared else None
    column_count, typical_count = Counter(map(len, records.values())).most_common(1)[0]
    # A title may have a number too, but then a header separates it from the first regular record.
    first_regular = next(index for index, tokens in records.items() if len(tokens) == column_count)
    last_text = max((index for index in tokens_by_line.keys() - records if index < first_regular), default=-1)
    if sum(index < last_text for index in records) <= _MAX_TITLES_WITH_NUMBERS < typical_count:
        records = {index: tokens for index, tokens in records.items() if index > last_text}
    record_lines = [lines[index].rstrip() for index in records]
    boundaries = _find_boundaries(record_lines)
    if typical_count == len(records):
        boundaries = boundaries if len(boundaries) + 1 == column_count else ()
    elif boundaries and len(boundaries) + 1 >= min(map(len, records.values())):
        column_count = len(boundaries) + 1
    elif typical_count >= 0.8 * len(records) or is_declared:
        boundaries = ()
    else:
        return None

    first_record = next((index for index in records if len(records[index]) >= column_count), min(records))
    first_line = first_record = min(records) if boundaries else first_record
    while first_line and _is_header_line(lines[first_line - 1], column_count, bool(boundaries)):
        first_line -= 1
    if first_line == first_record:
        while first_line and _is_commented_header(lines[first_line - 1], column_count):
            first_line -= 1
    if is_declared or _is_plausible(lines[first_line:first_record], record_lines, column_count):
        has_title_as_header = first_line == first_record == min(tokens_by_line) + 1 == 1
        if is_declared or not has_title_as_header or "  " in record_lines[0].strip():
            return AlignedLayout(first_line, first_record, column_count, boundaries=boundaries)
    return None


def _split_tokens(text: str) -> list[str]:
    return _TOKEN_REGEX.findall(text) if '"' in text else text.split()


def _is_record(line: str, tokens: list[str]) -> bool:
    if len(tokens) < 2:
        return False
    is_number = [bool(_NUMBER_REGEX.fullmatch(token)) for token in tokens[:100]]
    words = " ".join(token for token, matches in zip(tokens, is_number, strict=False) if not matches)
    if _DELIMITER_REGEX.search(_QUOTED_REGEX.sub("", words)):
        return False
    return sum(is_number) >= (1 if "  " in line.strip() or '"' in line else len(is_number) / 3)


def _is_header_line(line: str, column_count: int, has_fixed_widths: bool) -> bool:
    token_count = len(_split_tokens(line))
    if is_comment_line(line.strip()):
        return False
    if token_count == column_count or token_count == column_count - 1 > 1:
        return True
    gap_count = len(re.findall(r"\S {2,}(?=\S)", line))
    return has_fixed_widths and gap_count > (token_count > column_count > 2)


def _is_commented_header(line: str, column_count: int) -> bool:
    tokens = line.removeprefix("#").split()
    is_aligned = line.startswith("#") and ("  " in line.strip() or "\t" in line or not is_note(line[1:]))
    return is_aligned and len(tokens) == column_count and not any(map(_NUMBER_REGEX.fullmatch, tokens))


def _is_plausible(header_lines: list[str], record_lines: list[str], column_count: int) -> bool:
    """Return whether whitespace explains the lines better than tabs do, or than one column of phrases."""
    tab_counts = [line.count("\t") for line in record_lines]
    is_padded = sum("  " in line.strip() for line in record_lines) > len(record_lines) / 2
    if any(tab_counts):
        return is_padded and 2 * (max(tab_counts) + 1) <= column_count
    if any(_DELIMITER_REGEX.search(line) for line in header_lines) and not is_padded:
        return False
    return is_padded or column_count > 2 or all(len(line.split()) == 2 for line in header_lines)


def _find_boundaries(lines: list[str]) -> tuple[float, ...]:
    """Return the middle of each run of positions that is blank in every line."""
    lines = [line.expandtabs() for line in lines]
    width = max(map(len, lines))
    if width > _MAX_FIXED_LINE_LENGTH or not any("  " in line for line in lines):
        return ()
    characters = np.array([list(line.ljust(width)) for line in lines])
    used_positions = np.flatnonzero((characters != " ").any(axis=0))
    gaps = np.flatnonzero(np.diff(used_positions) > 1)
    return tuple(((used_positions[gaps] + used_positions[gaps + 1] + 1) / 2).tolist())
