"""Classifies the first rows of a worksheet or text file as titles, header, label rows and records."""

import re
from dataclasses import dataclass

import numpy as np

from imputers.events import Event
from imputers.events.reading import HeaderNotDetected, LabelRowsSkipped, TitleRowsSkipped
from imputers.io.layout.cell_types import TextRows, is_rule
from imputers.io.layout.label_rows import count_label_rows, is_metadata_row
from imputers.io.layout.row_sample import MAX_CLASSIFIED_COLUMNS, RowSample
from imputers.recipe import ReadOptions

HEADER_SEARCH_ROWS = 100
"""The number of rows that are classified, after any comment lines."""
MAX_STORED_NAMES = 30
_MAX_METADATA_ROWS = 3
_MAX_TITLE_BLOCK_ROWS = 20
_MIN_RECORDS_FOR_RECURRENCE = 5
_MAX_TITLE_TO_BLANK_ROW_DISTANCE = 5
_PLAIN_NUMBER_REGEX = re.compile(r"[-+]?\d{0,15}[.,]?\d{1,17}([eE][-+]?\d{1,2})?", re.ASCII)
_PERIOD_REGEX = re.compile(r"(1[7-9]|2[01])\d\d([-/.]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.]\d{2,4}")


@dataclass(frozen=True)
class HeaderLayout:
    first_row: int
    """The index of the header, or else of the first record."""
    has_header: bool
    label_row_count: int = 0
    """The number of rows between the header and the first record."""

    @property
    def first_record(self) -> int:
        return self.first_row + self.has_header + self.label_row_count


def detect_layout(
    rows: TextRows, options: ReadOptions, inherited: ReadOptions, declared_row: int | None = None
) -> HeaderLayout:
    """Find the header and the label rows. `declared_row` is the index in `rows` of `options.header_row`."""
    if not any(cell.strip() for row in rows for cell in row[:MAX_CLASSIFIED_COLUMNS]):
        return HeaderLayout(declared_row or 0, options.header_row != 0)
    sample = RowSample(rows)
    named_row = find_named_row(rows, options.column_names or inherited.column_names)
    if declared_row is not None and (named_row is None or options.header_row != inherited.header_row):
        first_row, has_header = declared_row, options.header_row != 0
    elif named_row is not None:
        first_row, has_header = named_row, True
    else:
        first_row = _skip_titles(sample)
        has_header = _is_header(sample, first_row, is_expected=inherited.header_row != 0)
    if not has_header:
        return HeaderLayout(first_row, False)

    label_row_count = options.label_rows
    if label_row_count is None:
        expected_count = inherited.label_rows or 0 if named_row == first_row else 0
        is_detected = options.empty_rows != "keep"
        label_row_count = count_label_rows(sample, first_row, expected_count) if is_detected else 0
    return HeaderLayout(first_row, True, min(label_row_count, len(rows) - first_row - 1))


def find_named_row(rows: TextRows, names: tuple[str, ...]) -> int | None:
    """Return the index of the first row that has most of `names`, in any order."""
    expected = set(names) - {""}
    for index, row in enumerate(rows if len(expected) > 1 else ()):
        if len(expected.intersection(map(str.strip, row))) > max(0.7 * len(expected), 1):
            return index
    return None


def format_titles(rows: TextRows) -> tuple[str, ...]:
    return tuple(title for row in rows if (title := " ".join(filter(None, row)).strip()))


def create_header_events(
    titles: tuple[str, ...], label_rows: TextRows, has_header: bool, options: ReadOptions
) -> list[Event]:
    events: list[Event] = []
    if filled_rows := [cells for row in label_rows if (cells := tuple(filter(str.strip, row)))]:
        events.append(LabelRowsSkipped(len(filled_rows), filled_rows[0][:MAX_STORED_NAMES]))
    if titles:
        events.append(TitleRowsSkipped(titles))
    if not has_header and options.header_row is None:
        events.append(HeaderNotDetected())
    return events


def _skip_titles(sample: RowSample) -> int:
    """Return the index of the table's first row."""
    rows = sample.filled_rows
    body_rows = rows[len(rows) // 2 :]
    # A column that the later rows leave empty is a margin, so a note in it does not widen its row.
    is_used = sample.is_filled[body_rows].mean(axis=0) > 0.1 if len(rows) > 10 else sample.is_filled.any(0)
    fill_counts = sample.is_filled[:, is_used].sum(axis=1)
    first_row: int = next(
        (row for row in rows.tolist() if not _is_title(sample, row, fill_counts)), int(rows[0])
    )
    first_row = _skip_metadata_table(sample, _skip_title_block(sample, first_row, fill_counts))
    if _is_header(sample, first_row, is_expected=True):
        return first_row
    # The last comment lines may give the names, and then the units.
    for row in rows[rows < first_row][::-1].tolist():
        is_regular = sample.lengths[row] == sample.typical_length > 1
        if not (
            sample.cells[row, 0].startswith("#")
            and is_regular
            and sample.is_filled[row].sum() >= fill_counts.max()
        ):
            break
        first_row = row
        if " " in sample.cells[row, 0]:
            break
    return first_row


def _skip_title_block(sample: RowSample, first_row: int, fill_counts: np.ndarray) -> int:
    """Return the header that a gap or a note separates from wide titles, or else `first_row`."""
    rows = sample.filled_rows[sample.filled_rows > first_row]
    is_quantitative = sample.find_quantitative_columns(rows[len(rows) // 2 :])
    if not is_quantitative.any():
        return first_row
    header_row = first_row
    for index, row in enumerate(rows.tolist()):
        has_names = _has_ordered_names(sample, row) and not sample.find_recurring_cells(row).any()
        if fill_counts[row] > 1 and (sample.is_quantity[row] & is_quantitative).sum() > 1 and not has_names:
            break
        is_set_apart = fill_counts[row - 1] <= 1 and row - 1 > header_row
        is_wide = fill_counts[row] > fill_counts[header_row] or (
            index and fill_counts[row] == fill_counts[header_row]
        )
        if is_set_apart and is_wide and (has_names or sample.is_text[row, is_quantitative].all()):
            header_row = row
        if sample.is_quantity[row, is_quantitative].all() or index > _MAX_TITLE_BLOCK_ROWS:
            break
    return header_row


def _skip_metadata_table(sample: RowSample, first_row: int) -> int:
    """Return the header under a small table of metadata, such as coordinates, or else `first_row`."""
    rows = sample.filled_rows[sample.filled_rows > first_row]
    for index, row in enumerate(rows[1 : _MAX_METADATA_ROWS + 1].tolist(), 1):
        rows_below = sample.get_rows_below(row)
        if len(rows_below) <= index or is_metadata_row(sample, row) or not sample.is_quantity[rows[0]].any():
            break
        is_quantitative = sample.find_quantitative_columns(rows_below)
        names = sample.cells[row, is_quantitative]
        if (
            len(set(names)) == len(names) >= (1 if row > rows[index - 1] + 1 else 3)
            and sample.is_text[row, is_quantitative].all()
            and sample.lengths[row] == sample.typical_length
            and not (sample.cells[row] == sample.cells[first_row])[is_quantitative].all()
            and not sample.find_recurring_cells(row).any()
            and not any((sample.cells[row] == sample.cells[above]).all() for above in range(row))
        ):
            return int(row)
    return first_row


def _is_title(sample: RowSample, row: int, fill_counts: np.ndarray) -> bool:
    rows_below = sample.get_rows_below(row)
    if not rows_below.size:
        return False
    fill_count, max_fill_count = fill_counts[row], fill_counts[rows_below].max()
    wider_rows = rows_below[fill_counts[rows_below] > max(fill_count, max_fill_count // 2)]
    is_short = sample.lengths[row] < sample.typical_length
    if (
        sample.is_comment[row]
        and sample.is_comment[rows_below].mean() < 1
        and not _is_only_header(sample, row)
    ):
        return sample.typical_length > 1 or sample.cells[row, 0].startswith("#")
    if is_rule(sample.cells[row]):
        return True
    if max_fill_count < 2:
        return False

    def is_complete_header(index: int) -> bool:
        is_complete = fill_counts[index] >= max_fill_count - 1 and not sample.is_quantity[index].any()
        return bool(is_complete and not sample.find_recurring_cells(index).any())

    has_blank_row_below = (fill_counts[row + 1 : row + 1 + _MAX_TITLE_TO_BLANK_ROW_DISTANCE] == 0).any()
    if fill_count >= max_fill_count:
        # File metadata, such as a logger's model and serial number, can be as wide as the header under it.
        next_row = rows_below[0]
        is_irregular = sample.lengths[row] != sample.typical_length == sample.lengths[next_row]
        has_stray_numbers = sample.is_quantity[row].any() and not _has_ordered_names(sample, row)
        return (
            bool(is_irregular or has_stray_numbers)
            and is_complete_header(next_row)
            and _is_header(sample, next_row, is_expected=True)
            and bool(sample.find_quantitative_columns(rows_below[1:]).any())
        )

    has_header_below = bool(wider_rows.size) and (
        not sample.is_quantity[wider_rows[0]].any() or _has_ordered_names(sample, wider_rows[0])
    )
    if fill_count <= 1 and (is_short or (sample.is_filled[row, 0] and max_fill_count > 2)):
        return has_header_below or max_fill_count > 2
    if not has_header_below:
        return False
    is_last_cell_blank = not sample.is_filled[row, np.flatnonzero(sample.is_filled[rows_below].any(0))[-1]]
    is_sparse = fill_count <= max_fill_count // 2 and (is_short or is_last_cell_blank)
    if is_sparse or sample.lengths[row] < sample.typical_length - 1:
        return True
    # A header with a blank corner, or without a name for the row labels, is one cell short of its records.
    is_above_header = is_complete_header(wider_rows[0]) and _is_header(sample, wider_rows[0], True)
    if fill_count == max_fill_count - 1 > 1 and not sample.is_quantity[row].any():
        return bool(has_blank_row_below and is_above_header and wider_rows[0] > row + 1)
    return bool(has_blank_row_below or (is_above_header and sample.is_quantity[row].any()))


def _is_only_header(sample: RowSample, row: int) -> bool:
    """Return whether `row` is a header that starts like a comment, as "% change" does."""
    next_row, *records = sample.get_rows_below(row)
    is_complete = sample.lengths[row] == sample.typical_length == sample.is_filled[row].sum() > 1
    has_header_below = (
        sample.is_text[next_row] & sample.find_quantitative_columns(np.array(records, int))
    ).any()
    return bool(is_complete and not sample.is_comment[next_row] and not has_header_below)


def _has_ordered_names(sample: RowSample, row: int) -> bool:
    """Return whether the row's quantities are column names: periods, or steps such as wavelengths."""
    cells = sample.cells[row, sample.is_quantity[row]].tolist()
    if len(cells) > 1 and len(set(cells)) == len(cells) and all(map(_PERIOD_REGEX.fullmatch, cells)):
        years = [int(cell) for cell in cells if cell.isdecimal()]
        if len(cells) > 2 or years:
            return years in (sorted(years), sorted(years, reverse=True))
    steps = np.diff(_parse_plain_numbers(cells))
    return len(cells) > 2 and bool(steps[0]) and bool(np.allclose(steps, steps[0], rtol=0.02))


def _is_header(sample: RowSample, row: int, is_expected: bool) -> bool:
    """Return whether `row` names the columns. `is_expected` decides if its cells give no evidence."""
    rows_below = sample.get_rows_below(row)
    if not rows_below.size:
        return is_expected and not sample.is_quantity[row].all()
    if sample.lengths[row] < sample.typical_length:
        return True
    is_quantitative = sample.find_quantitative_columns(rows_below)
    if (sample.is_text[row] & is_quantitative).any():
        return True
    if not is_expected:
        return False
    # In a column of tick boxes, the only value is the column's name.
    has_other_values = (sample.is_filled[rows_below] & (sample.cells[rows_below] != sample.cells[row])).any(
        axis=0
    )
    recurring_count = (sample.find_recurring_cells(row) & has_other_values).sum()
    text_count = sample.is_text[row].sum()
    quantity_columns = np.flatnonzero(sample.is_quantity[row])
    if not quantity_columns.size:
        has_evidence = len(rows_below) >= _MIN_RECORDS_FOR_RECURRENCE and recurring_count > 1
        return not (has_evidence and recurring_count > text_count / 2)
    if recurring_count and len(rows_below) >= _MIN_RECORDS_FOR_RECURRENCE:
        return False
    cells = sample.cells[row, quantity_columns].tolist()
    if _has_ordered_names(sample, row) or not is_quantitative[quantity_columns].any():
        return True

    numbers = _parse_plain_numbers(cells)
    is_increasing = all(map(str.isdecimal, cells)) and bool((np.diff(numbers) > 0).all())
    if not is_increasing:
        return sample.typical_length == 1 and not is_quantitative.any()
    if not text_count and cells in (["0", "1"], ["1", "2"]):
        return True
    if len(rows_below) < _MIN_RECORDS_FOR_RECURRENCE or (text_count and _PERIOD_REGEX.fullmatch(cells[0])):
        return True
    # Increasing integers are names, such as doses, unless each is plausible as a value of its column.
    for number, column in zip(numbers, quantity_columns, strict=True):
        values = _parse_plain_numbers(sample.cells[rows_below, column].tolist())
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        margin = max((high - low) / 2, 1)
        if not low - margin <= number <= high + margin or np.mean(values % 1 > 0) > 0.7:
            return True
    return False


def _parse_plain_numbers(cells: list[str]) -> np.ndarray:
    return np.array(
        [float(cell.replace(",", ".")) if _PLAIN_NUMBER_REGEX.fullmatch(cell) else np.nan for cell in cells]
    )
