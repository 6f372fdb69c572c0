"""Events about detection, the study design and absent rows."""

import shlex

from imputers.events import Event, Topic
from imputers.events.constraints import DetectedFact
from imputers.formatting import format_count, format_names
from imputers.schema import DetectionKind


class RecordedFactsApplied(Event, frozen=True):
    """Facts that were detected in the recipe's table, but not in this one, were applied."""

    topic = Topic.READING
    kind: str
    column_names: tuple[str, ...]

    def format_message(self) -> str:
        return (
            f"The {self.kind.replace('_', ' ')} of {format_names(self.column_names)} in the earlier table "
            f"applied here too. To undo that, remove '{self.kind}' from the recipe's `detect` (--detect)."
        )


class StructureDetected(DetectedFact, frozen=True):
    kind = DetectionKind.STRUCTURE
    structure: str

    def format_fact(self) -> str:
        return {
            "cluster": "Rows that share a value of this column are related, so it is taken as a cluster.",
            "time": "This column orders the rows in time, so it is taken as the time.",
            "weight": (
                "The file declares this column as its case weight, so it is taken as a sampling weight."
            ),
        }[self.structure]

    def format_remedy(self) -> str:
        return (
            f"To undo this, set its structure to 'none' (--structure {shlex.quote(f'{self.column}=none')})."
        )


class CellsOutsideDesign(DetectedFact, frozen=True):
    kind = DetectionKind.STRUCTURE
    condition: str

    def format_fact(self) -> str:
        return (
            f"The study design has no value for this column where {self.condition}, so these cells are not "
            "imputed."
        )


class AbsentRowsAdded(Event, frozen=True):
    topic = Topic.RESHAPED
    row_count: int

    def format_message(self) -> str:
        return (
            f"Added {format_count(self.row_count, 'row')} for the visits or time steps that the table "
            "lacks. The flag column 'row_was_added' marks them. To undo that, set absent_rows to 'ignore' "
            "(--absent-rows ignore)."
        )


class AbsentRowsIgnored(Event, frozen=True):
    topic = Topic.CHOICE
    row_count: int
    can_add_rows: bool

    def format_message(self) -> str:
        remedy = (
            "To impute those too, set absent_rows to 'add' (--absent-rows add), or make several imputed "
            "datasets."
            if self.can_add_rows
            else "Rows are not added by a method that changes the rows or columns, or for a fitted recipe."
        )
        return (
            f"The table lacks {format_count(self.row_count, 'row')} for missed visits or time steps. {remedy}"
        )


class StackedDatasetsFound(Event, frozen=True):
    topic = Topic.READING
    imputation_count: int

    def format_message(self) -> str:
        return (
            f"This column numbers {format_count(self.imputation_count, 'imputed dataset')} that are stacked "
            "in the table. They are analysed and pooled as they are; a method other than auto imputes the "
            "original rows again. To undo that, set this column's structure to 'none'."
        )


class ImputationsImported(Event, frozen=True):
    topic = Topic.CHOICE
    imputation_count: int
    row_count: int

    def format_message(self) -> str:
        return (
            f"The table holds {format_count(self.imputation_count, 'imputed dataset')} of "
            f"{format_count(self.row_count, 'row')}. They are used as they are, and nothing was imputed "
            "again."
        )


class ObservedValuesVary(Event, frozen=True):
    topic = Topic.CAUTION

    def format_message(self) -> str:
        return (
            "These cells have a value in the original rows and another in an imputed dataset, so they "
            "count as imputed."
        )


class TrainingColumnsAbsent(Event, frozen=True):
    topic = Topic.CAUTION
    column_names: tuple[str, ...]

    def format_message(self) -> str:
        return (
            f"This table lacks {format_names(self.column_names)}, which the training table has. The models "
            "treat those cells as missing values, and the result leaves them out."
        )
