"""The leading rows of a worksheet or text file, from which its layout is detected."""

from collections import Counter
from functools import cached_property

import numpy as np

from imputers.arrays import Mask
from imputers.io.layout.cell_types import CellType, TextRows, classify_cells, is_comment_line

MAX_CLASSIFIED_COLUMNS = 100
_MIN_COPIES_OF_A_RECORD = 0.25
"""A row that is repeated in a smaller fraction of the rows may be a header."""


class RowSample:
    """The leading rows, with the type of each cell."""

    def __init__(self, rows: TextRows) -> None:
        self.lengths = np.array([len(row) for row in rows])
        width = max(min(self.lengths.max(), MAX_CLASSIFIED_COLUMNS), 1)
        self.cells = np.full((len(rows), width), "", object)
        for index, row in enumerate(rows):
            self.cells[index, : len(row)] = [cell.strip() for cell in row[:width]]
        self.types = classify_cells(self.cells.ravel().tolist()).reshape(self.cells.shape)
        self.is_filled = self.types != CellType.BLANK
        self.is_quantity = self.types == CellType.QUANTITY
        self.is_text = self.types == CellType.TEXT
        self.is_comment = np.array([is_comment_line(cell) for cell in self.cells[:, 0]])
        # A lone # followed by other cells names a column of row numbers.
        self.is_comment &= (np.vectorize(len)(self.cells[:, 0]) > 1) | (self.is_filled.sum(axis=1) == 1)
        self.filled_rows = np.flatnonzero(self.is_filled.any(axis=1))

    @cached_property
    def typical_length(self) -> int:
        rows = self.filled_rows[~self.is_comment[self.filled_rows]]
        # Later rows count more, since titles precede the table.
        weights: Counter[int] = Counter()
        for rank, length in enumerate(self.lengths[rows if rows.size else self.filled_rows].tolist()):
            weights[length] += rank + len(rows)
        is_repeated = np.bincount(self.lengths[self.filled_rows]) > 1
        return max(weights, key=lambda length: (length > 1 and is_repeated[length], weights[length], length))

    def get_rows_below(self, row: int) -> np.ndarray:
        rows = self.filled_rows[self.filled_rows > row]
        return rows[self.lengths[rows] >= self.typical_length - 1]

    def find_quantitative_columns(self, rows: np.ndarray) -> Mask:
        return np.asarray(self.is_quantity[rows].sum(axis=0) > self.is_text[rows].sum(axis=0))

    def find_recurring_cells(self, row: int) -> Mask:
        """Return the mask of the text cells of `row` that recur lower down, except in a copy of the row."""
        is_equal = self.cells[self.get_rows_below(row)] == self.cells[row]
        is_copy = is_equal.all(axis=1)
        is_repeated_header = is_copy & (is_copy.sum() < _MIN_COPIES_OF_A_RECORD * len(is_copy))
        return np.asarray(is_equal[~is_repeated_header].any(axis=0) & self.is_text[row])
