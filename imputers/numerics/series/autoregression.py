"""One equation of the vector autoregression: its lags, and their Bayesian ridge fit.

Each coefficient's penalty is estimated by evidence maximisation, shrunk towards that of its group: MacKay
(1992), "Bayesian interpolation", Neural Computation 4(3), 415-447.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.multilevel.cluster_sums import sum_by_cluster
from imputers.numerics.series.slots import SlotLayout

MAX_SHORT_LAG = 6
LONG_LAG_RANGES = ((7, 9), (10, 14), (15, 22), (23, 36))
MAX_CROSS_LAG = 2
MAX_RELATED_COLUMNS = 12
MAX_SEASONAL_CYCLES = 3
MAX_SEASONAL_WIDTH = 6
MIN_SEASONAL_Z_SCORE = 2.5
MAX_FIT_ROWS = 12_000
CHUNK_ROWS = 8192
PENALTY_UPDATE_COUNT = 3
GROUP_PRIOR_WEIGHT = 20.0


class _Group(IntEnum):
    """Coefficients that share a prior for their penalties."""

    RECENT = auto()
    SHORT = auto()
    LONG = auto()
    SEASONAL = auto()
    CROSS_RECENT = auto()
    CROSS_SHORT = auto()
    EXOGENOUS = auto()
    CONSTANT = auto()


class LagRange(NamedTuple):
    """A feature: the mean of a column over lags `min_lag` to `max_lag`."""

    max_lag: int
    min_lag: int
    column: int
    group: _Group


@dataclass(frozen=True, eq=False)
class Regressors:
    """What the features of all equations are read from."""

    values: Matrix
    """The completed series, of shape (positions, columns)."""
    exogenous: NDArray[np.float32]
    """Of shape (regressors, positions); the first is the constant."""
    history: Index
    slot_codes: Mapping[SlotLayout, Index]
    phases: Index | None
    """The part of the shortest cycle that each position is in."""

    @cached_property
    def cumulative_sums(self) -> Matrix:
        return np.pad(self.values.T, ((0, 0), (1, 0))).cumsum(axis=1)


@dataclass(frozen=True, eq=False)
class EquationFit:
    """One model per tier. A position's tier has the lags that its series' history reaches."""

    coefficients: Matrix
    """Of shape (exogenous regressors + lag ranges, tiers)."""
    variances: Vector
    penalties: Vector
    slot_effects: Matrix
    """Of shape (slots, tiers)."""
    slot_penalty: float
    z_scores: Vector
    """The posterior mean over the posterior SD of each coefficient of the last tier."""


@dataclass(frozen=True, eq=False)
class Equation:
    column: int
    lag_ranges: tuple[LagRange, ...]
    """By ascending `max_lag`, so that the tiers are nested."""
    slot_layout: SlotLayout | None = None

    @cached_property
    def tier_lags(self) -> Index:
        return np.unique([0, *(lag_range.max_lag for lag_range in self.lag_ranges)])

    def prune_seasonal_lags(self, fit: EquationFit) -> Equation:
        """Drop the lags around each cycle that has no significant one. They dominate a long series' cost."""
        lags = np.array([lag_range.max_lag for lag_range in self.lag_ranges])
        is_seasonal = np.array([lag_range.group == _Group.SEASONAL for lag_range in self.lag_ranges])
        is_significant = np.abs(fit.z_scores[-len(lags) :]) > MIN_SEASONAL_Z_SCORE
        widths = lags - [lag_range.min_lag for lag_range in self.lag_ranges] + 1
        is_near = np.abs(lags[:, None] - lags[is_seasonal & is_significant]) <= 3 * widths[:, None]
        return replace(self, lag_ranges=tuple(compress(self.lag_ranges, ~is_seasonal | is_near.any(axis=1))))

    def get_tiers(self, history: Index) -> Index:
        return self.tier_lags.searchsorted(history, "right") - 1

    @cached_property
    def terms(self) -> tuple[Index, Matrix]:
        """The distinct (column, lag) pairs, the target first, and their weight in each lag range."""
        indices = {(self.column, 0): 0}
        for max_lag, min_lag, column, _ in self.lag_ranges:
            for lag in range(min_lag, max_lag + 1):
                indices.setdefault((column, lag), len(indices))
        weights = np.zeros((len(self.lag_ranges), len(indices)))
        for row, (max_lag, min_lag, column, _) in zip(weights, self.lag_ranges, strict=True):
            row[[indices[column, lag] for lag in range(min_lag, max_lag + 1)]] = 1 / (max_lag - min_lag + 1)
        return np.array(list(indices)), weights

    def compute_term_derivatives(self, fit: EquationFit) -> Matrix:
        """Return the derivative of the residual by each term, of shape (tiers, terms)."""
        derivatives = -fit.coefficients[len(fit.coefficients) - len(self.lag_ranges) :].T @ self.terms[1]
        derivatives[:, 0] = 1
        return derivatives

    def build_features(self, regressors: Regressors, positions: Index) -> Matrix:
        """Return (features, positions). A lag beyond a position's history holds an arbitrary finite value."""
        offset = len(regressors.exogenous)
        features = np.empty((offset + len(self.lag_ranges), len(positions)))
        features[:offset] = regressors.exogenous.take(positions, axis=1)
        for feature, (max_lag, min_lag, column, _) in zip(features[offset:], self.lag_ranges, strict=True):
            if min_lag == max_lag:
                regressors.values[:, column].take(positions - max_lag, out=feature, mode="clip")
            else:
                sums = regressors.cumulative_sums[column]
                sums.take(positions - (min_lag - 1), out=feature, mode="clip")
                feature -= sums.take(positions - max_lag, mode="clip")
                feature /= max_lag - min_lag + 1
        return features

    def compute_residuals(self, regressors: Regressors, fit: EquationFit) -> Vector:
        offset, count = len(regressors.exogenous), len(regressors.history)
        coefficients = fit.coefficients[:, -1]
        predictions = (coefficients[:offset].astype(np.float32) @ regressors.exogenous).astype(float)
        for coefficient, (max_lag, min_lag, column, _) in zip(
            coefficients[offset:], self.lag_ranges, strict=True
        ):
            if max_lag >= count:
                break
            if min_lag == max_lag:
                predictions[max_lag:] += coefficient * regressors.values[: count - max_lag, column]
            else:
                sums, width = regressors.cumulative_sums[column], max_lag - min_lag + 1
                predictions[max_lag:] += (
                    coefficient / width * (sums[width : count - min_lag + 1] - sums[: count - max_lag])
                )
        early_positions = np.flatnonzero(regressors.history < self.tier_lags[-1])
        for chunk in make_chunks(len(early_positions), CHUNK_ROWS):
            positions = early_positions[chunk]
            tier_coefficients = fit.coefficients[:, self.get_tiers(regressors.history[positions])]
            predictions[positions] = (tier_coefficients * self.build_features(regressors, positions)).sum(
                axis=0
            )
        if self.slot_layout:
            tiers = self.get_tiers(regressors.history)
            predictions += fit.slot_effects[regressors.slot_codes[self.slot_layout], tiers]
        return regressors.values[:, self.column] - predictions

    def fit(
        self, regressors: Regressors, observed: Index, previous: EquationFit | None, rng: Rng | None
    ) -> EquationFit:
        """Fit to the `observed` positions. With `rng`, draw the parameters from their posterior."""
        positions = observed[regressors.history[observed] >= self.tier_lags[-1]]
        positions = sample_positions(positions, MAX_FIT_ROWS) if len(positions) else observed
        features, y = self.build_features(regressors, positions), regressors.values[positions, self.column]
        raw_gram, raw_projections, row_count = features @ features.T, features @ y, max(len(y), 1)
        slots = _SlotSums.from_rows(self.slot_layout, regressors, positions, features, y)
        offset = len(regressors.exogenous)
        groups = np.array(
            [_Group.CONSTANT, *[_Group.EXOGENOUS] * (offset - 1), *(lags.group for lags in self.lag_ranges)]
        )
        penalties = previous.penalties if previous else np.full(len(features), 0.01)
        next_slot_penalty = previous.slot_penalty if previous else 1.0
        for _ in range(PENALTY_UPDATE_COUNT):
            # The slot effects are integrated out, as in a model with random intercepts.
            slot_weights = 1 / (slots.counts + next_slot_penalty)
            weighted_sums = slots.feature_sums.T * slot_weights
            gram = raw_gram - weighted_sums @ slots.feature_sums
            projections = raw_projections - weighted_sums @ slots.outcome_sums
            covariance = np.linalg.inv(gram + np.diag(penalties))
            coefficients = covariance @ projections
            effective_counts = np.clip(1 - penalties * np.diag(covariance), 1e-9, 1)
            slot_means = slot_weights * (slots.outcome_sums - slots.feature_sums @ coefficients)
            slot_df = slots.counts @ slot_weights
            df = max(row_count - effective_counts.sum() - slot_df, 3)
            residuals = y - coefficients @ features - slot_means[slots.codes]
            # The added 1 / row_count keeps the variance of a tiny or exactly fitted series away from 0.
            variance = (residuals @ residuals + 1 / row_count) / df
            next_slot_penalty = float(
                np.clip(variance * slot_df / (slot_means @ slot_means + 1e-15), 0.01, 1e9)
            )
            group_variances = np.bincount(groups, coefficients**2)[groups]
            group_variances /= np.bincount(groups, effective_counts)[groups]
            prior_variances = (coefficients**2 + GROUP_PRIOR_WEIGHT * group_variances) / (
                effective_counts + GROUP_PRIOR_WEIGHT
            )
            penalties = np.clip(variance / (prior_variances + 1e-15), 1e-4, 1e6 * row_count)
            penalties[0] = 1e-4

        # The leading blocks of one Cholesky factor give the fits of all the nested tiers.
        inverse_root = np.linalg.inv(np.linalg.cholesky(gram + np.diag(penalties)))
        effects = inverse_root @ projections
        max_lags = [lag_range.max_lag for lag_range in self.lag_ranges]
        is_in_tier = np.arange(len(gram))[:, None] < offset + np.searchsorted(
            max_lags, self.tier_lags, "right"
        )
        omitted_variances = effects**2 @ ~is_in_tier / row_count
        z_scores = effects @ inverse_root / np.sqrt(variance * (inverse_root**2).sum(axis=0))
        if rng:
            variance *= df / rng.chisquare(df)
            effects = effects + np.sqrt(variance) * rng.standard_normal(len(effects))
        coefficients = inverse_root.T @ (effects[:, None] * is_in_tier)
        slot_effects = slot_weights[:, None] * (
            slots.outcome_sums[:, None] - slots.feature_sums @ coefficients
        )
        if rng and self.slot_layout:
            slot_effects += (np.sqrt(variance * slot_weights) * rng.standard_normal(len(slot_weights)))[
                :, None
            ]
        return EquationFit(
            coefficients, variance + omitted_variances, penalties, slot_effects, next_slot_penalty, z_scores
        )


class _SlotSums(NamedTuple):
    codes: Index | int
    counts: Index
    feature_sums: Matrix
    outcome_sums: Vector

    @classmethod
    def from_rows(
        cls, layout: SlotLayout | None, regressors: Regressors, positions: Index, features: Matrix, y: Vector
    ) -> _SlotSums:
        """An equation without a layout gets one empty slot."""
        if layout is None:
            return cls(0, np.zeros(1, np.intp), np.zeros((1, len(features))), np.zeros(1))
        codes, size = regressors.slot_codes[layout][positions], layout.slot_count
        feature_sums = sum_by_cluster(features.T, codes, size)
        return cls(codes, np.bincount(codes, minlength=size), feature_sums, np.bincount(codes, y, size))


def sample_positions(positions: Index, max_count: int) -> Index:
    """Sample evenly, but with a golden-ratio jitter, since a fixed stride can be in phase with a season."""
    if len(positions) <= max_count:
        return positions
    ranks = np.arange(max_count)
    return positions[((ranks + ranks * (5**0.5 - 1) / 2 % 1) * (len(positions) / max_count)).astype(np.intp)]


def specify_equations(
    values: Matrix, periods: tuple[float, ...], series_length: int, slot_layouts: list[SlotLayout | None]
) -> tuple[Equation, ...]:
    """Choose each column's lags. Only earlier columns enter at lag 0, which gives a joint density."""
    short_lag = min(MAX_SHORT_LAG, series_length // 30 + 1)
    own_ranges = [(lag, lag, _Group.RECENT if lag < 3 else _Group.SHORT) for lag in range(1, short_lag + 1)]
    own_ranges += [(last, first, _Group.LONG) for first, last in LONG_LAG_RANGES if 20 * last < series_length]
    for period in periods:
        width = int(np.clip(period // 24, 1, MAX_SEASONAL_WIDTH))
        for cycle in range(1, MAX_SEASONAL_CYCLES + 1):
            firsts = round(cycle * period) - width // 2 + width * np.arange(-1, 3)
            if 4 * cycle * period < series_length:
                own_ranges += [
                    (first + width - 1, first, _Group.SEASONAL)
                    for first in firsts.tolist()
                    if first > short_lag
                ]

    equations = []
    for column, related_columns in enumerate(_find_related_columns(values)):
        lag_ranges = {LagRange(last, first, column, group) for last, first, group in own_ranges}
        for other in related_columns:
            lag_ranges |= {
                LagRange(lag, lag, other, _Group.CROSS_RECENT if lag < 2 else _Group.CROSS_SHORT)
                for lag in range(int(other > column), min(MAX_CROSS_LAG, short_lag) + 1)
            }
        equations.append(Equation(column, tuple(sorted(lag_ranges)), slot_layouts[column]))
    return tuple(equations)


def _find_related_columns(values: Matrix) -> list[list[int]]:
    """Return, for each column, the others whose levels and changes correlate most with its own."""
    strengths = np.zeros((values.shape[1],) * 2)
    for sample in (values[:MAX_FIT_ROWS], np.diff(values[:MAX_FIT_ROWS], axis=0)):
        normalised = sample / (np.linalg.norm(sample, axis=0) + 1e-12)
        strengths += np.abs(normalised.T @ normalised)
    np.fill_diagonal(strengths, -1)
    count = min(MAX_RELATED_COLUMNS, len(strengths) - 1)
    return np.argsort(-strengths, axis=1, kind="stable")[:, :count].tolist()
