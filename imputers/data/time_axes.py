"""Finds the columns that only locate a row in time or in the file: dates, periods and row numbers."""

import re

import numpy as np

from imputers.arrays import Matrix
from imputers.schema import Kind, Schema, Structure

_PERIOD_NAME = re.compile(
    r"(?:^|[\W_])(?:year|yr|quarter|month|week|day|date|time|timestamp|period|wave|visit|row|index|jahr|monat)$",
    re.IGNORECASE,
)
_MAX_AXIS_COUNT = 10
_MIN_ROW_COUNT = 10


def has_period_name(name: str) -> bool:
    return bool(_PERIOD_NAME.search(name))


def find_time_axes(values: Matrix, schema: Schema) -> list[int]:
    """Return the predictors that are dates, the declared time, evenly spaced, or named after a period."""
    if len(values) < _MIN_ROW_COUNT:
        return []
    steps = np.diff(values[:_MIN_ROW_COUNT], axis=0)
    is_evenly_spaced = (steps[0] != 0) & np.isclose(steps, steps[0]).all(axis=0)
    is_axis = schema.is_numeric & (is_evenly_spaced | list(map(has_period_name, schema.names)))
    is_axis |= schema.kinds == Kind.DATE
    is_axis[list(schema.get_structure_columns(Structure.TIME))] = True
    return np.flatnonzero(is_axis & schema.is_predictor)[:_MAX_AXIS_COUNT].tolist()
