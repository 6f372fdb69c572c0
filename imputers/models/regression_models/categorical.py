"""Ordinal and multinomial logistic regression."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from imputers.errors import InvalidParameterError
from imputers.models.fitting.categorical import fit_multinomial, fit_ordinal
from imputers.models.formula import Formula
from imputers.models.model_matrix import MAX_COEFFICIENTS
from imputers.models.pooling import ImputedDatasets, PoolingError
from imputers.models.regression_models.base import RegressionData, RegressionEstimate, RegressionModel
from imputers.schema import Kind
lazy from imputers.models.regression import Regression

MAX_OUTCOME_LEVELS = 100


class _CategoricalModel(RegressionModel):
    ratio_name = "odds ratio"
    has_discrete_outcome = True

    def __init__(self, analysis: Regression, formula: Formula, datasets: ImputedDatasets) -> None:
        super().__init__(analysis, formula, datasets)
        self._outcome_levels = self.levels[formula.outcome]
        if len(self._outcome_levels) > MAX_OUTCOME_LEVELS:
            raise PoolingError(
                f"'{formula.outcome.name}' has {len(self._outcome_levels):,} distinct values, and the family "
                f"'{self.name}' takes at most {MAX_OUTCOME_LEVELS}. Merge levels, or use the family gaussian."
            )


class OrdinalModel(_CategoricalModel):
    name, synonyms, adjective = "ordinal", ("ordered", "proportional_odds"), "proportional-odds ordinal"
    has_intercept_term = False
    sources = ("McCullagh (1980), Journal of the Royal Statistical Society B 42(2), 109-142.",)

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        sample = data.sample
        levels, classes = np.unique(sample.y, return_inverse=True)
        fit = fit_ordinal(sample.x[:, 1:], classes, sample.offset, sample.weights)
        # The fit's columns are centred, which shifts every threshold by the same amount.
        thresholds = fit.thresholds - data.basis[0, 1:] @ fit.coefficients
        names = (
            f"Threshold {low} | {high}" for low, high in pairwise(map(self._format_outcome_level, levels))
        )
        return self._build_estimate(data, fit, dict(zip(names, thresholds.tolist(), strict=True)))

    def _format_order(self) -> str:
        return " < ".join(map(self._describe_outcome_level, self._outcome_levels))

    def iter_notes(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_notes(estimates)
        yield f"An odds ratio above 1 favours the higher levels of {self._format_order()}."

    def iter_cautions(self, estimates: Sequence[RegressionEstimate]) -> Iterator[str]:
        yield from super().iter_cautions(estimates)
        outcome = self.formula.outcome
        column = outcome.columns[0]
        is_unordered = outcome.is_raw_column and self.schema.get_kind(column) == Kind.CATEGORY
        if is_unordered and len(self._outcome_levels) > 2 and not self.schema.get_column(column).levels:
            yield (
                f"'{outcome.name}' has no declared order, so {self._format_order()} was assumed. If that is "
                "wrong, declare the column as ordered, with its levels."
            )


class MultinomialModel(_CategoricalModel):
    """A coefficient is named `level:term`."""

    name, synonyms, adjective = "multinomial", ("nominal",), "multinomial logistic"

    def __init__(self, analysis: Regression, formula: Formula, datasets: ImputedDatasets) -> None:
        super().__init__(analysis, formula, datasets)
        if formula.offsets:
            raise InvalidParameterError("The family 'multinomial' takes no offset(). Remove it.")
        reference = self._get_outcome_reference()
        self._compared_levels = self._outcome_levels[self._outcome_levels != reference]
        if len(self._compared_levels) * len(self.labels) > MAX_COEFFICIENTS:
            raise PoolingError(
                f"The model has more than {MAX_COEFFICIENTS:,} coefficients. Remove a term, or merge levels."
            )
        self.references[formula.outcome.name] = self._format_outcome_level(reference)
        reference_label = self._describe_outcome_level(reference)
        self.labels = {
            f"{self._format_outcome_level(level)}:{name}": (
                f"{self._describe_outcome_level(level)} vs {reference_label}: {label}"
            )
            for level in self._compared_levels
            for name, label in self.labels.items()
        }
        self.term_names *= len(self._compared_levels)

    def fit_data(self, data: RegressionData) -> RegressionEstimate:
        sample = data.sample
        indicators = (sample.y[:, None] == self._compared_levels).astype(float)
        return self._build_estimate(data, fit_multinomial(sample.x, indicators, sample.weights))

    def iter_options(self) -> Iterator[str]:
        yield f"{self.references[self.formula.outcome.name]} as the reference level"
        yield from super().iter_options()
