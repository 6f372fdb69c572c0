from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from imputers.arrays import Rng
from imputers.catalog._constant_fill import make_constant_filler
from imputers.method import About, Block, Group, TableFiller, TableModel, register
from imputers.numerics.column_statistics import compute_medians
from imputers.schema import Kind


@register("median")
@dataclass(frozen=True, kw_only=True)
class Median(TableModel):
    """Impute each column's median."""

    about: ClassVar[About] = About(
        title="Median",
        group=Group.SIMPLE,
        categories="Takes the median level of an ordered category, and the most frequent level of any other.",
        assumes="Values are missing completely at random (MCAR).",
        variance="Shrinks it, and weakens correlations.",
        use="As a baseline for skewed columns.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
    )
    is_exact: ClassVar[bool] = True
    min_observed_per_group: ClassVar[int] = 1
    ignores_predictors: ClassVar[bool] = True

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        medians, target_kinds = compute_medians(block.values), block.schema.kinds[block.targets]
        for column in block.targets[target_kinds == Kind.ORDERED]:
            medians[column] = np.nanquantile(block.values[:, column], 0.5, method="lower")
        return make_constant_filler(medians, block, block.targets[target_kinds == Kind.CATEGORY])
