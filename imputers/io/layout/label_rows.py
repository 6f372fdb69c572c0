"""Recognises the rows between the header and the first record: units, descriptions and rules."""

from itertools import takewhile

import numpy as np

from imputers.io.layout.cell_types import CellType, is_rule
from imputers.io.layout.row_sample import RowSample

_MAX_LABEL_ROWS = 5
_MIN_RECORDS_UNDER_LABELS = 3


def count_label_rows(sample: RowSample, header_row: int, expected_count: int) -> int:
    """Count the rows under the header that hold units, descriptions or a rule."""
    candidates = sample.filled_rows[sample.filled_rows > header_row][:_MAX_LABEL_ROWS]
    label_rows = list(
        takewhile(lambda row: _is_label_row(sample, row, row - header_row <= expected_count), candidates)
    )
    return int(label_rows[-1]) - header_row if label_rows else 0


def _is_label_row(sample: RowSample, row: int, is_expected: bool) -> bool:
    rows_below = sample.get_rows_below(row)
    if not rows_below.size:
        return False
    if is_rule(sample.cells[row]):
        return sample.typical_length > 1 or len(sample.cells[row, 0]) > 2
    if is_metadata_row(sample, row) or is_metadata_row(sample, rows_below[0]):
        return True
    if _is_question_row(sample, row):
        return True
    records = rows_below[sample.is_quantity[rows_below].any(axis=1)]
    is_quantitative = sample.find_quantitative_columns(records)
    if (sample.is_quantity[row] & is_quantitative).any() or sample.typical_length == 1:
        return False
    if is_expected:
        return True
    if len(records) < _MIN_RECORDS_UNDER_LABELS or sample.lengths[row] < sample.typical_length - 1:
        return False

    is_recurring = (sample.cells[records] == sample.cells[row]).any(axis=0) & sample.is_text[row]
    misfit_count = (sample.is_text[row] & is_quantitative & ~is_recurring).sum()
    is_always_filled = sample.is_quantity[records].all(axis=0)
    if (
        misfit_count
        and (is_always_filled & ~sample.is_filled[row]).sum() > 1
        and not sample.is_filled[row, 0]
    ):
        return True  # the second level of a header, under some of its names
    if is_recurring.any():
        return False
    is_word = np.array([cell.isalnum() for cell in sample.cells[row]])
    if (is_quantitative & is_word & (sample.types[row] == CellType.PLACEHOLDER)).sum() >= max(
        misfit_count, 1
    ):
        return False
    has_few_labels = np.array([len(set(cells)) <= len(records) / 2 for cells in sample.cells[records].T])
    new_label_count = (sample.is_text[row] & ~is_quantitative & has_few_labels).sum()
    has_evidence = misfit_count > 1 or (misfit_count and new_label_count > 2)
    describes_every_column = has_evidence and sample.is_filled[row, is_quantitative].all()
    return bool(describes_every_column or misfit_count > (sample.is_text[row] & ~is_quantitative).sum())


def _is_question_row(sample: RowSample, row: int) -> bool:
    """Return whether `row` has questions above columns of recurring answers."""
    is_question = np.array([cell.endswith("?") and " " in cell for cell in sample.cells[row]])
    if is_question.sum() < 2 or sample.is_quantity[row].any() or sample.find_recurring_cells(row).any():
        return False
    answers = sample.cells[sample.get_rows_below(row)][:, is_question]
    return sum(len(set(cells)) <= len(cells) / 2 for cells in answers.T) > 1


def is_metadata_row(sample: RowSample, row: int) -> bool:
    """Return whether every cell is a JSON object, which describes a column and is not a value."""
    cells = sample.cells[row, sample.is_filled[row]]
    is_json = len(cells) > 1 and all(cell.startswith('{"') for cell in cells)
    return is_json and not any(cell.startswith('{"') for cell in sample.cells[row + 1 :, 0])
