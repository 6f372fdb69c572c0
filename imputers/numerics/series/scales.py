"""Converts a column to the normal and categorical series that are modelled, and back."""

from dataclasses import dataclass, replace

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.series.markov import UNKNOWN_STATE

FULL_TURN = 360.0
MAX_STATE_COUNT = 30
MIN_FLOOR_FRACTION = 0.15
"""A column with this fraction of its values at its minimum, such as rain at 0, is intermittent."""
POWERS = (1.0, 0.5, 0.0)
AMOUNT_POWERS = (1.0, 0.5, 1 / 3)
"""Amounts near the floor have extreme logs, whose spread would make some draws far too large."""
MIN_TRANSFORM_GAIN = 0.02
"""The log-likelihood per value that a power transform must gain."""
MAX_SAMPLE_LENGTH = 50_000
MAX_STANDARD_SCORE = 50
MIN_SERIES_COUNT = 10


def is_angle(values: Vector) -> bool:
    """Whether a series, in time order, holds degrees that wrap around between 360 and 0."""
    observed = values[~np.isnan(values)][:MAX_SAMPLE_LENGTH]
    if (
        len(observed) < 4
        or observed.min() < 0
        or observed.max() > FULL_TURN
        or np.ptp(observed) < 0.9 * FULL_TURN
    ):
        return False
    changes = np.abs(np.diff(observed))
    # Independent uniform values give a ratio of 0.5.
    return bool((np.minimum(changes, FULL_TURN - changes) ** 2).sum() < 0.3 * (changes**2).sum())


@dataclass(frozen=True, eq=False)
class ColumnScale:
    """A category has states alone. An intermittent number has two states, and amounts beyond `limit`."""

    classes: Vector | None = None
    limit: float | None = None
    """The minimum of `sign` times the values, if many values are at it."""
    sign: int = 1
    is_intermittent: bool = False
    is_angle: bool = False
    power: float = 1.0
    centers: Matrix | None = None
    scales: Matrix | None = None
    """With `centers`, of shape (series codes + 1, normal series); the last row serves an unknown series."""

    @classmethod
    def fit(cls, values: Vector, series: Index, is_categorical: bool, *, draws: bool) -> ColumnScale:
        distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if is_categorical or len(distinct_values) <= 2:
            return cls(classes=distinct_values[np.sort(np.argsort(-counts, kind="stable")[:MAX_STATE_COUNT])])
        # A pile of values at the maximum, as of humidity at 100%, is a floor of the negated values.
        sign = 1 if counts[0] >= counts[-1] else -1
        extreme, counts = float(sign * distinct_values[::sign][0]), counts[::sign]
        has_pile = counts[0] >= MIN_FLOOR_FRACTION * counts.sum()
        if is_angle(values):
            scale = cls(is_angle=True)
        elif has_pile and not draws:
            # The closest value is a mean, which a linear model of the values themselves estimates best.
            scale = cls(limit=extreme, sign=sign)
        elif has_pile and counts[0] >= max(10, 2 * counts[1]):
            amounts = sign * values - extreme
            power = _select_power(amounts[amounts > 0], AMOUNT_POWERS)
            scale = cls(limit=extreme, sign=sign, is_intermittent=True, power=power)
        else:
            scale = cls(power=_select_power(values, POWERS))
        centers, scales = _compute_series_moments(scale._transform(values), series)
        return replace(scale, centers=centers, scales=scales)

    def add_series(self, values: Vector, series: Index) -> ColumnScale:
        """Give each series that the training rows lack its own moments, if it has enough observed values."""
        if self.centers is None or self.scales is None or series[-1] < len(self.centers) - 1:
            return self
        transformed, codes = self._transform(values), np.arange(series[-1] + 2)
        counts = np.bincount(series, ~np.isnan(transformed[:, 0]), len(codes))
        is_new = (codes >= len(self.centers) - 1) & (counts >= MIN_SERIES_COUNT)
        if not is_new.any():
            return self
        moments = zip(_compute_series_moments(transformed, series), (self.centers, self.scales), strict=True)
        centers, scales = (
            np.where(is_new[:, None], new, old.take(codes, 0, mode="clip")) for new, old in moments
        )
        return replace(self, centers=centers, scales=scales)

    @property
    def state_count(self) -> int:
        return len(self.classes) if self.classes is not None else 2 * self.is_intermittent

    def encode_states(self, values: Vector) -> Index:
        if self.classes is None:
            return np.where(np.isnan(values), UNKNOWN_STATE, self.sign * values > (self.limit or 0.0))
        states = self.classes.searchsorted(values).clip(max=len(self.classes) - 1)
        return np.where(self.classes[states] == values, states, UNKNOWN_STATE)

    def _transform(self, values: Vector) -> Matrix:
        if self.is_angle:
            return np.column_stack([np.cos(np.radians(values)), np.sin(np.radians(values))])
        if self.limit is not None:
            values = self.sign * values - self.limit
        if self.is_intermittent:
            values = np.where(values > 0, values, np.nan)
        return _apply_power(values, self.power)[:, None]

    def standardise_values(self, values: Vector, series: Index) -> Matrix:
        """Return the column's normal series: none for a category, two for an angle, and otherwise one."""
        if self.centers is None or self.scales is None:
            return np.empty((len(values), 0))
        series = np.minimum(series, len(self.centers) - 1)
        scales = np.where(self.scales > 0, self.scales, np.inf)
        return (self._transform(values) - self.centers[series]) / scales[series]

    def restore_values(self, standardised: Matrix, series: Index, occurrences: Index | int) -> Vector:
        """`occurrences` is 0 where an intermittent column is at its limit, and otherwise 1."""
        assert self.centers is not None and self.scales is not None
        series = np.minimum(series, len(self.centers) - 1)
        standardised = standardised.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        transformed = standardised * self.scales[series] + self.centers[series]
        if self.is_angle:
            return np.degrees(np.arctan2(transformed[:, 1], transformed[:, 0])) % FULL_TURN
        values = transformed[:, 0]
        if self.power != 1:
            values = (
                np.exp(values.clip(max=700)) if self.power == 0 else np.maximum(values, 0) ** (1 / self.power)
            )
        return (
            values if self.limit is None else self.sign * (self.limit + np.maximum(values, 0) * occurrences)
        )


def _apply_power(values: Vector, power: float) -> Vector:
    """A value outside the transform's domain, which only new rows can hold, becomes NaN."""
    if power == 1:
        return values
    return (
        np.log(np.where(values > 0, values, np.nan))
        if power == 0
        else np.where(values >= 0, values, np.nan) ** power
    )


def _select_power(values: Vector, powers: tuple[float, ...]) -> float:
    """Select the Box-Cox power under which a second-order autoregression is most likely."""
    minimum = np.nanmin(values)
    if minimum < 0 or len(values) < 12:
        return 1.0
    windows = np.lib.stride_tricks.sliding_window_view(values[:MAX_SAMPLE_LENGTH], 3)
    windows = windows[~np.isnan(windows).any(axis=1)]
    if len(windows) < 10 or not (is_positive := windows[:, 2] > 0).any():
        return 1.0
    mean_log = np.log(np.maximum(windows[:, 2], windows[is_positive, 2].min())).mean()
    losses = {}
    for power in powers if minimum > 0 else filter(None, powers):
        transformed = _apply_power(windows, power) / (power or 1)
        transformed -= transformed.mean(axis=0)
        residuals = (
            transformed[:, 2] - transformed[:, :2] @ np.linalg.lstsq(transformed[:, :2], transformed[:, 2])[0]
        )
        losses[power] = np.log(residuals.std() + 1e-9 * transformed.std() + 1e-300) + (1 - power) * mean_log
        losses[power] += MIN_TRANSFORM_GAIN * (power != 1)
    return min(losses, key=losses.__getitem__)


def _compute_series_moments(values: Matrix, series: Index) -> tuple[Matrix, Matrix]:
    """Return each series' mean and SD, or the overall ones for a series with too few observed values."""
    size = int(series.max()) + 2
    centers, scales = np.empty((2, size, values.shape[1]))
    for column, cells in enumerate(values.T):
        is_observed = ~np.isnan(cells)
        cells, codes = cells[is_observed], series[is_observed]
        counts = np.bincount(codes, minlength=size)
        centers[:, column] = np.where(
            counts, np.bincount(codes, cells, size) / np.maximum(counts, 1), cells.mean()
        )
        squares = np.bincount(codes, (cells - centers[codes, column]) ** 2, size)
        pooled_variance = squares.sum() / len(cells)
        variances = np.where(
            (counts >= MIN_SERIES_COUNT) & (squares > 0), squares / np.maximum(counts, 1), pooled_variance
        )
        # Rounding error is not variation, as in a column that is constant within each series.
        variances[variances < 1e-24 * np.mean(cells**2)] = 0
        scales[:, column] = np.sqrt(np.where(counts, variances, cells.var()))
    return centers, scales
