"""Cox regression, and the check of its proportional hazards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Vector
from imputers.formatting import format_list, format_names
from imputers.models.fitting.cox import RiskSets, fit_cox
from imputers.models.fitting.survival_curve import SurvivalCurve
from imputers.models.formula import Formula, find_event_value
from imputers.models.pooling import CompleteCases, Estimate, ImputedDatasets, PooledEstimates, PoolingError
from imputers.models.regression_models.base import (
    RegressionData,
    RegressionEstimate,
    RegressionModel,
    evaluate_variable,
)
from imputers.numerics.rubin import FTest
lazy from imputers.models.regression import Regression

ALL_TERMS = "All terms"
ASSUMPTION_P_VALUE = 0.05


class SurvivalOutcome:
    """A duration and an event, with the value that marks the event fixed for all the datasets."""

    def __init__(self, formula: Formula, datasets: ImputedDatasets) -> None:
        schema, event = datasets.schema, formula.event
        assert event is not None
        if formula.outcome.is_categorical:
            raise PoolingError(f"The duration '{formula.outcome.name}' is a category. Declare it a number.")
        self._duration, self._event = formula.outcome, event
        self._event_value = find_event_value(event, datasets.get_dataset(0), schema)
        self._event_label = event.label.replace("==", "=")
        if event.is_raw_column:
            column = event.columns[0]
            is_level = not event.is_categorical or self._event_value < len(schema.levels[column])
            self._event_label += f" = {schema.describe_value(column, self._event_value)}" if is_level else ""
        self.label = f"{formula.outcome.label} until {self._event_label}"

    def evaluate_rows(self, cases: CompleteCases) -> tuple[Vector, Vector]:
        """Return the durations, and 1 for each event."""
        durations = evaluate_variable(self._duration, cases)
        events = (evaluate_variable(self._event, cases) == self._event_value).astype(float)
        if durations.min(initial=0) < 0:
            raise PoolingError(
                f"The duration '{self._duration.name}' has negative values. Declare them as missing-value "
                "codes, or give the column a lower bound of 0."
            )
        if not events.any():
            raise PoolingError(
                f"The rows used have no events ({self._event_label}), so no hazard can be estimated. Use "
                "more rows, or name the event with a condition, as in status == 2."
            )
        return durations, events


@dataclass(frozen=True, eq=False, kw_only=True)
class _CoxEstimate(RegressionEstimate):
    event_count: int
    trend_scores: Estimate
    """The score of each coefficient's change over time."""


class CoxModel(RegressionModel):
    name, synonyms, adjective = "cox", ("survival", "coxph"), "Cox"
    ratio_name = "hazard ratio"
    has_intercept_term = False
    separation_cause = "a level has no events, or the term is constant within strata or orders the events"
    sources: tuple[str, ...] = (
        "Cox (1972), Journal of the Royal Statistical Society B 34(2), 187-220.",
        "Grambsch & Therneau (1994), Biometrika 81(3), 515-526.",
    )

    def __init__(self, analysis: Regression, formula: Formula, datasets: ImputedDatasets) -> None:
        super().__init__(analysis, formula, datasets)
        self._outcome = SurvivalOutcome(formula, datasets)
        self.outcome_label = self._outcome.label

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        cases, sample = data.cases, data.sample
        _, events = self._outcome.evaluate_rows(cases)
        strata = cases.encode_groups(variable.columns[0] for variable in self.formula.strata)
        risk_sets = RiskSets.from_outcome(sample.y, events, strata)
        inverse_basis = np.linalg.inv(data.basis[1:, 1:])
        start = None if self._start is None else inverse_basis @ self._start
        fit = fit_cox(sample.x[:, 1:], risk_sets, sample.offset, sample.weights, start)
        event_count = len(risk_sets.event_positions)
        estimate = self._build_estimate(data, fit, information_count=event_count)
        self._keep_start(estimate)

        # Time is measured by the Kaplan-Meier curve just before each event, which outliers do not dominate.
        curve = SurvivalCurve.from_outcome(sample.y, events, sample.weights)
        trend_test = fit.compute_trend_test(
            curve.get_survival(np.nextafter(risk_sets.tie_durations, -np.inf))
        )
        covariance = trend_test.covariance
        if not self.errors.is_model_based:
            influence = trend_test.compute_influence()
            covariance, _ = self.errors.estimate_covariance(
                influence - influence.mean(axis=0), cases.row_mask
            )
        trend_scores = Estimate(
            estimate.names, trend_test.score @ inverse_basis, inverse_basis.T @ covariance @ inverse_basis
        )
        return _CoxEstimate(**vars(estimate), event_count=event_count, trend_scores=trend_scores)

    def test_assumptions(self, estimates: Sequence[RegressionEstimate]) -> dict[str, FTest]:
        scores = [estimate.trend_scores for estimate in estimates if isinstance(estimate, _CoxEstimate)]
        if self.find_separated_terms(estimates) or not all((score.variances > 0).all() for score in scores):
            return {}
        pooled_scores = PooledEstimates(scores, estimates[0].df_complete)
        masks = self.get_term_masks()
        if len(masks) > 1:
            masks[ALL_TERMS] = np.ones(len(self.labels), dtype=bool)
        return {name: pooled_scores.compute_joint_test(mask) for name, mask in masks.items()}

    def iter_options(self) -> Iterator[str]:
        yield "Efron's method for ties"
        if self.formula.strata:
            yield f"strata of {format_list(variable.label for variable in self.formula.strata)}"
        yield from super().iter_options()

    def iter_notes(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_notes(estimates)
        counts = [estimate.event_count for estimate in estimates if isinstance(estimate, _CoxEstimate)]
        yield f"Events: {np.mean(counts):,.0f}{', on average' if np.ptp(counts) else ''}."

    def iter_cautions(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_cautions(estimates)
        p_values = {name: test.p_value for name, test in self.test_assumptions(estimates).items()}
        if p_values and list(p_values.values())[-1] < ASSUMPTION_P_VALUE:
            p_values.pop(ALL_TERMS, None)
            names = [name for name, p_value in p_values.items() if p_value < ASSUMPTION_P_VALUE]
            yield (
                f"The hazards are not proportional: the hazard ratio "
                f"of {format_names(names) or 'some term'} changes over time, and is an average over the "
                "follow-up. Stratify by a category, or compare Kaplan-Meier curves."
            )
