"""Events that the imputation engine and the project loader record."""

from enum import StrEnum, auto
from typing import NamedTuple

from imputers.events import Event, Topic
from imputers.formatting import format_count, format_names


class NoMissingValues(Event, frozen=True):
    """The table was already complete."""

    topic = Topic.CAUTION

    def format_message(self) -> str:
        return (
            "The table has no missing values, so nothing was imputed. If codes such as 0 or -999 stand for "
            "missing values, declare them missing."
        )


class IdenticalDatasets(Event, frozen=True):
    """A deterministic method was run with m > 1."""

    topic = Topic.CAUTION
    imputation_count: int

    def format_message(self) -> str:
        return (
            f"This method draws nothing at random, so the {self.imputation_count} imputed datasets are "
            "identical and cannot be pooled."
        )


class SingleImputation(Event, frozen=True):
    """Only one dataset was imputed."""

    topic = Topic.CAUTION

    def format_message(self) -> str:
        return (
            "A single imputed dataset treats its imputed values as observed, so standard errors and p-values "
            "from it are too small. For those, impute about 20 datasets (m = 20) and pool."
        )


class GroupsIgnored(Event, frozen=True):
    """`by` was given to a reshaper that does not use it."""

    topic = Topic.CAUTION
    method_name: str

    def format_message(self) -> str:
        return f"{self.method_name} does the same in every group, so the groups have no effect on it."


class GroupFallback(Event, frozen=True):
    """Some groups were imputed by the whole table's model."""

    topic = Topic.FALLBACK
    min_observed_count: int

    def format_message(self) -> str:
        return (
            "Imputed from the whole table where a row's group is unknown or has fewer than "
            f"{format_count(self.min_observed_count, 'observed value')}."
        )


class FewObservedValues(Event, frozen=True):
    """An imputed column has very few observed values."""

    topic = Topic.CAUTION
    observed_count: int

    def format_message(self) -> str:
        return (
            f"It has only {format_count(self.observed_count, 'observed value')}, so its imputed values are "
            "unreliable."
        )


class NotConverged(Event, frozen=True):
    """A column's chain had not converged at the last iteration."""

    topic = Topic.CONVERGENCE
    iteration_count: int
    max_automatic_iterations: int

    def format_message(self) -> str:
        return (
            f"Its imputed values had not converged after {self.iteration_count} iterations. Run more "
            f"iterations (up to {self.max_automatic_iterations} are run by default), or, if it is nearly "
            "collinear with other columns, declare it as derived from them."
        )


class SparsePredictorExcluded(Event, frozen=True):
    """A column is too sparse to be a predictor."""

    topic = Topic.PREDICTORS

    def format_message(self) -> str:
        return "It has too few observed values to predict other columns."


class PredictorLevelsTruncated(Event, frozen=True):
    """A predictor has more levels than the encoding distinguishes."""

    topic = Topic.PREDICTORS
    encoded_level_count: int
    level_count: int

    def format_message(self) -> str:
        return (
            f"As a predictor, only its {self.encoded_level_count} most frequent levels of "
            f"{self.level_count:,} are distinguished."
        )


class PredictorsShortlisted(Event, frozen=True):
    """A column has too few observed values to be predicted from every candidate feature."""

    topic = Topic.PREDICTORS
    observed_count: int
    selected_count: int
    candidate_count: int
    predictor_names: tuple[str, ...]

    def format_message(self) -> str:
        return (
            f"With {format_count(self.observed_count, 'observed value')}, it is predicted from the "
            f"{self.selected_count} of {self.candidate_count} terms that are most informative, from "
            f"{format_names(self.predictor_names)}."
        )


class NoPredictorAvailable(Event, frozen=True):
    """A chained column has no predictor."""

    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "No other column can predict it, so it is imputed from its own observed values alone."


class UnseenLevels(Event, frozen=True):
    """New rows have levels that the training table lacks."""

    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "Levels that were not in the training table are kept, but count as unknown when predicting."


class ValuesClipped(Event, frozen=True):
    """Imputed values were clipped to a bound."""

    topic = Topic.ADJUSTED
    bound: float
    is_lower_bound: bool
    imputation_count: int

    def format_message(self) -> str:
        side, direction = ("below", "raised") if self.is_lower_bound else ("above", "lowered")
        scope = _format_scope(self.imputation_count)
        return f"Imputed values {side} {self.bound:g} were {direction} to it{scope}."


class ValuesRounded(Event, frozen=True):
    """Imputed values were rounded to the grid of the observed values."""

    topic = Topic.ADJUSTED
    is_integer_grid: bool
    imputation_count: int

    def format_message(self) -> str:
        grid = "whole numbers" if self.is_integer_grid else "the steps of the observed values"
        return f"Imputed values were rounded to {grid}{_format_scope(self.imputation_count)}."


class ImplausibleDrawsKept(Event, frozen=True):
    """Normal draws for pooling were neither clipped nor rounded."""

    topic = Topic.CAUTION
    imputation_count: int

    def format_message(self) -> str:
        return (
            "Implausible imputed values (out of range, or not whole) were left as drawn, because clipping "
            f"and rounding normal draws biases pooled results{_format_scope(self.imputation_count)}."
        )


class ContradictionsResolved(Event, frozen=True):
    """Imputed values that made an observed answer not applicable were replaced."""

    topic = Topic.ADJUSTED

    def format_message(self) -> str:
        return (
            "Imputed values under which an answer in the same row would not apply were replaced by the most "
            "frequent value that agrees with it."
        )


class ContradictionsRemain(Event, frozen=True):
    """Some imputed values make an observed answer not applicable."""

    topic = Topic.CAUTION

    def format_message(self) -> str:
        return "Under these imputed values, an answer in the same row would not apply."


class FormulaMismatch(Event, frozen=True):
    """A derived column's observed values disagree with its formula over imputed inputs."""

    topic = Topic.CAUTION

    def format_message(self) -> str:
        return "Its observed value does not agree with its formula in rows where an input was imputed."


class FormulaOutOfBounds(Event, frozen=True):
    """A derived column's computed values violate its bounds."""

    topic = Topic.CAUTION

    def format_message(self) -> str:
        return "Its formula gives values outside its bounds."


class NotApplicableCells(Event, frozen=True):
    """A column's not-applicable condition is true for some empty cells."""

    topic = Topic.DEDUCED
    value: str | float | None

    def format_message(self) -> str:
        if self.value is None:
            return "Cells that do not apply stay empty."
        text = self.value if isinstance(self.value, str) else f"{self.value:g}"
        return f"Cells that do not apply are given {text}."


class EmptyReason(StrEnum):
    """Why the engine leaves a column's cells empty."""

    TEXT = auto()
    IDENTIFIER = auto()
    PASSTHROUGH = auto()
    PREDICTOR_ONLY = auto()
    UNDEFINED_FORMULA = auto()
    NO_OBSERVED_VALUES = auto()
    UNKNOWN_APPLICABILITY = auto()
    NOT_IN_TRAINING_TABLE = auto()


_CHANGE_KIND = "Make it a category or a number to impute it."
_CHANGE_ROLE = "Set its role to 'fill' to impute it."
_EMPTY_REASON_MESSAGES = {
    EmptyReason.TEXT: f"Text is carried through and never imputed. {_CHANGE_KIND}",
    EmptyReason.IDENTIFIER: f"Identifiers are carried through and never imputed. {_CHANGE_KIND}",
    EmptyReason.PASSTHROUGH: f"It is only carried through. {_CHANGE_ROLE}",
    EmptyReason.PREDICTOR_ONLY: f"It only predicts other columns. {_CHANGE_ROLE}",
    EmptyReason.UNDEFINED_FORMULA: (
        "Its formula has no value in these rows: an input is empty, or the result is not a number."
    ),
    EmptyReason.NO_OBSERVED_VALUES: "It has no observed value to learn from. Impute a constant, or drop it.",
    EmptyReason.UNKNOWN_APPLICABILITY: (
        "Whether it applies is not known in these rows, because a column in its condition is empty."
    ),
    EmptyReason.NOT_IN_TRAINING_TABLE: "The training table has no such column.",
}


class ColumnNotImputed(Event, frozen=True):
    """A column's kind, role or declarations leave some of its cells empty."""

    topic = Topic.LEFT_EMPTY
    reason: EmptyReason

    def format_message(self) -> str:
        return _EMPTY_REASON_MESSAGES[self.reason]


class CellsSkippedByMethod(Event, frozen=True):
    """A method left cells empty and recorded no reason."""

    topic = Topic.LEFT_EMPTY
    method_name: str

    def format_message(self) -> str:
        return f"{self.method_name} does not impute these cells. Choose another method to impute them."


class VersionChange(NamedTuple):
    package: str
    saved_version: str
    current_version: str


class PackageVersionsChanged(Event, frozen=True):
    """A project without a result was saved with other package versions."""

    topic = Topic.CAUTION
    changes: tuple[VersionChange, ...]

    def format_message(self) -> str:
        return f"{_format_changes(self.changes)} Imputed values may differ from those of that version."


class SavedResultDiffers(Event, frozen=True):
    """Running a project's recipe gave other cells than were saved."""

    topic = Topic.CAUTION
    changes: tuple[VersionChange, ...]

    def format_message(self) -> str:
        return (
            "The imputed values are not the same as when the project was saved. "
            f"{_format_changes(self.changes)}"
        )


class SavedRecipeFailed(Event, frozen=True):
    """A project's recipe raised an error."""

    topic = Topic.CAUTION
    error_message: str

    def format_message(self) -> str:
        return f"The table is open, but its missing values could not be imputed again. {self.error_message}"


def _format_scope(imputation_count: int) -> str:
    return f", counting all {imputation_count} imputed datasets" if imputation_count > 1 else ""


def _format_changes(changes: tuple[VersionChange, ...]) -> str:
    if not changes:
        return "It may have been saved on another kind of machine."
    versions = ", ".join(f"{package} {saved} (now {current})" for package, saved, current in changes)
    return f"It was saved with {versions}."
