from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from imputers.arrays import Vector
from imputers.catalog._sequential import AdjacentValues, SequentialModel
from imputers.method import About, Group, register


@register("interpolate")
@dataclass(frozen=True, kw_only=True)
class LinearInterpolation(SequentialModel):
    """Interpolate linearly between the observed values before and after each missing one."""

    about: ClassVar[About] = About(
        title="Interpolate",
        group=Group.ORDER,
        categories="Takes the level of the nearer side.",
        assumes="Values change smoothly along the order of the rows.",
        variance="Shrinks short-term variation.",
        use="For short runs of missing values in time series.",
        source="Moritz & Bartz-Beielstein (2017), The R Journal 9(1), 207-218.",
    )
    needs_both_neighbours: ClassVar[bool] = True

    def impute_from_adjacent(self, adjacent: AdjacentValues, is_categorical: bool) -> Vector:
        fraction = np.rint(adjacent.fraction) if is_categorical else adjacent.fraction
        return adjacent.previous + fraction * (adjacent.next - adjacent.previous)
