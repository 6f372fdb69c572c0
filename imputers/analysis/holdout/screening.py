"""Scores several methods on one holdout. A slow stochastic method is screened with few draws first."""

from collections.abc import Mapping

import numpy as np

from imputers.analysis.holdout.masking import create_holdout
from imputers.analysis.holdout.scoring import DRAW_COUNT, HoldoutPredictions, Score
from imputers.analysis.runtime_estimate import TableSize
from imputers.catalog import create_method, follows_row_order
from imputers.data.table import Table
from imputers.events import Progress
from imputers.recipe import Goal, Recipe
from imputers.rules.application import apply_rules

SCREENING_DRAW_COUNT = 3
"""Two draws give an unbiased CRPS too, but one that is too noisy to separate methods."""
MIN_SCREENED_SECONDS = 2
"""A method is screened if all its draws are estimated to take longer. The estimate depends on the size of the
holdout alone, so the scores do not depend on the machine."""


class HoldoutScorer:
    def __init__(self, table: Table, recipes: Mapping[str, Recipe], base_recipe: Recipe, goal: Goal) -> None:
        # No method imputes a value that the rules determine, so those count as observed.
        deduced_table = apply_rules(table, base_recipe.rules).table
        preserve_row_order = any(map(follows_row_order, recipes.values()))
        self._holdout = create_holdout(deduced_table, base_recipe.seed, preserve_row_order=preserve_row_order)
        self._recipes, self._goal = recipes, goal
        self._screening_predictions: dict[str, HoldoutPredictions] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            *self._holdout.notes,
            "Each column is weighted by its number of missing values. ± is one standard error.",
        )

    @property
    def screened_names(self) -> list[str]:
        """The methods that `score_method` has scored on the screening draws only."""
        return list(self._screening_predictions)

    def score_method(self, name: str, progress: Progress) -> Score:
        recipe = self._recipes[name]
        if self._goal == "closest":
            return HoldoutPredictions.from_recipe(self._holdout, recipe, 1, progress).compute_rmse()
        m = self._choose_draw_count(recipe)
        predictions = HoldoutPredictions.from_recipe(self._holdout, recipe, m, progress)
        if m == SCREENING_DRAW_COUNT:
            self._screening_predictions[name] = predictions
        return predictions.compute_crps()

    def refine_score(self, name: str, progress: Progress) -> Score:
        """Score one of `screened_names` on all its draws."""
        return self._screening_predictions[name].complete_draws(self._recipes[name], progress).compute_crps()

    def _choose_draw_count(self, recipe: Recipe) -> int:
        if not create_method(recipe.method, recipe.params).draws:
            return 1
        dataset_count = DRAW_COUNT * len(np.unique(self._holdout.repeat_indices))
        size = TableSize.from_table(self._holdout.table)
        is_slow = size.estimate_runtime_seconds(recipe.method, dataset_count) > MIN_SCREENED_SECONDS
        return SCREENING_DRAW_COUNT if is_slow else DRAW_COUNT
