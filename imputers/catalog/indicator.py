from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Index, Rng
from imputers.catalog._missing_indicators import build_indicators, find_incomplete_columns
from imputers.catalog.mean import Mean
from imputers.method import About, Block, Group, Method, Reshape, ReshapeFunction, Reshaper, register


@register("indicator")
@dataclass(frozen=True, kw_only=True)
class MissingIndicator(Reshaper):
    """Impute the column's mean, and add an indicator column that marks the missing values."""

    about: ClassVar[About] = About(
        title="Mean and was-missing column",
        group=Group.INFORMATION,
        categories="Takes the most frequent level, and adds the indicator.",
        assumes="Values will be missing in the same way when the model is used.",
        variance="Shrinks it, and can bias the coefficients of other columns.",
        use="For prediction, when missingness is informative.",
        source="Jones (1996), JASA 91(433), 222-230.",
    )

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        return partial(_add_indicators, find_incomplete_columns(block))

    def get_next_method(self) -> Method:
        return Mean()


def _add_indicators(columns: Index, block: Block, rng: Rng) -> Reshape:
    return Reshape(added_columns=build_indicators(block, columns))
