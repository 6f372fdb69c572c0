"""Sensitivity analysis: how far the missing values must depart from MAR to change a conclusion.

The MAR imputations are shifted by each amount with the same random numbers, so the curve is smooth.
This is the delta adjustment of Rubin (1987),
*Multiple Imputation for Nonresponse in Surveys*, chapter 6.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from imputers.arrays import Vector
from imputers.engine.delta_adjustment import Shifter
from imputers.errors import InvalidParameterError
from imputers.events import Progress
from imputers.events.shifts import ShiftLimited
from imputers.formatting import format_list, format_names, format_number, format_p_value
from imputers.models.estimate_pooling import as_analysis
from imputers.models.pooling import Analysis, ImputedDatasets, PooledResult, PoolingError
from imputers.models.result_text import format_interval
from imputers.numerics.threads import limit_blas_threads
from imputers.recipe import Shift
from imputers.result import Imputation
from imputers.schema import Kind

AMOUNTS_PER_SIDE = 3
MAX_AMOUNTS = 101
MAX_ROOM_FRACTION = 0.75
"""By default, the mean of the imputed values moves at most this fraction of the way to a bound."""
INTERCEPT = "Intercept"
_MAR_REFERENCE = "compared with similar observed rows"


@dataclass(frozen=True)
class DeltaAdjustment:
    """How one column's imputed values are adjusted."""

    columns: tuple[str, ...]
    operation: Literal["shift", "scale", "odds"]
    """'shift' adds to a number, 'scale' multiplies it, and 'odds' adds to the log-odds of `level`."""
    level: str | None
    """None with 'odds' adjusts each step up an ordered category."""
    unit: float
    """The SD for 'shift', 0.25 for 'scale', and for 'odds' the log of 4 (of 2 per ordered level)."""
    where: str | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    """The lowest and highest default amount, which the columns' bounds leave room for."""

    @classmethod
    def from_result(
        cls,
        result: Imputation,
        column: str | Sequence[str],
        level: str | None = None,
        scale: bool = False,
        where: str | None = None,
    ) -> Self:
        """Describe the adjustment of one column, or of several by the same amounts."""
        names, shifter = (column,) if isinstance(column, str) else tuple(column), Shifter(result)
        parts = [cls._from_column(shifter, name, level, scale, where) for name in names]
        if len({(part.operation, part.level) for part in parts}) != 1:
            raise InvalidParameterError(
                "`column` must name numbers, or categories with the same levels; got "
                f"{format_names(names) or 'none'}."
            )
        limits = max(part.limits[0] for part in parts), min(part.limits[1] for part in parts)
        return replace(
            parts[0], columns=names, unit=float(np.mean([part.unit for part in parts])), limits=limits
        )

    @classmethod
    def _from_column(
        cls, shifter: Shifter, column: str, level: str | None, scale: bool, where: str | None
    ) -> Self:
        result = shifter.result
        schema, index = result.schema, result.schema.get_index(column)
        if column not in (shiftable_names := get_shiftable_columns(result)):
            remedy = (
                f"Choose one of {format_names(shiftable_names)}." if shiftable_names else "No column has any."
            )
            raise InvalidParameterError(f"Column '{column}' has no imputed values to adjust. {remedy}")
        imputed_values = result.imputed_values[:, result.missing_index.get_slice(index)][
            shifter.select_cells(index, where)
        ]
        if not len(imputed_values):
            raise InvalidParameterError(
                f"No imputed value of '{column}' is in a row where {where}. Change `where`."
            )

        values = result.original_values[:, index]
        observed_values = values[~np.isnan(values)]
        distinct_values = np.unique(observed_values)
        is_binary = len(distinct_values) == 2
        if shifter.get_classes(index) is None:
            if level is not None:
                raise InvalidParameterError(f"`level` applies to categories, and '{column}' is a number.")
            if scale:
                return cls((column,), "scale", None, 0.25, where)
            low, high = MAX_ROOM_FRACTION * (np.array(shifter.get_range(index)) - imputed_values.mean())
            limits = min(float(low), 0.0), max(float(high), 0.0)
            return cls((column,), "shift", None, float(observed_values.std()), where, limits)
        if scale:
            raise InvalidParameterError(
                f"`scale` applies to numbers, and '{column}' has classes. Shift their odds instead."
            )
        if level is None and is_binary:
            level = schema.format_value(index, distinct_values[1])
        if level is None and schema.get_kind(index) == Kind.CATEGORY:
            raise InvalidParameterError(
                f"The levels of '{column}' have no order, so `level` must name the one whose odds are "
                "shifted."
            )
        return cls((column,), "odds", level, math.log(2 if level is None else 4), where)

    @property
    def column(self) -> str:
        """The adjusted columns, as one label."""
        return format_list(self.columns)

    @property
    def neutral_amount(self) -> float:
        """The amount that leaves the imputation as it is under MAR."""
        return 1.0 if self.operation == "scale" else 0.0

    @property
    def subject(self) -> str:
        """What is adjusted, as a noun phrase."""
        values = f"the missing values of {self.column}" + (f" where {self.where}" if self.where else "")
        if self.operation != "odds":
            return values
        level = "each higher level" if self.level is None else f"'{self.level}'"
        return f"the odds of {level} among {values}"

    def make_amounts(self, max_units: float = 2.0) -> Vector:
        """Return evenly spaced amounts, up to `max_units` on each side of the neutral amount."""
        steps = np.arange(-AMOUNTS_PER_SIDE, AMOUNTS_PER_SIDE + 1) / AMOUNTS_PER_SIDE
        reaches = np.minimum(self.unit * max_units, np.where(steps < 0, -self.limits[0], self.limits[1]))
        return np.unique(self.neutral_amount + reaches * steps)

    def make_shifts(self, amount: float) -> list[tuple[str, Shift]]:
        if self.operation == "scale":
            return [(name, Shift(scale=amount, where=self.where)) for name in self.columns]
        return [(name, Shift(add=amount, level=self.level, where=self.where)) for name in self.columns]

    def format_amount(self, amount: float) -> str:
        """Format as '4.2 (0.5 SD) lower', '20% higher', '2 times as high' or '3 times lower'."""
        if self.operation == "odds":
            return f"{format_number(np.exp(abs(amount)))} times {'as high' if amount > 0 else 'lower'}"
        direction = "higher" if amount > self.neutral_amount else "lower"
        if self.operation == "scale":
            return f"{format_number(100 * abs(amount - 1))}% {direction}"
        return f"{format_number(abs(amount))} ({abs(amount) / (self.unit or 1):.2g} SD) {direction}"


@dataclass(frozen=True, eq=False)
class SensitivityCurve:
    """One term's estimate as a function of the adjustment. `table` is indexed by amount."""

    adjustment: DeltaAdjustment
    term: str
    label: str
    table: pd.DataFrame
    ratio_name: str | None
    against: float | None
    """The null value, on the scale of the estimate. None if the term has no natural one."""
    tipping_points: tuple[float, ...]
    """On each side of MAR, the nearest amount at which an end of the interval crosses `against`."""

    @property
    def verdict(self) -> str:
        adjustment = self.adjustment
        mar_row = self.table.loc[adjustment.neutral_amount]
        if self.against is None:
            low, high = (
                format_number(np.exp(x) if self.ratio_name else x)
                for x in (self.table["estimate"].min(), self.table["estimate"].max())
            )
            return (
                f"The estimate for {self.label} runs from {low} to {high} if {adjustment.subject} are up to "
                f"{self._format_extremes()}, {_MAR_REFERENCE}. Give a value to compare it with, to find a "
                "tipping point."
            )
        side = int(_get_interval_side(mar_row["ci_low"], mar_row["ci_high"], self.against))
        relation = {0: "includes", 1: "lies above", -1: "lies below"}[side]
        null_value = format_number(np.exp(self.against) if self.ratio_name else self.against)
        conclusion = f"As imputed, the 95% interval for {self.label} {relation} {null_value}."
        if self.tipping_points:
            amounts = " or ".join(map(adjustment.format_amount, self.tipping_points))
            return f"{conclusion} That changes if {adjustment.subject} are {amounts}, {_MAR_REFERENCE}."
        return (
            f"{conclusion} That holds even if {adjustment.subject} are {self._format_extremes()}, "
            f"{_MAR_REFERENCE}: there is no tipping point in this range."
        )

    def _format_extremes(self) -> str:
        extremes = [
            amount for amount in self.table.index[[0, -1]] if amount != self.adjustment.neutral_amount
        ]
        return " or ".join(map(self.adjustment.format_amount, extremes)) or "unchanged"

    def format_table(self) -> pd.DataFrame:
        """Return the curve as a table of text."""
        adjustment, to_display_scale = self.adjustment, np.exp if self.ratio_name else np.asarray
        rows = to_display_scale(self.table[["estimate", "ci_low", "ci_high"]].to_numpy())
        estimates, intervals = zip(
            *(format_interval(pd.Series(row), is_ratio=bool(self.ratio_name)) for row in rows), strict=True
        )
        table = pd.DataFrame(
            {
                "Imputed values": [
                    "as imputed" if amount == adjustment.neutral_amount else adjustment.format_amount(amount)
                    for amount in self.table.index
                ],
                (self.ratio_name or "estimate").capitalize(): estimates,
                "95% CI": intervals,
            }
        )
        if self.table["p_value"].isna().all():
            return table
        return table.assign(p=[format_p_value(p_value) for p_value in self.table["p_value"]])


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The pooled analysis at each amount of a delta adjustment."""

    adjustment: DeltaAdjustment
    amounts: Vector
    pooled: tuple[PooledResult, ...]
    imputed_means: Vector
    """The mean imputed value, or the proportion with the level, at each amount. Bounds can limit it."""

    def find_tipped_terms(self, terms: Sequence[str]) -> list[str]:
        """Return the terms whose interval crosses zero within the range of amounts."""
        intervals = np.array([pooled.table.reindex(terms)[["ci_low", "ci_high"]] for pooled in self.pooled])
        sides = _get_interval_side(intervals[..., 0], intervals[..., 1], 0.0)
        return [term for term, side_range in zip(terms, np.ptp(sides, axis=0), strict=True) if side_range > 0]

    def curve(self, term: str, against: float | None = None) -> SensitivityCurve:
        """Return the curve of `term`. `against` is the null value, on the scale of the estimate.

        It defaults to 0 for a coefficient or a difference. A mean or a proportion has no default.
        """
        mar_index = int(np.searchsorted(self.amounts, self.adjustment.neutral_amount))
        mar_result = self.pooled[mar_index]
        if term not in mar_result.table.index:
            raise InvalidParameterError(
                f"`term` must be one of {format_names(mar_result.table.index, 30)}; got '{term}'."
            )
        columns = ["estimate", "ci_low", "ci_high", "p_value"]
        table = pd.concat([pooled.table.reindex([term])[columns] for pooled in self.pooled])
        table = table.set_axis(pd.Index(self.amounts, name="amount")).assign(fill_mean=self.imputed_means)
        if against is None and table["p_value"].notna().any() and term != INTERCEPT:
            against = 0.0
        tipping_points = () if against is None else _find_tipping_points(table, mar_index, against)
        return SensitivityCurve(
            self.adjustment,
            term,
            mar_result.labels[term],
            table,
            mar_result.ratio_name,
            against,
            tipping_points,
        )


def sensitivity(
    result: Imputation,
    analysis: Analysis | Callable[[Any], Any],
    column: str | Sequence[str],
    amounts: Sequence[float] | None = None,
    *,
    level: str | None = None,
    scale: bool = False,
    where: str | None = None,
    progress: Progress | None = None,
) -> Sensitivity:
    """Pool an analysis with one column's imputed values adjusted by each of several amounts.

    Parameters
    ----------
    result : Imputation
        The imputation to shift, by any method that draws.
    analysis : Analysis or callable
    column : str or sequence of str
        The column to adjust, or several to adjust together.
    amounts : sequence of float, optional
        Added to a number (by default up to 2 SDs each way, within its bounds), or to the log-odds of
        `level`. An amount that the bounds do not allow is replaced by the one that was realised.
    level : str, optional
        For a category or a binary number, the level whose odds are shifted.
    scale : bool
        Whether the amounts multiply a number instead.
    where : str, optional
        A condition: only the imputed values in these rows are shifted.
    progress : callable, optional
        Called with the completed fraction and a status message.

    Returns
    -------
    Sensitivity
        Its `curve(term, against)` has the `table`, `tipping_points` and `verdict` of one term.

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["airquality"].path), m=3)
    >>> curve = sensitivity(result, imputers.Descriptives(("Ozone",)), "Ozone", [-10, 10]).curve("Ozone")
    >>> curve.table.index.tolist(), curve.tipping_points
    ([-10.0, 0.0, 10.0], ())
    """
    analysis = as_analysis(analysis)
    shifter = create_shifter(result, analysis)
    adjustment = DeltaAdjustment.from_result(shifter.result, column, level, scale, where)
    requested_amounts = adjustment.make_amounts() if amounts is None else np.asarray(amounts, float)
    all_amounts = np.union1d(requested_amounts, [adjustment.neutral_amount])
    if not np.isfinite(all_amounts).all() or not 2 <= len(all_amounts) <= MAX_AMOUNTS:
        raise InvalidParameterError(
            f"`amounts` must have 1 to {MAX_AMOUNTS - 1} finite values other than "
            f"{adjustment.neutral_amount:g}."
        )
    outcomes = {}
    for position, amount in enumerate(all_amounts.tolist()):
        if progress:
            progress(position / len(all_amounts), f"Shift {position + 1} of {len(all_amounts)}")
        is_neutral = amount == adjustment.neutral_amount
        shifted = shifter.result if is_neutral else shifter.apply_shifts(adjustment.make_shifts(amount))
        imputed_mean = _compute_imputed_mean(shifted, shifter, adjustment)
        if any(isinstance(event, ShiftLimited) for event in shifted.events[len(shifter.result.events) :]):
            mar_mean = _compute_imputed_mean(shifter.result, shifter, adjustment)
            amount = imputed_mean / mar_mean if scale else imputed_mean - mar_mean
        outcomes[amount] = pool_shifted(shifted, analysis), imputed_mean
    pooled_results, imputed_means = zip(*(outcomes[amount] for amount in sorted(outcomes)), strict=True)
    return Sensitivity(adjustment, np.array(sorted(outcomes)), pooled_results, np.array(imputed_means))


def create_shifter(result: Imputation, analysis: Analysis) -> Shifter:
    """Return a Shifter of the imputations that suit `analysis`."""
    if reason := result.unpoolable_reason:
        raise PoolingError(reason)
    return Shifter(result.for_analysis(analysis))


def pool_shifted(result: Imputation, analysis: Analysis) -> PooledResult:
    """Pool as `Imputation.analyse` does, with no new imputation and no complete-case fit."""
    with limit_blas_threads():
        return analysis.fit(
            ImputedDatasets(result.schema, result.m, result.get_completed_column, result.completed)
        )


def get_shiftable_columns(result: Imputation) -> list[str]:
    """Return the numeric and categorical columns that a method imputed."""
    schema, method_names = result.schema, result.methods
    names = schema.get_names(np.flatnonzero(schema.is_numeric | schema.is_categorical))
    return [name for name in names if name in method_names]


def _compute_imputed_mean(result: Imputation, shifter: Shifter, adjustment: DeltaAdjustment) -> float:
    indices = result.schema.get_indices(adjustment.columns).tolist()
    values = np.concatenate(
        [
            result.imputed_values[:, result.missing_index.get_slice(index)][
                shifter.select_cells(index, adjustment.where)
            ]
            for index in indices
        ]
    )
    values, index = values[~np.isnan(values)], indices[0]
    if adjustment.level is None:
        return float(np.mean(values))
    return float(np.mean(values == result.schema.parse_value(index, adjustment.level)))


def _get_interval_side(ci_low: Vector, ci_high: Vector, null_value: float) -> Vector:
    """Return 1 for an interval above `null_value`, -1 for one below it, and 0 for one that includes it."""
    return np.sign(np.sign(ci_low - null_value) + np.sign(ci_high - null_value))


def _find_tipping_points(table: pd.DataFrame, mar_index: int, null_value: float) -> tuple[float, ...]:
    """Search outwards from MAR for the first change of side, and interpolate the crossing linearly."""
    amounts, ci_low, ci_high = table.index.to_numpy(), table["ci_low"].to_numpy(), table["ci_high"].to_numpy()
    sides, tipping_points = _get_interval_side(ci_low, ci_high, null_value), []
    for indices in (np.arange(mar_index, -1, -1), np.arange(mar_index, len(sides))):
        changes = np.flatnonzero(np.abs(sides[indices] - sides[mar_index]) > 0)
        if not len(changes):
            continue
        inner, outer = indices[changes[0] - 1], indices[changes[0]]
        distances = (ci_low if (sides[inner] or sides[outer]) > 0 else ci_high) - null_value
        offset = (amounts[outer] - amounts[inner]) * distances[inner] / (distances[inner] - distances[outer])
        tipping_points.append(float(amounts[inner] + offset))
    return tuple(tipping_points)
