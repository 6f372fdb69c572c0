from dataclasses import dataclass
from typing import ClassVar

from imputers.arrays import Rng
from imputers.catalog._tree_models import fit_leaf_sampler
from imputers.design import Task
from imputers.events.fallbacks import SingleLeafFallback
from imputers.events.methods import TrainingRowsSampled
from imputers.method import About, ColumnModel, Filler, Group, param, register
from imputers.numerics.learners.trees import MAX_BAG_SIZE, TreeParameters


@register("cart")
@dataclass(frozen=True, kw_only=True)
class Cart(ColumnModel):
    """Partition the rows with a decision tree, and draw each missing value from the rows in its leaf."""

    about: ClassVar[About] = About(
        title="Decision tree draws (CART)",
        group=Group.TREES,
        categories="Draws a level from the leaf, for any number of levels.",
        assumes="The observed columns explain why values are missing (MAR), and every incomplete row has "
        "similar observed rows.",
        variance="Preserves variance and the shape of the distribution. It weakens linear relations "
        "slightly, and pooled intervals can be somewhat too narrow.",
        use="For analysis when relations have steps, curves or interactions that you cannot specify.",
        source="Burgette & Reiter (2010), American Journal of Epidemiology 172(9), 1070-1076.",
        copies_values=True,
    )
    uses_cluster_context: ClassVar[bool] = True
    is_exact: ClassVar[bool] = True
    uses_donors: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 4

    leaf: int = param(5, low=1, doc="The minimum number of observed rows in a leaf.")
    least_gain: float = param(
        1e-4,
        low=0,
        high=1,
        doc="The proportion of the column's variation that a small node's split must explain.",
    )

    @property
    def draws(self) -> bool:
        return True

    def fit(self, task: Task, rng: Rng) -> Filler:
        if len(task.y) < 2 * self.leaf:
            task.record_event(SingleLeafFallback(self.leaf))
        if len(task.y) > MAX_BAG_SIZE:
            task.record_event(TrainingRowsSampled(self.name, MAX_BAG_SIZE))
        return fit_leaf_sampler(task, TreeParameters(min_leaf_rows=self.leaf, min_gain=self.least_gain), rng)
