"""The groups that an analysis compares."""

from dataclasses import dataclass
from typing import Self

from imputers.arrays import Vector
from imputers.models.pooling import ImputedDatasets, PoolingError

MAX_GROUPS = 20
OVERALL_GROUP = "All"


@dataclass(frozen=True, eq=False)
class Grouping:
    name: str
    column_index: int
    values: Vector
    level_labels: list[str]

    @classmethod
    def from_datasets(cls, datasets: ImputedDatasets, name: str) -> Self:
        column_index = datasets.schema.get_index(name)
        values = datasets.collect_values(column_index, MAX_GROUPS)
        if len(values) < 2:
            raise PoolingError(
                f"The grouping column must have at least 2 values; '{name}' has {len(values)}."
            )
        labels = [datasets.schema.describe_value(column_index, value) for value in values]
        return cls(name, column_index, values, labels)

    @property
    def group_labels(self) -> list[str]:
        return [f"{self.name} = {label}" for label in self.level_labels]

    @property
    def difference_labels(self) -> list[str]:
        """The label of each later group's difference from the first."""
        return [f"{label} vs {self.level_labels[0]}" for label in self.group_labels[1:]]
