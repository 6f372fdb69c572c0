from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from imputers.arrays import Rng
from imputers.errors import ImputationError
from imputers.events.reshaping import SparseColumnsDropped
from imputers.method import About, Block, Group, Reshape, ReshapeFunction, Reshaper, param, register


@register("drop_columns")
@dataclass(frozen=True, kw_only=True)
class DropColumns(Reshaper):
    """Drop the columns that have too many missing values, and leave the other columns unchanged."""

    about: ClassVar[About] = About(
        title="Drop sparse columns",
        group=Group.DELETION,
        categories="Treats it like any other column.",
        assumes="The dropped columns do not matter to the question.",
        variance="Leaves the other columns unchanged.",
        use="To remove nearly empty columns, or markers with a poor call rate.",
        source="Little & Rubin (2019), Statistical Analysis with Missing Data, 3rd ed.",
    )

    threshold: float = param(
        0.5, low=0, high=1, doc="Drop a column if more than this proportion of it is missing."
    )

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        missing_fractions = block.missing_mask.mean(axis=0)[block.targets]
        sparse_columns = block.targets[missing_fractions > self.threshold + 1e-12]
        if len(sparse_columns) == len(block.schema):
            raise ImputationError(
                f"Every column is more than {self.threshold:.0%} missing, so none would remain. Increase "
                "`threshold`."
            )
        return partial(self._drop_columns, tuple(sparse_columns.tolist()))

    def _drop_columns(self, columns: tuple[int, ...], block: Block, rng: Rng) -> Reshape:
        block.record_event(SparseColumnsDropped(tuple(block.schema.get_names(columns)), self.threshold))
        return Reshape(dropped_columns=columns)
