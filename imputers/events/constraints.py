"""Events of what a table shows about itself: codes, censoring, constraints, bounds and outliers."""

from imputers.events import Event, Topic
from imputers.formatting import format_count, format_names

MAX_LISTED_ROWS = 5


class DetectedFact(Event, frozen=True):
    """A fact about a column that the defaults act on. `SkipDetection(column, kind)` undoes it."""

    topic = Topic.READING

    @property
    def kind(self) -> str:
        """The value of its `DetectionKind`."""
        raise NotImplementedError

    def format_fact(self) -> str:
        raise NotImplementedError

    def format_message(self) -> str:
        return f"{self.format_fact()} {self.format_remedy()}"

    def format_remedy(self) -> str:
        return f"To undo this, skip its detection (--skip-detection COLUMN={self.kind})."


class MissingCodeDetected(DetectedFact, frozen=True):
    kind = "missing_codes"
    code: str
    reason: str

    def format_fact(self) -> str:
        return f"{self.code} is read as missing. {self.reason}"


class NotApplicableCodeDetected(DetectedFact, frozen=True):
    kind = "missing_codes"
    code: str
    reason: str

    def format_fact(self) -> str:
        return f"{self.code} is read as not applicable, and is not imputed. {self.reason}"


class CensoredValuesDetected(DetectedFact, frozen=True):
    kind = "censoring"
    codes: tuple[str, ...]

    def format_fact(self) -> str:
        return f"Read as censored values, which are imputed beyond their limit: {format_names(self.codes)}."


class NotApplicableDetected(DetectedFact, frozen=True):
    kind = "not_applicable"
    condition: str

    def format_fact(self) -> str:
        return f"It is empty in every row where {self.condition}, so those cells are not applicable."


class CheckboxDetected(DetectedFact, frozen=True):
    kind = "not_applicable"
    value: str

    def format_fact(self) -> str:
        return f"Every cell is '{self.value}' or blank, as for a checkbox, so the blanks are not imputed."


class ConstraintDetected(DetectedFact, frozen=True):
    kind = "constraints"
    description: str
    tested_count: int

    def format_fact(self) -> str:
        return (
            f"It {self.description} in {format_count(self.tested_count, 'observed row')}, so that holds in "
            "imputed rows too."
        )


class BoundsDetected(DetectedFact, frozen=True):
    kind = "bounds"
    low: float | None
    high: float | None
    reason: str

    def format_fact(self) -> str:
        ends = [("at least", self.low), ("at most", self.high)]
        limits = " and ".join(f"{words} {limit:g}" for words, limit in ends if limit is not None)
        return f"Imputed values are {limits}, since {self.reason}."


class OutliersExcluded(DetectedFact, frozen=True):
    """`count` observed values stay in the table, but no model is fitted to them or predicts from them."""

    topic = Topic.CAUTION
    kind = "outliers"
    row_numbers: tuple[int, ...]
    """The first few of their rows, counting from 1."""
    values: tuple[float, ...]

    def format_fact(self) -> str:
        cells = zip(self.row_numbers, self.values, strict=True)
        return self._format_description(
            ": " + ", ".join(f"{value:.15g} in row {row}" for row, value in cells)
        )

    def format_redacted_message(self) -> str:
        return f"{self._format_description('')} {self.format_remedy()}"

    def _format_description(self, listing: str) -> str:
        return (
            f"Far from all other values{listing}. Outliers stay in the table and in analyses, but imputation "
            "ignores them. Check for a typing error."
        )


class TrendNotExtrapolated(DetectedFact, frozen=True):
    topic = Topic.PREDICTORS
    kind = "outliers"
    axis_names: tuple[str, ...]

    def format_fact(self) -> str:
        return (
            f"Not predicted from {format_names(self.axis_names)}: its missing values lie far outside the "
            "observed period, which shows no trend."
        )


class CensoredValuesImputed(Event, frozen=True):
    topic = Topic.CHOICE
    is_log_scale: bool

    def format_message(self) -> str:
        scale = "on the log scale" if self.is_log_scale else "on the original scale"
        return f"Censored values are imputed within their limits, by a Tobit regression {scale}."


class CensoredColumnReassigned(Event, frozen=True):
    topic = Topic.FALLBACK
    method_name: str
    fallback_name: str

    def format_message(self) -> str:
        return f"{self.method_name} cannot learn from censored values, so {self.fallback_name} is used."
