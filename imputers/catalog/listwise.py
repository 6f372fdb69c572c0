from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from imputers.arrays import Rng
from imputers.events.reshaping import IncompleteRowsDropped
from imputers.method import About, Block, Group, Reshape, ReshapeFunction, Reshaper, param, register
from imputers.schema import Role


@register("listwise")
@dataclass(frozen=True, kw_only=True)
class ListwiseDeletion(Reshaper):
    """Keep only the complete cases. Missing values in columns that are carried through do not count."""

    about: ClassVar[About] = About(
        title="Drop incomplete rows",
        group=Group.DELETION,
        categories="Treats it like any other column.",
        assumes="The complete cases are a representative sample of all rows.",
        variance="Preserves it if values are missing completely at random (MCAR), but fewer rows widen "
        "every interval.",
        use="When few rows have missing values, or as the baseline to compare against.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
    )
    keeps_rows: ClassVar[bool] = False
    is_complete_case: ClassVar[bool] = True

    threshold: float = param(
        0.0, low=0, high=1, doc="Drop a row if more than this proportion of its cells is missing."
    )

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        return self._drop_rows

    def _drop_rows(self, block: Block, rng: Rng) -> Reshape:
        columns = block.targets[block.schema.roles[block.targets] != Role.PASSTHROUGH]
        missing_counts = block.missing_mask[:, columns].sum(axis=1)
        retained_rows = np.flatnonzero(missing_counts <= self.threshold * len(columns) + 1e-9)
        row_count = len(block.values)
        block.record_event(IncompleteRowsDropped(row_count - len(retained_rows), row_count))
        return Reshape(rows=retained_rows)
