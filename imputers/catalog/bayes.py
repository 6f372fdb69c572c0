from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng
from imputers.catalog._linear_models import draw_normal, fit_classifier, fit_least_squares
from imputers.design import Task
from imputers.method import About, ColumnModel, Filler, Group, register


@register("bayes")
@dataclass(frozen=True, kw_only=True)
class BayesianRegression(ColumnModel):
    """Draw a regression model from its posterior, then draw each missing value from that model."""

    about: ClassVar[About] = About(
        title="Bayesian regression",
        group=Group.REGRESSION,
        categories="Draws a level by its probability under a logistic regression with drawn parameters.",
        assumes="The observed columns explain why values are missing (MAR), with linear relations and "
        "normal residuals.",
        variance="Preserves variance and correlations, and carries parameter uncertainty into pooled "
        "intervals.",
        use="For analysis, when columns are approximately normal.",
        source="Rubin (1987), Multiple Imputation for Nonresponse in Surveys.",
    )
    has_normal_draws: ClassVar[bool] = True

    @property
    def draws(self) -> bool:
        return True

    def uses_logistic_model(self, *, has_classes: bool, is_nominal: bool) -> bool:
        return has_classes

    def fit(self, task: Task, rng: Rng) -> Filler:
        if task.classes is not None:
            return fit_classifier(task, rng, is_stochastic=True, bootstrap=True)
        return partial(draw_normal, fit_least_squares(task).draw_model(rng))
