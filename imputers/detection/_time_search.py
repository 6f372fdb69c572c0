"""Searches a table for its time column: within clusters, or of one series or a few stacked ones."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from imputers.arrays import Index, Vector
from imputers.detection import _name_hints as hints
from imputers.detection._design_candidates import SCREENING_ROWS, STRONG_Z_SCORE, Candidates
from imputers.detection._design_statistics import (
    MAX_SAMPLE_ROWS,
    GroupedSample,
    combine_codes,
    count_distinct,
    sample_lowest_values,
)
from imputers.numerics.series.dependence import is_serially_dependent
from imputers.schema import Kind

MIN_UNIQUE_FRACTION = 0.95
MIN_SERIAL_CORRELATION = 0.3
MIN_SERIES_ROWS = 6
MONTH_TOLERANCE = 0.11
"""The relative difference between the lengths of months."""
MIN_COUNTED_FRACTION = 0.95
"""The fraction of clusters in which an event counter skips no number; some rows may have been excluded."""
_CENTRING_Z_MARGIN = 0.5
"""Allows for the degrees of freedom that centring within clusters removes."""


class TimeSearch:
    def __init__(self, candidates: Candidates) -> None:
        self._candidates, self._values, self._schema = candidates, candidates.values, candidates.schema

    def find_visit_time(self, clusters: Sequence[int]) -> int | None:
        """Return the column that orders the rows within the clusters."""
        rows = sample_lowest_values(self._values[:, clusters[0]], min_distinct_count=4)[: 5 * MAX_SAMPLE_ROWS]
        keys = self._candidates.get_keys(rows, clusters)
        ranks = {
            column: self._rank_visit_time(column, clusters, rows, keys)
            for column in self._candidates.columns
            if column not in clusters
            and (self._schema.is_numeric[column] or column in self._candidates.named_times)
        }
        return max(
            (column for column, rank in ranks.items() if rank), key=lambda column: ranks[column], default=None
        )

    def is_event_counter(self, column: int, clusters: Sequence[int]) -> bool:
        """Return whether `column` only numbers the rows of clusters of unequal size.

        Monotone dropout from a schedule gives the same values, so only the column's name can tell them apart.
        """
        if column in self._candidates.named_times:
            return False
        rows = np.flatnonzero(~np.isnan(self._values[:, [column, *clusters]]).any(axis=1))
        keys, times = self._candidates.get_keys(rows, clusters), self._values[rows, column]
        if times.min() not in (0, 1):
            return False
        ranks = pd.Series(times).groupby(keys).rank(method="first").to_numpy()
        is_counted = pd.Series(times - times.min() + 1 == ranks).groupby(keys).all()
        sizes = np.unique(keys, return_counts=True)[1]
        return bool(is_counted.mean() >= MIN_COUNTED_FRACTION and sizes.min() < sizes.max())

    def has_visits(self, cluster: int) -> bool:
        """Return whether the groups of `cluster` have a time that any other grouping would not have."""
        time = self.find_visit_time([cluster])
        if time is None:
            return False
        return not _is_sort_key(self._values[self._candidates.screening_rows, time])

    def _rank_visit_time(
        self, column: int, clusters: Sequence[int], rows: Index, keys: Vector | Index
    ) -> tuple[int, ...]:
        """Return the merits of a time column, most important first; empty if it is not one."""
        times, is_named = self._values[rows, column], column in self._candidates.named_times
        if not (has_time := ~np.isnan(times)).all():
            if not is_named:
                return ()
            rows, keys, times = rows[has_time], keys[has_time], times[has_time]
        pair_count = len(rows) - count_distinct(keys)
        duplicate_count = len(rows) - count_distinct(combine_codes(keys, times))
        if pair_count < MIN_SERIES_ROWS or duplicate_count > (1 - MIN_UNIQUE_FRACTION) * pair_count:
            return ()
        # Independent draws from the column would collide this often, so fewer duplicates show a schedule.
        time_shares = np.unique(times, return_counts=True)[1] / len(times)
        sizes = np.unique(keys, return_counts=True)[1]
        chance_count = (sizes * (sizes - 1) / 2).sum() * (time_shares**2).sum()
        is_shared = 1.5 * len(time_shares) <= len(times) and chance_count > max(
            10 * duplicate_count, min(15, pair_count / 4)
        )
        order = np.argsort(keys, kind="stable")
        steps = np.diff(times[order])[np.diff(keys[order]) == 0]
        is_sorted = max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.98
        if self._schema.kinds[column] == Kind.CATEGORY:
            return (True, False, True) if is_shared else ()
        merits = (is_named, True, bool(is_shared), bool(is_sorted), -len(time_shares))
        if is_named and (is_shared or is_sorted):
            return merits
        if not (is_shared or is_sorted or is_named):
            return ()
        if hints.is_cluster_name(self._schema.names[column]) or _is_row_number(times):
            return ()
        if not is_named and (
            len(time_shares) < 3 or _is_sort_key(self._values[self._candidates.screening_rows, column])
        ):
            return ()
        sample = GroupedSample.from_keys(
            keys,
            self._candidates.take_values(rows, self._candidates.get_evidence_columns([column, *clusters])),
        )
        z_scores, correlations, _ = sample.test_serial_similarity(times)
        z_scores = z_scores[correlations > MIN_SERIAL_CORRELATION / 2]
        if is_shared:
            # With few visits, a change of the mean is stronger evidence than successive differences.
            visit_sample = GroupedSample.from_keys(times, sample.residuals[:, sample.is_varying])
            z_scores = np.concatenate([z_scores, visit_sample.test_group_effects()[0] - _CENTRING_Z_MARGIN])
        return merits if (z_scores > STRONG_Z_SCORE).any() else ()

    def find_series(self, declared_time: int | None) -> tuple[int, tuple[int, ...]] | None:
        """Return the time column of one or a few stacked series, and the columns that identify them."""
        candidates = sorted(
            self._candidates.named_times, key=lambda column: self._schema.kinds[column] != Kind.DATE
        )
        candidates += [
            column
            for column in self._candidates.columns[:2]
            if column not in candidates and self._is_unnamed_grid(column)
        ]
        for column in candidates if declared_time is None else [declared_time]:
            rows = sample_lowest_values(self._values[:, column], min_distinct_count=20)[: 5 * MAX_SAMPLE_ROWS]
            times = self._values[rows, column]
            distinct_times = np.unique(times)
            if declared_time is None and (
                len(distinct_times) < MIN_SERIES_ROWS
                or not (
                    self._schema.kinds[column] == Kind.DATE
                    or (self._schema.is_numeric[column] and _is_regular(distinct_times, 0.7))
                )
            ):
                continue
            keys = self._find_series_keys(rows, column, len(distinct_times))
            if keys is not None and (
                declared_time is not None or self._is_autocorrelated(rows, column, keys)
            ):
                return column, keys
        return None

    def _is_unnamed_grid(self, column: int) -> bool:
        head = self._values[:SCREENING_ROWS, column]
        is_long_number = self._schema.is_numeric[column] and len(head) >= 50
        return bool(
            is_long_number
            and _is_regular(head, 0.98)
            and not _is_row_number(head)
            and not hints.is_cluster_name(self._schema.names[column])
        )

    def _find_series_keys(self, rows: Index, time_column: int, time_count: int) -> tuple[int, ...] | None:
        """Return the fewest columns, at most two, within which the times are unique."""
        if time_count >= 0.8 * len(rows):
            return ()
        labels = [
            column
            for column in self._candidates.code_columns
            if column != time_column
            and (
                not self._schema.is_numeric[column]
                or hints.is_cluster_name(self._schema.names[column])
                or count_distinct(self._values[rows, column]) <= 2 * len(rows) / time_count
            )
            and 3 * count_distinct(self._values[rows, column]) <= len(rows)
        ][:6]
        for keys in [*combinations(labels, 1), *combinations(labels, 2)]:
            series_count = count_distinct(self._candidates.get_keys(rows, keys))
            is_dense = series_count * time_count <= 2 * len(rows)
            if is_dense and count_distinct(
                self._candidates.get_keys(rows, [*keys, time_column])
            ) >= 0.98 * len(rows):
                return keys
        return None

    def _is_autocorrelated(self, rows: Index, time_column: int, keys: Sequence[int]) -> bool:
        columns = self._candidates.get_evidence_columns([time_column, *keys, *self._candidates.named_times])
        sample = GroupedSample.from_keys(
            self._candidates.get_keys(rows, keys), self._candidates.take_values(rows, columns)
        )
        z_scores, correlations, is_monotone = sample.test_serial_similarity(self._values[rows, time_column])
        # A complete monotone column, such as a row number, restates the time and says nothing about the rest.
        is_incomplete = np.isnan(sample.values).any(axis=0)
        is_evidence = sample.is_varying & (is_incomplete | ~is_monotone)
        is_alike = (
            is_evidence
            & (correlations > MIN_SERIAL_CORRELATION)
            & ((z_scores > STRONG_Z_SCORE) | (correlations > 0.6))
        )
        times = self._values[rows, time_column]
        if self._schema.kinds[time_column] == Kind.DATE and _is_regular(
            np.unique(times), 0.7, MONTH_TOLERANCE
        ):
            # Dates on a grid need less evidence: a weak level or a season alone, as in intermittent sales.
            order = np.lexsort((times, sample.codes))
            for index in np.flatnonzero(sample.is_varying & is_incomplete & ~is_alike):
                residuals = sample.residuals[order, index]
                is_alike[index] = is_serially_dependent(residuals, sample.codes[order], False, STRONG_Z_SCORE)
        if keys and self._schema.kinds[time_column] == Kind.DATE:
            is_alike |= sample.test_group_effects()[0] > STRONG_Z_SCORE
        return bool((is_alike & is_incomplete).any() or 4 * is_alike.sum() >= max(int(is_evidence.sum()), 1))


def _is_regular(times: Vector, min_fraction: float, tolerance: float = 0.02) -> bool:
    """Return whether at least `min_fraction` of the steps between successive times are equal."""
    steps = np.diff(times)
    typical_step = np.sort(steps)[len(steps) // 2]
    return bool(
        typical_step != 0
        and np.mean(np.abs(steps - typical_step) <= tolerance * abs(typical_step)) >= min_fraction
    )


def _is_sort_key(values: Vector) -> bool:
    """Return whether the whole table is sorted by these mostly distinct values, and so is every group."""
    steps = np.diff(values[~np.isnan(values)])
    return bool(((steps >= 0).all() or (steps <= 0).all()) and np.mean(steps != 0) > 0.3)


def _is_row_number(values: Vector) -> bool:
    return bool(values[0] <= 1 and (np.diff(values) == 1).all())
