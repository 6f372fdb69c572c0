"""Events of a table that is stored as a directory of partitions."""

from typing import Literal

from imputers.events import Event, Topic
from imputers.formatting import format_count, format_names


class EmptyPartitionsSkipped(Event, frozen=True):
    topic = Topic.READING
    names: tuple[str, ...]

    def format_message(self) -> str:
        return f"No rows in {format_count(len(self.names), 'partition')}: {format_names(self.names)}."


class StructureSampled(Event, frozen=True):
    topic = Topic.READING
    unit: Literal["clusters", "stretches"]

    def format_message(self) -> str:
        units = "cluster by cluster" if self.unit == "clusters" else "as contiguous stretches of each series"
        return f"The sample is drawn {units}, which keeps the dependence between its rows."


class ContextTruncated(Event, frozen=True):
    topic = Topic.CAUTION

    def format_message(self) -> str:
        return (
            "Some clusters or series are spread over so many partitions that only the nearest ones informed "
            "their imputation, and their absent rows are neither counted nor added. To use all their rows, "
            "sort the table by cluster and time before splitting it."
        )
