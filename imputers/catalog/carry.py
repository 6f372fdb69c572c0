from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from imputers.arrays import Vector
from imputers.catalog._sequential import AdjacentValues, SequentialModel
from imputers.method import About, Group, param, register


@register("carry")
@dataclass(frozen=True, kw_only=True)
class Carry(SequentialModel):
    """Impute the last observed value before each missing one (LOCF), or the next one after it."""

    about: ClassVar[About] = About(
        title="Carry forward or back",
        group=Group.ORDER,
        categories="Carries the level.",
        assumes="A value stays constant until it is next observed.",
        variance="Flattens trends, and hides the uncertainty.",
        use="For states and settings that rarely change. Not for the outcome of a trial.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
        copies_values=True,
    )
    is_exact: ClassVar[bool] = True
    needs_both_neighbours: ClassVar[bool] = False

    direction: Literal["forward", "back", "both"] = param(
        "forward", doc="The direction in which values are carried; 'both' is forward, and back at the start."
    )

    def impute_from_adjacent(self, adjacent: AdjacentValues, is_categorical: bool) -> Vector:
        if self.direction == "both":
            return np.where(np.isnan(adjacent.previous), adjacent.next, adjacent.previous)
        return adjacent.previous if self.direction == "forward" else adjacent.next
