"""The events that imputation methods record."""

from enum import StrEnum, auto

from imputers.events import Event, Topic
from imputers.formatting import format_count

# Choices


class SelectionReason(StrEnum):
    """The property of a column for which a method was selected."""

    CATEGORICAL = auto()
    POINT_MASS = auto()
    FEW_DISTINCT_VALUES = auto()
    NUMERIC = auto()
    NOT_NORMAL = auto()
    ANALYSIS_MODEL = auto()
    FOUND_TERMS = auto()
    TREE_SCORE = auto()


_SELECTION_REASON_TEXT = {
    SelectionReason.CATEGORICAL: "its values are classes, which are drawn by their predicted probabilities",
    SelectionReason.POINT_MASS: "many of its values are equal, and donors preserve that point mass",
    SelectionReason.FEW_DISTINCT_VALUES: "it has a few irregularly spaced values, and donors give only those",
    SelectionReason.NUMERIC: "it is a measurement, count or scale",
    SelectionReason.NOT_NORMAL: "rounding a normal draw to a level would distort the level proportions",
    SelectionReason.ANALYSIS_MODEL: "it is in the analysis model, with which the draws are compatible",
    SelectionReason.FOUND_TERMS: "it takes part in an interaction or a curve that the data show",
    SelectionReason.TREE_SCORE: "trees predicted its held-out values better than a regression did",
}


class MethodSelected(Event, frozen=True):
    """A method delegated a column to another method."""

    topic = Topic.CHOICE
    method_name: str
    reason: SelectionReason

    def format_message(self) -> str:
        return f"Imputed by {self.method_name}: {_SELECTION_REASON_TEXT[self.reason]}."


class BalancedDrawUsed(Event, frozen=True):
    topic = Topic.CHOICE

    def format_message(self) -> str:
        return (
            "A single imputed dataset is drawn balanced, so that its sampling errors cancel. Do not pool "
            "such datasets from several seeds: for pooling, make them in one run, with m = 20."
        )


class SingleIndexModelUsed(Event, frozen=True):
    topic = Topic.CHOICE

    def format_message(self) -> str:
        return (
            "The blend predicts it no better than a regression on a suitable scale, so it is drawn from that "
            "regression, which extends beyond the observed values."
        )


class RidgeSelected(Event, frozen=True):
    topic = Topic.CHOICE
    ridge: float

    def format_message(self) -> str:
        return f"Cross-validation selected a ridge of {self.ridge:.2g}."


class RidgePriorApplied(Event, frozen=True):
    topic = Topic.CHOICE
    prior_row_count: float

    def format_message(self) -> str:
        return (
            f"Some columns are rarely observed together, so a prior equivalent to {self.prior_row_count:.2g} "
            "rows shrinks correlations towards 0."
        )


class RankSelected(Event, frozen=True):
    topic = Topic.CHOICE
    penalty: float
    rank: int

    def format_message(self) -> str:
        return (
            f"Validation on held-out cells selected a penalty of {self.penalty:.2g}, giving rank {self.rank}."
        )


class TrainingStoppedEarly(Event, frozen=True):
    topic = Topic.CHOICE
    step_count: int

    def format_message(self) -> str:
        return f"The error on held-out cells was lowest after {self.step_count:,} training steps."


# Predictors


class CollinearPredictorsDropped(Event, frozen=True):
    topic = Topic.PREDICTORS

    def format_message(self) -> str:
        return (
            "In the rows where it is observed, some predictors are constant or exactly collinear. They were "
            "excluded from its model, to keep it stable."
        )


class RareLevelsMerged(Event, frozen=True):
    """The encoding has no features for a column's rarest levels."""

    topic = Topic.PREDICTORS
    max_levels: int
    level_count: int

    def format_message(self) -> str:
        return (
            f"The model distinguishes only its {self.max_levels} most frequent levels, "
            f"of {self.level_count:,}."
        )


class ColumnsUnpredictable(Event, frozen=True):
    """The other columns explain almost none of the variance of `column`, or of `column_count` columns."""

    topic = Topic.PREDICTORS
    is_stochastic: bool
    column_count: int = 1

    def format_message(self) -> str:
        if self.column is None:
            subject, possessive = f"{self.column_count:,} of the columns", "their"
        else:
            subject, possessive = "it", "its"
        outcome = "random draws around" if self.is_stochastic else "close to"
        return (
            f"No other column predicts {subject}, so {possessive} imputed values are {outcome} "
            f"{possessive} average."
        )


# Convergence


class EmNotConverged(Event, frozen=True):
    topic = Topic.CONVERGENCE
    iteration_count: int

    def format_message(self) -> str:
        return (
            f"EM had not converged after {format_count(self.iteration_count, 'iteration')}: the data carry "
            "little information on some relation. A larger ridge stabilises it."
        )


class FactorsNotConverged(Event, frozen=True):
    topic = Topic.CONVERGENCE

    def format_message(self) -> str:
        return "The factors had not converged. A larger penalty stabilises them."


class TrainingNotConverged(Event, frozen=True):
    topic = Topic.CONVERGENCE
    step_count: int

    def format_message(self) -> str:
        return (
            f"The network was still improving after {self.step_count:,} steps. Increase steps for more "
            "accurate predictions."
        )


class BurnInTooShort(Event, frozen=True):
    topic = Topic.CONVERGENCE
    step_count: int

    def format_message(self) -> str:
        return (
            f"Each chain ran {self.step_count:,} steps, too few to be independent of its starting values, so "
            "intervals may be too narrow. Increase steps, or exclude the columns with most missing values."
        )


# Cautions


class TrainingRowsSampled(Event, frozen=True):
    """A model was fitted to a sample of the rows. `setting` raises the limit, unless it is None."""

    topic = Topic.CAUTION
    method_name: str
    row_count: int
    setting: str | None = None
    is_per_tree: bool = False

    def format_message(self) -> str:
        subject = f"Each tree of {self.method_name}" if self.is_per_tree else self.method_name
        sample = f"{subject} was fitted to a random sample of {self.row_count:,} rows"
        if self.setting is None:
            return f"{sample}, the most that it can process in a table of this shape."
        return f"{sample}. Increase {self.setting} to use more."


class MixtureRowsSampled(Event, frozen=True):
    topic = Topic.CAUTION
    row_count: int

    def format_message(self) -> str:
        return f"Clusters of similar rows were fitted to a random sample of {self.row_count:,} rows."


class RareLevelsNotImputed(Event, frozen=True):
    topic = Topic.CAUTION
    max_levels: int

    def format_message(self) -> str:
        return f"Only its {self.max_levels} most frequent levels are imputed. forest uses all levels."


class ModeTied(Event, frozen=True):
    topic = Topic.CAUTION

    def format_message(self) -> str:
        return "Several values are equally frequent; the first in sort order is used."


class LabelIsExistingLevel(Event, frozen=True):
    topic = Topic.CAUTION
    label: str

    def format_message(self) -> str:
        return f"It already has the level '{self.label}', and its missing values are assigned to that level."


class ConstantIsObservedValue(Event, frozen=True):
    topic = Topic.CAUTION
    value: float

    def format_message(self) -> str:
        return f"{self.value:g} is also an observed value, so imputed values cannot be distinguished from it."


# Cells that stay missing


class ConstantHasWrongKind(Event, frozen=True):
    topic = Topic.LEFT_EMPTY
    value: str
    kind: str

    def format_message(self) -> str:
        return f"'{self.value}' is not a {self.kind}."


class ConstantOutOfBounds(Event, frozen=True):
    topic = Topic.LEFT_EMPTY
    value: float

    def format_message(self) -> str:
        return f"{self.value:g} is outside its declared bounds."


class SequenceNotImputed(Event, frozen=True):
    """A method that follows the row order left cells missing, for one or more causes."""

    topic = Topic.LEFT_EMPTY
    lacks_neighbour: bool
    needs_both_neighbours: bool
    exceeded_run_length: int | None
    has_unknown_position: bool

    def format_message(self) -> str:
        causes = []
        if self.lacks_neighbour:
            causes.append(f"there is no value {'on one side' if self.needs_both_neighbours else 'to carry'}")
        if self.exceeded_run_length is not None:
            causes.append(f"the run of missing values is longer than {self.exceeded_run_length}")
        if self.has_unknown_position:
            causes.append("the row's order or group is unknown")
        return f"Not imputed where {', or where '.join(causes)}."
