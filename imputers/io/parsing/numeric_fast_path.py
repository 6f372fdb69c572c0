"""Fast path that casts all of a block's columns of float literals in one Arrow call."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix
from imputers.data.kind_inference import MAX_EXACT_INTEGER
from imputers.io.parsing.dates import is_compact_date_range
from imputers.io.parsing.numbers import FLOAT_LITERAL_PATTERN, count_decimal_places
from imputers.io.parsing.type_inference import DEFAULT_MISSING_MARKERS
from imputers.io.string_blocks import StringBlock, get_buffers, match_pattern, match_values

type MarkerCounts = Counter[tuple[int, str]]
"""Cell counts by (column index, missing-value marker)."""

_SWAP_DECIMAL_MARKS = bytes.maketrans(b",.", b".,")
_MIN_CANDIDATE_SAMPLE_ROWS = 3
_CANDIDATE_SAMPLE_CELLS = 600
_FORMAT_SAMPLE_ROWS = 500
UNKNOWN_DECIMAL_PLACES = 99


@dataclass
class BlockScan:
    """The fast path's result for one block. Arrays have one item per column, except `fill_counts`."""

    is_numeric: Mask
    """Where False, the column's cast values are invalid, and `unparsed_block` has its cells."""
    min_decimal_places: Index
    fill_counts: NDArray[np.int32]
    """The number of nonblank cells in each row."""
    empty_counts: Index
    marker_counts: MarkerCounts
    unparsed_block: StringBlock


def find_numeric_candidates(block: StringBlock, decimal_mark: str) -> Mask:
    """Return the mask of columns whose first rows hold only float literals and missing-value markers."""
    sample_row_count = max(_CANDIDATE_SAMPLE_CELLS // block.column_count, _MIN_CANDIDATE_SAMPLE_ROWS)
    cells = block.select_rows(np.arange(min(block.row_count, sample_row_count))).unquoted_cells
    is_literal = match_pattern(cells, rf"^-?[\d{decimal_mark}]*\d([eE][+-]?\d+)?$")
    is_marker = match_values(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), ("", *DEFAULT_MISSING_MARKERS))
    return np.asarray((is_literal | is_marker).reshape(block.column_count, -1).all(axis=1))


def scan_block(block: StringBlock, out: Matrix, is_candidate: Mask, decimal_mark: str) -> BlockScan:
    """Cast the candidate columns into `out`, of shape (columns, rows), and report which are numeric."""
    cells, row_count = block.unquoted_cells, block.row_count
    shape = (block.column_count, row_count)
    offsets, data = get_buffers(cells)
    is_nonempty = offsets[1:] != offsets[:-1]
    should_cast = is_nonempty & _is_digit(data.take(offsets[1:] - 1, mode="clip"))
    should_cast.reshape(shape)[~is_candidate] = False
    is_numeric = is_candidate.copy()

    # In a numeric column, every cell that does not end in a digit is blank or a missing-value marker.
    marker_counts: MarkerCounts = Counter()
    token_indices = np.flatnonzero((is_nonempty & ~should_cast).reshape(shape) & is_candidate[:, None])
    if token_indices.size:
        encoded = pc.utf8_trim_whitespace(cells.take(token_indices)).dictionary_encode()
        tokens, token_codes = encoded.dictionary, encoded.indices.to_numpy()
        token_columns = token_indices // row_count
        is_marker = match_values(pc.utf8_lower(tokens), ("", *DEFAULT_MISSING_MARKERS))
        is_nonempty[token_indices[match_values(tokens, [""])[token_codes]]] = False
        is_numeric[token_columns[~is_marker[token_codes]]] = False
        marker_counts = _count_markers(tokens, token_codes, token_columns, is_numeric)

    is_numeric[_find_code_like_cells(offsets, data, should_cast) // row_count] = False

    if decimal_mark == ",":
        swapped_data = pa.py_buffer(data.tobytes().translate(_SWAP_DECIMAL_MARKS))
        cells = pa.StringArray.from_buffers(len(cells), pa.py_buffer(offsets), swapped_data)
    should_cast.reshape(shape)[~is_numeric] = False
    try:
        values = _cast_cells(cells, should_cast)
    except pa.ArrowInvalid:
        is_malformed = should_cast & ~match_pattern(cells, FLOAT_LITERAL_PATTERN)
        is_numeric &= ~is_malformed.reshape(shape).any(axis=1)
        should_cast.reshape(shape)[~is_numeric] = False
        values = _cast_cells(cells, should_cast)
    out[:] = values = values.reshape(shape)
    maximums, minimums = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    is_numeric &= ~((maximums >= MAX_EXACT_INTEGER) | (minimums <= -MAX_EXACT_INTEGER))
    is_numeric &= ~is_compact_date_range(minimums, maximums)

    is_nonempty = is_nonempty.reshape(shape)
    return BlockScan(
        is_numeric=is_numeric,
        min_decimal_places=_estimate_min_decimal_places(cells, should_cast, shape),
        fill_counts=is_nonempty.sum(axis=0, dtype=np.int32),
        empty_counts=row_count - np.count_nonzero(is_nonempty, axis=1),
        marker_counts=marker_counts,
        unparsed_block=block.select_columns(np.flatnonzero(~is_numeric)) if is_numeric.any() else block,
    )


def _is_digit(characters: NDArray[np.uint8]) -> Mask:
    # Unsigned subtraction wraps around, so one comparison checks both bounds.
    return characters - np.uint8(ord("0")) < 10


def _count_markers(
    tokens: pa.Array, token_codes: Index, token_columns: Index, is_numeric: Mask
) -> MarkerCounts:
    pair_codes = (token_columns * len(tokens) + token_codes)[is_numeric[token_columns]]
    distinct_pairs, counts = np.unique(pair_codes, return_counts=True)
    columns, marker_codes = np.divmod(distinct_pairs, len(tokens))
    entries = zip(columns.tolist(), tokens.take(marker_codes).to_pylist(), counts.tolist(), strict=True)
    return Counter({(column, marker): count for column, marker, count in entries if marker})


def _find_code_like_cells(offsets: NDArray[np.int32], data: NDArray[np.uint8], should_cast: Mask) -> Index:
    """Return the cells with a leading zero or plus sign, which may be codes or telephone numbers."""
    first_characters = data.take(offsets[:-1], mode="clip")
    zero_indices = np.flatnonzero(should_cast & (first_characters == ord("0")))
    zero_indices = zero_indices[offsets[zero_indices + 1] - offsets[zero_indices] > 1]
    zero_indices = zero_indices[_is_digit(data[offsets[zero_indices] + 1])]
    plus_indices = np.flatnonzero(should_cast & (first_characters == ord("+")))
    return np.concatenate([zero_indices, plus_indices])


def _cast_cells(cells: pa.StringArray, should_cast: Mask) -> Matrix:
    """Cast to float64, with NaN outside `should_cast`. Using the mask as a validity bitmap avoids a copy."""
    validity = pa.py_buffer(np.packbits(should_cast, bitorder="little"))
    offsets, _ = get_buffers(cells)
    masked_cells = pa.StringArray.from_buffers(
        len(cells), pa.py_buffer(offsets), cells.buffers()[2], validity
    )
    return masked_cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _estimate_min_decimal_places(cells: pa.StringArray, is_number: Mask, shape: tuple[int, int]) -> Index:
    column_count, row_count = shape
    sample_rows = np.arange(min(row_count, _FORMAT_SAMPLE_ROWS))
    sample_indices = (np.arange(column_count)[:, None] * row_count + sample_rows).ravel()
    sample = cells.take(sample_indices)
    decimal_places = count_decimal_places(sample, pc.find_substring(sample, "e").to_numpy() >= 0)
    decimal_places = np.where(is_number[sample_indices], decimal_places, UNKNOWN_DECIMAL_PLACES)
    return decimal_places.reshape(column_count, -1).min(axis=1)
