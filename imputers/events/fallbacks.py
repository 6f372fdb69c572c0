"""The events of a method that could not use its usual model."""

from imputers.events import Event, Topic
from imputers.formatting import format_count


class SimpleMethodFallback(Event, frozen=True):
    """A column is constant, or has too few observed values for a model."""

    topic = Topic.FALLBACK
    method_name: str
    observed_count: int
    is_constant: bool

    def format_message(self) -> str:
        if self.is_constant:
            cause = "Its observed values are all the same"
        else:
            cause = f"No model can be fitted to {format_count(self.observed_count, 'observed value')}"
        return f"{cause}, so it is imputed by {self.method_name}."


class NoPredictorFallback(Event, frozen=True):
    topic = Topic.FALLBACK
    method_name: str

    def format_message(self) -> str:
        return f"No other column can predict it, so it is imputed by {self.method_name}."


class NoFormulaFallback(Event, frozen=True):
    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "smcfcs has no formula to be compatible with, so it is imputed as by auto."


class TooManyLevelsFallback(Event, frozen=True):
    topic = Topic.FALLBACK
    max_levels: int

    def format_message(self) -> str:
        return (
            f"It has more than {self.max_levels} levels, too many to model, so it is imputed from its level "
            "frequencies alone. knn and cart use the other columns."
        )


class SingleLeafFallback(Event, frozen=True):
    topic = Topic.FALLBACK
    min_leaf_rows: int

    def format_message(self) -> str:
        return (
            f"It has too few observed values for two leaves of {self.min_leaf_rows} rows, so missing values "
            "are drawn from all of them. Decrease the setting leaf, or use pmm."
        )


class EmptyRowFallback(Event, frozen=True):
    """Rows with no observed predictor were imputed with column averages."""

    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "In rows with no observed predictor, missing values were imputed with the mean or the mode."


class NullModelFallback(Event, frozen=True):
    """A fitted model was no better than the column averages."""

    topic = Topic.FALLBACK
    method_name: str

    def format_message(self) -> str:
        return (
            f"{self.method_name} detected no structure that improves predictions, so missing values were "
            "imputed with the mean or the mode."
        )


class CopiesSampled(Event, frozen=True):
    topic = Topic.FALLBACK
    row_count: int
    max_copies: int

    def format_message(self) -> str:
        return (
            f"In {format_count(self.row_count, 'row')}, not every value fits in {self.max_copies} copies, so "
            "the copies hold a stratified sample."
        )


class UngroupedDonorsFallback(Event, frozen=True):
    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "Imputed from the whole table where a row's group is unknown or has no observed value."
