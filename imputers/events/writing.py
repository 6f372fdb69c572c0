"""Events of an export: what the output format forced the writer to change."""

from imputers.events import Event, Topic


class ForcedChange(Event, frozen=True):
    topic = Topic.CAUTION


class VariableRenamed(ForcedChange, frozen=True):
    new_name: str
    format_name: str

    def format_message(self) -> str:
        return f"Written as '{self.new_name}', since {self.format_name} does not allow this name."


class LabelTruncated(ForcedChange, frozen=True):
    max_length: int

    def format_message(self) -> str:
        return f"The variable label is truncated to the format's limit of {self.max_length} characters."


class StorageTypeWidened(ForcedChange, frozen=True):
    input_type: str
    output_type: str

    def format_message(self) -> str:
        return f"Stored as {self.output_type}, since {self.input_type} cannot hold the imputed values."


class UtcOffsetDropped(ForcedChange, frozen=True):
    def format_message(self) -> str:
        return "Written in local time, without the UTC offset, which this format cannot store for the column."


class FormulaTextEscaped(ForcedChange, frozen=True):
    def format_message(self) -> str:
        return (
            "Text that a spreadsheet would evaluate as a formula is written with a leading apostrophe. "
            "Export to Excel or Parquet to keep it unchanged."
        )


class FormulaCellsKept(ForcedChange, frozen=True):
    def format_message(self) -> str:
        return "These cells keep their formulas in the workbook, in place of imputed values."


class WorkbookConverted(ForcedChange, frozen=True):
    def format_message(self) -> str:
        return (
            "The export has the values of every sheet, but not the input's formulas, formats or charts: a "
            "formula keeps its result from before imputation. To keep them, save the input as .xlsx first."
        )


class NonRecordCellsOmitted(Event, frozen=True):
    topic = Topic.RESHAPED

    def format_message(self) -> str:
        return (
            "The exported table has only the records. The input's titles, label rows, subtotals and notes "
            "keep their positions when one dataset goes from CSV to CSV, or from a workbook to .xlsx."
        )


class SheetAdded(Event, frozen=True):
    topic = Topic.RESHAPED
    sheet: str
    input_sheet: str

    def format_message(self) -> str:
        return (
            f"The imputed data are in the new first sheet '{self.sheet}', since their rows or columns differ "
            f"from the input's. '{self.input_sheet}' and the other sheets are unchanged."
        )
