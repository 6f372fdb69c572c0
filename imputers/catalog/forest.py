from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil
from typing import ClassVar

import numpy as np

from imputers.arrays import Rng, Vector
from imputers.catalog._tree_models import Binner, fit_leaf_sampler
from imputers.design import Rows, Task
from imputers.events.methods import TrainingRowsSampled
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.learners.trees import MAX_BAG_SIZE, Forest, TreeParameters, grow_forest
from imputers.numerics.threads import thread_map

BAG_FRACTION = 0.632
"""The expected fraction of distinct rows in a bootstrap sample."""
DEFAULT_PREDICTION_TREES = 100
DEFAULT_DRAW_TREES = 10
SUBFOREST_COUNT = 4
"""Imputed values change little between iterations, so each one after the first regrows one subforest."""
MAX_RETAINED_ROWS = 60_000_000
"""The total bag size, over all trees and columns, that is retained between iterations: about 500 MB."""
MAX_SERIAL_ROWS = 400


@dataclass
class _ForestState:
    subforests: list[Forest] = field(default_factory=list)
    """Oldest first."""


@register("forest")
@dataclass(frozen=True, kw_only=True)
class RandomForest(ColumnModel):
    """Predict each missing value with a random forest, as missForest does, or draw it from the leaves."""

    about: ClassVar[About] = About(
        title="Random forest",
        group=Group.TREES,
        categories="Takes the level with the most votes, or draws one.",
        assumes="The observed columns explain why values are missing (MAR). It cannot extend beyond the "
        "observed range.",
        variance="Predictions shrink it. Draws preserve it, but weaken relations somewhat.",
        use="For accurate predictions in mixed-type tables with nonlinear relations and interactions.",
        source="Stekhoven & Bühlmann (2012), Bioinformatics 28(1), 112-118; for draws, Doove, van Buuren & "
        "Dusseldorp (2014), Computational Statistics & Data Analysis 72, 92-104.",
    )
    uses_cluster_context: ClassVar[bool] = True
    uses_donors: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 80

    draw: bool = param(False, doc="Draw an observed value from a leaf, for analysis, instead of the mean.")
    trees: int | None = param(
        None,
        low=1,
        high=2000,
        doc=f"The number of trees: by default {DEFAULT_PREDICTION_TREES}, or {DEFAULT_DRAW_TREES} for draws.",
    )
    most_rows: int = param(
        10_000, low=100, high=MAX_BAG_SIZE, doc="The maximum number of rows in each tree's random sample."
    )

    @property
    def draws(self) -> bool:
        return self.draw

    def fit(self, task: Task, rng: Rng) -> Filler:
        bag_size = ceil(BAG_FRACTION * len(task.y))
        if bag_size > self.most_rows:
            task.log.record_event(
                TrainingRowsSampled(self.name, self.most_rows, "most_rows", is_per_tree=True)
            )
        parameters = TreeParameters(
            tree_count=self.trees or (DEFAULT_DRAW_TREES if self.draw else DEFAULT_PREDICTION_TREES),
            bag_size=min(bag_size, self.most_rows),
            max_features=ceil(len(task.known.feature_indices) ** 0.5),
            min_split_rows=5 if task.classes is None else 2,
        )
        if self.draw:
            # With one or two donors per leaf, the bootstrap weights would have no effect.
            return fit_leaf_sampler(task, replace(parameters, min_leaf_rows=min(3, 1 + bag_size // 10)), rng)
        return _fit_predictor(task, parameters, rng)


def _fit_predictor(task: Task, parameters: TreeParameters, rng: Rng) -> Filler:
    design = task.known.design
    binner = Binner.from_design(design)
    classes, y = (None, task.y) if task.classes is None else np.unique(task.y, return_inverse=True)
    bin_codes, class_count = binner.transform(task.known), 0 if classes is None else len(classes)

    def grow_subforest(tree_count: int) -> Forest:
        return grow_forest(bin_codes, y, class_count, replace(parameters, tree_count=tree_count), rng)[0]

    state = task.get_warm_start_state(_ForestState)
    if state.subforests:
        oldest, *others = state.subforests
        subforests = [*others, grow_subforest(len(oldest))]
    else:
        tree_groups = np.array_split(range(parameters.tree_count), SUBFOREST_COUNT)
        subforests = [grow_subforest(len(trees)) for trees in tree_groups if len(trees)]
    if parameters.tree_count * parameters.bag_size * len(design.encoding.columns) <= MAX_RETAINED_ROWS:
        state.subforests = subforests
    return partial(_predict_rows, binner, subforests, classes)


def _predict_rows(
    binner: Binner, subforests: list[Forest], classes: Vector | None, rows: Rows, rng: Rng
) -> Vector:
    bin_codes = binner.transform(rows)
    predictions = thread_map(
        lambda subforest: subforest.predict(bin_codes), subforests, parallel=len(rows) > MAX_SERIAL_ROWS
    )
    scores = np.average(predictions, axis=0, weights=[len(subforest) for subforest in subforests])
    return scores[:, 0] if classes is None else classes[scores.argmax(axis=1)]
