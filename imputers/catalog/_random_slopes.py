"""A linear mixed model with random slopes, as a likelihood for imputing its predictors.

Given a draw of each cluster's coefficients, the rows are independent, as in a single-level model.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from imputers.arrays import ColumnGetter, Index, Matrix, Rng, Vector
from imputers.catalog._model_terms import get_random_slopes
from imputers.catalog._outcome_likelihoods import OutcomeDraw, compute_glm_log_likelihood
from imputers.models.families import GAUSSIAN
from imputers.models.formula import Formula
from imputers.models.model_matrix import ModelMatrixSpec
from imputers.numerics.multilevel.mixed_model import MixedDraw, MixedStatistics, draw_mixed_model

BURN_IN_STEPS = 6
STEP_COUNT = 2


@dataclass(frozen=True, eq=False)
class ClusterEffects:
    """Each cluster's deviations from the fixed coefficients, in the model matrix's units."""

    group_column: int
    labels: Vector
    slope_indices: Index
    effects: Matrix
    """Shape (1 + slopes, clusters): the intercept, and then the coefficients of `slope_indices`."""

    def get_row_effects(self, get_column: ColumnGetter) -> Matrix:
        """Return the effects of each row's cluster; 0 for a cluster that the training rows lack."""
        labels = get_column(self.group_column)
        codes = self.labels.searchsorted(labels).clip(max=len(self.labels) - 1)
        return self.effects[:, codes] * (self.labels[codes] == labels)


@dataclass(frozen=True, eq=False)
class RandomSlopeOutcome:
    group_column: int
    slope_indices: Index
    """The columns of the model matrix whose coefficients vary between clusters."""
    _previous_draws: list[MixedDraw] = field(default_factory=list)
    """Empty, or the last state of the Gibbs sampler."""

    @classmethod
    def from_formula(cls, formula: Formula, matrix_spec: ModelMatrixSpec) -> Self | None:
        if not (slopes := get_random_slopes(formula)):
            return None
        terms = {slope.term for slope in slopes}
        return cls(
            slopes[0].group_column, np.flatnonzero([term in terms for term in matrix_spec.source_terms])
        )

    def draw_parameters(
        self, get_column: ColumnGetter, x: Matrix, y: Vector, x_mean: Vector, x_scale: Vector, rng: Rng
    ) -> tuple[OutcomeDraw, ClusterEffects]:
        """`x` is the model matrix, standardised by `x_mean` and `x_scale`."""
        labels, codes = np.unique(get_column(self.group_column), return_inverse=True)
        y_mean, indices = y.mean(), self.slope_indices
        rows = np.column_stack([np.ones(len(y)), x, y - y_mean])
        statistics = MixedStatistics.from_rows(rows, codes, len(labels), np.append(0, indices + 1))
        ridge, draw = statistics.compute_ridge(0.0), next(iter(self._previous_draws), None)
        step_count, draw = (
            STEP_COUNT if draw else BURN_IN_STEPS,
            draw or MixedDraw.from_statistics(statistics, ridge),
        )
        for _ in range(step_count):
            draw = draw_mixed_model(statistics, draw, ridge, None, rng)
        self._previous_draws[:] = [draw]
        slopes = draw.effects[1:] / x_scale[indices, None]
        effects = np.vstack([draw.effects[0] - x_mean[indices] @ slopes, slopes])
        log_likelihood = partial(compute_glm_log_likelihood, GAUSSIAN, draw.sigma)
        return (
            OutcomeDraw(
                draw.coefficients[:1] + y_mean, draw.coefficients[1:, None], log_likelihood, draw.sigma
            ),
            ClusterEffects(self.group_column, labels, indices, effects),
        )
