"""Seasonal periods, from the calendar and the periodogram, and their regressors."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.numerics.multilevel.cluster_sums import sum_by_cluster
from imputers.numerics.series.clock import SEASON_ZONES, SECONDS_PER_HOUR, is_summer_time
from imputers.numerics.series.grid import SECONDS_PER_DAY, SeriesGrid, TimeScale
from imputers.numerics.series.slots import MIN_SLOT_CYCLES, SlotLayout

MIN_CYCLE_COUNT = 2.5
MAX_HARMONICS = 6
MAX_PHASE_COUNT = 24
MAX_DETECTED_PERIODS = 2
MAX_SPECTRUM_LENGTH = 2**14
MAX_SPECTRUM_COLUMNS = 8
BACKGROUND_WINDOW = 31
OVERSAMPLING = 8
FALSE_PEAK_RATE = 0.002
MIN_ZONE_GAIN = 20.0
"""On the scale of a chi-square statistic."""
SATURDAY = 2
"""Days from 1970-01-01, a Thursday."""


@dataclass(frozen=True)
class Seasons:
    """The deterministic regressors: a constant, a trend, Fourier pairs and weekend terms."""

    scale: TimeScale
    periods: tuple[float, ...]
    """In steps, ascending."""
    time_range: tuple[float, float]
    """The first and last step of the training data, beyond which the trend is not extrapolated."""
    zone: str | None = None
    """The zone whose daylight saving time shifts the seasons."""

    @property
    def steps_per_day(self) -> float:
        """0 unless the steps divide whole days of a calendar."""
        steps_per_day = SECONDS_PER_DAY / self.scale.step
        return (
            steps_per_day if self.scale.is_date and self.scale.open_mask is None and steps_per_day >= 2 else 0
        )

    @property
    def has_weekends(self) -> bool:
        return 0 < 14 * self.steps_per_day <= self.time_range[1] - self.time_range[0]

    def compute_clock_steps(self, steps: Vector) -> Vector:
        if self.zone is None:
            return steps
        return steps + is_summer_time(steps * self.scale.step, self.zone) * (
            SECONDS_PER_HOUR / self.scale.step
        )

    def _is_weekend(self, clock_steps: Vector) -> Mask:
        return (clock_steps // self.steps_per_day - SATURDAY) % 7 < 2

    def build_regressors(self, steps: Vector) -> NDArray[np.float32]:
        """Return regressors of shape (regressors, steps) and of about unit variance."""
        start, end = self.time_range
        trend = 3.5 * ((steps.clip(start, end) - start) / max(end - start, 1) - 0.5)
        regressors, steps = (
            [np.ones(len(steps), np.float32), trend.astype(np.float32)],
            self.compute_clock_steps(steps),
        )
        for period in self.periods:
            regressors += _build_fourier_terms(steps, period, MAX_HARMONICS)
        if self.has_weekends:
            is_weekend, daily_terms = (
                self._is_weekend(steps),
                _build_fourier_terms(steps, self.steps_per_day, 2),
            )
            regressors += [term * is_weekend for term in (regressors[0], *daily_terms)]
        return np.array(regressors)

    def list_slot_layouts(self, grid: SeriesGrid) -> list[SlotLayout]:
        """Return the layouts that have several cycles of data, and more than Fourier terms can express."""
        periods = [round(period) for period in self.periods if abs(period - round(period)) < 1e-6]
        shapes = [(period, False) for period in periods if MIN_SLOT_CYCLES * period <= grid.typical_length]
        if self.has_weekends and self.steps_per_day in periods:
            shapes.append((round(self.steps_per_day), True))
        layouts = [SlotLayout(*shape) for shape in shapes if shape[0] > 2 * MAX_HARMONICS or shape[1]]
        if grid.series[0] != grid.series[-1]:
            layouts += [SlotLayout(*shape, int(grid.series[-1]) + 1) for shape in shapes]
        return layouts

    def encode_slots(self, layout: SlotLayout, steps: Vector, series: Index) -> Index:
        steps = self.compute_clock_steps(steps)
        groups = np.minimum(series, layout.series_count)
        if layout.has_weekends:
            groups = 2 * groups + self._is_weekend(steps)
        return groups * layout.period + (np.rint(steps - self.time_range[0]) % layout.period).astype(np.intp)

    def encode_phases(self, steps: Vector) -> Index | None:
        """Divide the shortest cycle, of the calendar if there is one, into parts. Weekends have their own."""
        if not self.periods:
            return None
        steps = self.compute_clock_steps(steps)
        period = min(self.periods, key=lambda period: (period not in self.scale.calendar_periods, period))
        count = min(round(period), MAX_PHASE_COUNT)
        phases = (np.rint((steps - self.time_range[0]) * (count / period)) % count).astype(np.intp)
        return phases + count * self._is_weekend(steps) if self.has_weekends else phases

    def select_zone(self, values: Matrix, steps: Vector) -> Seasons:
        """Return these seasons in the daylight saving time, if any, in which the daily pattern is sharpest.

        `values` are in time order, with NaN in missing cells.
        """
        if self.steps_per_day < 24 or self.steps_per_day not in self.periods:
            return self
        changes = np.diff(values, axis=0)
        is_observed, changes = ~np.isnan(changes), np.nan_to_num(changes)
        weights = is_observed.sum(axis=0) / ((changes**2).sum(axis=0) + 1e-300)

        def compute_explained_squares(seasons: Seasons) -> float:
            """The variation of the changes between the hours of the day, in units of their variance."""
            clock_steps = seasons.compute_clock_steps(steps[1:])
            hours = (clock_steps * (24 / self.steps_per_day) % 24).astype(np.intp)
            sums, counts = (sum_by_cluster(part, hours, 24) for part in (changes, is_observed.astype(float)))
            return float((sums**2 / np.maximum(counts, 1)).sum(axis=0) @ weights)

        candidates = [self, *(replace(self, zone=zone) for zone in SEASON_ZONES)]
        scores = np.array(list(map(compute_explained_squares, candidates)))
        scores[0] += MIN_ZONE_GAIN
        return candidates[int(scores.argmax())]


def _build_fourier_terms(steps: Vector, period: float, max_harmonics: int) -> list[NDArray[np.float32]]:
    angles = (steps % period * (2 * np.pi / period)).astype(np.float32)
    harmonics = range(1, min(max_harmonics, int(period / 2 + 0.01)) + 1)
    # Higher harmonics get smaller amplitudes, so that one ridge penalty shrinks them more.
    return [
        np.float32(1.4 / harmonic) * wave(harmonic * angles)
        for harmonic in harmonics
        for wave in (np.cos, np.sin)
    ]


def find_periods(values: Matrix, grid: SeriesGrid, scale: TimeScale) -> tuple[float, ...]:
    """Return the calendar periods that the series span, and other significant periods of `values`."""
    max_period = grid.typical_length / MIN_CYCLE_COUNT
    periods = [period for period in scale.calendar_periods if 1.99 <= period <= max_period]
    longest_end = int(grid.history.argmax()) + 1
    length = min(int(grid.history.max()) + 1, MAX_SPECTRUM_LENGTH)
    sample = values[longest_end - length : longest_end, :MAX_SPECTRUM_COLUMNS]
    detected_count = 0
    for period in _find_spectral_peaks(sample, max_period):
        if detected_count < MAX_DETECTED_PERIODS and not _is_harmonic(period, periods, length):
            periods.append(period)
            detected_count += 1
    return tuple(sorted(periods))


def _find_spectral_peaks(values: Matrix, max_period: float) -> list[float]:
    """Return the periods, longest first, at which the periodogram far exceeds its running median."""
    length, column_count = len(values) - 1, values.shape[1]
    if length < BACKGROUND_WINDOW or not column_count:
        return []
    # Prewhitening flattens the spectrum, so that a trend does not leak into other frequencies.
    slopes = (values[1:] * values[:-1]).sum(axis=0) / np.maximum((values**2).sum(axis=0), 1e-12)
    innovations = values[1:] - slopes * values[:-1]
    innovations -= innovations.mean(axis=0)
    power = np.abs(np.fft.rfft(innovations, axis=0)) ** 2
    padded = np.pad(power, ((BACKGROUND_WINDOW // 2,) * 2, (0, 0)), mode="reflect")
    stride = 1 + min(len(power) // 500, BACKGROUND_WINDOW // 4)
    windows = np.lib.stride_tricks.sliding_window_view(padded, BACKGROUND_WINDOW, 0)[::stride]
    medians = np.sort(windows)[..., BACKGROUND_WINDOW // 2]
    background = medians.take((np.arange(len(power)) + stride // 2) // stride, axis=0, mode="clip")
    ratios = power * np.log(2) / (background + 1e-9)
    # Without a period the ratios are exponential; the factor allows for the noise of the median.
    threshold = 1.25 * np.log(power.size / FALSE_PEAK_RATE)
    peak_ratios = np.append(ratios.max(axis=1), 0)
    is_peak = (peak_ratios > threshold) & (peak_ratios >= np.roll(peak_ratios, 1))
    is_peak &= peak_ratios >= np.roll(peak_ratios, -1)
    periods, fine_spectra = [], {}
    fine_length = OVERSAMPLING << (length - 1).bit_length()
    for frequency in np.flatnonzero(is_peak[1:])[: 4 * MAX_HARMONICS] + 1:
        if (column := ratios[frequency].argmax()) not in fine_spectra:
            fine_spectra[column] = np.abs(np.fft.rfft(innovations[:, column], fine_length))
        low, high = (round((frequency + offset) * fine_length / length) for offset in (-0.75, 0.75))
        period = float(fine_length / (low + fine_spectra[column][low:high].argmax()))
        is_whole = abs(1 / period - 1 / max(round(period), 1)) < 0.25 / length
        periods.append(float(round(period)) if is_whole else period)
    return [period for period in periods if 2 <= period <= max_period]


def _is_harmonic(period: float, periods: list[float], length: int) -> bool:
    """Whether `period` is, within the spectral resolution, a whole fraction of one of `periods`."""
    return any(
        abs(1 / period - max(round(other / period), 1) / other) < 1.5 / length
        and other < max(3 * MAX_HARMONICS * period, length / 10)
        for other in periods
    )
