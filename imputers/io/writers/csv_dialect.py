"""Joins text cells into the lines of a delimited file."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imputers.arrays import Index
from imputers.io.string_blocks import StringBlock, concatenate_strings, get_buffers, quote_cells


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    newline: str = "\n"
    decimal_mark: str = "."

    def quote_strings(self, strings: Iterable[object]) -> pa.StringArray:
        return quote_cells(pa.array(strings, pa.string()), self.separator)

    def encode_header(self, names: Iterable[object]) -> bytes:
        return self.encode_block(StringBlock(self.quote_strings(names), row_count=1))

    def encode_block(self, block: StringBlock) -> bytes:
        """Encode a block whose cells are already quoted."""
        return self.encode_cells(block.cells, np.arange(len(block.cells)).reshape(-1, block.row_count))

    def encode_cells(self, cells: pa.StringArray, cell_indices: Index) -> bytes:
        """Encode the lines given by `cell_indices`, of shape (columns, rows), which index `cells`."""
        column_count, row_count = cell_indices.shape
        row_offsets = np.arange(row_count + 1, dtype=np.int32) * column_count
        rows = pa.ListArray.from_arrays(row_offsets, cells.take(cell_indices.T.ravel()))
        offsets, data = get_buffers(concatenate_strings(pc.binary_join(rows, self.separator), self.newline))
        return data[offsets[0] : offsets[-1]].tobytes()
