from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng
from imputers.catalog._linear_models import fit_classifier, fit_least_squares, predict_linear
from imputers.design import Task
from imputers.method import About, ColumnModel, Filler, Group, param, register


@register("regression")
@dataclass(frozen=True, kw_only=True)
class RegressionPrediction(ColumnModel):
    """Impute the value that a regression on the other columns predicts."""

    about: ClassVar[About] = About(
        title="Regression prediction",
        group=Group.REGRESSION,
        categories="Takes the most probable level under a logistic regression.",
        assumes="The observed columns explain why values are missing (MAR), and relations are approximately "
        "linear.",
        variance="Shrinks it, and strengthens correlations: imputed values lie on the regression line.",
        use="For fast, accurate predictions. Not for standard errors.",
        source="Buck (1960), JRSS B 22(2), 302-306.",
    )
    uses_level_effects: ClassVar[bool] = True

    ridge: float = param(0.0, low=0, doc="The ridge penalty, as a proportion of each predictor's variance.")

    def fit(self, task: Task, rng: Rng) -> Filler:
        if task.classes is not None:
            return fit_classifier(task, rng, is_stochastic=False, bootstrap=False)
        return partial(predict_linear, fit_least_squares(task, self.ridge).model)
