from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng, Vector
from imputers.catalog._supervised import decode_scores, encode_target, sample_training_rows
from imputers.catalog._tree_models import Binner
from imputers.design import Rows, Task
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.learners.boosting import BoostedTrees, fit_boosted_trees
from imputers.numerics.learners.trees import MAX_BAG_SIZE


@register("boosting")
@dataclass(frozen=True, kw_only=True)
class GradientBoosting(ColumnModel):
    """Predict each missing value with a sequence of small trees, each fitted to the remaining errors."""

    about: ClassVar[About] = About(
        title="Gradient boosting",
        group=Group.TREES,
        categories="Takes the most probable level.",
        assumes="The observed columns explain why values are missing (MAR). It cannot extend far beyond the "
        "observed range.",
        variance="Shrinks it, and strengthens correlations.",
        use="For accurate predictions in long tables where a few columns matter much more than the rest.",
        source="Friedman (2002), Computational Statistics & Data Analysis 38(4), 367-378.",
    )
    uses_cluster_context: ClassVar[bool] = True

    trees: int = param(100, low=1, high=5000, doc="The maximum number of trees, with early stopping.")
    depth: int = param(5, low=1, high=12, doc="The maximum depth of each tree.")
    rate: float = param(
        0.1, low=0.001, high=1, doc="The learning rate: the weight of each tree's correction."
    )
    most_rows: int = param(
        20_000, low=100, high=MAX_BAG_SIZE, doc="In a longer table, fit to a random sample of this many rows."
    )

    def fit(self, task: Task, rng: Rng) -> Filler:
        binner = Binner.from_design(task.known.design)
        training_rows, y = sample_training_rows(task, self.most_rows, self.name, rng)
        target = encode_target(task, y)
        model = fit_boosted_trees(
            binner.transform(training_rows),
            target.y,
            target.code_count,
            max_trees=self.trees,
            max_depth=self.depth,
            learning_rate=self.rate,
            rng=rng,
        )
        return partial(_predict_rows, binner, model, target.classes)


def _predict_rows(
    binner: Binner, model: BoostedTrees, classes: Vector | None, rows: Rows, rng: Rng
) -> Vector:
    return decode_scores(model.predict_scores(binner.transform(rows)), classes)
