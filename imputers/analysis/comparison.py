"""Scores imputation methods on a table, and recommends one for a goal."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from imputers.analysis.advice import get_default_candidates, validate_goal
from imputers.analysis.comparison_text import (
    AHEAD,
    BEHIND,
    NOT_POOLABLE,
    NOT_SCORED,
    RECOMMENDED,
    TIED,
    Ranking,
    format_extrapolation_caution,
    format_reasons,
)
from imputers.analysis.holdout.scoring import Score
from imputers.analysis.holdout.screening import SCREENING_DRAW_COUNT, HoldoutScorer
from imputers.analysis.prediction import BASELINES, MODEL_TITLES, CrossValidation, get_comparable_scores
from imputers.analysis.predictive_models import limit_to_one_thread
from imputers.analysis.runtime_estimate import TableSize
from imputers.catalog import create_method
from imputers.data.dataframe import TableLike
from imputers.data.table import Table
from imputers.diagnostics.blind_spots import blind_spots
from imputers.engine.api import prepare_inputs
from imputers.errors import GaplensError, ImputationError, InvalidParameterError
from imputers.events import Progress, ignore_progress
from imputers.formatting import format_names
from imputers.method import Method
from imputers.numerics.threads import limit_blas_threads
from imputers.recipe import Goal, Recipe

type Candidates = Iterable[str] | Mapping[str, Mapping[str, Any]]
type Scorers = dict[str, Callable[[Progress], Score]]

METRIC_DESCRIPTIONS = {
    "analysis": "The distance of the draws from the held-out values, by a proper scoring rule (CRPS for "
    "numbers, Brier score for categories). Lower is better; 1 is sampling at random from the column.",
    "closest": "The error on the held-out cells (RMSE for numbers, misclassification rate for categories). "
    "Lower is better; about 1 is the column's mean or mode.",
    "prediction": "The proportion of the target's variation that is predicted in unseen rows (R² for a "
    "number, Brier skill score for a category). Higher is better; 0 is chance and 1 is perfect.",
}
NEGLIGIBLE_DIFFERENCE = 0.005
"""A smaller difference in score is a tie, however significant it is."""
ELIMINATION_STD_ERRORS = 3
"""A method that is this many standard errors behind after the screening draws is not refined."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The scores of several methods on one table, and the recommendation that follows from them."""

    goal: Goal
    target: str | None
    recipes: Mapping[str, Recipe]
    method_scores: Mapping[str, Score]
    """For each method that could be scored and, for prediction, each baseline."""
    failures: Mapping[str, str]
    """The error message of each method that could not be scored."""
    notes: tuple[str, ...]
    """How the scores were computed."""
    table_size: TableSize
    caution: str
    """Describes missing values that no score can check; empty if there are none."""

    def __repr__(self) -> str:
        return f"<Comparison for {self.goal}: {self.best} recommended among {format_names(self.recipes)}>"

    @property
    def metric_description(self) -> str:
        return METRIC_DESCRIPTIONS[self.goal]

    def exclude_methods(self, *names: str) -> Self:
        scores = {name: score for name, score in self.method_scores.items() if name not in names}
        return replace(self, method_scores=scores)

    @cached_property
    def eligible_methods(self) -> list[str]:
        """The methods that can be recommended, best score first."""
        names = [name for name in self._ranked_names if name in self.recipes]
        return [name for name in names if self.goal != "analysis" or self._methods[name].draws]

    @cached_property
    def best(self) -> str:
        """The top-scoring method. Ties go to the default for analysis, and the fastest for prediction."""
        if self.goal == "prediction":
            return min(self._leading_methods, key=self.table_size.estimate_runtime_seconds)
        if self.goal == "closest":
            return self._leading_methods[0]
        # A holdout cannot show that draws from fixed parameters give pooled intervals that are too narrow.
        proper_names = [name for name in self.eligible_methods if name not in self._fixed_parameter_methods]
        names = proper_names or self.eligible_methods
        tied_defaults = (
            name for name in names if self._methods[name].is_default and self._is_tie(name, names[0])
        )
        return next(tied_defaults, names[0])

    @property
    def tied(self) -> tuple[str, ...]:
        """The other methods whose scores do not differ significantly from that of `best`."""
        return tuple(name for name in self.eligible_methods if self.get_verdict(name) == TIED)

    def get_verdict(self, name: str) -> str:
        if name == self.best:
            return RECOMMENDED
        if name in self.recipes and name not in self.eligible_methods:
            return NOT_POOLABLE
        if name not in self.recipes:  # a baseline for prediction
            _, score, baseline = get_comparable_scores(
                self.method_scores[self.best], self.method_scores[name]
            )
            return TIED if _is_tie(score, baseline) else BEHIND if baseline.value < score.value else AHEAD
        if self._is_tie(name, self.best) or {name, self.best} <= set(self._leading_methods):
            return TIED
        return BEHIND if self._get_loss(name) > self._get_loss(self.best) else AHEAD

    def is_clearly_behind(self, name: str) -> bool:
        """Whether more draws could not plausibly make `name` tie with `best`."""
        std_error = self.method_scores[name].compute_paired_std_error(self.method_scores[self.best])
        difference = self._get_loss(name) - self._get_loss(self.best)
        return difference > NEGLIGIBLE_DIFFERENCE + ELIMINATION_STD_ERRORS * std_error

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per method, best first: score, std_error, verdict, and the goal's other metrics."""
        records: dict[str, dict[str, Any]] = {}
        for name in self._ranked_names:
            score = self.method_scores[name]
            records[name] = {
                "score": score.value,
                "std_error": score.std_error,
                "verdict": self.get_verdict(name),
                **score.metrics,
            }
        records |= {name: {"verdict": NOT_SCORED} for name in self.failures}
        return pd.DataFrame(list(records.values()), index=pd.Index(list(records), name="method"))

    @property
    def display_scores(self) -> pd.DataFrame:
        """`scores` without the columns of `by_model`, and without those that are uninformative here."""
        scores = self.scores.drop(columns=self.by_model.columns).dropna(axis=1, how="all")
        is_all_imputed = "unfilled" in scores and not scores["unfilled"].any()
        return scores.drop(columns="unfilled") if is_all_imputed else scores

    @property
    def by_model(self) -> pd.DataFrame:
        """Each candidate's score under each predictive model. Empty unless the goal is prediction."""
        return self.scores.filter(items=list(MODEL_TITLES)).dropna(how="all")

    @cached_property
    def by_column(self) -> pd.DataFrame:
        """Each column's score under each method. Empty for prediction."""
        return pd.DataFrame({name: self.method_scores[name].by_column for name in self._ranked_names})

    @property
    def best_by_column(self) -> dict[str, str]:
        """The eligible method with the best score on each column. These scores use few cells."""
        return {} if self.by_column.empty else dict(self.by_column[self.eligible_methods].idxmin(axis=1))

    @property
    def reasons(self) -> tuple[str, ...]:
        """Sentences that explain why `best` is recommended."""
        ranking = Ranking(
            goal=self.goal,
            target=self.target,
            best=self.best,
            scores=self.method_scores,
            verdicts={name: self.get_verdict(name) for name in self.method_scores},
            eligible_methods=self.eligible_methods,
            fixed_parameter_methods=self._fixed_parameter_methods,
            caution=self.caution,
        )
        return format_reasons(ranking)

    @cached_property
    def _methods(self) -> dict[str, Method]:
        return {name: create_method(recipe.method, recipe.params) for name, recipe in self.recipes.items()}

    @property
    def _ranked_names(self) -> list[str]:
        return sorted(self.method_scores, key=self._get_loss)

    @cached_property
    def _leading_methods(self) -> list[str]:
        return [name for name in self.eligible_methods if self._is_tie(name, self.eligible_methods[0])]

    @cached_property
    def _fixed_parameter_methods(self) -> list[str]:
        return [name for name in self.eligible_methods if self._methods[name].has_fixed_parameters]

    def _get_loss(self, name: str) -> float:
        value = self.method_scores[name].value
        return -value if self.goal == "prediction" else value

    def _is_tie(self, name: str, other_name: str) -> bool:
        return _is_tie(self.method_scores[name], self.method_scores[other_name])


def _is_tie(score: Score, other: Score) -> bool:
    return abs(score.value - other.value) <= max(
        2 * score.compute_paired_std_error(other), NEGLIGIBLE_DIFFERENCE
    )


def compare(
    data: TableLike,
    methods: Candidates | None = None,
    goal: str = "analysis",
    *,
    target: str | None = None,
    seed: int | None = None,
    recipe: Recipe | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Score imputation methods on a table, and recommend one for a goal.

    Parameters
    ----------
    data : Table, DataFrame or array
    methods : iterable of str, or mapping from str to settings, optional
        The methods to score. The default is a few that suit the table's size and `goal`.
    goal : {"analysis", "closest", "prediction"}
        "analysis" scores draws and "closest" scores point predictions, both on held-out cells. "prediction"
        scores models of `target` by cross-validation.
    target : str, optional
        The column to predict. Required for the goal "prediction", and invalid for the others.
    seed : int, optional
        Overrides the seed of `recipe`.
    recipe : Recipe, optional
        The settings that all methods share: declarations, rules, groups, iterations and seed.
    progress : callable, optional
        Called with the completed fraction and a status message.

    Returns
    -------
    Comparison
        With `best`, `tied`, `scores`, `by_column`, `by_model`, `reasons`, `notes` and `caution`.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"x": [0.5 * i for i in range(60)]})
    >>> frame["y"] = (2 * frame["x"] + frame.index % 3).mask(frame.index % 5 == 2)
    >>> compare(frame, ["mean", "regression"], goal="closest").best
    'regression'
    """
    goal, base_recipe = validate_goal(goal), recipe or Recipe()
    if goal == "prediction" and target is None:
        raise InvalidParameterError("The goal 'prediction' requires `target`, the column to predict.")
    if goal != "prediction" and target is not None:
        raise InvalidParameterError(f"`target` requires the goal 'prediction'; got the goal '{goal}'.")
    seed = base_recipe.seed if seed is None else seed
    table, base_recipe = prepare_inputs(data, base_recipe.replace(seed=seed, record=base_recipe.record))

    recipes = _build_recipes(
        base_recipe, get_default_candidates(table, goal)[0] if methods is None else methods
    )
    candidate_notes = []
    if goal == "analysis" and not any(map(_is_stochastic, recipes.values())):
        default_name = get_default_candidates(table, goal)[0][0]
        recipes |= _build_recipes(base_recipe, [default_name])
        candidate_notes.append(f"Analysis requires a stochastic method, so {default_name} was added.")

    progress, holdout_scorer = progress or ignore_progress, None
    with limit_blas_threads() if target is None else limit_to_one_thread():
        if target is None:
            holdout_scorer = HoldoutScorer(table, recipes, base_recipe, goal)
            scorers: Scorers = {name: partial(holdout_scorer.score_method, name) for name in recipes}
            scoring_notes = holdout_scorer.notes
        else:
            scorers, scoring_notes = _create_prediction_scorers(table, recipes, target, base_recipe)
        method_scores, failures = _run_scorers(scorers, progress)

    comparison = Comparison(
        goal=goal,
        target=target,
        recipes=recipes,
        method_scores=method_scores,
        failures=failures,
        notes=(*scoring_notes, *candidate_notes),
        table_size=TableSize.from_table(table),
        # Prediction is scored on the actual missing values, blind spots included.
        caution=format_extrapolation_caution(table, blind_spots(table)) if target is None else "",
    )
    if not comparison.eligible_methods:
        causes = " ".join(f"{name}: {message}" for name, message in failures.items() if name in recipes)
        raise ImputationError(f"No method that suits the goal '{goal}' could be scored. {causes}")
    return _refine_comparison(comparison, holdout_scorer, progress) if holdout_scorer else comparison


def _refine_comparison(comparison: Comparison, scorer: HoldoutScorer, progress: Progress) -> Comparison:
    """Give each screened method its remaining draws, unless it is clearly behind."""
    eliminated_names = [name for name in scorer.screened_names if comparison.is_clearly_behind(name)]
    scorers: Scorers = {
        name: partial(scorer.refine_score, name)
        for name in scorer.screened_names
        if name not in eliminated_names
    }
    ranking = f"First ranking: {', '.join(comparison.eligible_methods)}. Refining "
    with limit_blas_threads():
        scores, failures = _run_scorers(scorers, lambda fraction, text: progress(fraction, ranking + text))
    notes = [
        f"{name} was clearly behind after {SCREENING_DRAW_COUNT} draws, so it got no more, and its "
        "coverage was not measured."
        for name in eliminated_names
    ]
    notes += [
        f"The score of {name} rests on {SCREENING_DRAW_COUNT} draws, because further ones failed. {message}"
        for name, message in failures.items()
    ]
    return replace(
        comparison, method_scores={**comparison.method_scores, **scores}, notes=(*comparison.notes, *notes)
    )


def _is_stochastic(recipe: Recipe) -> bool:
    return create_method(recipe.method, recipe.params).draws


def _build_recipes(base_recipe: Recipe, candidates: Candidates) -> dict[str, Recipe]:
    if isinstance(candidates, str):
        candidates = [candidates]
    settings = candidates if isinstance(candidates, Mapping) else {name: {} for name in candidates}
    if not settings:
        raise InvalidParameterError("`methods` must name at least one method to compare.")
    return {
        name: base_recipe.replace(method=name, params=dict(params), per_column={})
        for name, params in settings.items()
    }


def _create_prediction_scorers(
    table: Table, recipes: Mapping[str, Recipe], target: str, base_recipe: Recipe
) -> tuple[Scorers, tuple[str, ...]]:
    validation = CrossValidation(table, target, base_recipe.seed, base_recipe.rules)
    scorers: Scorers = {name: partial(validation.score_recipe, recipe) for name, recipe in recipes.items()}
    scorers |= {name: partial(validation.score_baseline, name) for name in BASELINES}
    return scorers, validation.notes


def _run_scorers(scorers: Scorers, progress: Progress) -> tuple[dict[str, Score], dict[str, str]]:
    """Return the scores, and the error message of each scorer that failed."""

    def report_progress(position: int, name: str, fraction: float, status: str) -> None:
        progress((position + fraction) / len(scorers), f"{name}, {status}")

    scores, failures = {}, {}
    for position, (name, scorer) in enumerate(scorers.items()):
        try:
            scores[name] = scorer(partial(report_progress, position, name))
        except GaplensError as error:
            failures[name] = str(error)
    return scores, failures
