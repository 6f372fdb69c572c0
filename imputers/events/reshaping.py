"""The events of methods that add or drop rows, columns or levels."""

from imputers.events import Event, Topic
from imputers.formatting import format_count, format_names


class IncompleteRowsDropped(Event, frozen=True):
    topic = Topic.RESHAPED
    dropped_count: int
    row_count: int

    def format_message(self) -> str:
        return f"Dropped {self.dropped_count:,} of {format_count(self.row_count, 'row')} for missing values."


class SparseColumnsDropped(Event, frozen=True):
    topic = Topic.RESHAPED
    column_names: tuple[str, ...]
    threshold: float

    def format_message(self) -> str:
        names = f": {format_names(self.column_names)}" if self.column_names else ""
        columns = format_count(len(self.column_names), "column")
        return f"Dropped {columns} more than {self.threshold:.0%} missing{names}."


class RowsExpanded(Event, frozen=True):
    topic = Topic.RESHAPED
    row_count: int
    expanded_row_count: int

    def format_message(self) -> str:
        return (
            f"{format_count(self.row_count, 'row')} became {self.expanded_row_count:,}. Use the added column "
            "'weight' in every analysis."
        )


class IndicatorsAdded(Event, frozen=True):
    topic = Topic.RESHAPED
    column_names: tuple[str, ...]

    def format_message(self) -> str:
        return f"Added {format_names(self.column_names)}."


class OrderRemoved(Event, frozen=True):
    topic = Topic.RESHAPED
    label: str

    def format_message(self) -> str:
        return f"It is no longer ordered, since '{self.label}' has no position in its order."


class ColumnBinned(Event, frozen=True):
    topic = Topic.RESHAPED
    new_name: str
    bin_count: int
    label: str

    def format_message(self) -> str:
        return f"Replaced by '{self.new_name}', with {self.bin_count} bins and '{self.label}'."


class ColumnDummyCoded(Event, frozen=True):
    topic = Topic.RESHAPED
    reference_level: str

    def format_message(self) -> str:
        return f"Replaced by 0/1 columns; the reference level is '{self.reference_level}'."


class ColumnLevelsMerged(Event, frozen=True):
    topic = Topic.RESHAPED
    new_name: str
    merged_label: str

    def format_message(self) -> str:
        return f"Replaced by '{self.new_name}', with its rare levels merged into '{self.merged_label}'."
