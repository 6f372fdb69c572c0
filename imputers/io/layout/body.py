"""Classifies the rows under the header that are not records: repeated headers, subtotals and notes.

It works on a first parse of all rows, in which such a row shows as a label among numbers, or as a sum.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.events.reading import RowType
from imputers.io.layout.cell_types import (
    LETTERS,
    NOTE_PATTERN,
    PROSE_PATTERN,
    CellType,
    TextRows,
    classify_cells,
    is_rule,
)
from imputers.io.parsing.table_builder import TableBuilder
from imputers.io.string_blocks import match_pattern
from imputers.schema import Kind, format_label

_TOTAL_WORDS = (
    r"(sub-?|grand ?|sous-)?totals?|totale|(sub)?totaal|sum|(zwischen|gesamt)?summe|gesamt"
    r"|(gesamt)?ergebnis"
    r"|insgesamt|zusammen|somme|ensemble|suma|soma|summa|razem|ogółem|celkem|итого|всего|all|overall"
    r"|average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
)
_TOTAL_PATTERN = rf"(^|[^{LETTERS}])(?i:{_TOTAL_WORDS})([^{LETTERS}]|$)|[合小総总][計计]"
_BARE_TOTAL_PATTERN = rf"(?i)^({_TOTAL_WORDS})$"
_STATISTIC_PATTERN = r"(?i)^(min(imum)?|max(imum)?|median|count|n|sd|se|st(andar)?d\.? ?dev\w*|variance)\W*$"
_MAX_LABEL_COLUMNS = 4
_MAX_COMPARED_COLUMNS = 100
_MAX_FOOTER_ROWS = 500
_SCREENED_TOTAL_COUNT = 8
_SCREENED_SUMMAND_COUNT = 100
_TYPE_SAMPLE_ROWS = 200
_MAX_EXAMPLE_LENGTH = 100
_MAX_MARGIN_FILL = 0.25
MAX_NOTE_FILL = 0.1


@dataclass(frozen=True)
class Body:
    """The first parse of the rows under the header."""

    table: TableBuilder
    fill_counts: Index
    """The number of nonblank cells in each row."""
    follows_gap: Mask
    """Whether an empty row precedes each row."""

    @property
    def values(self) -> Matrix:
        return self.table.values

    @cached_property
    def label_columns(self) -> list[int]:
        """The first columns that hold text."""
        return sorted(self.table.levels)[:_MAX_LABEL_COLUMNS]

    @cached_property
    def number_columns(self) -> Index:
        return np.flatnonzero(self.table.kinds == Kind.NUMBER)[:_MAX_COMPARED_COLUMNS]

    def get_text(self, rows: Index, column: int) -> list[str]:
        levels = self.table.levels.get(column)
        return [
            "" if np.isnan(value) else format_label(value if levels is None else levels[int(value)])
            for value in self.values[rows, column].tolist()
        ]

    def describe_rows(self, rows: Index) -> tuple[str, ...]:
        """Return the labels of each of `rows` as one text."""
        cells_by_row = zip(*(self.get_text(rows, column) for column in self.label_columns), strict=True)
        return tuple(
            text for cells in cells_by_row if (text := " ".join(filter(None, cells))[:_MAX_EXAMPLE_LENGTH])
        )

    def match_labels(self, column: int, pattern: str) -> Mask:
        """Return the mask of the rows whose label in `column` matches `pattern`."""
        return self.match_all_labels(pattern, [column]).get(column, np.zeros(len(self.values), bool))

    def match_all_labels(self, pattern: str, columns: list[int] | None = None) -> dict[int, Mask]:
        """Match each of `columns` that holds text, or of `label_columns`. Arrow compiles `pattern` once."""
        levels = {
            column: pa.chunked_array(pa.array(self.table.levels[column], pa.large_string()))
            for column in columns or self.label_columns
            if pd.api.types.is_string_dtype(self.table.levels[column])
        }
        chunks = [chunk for labels in levels.values() for chunk in labels.chunks]
        is_match = match_pattern(pa.chunked_array(chunks, pa.large_string()), pattern)
        masks = np.split(is_match, np.cumsum(list(map(len, levels.values())), dtype=np.intp))
        return {column: self.match_codes(column, mask) for column, mask in zip(levels, masks, strict=False)}

    def match_codes(self, column: int, level_mask: Mask) -> Mask:
        if not level_mask.any():
            return np.zeros(len(self.values), bool)
        codes = np.nan_to_num(self.values[:, column], nan=-1).astype(np.intp)
        return np.append(level_mask, False)[codes]


def count_table_columns(headers: list[str], fill_counts: Index, row_count: int) -> int:
    """Count the columns, excluding a margin: sparse columns that are unnamed or follow an empty one."""
    if headers[-1].strip() and fill_counts.all():
        return len(headers)
    is_named = np.array([bool(header.strip()) for header in headers])
    is_gap = ~is_named & (fill_counts == 0)
    if not is_named.any():
        return int(np.flatnonzero(~is_gap).max(initial=0)) + 1
    column_count = int(np.flatnonzero(is_named | (fill_counts > MAX_NOTE_FILL * row_count)).max()) + 1
    dense_count = int(np.flatnonzero(fill_counts > _MAX_MARGIN_FILL * row_count).max(initial=0)) + 1
    gap_columns = dense_count + np.flatnonzero(is_gap[dense_count:column_count])
    return int(gap_columns[0]) if gap_columns.size else column_count


def classify_body_rows(body: Body, head_rows: TextRows) -> dict[RowType, Index]:
    """Return the rows that are not records, by type. `head_rows` are the header, labels and titles."""
    is_record = np.ones(len(body.values), bool)
    rows_by_type = {}
    for row_type, find_rows in (
        (RowType.REPEATED_HEADER, lambda body, _: _find_repeated_rows(body, head_rows)),
        (RowType.NOTE, _find_notes),
        (RowType.TOTAL, _find_totals),
    ):
        mask = find_rows(body, is_record) & is_record
        if 0 < mask.sum() < is_record.sum():
            rows_by_type[row_type] = np.flatnonzero(mask)
            is_record &= ~mask
    return rows_by_type


def _find_repeated_rows(body: Body, head_rows: TextRows) -> Mask:
    """Find the copies of `head_rows`, as concatenated files and printed pages have them."""
    mask = np.zeros(len(body.values), bool)
    for head_row in head_rows if body.label_columns else ():
        cells = [cell.strip() for cell in head_row[: min(body.values.shape[1], _MAX_COMPARED_COLUMNS)]]
        named_columns = [column for column, cell in enumerate(cells) if cell]
        text_columns = [column for column in named_columns if column in body.table.levels]
        if not text_columns or (body.values.shape[1] == 1 and not body.table.metadata.unparsed_cells):
            continue
        first_column = text_columns[0]
        is_equal = np.asarray(body.table.levels[first_column] == cells[first_column])
        rows = np.flatnonzero(body.match_codes(first_column, is_equal))
        rows = rows[body.fill_counts[rows] == sum(bool(cell.strip()) for cell in head_row)]
        for column in named_columns:
            rows = rows[np.array([text == cells[column] for text in body.get_text(rows, column)], bool)]
        # A record can equal the header, as in columns of tick boxes, but then each cell recurs elsewhere.
        mask[rows] |= rows.size > 0 and any(
            (body.values[:, column] == body.values[rows[0], column]).sum() == rows.size
            for column in text_columns
        )
        if not mask.any():  # titles and labels repeat only with the header
            break
    return mask


def _find_notes(body: Body, is_record: Mask) -> Mask:
    """Find rules, footnotes and section headings: rows of a little text that does not fit its column."""
    mask = np.zeros(len(is_record), bool)
    if not body.label_columns or body.values.shape[1] == 1:
        return mask
    column, fill_counts = body.label_columns[0], body.fill_counts
    rule_rows = np.flatnonzero(body.match_labels(column, r"^[-=_*–—─]{3,}$"))
    columns = range(min(body.values.shape[1], _MAX_COMPARED_COLUMNS))
    if rule_rows.size:
        cells_by_row = zip(*(body.get_text(rule_rows, index) for index in columns), strict=True)
        mask[rule_rows] = [is_rule(cells) for cells in cells_by_row]

    is_alone = (fill_counts == 1) & ~np.isnan(body.values[:, column])
    is_full = is_record & ~mask & (fill_counts > 1)
    if is_alone.any() and is_full.any():
        for pattern in (NOTE_PATTERN, PROSE_PATTERN):
            is_match = body.match_labels(column, pattern)
            if is_match[is_full].mean() < 0.02 and (pattern == NOTE_PATTERN or column == 0):
                mask |= is_alone & is_match & ~np.isin(body.values[:, column], body.values[is_full, column])
        mask |= _find_section_headings(body, column, is_alone, is_full)
    return mask | _find_footer(body, is_record, mask)


def _find_section_headings(body: Body, column: int, is_alone: Mask, is_full: Mask) -> Mask:
    """Headings are lone labels, of which the first opens the table and each is followed by a record."""
    rows = np.flatnonzero(is_alone[:-1] & is_full[1:])
    mask = np.zeros(len(is_alone), bool)
    if len(rows) < 2 or rows[0] > 0 or len(rows) > is_full.sum() / 2 or body.values.shape[1] < 3:
        return mask
    has_complete_column = (~np.isnan(body.values[is_full][:, :_MAX_COMPARED_COLUMNS])).all(axis=0).sum() > 1
    has_digits = body.match_labels(column, r"\d")
    mask[rows] = has_complete_column and not has_digits[rows].any()
    return mask


def _find_footer(body: Body, is_record: Mask, is_note: Mask) -> Mask:
    """Find the last rows, if they are sparse, hold new text, and a gap or a note sets them apart."""
    row_count, column_count = body.values.shape
    mask = np.zeros(row_count, bool)
    column = body.label_columns[0]
    is_sparse = body.fill_counts <= max(min(column_count - 1, 2), column_count // 3)
    is_sparse |= _find_trailing_text_rows(body, is_note)
    tail_start = row_count - int(np.argmin(is_sparse[::-1]))
    tail = np.arange(max(tail_start, row_count - _MAX_FOOTER_ROWS), row_count)
    if not tail.size or column > 1:
        return mask
    records = np.flatnonzero(is_record[:tail_start] & ~is_note[:tail_start])
    record_types = classify_cells(body.get_text(records[:_TYPE_SAMPLE_ROWS], column))
    is_quantitative = (record_types == CellType.QUANTITY).sum() > 9 * (record_types == CellType.TEXT).sum()
    is_new_text = classify_cells(body.get_text(tail, column)) == CellType.TEXT
    is_new_text &= ~np.isin(body.values[tail, column], body.values[records, column])
    has_regular_gaps = body.follows_gap[records[1:]].sum() > len(records) / 10
    is_set_apart = is_note[tail] | body.match_labels(column, NOTE_PATTERN)[tail]
    is_set_apart |= body.follows_gap[tail] & (not has_regular_gaps)
    is_set_apart |= is_quantitative & (body.fill_counts[tail] == 1)
    starts = np.flatnonzero(is_set_apart & is_new_text)
    # A record that follows shows that the text was not the start of a footer.
    if starts.size and not (is_quantitative and _has_quantity(body, tail[starts[0] :], column)):
        mask[tail[starts[0]] :] = is_new_text[starts[0] :].mean() >= 0.5
    return mask


def _find_trailing_text_rows(body: Body, is_note: Mask) -> Mask:
    """Return the mask of the rows after a note near the end that have no number where the records do."""
    mask = np.zeros(len(is_note), bool)
    tail = np.arange(max(len(mask) - _MAX_FOOTER_ROWS, 0), len(mask))
    if not is_note[tail].any() or not body.table.metadata.unparsed_cells:
        return mask
    rows = tail[np.argmax(is_note[tail]) :]
    mask[rows] = np.isnan(body.values[np.ix_(rows, body.number_columns)]).all(axis=1)
    for column in list(body.table.metadata.unparsed_cells)[:_MAX_COMPARED_COLUMNS]:
        mask[rows] &= classify_cells(body.get_text(rows, column)) != CellType.QUANTITY
    return mask


def _has_quantity(body: Body, rows: Index, column: int) -> bool:
    return bool((classify_cells(body.get_text(rows, column)) == CellType.QUANTITY).any())


def _find_totals(body: Body, is_record: Mask) -> Mask:
    """Find the rows that are labelled as totals or have a blank label, and that aggregate other rows."""
    mask = np.zeros(len(is_record), bool)
    if not body.number_columns.size:
        return mask
    for rows, is_labelled in _iter_total_candidates(body, is_record):
        is_verified = _verify_totals(body, rows, is_record & ~mask, is_labelled)
        if is_labelled and is_verified.any():
            # A total that does not add up, as after imputation, has the blank labels of the others.
            is_blank = np.isnan(body.values[np.ix_(rows, body.label_columns)])
            is_like_verified = (is_blank == is_blank[is_verified][0]).all(axis=1)
            mask[rows] |= is_verified | (
                is_like_verified & (is_blank.any(axis=1) | (is_verified.mean() >= 0.5))
            )
        elif is_verified.mean() >= 0.8:
            mask[rows[is_verified]] = True
    if mask.any() and body.label_columns:
        is_statistic = body.match_labels(body.label_columns[0], _STATISTIC_PATTERN)
        summary_start = len(mask) - int(np.argmin((is_statistic | mask | ~is_record)[::-1]))
        mask[summary_start:] = mask[summary_start:].any()
    return mask


def _iter_total_candidates(body: Body, is_record: Mask) -> Iterator[tuple[Index, bool]]:
    """Yield sets of rows that may be totals, and whether a label says so."""
    record_count = is_record.sum()
    is_labelled = np.zeros(len(is_record), bool)
    for column, is_match in body.match_all_labels(_TOTAL_PATTERN).items():
        is_match &= is_record
        match_count = is_match.sum()
        if not 0 < match_count <= max(record_count / 2, 1):
            continue
        # In a tidy table, "Total" is a level like any other: frequent, and with every other label present.
        is_level = (
            match_count > max(record_count / 5, 3)
            and body.match_labels(column, _BARE_TOTAL_PATTERN)[is_match].all()
            and not np.isnan(body.values[np.ix_(np.flatnonzero(is_match), body.label_columns)]).any()
        )
        is_labelled |= is_match & (not is_level)
    if is_labelled.any():
        yield np.flatnonzero(is_labelled), True
    for column in body.label_columns:
        rows = np.flatnonzero(np.isnan(body.values[:, column]) & is_record & ~is_labelled)
        if 1 < len(rows) <= record_count / 3:
            yield rows, False
    last_row = len(is_record) - 1 - int(np.argmax(is_record[::-1]))
    if not is_labelled[last_row] and np.isnan(body.values[last_row, :_MAX_LABEL_COLUMNS]).any():
        yield np.array([last_row]), False


def _verify_totals(body: Body, rows: Index, is_record: Mask, is_labelled: bool) -> Mask:
    """Return whether each of `rows` aggregates the records next to it, or those of a longer range."""
    is_summand = is_record.copy()
    is_summand[rows] = False
    boundaries = np.concatenate([[-1], rows, [len(is_record)]])
    is_verified = np.zeros(len(rows), bool)
    for index, row in enumerate(rows):
        if index == _SCREENED_TOTAL_COUNT and not is_verified.any():
            break
        ranges = [slice(boundaries[index] + 1, row)]
        if is_labelled:
            ranges.append(slice(row + 1, boundaries[index + 2]))
        if index in (0, len(rows) - 1) and len(rows) > 1 and is_labelled:
            ranges.append(slice(None))
        totals = body.values[row, body.number_columns]
        nearest_rows = slice(max(ranges[0].start, row - _SCREENED_SUMMAND_COUNT), row)
        nearest_values = body.values[nearest_rows, body.number_columns][is_summand[nearest_rows]]
        if not is_labelled and (nearest_values >= totals).any(axis=0).sum() >= (~np.isnan(totals)).sum() / 2:
            continue
        is_verified[index] = any(
            _is_aggregate(totals, body.values[span, body.number_columns][is_summand[span]], is_labelled)
            for span in ranges
        )
    return is_verified


def _is_aggregate(totals: Vector, summands: Matrix, is_labelled: bool) -> bool:
    is_usable = ~np.isnan(totals) & (np.count_nonzero(np.nan_to_num(summands), axis=0) > 1)
    if not is_usable.any():
        return False
    observed_count = (~np.isnan(totals)).sum()
    totals, summands = totals[is_usable], summands[:, is_usable]
    sums, maximums = np.nansum(summands, axis=0), np.nanmax(summands, axis=0)
    is_sum = np.isclose(sums, totals, rtol=1e-3 if is_labelled else 1e-6) & (sums != 0)
    if not is_labelled:
        return len(summands) > 2 and (is_sum & (totals > 1.5 * maximums)).sum() > observed_count / 2
    # With missing or imputed summands a total is not their sum, but it still exceeds each of them.
    upper_limits = sums + 2 * maximums * np.isnan(summands).sum(axis=0)
    is_partial_sum = (totals > 1.5 * maximums) & (totals <= upper_limits) & (totals >= sums / 2)
    is_mean = np.isclose(np.nanmean(summands, axis=0), totals, rtol=5e-3) & (np.nanstd(summands, axis=0) > 0)
    is_exact_mean = is_mean.all() and (len(totals) > 1 or bool((totals % 1).any()))
    return bool(is_sum.any() or is_partial_sum.mean() >= 0.5 or is_exact_mean)
