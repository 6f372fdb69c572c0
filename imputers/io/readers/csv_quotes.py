"""Keeps the quotes of delimited text through parsing, and detects quotes that are ordinary characters.

A CSV parser removes the quotes around a cell, which makes "NA" indistinguishable from NA. Every quote is
therefore tripled before parsing, so that one of each three survives.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputers.io.string_blocks import match_pattern

_MIN_SEPARATORS_PER_LINE = 3
"""With fewer, the lines of one quoted cell could each have a record's number of commas by chance."""


def triple_quotes(content: bytes) -> bytes:
    return content.replace(b'"', b'"""')


def restore_quotes(cells: pa.StringArray) -> pa.StringArray:
    """Convert cells that were parsed with tripled quotes to their text in the file."""
    has_inner_quotes = pc.match_substring(cells, '"""')
    affected_cells = cells.filter(has_inner_quotes)
    # An unquoted cell cannot start with a quote, and a quoted one starts with 1 + 3n of them.
    restored_cells = pc.if_else(
        pc.starts_with(affected_cells, '"'),
        pc.replace_substring(affected_cells, '"""', '""'),
        pc.replace_substring(affected_cells, '"""', '"'),
    )
    return pc.replace_with_mask(cells, has_inner_quotes, restored_cells)


def has_unclosed_quote(cells: pa.StringArray) -> bool:
    candidates = cells.filter(pc.and_not(pc.starts_with(cells, '"'), pc.ends_with(cells, '"')))
    return bool(match_pattern(candidates, r'[\r\n]|^"[^"]*$').any())


def has_literal_quotes(content: bytes, separator: str) -> bool:
    """Return whether a quoted cell would span lines that are all whole records if quotes are ignored."""
    characters = np.frombuffer(content, np.uint8)
    line_ends = np.append(np.flatnonzero(characters[:-1] == ord("\n")), len(characters))
    quote_positions = np.flatnonzero(characters == ord('"'))
    is_open = np.searchsorted(quote_positions, line_ends[:-1]) % 2 == 1
    if not is_open.any():
        return False
    separator_ends = np.searchsorted(np.flatnonzero(characters == ord(separator)), line_ends)
    separator_counts = np.diff(separator_ends, prepend=0)
    typical_count = np.bincount(separator_counts).argmax()
    has_carriage_return = characters[line_ends[:-1] - 1] == ord("\r")
    if has_carriage_return[0] and not has_carriage_return[is_open].all():
        return False  # records end in CRLF, so a bare LF is inside a quoted cell
    has_quote = np.diff(np.searchsorted(quote_positions, line_ends), prepend=0) > 0
    is_blank = (np.diff(line_ends, prepend=-1) <= 2) & ~has_quote
    is_regular = (separator_counts == typical_count) | is_blank
    first_line = int(np.argmax(separator_counts == typical_count))
    opens_cell = any(f'{prefix}"'.encode() in content for prefix in (separator, "\n"))
    return bool(
        opens_cell
        and not is_open[:first_line].any()
        and (separator == "\t" or len(quote_positions) < len(line_ends))
        and typical_count >= (1 if separator == "\t" else _MIN_SEPARATORS_PER_LINE)
        and is_regular[first_line:].all()
    )
