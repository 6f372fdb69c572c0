"""Cox's partial likelihood with Efron's ties, strata and case weights.

Efron (1977), JASA 72(359), 557-565; Therneau & Grambsch (2000), *Modeling Survival Data*, chapters 3 to 7.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.models.fitting.likelihood import (
    DECREMENT_TOLERANCE,
    Derivatives,
    ModelFit,
    compute_weighted_gram,
    maximize_likelihood,
)


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Rows sorted by stratum and descending duration, so that a risk set is a prefix of its stratum.

    A tie is the set of events at one time in one stratum. Positions refer to the sorted order.
    """

    order: Index
    strata: Index
    """The stratum code at each position."""
    event_positions: Index
    event_ties: Index
    """The tie of each event."""
    tie_starts: Index
    """The index in `event_positions` of each tie's first event."""
    tie_ends: Index
    """The last position in each tie's risk set."""
    tie_durations: Vector

    @classmethod
    def from_outcome(cls, durations: Vector, events: Vector, strata: Index | None = None) -> Self:
        """`events` is 1 for an event and 0 for a censored row."""
        strata = np.zeros(len(durations), np.intp) if strata is None else strata
        order = np.lexsort((-durations, strata))
        durations, strata = durations[order], strata[order]
        is_last_at_time = np.append((np.diff(durations) != 0) | (np.diff(strata) != 0), True)
        last_positions = np.flatnonzero(is_last_at_time)
        event_positions = np.flatnonzero(events[order])
        tie_ends, tie_starts, event_ties = np.unique(
            last_positions[last_positions.searchsorted(event_positions)],
            return_index=True,
            return_inverse=True,
        )
        return cls(order, strata, event_positions, event_ties, tie_starts, tie_ends, durations[tie_ends])

    @cached_property
    def ascending_order(self) -> Index:
        """The rows by stratum and ascending duration."""
        return self.order[::-1][np.argsort(self.strata[::-1], kind="stable")]

    @property
    def has_ties(self) -> bool:
        return len(self.event_positions) > len(self.tie_ends)

    @cached_property
    def tie_sizes(self) -> Index:
        return np.bincount(self.event_ties)

    @cached_property
    def removed_fractions(self) -> Vector:
        """Efron's rule: the l-th of d tied events sees a risk set that has lost l / d of the tie."""
        ties = self.event_ties
        return (np.arange(len(ties)) - self.tie_starts[ties]) / self.tie_sizes[ties]

    def sum_risk_sets(self, values: Matrix) -> Matrix:
        """Sum `values`, whose last axis is the position, over each tie's risk set."""
        return _accumulate_within_strata(values, self.strata).take(self.tie_ends, axis=-1)

    def sum_ties(self, event_values: Matrix) -> Matrix:
        """Sum `event_values`, whose last axis is the event, within each tie."""
        return np.add.reduceat(event_values, self.tie_starts, axis=-1) if self.has_ties else event_values

    def sum_history(self, tie_values: Matrix) -> Matrix:
        """Sum `tie_values`, for each position, over the ties whose risk set contains it."""
        values = np.zeros((*tie_values.shape[:-1], len(self.order)))
        values[..., self.tie_ends] = tie_values
        return _accumulate_within_strata(values[..., ::-1], self.strata[::-1])[..., ::-1]

    def restore_order(self, values: Matrix) -> Matrix:
        """Convert the first axis of `values` from positions to the caller's rows."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def compute_cumulative_hazard(self, eta: Vector) -> Vector:
        """Return Breslow's cumulative baseline hazard at each row's duration, given the linear predictor."""
        increments = self.tie_sizes / self.sum_risk_sets(np.exp(eta[self.order]))
        return self.restore_order(self.sum_history(increments))


def _accumulate_within_strata(values: Matrix, strata: Index) -> Matrix:
    if strata[0] == strata[-1]:
        return values.cumsum(axis=-1)
    # A parallel prefix sum: subtracting the preceding strata from one running total would lose precision.
    totals, shift = values.copy(), 1
    while (is_same_stratum := strata[shift:] == strata[:-shift]).any():
        totals[..., shift:] += totals[..., :-shift] * is_same_stratum
        shift *= 2
    return totals


@dataclass(frozen=True, eq=False)
class ScoreTest:
    """A vector of scores that has mean zero under the null hypothesis."""

    score: Vector
    covariance: Matrix
    compute_influence: Callable[[], Matrix]


class PartialLikelihood:
    """The terms of the partial likelihood at one value of the linear predictor.

    `x` has shape (coefficients, positions). A `time_weights` argument has one multiplier for each tie.
    """

    def __init__(self, x: Matrix, eta: Vector, weights: Vector, risk_sets: RiskSets) -> None:
        self._x, self._risk_sets = x, risk_sets
        positions, ties = risk_sets.event_positions, risk_sets.event_ties
        eta = eta - eta.max()
        self._risks = weights * np.exp(eta)
        self._event_weights = weights[positions]
        self._mean_weights = (risk_sets.sum_ties(self._event_weights) / risk_sets.tie_sizes)[ties]
        self._total_risks = self._sum_at_risk(self._risks)
        self._hazards = self._mean_weights / self._total_risks
        self._eta = eta

    @cached_property
    def log_likelihood(self) -> float:
        event_eta = self._eta[self._risk_sets.event_positions]
        return float(self._event_weights @ event_eta - self._mean_weights @ np.log(self._total_risks))

    @cached_property
    def _means(self) -> Matrix:
        """The risk-weighted mean of `x` at each event."""
        return self._sum_at_risk(self._x * self._risks) / self._total_risks

    @cached_property
    def _expected_counts(self) -> Vector:
        return self._risks * self._sum_exposure(self._hazards)

    def _sum_at_risk(self, values: Matrix) -> Matrix:
        """Sum `values`, for each event, over the positions that are at risk."""
        risk_sets, ties = self._risk_sets, self._risk_sets.event_ties
        totals = risk_sets.sum_risk_sets(values)
        if not risk_sets.has_ties:
            return totals
        tie_totals = risk_sets.sum_ties(values.take(risk_sets.event_positions, axis=-1))
        return totals.take(ties, axis=-1) - risk_sets.removed_fractions * tie_totals.take(ties, axis=-1)

    def _compute_expected_counts(self, time_weights: Vector | None) -> Vector:
        if time_weights is None:
            return self._expected_counts
        return self._risks * self._sum_exposure(self._expand_ties(time_weights) * self._hazards)

    def _sum_exposure(self, event_values: Matrix) -> Matrix:
        """Sum `event_values`, for each position, over the events for which it is at risk."""
        risk_sets = self._risk_sets
        totals = risk_sets.sum_history(risk_sets.sum_ties(event_values))
        if risk_sets.has_ties:
            removed = risk_sets.sum_ties(event_values * risk_sets.removed_fractions)
            totals[..., risk_sets.event_positions] -= removed[..., risk_sets.event_ties]
        return totals

    def _expand_ties(self, time_weights: Vector | None) -> Vector | float:
        return 1.0 if time_weights is None else time_weights[self._risk_sets.event_ties]

    def compute_score(self, time_weights: Vector | None = None) -> Vector:
        multipliers = self._expand_ties(time_weights)
        observed = self._x.take(self._risk_sets.event_positions, axis=1) @ (multipliers * self._event_weights)
        return observed - self._x @ self._compute_expected_counts(time_weights)

    def compute_information(self, time_weights: Vector | None = None) -> Matrix:
        multipliers = self._expand_ties(time_weights)
        second_moments = compute_weighted_gram(self._x.T, self._compute_expected_counts(time_weights))
        return second_moments - compute_weighted_gram(self._means.T, multipliers * self._mean_weights)

    def compute_score_residuals(self, time_weights: Vector | None = None) -> Matrix:
        """Return each row's share of the score, of shape (rows, coefficients), in the caller's order."""
        risk_sets, multipliers = self._risk_sets, self._expand_ties(time_weights)
        positions, ties = risk_sets.event_positions, risk_sets.event_ties
        hazards = multipliers * self._hazards
        residuals = self._risks * (
            self._sum_exposure(hazards * self._means) - self._x * self._sum_exposure(hazards)
        )
        tie_means = risk_sets.sum_ties(self._means) / risk_sets.tie_sizes
        residuals[:, positions] += (
            multipliers * self._event_weights * (self._x[:, positions] - tie_means[:, ties])
        )
        return risk_sets.restore_order(residuals.T)


@dataclass(frozen=True, eq=False)
class _CoxDerivatives(Derivatives):
    likelihood: PartialLikelihood


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxFit(ModelFit):
    likelihood: PartialLikelihood

    def compute_trend_test(self, time_weights: Vector) -> ScoreTest:
        """The score test that no coefficient varies with `time_weights`, which has one value per tie.

        Grambsch & Therneau (1994), Biometrika 81(3), 515-526.
        """
        likelihood = self.likelihood
        cross_information = likelihood.compute_information(time_weights)
        projection = self.covariance @ cross_information
        return ScoreTest(
            likelihood.compute_score(time_weights),
            likelihood.compute_information(time_weights**2) - cross_information @ projection,
            lambda: (
                likelihood.compute_score_residuals(time_weights)
                - likelihood.compute_score_residuals() @ projection
            ),
        )


def fit_cox(
    x: Matrix,
    risk_sets: RiskSets,
    offset: Vector | None = None,
    weights: Vector | None = None,
    start: Vector | None = None,
    prior_precision: float = 0.0,
    tolerance: float = DECREMENT_TOLERANCE,
) -> CoxFit:
    """Maximise the partial likelihood. `x` is centred and has no intercept; there is at least one event.

    The last Newton step is the first whose squared length, in standard errors, is below `tolerance`.
    `start` is ignored if it has another length, as when a chain has changed its predictors.
    """
    row_count, coefficient_count = x.shape
    sorted_x = x.T.take(risk_sets.order, axis=1)
    sorted_offset = 0.0 if offset is None else offset[risk_sets.order]
    sorted_weights = np.ones(row_count) if weights is None else weights[risk_sets.order]
    penalty = prior_precision * np.eye(coefficient_count)

    def compute_derivatives(coefficients: Vector) -> _CoxDerivatives:
        eta = coefficients @ sorted_x + sorted_offset
        likelihood = PartialLikelihood(sorted_x, eta, sorted_weights, risk_sets)
        return _CoxDerivatives(
            likelihood.log_likelihood - float(coefficients @ penalty @ coefficients) / 2,
            likelihood.compute_score() - penalty @ coefficients,
            likelihood.compute_information() + penalty,
            likelihood,
        )

    if start is None or len(start) != coefficient_count:
        start = np.zeros(coefficient_count)
    maximum = maximize_likelihood(compute_derivatives, start, tolerance)
    likelihood = maximum.derivatives.likelihood
    return CoxFit(
        coefficients=maximum.parameters + maximum.inverse_information @ maximum.derivatives.score,
        covariance=maximum.inverse_information,
        compute_influence=lambda: likelihood.compute_score_residuals() @ maximum.inverse_information,
        is_converged=maximum.is_converged,
        likelihood=likelihood,
    )
