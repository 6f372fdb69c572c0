"""Formats the reasons for a comparison's recommendation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from imputers.analysis.holdout.scoring import Score
from imputers.analysis.prediction import DROP_COLUMNS, DROP_ROWS, NO_IMPUTATION, get_comparable_scores
from imputers.data.table import Table
from imputers.diagnostics.blind_spots import BlindSpot
from imputers.formatting import format_count, format_list, format_names
from imputers.recipe import Goal

RECOMMENDED, TIED, BEHIND, AHEAD = "recommended", "tied", "behind", "ahead"
NOT_POOLABLE, NOT_SCORED = "cannot be pooled", "not scored"

_BASELINE_DESCRIPTIONS = {
    DROP_ROWS: "dropping incomplete rows",
    DROP_COLUMNS: "dropping incomplete columns",
    NO_IMPUTATION: "leaving the values missing",
}
_MODEL_DESCRIPTIONS = {"linear": "a linear model", "boosted": "boosted trees"}
_RELATIONS = {BEHIND: "does better than", TIED: "ties with", AHEAD: "does worse than"}
_FIDELITY_TEMPLATES = {
    "variance_kept": "have {:.0%} of the held-out values' variance",
    "correlations_kept": "keep {:.0%} of their correlations",
    "coverage": "give 80% intervals that cover {:.0%} of them",
}
_HOLDOUT_SENTENCE = "Some observed values were held out, and each method imputed them."
_MIN_CORRELATIONS_KEPT = 0.7
_UNINFORMATIVE_ERROR = 0.95


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranking:
    """The outcome of a comparison, from which the reasons are formatted."""

    goal: Goal
    target: str | None
    best: str
    scores: Mapping[str, Score]
    verdicts: Mapping[str, str]
    eligible_methods: Sequence[str]
    """Best score first."""
    fixed_parameter_methods: Sequence[str]
    caution: str

    def filter_by_verdict(self, verdict: str) -> list[str]:
        return [name for name in self.eligible_methods if self.verdicts[name] == verdict]

    def format_score(self, name: str) -> str:
        return f"{self.scores[name].value:.3f} ± {self.scores[name].std_error:.3f}"


def format_extrapolation_caution(table: Table, blind_spots: Sequence[BlindSpot]) -> str:
    """Describe the missing values that can only be extrapolated; empty if there are none."""
    if not blind_spots:
        return ""
    flat_indices = [
        table.schema.get_index(spot.column) * table.shape[0] + spot.row_indices for spot in blind_spots
    ]
    cell_count = len(np.unique(np.concatenate(flat_indices)))
    column_names = dict.fromkeys(spot.column for spot in blind_spots)
    return (
        f"Of the {format_count(int(table.missing.sum()), 'missing value')}, {cell_count:,} (in "
        f"{format_names(column_names, 4)}) lie in groups or periods in which that column was never observed, "
        "so their imputed values are extrapolated and cannot be checked."
    )


def format_reasons(ranking: Ranking) -> tuple[str, ...]:
    formatters = {
        "analysis": _explain_analysis,
        "closest": _explain_closest,
        "prediction": _explain_prediction,
    }
    summary, *details = formatters[ranking.goal](ranking)
    reasons = [summary, *_explain_margin(ranking), *details]
    if unimputed_fraction := float(ranking.scores[ranking.best].metrics.get("unfilled", 0)):
        reasons.append(
            f"It left {unimputed_fraction:.1%} of the held-out cells missing; they were scored as the mean."
        )
    if ranking.caution:
        reasons.append(f"{ranking.caution} Their error may be much larger than these scores suggest.")
    return tuple(reasons)


def _explain_margin(ranking: Ranking) -> list[str]:
    tied_methods = ranking.filter_by_verdict(TIED)
    if not tied_methods:
        return [
            f"It is clearly ahead of the next, {name} ({ranking.format_score(name)})."
            for name in ranking.filter_by_verdict(BEHIND)[:1]
        ]
    if ranking.best == ranking.eligible_methods[0]:
        tie_breaker = "It has the best score, by a margin that could be chance"
    elif ranking.goal == "prediction":
        tie_breaker = "It is the fastest of them"
    else:
        tie_breaker = "It is the safest of them for confidence intervals"
    return [f"It is a tie with {format_list(tied_methods)}: any would serve. {tie_breaker}."]


def _explain_analysis(ranking: Ranking) -> list[str]:
    metrics = ranking.scores[ranking.best].metrics
    reasons = [
        f"{_HOLDOUT_SENTENCE} The score of {ranking.best} is {ranking.format_score(ranking.best)}, where 0 "
        "is perfect and 1 is sampling from the column at random."
    ]
    fidelity_phrases = [
        template.format(max(0, float(metrics[name])))
        for name, template in _FIDELITY_TEMPLATES.items()
        if np.isfinite(float(metrics[name]))
    ]
    if fidelity_phrases:
        reasons.append(f"Its imputed values {format_list(fidelity_phrases)}.")
    if float(metrics["correlations_kept"]) < _MIN_CORRELATIONS_KEPT:
        reasons.append(
            "That weakens the relations between columns, so effects will look smaller than they are."
        )
    if ranking.fixed_parameter_methods:
        reasons.append(
            f"{format_list(ranking.fixed_parameter_methods)} ignores the uncertainty of its fitted model, so "
            "its intervals are too narrow."
        )
    if deterministic_methods := [name for name in ranking.scores if name not in ranking.eligible_methods]:
        reasons.append(
            f"A deterministic method ({', '.join(deterministic_methods)}) is never recommended for analysis: "
            "it hides the uncertainty, so intervals are too narrow."
        )
    return reasons


def _explain_closest(ranking: Ranking) -> list[str]:
    reasons = [
        f"{_HOLDOUT_SENTENCE} The error of {ranking.best} is {ranking.format_score(ranking.best)}, where 0 "
        "is perfect and the mean or mode has about 1."
    ]
    if ranking.scores[ranking.best].value > _UNINFORMATIVE_ERROR:
        reasons.append("That is hardly better: the other columns say little about the missing values.")
    reasons.append(
        "Use these imputed values as point predictions. Standard errors and p-values from them would be "
        "too small."
    )
    return reasons


def _explain_prediction(ranking: Ranking) -> list[str]:
    score = ranking.scores[ranking.best]
    summary = (
        f"After {ranking.best}, the best model ({score.metrics['model']}) scores "
        f"{ranking.format_score(ranking.best)} on '{ranking.target}', where chance is 0 and perfect is 1."
    )
    if "accuracy" in score.metrics:
        summary += (
            f" Its accuracy on unseen rows is {score.metrics['accuracy']:.1%} (AUC "
            f"{score.metrics['auc']:.3f})."
        )
    if score.value < 2 * score.std_error:
        return [summary, "That is no better than chance, so the choice of method makes no difference here."]
    reasons = [summary]
    for name, description in _BASELINE_DESCRIPTIONS.items():
        if name in ranking.scores:
            model, imputed, baseline = get_comparable_scores(score, ranking.scores[name])
            reasons.append(
                f"With {_MODEL_DESCRIPTIONS[model]}, imputation {_RELATIONS[ranking.verdicts[name]]} "
                f"{description} ({imputed.value:.3f} against {baseline.value:.3f})."
            )
    if ranking.verdicts.get(NO_IMPUTATION) in (AHEAD, TIED):
        reasons.append("So if you use trees that accept missing values, you need not impute at all.")
    return reasons
