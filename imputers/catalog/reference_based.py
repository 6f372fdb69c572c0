from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng
from imputers.catalog._trial_design import TrialDesign, read_strategies
from imputers.catalog.auto import Auto
from imputers.errors import ImputationError
from imputers.events.shifts import CovariateMeanUsed, TrialModelled, TrialNotSpecified
from imputers.method import About, Block, Group, Method, TableFiller, TableModel, param, register
from imputers.numerics.mvn.repeated_measures import Posterior, Strategy, TrialSampler

STRATEGY_LABELS = {
    Strategy.MAR: "missing at random",
    Strategy.JUMP_TO_REFERENCE: "jump to reference",
    Strategy.COPY_REFERENCE: "copy reference",
    Strategy.COPY_INCREMENTS: "copy increments in reference",
}


@register("reference_based")
@dataclass(frozen=True, kw_only=True)
class ReferenceBased(TableModel):
    """Draw a trial's outcome after dropout as if the subject had followed the reference arm."""

    about: ClassVar[About] = About(
        title="Reference-based (trials)",
        group=Group.JOINT,
        categories="Imputes the columns other than the outcome as auto does.",
        assumes=(
            "The outcome is multivariate normal over visits. Intermittent values are MAR, and `strategy` "
            "says what follows dropout."
        ),
        variance="Preserves it. Rubin's intervals keep about the width that they have under MAR.",
        use="For the sensitivity analysis of a randomised trial in long form.",
        source="Carpenter, Roger & Kenward (2013), Journal of Biopharmaceutical Statistics 23(6), 1352-1371.",
    )
    has_normal_draws: ClassVar[bool] = True
    uses_structure: ClassVar[bool] = True

    outcome: str | None = param(None, column=True, doc="The numeric outcome that is measured at each visit.")
    arm: str | None = param(None, column=True, doc="The treatment arm.")
    reference: str | int | None = param(
        None, doc="The level of `arm` that is the reference, such as placebo."
    )
    strategy: Literal["mar", "jump_to_reference", "copy_reference", "copy_increments"] = param(
        "jump_to_reference", doc="What is assumed after dropout."
    )
    strategy_column: str | None = param(
        None, column=True, doc="A column with each subject's strategy; where it is empty, `strategy` applies."
    )
    baseline: str | None = param(
        None,
        column=True,
        doc="The baseline value; by default, the subject-level number most related to the outcome.",
    )

    @property
    def draws(self) -> bool:
        return True

    def select_column_methods(self, block: Block) -> Mapping[int, Method]:
        if self.outcome is None:
            block.record_event(TrialNotSpecified())
        outcome_columns = block.schema.get_indices(filter(None, [self.outcome]))
        targets = np.setdiff1d(block.targets, outcome_columns)
        return Auto().select_column_methods(replace(block, targets=targets)) if len(targets) else {}

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        design, is_estimable, posterior = block.fit_cache.get_or_compute(
            self, lambda: self._fit_posterior(block)
        )
        index = rng.integers(len(posterior.coefficients))
        coefficients = np.zeros(len(is_estimable))
        coefficients[is_estimable] = posterior.coefficients[index]
        return partial(self._draw_block, design, coefficients, posterior.precisions[index].copy())

    def _fit_posterior(self, block: Block) -> tuple[TrialDesign, Mask, Posterior]:
        assert self.outcome is not None
        schema = block.schema
        design = TrialDesign.fit(
            block.values,
            schema,
            block.structure,
            outcome=self.outcome,
            arm=self.arm,
            reference=None if self.reference is None else str(self.reference),
            baseline=self.baseline,
            strategy_column=self.strategy_column,
        )
        subjects, visits = design.locate_rows(block.structure)
        y, x, _ = design.build_arrays(block.values, schema, subjects, visits)
        is_estimable = _find_estimable_regressors(y, x, design)
        baseline = None if design.baseline_column is None else schema.names[design.baseline_column]
        strategy = (
            f"the strategy in '{self.strategy_column}'"
            if self.strategy_column
            else STRATEGY_LABELS[Strategy(self.strategy)]
        )
        block.record_event(
            TrialModelled(strategy, schema.names[design.arm_column], baseline), design.outcome_column
        )
        for column in np.unique(design.covariates.source_column).tolist():
            if not np.bincount(subjects, ~np.isnan(block.values[:, column])).all():
                block.record_event(CovariateMeanUsed(), column)
        return (
            design,
            is_estimable,
            Posterior.run_sampler(y, x[:, :, is_estimable], np.random.default_rng(block.seed)),
        )

    def _draw_block(
        self, design: TrialDesign, coefficients: np.ndarray, precision: Matrix, block: Block, rng: Rng
    ) -> Matrix:
        def prepare_sampler() -> tuple[Index, Index, TrialSampler]:
            subjects, visits = design.locate_rows(block.structure)
            strategies = read_strategies(
                block.values, block.schema, subjects, self.strategy_column, self.strategy
            )
            return (
                subjects,
                visits,
                TrialSampler(*design.build_arrays(block.values, block.schema, subjects, visits), strategies),
            )

        subjects, visits, sampler = block.fit_cache.get_or_compute(design, prepare_sampler)
        imputed_values = np.full(block.values.shape, np.nan, order="F")
        imputed_values[:, design.outcome_column] = sampler.draw_outcomes(coefficients, precision, rng)[
            subjects, visits
        ]
        return imputed_values


def _find_estimable_regressors(y: Matrix, x: np.ndarray, design: TrialDesign) -> Mask:
    """Drop collinear covariates. Raise ImputationError if too few values are observed to fit the model."""
    is_observed, visit_count = ~np.isnan(y), y.shape[1]
    observed_x = x[is_observed]
    required_count = visit_count + len(design.arms) + design.covariates.feature_count + 1
    if (min_observed_count := int(is_observed.sum(axis=0).min())) < required_count:
        raise ImputationError(
            f"Too few subjects to estimate an unstructured covariance: {visit_count} visits and these "
            f"covariates need {required_count} observed at each visit, and one visit has "
            f"{min_observed_count}. Leave out that visit or some covariates, or use multilevel."
        )
    arm_regressors = x[:, :, : visit_count * (len(design.arms) + (design.baseline_column is not None))]
    if not arm_regressors[is_observed].any(axis=0).all():
        raise ImputationError(
            "An arm has no observed outcome at one of the visits. Leave out that visit, or use multilevel."
        )
    residual_norms = np.abs(np.diag(np.linalg.qr(observed_x, mode="r")))
    return residual_norms > 1e-8 * np.linalg.norm(observed_x, axis=0) + 1e-12
