"""One class for each kind of regression: it codes the outcome, fits a dataset, and explains the result."""

from collections.abc import Mapping

from imputers.errors import InvalidParameterError
from imputers.models.families import find_family
from imputers.models.formula import Formula
from imputers.models.regression_models.base import RegressionModel
from imputers.models.regression_models.categorical import MultinomialModel, OrdinalModel
from imputers.models.regression_models.cox import CoxModel
from imputers.models.regression_models.glm import (
    LinearModel,
    LogisticModel,
    NegativeBinomialModel,
    PoissonModel,
)
from imputers.models.regression_models.mixed import MixedModel

MODELS: Mapping[str, type[RegressionModel]] = {
    model.name: model
    for model in (
        LinearModel,
        LogisticModel,
        PoissonModel,
        NegativeBinomialModel,
        OrdinalModel,
        MultinomialModel,
        CoxModel,
    )
}
"""By family name."""


def get_model_type(family: str) -> type[RegressionModel]:
    """Return the model of the family with this name or synonym, in any letter case."""
    return find_family(family, MODELS.values())


def select_model_type(family: str, formula: Formula) -> type[RegressionModel]:
    model_type = get_model_type(family)
    if (model_type is CoxModel) != (formula.event is not None):
        raise InvalidParameterError(
            f"The family '{CoxModel.name}' and an outcome such as Surv(years, died) need each other; got the "
            f"family '{family}' and the outcome '{formula.outcome.name}'."
        )
    return MixedModel if model_type is LinearModel and formula.random_effects else model_type
