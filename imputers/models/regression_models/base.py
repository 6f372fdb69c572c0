"""What all regression models share: the model matrix, its checks, and the covariance of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, lapack

from imputers.arrays import Mask, Matrix, Vector
from imputers.errors import InvalidParameterError
from imputers.expressions.tokenizer import quote_string
from imputers.formatting import format_count, format_names
from imputers.models.fitting.glm import Sample
from imputers.models.fitting.likelihood import ModelFit
from imputers.models.formula import Formula, Variable, format_term
from imputers.models.model_matrix import ModelMatrixSpec
from imputers.models.pooling import (
    CompleteCases,
    Estimate,
    ImputedDatasets,
    PooledEstimates,
    PoolingError,
    fit_and_pool,
    format_extent,
    get_mean_df,
)
from imputers.models.standard_errors import StandardErrors, select_errors
from imputers.numerics.rubin import FTest
lazy from imputers.models.regression import Regression

COLLINEARITY_TOLERANCE = 1e-10
"""A column is collinear if its residual on the preceding columns is at most this fraction of its norm."""
SEPARATION_THRESHOLD = 100.0
"""A standard error on the link scale, over a column's whole range, that only a diverging estimate reaches."""


@dataclass(frozen=True, eq=False)
class RegressionData:
    """One dataset's rows. `sample.x` is the model matrix times `basis`, and has orthonormal columns."""

    cases: CompleteCases
    sample: Sample
    basis: Matrix
    column_ranges: Vector


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionEstimate(Estimate):
    separation_mask: Mask
    is_converged: bool
    parameters: Mapping[str, float] = field(default_factory=dict)

    def compute_contrast_df(self, contrasts: Matrix) -> Vector | float:
        """Return the complete-data degrees of freedom of each row of `contrasts`."""
        return self.df_complete


class RegressionModel(ABC):
    """A regression, resolved against the datasets that it will be fitted to."""

    name: ClassVar[str]
    synonyms: ClassVar[tuple[str, ...]] = ()
    adjective: ClassVar[str]
    """The words that precede `noun` within a sentence."""
    noun: ClassVar[str] = "regression"
    ratio_name: ClassVar[str | None] = None
    """What exp(coefficient) is called, if that is the figure that is reported."""
    has_intercept_term: ClassVar[bool] = True
    """False if thresholds or a baseline hazard take the place of the intercept."""
    has_discrete_outcome: ClassVar[bool] = False
    separation_cause: ClassVar[str] = "the outcome is predicted perfectly for some rows"
    sources: tuple[str, ...] = ()

    def __init__(self, analysis: Regression, formula: Formula, datasets: ImputedDatasets) -> None:
        self.analysis, self.formula, self.schema = analysis, formula, datasets.schema
        self.errors = self._select_errors(datasets)
        self.datasets = self.errors.select_rows(datasets)
        self.required_columns = [*formula.columns, *formula.group_columns, *self.errors.required_columns]
        variables = [*formula.variables, *formula.random_variables]
        discrete_variables = [variable for variable in variables if variable.is_categorical]
        if self.has_discrete_outcome or formula.outcome.is_categorical:
            discrete_variables.append(formula.outcome)
        self.levels = self._collect_levels(discrete_variables)
        self.matrix_spec = ModelMatrixSpec.from_formula(formula, self.schema, self.levels)

        if not self.has_intercept_term and (formula.terms[0] or len(formula.terms) == 1):
            raise InvalidParameterError(
                f"The formula of {self.adjective} regression must have a predictor, and must not remove the "
                f"intercept; got '{analysis.formula}'."
            )
        reported = slice(0 if self.has_intercept_term else 1, None)
        self.labels = dict(list(self.matrix_spec.format_labels(self.schema).items())[reported])
        """The label of each coefficient, by name."""
        self.term_names = list(map(format_term, self.matrix_spec.source_terms[reported]))
        """The formula's term behind each coefficient."""
        self._start: Vector | None = None
        self.references = dict(self.matrix_spec.references)
        self.outcome_label = formula.outcome.label.replace("==", "=")

    @classmethod
    def get_title(cls) -> str:
        return f"{cls.adjective[0].upper()}{cls.adjective[1:]} {cls.noun}"

    @abstractmethod
    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        """Fit one dataset."""

    def pool_fits(self) -> PooledEstimates[RegressionEstimate]:
        pooled = fit_and_pool(
            self.datasets,
            self.required_columns,
            lambda cases: self.fit_data(self._build_data(cases)),
            get_mean_df,
        )
        # A separated fit has no maximum, and is reported by term.
        failures = [fit for fit in pooled.estimates if not (fit.is_converged or fit.separation_mask.any())]
        if failures:
            raise PoolingError(
                f"The {self.adjective} {self.noun} did not "
                f"converge{format_extent(len(failures), self.datasets.m)}, and pooling only the others "
                "would bias the result. Use fewer terms or random effects, merge rare levels, and check "
                "for extreme values."
            )
        return pooled

    def iter_options(self) -> Iterator[str]:
        """Yield noun phrases for the methods paragraph, to follow "with"."""
        yield from (f"the offset {variable.label}" for variable in self.formula.offsets)
        if () not in self.formula.terms:
            yield "no intercept"
        if self.errors.description:
            yield self.errors.description

    def iter_notes(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        if self.formula.random_effects:
            yield "The coefficients are population averages, estimated by generalised estimating equations."

    def iter_cautions(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        if separated_terms := self.find_separated_terms(estimates):
            separated_count = sum(bool(estimate.separation_mask.any()) for estimate in estimates)
            yield (
                f"{format_names(separated_terms)} cannot be estimated: {self.separation_cause}"
                f"{format_extent(separated_count, len(estimates))} (separation), so ignore those figures. "
                "Merge rare levels, choose a more frequent reference level, or remove the term."
            )

    def test_assumptions(self, estimates: Sequence[RegressionEstimate]) -> dict[str, FTest]:
        return {}

    def find_separated_terms(self, estimates: Sequence[RegressionEstimate]) -> tuple[str, ...]:
        separation_mask = np.any([estimate.separation_mask for estimate in estimates], axis=0)
        return tuple(np.array(list(self.labels))[separation_mask].tolist())

    def get_term_masks(self) -> dict[str, Mask]:
        """Map each of the formula's terms to a mask of its coefficients."""
        return {name: np.array(self.term_names) == name for name in dict.fromkeys(self.term_names)}

    def _select_errors(self, datasets: ImputedDatasets) -> StandardErrors:
        analysis, formula = self.analysis, self.formula
        cluster_column = None if analysis.cluster is None else self.schema.get_index(analysis.cluster)
        if formula.random_effects:
            if formula.random_variables or len(formula.group_columns) > 1:
                raise InvalidParameterError(
                    f"The family '{self.name}' allows for clusters by generalised estimating equations, "
                    "which take one term such as (1 | school), with the outermost cluster. Remove the "
                    "other random effects."
                )
            cluster_column = formula.group_columns[0] if cluster_column is None else cluster_column
        return select_errors(
            datasets,
            weighted=analysis.weighted,
            robust=analysis.robust,
            cluster_column=cluster_column,
            fixed_columns=[variable.columns[0] for variable in formula.variables if variable.is_categorical],
            corrects_df=self.ratio_name is None,
        )

    def _collect_levels(self, variables: list[Variable]) -> dict[Variable, Vector]:
        """Return the sorted values that each variable takes in the complete cases of any dataset."""
        levels = {variable: np.zeros(0) for variable in variables}
        for cases in self.datasets.iter_complete_cases(self.required_columns) if variables else ():
            _check_has_rows(cases)
            for variable in levels:
                levels[variable] = np.union1d(levels[variable], pd.unique(evaluate_variable(variable, cases)))
        return levels

    def _build_data(self, cases: CompleteCases) -> RegressionData:
        formula, names = self.formula, self.matrix_spec.names
        _check_has_rows(cases)
        y = evaluate_variable(formula.outcome, cases)
        if len(y) <= len(self.labels) + (not self.has_intercept_term):
            raise PoolingError(
                f"The model has {format_count(len(self.labels), 'coefficient')} and only "
                f"{format_count(len(y), 'row')} to estimate them from. Use fewer predictors."
            )
        if formula.event is None and not np.ptp(y):
            raise PoolingError(
                f"'{formula.outcome.name}' is constant in the rows used. Choose another outcome."
            )
        values = {variable: evaluate_variable(variable, cases) for variable in formula.variables}
        x = self.matrix_spec.build_matrix(values, len(y))
        basis = compute_orthonormalizer(x, names)
        offset = sum((evaluate_variable(variable, cases) for variable in formula.offsets), np.zeros(len(y)))
        sample = Sample((basis.T @ x.T).T, y, offset, self.errors.get_weights(cases))
        return RegressionData(cases, sample, basis, np.ptp(x, axis=0))

    def _keep_start(self, estimate: RegressionEstimate) -> None:
        """The datasets are alike, so one fit is a good start for the next."""
        is_finite = estimate.is_converged and not estimate.separation_mask.any()
        self._start = estimate.values if is_finite else None

    def _format_outcome_level(self, level: float) -> str:
        outcome = self.formula.outcome
        return self.schema.format_value(outcome.columns[0], level) if outcome.is_raw_column else f"{level:g}"

    def _describe_outcome_level(self, level: float) -> str:
        return self.schema.describe_level(self.formula.outcome.name, self._format_outcome_level(level))

    def _get_outcome_reference(self) -> float:
        """Return the outcome's baseline: the level that the user named, or else the first."""
        outcome, levels = self.formula.outcome, self.levels[self.formula.outcome]
        reference = outcome.reference
        if self.analysis.reference is not None:
            reference = self.schema.parse_value(outcome.columns[0], self.analysis.reference)
        if reference is not None and reference not in levels:
            raise PoolingError(
                f"No complete case has the reference level of '{outcome.name}'. "
                f"Choose one of {format_names(map(self._format_outcome_level, levels))}."
            )
        return float(levels[0]) if reference is None else reference

    def _resolve_binary_outcome(self) -> float | None:
        """Return the value that is coded as 1, and name it in `outcome_label`. None if it is numeric."""
        outcome = self.formula.outcome
        if (levels := self.levels.get(outcome)) is None:
            return None
        event_value = float(levels[-1 if self._get_outcome_reference() == levels[0] else 0])
        event_label = self._describe_outcome_level(event_value)
        if len(levels) > 2:
            example = self._format_outcome_level(event_value)
            example = quote_string(example) if outcome.is_categorical else example
            raise PoolingError(
                f"'{outcome.name}' has {len(levels):,} distinct values, and the family '{self.name}' takes "
                f"two. Use the family ordinal or multinomial, or specify the event, as in {outcome.name} == "
                f"{example} ~ ..."
            )
        if outcome.is_raw_column:
            self.outcome_label = f"{outcome.name} = {event_label}"
        return event_value

    def _build_estimate(
        self,
        data: RegressionData,
        fit: ModelFit,
        parameters: Mapping[str, float] | None = None,
        information_count: int | None = None,
    ) -> RegressionEstimate:
        """Convert `fit` to the original units. `information_count` replaces the row count in the df."""
        # With the intercept first, the other orthonormal columns are centred, and do not depend on it.
        reported = slice(0 if self.has_intercept_term else 1, None)
        basis, ranges = data.basis[reported, reported], data.column_ranges[reported]
        coefficient_count = len(fit.coefficients)
        if (equation_count := coefficient_count // len(basis)) > 1:
            basis, ranges = block_diag(*[basis] * equation_count), np.tile(ranges, equation_count)
        covariance = basis @ fit.covariance @ basis.T
        separation_mask = np.zeros(coefficient_count, dtype=bool)
        if self.ratio_name and np.isfinite(covariance).all():
            separation_mask = np.abs(covariance.diagonal()) * ranges**2 > SEPARATION_THRESHOLD**2

        df: float = max((information_count or data.cases.row_count) - coefficient_count, 1)
        if not self.errors.is_model_based:
            covariance, robust_df = self.errors.estimate_covariance(
                fit.compute_influence() @ basis.T, data.cases.row_mask, coefficient_count
            )
            df = min(df, robust_df)
        if self.datasets.m == 1 and self.ratio_name and self.errors.has_independent_rows:
            df = np.inf  # a single maximum-likelihood fit has z intervals
        return RegressionEstimate(
            list(self.labels),
            basis @ fit.coefficients,
            covariance,
            df,
            separation_mask=separation_mask,
            is_converged=fit.is_converged,
            parameters=parameters or {},
        )


def _check_has_rows(cases: CompleteCases) -> None:
    if not cases.row_count:
        raise PoolingError(
            "No row has a value in every column of the model. Remove the column with the most missing values."
        )


def evaluate_variable(variable: Variable, cases: CompleteCases) -> Vector:
    values = variable.evaluate(cases.get_unfiltered_column)[cases.row_mask]
    if undefined_count := len(values) - int(np.count_nonzero(np.isfinite(values))):
        raise PoolingError(
            f"'{variable.name}' is undefined in {format_count(undefined_count, 'row')}, as with the log of 0 "
            "or a division by 0. Change the term, or declare bounds for the column's imputed values."
        )
    return values


@lru_cache(maxsize=4)
def _get_upper_triangle(size: int) -> Matrix:
    return np.triu(np.ones((size, size)))


def compute_orthonormalizer(x: Matrix, names: list[str]) -> Matrix:
    """Return B such that x B has orthonormal columns, so that no fit depends on the columns' units."""
    coefficient_count = x.shape[1]
    r_factor = lapack.dgeqrf(x)[0][:coefficient_count] * _get_upper_triangle(coefficient_count)
    is_collinear = np.abs(r_factor.diagonal()) <= COLLINEARITY_TOLERANCE * np.hypot.reduce(r_factor)
    if is_collinear.any():
        raise PoolingError(
            f"'{names[int(is_collinear.argmax())]}' cannot be estimated: in the rows used it is constant, "
            "has no rows, or is collinear with the preceding terms. Remove it, or merge rare levels."
        )
    return lapack.dtrtri(r_factor)[0]
