from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng
from imputers.catalog._linear_models import draw_normal, fit_classifier, fit_least_squares
from imputers.design import Task
from imputers.method import About, ColumnModel, Filler, Group, register


@register("stochastic")
@dataclass(frozen=True, kw_only=True)
class StochasticRegression(ColumnModel):
    """Impute a regression's prediction plus normal noise with the residual variance."""

    about: ClassVar[About] = About(
        title="Stochastic regression",
        group=Group.REGRESSION,
        categories="Draws a level by its probability under a logistic regression.",
        assumes="The observed columns explain why values are missing (MAR), with linear relations and "
        "normal residuals.",
        variance="Preserves variance and correlations, but ignores parameter uncertainty, so pooled "
        "intervals are slightly too narrow.",
        use="For one realistic imputed dataset. For pooling, prefer bayes or auto.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
    )
    has_normal_draws: ClassVar[bool] = True
    has_fixed_parameters: ClassVar[bool] = True

    @property
    def draws(self) -> bool:
        return True

    def fit(self, task: Task, rng: Rng) -> Filler:
        if task.classes is not None:
            return fit_classifier(task, rng, is_stochastic=True, bootstrap=False)
        return partial(draw_normal, fit_least_squares(task).model)
