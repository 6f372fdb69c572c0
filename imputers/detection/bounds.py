"""Declares the range that a column's unit shows, or that its values pile up against."""

import re

import numpy as np

from imputers.arrays import Vector
from imputers.data.column_names import separate_words
from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.events.constraints import BoundsDetected
from imputers.profiling.value_counts import ValueCounts
from imputers.schema import Column, DetectionKind, Role

MAX_SEARCH_ROWS = 2000
MAX_SEARCH_COLUMNS = 500
MIN_PILE_UP_COUNT = 5
MIN_PILE_UP_RATIO = 3
"""A floor or ceiling has this many times as many cells as each of the nearest other values."""
_MIN_DISTINCT_VALUES = 12
_NEIGHBOUR_COUNT = 5
_PERCENT_NAME = re.compile(r"%|(?<![a-z])(?:pct|percent(?:age|ile)?|prozent)(?![a-z])")
_CHANGE_NAME = re.compile(r"change|growth|diff|return|increase")
_LATITUDE_NAME = re.compile(r"latitude|(?<![a-z])lat(?![a-z])")
_LONGITUDE_NAME = re.compile(r"longitude|(?<![a-z])(?:lon|lng)(?![a-z])|^long$")

type _Range = tuple[float | None, float | None, str]
"""The lower and upper bound, and the reason for them."""


def collect_findings(table: Table) -> Findings:
    schema = table.schema
    is_open = (
        table.get_detectable_mask(DetectionKind.BOUNDS) & schema.is_numeric & (schema.roles == Role.FILL)
    )
    candidates = np.flatnonzero(is_open)[:MAX_SEARCH_COLUMNS]
    sample = table.values[:: 1 + table.shape[0] // MAX_SEARCH_ROWS, candidates]
    minima, maxima = np.fmin.reduce(sample), np.fmax.reduce(sample)
    tie_counts = np.maximum(((sample == minima) & (minima != 0)).sum(axis=0), (sample == maxima).sum(axis=0))
    may_pile_up = (tie_counts >= MIN_PILE_UP_COUNT) | ((maxima > 99) & (maxima <= 100))
    columns, events = {}, []
    for position, column in enumerate(candidates.tolist()):
        is_declared = schema.get_column(column).bounds != (None, None) or schema.get_structure(column)
        if is_declared or column in table.coded_cells.censoring_limits:
            continue
        cells, ranges = table.values[:, column], _get_unit_ranges(table, column)
        if may_pile_up[position]:
            ranges += _find_pile_ups(sample[:, position])
        if detected_range := next((bounds for bounds in ranges if _is_within_range(bounds, cells)), None):
            name = schema.names[column]
            columns[name] = Column(bounds=detected_range[:2])
            if np.isnan(cells).any():
                events.append(BoundsDetected(*detected_range, column=name))
    return Findings(columns=columns, events=tuple(events))


def _get_unit_ranges(table: Table, column: int) -> list[_Range]:
    name = separate_words(table.schema.names[column])
    if _LATITUDE_NAME.search(name):
        return [(-90, 90, "it is a latitude")]
    if _LONGITUDE_NAME.search(name):
        return [(-180, 180, "it is a longitude"), (0, 360, "it is a longitude")]
    has_percent_sign = "%" in getattr(table.parse_metadata.formats.get(column), "suffix", "")
    if (has_percent_sign or _PERCENT_NAME.search(name)) and not _CHANGE_NAME.search(name):
        return [(0, 100, "it is a percentage")]
    return []


def _find_pile_ups(cells: Vector) -> list[_Range]:
    """A floor of 0 is omitted: no imputed value is negative where no observed one is."""
    column = ValueCounts.from_sorted(np.sort(cells[~np.isnan(cells)]))
    if len(column) < _MIN_DISTINCT_VALUES:
        return []
    minimum, maximum = float(column.values[0]), float(column.values[-1])
    low = minimum if minimum and _has_ceiling(-column) else None
    high = maximum if _has_ceiling(column) else None
    if low is not None or high is not None:
        return [(low, high, "the observed values pile up there")]
    # Values that are as dense just below 100 as further down, with none above, are a percentage or a score.
    near_count, further_count = np.histogram(column.values, [90, 98, 100], weights=column.counts)[0][::-1]
    is_dense = near_count >= max(2 * MIN_PILE_UP_COUNT, further_count / 8)
    return [(None, 100, "the observed values stop there")] if is_dense and minimum >= 0 else []


def _has_ceiling(column: ValueCounts) -> bool:
    neighbour_count = column.counts[-1 - _NEIGHBOUR_COUNT : -1].max()
    return bool(column.counts[-1] >= max(MIN_PILE_UP_COUNT, MIN_PILE_UP_RATIO * neighbour_count))


def _is_within_range(bounds: _Range, cells: Vector) -> bool:
    low, high, _ = bounds
    return not ((low is not None and (cells < low).any()) or (high is not None and (cells > high).any()))
