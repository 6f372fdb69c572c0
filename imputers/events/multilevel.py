"""Events about clustered rows, and about the predictors that are derived from the study design."""

from enum import StrEnum, auto

from imputers.events import Event, Topic
from imputers.formatting import format_names


class StructureIgnored(Event, frozen=True):
    topic = Topic.CAUTION
    method_name: str
    cluster_name: str

    def format_message(self) -> str:
        return (
            f"{self.method_name} treats the rows as independent, and ignores the clusters of "
            f"'{self.cluster_name}'. That weakens the similarity within clusters; multilevel preserves it."
        )


class ClusterContextUsed(Event, frozen=True):
    topic = Topic.PREDICTORS
    method_name: str
    cluster_name: str
    has_times: bool

    def format_message(self) -> str:
        adjacent = ", and the nearest earlier and later values" if self.has_times else ""
        return f"{self.method_name} also predicts from the means within each '{self.cluster_name}'{adjacent}."


class LevelEffectsUsed(Event, frozen=True):
    topic = Topic.PREDICTORS
    level_count: int

    def format_message(self) -> str:
        return (
            f"All {self.level_count:,} of its levels predict numbers and ordered or binary columns, with "
            "effects that are shrunk towards the mean."
        )


class SurvivalPredictorsUsed(Event, frozen=True):
    topic = Topic.PREDICTORS
    duration_name: str
    event_name: str

    def format_message(self) -> str:
        return (
            f"The event indicator '{self.event_name}' and the Nelson-Aalen cumulative hazard of "
            f"'{self.duration_name}' are predictors."
        )


class SurveyPredictorsUsed(Event, frozen=True):
    topic = Topic.PREDICTORS
    column_names: tuple[str, ...]

    def format_message(self) -> str:
        return f"The survey design predicts, through {format_names(self.column_names)}."


class MixedModelUsed(Event, frozen=True):
    topic = Topic.CHOICE
    cluster_names: tuple[str, ...]
    is_probit: bool
    has_serial_correlation: bool = False

    def format_message(self) -> str:
        serial = " Residuals that are near in time are correlated." if self.has_serial_correlation else ""
        return (
            f"Imputed by a {'probit' if self.is_probit else 'linear'} mixed model with random intercepts for "
            f"{format_names(self.cluster_names)}, and the other columns' cluster means as predictors.{serial}"
        )


class RandomSlopeUsed(Event, frozen=True):
    topic = Topic.CHOICE
    predictor_name: str

    def format_message(self) -> str:
        return f"Its slope on '{self.predictor_name}' varies between clusters in the imputation model."


class VisitModelsUsed(Event, frozen=True):
    topic = Topic.CHOICE
    cluster_name: str
    time_name: str

    def format_message(self) -> str:
        return (
            f"Imputed by one regression for each '{self.time_name}', with the other visits of the same "
            f"'{self.cluster_name}' as predictors."
        )


class ClusterValuesDeduced(Event, frozen=True):
    topic = Topic.DEDUCED
    cluster_name: str

    def format_message(self) -> str:
        return (
            f"It is constant within each '{self.cluster_name}', so it is copied from another row that has it."
        )


class ClusterValuesImputed(Event, frozen=True):
    topic = Topic.CHOICE
    cluster_name: str

    def format_message(self) -> str:
        return f"It is constant within each '{self.cluster_name}', so one value is imputed per cluster."


class SingleLevelReason(StrEnum):
    NO_CLUSTERS = auto()
    CLUSTER_LABEL = auto()
    MANY_LEVELS = auto()


_SINGLE_LEVEL_REASON_TEXT = {
    SingleLevelReason.NO_CLUSTERS: "no column divides the rows into clusters",
    SingleLevelReason.CLUSTER_LABEL: "it is the cluster column",
    SingleLevelReason.MANY_LEVELS: "it has too many unordered levels for a mixed model of each",
}


class SingleLevelFallback(Event, frozen=True):
    topic = Topic.FALLBACK
    method_name: str
    reason: SingleLevelReason

    def format_message(self) -> str:
        return (
            f"Imputed by {self.method_name}, with no cluster effects, because "
            f"{_SINGLE_LEVEL_REASON_TEXT[self.reason]}."
        )
