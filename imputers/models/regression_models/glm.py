"""Linear, logistic, Poisson and negative binomial regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import special

from imputers.arrays import Matrix, Vector
from imputers.models.families import BINOMIAL, GAUSSIAN, POISSON, Family
from imputers.models.fitting import glm
from imputers.models.formula import Formula
from imputers.models.pooling import ImputedDatasets, PooledEstimates, PoolingError, format_extent
from imputers.models.regression_models.base import RegressionData, RegressionEstimate, RegressionModel
from imputers.models.standard_errors import ClusterErrors
lazy from imputers.models.regression import Regression

OVERDISPERSION_P_VALUE = 0.05
MIN_OVERDISPERSION = 1.05
"""Less than this changes a standard error too little to matter, however significant it is."""
MAX_LEVERAGE = 0.99
DISPERSION_NAME = "Dispersion (alpha)"


class GeneralisedLinearModel(RegressionModel):
    """A model of the outcome's mean through one linear predictor."""

    family: ClassVar[Family]
    mean_name: ClassVar[str] = "mean"

    def __init__(self, analysis: Regression, formula: Formula, datasets: ImputedDatasets) -> None:
        super().__init__(analysis, formula, datasets)
        self._event_value = self._resolve_binary_outcome()

    def _encode_sample(self, data: RegressionData) -> glm.Sample:
        sample = data.sample
        if self._event_value is not None:
            return replace(sample, y=(sample.y == self._event_value).astype(float))
        if self.family.has_count_outcome and sample.y.min() < 0:
            raise PoolingError(
                f"{self.get_title()} needs counts, and '{self.formula.outcome.name}' has negative values. If "
                "those are imputed, give the column a lower bound of 0, or impute with auto or pmm."
            )
        return sample


class LinearModel(GeneralisedLinearModel):
    family = GAUSSIAN
    name, synonyms, adjective = GAUSSIAN.name, GAUSSIAN.synonyms, GAUSSIAN.adjective

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        return self._build_estimate(data, glm.fit_least_squares(self._encode_sample(data)))


class _CanonicalModel(GeneralisedLinearModel):
    """Maximum likelihood; with `(1 | cluster)`, estimating equations with an exchangeable correlation."""

    @property
    def _is_exchangeable(self) -> bool:
        # Sampling weights are only valid with a working correlation of independence.
        return bool(self.formula.random_effects) and isinstance(self.errors, ClusterErrors)

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        sample = self._encode_sample(data)
        start = None if self._start is None else np.linalg.solve(data.basis, self._start)
        fit = glm.fit_glm(self.family, sample, start)
        estimate = self._build_estimate(data, fit)
        self._keep_start(estimate)
        if not self._is_exchangeable or estimate.separation_mask.any():
            return self._add_diagnostics(estimate, data, fit)
        clusters = data.cases.encode_groups(self.formula.group_columns)
        gee_fit = glm.fit_exchangeable_gee(self.family, sample, clusters, fit.coefficients)
        return self._build_estimate(data, gee_fit, {"Working correlation": gee_fit.working_correlation})

    def _add_diagnostics(
        self, estimate: RegressionEstimate, data: RegressionData, fit: glm.GlmFit
    ) -> RegressionEstimate:
        return estimate

    def iter_options(self) -> Iterator[str]:
        if self._is_exchangeable:
            yield "generalised estimating equations under an exchangeable working correlation"
        yield from super().iter_options()


class LogisticModel(_CanonicalModel):
    family = BINOMIAL
    name, synonyms, adjective = BINOMIAL.name, BINOMIAL.synonyms, BINOMIAL.adjective
    ratio_name = BINOMIAL.ratio_name
    mean_name = "probability"
    has_discrete_outcome = True


@dataclass(frozen=True, eq=False, kw_only=True)
class _PoissonEstimate(RegressionEstimate):
    dispersion: float
    residual_df: int
    sandwich_covariance: Matrix


class PoissonModel(_CanonicalModel):
    """By default, overdispersed counts get sandwich standard errors."""

    family = POISSON
    name, adjective, ratio_name = POISSON.name, POISSON.adjective, POISSON.ratio_name
    mean_name = "rate"

    def _add_diagnostics(
        self, estimate: RegressionEstimate, data: RegressionData, fit: glm.GlmFit
    ) -> RegressionEstimate:
        if not self.errors.is_model_based:
            return estimate
        # HC3: MacKinnon & White (1985), Journal of Econometrics 29(3), 305-325.
        leverages: Vector = np.minimum(glm.compute_leverages(self.family, data.sample, fit), MAX_LEVERAGE)
        influence = fit.compute_influence() @ data.basis.T / (1 - leverages)[:, None]
        return _PoissonEstimate(
            **vars(estimate),
            dispersion=fit.dispersion,
            residual_df=len(influence) - len(fit.coefficients),
            sandwich_covariance=influence.T @ influence,
        )

    def pool_fits(self) -> PooledEstimates[RegressionEstimate]:
        pooled = super().pool_fits()
        if self.analysis.robust is False or _find_overdispersion(pooled.estimates) is None:
            return pooled
        estimates: list[RegressionEstimate] = [
            replace(estimate, covariance=estimate.sandwich_covariance)
            for estimate in pooled.estimates
            if isinstance(estimate, _PoissonEstimate)
        ]
        return replace(pooled, estimates=estimates)

    def iter_notes(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_notes(estimates)
        if self.analysis.robust is not False and (dispersion := _find_overdispersion(estimates)):
            yield f"{_describe_overdispersion(dispersion)}, so the standard errors are robust (HC3)."

    def iter_cautions(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_cautions(estimates)
        if self.analysis.robust is False and (dispersion := _find_overdispersion(estimates)):
            yield (
                f"{_describe_overdispersion(dispersion)}, so these intervals are too narrow. Use robust "
                "standard errors."
            )


def _find_overdispersion(estimates: Sequence[RegressionEstimate]) -> float | None:
    """Return the mean dispersion of model-based Poisson fits, if Pearson's test finds it above 1."""
    poisson_estimates = [estimate for estimate in estimates if isinstance(estimate, _PoissonEstimate)]
    if not poisson_estimates:
        return None
    dispersion = float(np.mean([estimate.dispersion for estimate in poisson_estimates]))
    df = poisson_estimates[0].residual_df
    is_significant = special.chdtrc(df, dispersion * df) < OVERDISPERSION_P_VALUE
    return dispersion if is_significant and dispersion > MIN_OVERDISPERSION else None


def _describe_overdispersion(dispersion: float) -> str:
    return f"The counts vary {dispersion:.1f} times as much as a Poisson model assumes (overdispersion)"


class NegativeBinomialModel(GeneralisedLinearModel):
    family = POISSON
    name, synonyms, adjective = "negative_binomial", ("negbin", "nb"), "negative binomial"
    ratio_name = POISSON.ratio_name
    mean_name = "rate"

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        fit = glm.fit_negative_binomial(self._encode_sample(data))
        return self._build_estimate(data, fit, {DISPERSION_NAME: fit.dispersion})

    def iter_notes(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_notes(estimates)
        if poisson_count := sum(not estimate.parameters[DISPERSION_NAME] for estimate in estimates):
            yield (
                f"The counts are not overdispersed{format_extent(poisson_count, len(estimates))}, where the "
                "fit equals a Poisson regression."
            )
