from dataclasses import dataclass
from typing import ClassVar

from imputers.arrays import Rng
from imputers.catalog._constant_fill import make_constant_filler
from imputers.method import About, Block, Group, TableFiller, TableModel, register
from imputers.numerics.column_statistics import compute_means


@register("mean")
@dataclass(frozen=True, kw_only=True)
class Mean(TableModel):
    """Impute each column's mean."""

    about: ClassVar[About] = About(
        title="Mean",
        group=Group.SIMPLE,
        categories="Takes the most frequent level.",
        assumes="Values are missing completely at random (MCAR).",
        variance="Shrinks it by the missing proportion, and weakens correlations.",
        use="As a baseline, or before a predictive model when few values are missing.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
    )
    is_exact: ClassVar[bool] = True
    min_observed_per_group: ClassVar[int] = 1
    ignores_predictors: ClassVar[bool] = True

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        categorical_columns = block.targets[block.schema.is_categorical[block.targets]]
        return make_constant_filler(compute_means(block.values), block, categorical_columns)
