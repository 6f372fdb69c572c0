"""The parts of an SPSS file's header that pyreadstat neither reads nor writes."""

import struct
from collections.abc import Buffer

WEIGHT_INDEX_OFFSET = 76
"""The header's 1-based index of the case weight among the 8-byte segments of a row; 0 if there is none."""
_LAYOUT_OFFSET = 64
_HEADER_BYTES = 176
_VARIABLE_RECORD_TYPE = 2
_VARIABLE_RECORD_BYTES = 32
_VALUE_LABEL_RECORD_TYPE = 3
_MAX_STRING_WIDTH = 255
_TEXT_FORMAT_TYPES = (1, 2)


def get_byte_order(content: Buffer) -> str:
    return "<" if memoryview(content)[_LAYOUT_OFFSET] else ">"


def find_numeric_segments(content: Buffer) -> list[int]:
    """Return the 1-based segment index of each numeric variable."""
    widths, _ = _read_variable_records(content)
    return [index for index, width in enumerate(widths, 1) if width == 0]


def validate_dictionary(content: Buffer) -> None:
    """Raise ValueError if the widths or the value labels are inconsistent, which crashes pyreadstat."""
    byte_order, (widths, offset) = get_byte_order(content), _read_variable_records(content)
    expected_widths = [
        segment
        for width in widths
        if 0 <= width <= _MAX_STRING_WIDTH
        for segment in (width, *[-1] * ((width - 1) // 8))
    ]
    if widths != expected_widths:
        raise ValueError("the width of a variable does not match its segments")
    variable_indices = {index for index, width in enumerate(widths, 1) if width >= 0}
    while struct.unpack_from(f"{byte_order}i", content, offset)[0] == _VALUE_LABEL_RECORD_TYPE:
        (label_count,) = struct.unpack_from(f"{byte_order}I", content, offset + 4)
        offset += 8
        for _ in range(label_count):  # a value, a length byte and a label, padded to 8 bytes
            offset += 16 + memoryview(content)[offset + 8] // 8 * 8
        (index_count,) = struct.unpack_from(f"{byte_order}I", content, offset + 4)
        if not variable_indices.issuperset(
            struct.unpack_from(f"{byte_order}{index_count}i", content, offset + 8)
        ):
            raise ValueError("its value labels refer to a variable that does not exist")
        offset += 8 + 4 * index_count


def _read_variable_records(content: Buffer) -> tuple[list[int], int]:
    """Return each segment's width, which is -1 inside a string, and the offset of the next record."""
    byte_order, offset, widths = get_byte_order(content), _HEADER_BYTES, []
    while struct.unpack_from(f"{byte_order}i", content, offset)[0] == _VARIABLE_RECORD_TYPE:
        _, width, has_label, code_count, *formats = struct.unpack_from(f"{byte_order}6i", content, offset)
        is_text = [display_format >> 16 & 0xFF in _TEXT_FORMAT_TYPES for display_format in formats]
        if code_count and width >= 0 and is_text != [width > 0] * 2:  # this crashes pyreadstat
            raise ValueError("the format of a variable with missing-value codes does not match its type")
        offset += _VARIABLE_RECORD_BYTES
        if has_label:
            offset += 4 + -(-struct.unpack_from(f"{byte_order}I", content, offset)[0] // 4) * 4
        offset += 8 * abs(code_count)
        widths.append(width)
    return widths, offset
