"""Bounds on imputed values: those declared, and those that the observed values make plausible."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.coded_cells import CodedCells
from imputers.data.missing_index import MissingIndex
from imputers.errors import InvalidParameterError
from imputers.events import Log
from imputers.events.engine import ImplausibleDrawsKept, ValuesClipped, ValuesRounded
from imputers.numerics.column_statistics import compute_extents
from imputers.schema import SECONDS_PER_DAY, Kind, Schema

MAX_RATING_SCALE_RANGE = 10
"""Integers with at most this range are a rating scale, and are imputed within their observed range."""
MIN_BINARY_OBSERVED_COUNT = 6


@dataclass(frozen=True, eq=False)
class Bounds:
    """Per column, a range, and a grid `origin + k * step` to round to. A step of 0 means no rounding."""

    low: Vector
    high: Vector
    origin: Vector
    step: Vector

    @classmethod
    def from_schema(cls, schema: Schema) -> Bounds:
        """Return the declared bounds."""
        low, high = np.full(len(schema), -np.inf), np.full(len(schema), np.inf)
        for name, declaration in schema.declared.items():
            if declaration.bounds == (None, None):
                continue
            column, (declared_low, declared_high) = schema.get_index(name), declaration.bounds
            low[column] = -np.inf if declared_low is None else declared_low
            high[column] = np.inf if declared_high is None else declared_high
            if not schema.is_numeric[column]:
                raise InvalidParameterError(
                    f"'{name}' has bounds, but is not a number. Remove them, or change its kind."
                )
            if not low[column] <= high[column]:
                raise InvalidParameterError(
                    f"The lower bound of '{name}' ({low[column]:g}) is above its upper bound "
                    f"({high[column]:g}). Swap them."
                )
        return cls(low, high, np.zeros(len(schema)), np.zeros(len(schema)))

    def narrow_to_observed(self, values: Matrix, schema: Schema, column_mask: Mask) -> tuple[Bounds, Mask]:
        """Narrow the bounds of `column_mask` to fit `values`. Also return the mask of binary columns."""
        is_numeric = column_mask & schema.is_numeric
        is_date = column_mask & (schema.kinds == Kind.DATE)
        if not (is_numeric | is_date).any():
            return self, is_numeric
        minima, maxima, all_integers, only_extremes = compute_extents(values)
        is_integer = is_numeric & (all_integers == 1)
        is_within_bounds = (self.low <= minima) & (maxima <= self.high)
        is_binary = is_numeric & (only_extremes == 1) & (minima < maxima) & is_within_bounds
        # Two distinct values among very few observations suggest a binary column only if they are 0 and 1.
        is_sparse = np.count_nonzero(~np.isnan(values[:, is_binary]), axis=0) < MIN_BINARY_OBSERVED_COUNT
        is_binary[is_binary] = ~is_sparse | ((minima[is_binary] == 0) & (maxima[is_binary] == 1))
        is_scale = is_binary | is_integer & (maxima - minima <= MAX_RATING_SCALE_RANGE)
        is_non_negative = is_numeric & (minima >= 0)
        low = np.where(is_scale, minima, np.where(is_non_negative, 0.0, -np.inf))
        high = np.where(is_scale, maxima, np.where(is_non_negative & (maxima <= 1), 1.0, np.inf))

        # Declared bounds take precedence, and are tightened to integers if they contain one.
        is_integer &= np.ceil(self.low) <= np.floor(self.high)
        declared_low = np.where(is_integer, np.ceil(self.low), self.low)
        declared_high = np.where(is_integer, np.floor(self.high), self.high)
        step = np.where(is_binary, maxima - minima, is_integer)
        for column in np.flatnonzero(is_date):
            resolutions = (SECONDS_PER_DAY, 60.0, 1.0)
            step[column] = next(
                (unit for unit in resolutions if not np.nansum(values[:, column] % unit)), 0.0
            )
        bounds = Bounds(
            low=np.clip(low, declared_low, declared_high),
            high=np.clip(high, declared_low, declared_high),
            origin=np.where(is_binary, minima, 0.0),
            step=step,
        )
        return bounds, is_binary

    def widen_for_censoring(self, coded_cells: CodedCells, schema: Schema) -> Bounds:
        """Extend the range of each censored column to its declared bounds, on the censored side."""
        declared, low, high = Bounds.from_schema(schema), self.low.copy(), self.high.copy()
        for column, limits in coded_cells.censoring_limits.items():
            if np.isfinite(upper_limit := limits[:, 1].min()):
                low[column] = max(
                    declared.low[column], 0.0 if min(low[column], upper_limit) >= 0 else -np.inf
                )
            if np.isfinite(limits[:, 0]).any():
                high[column] = declared.high[column]
        return replace(self, low=low, high=high)

    def snap_interval(self, column: int, low: Vector, high: Vector) -> tuple[Vector, Vector]:
        """Narrow each interval to the grid points of `column` that it contains."""
        step, origin = self.step[column], self.origin[column]
        if not step:
            return low, high
        return origin + step * np.ceil((low - origin) / step), origin + step * np.floor(
            (high - origin) / step
        )

    @cached_property
    def is_restricted(self) -> Mask:
        return np.isfinite(self.low) | np.isfinite(self.high) | (self.step > 0)

    def replace_columns(self, column_mask: Mask, other: Bounds) -> Bounds:
        """Return these bounds, with those of `other` where `column_mask` is true."""
        if not column_mask.any():
            return self
        return Bounds(
            low=np.where(column_mask, other.low, self.low),
            high=np.where(column_mask, other.high, self.high),
            origin=np.where(column_mask, other.origin, self.origin),
            step=np.where(column_mask, other.step, self.step),
        )

    def clip_values(self, columns: int | Index, values: Vector) -> Vector:
        """Clip `values`. `columns` is their common column, or the column of each."""
        return np.minimum(np.maximum(values, self.low[columns]), self.high[columns])

    def adjust_values(self, columns: int | Index, values: Vector) -> Vector:
        """Round `values` to the grid, then clip them."""
        step, origin = self.step[columns], self.origin[columns]
        if step.any():
            # Adding 0.0 turns -0.0 into 0.0.
            rounded = origin + step * np.rint((values - origin) / np.where(step > 0, step, 1.0)) + 0.0
            values = np.where(step > 0, rounded, values)
        return self.clip_values(columns, values)


def enforce_bounds(
    imputed_values: Matrix,
    missing_index: MissingIndex,
    enforced: Bounds,
    plausible: Bounds,
    schema: Schema,
    log: Log,
) -> None:
    """Adjust `imputed_values` to `enforced` in place. Log the changes, and violations of `plausible`."""
    if not plausible.is_restricted.any():
        return
    cells = np.flatnonzero(missing_index.repeat_per_cell(plausible.is_restricted))
    columns = missing_index.repeat_per_cell(np.arange(len(schema)))[cells]
    counts = np.zeros((4, len(schema)), dtype=np.intp)
    for imputed_vector in imputed_values:
        raw = imputed_vector[cells]
        imputed_vector[cells] = adjusted = enforced.adjust_values(columns, raw)
        is_below, is_above = raw < enforced.low[columns], raw > enforced.high[columns]
        is_rounded = (np.abs(adjusted - raw) > 1e-9) & ~is_below & ~is_above
        is_implausible = np.abs(plausible.adjust_values(columns, adjusted) - adjusted) > 1e-9
        for column_counts, mask in zip(counts, (is_below, is_above, is_rounded, is_implausible), strict=True):
            column_counts += np.bincount(columns[mask], minlength=len(schema))
    imputation_count = len(imputed_values)
    for column in np.flatnonzero(counts.any(axis=0)):
        name, is_integer_grid = (
            schema.names[column],
            bool(enforced.step[column] == 1 and schema.is_numeric[column]),
        )
        events = (
            ValuesClipped(float(enforced.low[column]), True, imputation_count, column=name),
            ValuesClipped(float(enforced.high[column]), False, imputation_count, column=name),
            ValuesRounded(is_integer_grid, imputation_count, column=name),
            ImplausibleDrawsKept(imputation_count, column=name),
        )
        for event, count in zip(events, counts[:, column].tolist(), strict=True):
            if count:
                log.record_event(event.with_count(count))
