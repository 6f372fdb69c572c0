"""Events of the time-series method."""

from imputers.events import Event, Topic
from imputers.formatting import format_list


class SeriesModelled(Event, frozen=True):
    """The order and seasonal periods that a series was imputed with."""

    topic = Topic.CHOICE
    time_column: str | None
    periods: tuple[float, ...]
    skips_closed_times: bool = False
    follows_daylight_saving: bool = False
    uses_other_series: bool = False

    def format_message(self) -> str:
        order = "the file's row order" if self.time_column is None else f"the order of '{self.time_column}'"
        periods = format_list(f"{period:,.5g}" for period in self.periods)
        seasons = f"seasonal periods of {periods} steps" if self.periods else "no seasonal period"
        details = (
            " Times of the week that are never recorded take no step." * self.skips_closed_times
            + " The daily season follows daylight saving time." * self.follows_daylight_saving
            + " The other series' values at the same time are predictors." * self.uses_other_series
        )
        summary = f"Imputed as a time series in {order}, with {seasons}. The setting `period` overrides that."
        return summary + details


class TimeInterpolated(Event, frozen=True):
    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "Rows with no time are placed between the rows that precede and follow them in the file."


class RareLevelsExcluded(Event, frozen=True):
    topic = Topic.FALLBACK
    level_count: int

    def format_message(self) -> str:
        return f"A time series is imputed with its {self.level_count} most frequent levels only."


class NoEarlierValue(Event, frozen=True):
    topic = Topic.LEFT_EMPTY

    def format_message(self) -> str:
        return "With `past_only`, cells before the column's first observed value cannot be imputed."
