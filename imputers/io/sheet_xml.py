"""A worksheet's XML as an Arrow array of row tags and cells, so that cells are found and replaced in bulk."""

import re
from collections.abc import Buffer, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imputers.arrays import Index
from imputers.io.ooxml import normalize_sheet
from imputers.io.string_blocks import concatenate_strings, get_buffers

MAX_COLUMNS = 16_384
_ROW_START, _ROW_END = 0, MAX_COLUMNS + 1
"""The column numbers that sort a row's tags around its cells."""
_KEYS_PER_ROW = _ROW_END + 1
_CELL_PREFIX = b'<c r="'
_MAX_COLUMN_LETTERS = 3
_TOKENS_PER_CHUNK = 500_000


class SheetXml:
    """Row and column numbers are 1-based.

    A token is a row's start tag, a cell or a row's end tag. Its key is its position in the sheet's order.
    """

    head: bytes
    tail: bytes
    """The XML before and after the rows."""
    _tokens: pa.LargeStringArray
    _keys: Index

    def __init__(self, content: bytes) -> None:
        if not self._split_tokens(content) and not self._split_tokens(normalize_sheet(content)):
            raise ValueError("a worksheet's rows cannot be parsed")

    @cached_property
    def _cell_tokens(self) -> Index:
        return np.flatnonzero(~np.isin(self._keys % _KEYS_PER_ROW, (_ROW_START, _ROW_END)))

    @property
    def rows(self) -> Index:
        """The row number of every stored cell."""
        return self._keys[self._cell_tokens] // _KEYS_PER_ROW

    @property
    def columns(self) -> Index:
        return self._keys[self._cell_tokens] % _KEYS_PER_ROW

    def get_cells(self, rows: Index, columns: Index | int) -> pa.StringArray:
        """Return the XML of these cells; "" for a cell that is not stored."""
        keys = rows * _KEYS_PER_ROW + columns
        positions = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        indices = pa.array(positions, mask=self._keys[positions] != keys)
        return self._tokens.take(indices).cast(pa.string()).fill_null("")

    def iter_edited_chunks(self, rows: Index, columns: Index, cells: pa.Array) -> Iterator[Buffer]:
        """Yield the sheet's XML with `cells` at these positions, in place of any stored cell."""
        is_row_start = self._keys % _KEYS_PER_ROW == _ROW_START
        stored_rows = self._keys[is_row_start] // _KEYS_PER_ROW
        new_rows = np.setdiff1d(rows, stored_rows)
        # `spans` is an optional hint that an added cell would contradict.
        start_tags = pc.replace_substring_regex(self._tokens.filter(is_row_start), ' spans="[^"]*"', "")
        sections = [
            (rows * _KEYS_PER_ROW + columns, cells),
            (self._keys[is_row_start], start_tags),
            (new_rows * _KEYS_PER_ROW + _ROW_START, encode_row_tags(new_rows)),
            (new_rows * _KEYS_PER_ROW + _ROW_END, pa.repeat("</row>", len(new_rows))),
            (self._keys, self._tokens),
        ]
        _, order = np.unique(np.concatenate([keys for keys, _ in sections]), return_index=True)
        tokens = pa.concat_arrays([tokens.cast(pa.large_string()) for _, tokens in sections])
        yield self.head
        for start in range(0, len(order), _TOKENS_PER_CHUNK):
            yield join_tokens(tokens.take(order[start : start + _TOKENS_PER_CHUNK]).cast(pa.string()))
        yield self.tail

    def _split_tokens(self, content: bytes) -> bool:
        """Return False unless `content` has the form that Excel writes, which `normalize_sheet` gives too."""
        start, stop = content.find(b"<sheetData>") + len(b"<sheetData>"), content.rfind(b"</sheetData>")
        if stop < start or b"<!" in content:
            return False
        data = np.frombuffer(content, np.uint8)
        tag_starts = start + np.flatnonzero(data[start:stop] == ord("<"))
        initials = data[1:].take(tag_starts)
        cell_starts = tag_starts[initials == ord("c")]
        row_starts = _filter_by_prefix(data, tag_starts[initials == ord("r")], b"<row")
        row_ends = _filter_by_prefix(data, tag_starts[data[2:].take(tag_starts) == ord("r")], b"</row")
        cell_starts = cell_starts[data[cell_starts + 2] < ord("a")]  # excludes <color>
        if len(_filter_by_prefix(data, cell_starts, _CELL_PREFIX)) < len(cell_starts):
            return False
        if len(row_starts) != len(row_ends):
            expanded = re.sub(rb"(<row [^>]*)/>", rb"\1></row>", content)
            return expanded != content and self._split_tokens(expanded)
        token_starts = np.concatenate([cell_starts, row_starts, row_ends])
        order = np.argsort(token_starts, kind="stable")
        offsets = np.append(token_starts[order], stop).astype(np.int64)
        self._tokens = pa.LargeStringArray.from_buffers(
            len(order), pa.py_buffer(offsets), pa.py_buffer(content)
        )
        column_numbers = np.concatenate(
            [_parse_column_letters(data, cell_starts), np.repeat([_ROW_START, _ROW_END], len(row_starts))]
        )[order]
        is_row_start = column_numbers == _ROW_START
        row_numbers = extract_attribute(self._tokens.filter(is_row_start), "r")
        if row_numbers.null_count:
            return False
        row_keys = row_numbers.cast(pa.int64()).to_numpy() * _KEYS_PER_ROW
        self._keys = row_keys[np.cumsum(is_row_start) - 1] + column_numbers
        self.head, self.tail = content[:start], content[stop:]
        return bool((np.diff(self._keys) > 0).all())


def extract_attribute(tokens: pa.Array, name: str) -> pa.Array:
    """Return an attribute of each token's first tag, or null."""
    return pc.struct_field(pc.extract_regex(tokens, rf"""^<[^>]*?\s{name}=["'](?P<value>\w*)"""), "value")


def encode_row_tags(row_numbers: Index) -> pa.StringArray:
    return concatenate_strings('<row r="', pa.array(row_numbers), '">')


def join_tokens(tokens: pa.StringArray) -> Buffer:
    offsets, data = get_buffers(tokens)
    return data[offsets[0] : offsets[-1]].data


def _filter_by_prefix(data: NDArray[np.uint8], positions: Index, prefix: bytes) -> Index:
    """Return those of `positions`, which all point at '<', at which `data` continues with `prefix`."""
    for offset, byte in enumerate(prefix[1:], 1):
        positions = positions[data[positions + offset] == byte]
    return positions


def _parse_column_letters(data: NDArray[np.uint8], cell_starts: Index) -> Index:
    numbers, is_letter = np.zeros(len(cell_starts), np.intp), np.ones(len(cell_starts), bool)
    for offset in range(_MAX_COLUMN_LETTERS):
        characters = data[cell_starts + len(_CELL_PREFIX) + offset]
        is_letter &= characters >= ord("A")
        numbers = np.where(is_letter, 26 * numbers + characters - (ord("A") - 1), numbers)
    return numbers
