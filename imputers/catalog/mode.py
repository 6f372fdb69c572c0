from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from imputers.arrays import Rng
from imputers.catalog._constant_fill import make_constant_filler
from imputers.method import About, Block, Group, TableFiller, TableModel, register


@register("mode")
@dataclass(frozen=True, kw_only=True)
class Mode(TableModel):
    """Impute each column's most frequent value."""

    about: ClassVar[About] = About(
        title="Mode",
        group=Group.SIMPLE,
        categories="Takes the most frequent level.",
        assumes="Values are missing completely at random (MCAR).",
        variance="Shrinks it, and inflates the frequency of the mode.",
        use="As a baseline for categories and codes.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
    )
    is_exact: ClassVar[bool] = True
    min_observed_per_group: ClassVar[int] = 1
    ignores_predictors: ClassVar[bool] = True

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        return make_constant_filler(np.full(len(block.schema), np.nan), block, block.targets)
