from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Rng, Vector
from imputers.catalog.stochastic import StochasticRegression
from imputers.design import Rows, Task
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.column_statistics import compute_modes


@register("averaged")
@dataclass(frozen=True, kw_only=True)
class AveragedDraws(ColumnModel):
    """Impute the mean of several stochastic regression draws. This is a point prediction."""

    about: ClassVar[About] = About(
        title="Average of draws",
        group=Group.REGRESSION,
        categories="Takes the level that is drawn most often.",
        assumes="The observed columns explain why values are missing (MAR), and relations are approximately "
        "linear.",
        variance="Understates it: averaging ten draws removes nine tenths of the noise that they added.",
        use="To see why estimates are pooled and imputed datasets are not. regression is more accurate.",
        source="Rubin (1987), Multiple Imputation for Nonresponse in Surveys.",
    )

    count: int = param(10, low=1, high=1000, doc="The number of draws that are averaged.")

    def fit(self, task: Task, rng: Rng) -> Filler:
        sampler = StochasticRegression().fit(task, rng)
        return partial(_average_draws, sampler, self.count, task.classes is not None)


def _average_draws(sampler: Filler, draw_count: int, has_classes: bool, rows: Rows, rng: Rng) -> Vector:
    draws = np.array([sampler(rows, rng) for _ in range(draw_count)])
    return compute_modes(draws)[0] if has_classes else draws.mean(axis=0)
