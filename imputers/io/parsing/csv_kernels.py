"""Compiled kernels that split delimited text into cells, parse its plain numbers, and number its labels."""

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix
from imputers.numerics.jit import compile_ordered_kernel

type Bytes = NDArray[np.uint8]
type Offsets = NDArray[np.uint32]

_NEWLINE, _RETURN, _QUOTE, _MINUS, _ZERO, _NINE = b'\n\r"-09'
_MAX_EXACT_DIGITS = 15
"""Such an integer and a power of ten are exact floats, so their quotient is rounded correctly."""
_POWERS_OF_TEN = 10.0 ** np.arange(_MAX_EXACT_DIGITS + 1)
_MAX_MARKER_BYTES = 7
_ONE = np.uint64(1)
_SLOT_BITS = 12
_SLOT_COUNT = 2**_SLOT_BITS
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@compile_ordered_kernel
def scan_lines(
    text: Bytes,
    separator: int,
    decimal_mark: int,
    has_quotes: bool,
    marker_keys: Index,
    is_plain: Mask,
    values: Matrix,
    first_row: int,
    cell_starts: Offsets,
    fill_counts: NDArray[np.int32],
    empty_counts: Index,
    marker_counts: Index,
    min_decimal_places: Index,
) -> bool:
    """Scan `text`, which ends in a newline. Return False if a line is irregular or a quoted cell spans lines.

    The numbers go into `values`, of shape (columns, rows). `is_plain` is cleared for each column with a cell
    that is not a short decimal literal, empty, or one of the markers whose bytes `marker_keys` packs.
    """
    column_count = len(is_plain)
    # An unsigned position spares the check for negative indices.
    position, cell_index = np.uint64(0), 0
    for row in range(len(fill_counts)):
        fill_count = 0
        for column in range(column_count):
            start = position
            cell_starts[cell_index] = start
            cell_index += 1
            byte, value = text[position], np.nan
            if is_plain[column]:
                is_negative = byte == _MINUS
                position += np.uint64(is_negative)
                digits_start, mantissa, decimal_places = position, 0, 0
                while text[position] >= _ZERO and text[position] <= _NINE:
                    mantissa = mantissa * 10 + (text[position] - _ZERO)
                    position += _ONE
                integer_length = np.int64(position - digits_start)
                is_number = integer_length == 1 or (integer_length > 1 and text[digits_start] != _ZERO)
                if text[position] == decimal_mark:
                    position += _ONE
                    while text[position] >= _ZERO and text[position] <= _NINE:
                        mantissa = mantissa * 10 + (text[position] - _ZERO)
                        position += _ONE
                        decimal_places += 1
                    is_number &= decimal_places > 0
                byte = text[position]
                if is_number and integer_length + decimal_places <= _MAX_EXACT_DIGITS:
                    value = mantissa / _POWERS_OF_TEN[decimal_places] * (1 - 2 * is_negative)
                    min_decimal_places[column] = min(min_decimal_places[column], decimal_places)

            if has_quotes and byte == _QUOTE and position == start:
                while byte == _QUOTE:  # a doubled quote closes the cell and opens it again
                    position += _ONE
                    while text[position] != _QUOTE:
                        if text[position] == _NEWLINE:
                            return False
                        position += _ONE
                    position += _ONE
                    byte = text[position]
                if byte != separator and byte != _NEWLINE and byte != _RETURN:
                    return False
            while byte != separator and byte != _NEWLINE and byte != _RETURN:
                position += _ONE
                byte, value = text[position], np.nan

            if position == start:
                empty_counts[column] += 1
            else:
                fill_count += 1
                if is_plain[column] and np.isnan(value):
                    key = np.int64(0)
                    for index in range(start, min(position, start + np.uint64(_MAX_MARKER_BYTES))):
                        key = key << 8 | np.int64(text[index])
                    marker = np.searchsorted(marker_keys, key)
                    if marker < len(marker_keys) and marker_keys[marker] == key and text[start]:
                        marker_counts[column, marker] += 1
                    else:
                        is_plain[column] = False
            values[column, first_row + row] = value

            if byte == _RETURN:
                position += _ONE
                byte = text[position]
                if byte != _NEWLINE:
                    return False
            if (byte == _NEWLINE) != (column == column_count - 1):
                return False
            position += _ONE
        fill_counts[row] = fill_count
    cell_starts[cell_index] = position
    return True


@compile_ordered_kernel
def gather_columns(
    text: Bytes, cell_starts: Offsets, column_count: int, columns: Index
) -> tuple[NDArray[np.int32], Bytes]:
    """Return the offsets and the data of an Arrow array with the cells of `columns`, column by column."""
    row_count = (len(cell_starts) - 1) // column_count
    offsets, data = np.zeros(len(columns) * row_count + 1, np.int32), np.empty(len(text), np.uint8)
    length, cell_count = np.uint64(0), 0
    for column in columns:
        for cell_index in range(column, row_count * column_count, column_count):
            position, stop = np.uint64(cell_starts[cell_index]), np.uint64(cell_starts[cell_index + 1]) - _ONE
            if stop > position and text[stop - _ONE] == _RETURN:
                stop -= _ONE
            while position < stop:
                data[length] = text[position]
                position += _ONE
                length += _ONE
            cell_count += 1
            offsets[cell_count] = length
    return offsets, data[: np.int64(length)].copy()


@compile_ordered_kernel
def encode_short_cells(offsets: NDArray[np.int32], data: Bytes, codes: Index) -> Index:
    """Number the distinct cells of an Arrow array into `codes`, and return the index of each one's first.

    Returns no indices if a cell has over 15 bytes, or if there are too many distinct cells.
    """
    slot_keys, slot_codes = np.zeros((_SLOT_COUNT, 2), np.uint64), np.full(_SLOT_COUNT, -1)
    first_indices, distinct_count = np.empty(_SLOT_COUNT // 4, np.intp), 0
    for index in range(len(codes)):
        start, stop = np.uint64(offsets[index]), np.uint64(offsets[index + 1])
        # The key is the length followed by the bytes, as a 128-bit integer.
        high, low = np.uint64(0), stop - start
        if low > 15:
            return first_indices[:0]
        for position in range(start, stop):
            high, low = high << np.uint64(8) | low >> np.uint64(56), low << np.uint64(8) | data[position]
        slot = (high * _HASH_FACTOR + low) * _HASH_FACTOR >> np.uint64(64 - _SLOT_BITS)
        while slot_codes[slot] >= 0 and (slot_keys[slot, 0] != high or slot_keys[slot, 1] != low):
            slot = (slot + _ONE) & np.uint64(_SLOT_COUNT - 1)
        if slot_codes[slot] < 0:
            if distinct_count == len(first_indices):
                return first_indices[:0]
            slot_keys[slot, 0], slot_keys[slot, 1], slot_codes[slot] = high, low, distinct_count
            first_indices[distinct_count] = index
            distinct_count += 1
        codes[index] = slot_codes[slot]
    return first_indices[:distinct_count]
