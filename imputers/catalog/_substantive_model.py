"""The analysis (substantive) model with drawn coefficients, as a likelihood for imputing its predictors.

The table's other columns enter as linear auxiliary terms, so that their information on the outcome is used.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from imputers.arrays import ColumnGetter, Index, Mask, Matrix, Rng, Vector
from imputers.catalog._cox_outcome import BaselineHazard, CoxOutcome
from imputers.catalog._features.formula_terms import code_factor
from imputers.catalog._model_terms import (
    FamilyName,
    build_matrix_spec,
    expand_derived_columns,
    find_distinct_values,
    is_nonlinear_term,
    make_observed_getter,
)
from imputers.catalog._outcome_likelihoods import (
    OutcomeDraw,
    draw_glm,
    draw_multinomial,
    draw_negative_binomial,
)
from imputers.catalog._random_slopes import ClusterEffects, RandomSlopeOutcome
from imputers.design import Rows, Task
from imputers.errors import ImputationError, InvalidParameterError
from imputers.models.families import BINOMIAL, GAUSSIAN, POISSON, Family
from imputers.models.formula import Formula, Variable, parse_formula
from imputers.models.model_matrix import ModelMatrixSpec
from imputers.schema import Schema

MIN_ROWS = 3
MIN_LOG_LIKELIHOOD = -1e300
GLM_FAMILIES: Mapping[str, Family] = {"gaussian": GAUSSIAN, "binomial": BINOMIAL, "poisson": POISSON}

type LogLikelihood = Callable[[Matrix], Matrix]
"""Maps candidate values of shape (candidates, rows) to the log-likelihood of each row's outcome."""
type OutcomeModel = Family | CoxOutcome | RandomSlopeOutcome | Literal["negative_binomial", "multinomial"]


@dataclass(frozen=True, eq=False)
class SubstantiveModel:
    """The analysis model, as the imputation of `column` sees it."""

    column: int
    formula: Formula
    matrix_spec: ModelMatrixSpec
    outcome_model: OutcomeModel
    outcome_classes: Vector | None
    """The values of a binary or multinomial outcome."""
    outcome_columns: frozenset[int]
    """The columns that hold the outcome or a part of it, and are not read by any term."""
    is_predictor: bool
    """Whether a term or an offset depends on `column`."""
    is_linear: bool
    """Whether `column` enters only as a plain term, without a function or an interaction."""
    derivations: Mapping[int, Variable]
    """The formula of each column that is derived from `column`."""

    @classmethod
    def from_task(
        cls, task: Task, formula_text: str, family_name: FamilyName, *, allows_overdispersion: bool
    ) -> Self:
        schema, design = task.schema, task.known.design
        formula = parse_formula(formula_text, schema)
        derived_inputs = {
            column: expand_derived_columns([column], schema)
            for column in schema.get_indices(schema.declared).tolist()
            if schema.get_column(column).derived
        }

        get_observed = make_observed_getter(design.values, schema)
        outcome_values = find_distinct_values(formula.outcome.evaluate(get_observed))
        outcome_model: OutcomeModel
        if formula.event:
            outcome_model = CoxOutcome.from_formula(formula, get_observed, schema)
        else:
            outcome_model = _select_outcome_model(formula.outcome, outcome_values, family_name)
        if outcome_model is POISSON and allows_overdispersion:
            outcome_model = "negative_binomial"
        matrix_spec = build_matrix_spec(formula, schema, get_observed)
        if outcome_model is GAUSSIAN:
            outcome_model = RandomSlopeOutcome.from_formula(formula, matrix_spec) or GAUSSIAN
        nonlinear_parts = [part for term in filter(is_nonlinear_term, formula.terms) for part in term]
        is_linear = task.column not in _get_inputs([*nonlinear_parts, *formula.offsets], schema) and not any(
            task.column in inputs for inputs in derived_inputs.values()
        )
        term_inputs = _get_inputs([*formula.variables, *formula.offsets], schema)
        outcome_inputs = (
            _get_inputs([formula.outcome, formula.event or formula.outcome], schema) - term_inputs
        )
        outcome_copies = {column for column, inputs in derived_inputs.items() if inputs & outcome_inputs}
        return cls(
            column=task.column,
            formula=formula,
            matrix_spec=matrix_spec,
            outcome_model=outcome_model,
            outcome_classes=outcome_values if outcome_model in (BINOMIAL, "multinomial") else None,
            outcome_columns=frozenset(outcome_inputs | outcome_copies),
            is_predictor=task.column in term_inputs,
            is_linear=is_linear,
            derivations={
                column: parse_formula(f"I({schema.get_column(column).derived}) ~ 1", schema).outcome
                for column, inputs in derived_inputs.items()
                if task.column in inputs
            },
        )

    def depends_on_column(self, variable: Variable) -> bool:
        return any(column == self.column or column in self.derivations for column in variable.columns)

    def substitute_values(
        self, values: Matrix, get_column: ColumnGetter, get_observed: ColumnGetter
    ) -> ColumnGetter:
        """Return `get_column` with `values` in `column`, and its missing derived values recomputed."""

        def get_substituted(column: int) -> Vector:
            if column in self.derivations:
                observed = get_observed(column)
                return np.where(
                    np.isnan(observed), self.derivations[column].evaluate(get_substituted), observed
                )
            return values if column == self.column else get_column(column)

        return get_substituted

    def evaluate_outcome(self, get_column: ColumnGetter) -> Vector:
        if isinstance(self.outcome_model, CoxOutcome):
            return self.outcome_model.evaluate_events(get_column)
        y = self.formula.outcome.evaluate(get_column)
        if self.outcome_classes is None:
            return y
        return np.where(np.isnan(y), np.nan, np.searchsorted(self.outcome_classes[:-1], y))

    def build_matrix(self, get_column: ColumnGetter, auxiliary: Matrix) -> tuple[Matrix, Vector]:
        """Return the model matrix, with `auxiliary` last, and the offset. Not-applicable cells give NaN."""
        variable_values = {variable: variable.evaluate(get_column) for variable in self.formula.variables}
        # Column-major order makes the sums over rows contiguous.
        x = np.concatenate([self.matrix_spec.build_matrix(variable_values, len(auxiliary)).T, auxiliary.T]).T
        return x, sum((variable.evaluate(get_column) for variable in self.formula.offsets), np.zeros(len(x)))

    def draw_parameters(self, get_column: ColumnGetter, auxiliary: Matrix, rng: Rng) -> PosteriorDraw:
        y = self.evaluate_outcome(get_column)
        x, offset = self.build_matrix(get_column, auxiliary)
        is_complete = np.isfinite(y + offset + x.sum(axis=1))
        get_complete_column = get_column
        if not is_complete.all():
            y, x, offset = y[is_complete], x[is_complete], offset[is_complete]
            get_complete_column = partial(take_column_rows, get_column, is_complete)
        if len(y) < MIN_ROWS:
            raise ImputationError(
                f"smcfcs needs at least {MIN_ROWS} rows with every column of its formula; got {len(y)}. "
                "Remove the columns with most missing values from the formula."
            )
        x_mean = x.mean(axis=0)
        x -= x_mean
        x_scale = np.sqrt(np.einsum("nk,nk->k", x, x) / len(x))
        x_scale[x_scale <= 1e-12 * np.abs(x_mean)] = np.inf  # a constant term gets the slope 0
        x /= x_scale
        baseline_hazard = cluster_effects = None
        if isinstance(self.outcome_model, CoxOutcome):
            draw, baseline_hazard = self.outcome_model.draw_parameters(get_complete_column, x, y, offset, rng)
        elif isinstance(self.outcome_model, RandomSlopeOutcome):
            draw, cluster_effects = self.outcome_model.draw_parameters(
                get_complete_column, x, y - offset, x_mean, x_scale, rng
            )
        elif isinstance(self.outcome_model, Family):
            draw = draw_glm(self.outcome_model, x, y, offset, rng)
        elif self.outcome_classes is not None:
            draw = draw_multinomial(len(self.outcome_classes), x, y, rng)
        else:
            draw = draw_negative_binomial(x, y, offset, rng)
        slopes = draw.slopes / x_scale[:, None]
        draw = OutcomeDraw(draw.intercepts - x_mean @ slopes, slopes, draw.compute_log_likelihood, draw.sigma)
        return PosteriorDraw(self, draw, x_mean, offset.mean(), baseline_hazard, cluster_effects)


def take_column_rows(get_column: ColumnGetter, rows: Mask | slice, column: int) -> Vector:
    return get_column(column)[rows]


def _get_inputs(variables: list[Variable], schema: Schema) -> set[int]:
    return expand_derived_columns((column for variable in variables for column in variable.columns), schema)


def _select_outcome_model(outcome: Variable, outcome_values: Vector, family_name: FamilyName) -> OutcomeModel:
    """An ordinal outcome gets the multinomial likelihood, which does not assume proportional odds."""
    if family_name == "cox":
        raise InvalidParameterError("The family cox needs an outcome such as Surv(years, died).")
    if len(outcome_values) == 2:
        return BINOMIAL
    if family_name in ("ordinal", "multinomial"):
        return "multinomial"
    if (family_name == "binomial" or outcome.is_categorical) and len(outcome_values) > 2:
        raise InvalidParameterError(
            f"The outcome '{outcome.name}' has {len(outcome_values):,} distinct values; expected 2. "
            "State in the formula which value counts as yes."
        )
    if family_name in ("poisson", "negative_binomial") and (outcome_values < 0).any():
        raise InvalidParameterError(
            f"The outcome '{outcome.name}' has negative values, so it is not a count. Use the family "
            "gaussian."
        )
    return GLM_FAMILIES.get(family_name) or "negative_binomial"


@dataclass(frozen=True, eq=False)
class PosteriorDraw:
    """A substantive model with one draw of its parameters."""

    model: SubstantiveModel
    parameters: OutcomeDraw
    x_mean: Vector
    mean_offset: float
    baseline_hazard: BaselineHazard | None
    cluster_effects: ClusterEffects | None

    def compute_linear_predictor(self, rows: Rows, auxiliary_features: Index) -> Vector:
        """A term that is not applicable in a row takes its mean."""
        x, offset = self.model.build_matrix(rows.get_column, rows.all_features[:, auxiliary_features])
        x = np.where(np.isnan(x), self.x_mean, x)
        offset = np.where(np.isnan(offset), self.mean_offset, offset)
        return self.parameters.intercepts[0] + x @ self.parameters.slopes[:, 0] + offset

    def draw_outcomes(self, family: Family, auxiliary_features: Index, rows: Rows, rng: Rng) -> Vector:
        """Impute the outcome column itself."""
        eta, classes = self.compute_linear_predictor(rows, auxiliary_features), self.model.outcome_classes
        outcomes = family.sample_outcomes(eta, self.parameters.sigma, rng)
        return outcomes if classes is None else classes[outcomes.astype(np.intp)]

    def make_log_likelihood(
        self, get_column: ColumnGetter, get_observed: ColumnGetter, auxiliary: Matrix
    ) -> LogLikelihood:
        """Return the outcome's log-likelihood as a function of the model's column, with the others fixed."""
        model, slopes = self.model, self.parameters.slopes
        # Each multiplier and linear predictor has the axes (linear predictors, candidates, rows).
        terms = [
            *zip(slopes[:, :, None, None], model.matrix_spec.factors, strict=False),
            *((np.ones((1, 1, 1)), ((variable, None),)) for variable in model.formula.offsets),
        ]
        # Evaluate once every factor that does not depend on the column.
        auxiliary_slopes = slopes[len(model.matrix_spec.names) :]
        fixed_eta = (self.parameters.intercepts + auxiliary @ auxiliary_slopes).T[:, None]
        if self.baseline_hazard:
            fixed_eta = fixed_eta + self.baseline_hazard.compute_log_hazard(get_column)
        if self.cluster_effects:
            intercepts, *slope_effects = self.cluster_effects.get_row_effects(get_column)
            fixed_eta = fixed_eta + intercepts
            for index, effects in zip(self.cluster_effects.slope_indices, slope_effects, strict=True):
                terms[index] = terms[index][0] + effects, terms[index][1]
        varying_terms = []
        for multiplier, factors in terms:
            varying_factors = []
            for variable, level in factors:
                if model.depends_on_column(variable):
                    varying_factors.append((variable, level))
                else:
                    multiplier = multiplier * code_factor(variable.evaluate(get_column), level)
            if varying_factors:
                varying_terms.append((multiplier, varying_factors))
            else:
                fixed_eta = fixed_eta + multiplier
        y, is_outcome_varying = (
            model.evaluate_outcome(get_column),
            model.depends_on_column(model.formula.outcome),
        )
        is_uninformative = np.isnan(y + fixed_eta + sum(multiplier for multiplier, _ in varying_terms))[0]

        def compute_log_likelihood(candidates: Matrix) -> Matrix:
            get_candidate_column, eta = (
                model.substitute_values(candidates, get_column, get_observed),
                fixed_eta,
            )
            for term, factors in varying_terms:
                for variable, level in factors:
                    term = term * code_factor(variable.evaluate(get_candidate_column), level)
                eta = eta + term
            outcomes = model.evaluate_outcome(get_candidate_column) if is_outcome_varying else y
            with np.errstate(invalid="ignore"):
                log_likelihood = self.parameters.compute_log_likelihood(outcomes, eta)
            # fmax excludes a candidate outside a term's domain, such as a negative value under a log.
            return np.where(is_uninformative, 0.0, np.fmax(log_likelihood, MIN_LOG_LIKELIHOOD))

        return compute_log_likelihood
