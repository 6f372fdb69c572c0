from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng, Vector
from imputers.catalog._linear_models import (
    fit_classifier,
    fit_least_squares,
    predict_linear,
    predict_linear_float32,
)
from imputers.design import Rows, Task
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.donor_matching import DonorMatcher
from imputers.numerics.linear.least_squares import LinearModel


@register("pmm")
@dataclass(frozen=True, kw_only=True)
class MeanMatching(ColumnModel):
    """Impute the observed value of a donor row with a similar prediction."""

    about: ClassVar[About] = About(
        title="Predictive mean matching",
        group=Group.DONORS,
        categories="Matches binary and ordered categories like numbers; draws any other from a logistic "
        "regression.",
        assumes="The observed columns explain why values are missing (MAR), and every incomplete row has "
        "similar observed rows.",
        variance="Preserves variance and the shape of the distribution. It cannot extend beyond its donors, "
        "so it is biased where missing values lie at the extremes.",
        use="For analysis of skewed, bounded or coded columns.",
        source="Little (1988), Journal of Business & Economic Statistics 6(3), 287-296.",
        copies_values=True,
    )
    is_exact: ClassVar[bool] = True
    uses_donors: ClassVar[bool] = True

    donors: int = param(5, low=1, doc="The number of nearest rows that a value is drawn from.")

    @property
    def draws(self) -> bool:
        return True

    def uses_logistic_model(self, *, has_classes: bool, is_nominal: bool) -> bool:
        return is_nominal

    def fit(self, task: Task, rng: Rng) -> Filler:
        if not task.has_order:
            return fit_classifier(task, rng, is_stochastic=True, bootstrap=True)
        fit = fit_least_squares(task)
        # Type 1 matching: donors use the fitted coefficients and recipients use drawn ones, so that
        # imputations differ even with a single predictor.
        matcher = DonorMatcher(predict_linear_float32(fit.model, task.known), self.donors)
        return partial(_match_donors, fit.draw_model(rng), matcher, task.y)


def _match_donors(model: LinearModel, matcher: DonorMatcher, y: Vector, rows: Rows, rng: Rng) -> Vector:
    return y.take(matcher.draw_donors(predict_linear(model, rows), rng))
