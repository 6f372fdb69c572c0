"""Events of delta adjustment and reference-based imputation."""

from imputers.events import Event, Topic
from imputers.formatting import format_number


class ShiftLimited(Event, frozen=True):
    """Bounds or constraints kept the mean of a column's imputed values from moving as far as requested."""

    topic = Topic.ADJUSTED
    requested: float
    realised: float

    def format_message(self) -> str:
        return (
            f"The imputed values moved by {format_number(self.realised)} on average, not by "
            f"{format_number(self.requested)}: the column's bounds or constraints allow no more."
        )


class TrialModelled(Event, frozen=True):
    topic = Topic.CHOICE
    strategy: str
    arm_column: str
    baseline_column: str | None

    def format_message(self) -> str:
        baseline = f", visit by '{self.baseline_column}'" if self.baseline_column else ""
        return (
            f"Imputed from a multivariate normal model with visit by '{self.arm_column}'{baseline} and an "
            f"unstructured covariance; after dropout, {self.strategy}."
        )


class CovariateMeanUsed(Event, frozen=True):
    topic = Topic.FALLBACK

    def format_message(self) -> str:
        return "In the trial's model, a subject who lacks this baseline covariate has its mean."


class TrialNotSpecified(Event, frozen=True):
    topic = Topic.CAUTION

    def format_message(self) -> str:
        return "reference_based has no `outcome`, so every column is imputed as auto does, under MAR."
