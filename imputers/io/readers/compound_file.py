"""Reads a stream of a compound file, the container of an .xls workbook, as specified in [MS-CFB]."""

import struct

import numpy as np
from numpy.typing import NDArray

_DIRECTORY_ENTRY = struct.Struct("<64sH50xII4x")
"""The name, its size in bytes with the terminator, the first sector and the stream's size."""
_MINI_SECTOR_BYTES = 64
_MIN_REGULAR_STREAM_BYTES = 4096
_HEADER_TABLE_SECTORS = 109


def read_stream(content: bytes, name: str) -> bytes:
    """Return the first stream called `name`, or no bytes if there is none."""
    shift, directory_start, mini_table_start, list_start = struct.unpack_from("<H16xI8xI4xI", content, 30)
    sector_bytes = 1 << min(shift, 12)
    padded = content[sector_bytes:] + bytes(-len(content) % sector_bytes)
    sectors = np.frombuffer(padded, "<u4").reshape(-1, sector_bytes // 4)
    # The header lists the first sectors of the allocation table, and a chain of sectors lists the others.
    list_sectors = sectors[_follow_chain(sectors[:, -1], list_start), :-1]
    table_sectors = np.append(np.frombuffer(content, "<u4", _HEADER_TABLE_SECTORS, 76), list_sectors)
    table = sectors[table_sectors[table_sectors < len(sectors)][: len(sectors)]].ravel()[: len(sectors)]

    def read_sectors(start: int) -> NDArray[np.uint32]:
        return sectors[_follow_chain(table, start)].ravel()

    entries = list(_DIRECTORY_ENTRY.iter_unpack(read_sectors(directory_start).tobytes()))
    for entry_name, name_size, start, size in entries:
        if entry_name[: name_size - 2] != name.encode("utf-16-le"):
            continue
        if size >= _MIN_REGULAR_STREAM_BYTES:
            return read_sectors(start).tobytes()[:size]
        mini_sectors = read_sectors(entries[0][2]).reshape(-1, _MINI_SECTOR_BYTES // 4)
        return mini_sectors[_follow_chain(read_sectors(mini_table_start), start)].tobytes()[:size]
    return b""


def _follow_chain(next_indices: NDArray[np.uint32], index: int) -> list[int]:
    """A marker above every valid index ends a chain. So does its length, if a corrupt file has a cycle."""
    indices: list[int] = []
    while index < len(next_indices) > len(indices):
        indices.append(index)
        index = int(next_indices[index])
    return indices
