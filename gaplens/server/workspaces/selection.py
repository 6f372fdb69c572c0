"""Which result the Analyse and Export pages use, and the rules by which that changes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from gaplens.server.workspaces.recipe_keys import get_changed_params
from imputers.catalog import create_method
from imputers.recipe import Goal, Recipe, Step
from imputers.schema import Schema
lazy from imputers.analysis.prediction_target import exclude_target

type MethodSettings = Mapping[str, Mapping[str, Any]]
"""Maps each method's name to its non-default settings."""
type RunLength = tuple[int, int | None]
"""A recipe's `m` and `iterations`."""


class ResultSelection(msgspec.Struct, frozen=True, kw_only=True):
    """The goal, and the recipe whose result is analysed and exported. It serialises with msgspec."""

    goal: Goal = "analysis"
    target: str | None = None
    """The column to predict. It is remembered, but has no effect, while the goal is not prediction."""
    recipe: Recipe | None = None
    """None selects the default method of the goal."""
    is_automatic: bool = True
    """Whether a recommendation may replace `recipe`. False once the user has selected or analysed one."""
    method_settings: dict[str, dict[str, Any]] = {}
    """The settings that the Compare page displays. A result with other settings is stale."""
    compared_methods: tuple[str, ...] = ()
    """The methods of the latest comparison, in display order."""
    retained_run_lengths: tuple[RunLength, ...] = ()
    """Results with these lengths stay current, because only the selected one was imputed again."""

    def get_active_target(self, schema: Schema) -> str | None:
        is_active = self.goal == "prediction" and self.target is not None and self.target in schema
        return self.target if is_active else None

    def resolve_recipe(self, recipe: Recipe, shared_recipe: Recipe, schema: Schema) -> Recipe:
        """Combine the method fields of `recipe` with all other fields of `shared_recipe`."""
        resolved_recipe = copy_method_fields(recipe, shared_recipe)
        target = self.get_active_target(schema)
        # Values imputed for prediction must not depend on the target.
        return resolved_recipe if target is None else exclude_target(schema, resolved_recipe, target)

    def apply_method_settings(self, recipe: Recipe) -> Recipe:
        """Return `recipe` with `method_settings` in each of its steps."""
        return replace(
            recipe,
            params=self.method_settings.get(recipe.method, recipe.params),
            per_column={
                column: Step(step.method, self.method_settings.get(step.method, step.params))
                for column, step in recipe.per_column.items()
            },
        )

    def update_method_settings(self, methods: MethodSettings) -> Self:
        """Change the settings of `methods`, in the selected recipe too."""
        changes = {name: get_changed_params(name, params) for name, params in methods.items()}
        selection = replace(self, method_settings=self.method_settings | changes)
        return replace(selection, recipe=self.recipe and selection.apply_method_settings(self.recipe))

    def select_recipe(self, recipe: Recipe) -> Self:
        """Record the user's choice, which no recommendation overrides, and display its settings."""
        steps = [Step(step.method, get_changed_params(step.method, step.params)) for step in recipe.steps]
        settings = self.method_settings | {step.method: step.params for step in steps}
        # A recipe file can give one method different settings in two columns, which the form cannot display.
        conflicting_names = {step.method for step in steps if step.params != settings[step.method]}
        settings = {name: params for name, params in settings.items() if name not in conflicting_names}
        return replace(self, recipe=recipe, is_automatic=False, method_settings=settings)

    def clear_recipe(self) -> Self:
        return replace(self, recipe=None, is_automatic=True)

    def apply_recommendation(self, recommended_recipe: Recipe) -> Self:
        """Select `recommended_recipe`, unless the user has selected another."""
        return replace(self, recipe=recommended_recipe) if self.is_automatic else self

    def apply_comparison(self, recipes: Sequence[Recipe]) -> Self:
        """Record that `recipes` are about to run.

        Without a selection, a provisional one is made: otherwise the first job to finish, usually the mean,
        would be selected.
        """
        selection = replace(self, compared_methods=tuple(recipe.method for recipe in recipes))
        if self.recipe is not None:
            return selection
        if self.goal == "analysis":  # pooling needs a stochastic method
            recipes = sorted(
                recipes, key=lambda recipe: not create_method(recipe.method, recipe.params).draws
            )
        return selection.apply_recommendation(recipes[0])


def get_run_length(recipe: Recipe) -> RunLength:
    return recipe.m, recipe.iterations


def copy_method_fields(source: Recipe, destination: Recipe) -> Recipe:
    """Return `destination` with the fields of `source` that may differ among one workspace's results."""
    return replace(
        destination,
        method=source.method,
        params=source.params,
        per_column=source.per_column,
        shifts=source.shifts,
        record=None,
    )
