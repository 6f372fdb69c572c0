"""Blocks of text cells in one Arrow array, so that one kernel call processes any number of columns."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imputers.arrays import Index, Mask
from imputers.numerics.threads import get_thread_count

CELLS_PER_BLOCK = 500_000
_MAX_PREFETCH_THREADS = 8
_MAX_STRING_ARRAY_BYTES = 2**31


@dataclass(frozen=True)
class StringBlock:
    """Consecutive rows of a table as text."""

    cells: pa.StringArray
    """In column-major order."""
    row_count: int
    has_quotes: bool = False
    """Whether quoted cells retain the quotes that they have in the file."""

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]]) -> StringBlock:
        row_major_cells = pa.array(list(chain.from_iterable(rows)), pa.string())
        column_major_order = np.arange(len(row_major_cells)).reshape(len(rows), -1).T.ravel()
        return cls(row_major_cells.take(column_major_order), len(rows))

    @property
    def column_count(self) -> int:
        return len(self.cells) // self.row_count

    @property
    def unquoted_cells(self) -> pa.StringArray:
        return unquote_cells(self.cells) if self.has_quotes else self.cells

    def get_column(self, column: int) -> pa.StringArray:
        return self.cells.slice(column * self.row_count, self.row_count)

    def select_rows(self, rows: Index) -> StringBlock:
        return self._take_cells(rows, np.arange(self.column_count))

    def select_columns(self, columns: Sequence[int] | Index) -> StringBlock:
        # Copying a few long slices is faster than gathering their cells.
        if 0 < len(columns) < self.row_count:
            cells = pa.concat_arrays([self.get_column(column) for column in columns])
            return StringBlock(cells, self.row_count, self.has_quotes)
        return self._take_cells(np.arange(self.row_count), np.asarray(columns, np.intp))

    def _take_cells(self, rows: Index, columns: Index) -> StringBlock:
        cell_indices = (columns[:, None] * self.row_count + rows).ravel()
        return StringBlock(self.cells.take(cell_indices), len(rows), self.has_quotes)


def stack_blocks(blocks: Iterable[StringBlock]) -> StringBlock:
    """Concatenate the rows of blocks that have the same columns."""
    blocks = list(blocks)
    if len(blocks) == 1:
        return blocks[0]
    total_bytes = sum(block.cells.nbytes for block in blocks)
    string_type = pa.string() if total_bytes < _MAX_STRING_ARRAY_BYTES else pa.large_string()
    chunks = [
        block.get_column(column).cast(string_type)
        for column in range(blocks[0].column_count)
        for block in blocks
    ]
    row_count = sum(block.row_count for block in blocks)
    return StringBlock(pa.concat_arrays(chunks), row_count, blocks[0].has_quotes)


def iter_block_ranges(blocks: Iterable[StringBlock]) -> Iterator[tuple[StringBlock, int, int]]:
    """Yield each of the consecutive `blocks` with its start and stop row."""
    start = 0
    for block in blocks:
        yield block, start, start + block.row_count
        start += block.row_count


def unquote_cells(cells: pa.Array) -> pa.Array:
    is_quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not pc.any(is_quoted).as_py():
        return cells
    contents = pc.binary_slice(cells.filter(is_quoted).cast(pa.binary()), 1, -1).cast(cells.type)
    return pc.replace_with_mask(cells, is_quoted, pc.replace_substring(contents, '""', '"'))


def quote_cells(cells: pa.Array, separator: str, quote_all: bool = False) -> pa.Array:
    """Quote the cells that contain a quote, a line break or `separator`."""
    # One search of the data buffer shows that most columns need no quotes.
    data = bytes(cells.buffers()[2] or b"")
    if not (quote_all or any(character.encode() in data for character in f'"\r\n{separator}')):
        return cells
    needs_quotes = pc.match_substring_regex(cells, "" if quote_all else f'["\r\n\\x{{{ord(separator):x}}}]')
    escaped = pc.replace_substring(cells.filter(needs_quotes), '"', '""')
    return pc.replace_with_mask(cells, needs_quotes, concatenate_strings('"', escaped, '"'))


def concatenate_strings(*operands: pa.Array | str) -> pa.StringArray:
    """Concatenate element-wise, broadcasting scalar strings."""
    strings = (operand if isinstance(operand, str) else operand.cast(pa.string()) for operand in operands)
    return pc.binary_join_element_wise(*strings, "")


def get_buffers(cells: pa.StringArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return views of the offsets buffer and of the data buffer that it indexes."""
    _, offsets_buffer, data_buffer = cells.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int32, len(cells) + 1, cells.offset * 4)
    return offsets, np.frombuffer(data_buffer or b"\0", np.uint8)


def convert_to_mask(booleans: pa.BooleanArray) -> Mask:
    return booleans.to_numpy(zero_copy_only=False)


def match_pattern(cells: pa.Array, pattern: str) -> Mask:
    return convert_to_mask(pc.match_substring_regex(cells, pattern))


def match_values(cells: pa.Array, values: Iterable[str]) -> Mask:
    if not (values := list(values)):
        return np.zeros(len(cells), bool)
    return convert_to_mask(pc.is_in(cells, pa.array(values, cells.type)))


def map_with_prefetch[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `function` over `items` in order on a thread pool, buffering about one result per thread."""
    items, worker_count = iter(items), min(get_thread_count(), _MAX_PREFETCH_THREADS)
    if len(first_items := list(islice(items, 2))) < 2:
        yield from map(function, first_items)
        return
    with ThreadPoolExecutor(worker_count) as executor:
        pending: deque[Future[R]] = deque()
        for item in chain(first_items, items):
            pending.append(executor.submit(function, item))
            if len(pending) > worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
