"""Linear mixed models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.errors import InvalidParameterError
from imputers.formatting import format_count, format_list
from imputers.models.fitting.mixed import MixedFit, RandomTerm, SatterthwaiteApproximation, fit_mixed_model
from imputers.models.formula import Formula, RandomEffect, format_term_label
from imputers.models.model_matrix import ModelMatrixSpec
from imputers.models.pooling import CompleteCases, ImputedDatasets, PoolingError, format_extent
from imputers.models.regression_models.base import (
    RegressionData,
    RegressionEstimate,
    compute_orthonormalizer,
    evaluate_variable,
)
from imputers.models.regression_models.glm import LinearModel
from imputers.models.standard_errors import ModelBasedErrors, StandardErrors
from imputers.schema import Structure
lazy from imputers.models.regression import Regression

MAX_VARIANCE_PARAMETERS = 28
MAX_CROSSED_CELLS = 20_000_000
"""The limit on the number of effects of the largest grouping, times that of the other groupings."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _MixedEstimate(RegressionEstimate):
    satterthwaite: SatterthwaiteApproximation
    basis: Matrix
    group_counts: dict[str, int]
    is_singular: bool

    def compute_contrast_df(self, contrasts: Matrix) -> Vector:
        return self.satterthwaite.compute_df(contrasts @ self.basis)


class MixedModel(LinearModel):
    noun = "mixed model"
    sources = ("Bates, Mächler, Bolker & Walker (2015), Journal of Statistical Software 67(1), 1-48.",)

    def __init__(self, analysis: Regression, formula: Formula, datasets: ImputedDatasets) -> None:
        super().__init__(analysis, formula, datasets)
        self._random_specs = [
            ModelMatrixSpec.from_formula(replace(formula, terms=effect.terms), self.schema, self.levels)
            for effect in formula.random_effects
        ]
        sizes = [len(spec.names) for spec in self._random_specs]
        if (parameter_count := sum(size * (size + 1) // 2 for size in sizes)) > MAX_VARIANCE_PARAMETERS:
            raise PoolingError(
                f"The random effects have {parameter_count} variances and covariances; the maximum is "
                f"{MAX_VARIANCE_PARAMETERS}. Remove a random slope."
            )

    def _select_errors(self, datasets: ImputedDatasets) -> StandardErrors:
        if self.analysis.robust or self.analysis.cluster is not None:
            raise InvalidParameterError(
                "A mixed model allows for clusters through its random effects, and takes neither `robust` "
                "nor `cluster`. Remove that option, or the random effects."
            )
        weight_names = self.schema.get_names(self.schema.get_structure_columns(Structure.WEIGHT))
        if weight_names and self.analysis.weighted:
            raise PoolingError(
                f"A mixed model cannot apply the sampling weight '{weight_names[0]}'. Remove the random "
                "effects for a weighted regression with design-based standard errors, or turn the weights "
                "off (weighted=False, --unweighted)."
            )
        return ModelBasedErrors()

    def _format_grouping(self, effect: RandomEffect) -> str:
        return ":".join(self.schema.get_names(effect.group_columns))

    def _build_terms(self, cases: CompleteCases) -> tuple[list[RandomTerm], list[Matrix]]:
        """Return the random terms, with standardised columns, and the basis of each."""
        values = {variable: evaluate_variable(variable, cases) for variable in self.formula.random_variables}
        row_count = cases.row_count
        groupings: dict[tuple[int, ...], Index] = {}
        terms, bases = [], []
        for effect, spec in zip(self.formula.random_effects, self._random_specs, strict=True):
            z = spec.build_matrix(values, row_count)
            groups = groupings.setdefault(effect.group_columns, cases.encode_groups(effect.group_columns))
            term = RandomTerm(z, groups)
            if term.group_count < 2 or term.effect_count >= row_count:
                raise PoolingError(
                    f"The random effects of '{self._format_grouping(effect)}' cannot be estimated from "
                    f"{format_count(term.group_count, 'group')} and {format_count(row_count, 'row')}: they "
                    "need at least 2 groups, and more rows than effects. Remove a random slope, or the term."
                )
            bases.append(compute_orthonormalizer(z, spec.names) * np.sqrt(row_count))
            terms.append(replace(term, z=z @ bases[-1]))
        largest_term = max(terms, key=lambda term: term.effect_count)
        other_count = sum(term.effect_count for term in terms if term.groups is not largest_term.groups)
        if largest_term.effect_count * other_count > MAX_CROSSED_CELLS:
            raise PoolingError(
                f"The groupings have {largest_term.effect_count:,} and {other_count:,} random effects, which "
                "is too many to fit together. Keep one grouping, or use cluster-robust standard errors."
            )
        return terms, bases

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        sample, basis = self._encode_sample(data), data.basis
        terms, bases = self._build_terms(data.cases)
        fit = fit_mixed_model(sample.x, sample.y - sample.offset, terms, self._start)
        if fit is None:
            raise PoolingError(
                f"The terms predict '{self.formula.outcome.name}' exactly, so it has no variance to divide. "
                "Remove the predictor that it is computed from."
            )
        # The datasets are alike, so one fit is a good start for the next.
        self._start = fit.theta if fit.is_converged else None
        groupings = map(self._format_grouping, self.formula.random_effects)
        return _MixedEstimate(
            list(self.labels),
            basis @ fit.coefficients,
            basis @ fit.covariance @ basis.T,
            fit.satterthwaite.compute_df(basis),
            separation_mask=np.zeros(len(basis), dtype=bool),
            is_converged=fit.is_converged,
            parameters=self._collect_variance_components(fit, bases),
            satterthwaite=fit.satterthwaite,
            basis=basis,
            group_counts={name: term.group_count for name, term in zip(groupings, terms, strict=True)},
            is_singular=fit.is_singular,
        )

    def _collect_variance_components(self, fit: MixedFit, bases: list[Matrix]) -> dict[str, float]:
        components = {}
        mean_variances: dict[str, float] = {}
        for effect, spec, basis, standardized in zip(
            self.formula.random_effects, self._random_specs, bases, fit.random_covariances, strict=True
        ):
            grouping, labels = self._format_grouping(effect), list(spec.format_labels(self.schema).values())
            covariance = basis @ standardized @ basis.T
            for index, label in enumerate(labels):
                components[f"Variance of {label} ({grouping})"] = float(covariance[index, index])
            for row, column in combinations(range(len(labels)), 2):
                name = f"Covariance of {labels[row]} and {labels[column]} ({grouping})"
                components[name] = float(covariance[row, column])
            # The trace is the rows' mean variance, which extends the ICC to random slopes: Johnson (2014),
            # Methods in Ecology and Evolution 5(9), 944-946.
            mean_variances[grouping] = mean_variances.get(grouping, 0.0) + float(standardized.trace())
        components["Residual variance"] = fit.residual_variance
        total_variance = fit.residual_variance + sum(mean_variances.values())
        for grouping, variance in mean_variances.items():
            components["ICC" if len(mean_variances) == 1 else f"ICC ({grouping})"] = variance / total_variance
        return components

    def iter_options(self) -> Iterator[str]:
        for effect in self.formula.random_effects:
            effects = [
                f"slope of {format_term_label(term)}" if term else "intercept" for term in effect.terms
            ]
            yield f"a random {format_list(effects)} for each {self._format_grouping(effect)}"
        yield from super().iter_options()
        yield "REML estimation"
        yield "Satterthwaite's degrees of freedom"

    def iter_notes(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        assert isinstance(estimates[0], _MixedEstimate)
        counts = (f"{count:,} of '{name}'" for name, count in estimates[0].group_counts.items())
        yield f"Groups: {format_list(counts)}."

    def iter_cautions(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        fits = [estimate for estimate in estimates if isinstance(estimate, _MixedEstimate)]
        if singular_count := sum(fit.is_singular for fit in fits):
            yield (
                f"The fit is singular{format_extent(singular_count, len(fits))}: a variance is estimated as "
                "0, or a correlation as 1 or -1. Those fits are pooled with the others. The data may not "
                "support all the random effects: remove a random slope, or the term whose variance is near "
                "0."
            )
