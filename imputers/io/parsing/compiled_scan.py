"""The numeric fast path for a large delimited file. It parses plain numbers without making strings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imputers.arrays import Mask, Matrix
from imputers.io.parsing.csv_kernels import gather_columns, scan_lines
from imputers.io.parsing.dates import is_compact_date_range
from imputers.io.parsing.numeric_fast_path import UNKNOWN_DECIMAL_PLACES, BlockScan, scan_block
from imputers.io.parsing.type_inference import DEFAULT_MISSING_MARKERS
from imputers.io.string_blocks import StringBlock, map_with_prefetch

_CHUNK_BYTES = 2**21
_MAX_CHUNK_BYTES = 2**30
_PROBE_ROW_COUNT = 32
_MARKER_BY_KEY = dict(
    sorted(
        (int.from_bytes(text.encode()), text)
        for marker in DEFAULT_MISSING_MARKERS
        for text in (marker, marker.upper(), "NaN")
    )
)


@dataclass(frozen=True)
class CompiledScanner:
    separator: str
    decimal_mark: str
    has_quotes: bool
    is_candidate: Mask

    def scan_body(self, content: bytes, start: int, stop: int, out: Matrix) -> list[BlockScan] | None:
        """Scan `content[start:stop]` into `out`, of shape (columns, rows). Return None if it is irregular."""
        scans = []
        for scan in map_with_prefetch(
            lambda chunk: self._scan_chunk(*chunk, out), _iter_chunks(content, start, stop)
        ):
            if scan is None:
                return None
            scans.append(scan)
        return scans

    def _scan_chunk(
        self, text: NDArray[np.uint8], first_row: int, row_count: int, out: Matrix
    ) -> BlockScan | None:
        column_count = len(self.is_candidate)
        if first_row + row_count > out.shape[1] or len(text) > _MAX_CHUNK_BYTES:
            return None
        is_numeric = self.is_candidate.copy()
        cell_starts = np.empty(row_count * column_count + 1, np.uint32)
        fill_counts, empty_counts = np.empty(row_count, np.int32), np.zeros(column_count, np.intp)
        marker_matrix = np.zeros((column_count, len(_MARKER_BY_KEY)), np.intp)
        decimal_places = np.full(column_count, UNKNOWN_DECIMAL_PLACES)
        dialect = (ord(self.separator), ord(self.decimal_mark), self.has_quotes)
        outputs = (cell_starts, fill_counts, empty_counts, marker_matrix, decimal_places)
        if not scan_lines(
            text, *dialect, np.array(list(_MARKER_BY_KEY)), is_numeric, out, first_row, *outputs
        ):
            return None
        values = out[:, first_row : first_row + row_count]
        is_numeric &= ~_find_compact_dates(values, is_numeric)
        markers = list(_MARKER_BY_KEY.values())
        marker_counts = Counter(
            {
                (column, markers[marker]): int(marker_matrix[column, marker])
                for column, marker in np.argwhere(marker_matrix * is_numeric[:, None]).tolist()
            }
        )

        # The other columns take the general path, which also finds their cells of only spaces or quotes.
        other_columns = np.flatnonzero(~is_numeric)
        offsets, data = gather_columns(text, cell_starts, column_count, other_columns)
        cells = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
        block = StringBlock(cells, row_count, self.has_quotes)
        if self.is_candidate[other_columns].any() or (self.has_quotes and other_columns.size):
            other_values = np.empty((len(other_columns), row_count))
            scan = scan_block(block, other_values, self.is_candidate[other_columns], self.decimal_mark)
            values[other_columns], is_numeric[other_columns] = other_values, scan.is_numeric
            decimal_places[other_columns], empty_counts[other_columns] = (
                scan.min_decimal_places,
                scan.empty_counts,
            )
            fill_counts += scan.fill_counts - (np.diff(offsets) > 0).reshape(-1, row_count).sum(axis=0)
            marker_counts.update(
                {
                    (int(other_columns[index]), marker): count
                    for (index, marker), count in scan.marker_counts.items()
                }
            )
            block = scan.unparsed_block
        return BlockScan(is_numeric, decimal_places, fill_counts, empty_counts, marker_counts, block)


def _find_compact_dates(values: Matrix, is_numeric: Mask) -> Mask:
    """Return the mask of the numeric columns within the range of dates. One value excludes most."""
    probes = np.fmax.reduce(values[:, :_PROBE_ROW_COUNT], axis=1)
    mask = is_numeric & (np.isnan(probes) | is_compact_date_range(probes, probes))
    mask[mask] = is_compact_date_range(
        np.fmin.reduce(values[mask], axis=1), np.fmax.reduce(values[mask], axis=1)
    )
    return mask


def _iter_chunks(content: bytes, start: int, stop: int) -> Iterator[tuple[NDArray[np.uint8], int, int]]:
    """Yield chunks of whole lines, each with the index of its first line and its number of lines."""
    first_row = 0
    while stop > start and content[stop - 1] in b"\r\n":
        stop -= 1
    while start < stop:
        end = content.find(b"\n", start + _CHUNK_BYTES, stop) + 1 or stop
        if end < stop:
            text = np.frombuffer(content, np.uint8, end - start, start)
        else:
            text = np.frombuffer(content[start:stop] + b"\n", np.uint8)
        row_count = int(np.count_nonzero(text == ord("\n")))
        yield text, first_row, row_count
        start, first_row = end, first_row + row_count
