"""Cache keys and display labels of recipes."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from imputers.catalog import create_method
from imputers.errors import GaplensError
from imputers.formatting import format_list, format_names
from imputers.recipe import Recipe, Step

RECIPE_KEY_PREFIX = "recipe:"
PER_COLUMN_LABEL = "per column"


def compute_recipe_key(recipe: Recipe) -> str:
    """Hash every field that determines the imputed values. On one file, equal keys mean equal results.

    The key covers the whole struct, so a new field of `Recipe` invalidates caches without a change here.
    """
    normalized_recipe = msgspec.structs.replace(
        recipe,
        params=_complete_params(recipe.method, recipe.params),
        per_column={
            column: Step(step.method, _complete_params(step.method, step.params))
            for column, step in recipe.per_column.items()
        },
        record=None,
    )
    digest = hashlib.sha256(msgspec.json.encode(normalized_recipe, order="deterministic"))
    return RECIPE_KEY_PREFIX + digest.hexdigest()


def format_recipe_label(recipe: Recipe) -> str:
    """Return a name for display. Different recipes can have the same label, so it is never a key."""
    return PER_COLUMN_LABEL if recipe.per_column else recipe.method


def describe_recipe(recipe: Recipe) -> str:
    """Name the methods and their non-default settings, such as "mean, with pmm (donors = 3) for 'age'"."""
    main_description = _describe_step(recipe.steps[0])
    columns_by_description = defaultdict(list)
    for column, step in recipe.per_column.items():
        columns_by_description[_describe_step(step)].append(column)
    overrides = [
        f"{description} for {format_names(columns, 3)}"
        for description, columns in columns_by_description.items()
    ]
    return f"{main_description}, with {format_list(overrides)}" if overrides else main_description


def get_changed_params(method_name: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated `params` that differ from the method's defaults."""
    defaults = _complete_params(method_name, {})
    return {
        name: value
        for name, value in _complete_params(method_name, dict(params)).items()
        if name not in defaults or value != defaults[name]
    }


def _describe_step(step: Step) -> str:
    params = get_changed_params(step.method, step.params)
    settings = ", ".join(f"{name} = {value}" for name, value in params.items())
    return f"{step.method} ({settings})" if settings else step.method


def _complete_params(method_name: str, params: dict[str, Any]) -> dict[str, Any]:
    """Add the defaults, so that omitting a setting and stating its default give the same key."""
    try:
        return create_method(method_name, params).get_params()
    except GaplensError:  # the job that runs this recipe reports the error
        return params
