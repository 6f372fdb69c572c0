"""Seasonal patterns of any shape, as a random effect of each slot of a cycle, such as Monday 08:00."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix
from imputers.numerics.multilevel.cluster_sums import estimate_variance_ratio

MIN_SLOT_CYCLES = 4
MIN_SLOT_GAIN = 0.02
"""The fraction of the residual variance that slots must explain in held-out values."""
MIN_SLOT_Z_SCORE = 3.0


@dataclass(frozen=True)
class SlotLayout:
    period: int
    has_weekends: bool = False
    """Whether the period is a day, with separate slots for the weekend."""
    series_count: int = 0
    """The number of series that have slots of their own; 0 if all share them."""

    @property
    def slot_count(self) -> int:
        """The slots after those of the training series serve unknown series."""
        return self.period * (1 + self.has_weekends) * (self.series_count + 1)


def select_slot_layout(
    lags: Matrix, calendar: NDArray[np.float32], slot_codes: Mapping[SlotLayout, Index]
) -> SlotLayout | None:
    """Return the layout whose shrunk slot means best predict the residuals of a short autoregression.

    `lags` holds a column's value at each sampled position, and then its preceding values.
    """
    is_complete = ~np.isnan(lags).any(axis=0)
    y, features = lags[0, is_complete], np.vstack([calendar, lags[1:]])[:, is_complete]
    if len(y) < 2 * len(features):
        return None
    ridge = 1e-6 * len(y) * np.eye(len(features))
    residuals = y - np.linalg.solve(features @ features.T + ridge, features @ y) @ features
    best_layout, best_gain, total = None, MIN_SLOT_GAIN, residuals @ residuals + 1e-300
    for layout, all_codes in slot_codes.items():
        codes = all_codes[is_complete]
        sums, counts = np.bincount(codes, residuals), np.bincount(codes)
        ratio = estimate_variance_ratio(sums, counts.astype(float), total)
        errors = residuals - (sums[codes] - residuals) / (counts[codes] - 1 + 1 / ratio)
        gain = 1 - errors @ errors / total
        z_score = ratio * len(codes) / np.sqrt(2 * np.count_nonzero(counts))
        if gain > best_gain and z_score > MIN_SLOT_Z_SCORE:
            best_layout, best_gain = layout, gain
    return best_layout
