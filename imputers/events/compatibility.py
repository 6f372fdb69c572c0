"""Events about the compatibility of imputations with an analysis."""

from imputers.events import Event, Topic
from imputers.formatting import format_names


class AnalysisEvent(Event, frozen=True):
    """An event that a pooled result repeats, as a caution or as a note."""


class ImputedForAnalysis(AnalysisEvent, frozen=True):
    """The table was imputed again, because the earlier imputations did not suit the analysis."""

    topic = Topic.CHOICE
    omitted_names: tuple[str, ...]
    """The terms and columns of the analysis that the earlier imputation model lacked."""
    previous_formula: str | None = None
    is_repeat: bool = True
    """False if the unsuitable imputations were never made."""

    def format_message(self) -> str:
        if not self.is_repeat:
            names = format_names(self.omitted_names)
            return (
                f"The missing values were imputed to be compatible with this analysis, and so with {names}."
            )
        if self.previous_formula:
            cause = f"the earlier imputations were made for another model ({self.previous_formula})"
        else:
            cause = f"the earlier imputation model lacked {format_names(self.omitted_names)}"
        return f"The missing values were imputed again to be compatible with this analysis: {cause}."


class ImputedForOtherModel(AnalysisEvent, frozen=True):
    """The imputations were made for another model, which contains the analysis."""

    topic = Topic.CHOICE
    formula: str

    def format_message(self) -> str:
        return f"The imputations were made for the model {self.formula}, and also suit this analysis."


class TermsOmitted(AnalysisEvent, frozen=True):
    """The imputation model lacks nonlinear terms of the analysis, and was kept."""

    topic = Topic.CAUTION
    term_names: tuple[str, ...]

    def format_message(self) -> str:
        return (
            f"The imputation model does not include {format_names(self.term_names)}. Omitting a nonlinear "
            "term, an interaction or a random slope biases its estimate, usually towards zero. The default "
            "method, auto, imputes to fit the model."
        )


class CompatibilityFailed(AnalysisEvent, frozen=True):
    """Imputing again for the analysis raised an error, so the earlier imputations were kept."""

    topic = Topic.CAUTION
    failure: str

    def format_message(self) -> str:
        return (
            "The imputations are not compatible with this analysis, which can bias its estimates. Compatible "
            f"ones could not be made: {self.failure}"
        )


class TermsFound(Event, frozen=True):
    """The data show that `column` depends on products or squares of other columns."""

    topic = Topic.PREDICTORS
    term_names: tuple[str, ...]

    def format_message(self) -> str:
        return (
            f"It depends on {format_names(self.term_names)}, and the imputations preserve that. The setting "
            "find_terms=false turns this search off."
        )
