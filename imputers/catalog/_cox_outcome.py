"""The Cox model as a likelihood for imputing its predictors (Bartlett et al. 2015, section 6.3).

Given the cumulative baseline hazard H, a row's log-likelihood is event * eta - H(duration) * exp(eta).
That is the Poisson log-likelihood of the event indicator, with the offset log H.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import ColumnGetter, Matrix, Rng, Vector
from imputers.catalog._model_terms import find_distinct_values
from imputers.catalog._outcome_likelihoods import OutcomeDraw, compute_glm_log_likelihood
from imputers.errors import ImputationError
from imputers.models.families import POISSON
from imputers.models.fitting.cox import PartialLikelihood, RiskSets, fit_cox
from imputers.models.formula import Formula, Variable, find_event_value
from imputers.numerics.linear.logistic import PRIOR_PRECISION
from imputers.schema import Schema

MIN_HAZARD = 1e-100
FIT_TOLERANCE = 1.0
"""A Newton step of under one standard error lands at the maximum, for the purpose of a draw."""
MAX_REUSE_DECREMENT = 9.0
"""Within three standard errors of the last maximum, its information matrix serves for the next step."""


@dataclass(eq=False)
class _PreviousFit:
    """What the next fit of one chain can reuse."""

    keys: NDArray[np.complex128]
    events: Vector
    risk_sets: RiskSets
    coefficients: Vector | None = None
    covariance_root: Matrix | None = None

    def update_maximum(self, x: Matrix, offset: Vector) -> tuple[Vector, Matrix]:
        """Return the posterior mode for `x`, and a Cholesky factor of the covariance."""
        coefficients, root, order = self.coefficients, self.covariance_root, self.risk_sets.order
        if coefficients is not None and root is not None and len(coefficients) == x.shape[1]:
            sorted_x = x.T.take(order, axis=1)
            eta = coefficients @ sorted_x + offset[order]
            score = PartialLikelihood(sorted_x, eta, np.ones(len(x)), self.risk_sets).compute_score()
            step = (score - PRIOR_PRECISION * coefficients) @ root
            # With few events, the information changes within a few standard errors.
            if step @ step < min(MAX_REUSE_DECREMENT, self.events.sum() / 20):
                self.coefficients = coefficients + root @ step
                return self.coefficients, root
        fit = fit_cox(x, self.risk_sets, offset, None, coefficients, PRIOR_PRECISION, FIT_TOLERANCE)
        self.coefficients, self.covariance_root = fit.coefficients, np.linalg.cholesky(fit.covariance)
        return self.coefficients, self.covariance_root


@dataclass(frozen=True, eq=False)
class CoxOutcome:
    duration: Variable
    event: Variable
    event_value: float
    strata: tuple[tuple[Variable, Vector], ...]
    """Each stratifying variable, with its distinct values."""
    _previous_fits: list[_PreviousFit] = field(default_factory=list)
    """Empty, or the last fit."""

    @classmethod
    def from_formula(cls, formula: Formula, get_observed: ColumnGetter, schema: Schema) -> Self:
        assert formula.event is not None
        strata = tuple((part, find_distinct_values(part.evaluate(get_observed))) for part in formula.strata)
        return cls(
            formula.outcome, formula.event, find_event_value(formula.event, get_observed, schema), strata
        )

    def evaluate_events(self, get_column: ColumnGetter) -> Vector:
        """Return 1 for an event, 0 for a censored row, and NaN where the outcome is incomplete."""
        values = self.event.evaluate(get_column)
        return np.where(
            np.isnan(values + self.duration.evaluate(get_column)), np.nan, values == self.event_value
        )

    def compute_keys(self, get_column: ColumnGetter) -> NDArray[np.complex128]:
        """Return stratum code + duration * i, which NumPy sorts by stratum and then by duration."""
        durations = self.duration.evaluate(get_column)
        codes = np.zeros(len(durations))
        for variable, values in self.strata:
            codes = codes * (len(values) + 1) + values.searchsorted(variable.evaluate(get_column))
        return codes + 1j * durations

    def draw_parameters(
        self, get_column: ColumnGetter, x: Matrix, events: Vector, offset: Vector, rng: Rng
    ) -> tuple[OutcomeDraw, BaselineHazard]:
        """Draw the coefficients from their normal approximation, and compute Breslow's hazard at them."""
        keys = self.compute_keys(get_column)
        if not events.any():
            raise ImputationError(f"A Cox model needs events, and '{self.event.name}' has none.")
        previous = next(iter(self._previous_fits), None)
        if not (previous and np.array_equal(previous.keys, keys) and np.array_equal(previous.events, events)):
            risk_sets = RiskSets.from_outcome(keys.imag, events, keys.real.astype(np.intp))
            previous = _PreviousFit(keys, events, risk_sets, previous.coefficients if previous else None)
            self._previous_fits[:] = [previous]
        risk_sets, (mode, covariance_root) = previous.risk_sets, previous.update_maximum(x, offset)
        slopes = mode + covariance_root @ rng.standard_normal(len(mode))
        hazards, order = risk_sets.compute_cumulative_hazard(x @ slopes + offset), risk_sets.ascending_order
        draw = OutcomeDraw(np.zeros(1), slopes[:, None], partial(compute_glm_log_likelihood, POISSON, 1.0))
        return draw, BaselineHazard(self, keys[order], hazards[order])


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """The cumulative baseline hazard of each stratum, as a step function of the duration."""

    outcome: CoxOutcome
    sorted_keys: NDArray[np.complex128]
    hazards: Vector

    def compute_log_hazard(self, get_column: ColumnGetter) -> Vector:
        keys = self.outcome.compute_keys(get_column)
        steps = self.sorted_keys.searchsorted(keys, "right") - 1
        has_step = (steps >= 0) & (self.sorted_keys.real[steps] == keys.real)
        return np.log(self.hazards[steps] * has_step + MIN_HAZARD)
