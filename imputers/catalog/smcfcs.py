"""Substantive-model-compatible fully conditional specification.

A predictor x of the analysis is drawn from f(x | other predictors) f(outcome | x, other predictors), where
the second factor is the analysis model, squares, interactions and random slopes included.
In a clustered table, both factors also condition on the means of the cluster's other rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._features.cluster_context import create_cluster_contexts
from imputers.catalog._features.formula_terms import create_term_features
from imputers.catalog._model_terms import FAMILY_DOC, FamilyName, varies_within_clusters
from imputers.catalog._predictor_sampler import DonorModel, NormalScale, PredictorSampler
from imputers.catalog._random_slopes import RandomSlopeOutcome
from imputers.catalog._substantive_model import PosteriorDraw, SubstantiveModel
from imputers.catalog.auto import Auto
from imputers.catalog.multilevel import Multilevel
from imputers.design import DerivedFeatures, Rows, Task
from imputers.encoding import Encoding
from imputers.events.fallbacks import NoFormulaFallback
from imputers.method import About, Block, ColumnModel, Filler, Group, param, register
from imputers.models.families import Family
from imputers.models.formula import parse_formula
from imputers.numerics.donor_matching import DonorMatcher
from imputers.numerics.linear.least_squares import LeastSquares, LinearModel, Moments
from imputers.numerics.linear.logistic import fit_logistic
from imputers.schema import Kind
lazy from imputers.models.pooling import Analysis

# Both models are fitted to the column's own imputed values, which mixes slowly, so each iteration of the
# chain draws the column several times.
INITIAL_SWEEP_COUNT = 6
SWEEP_COUNT = 2
MAX_SINGLE_SWEEP_FRACTION = 0.09
"""With fewer missing values, the imputed ones hardly move the fits, and one sweep mixes well."""
MAX_FAST_MIXING_FRACTION = 0.35
"""With fewer missing values, a linear term needs extra sweeps only to forget its initial values."""
MAX_STABLE_INCOMPLETE_FRACTION = 0.05
"""With fewer incomplete rows, a chain keeps the parameters that its second iteration drew."""
DONOR_COUNT = 5


@dataclass
class _SmcfcsState:
    substantive_model: SubstantiveModel | None = None
    is_row_level: bool = True
    marginal_method: ColumnModel | None = None
    logistic_coefficients: Matrix | None = None
    fit_count: int = 0
    stable_sampler: PredictorSampler | None = None


@register("smcfcs")
@dataclass(frozen=True, kw_only=True)
class ModelCompatible(ColumnModel):
    """Draw values that are compatible with your regression model, its squares and interactions included."""

    about: ClassVar[About] = About(
        title="Model-compatible draws",
        group=Group.REGRESSION,
        categories="Draws a level by its predicted probability, weighted by the likelihood of the outcome.",
        assumes="The observed columns explain why values are missing (MAR), the formula is correct, and its "
        "numeric predictors are approximately normal given the other columns, possibly on a log or root "
        "scale.",
        variance="Preserves squares and interactions, which ordinary chained equations attenuate.",
        use="For one regression with a square or an interaction whose columns have missing values.",
        source="Bartlett, Seaman, White & Carpenter (2015), Statistical Methods in Medical Research 24(4), "
        "462-487.",
        copies_values=True,
    )
    needs_iterations: ClassVar[bool] = True
    is_adaptive: ClassVar[bool] = True
    accepts_analysis: ClassVar[bool] = True
    uses_structure: ClassVar[bool] = True

    formula: str = param("", doc="The regression to be compatible with, such as y ~ x + I(x^2) + x:group.")
    family: FamilyName = param("gaussian", doc=FAMILY_DOC)  # noqa: RUF009 (a string)
    flexible: bool = param(
        True,
        doc="Impute the outcome on the scale and with the residuals that auto selects, and keep a "
        "predictor's point masses. Otherwise both follow the family's or the normal distribution.",
    )

    @property
    def draws(self) -> bool:
        return True

    @property
    def analysis_formula(self) -> str | None:
        return self.formula if self.formula.strip() else None

    def bind_analysis(self, analysis: Analysis) -> Self:
        if self.analysis_formula is not None or (regression := analysis.regression) is None:
            return self
        family = self.settings()["family"].validate_value(regression.family, self.name)
        return replace(self, formula=regression.formula, family=family)

    def create_derived_features(self, block: Block, encoding: Encoding) -> Sequence[DerivedFeatures]:
        features: list[DerivedFeatures] = []
        if self.analysis_formula is not None and self.flexible:
            formula = parse_formula(self.formula, block.schema)
            features += create_term_features(block, formula, frozenset(block.targets.tolist()))
        if block.structure.cluster_columns:
            features += [
                *Multilevel().create_derived_features(block, encoding),
                *create_cluster_contexts(block),
            ]
        return features

    def fit(self, task: Task, rng: Rng) -> Filler:
        if self.analysis_formula is None:
            task.record_event(NoFormulaFallback())
            return _get_marginal_method(task).fit(task, rng)
        state = task.get_warm_start_state(_SmcfcsState)
        if state.substantive_model is None:
            state.substantive_model = SubstantiveModel.from_task(
                task, self.formula, self.family, allows_overdispersion=self.flexible
            )
            state.is_row_level = varies_within_clusters(
                task.known.design.values[:, task.column], task.structure
            )
        model = state.substantive_model
        if model.is_predictor and state.is_row_level:
            return _fit_predictor(task, model, self.flexible, rng)
        family = model.outcome_model
        if (
            not self.flexible
            and isinstance(family, Family)
            and model.formula.outcome.columns == (task.column,)
        ):
            return _fit_parametric_outcome(task, model, family, rng)
        return _get_marginal_method(task).fit(task, rng)


def _get_marginal_method(task: Task) -> ColumnModel:
    """Return the method that `auto` selects from the column's distribution, or for a clustered table."""
    return Multilevel() if task.structure.cluster_columns else _get_single_level_method(task)


def _get_single_level_method(task: Task) -> ColumnModel:
    state = task.get_warm_start_state(_SmcfcsState)
    if state.marginal_method is None:
        state.marginal_method, _ = Auto().select_method(task.y, task.kind)
    return state.marginal_method


def _fit_parametric_outcome(task: Task, model: SubstantiveModel, family: Family, rng: Rng) -> Filler:
    known, (_, auxiliary_features) = task.known, _split_features(task, model)
    posterior = model.draw_parameters(cache(known.get_column), known.all_features[:, auxiliary_features], rng)
    if model.formula.outcome.is_raw_column and task.kind != Kind.DATE:
        return partial(posterior.draw_outcomes, family, auxiliary_features)
    # An outcome such as log(y) or y > 5 is not invertible in general, so use predictive mean matching.
    resampled_rows = rng.integers(len(known), size=len(known))
    predictions = posterior.compute_linear_predictor(known, auxiliary_features)
    matcher = DonorMatcher(predictions[resampled_rows], DONOR_COUNT)
    return partial(_match_outcomes, posterior, auxiliary_features, matcher, task.y[resampled_rows])


def _match_outcomes(
    posterior: PosteriorDraw,
    auxiliary_features: Index,
    matcher: DonorMatcher,
    y: Vector,
    rows: Rows,
    rng: Rng,
) -> Vector:
    return y.take(matcher.draw_donors(posterior.compute_linear_predictor(rows, auxiliary_features), rng))


def _count_sweeps(task: Task, model: SubstantiveModel, is_flexible: bool) -> tuple[int, int]:
    """Return the number of sweeps in the first iteration, and in each later one."""
    missing_fraction = len(task.unknown) / (len(task.known) + len(task.unknown))
    if is_flexible and missing_fraction < MAX_SINGLE_SWEEP_FRACTION:
        return 1, 1
    has_fixed_slope = model.is_linear and not isinstance(model.outcome_model, RandomSlopeOutcome)
    if has_fixed_slope and missing_fraction < MAX_FAST_MIXING_FRACTION:
        return math.ceil(INITIAL_SWEEP_COUNT * missing_fraction / MAX_FAST_MIXING_FRACTION), 1
    return INITIAL_SWEEP_COUNT, SWEEP_COUNT


def _split_features(task: Task, model: SubstantiveModel) -> tuple[Index, Index]:
    """Return the features of the covariate model, and the auxiliary terms of the substantive model."""
    design, features = task.known.design, task.known.feature_indices
    is_outcome, is_in_formula = np.zeros((2, len(task.schema)), dtype=bool)
    is_outcome[list(model.outcome_columns)] = is_in_formula[list(model.formula.columns)] = True
    source_columns, is_encoded = design.source_column[features], features < design.encoding.feature_count
    # The substantive model computes its own terms, so it takes only the features of other rows.
    is_context = ~design.find_dependent_features(np.ones(len(task.schema), dtype=bool))[features]
    is_covariate = is_encoded & ~is_outcome[source_columns]
    is_auxiliary = is_covariate & ~is_in_formula[source_columns]
    if not isinstance(model.outcome_model, RandomSlopeOutcome):
        is_auxiliary |= is_context
    return features[is_covariate | is_context], features[is_auxiliary]


def _has_stable_parameters(task: Task, model: SubstantiveModel, features: Index) -> bool:
    """Whether so few rows of both models have an imputed value that later iterations hardly move the fits."""
    design = task.known.design
    columns = np.union1d(design.source_column[features], model.formula.columns)
    return bool(np.isnan(design.values[:, columns]).any(axis=1).mean() < MAX_STABLE_INCOMPLETE_FRACTION)


def _fit_predictor(task: Task, model: SubstantiveModel, is_flexible: bool, rng: Rng) -> Filler:
    """Fit both models to all rows, imputed values included, since missingness can depend on the outcome."""
    design, column, classes = task.known.design, task.column, task.classes
    state = task.get_warm_start_state(_SmcfcsState)
    if state.stable_sampler and not task.is_for_new_rows:
        return state.stable_sampler
    state.fit_count += 1
    covariate_features, auxiliary_features = _split_features(task, model)
    if classes is None and any(
        variable.is_categorical and variable.columns == (column,) for variable in model.formula.variables
    ):
        classes = np.unique(task.y)
    current_values = design.get_column(column)
    get_column = model.substitute_values(
        current_values, cache(design.get_column), lambda index: design.values[:, index]
    )
    is_applicable = ~np.isnan(current_values)
    applicable_rows = slice(None) if is_applicable.all() else is_applicable
    covariates = design.matrix[:, covariate_features].astype(float, copy=False)[applicable_rows]
    auxiliary = design.matrix[:, auxiliary_features].astype(float, copy=False)
    uses_donors = is_flexible and _get_single_level_method(task).uses_donors
    is_normal = classes is None and not uses_donors
    scale = NormalScale.from_task(task, covariate_features, rng) if is_normal else NormalScale()

    for remaining_sweeps in reversed(range(_count_sweeps(task, model, is_flexible)[state.fit_count > 1])):
        covariate_model: LinearModel | DonorModel | Matrix
        values = current_values[applicable_rows]
        if classes is None and uses_donors:
            covariate_model = DonorModel.fit(covariates, values, rng)
        elif classes is None:
            covariate_model = LeastSquares(Moments.from_rows(covariates, scale.transform(values))).draw_model(
                rng
            )
        else:
            codes = np.minimum(np.searchsorted(classes, values), len(classes) - 1)
            weights = rng.standard_exponential(len(codes))
            covariate_model = fit_logistic(
                covariates, codes, len(classes), weights, state.logistic_coefficients
            )
            state.logistic_coefficients = covariate_model
        posterior = model.draw_parameters(get_column, auxiliary, rng)
        sampler = PredictorSampler(
            posterior, covariate_model, classes, scale, covariate_features, auxiliary_features
        )
        if remaining_sweeps:
            current_values[task.unknown.index] = sampler(task.unknown, rng)
            current_values[~is_applicable] = np.nan
    # In the first iteration, other columns may be excluded, or still hold their initial noise.
    if (
        state.fit_count == 2
        and is_flexible
        and _has_stable_parameters(task, model, task.known.feature_indices)
    ):
        state.stable_sampler = sampler
    return sampler
