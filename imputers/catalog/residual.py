from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng, Vector
from imputers.catalog._linear_models import fit_classifier, fit_least_squares, predict_linear
from imputers.catalog._residual_model import fit_flexible_model
from imputers.design import Rows, Task
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.donor_matching import DonorMatcher
from imputers.numerics.linear.least_squares import LinearModel
lazy from imputers.catalog._residual_tree import fit_residual_tree

DONORS_DOC = "The number of nearest rows that a residual is drawn from."
FLEXIBLE_DOC = "Let the data select a transform (such as the log), a nonlinear mean and a trend in variance."


@register("residual")
@dataclass(frozen=True, kw_only=True)
class LocalResidual(ColumnModel):
    """Impute a drawn prediction plus the residual of a donor row with a similar prediction."""

    about: ClassVar[About] = About(
        title="Local residual draws",
        group=Group.DONORS,
        categories="Draws a level by its probability under a logistic regression with drawn parameters.",
        assumes="The observed columns explain why values are missing (MAR), and relations are approximately "
        "linear.",
        variance="Preserves variance, skew and unequal variance, and can extend beyond the observed range.",
        use="For analysis of measurements and scales.",
        source="Morris, White & Royston (2014), BMC Medical Research Methodology 14, 75.",
    )

    donors: int = param(30, low=1, doc=DONORS_DOC)
    flexible: bool = param(False, doc=FLEXIBLE_DOC)
    trees: bool = param(
        False, doc="Draw each residual from a leaf of a decision tree, to follow steps and interactions."
    )

    @property
    def draws(self) -> bool:
        return True

    def uses_logistic_model(self, *, has_classes: bool, is_nominal: bool) -> bool:
        return has_classes

    def fit(self, task: Task, rng: Rng) -> Filler:
        if task.classes is not None:
            return fit_classifier(task, rng, is_stochastic=True, bootstrap=True)
        if self.trees:
            return fit_residual_tree(task, rng)
        if self.flexible:
            return fit_flexible_model(task, self.donors, rng)
        fit = fit_least_squares(task)
        drawn_model, fitted_values = fit.draw_model(rng), predict_linear(fit.model, task.known)
        # In-sample residuals understate the errors, so rescale them to the drawn sigma.
        residual_scale = drawn_model.sigma / (fit.rss / len(fitted_values)) ** 0.5 if fit.rss else 0.0
        residuals = residual_scale * (task.y - fitted_values)
        return partial(_draw_with_residuals, drawn_model, DonorMatcher(fitted_values, self.donors), residuals)


def _draw_with_residuals(
    model: LinearModel, matcher: DonorMatcher, residuals: Vector, rows: Rows, rng: Rng
) -> Vector:
    predictions = predict_linear(model, rows)
    return predictions + residuals.take(matcher.draw_donors(predictions, rng))
