"""Densities and level proportions of weighted samples, on an axis that several samples share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from imputers.arrays import Vector
from imputers.formatting import format_count
from imputers.numerics.sampling import sample_indices
from imputers.schema import Schema

MAX_SAMPLE_SIZE = 10_000
MAX_LEVELS = 15
GRID_SIZE = 160


@dataclass(frozen=True)
class WeightedSample:
    """Values with no NaN, each weighted by the number of cells that it represents."""

    values: Vector
    weights: Vector

    @classmethod
    def from_values(cls, values: Vector, weights: Vector | float = 1.0) -> Self:
        observed_mask = ~np.isnan(values)
        return cls(values[observed_mask], np.broadcast_to(weights, values.shape)[observed_mask])

    @classmethod
    def from_column(cls, values: Vector) -> Self:
        """Sample about `MAX_SAMPLE_SIZE` of a column's observed values."""
        observed_count = len(values) - int(np.count_nonzero(np.isnan(values)))
        sample = values[sample_indices(len(values), len(values) * MAX_SAMPLE_SIZE // max(observed_count, 1))]
        sample = sample[~np.isnan(sample)]
        return cls.from_values(sample, observed_count / max(len(sample), 1))

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: WeightedSample) -> WeightedSample:
        return WeightedSample(np.append(self.values, other.values), np.append(self.weights, other.weights))


@dataclass(frozen=True)
class DensityCurve:
    densities: Vector
    """The density at each point of the axis, or each level's proportion."""
    cumulative: Vector
    cell_count: float
    """How many cells of one dataset the curve represents."""


@dataclass(frozen=True)
class DiscreteAxis:
    """Levels or distinct values. If the rare ones are merged, `labels` has one more entry than `points`."""

    points: Vector
    labels: tuple[str, ...]

    @classmethod
    def from_levels(
        cls, schemas: list[Schema], column: int, samples: list[WeightedSample], min_cell_count: int
    ) -> Self:
        """The first of `schemas` and of `samples` describes the observed values."""
        # Each method may add a level for missing values, and those levels have the same code.
        level_count = max(len(schema.levels[column]) for schema in schemas)
        proportions = sum(
            np.bincount(sample.values.astype(np.intp), sample.weights, level_count) / sample.weights.sum()
            for sample in samples
        )
        codes = np.sort(np.argsort(-np.asarray(proportions), kind="stable")[:MAX_LEVELS])
        observed_counts = np.bincount(samples[0].values.astype(np.intp), minlength=level_count)
        is_added = codes >= len(schemas[0].levels[column])
        codes = codes[(observed_counts[codes] >= min_cell_count) | is_added]

        def format_code(code: int) -> str:
            return " / ".join(
                dict.fromkeys(
                    schema.describe_value(column, code)
                    for schema in schemas
                    if code < len(schema.levels[column])
                )
            )

        return cls(
            codes.astype(float), (*map(format_code, codes), *_label_remainder(level_count - len(codes)))
        )

    @classmethod
    def from_values(cls, distinct_values: Vector, observed: WeightedSample, min_cell_count: int) -> Self:
        observed_counts = (observed.values[:, None] == distinct_values).sum(axis=0)
        points = distinct_values[observed_counts >= min_cell_count]
        labels = (f"{value:.6g}" for value in points)
        return cls(points, (*labels, *_label_remainder(len(distinct_values) - len(points))))

    def estimate_density(self, sample: WeightedSample) -> DensityCurve:
        # A value that is not among the points has index -1, which wraps to the merged label.
        indices = pd.Index(self.points).get_indexer(sample.values) % len(self.labels)
        proportions = np.bincount(indices, sample.weights, len(self.labels)) / sample.weights.sum()
        return DensityCurve(proportions, np.cumsum(proportions), float(sample.weights.sum()))


class ContinuousAxis:
    """A grid for Gaussian kernel densities, all with Silverman's bandwidth for the observed values."""

    labels: tuple[str, ...] = ()

    def __init__(self, observed: WeightedSample, samples: list[WeightedSample], min_cell_count: int) -> None:
        low, high = _get_axis_range(observed, samples, min_cell_count)
        self._edges = np.linspace(low, high, GRID_SIZE + 1)
        self._bin_width = (high - low) / GRID_SIZE
        self.points = (self._edges[1:] + self._edges[:-1]) / 2

        sd, interquartile_range = observed.values.std(), np.ptp(np.quantile(observed.values, [0.25, 0.75]))
        bandwidth = 0.9 * (min(sd, interquartile_range / 1.34) or sd) * min(len(observed), 5000) ** -0.2
        if (observed.values % 1 == 0).all():
            bandwidth = max(bandwidth, 0.6)
        bandwidth_in_bins = np.clip(bandwidth / self._bin_width, 1, GRID_SIZE / 8)
        kernel = np.exp(-0.5 * (np.arange(-GRID_SIZE // 2, GRID_SIZE // 2 + 1) / bandwidth_in_bins) ** 2)
        self._kernel = kernel / kernel.sum()

    def estimate_density(self, sample: WeightedSample) -> DensityCurve:
        total_weight = sample.weights.sum()
        bin_masses = np.histogram(sample.values, self._edges, weights=sample.weights)[0] / total_weight
        smoothed_masses = bin_masses
        # A constant imputed value must appear as a spike, and not as a distribution.
        if np.ptp(sample.values):
            # Reflect at the ends, so that no density falls outside the range.
            padded_masses = np.pad(bin_masses, GRID_SIZE // 2, mode="symmetric")
            smoothed_masses = np.convolve(padded_masses, self._kernel, mode="valid")
        mass_below = sample.weights[sample.values < self._edges[0]].sum() / total_weight
        return DensityCurve(
            smoothed_masses / self._bin_width, mass_below + np.cumsum(bin_masses), float(total_weight)
        )


def _get_axis_range(
    observed: WeightedSample, samples: list[WeightedSample], min_cell_count: int
) -> tuple[float, float]:
    # A few extreme outliers would compress all other values into one bin.
    quantiles = np.array([np.quantile(sample.values, [0.002, 0.998], method="nearest") for sample in samples])
    low, high = quantiles.min(), quantiles.max()
    if min_cell_count:
        low, high = np.sort(observed.values).take(
            [min_cell_count - 1, len(observed) - min_cell_count], mode="clip"
        )
    if low >= high:
        return min(sample.values.min() for sample in samples), max(sample.values.max() for sample in samples)
    return low, high


def _label_remainder(merged_count: int) -> list[str]:
    return [f"({format_count(merged_count, 'other')})"] if merged_count else []
