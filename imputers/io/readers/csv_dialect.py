"""Detection of the encoding, separator and line terminator of delimited text."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
lazy import chardet
lazy import clevercsv

from imputers.errors import InvalidParameterError, ReadError
from imputers.io.layout.cell_types import is_comment_line
from imputers.io.layout.header import HEADER_SEARCH_ROWS

_DETECTABLE_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
)
"""The encodings that can be distinguished reliably. Any other must be declared."""
_DETECTABLE_SEPARATORS = (",", ";", "\t", "|")
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}
_ARFF_NAME_REGEX = re.compile(r"""(?im)^@attribute[ \t]+('[^'\n]*'|"[^"\n]*"|\S+)""")
_ASCII_SAMPLE_BYTES = 100_000
_MAX_SAMPLE_LINE_LENGTH = 500
_MAX_SAMPLE_LENGTH = 4000
_COUNT_CHUNK_BYTES = 2**18
_MAX_COMMENT_LINES = 2000
_MAX_LEADING_LENGTH = 500_000
_MIN_SENTENCE_WORDS = 5
WHITESPACE = "whitespace"
"""The separator of columns that are aligned with runs of spaces."""


def resolve_encoding(content: bytes, file_name: str, declared_encoding: str | None, is_ascii: bool) -> str:
    """Return the canonical codec name of `declared_encoding`, or else of the detected encoding."""
    # The only non-ASCII character may be on the last line, so only pure ASCII is sampled.
    max_bytes = _ASCII_SAMPLE_BYTES if is_ascii else len(content)
    encoding = (
        declared_encoding
        or chardet.detect(content, max_bytes=max_bytes, include_encodings=_DETECTABLE_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise ReadError(f"'{file_name}' is not a text file. Choose a CSV file or another table format.")
    try:
        codec_name = codecs.lookup(encoding).name.replace("ascii", "utf-8")
    except LookupError, ValueError:
        raise _create_encoding_error(encoding) from None
    if codec_name == "utf-16":
        return "utf-16-be" if content.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    return codec_name


def get_byte_order_mark(content: bytes, encoding: str) -> str:
    """Return the mark that a writer must emit to reproduce `content`, unless the codec emits its own."""
    has_mark = content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "\ufeff" if has_mark and encoding not in ("utf-8-sig", "utf-32") else ""


def transcode_to_utf8(content: bytes, encoding: str, file_name: str) -> bytes:
    """Return UTF-8 without a byte order mark."""
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise ReadError(
            f"'{file_name}' cannot be decoded as {encoding} ({error}). Set its encoding, or save it as UTF-8."
        ) from None
    except LookupError, ValueError:  # a codec that is not a text encoding, such as base64
        raise _create_encoding_error(encoding) from None


def resolve_separator(lines: list[str], file_name: str, declared_separator: str | None) -> str:
    if declared_separator is None:
        return _detect_separator(lines) or ("\t" if ".tsv" in file_name.lower() else ",")
    separator = _SEPARATOR_ALIASES.get(declared_separator, declared_separator)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise InvalidParameterError(
            "`separator` must be 'tab', 'whitespace' or one ASCII character other than a quote or a line "
            f"break; got '{separator}'."
        )
    return separator


def detect_newline(content: bytes) -> str:
    terminator = re.search(r"\r\n?|\n", next(iter_lines(content), ""))
    return terminator[0] if terminator else "\n"


def iter_lines(content: bytes) -> Iterator[str]:
    """Iterate over the lines of UTF-8 `content`, with their terminators untranslated."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def count_lines(content: bytes) -> int:
    bare_return_count = content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else 0
    has_unterminated_line = not content.endswith((b"\r", b"\n"))
    characters = np.frombuffer(content, np.uint8)
    chunks = (
        characters[start : start + _COUNT_CHUNK_BYTES] for start in range(0, len(content), _COUNT_CHUNK_BYTES)
    )
    # NumPy compares many bytes per instruction, and so is several times faster than bytes.count.
    newline_count = sum(int(np.count_nonzero(chunk == ord("\n"))) for chunk in chunks)
    return newline_count + bare_return_count + has_unterminated_line


def read_leading_lines(content: bytes) -> list[str]:
    """Return the comment lines at the top, and the lines after them in which the table starts."""
    lines: list[str] = []
    uncommented_count = length = 0
    for line in islice(iter_lines(content), _MAX_COMMENT_LINES + HEADER_SEARCH_ROWS):
        lines.append(line)
        uncommented_count += not is_comment_line(line[:_MAX_SAMPLE_LINE_LENGTH].strip())
        length += len(line)
        if uncommented_count == HEADER_SEARCH_ROWS or (
            uncommented_count > 2 and length > _MAX_LEADING_LENGTH
        ):
            break
    return lines


def find_arff_names(preamble: str) -> list[str]:
    """Return the column names that the `@attribute` lines of a Weka file declare."""
    return [name.strip("'\"") for name in _ARFF_NAME_REGEX.findall(preamble)]


def is_prose(lines: list[str], separator: str) -> bool:
    """Return whether the lines are running text: sentences, without a constant number of separators."""
    lines = [line for line in lines if line.strip() and not is_comment_line(line)]
    if separator != "," or not lines or any('"' in line[:1] for line in lines):
        return False
    if any(re.search(r",[^\s\d]", line) for line in lines):
        return False
    sentences = [
        line
        for line in lines
        if " " in line and len(re.findall(r"[^\W\d]{2}[,.]? ", line[:200])) >= _MIN_SENTENCE_WORDS - 1
    ]
    if len(sentences) < max(len(lines) / 3, 1):
        return False
    separator_counts = [line.count(",") for line in lines]
    if len(set(separator_counts)) > 1:
        return max(map(separator_counts.count, set(separator_counts) - {0})) < 0.7 * len(lines)
    # One column of free text has a short name for its first line.
    return not separator_counts[0] and lines[0] in sentences


def _detect_separator(lines: list[str]) -> str | None:
    uncommented_lines = [line for line in lines if line.strip() and not is_comment_line(line[:100])] or lines
    # Text rarely has tabs, whereas a tab-separated cell often has commas.
    if sum("\t" in line for line in uncommented_lines) > 0.9 * len(uncommented_lines):
        return "\t"
    present = [
        separator
        for separator in _DETECTABLE_SEPARATORS
        if any(separator in line for line in uncommented_lines)
    ]
    if present == [","] and all("," in line for line in uncommented_lines):
        return ","
    truncated_lines = [
        line if len(line) < _MAX_SAMPLE_LINE_LENGTH else line[:_MAX_SAMPLE_LINE_LENGTH] + "\n"
        for line in uncommented_lines
    ]
    # The sample starts at the header, or within the table, since titles would outweigh a few records.
    start = next(
        (
            index
            for index, line in enumerate(truncated_lines)
            if any(
                separator in line and separator in truncated_lines[len(truncated_lines) * 3 // 4]
                for separator in present
            )
        ),
        0,
    )
    sample = "".join(truncated_lines[max(start - 1, 0) :])[:_MAX_SAMPLE_LENGTH].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=present) if present else None
    return dialect.delimiter if dialect else None


def _create_encoding_error(encoding: str) -> InvalidParameterError:
    return InvalidParameterError(
        f"`encoding` must be a text encoding such as utf-8, utf-16 or windows-1252; got '{encoding}'."
    )
