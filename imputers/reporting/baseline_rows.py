"""The rows of Table 1: the summary of one variable in each group, as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from imputers.arrays import Index, Mask, Vector
from imputers.models.result_text import format_rounded
from imputers.reporting.disclosure_control import select_suppressed_cells, select_suppressed_parts

SUPPRESSED_CELL = "—"
LEVEL_INDENT = "\N{EM SPACE}"


@dataclass(frozen=True, eq=False)
class Sample:
    """The values of one variable in one group, without the missing ones."""

    values: Vector
    weights: Vector
    dataset_count: int = 1
    """The number of imputed datasets that are stacked in `values`."""

    @property
    def size(self) -> float:
        return len(self.values) / self.dataset_count

    def compute_moments(self) -> tuple[float, float]:
        """Return the mean and the variance."""
        if self.size < 2:
            return float(self.values.mean()) if self.size else np.nan, np.nan
        mean = float(np.average(self.values, weights=self.weights))
        variance = float(np.average((self.values - mean) ** 2, weights=self.weights))
        return mean, variance * self.size / (self.size - 1)

    def compute_quartiles(self) -> Vector:
        probabilities = [0.25, 0.5, 0.75]
        if np.ptp(self.weights):
            return np.quantile(self.values, probabilities, weights=self.weights, method="inverted_cdf")
        return np.quantile(self.values, probabilities)


@dataclass(frozen=True, eq=False)
class Variable:
    """How a column is summarised."""

    name: str
    levels: Vector | None = None
    """The ascending values of a column that is counted; None for a measurement."""
    level_labels: Sequence[str] = ()
    is_indicator: bool = False
    """Whether only the higher of two levels has a row."""
    uses_median: bool = False

    def format_rows(self, samples: Sequence[Sample], *, has_total: bool, suppress: bool) -> list[list[str]]:
        """Return rows of a label, a cell for each sample, and the standardised difference.

        With `has_total`, the first sample is the union of the others.
        """
        if self.levels is None:
            counts = np.array([[sample.size for sample in samples]])
            is_suppressed = _select_suppressed(counts, has_total) & suppress
            rows, difference = (
                self._format_measurement(samples, is_suppressed[0]),
                _compute_mean_difference(samples[has_total:]),
            )
        else:
            codes = [self.levels.searchsorted(sample.values) for sample in samples]
            rows, is_suppressed, difference = self._format_levels(samples, codes, has_total, suppress)
        # The difference would be one more equation for the suppressed cells.
        is_shown = np.isfinite(difference) and not is_suppressed.any()
        return [[*rows[0], f"{difference:.2f}" if is_shown else ""], *([*row, ""] for row in rows[1:])]

    def _format_measurement(self, samples: Sequence[Sample], is_suppressed: Mask) -> list[list[str]]:
        precision = np.sqrt(samples[0].compute_moments()[1]) / 10

        def format_sample(sample: Sample) -> str:
            if not sample.size:
                return ""
            if self.uses_median:
                low, median, high = (format_rounded(value, precision) for value in sample.compute_quartiles())
                return f"{median} ({low} to {high})"
            mean, variance = sample.compute_moments()
            sd_text = format_rounded(np.sqrt(variance), precision)
            return format_rounded(mean, precision) + (f" ({sd_text})" if sd_text else "")

        label = f"{self.name}, {'median (IQR)' if self.uses_median else 'mean (SD)'}"
        return [
            [label, *np.where(is_suppressed, SUPPRESSED_CELL, list(map(format_sample, samples))).tolist()]
        ]

    def _format_levels(
        self, samples: Sequence[Sample], codes: Sequence[Index], has_total: bool, suppress: bool
    ) -> tuple[list[list[str]], Mask, float]:
        labels = list(self.level_labels)
        pairs = list(zip(samples, codes, strict=True))
        counts = np.column_stack(
            [np.bincount(code, minlength=len(labels)) / sample.dataset_count for sample, code in pairs]
        )
        totals = np.column_stack([np.bincount(code, sample.weights, len(labels)) for sample, code in pairs])
        shares = totals / np.where(totals.any(axis=0), totals.sum(axis=0), np.nan)
        is_merged = select_suppressed_parts(counts[:, 0] if has_total else counts) & suppress
        if is_merged.all():
            row = [f"{self.name}, n (%)", *[SUPPRESSED_CELL] * len(samples)]
            return [row], is_merged, np.nan
        if is_merged.any():
            labels = [*np.array(labels)[~is_merged].tolist(), "Other levels"]
            counts, shares = (
                np.vstack([array[~is_merged], array[is_merged].sum(axis=0)]) for array in (counts, shares)
            )
        is_suppressed = _select_suppressed(counts, has_total) & suppress
        cells = np.vectorize(format_count_cell)(counts, shares)
        cell_rows = np.where(is_suppressed, SUPPRESSED_CELL, cells).tolist()
        if self.is_indicator:
            rows = [[f"{self.name} = {labels[-1]}, n (%)", *cell_rows[-1]]]
        else:
            rows = [[f"{self.name}, n (%)", *[""] * len(samples)]]
            rows += [[LEVEL_INDENT + label, *row] for label, row in zip(labels, cell_rows, strict=True)]
        return rows, is_suppressed, _compute_share_difference(list(shares.T[has_total:]))


def format_count_cell(count: float, share: float) -> str:
    return "" if np.isnan(share) else f"{count:,.0f} ({100 * share:.1f})"


def _select_suppressed(counts: np.ndarray, has_total: bool) -> Mask:
    """Select the cells to suppress in `counts`, of shape (levels, samples)."""
    mask = np.column_stack([select_suppressed_parts(sample_counts) for sample_counts in counts.T])
    if has_total and counts.shape[1] > 1:
        mask[:, 1:] = select_suppressed_cells(counts[:, 1:], mask[:, 0], np.zeros(counts.shape[1] - 1, bool))
    return mask


def _compute_mean_difference(samples: Sequence[Sample]) -> float:
    """Return the absolute standardised mean difference, averaged over all pairs of samples."""
    moments = [sample.compute_moments() for sample in samples]
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = [
            abs(mean - other_mean) / np.sqrt((variance + other_variance) / 2)
            for (mean, variance), (other_mean, other_variance) in combinations(moments, 2)
        ]
    return float(np.mean(differences)) if differences else np.nan


def _compute_share_difference(all_shares: Sequence[Vector]) -> float:
    """Return the Mahalanobis distance of Yang & Dalton (2012), averaged over all pairs of samples."""
    distances = []
    for shares, other_shares in combinations(all_shares, 2):
        covariance = sum(np.diag(vector) - np.outer(vector, vector) for vector in (shares, other_shares)) / 2
        if np.isnan(covariance).any():
            return np.nan
        difference = shares - other_shares
        # With no level in common, the distance is infinite.
        squared_distance = (
            difference @ np.linalg.pinv(covariance, 1e-12, True) @ difference
            if shares @ other_shares
            else np.inf
        )
        distances.append(np.sqrt(squared_distance))
    return float(np.mean(distances)) if distances else np.nan
