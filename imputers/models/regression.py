"""Regression, fitted to each imputed dataset and pooled."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from imputers.arrays import Mask
from imputers.errors import InvalidParameterError
from imputers.formatting import format_list, format_names
from imputers.models.cell_counts import count_model_cells
from imputers.models.formula import format_term_label, parse_formula
from imputers.models.pooling import (
    RATIO_COLUMNS,
    Analysis,
    ImputedDatasets,
    PooledEstimates,
    PooledResult,
    convert_to_names,
)
from imputers.models.regression_models import get_model_type, select_model_type
from imputers.models.regression_models.base import RegressionEstimate, RegressionModel
from imputers.models.regression_models.cox import CoxModel
from imputers.models.regression_models.glm import LinearModel
from imputers.schema import Schema

_SURVIVAL_OUTCOME = re.compile(r"\s*Surv\s*\(")


@dataclass(frozen=True)
class Regression(Analysis):
    """A linear, generalised linear, mixed or Cox regression.

    Parameters
    ----------
    formula : str
        In R's notation, such as ``"y ~ x + C(group)"``, ``"y ~ x + (1 + x | school)"`` or
        ``"Surv(years, died) ~ age + strata(sex)"``. A random effect gives a linear mixed model in the
        gaussian family, and generalised estimating equations in the others.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "ordinal", "multinomial", "cox"}
        A ``Surv()`` outcome implies "cox".
    robust : bool, optional
        By default, standard errors allow for the table's clusters or time order, and for overdispersed
        counts. True also makes them robust to heteroscedasticity on other tables; False makes them
        model-based.
    cluster : str, optional
        The column that identifies clusters of related rows, in place of the table's.
    joint : str or tuple of str
        Terms to test jointly. A term with several coefficients always gets its own joint test.
    reference : str, optional
        The baseline level of a multinomial or binary outcome. The default is its first level.
    where : str, optional
        A condition that selects the rows, such as ``"week == 12"``.
    weighted : bool
        Whether to apply the table's sampling weights and strata, if it has any.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Regression, impute
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [2.1, 3.9, None, 8.2, 9.8, None, 14.1, 16]})
    >>> impute(frame, m=3).analyse(Regression("y ~ x")).table.index.tolist()
    ['Intercept', 'x']
    """

    formula: str
    family: str = "gaussian"
    robust: bool | None = None
    cluster: str | None = None
    joint: str | Sequence[str] = ()
    _: KW_ONLY
    reference: str | None = None

    def __post_init__(self) -> None:
        family = get_model_type(self.family).name
        if family == LinearModel.name and _SURVIVAL_OUTCOME.match(str(self.formula)):
            family = CoxModel.name
        object.__setattr__(self, "family", family)
        object.__setattr__(self, "joint", convert_to_names(self.joint, "joint"))

    @property
    def regression(self) -> Regression:
        return self

    def get_model_columns(self, schema: Schema) -> tuple[int, ...]:
        formula = parse_formula(self.formula, schema)
        select_model_type(self.family, formula)  # rejects a mismatch before anything is imputed
        return formula.columns

    def resolve_model(self, datasets: ImputedDatasets) -> RegressionModel:
        formula = parse_formula(self.formula, datasets.schema)
        model = select_model_type(self.family, formula)(self, formula, datasets)
        if self.reference is not None and (
            formula.outcome not in model.levels or not model.has_intercept_term
        ):
            raise InvalidParameterError(
                f"`reference` applies to a binary or multinomial outcome; got the family '{self.family}'. "
                'For a predictor, write C(region, ref="north") in the formula.'
            )
        return model

    def pool_datasets(self, datasets: ImputedDatasets) -> PooledResult:
        model = self.resolve_model(datasets)
        return self.build_result(model, model.pool_fits())

    def build_result(
        self, model: RegressionModel, pooled: PooledEstimates[RegressionEstimate]
    ) -> PooledResult:
        table, estimates, datasets = pooled.build_table(), pooled.estimates, model.datasets
        if model.ratio_name:
            with np.errstate(over="ignore"):
                table[RATIO_COLUMNS] = np.exp(table[["estimate", "ci_low", "ci_high"]].to_numpy())
        result = PooledResult(
            title=f"{model.get_title()} of {model.outcome_label}",
            description=_describe_model(model),
            table=table,
            m=datasets.m,
            row_count=min(pooled.row_counts),
            tests={name: pooled.compute_joint_test(mask) for name, mask in self._select_tests(model).items()},
            ratio_name=model.ratio_name,
            labels=model.labels,
            references=model.references,
            separated_terms=model.find_separated_terms(estimates),
            parameters=_average_parameters(estimates),
            assumption_tests=model.test_assumptions(estimates),
            cell_counts=count_model_cells(model),
            sources=model.sources,
            notes=(
                *datasets.describe_incomplete_rows(model.required_columns, pooled.row_counts),
                *model.iter_notes(estimates),
            ),
            cautions=tuple(model.iter_cautions(estimates)),
        )
        return model.errors.annotate_result(result, datasets, model.required_columns)

    def _select_tests(self, model: RegressionModel) -> dict[str, Mask]:
        """Map the name of each joint test to a mask of its coefficients."""
        term_masks = model.get_term_masks()
        test_masks = {
            name: mask for name, mask in term_masks.items() if mask.sum() > 1 and name != "Intercept"
        }
        if unknown_names := [
            name for name in self.joint if name not in term_masks and name not in model.labels
        ]:
            raise InvalidParameterError(
                f"The model has no term {format_names(unknown_names)} to test. "
                f"Its terms are {format_names(term_masks, max_items=30)}."
            )
        if self.joint:
            joint_mask = np.isin(model.term_names, self.joint) | np.isin(list(model.labels), self.joint)
            test_masks[" + ".join(self.joint)] = joint_mask
        return test_masks


def _average_parameters(estimates: Sequence[RegressionEstimate]) -> dict[str, float]:
    """A threshold is absent from a dataset that has no row at one of its levels."""
    values: dict[str, list[float]] = {}
    for estimate in estimates:
        for name, value in estimate.parameters.items():
            values.setdefault(name, []).append(value)
    return {name: float(np.mean(dataset_values)) for name, dataset_values in values.items()}


def _describe_model(model: RegressionModel) -> str:
    term_labels = [format_term_label(term) for term in model.formula.terms if term]
    options = list(model.iter_options())
    terms_clause = f" on {format_list(term_labels)}" if term_labels else ""
    options_clause = f", with {format_list(options)}," if options else ""
    return (
        f"A {model.adjective} {model.noun} of {model.outcome_label}{terms_clause}{options_clause} "
        "was fitted to each imputed dataset"
    )
