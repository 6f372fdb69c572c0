"""Searches a small matrix for exact relations between columns. The caller verifies each candidate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imputers.arrays import Index, Mask, Matrix

MIN_SUPPORT_ROWS = 10
_MAX_SCREENING_ROWS = 60
MAX_SEARCH_COLUMNS = 60
_PRESCREENING_ROW_COUNT = 4
_LOG_TOLERANCE = 0.01


class SumCandidate(NamedTuple):
    total: int
    parts: tuple[int, ...]


class ProductCandidate(NamedTuple):
    """Column `target` is close to `factor * left * right ** exponent`."""

    target: int
    left: int
    right: int
    exponent: int
    factor: float


def select_search_columns(is_incomplete: Mask) -> Index:
    """Select the columns that are nearest to the first incomplete columns."""
    anchor_columns = np.flatnonzero(is_incomplete)[: MAX_SEARCH_COLUMNS // 2]
    if not anchor_columns.size:
        return np.arange(min(len(is_incomplete), MAX_SEARCH_COLUMNS))
    distances = np.abs(np.arange(len(is_incomplete))[:, None] - anchor_columns).min(axis=1)
    return np.sort(np.argsort(distances, kind="stable")[:MAX_SEARCH_COLUMNS])


def find_sums(values: Matrix) -> Iterator[SumCandidate]:
    """Yield sums of any two columns, of adjacent columns, and those that an exact linear fit reveals."""
    if values.shape[1] < 3:
        return
    sample = _select_fullest_rows(values)
    tolerances = 1e-9 * np.abs(sample)
    triples = _screen_triples(sample, 1, tolerances)
    totals, lefts, rights = triples[triples[:, 1] < triples[:, 2]].T
    is_match = _match_totals(sample[:, lefts] + sample[:, rights], sample[:, totals])
    candidates = [
        SumCandidate(total, (left, right))
        for total, left, right in np.column_stack([totals, lefts, rights])[is_match].tolist()
    ]
    # Element [row, start, end] is the sum of the columns from start to end, or NaN if one is empty.
    is_in_run = np.triu(np.ones((values.shape[1],) * 2, dtype=bool))
    run_sums = np.where(is_in_run, sample[:, None, :], 0.0).cumsum(axis=2)
    is_long_run = np.triu(is_in_run, 2)
    follows_run = _match_totals(run_sums[:, :, :-1], sample[:, None, 1:]) & is_long_run[:, :-1]
    precedes_run = _match_totals(run_sums[:, 1:], sample[:, :-1, None]) & is_long_run[1:]
    candidates += [
        SumCandidate(end + 1, tuple(range(start, end + 1)))
        for start, end in np.argwhere(follows_run).tolist()
    ]
    candidates += [
        SumCandidate(total, tuple(range(total + 1, end + 1)))
        for total, end in np.argwhere(precedes_run).tolist()
    ]
    yield from sorted(candidates, key=lambda candidate: (candidate.total, len(candidate.parts)))
    yield from _find_sums_by_regression(values)


def _select_fullest_rows(values: Matrix) -> Matrix:
    """Return the rows with the most cells that are neither empty nor 0."""
    informative_counts = np.count_nonzero(np.abs(values) > 0, axis=1)
    return values[np.argsort(-informative_counts, kind="stable")[:_MAX_SCREENING_ROWS]]


def _screen_triples(sample: Matrix, coefficient: int, tolerances: Matrix) -> Index:
    """Return the columns (a, b, c) for which at most one leading row refutes a = b + coefficient * c."""
    mismatch_counts = np.zeros((sample.shape[1],) * 3, dtype=np.uint8)
    for row, row_tolerances in zip(sample[:_PRESCREENING_ROW_COUNT], tolerances, strict=False):
        sums = row[:, None] + coefficient * row
        mismatch_counts += (sums < (row - row_tolerances)[:, None, None]) | (
            sums > (row + row_tolerances)[:, None, None]
        )
    triples = np.argwhere(mismatch_counts <= 1)
    return triples[(triples != np.roll(triples, 1, axis=1)).all(axis=1)]


def _match_totals(candidate_sums: Matrix, totals: Matrix) -> Mask:
    """A total of 0 is not evidence, since sparse columns match it by chance."""
    errors = np.abs(candidate_sums - totals)
    tolerances = np.where(totals == 0, np.nan, 1e-9 * np.abs(totals))
    match_counts = (errors <= tolerances).sum(axis=0)
    return (match_counts >= MIN_SUPPORT_ROWS) & (match_counts >= 9 * (errors > tolerances).sum(axis=0))


def _find_sums_by_regression(values: Matrix) -> Iterator[SumCandidate]:
    """A sum is a linear dependency among the complete cases, detected at the last column that it involves."""
    column_count = values.shape[1]
    complete_cases = values[~np.isnan(values).any(axis=1)][: 5 * column_count + 50]
    if len(complete_cases) < column_count + MIN_SUPPORT_ROWS:
        return
    singular_values = np.linalg.svdvals(complete_cases)
    if singular_values[-1] > 1e-9 * singular_values[0]:
        return
    basis_columns: list[int] = []
    for column_index in range(column_count):
        basis, column = complete_cases[:, basis_columns], complete_cases[:, column_index]
        weights = np.linalg.lstsq(basis, column)[0]
        if not np.allclose(basis @ weights, column, rtol=1e-7, atol=1e-7):
            basis_columns.append(column_index)
            continue
        weights_by_column = dict(zip(basis_columns, weights.round(4), strict=True))
        added = [index for index, weight in weights_by_column.items() if weight == 1]
        subtracted = [index for index, weight in weights_by_column.items() if weight == -1]
        if len(added) > 1 and not subtracted:
            yield SumCandidate(column_index, tuple(added))
        elif len(added) == 1 and subtracted:
            yield SumCandidate(added[0], (*subtracted, column_index))


def find_products(values: Matrix) -> Iterator[ProductCandidate]:
    """Yield products and ratios, with an exponent of 1, -1 or -2. They are linear on the log scale."""
    is_positive = values > 0
    is_varying = np.fmax.reduce(values) > 1.1 * np.fmin.reduce(np.where(is_positive, values, np.inf))
    # A column that is often negative is not an amount.
    columns = np.flatnonzero(is_varying & (is_positive.sum(axis=0) > 3 * (values < 0).sum(axis=0)))
    if len(columns) < 3:
        return
    sample = _select_fullest_rows(np.where(is_positive, values, np.nan)[:, columns])
    logs = np.log(sample)
    changes = np.diff(logs, axis=0)
    for exponent in (1, -1, -2):
        triples = _screen_triples(changes, exponent, np.full(changes.shape, _LOG_TOLERANCE))
        triples = triples[(triples[:, 1] < triples[:, 2]) | (exponent != 1)]
        log_factors = logs[:, triples] @ np.array([1.0, -1.0, -exponent])
        errors = np.abs(np.diff(log_factors, axis=0))
        required_counts = np.maximum(0.9 * (errors >= 0).sum(axis=0), MIN_SUPPORT_ROWS)
        for index in np.flatnonzero((errors < _LOG_TOLERANCE).sum(axis=0) >= required_counts):
            target, left, right = columns[triples[index]].tolist()
            yield ProductCandidate(
                target, left, right, exponent, float(np.exp(np.nanmedian(log_factors[:, index])))
            )
