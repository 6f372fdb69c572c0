"""The Kaplan-Meier estimator. Kaplan & Meier (1958), JASA 53(282), 457-481."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.arrays import Matrix, Vector


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """One group's weighted counts at each of its distinct durations."""

    times: Vector
    at_risk: Vector
    event_counts: Vector

    @classmethod
    def from_outcome(cls, durations: Vector, events: Vector, weights: Vector) -> Self:
        times, codes = np.unique(durations, return_inverse=True)
        at_risk = np.bincount(codes, weights)[::-1].cumsum()[::-1]
        return cls(times, at_risk, np.bincount(codes, weights * events))

    def _accumulate_increments(self, increments: Vector, times: Vector) -> Vector:
        return np.append(0, increments.cumsum())[self.times.searchsorted(times, "right")]

    def _divide_by_survivors(self, values: Vector) -> Vector:
        survivors = self.at_risk - self.event_counts
        return np.divide(values, survivors, out=np.zeros_like(survivors), where=survivors > 0)

    def get_survival(self, times: Vector) -> Vector:
        survival = np.maximum(1 - self.event_counts / self.at_risk, 0).cumprod()
        return np.append(1, survival)[self.times.searchsorted(times, "right")]

    def get_at_risk(self, times: Vector) -> Vector:
        return np.append(self.at_risk, 0)[self.times.searchsorted(times)]

    def get_event_counts(self, times: Vector) -> Vector:
        indices = np.minimum(self.times.searchsorted(times), len(self.times) - 1)
        return np.where(self.times[indices] == times, self.event_counts[indices], 0)

    def compute_greenwood_variance(self, times: Vector) -> Vector:
        increments = self._divide_by_survivors(self.event_counts / self.at_risk)
        return self.get_survival(times) ** 2 * self._accumulate_increments(increments, times)

    def compute_influence(self, durations: Vector, events: Vector, weights: Vector, times: Vector) -> Matrix:
        """Return the effect of each of the curve's rows on the survival at `times`: (rows, times)."""
        increments = self._divide_by_survivors(self.event_counts / self.at_risk)
        exposures = np.minimum.outer(
            self._accumulate_increments(increments, durations), self._accumulate_increments(increments, times)
        )
        jumps = (
            events * self._divide_by_survivors(np.ones(len(self.times)))[self.times.searchsorted(durations)]
        )
        exposures -= jumps[:, None] * (durations[:, None] <= times)
        return weights[:, None] * exposures * self.get_survival(times)
