"""The imputation methods, one per module, and their discovery.

A module is named after its method. Modules that start with an underscore hold code that methods share.
"""

import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module
lazy from difflib import get_close_matches

from imputers.errors import InvalidParameterError
from imputers.formatting import format_names
from imputers.method import REGISTERED_METHODS, Group, Method
from imputers.recipe import Recipe, Step
lazy from imputers.models.pooling import Analysis

DEFAULT_METHOD_NAME = "auto"
MODEL_COMPATIBLE_METHOD_NAME = "smcfcs"
MAX_LISTED_NAMES = 99


@cache
def _list_method_modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def methods() -> dict[str, type[Method]]:
    """Return every imputation method.

    Returns
    -------
    dict of str to type
        The method classes by name, sorted by group and then by name. Each has metadata in `about`, and
        describes its settings with `settings()`.

    Examples
    --------
    >>> import imputers
    >>> pmm = imputers.methods()["pmm"]
    >>> pmm.about.title, list(pmm.settings())
    ('Predictive mean matching', ['donors'])
    """
    for name in _list_method_modules():
        import_module(f"{__name__}.{name}")
    groups = list(Group)
    names = sorted(
        REGISTERED_METHODS, key=lambda name: (groups.index(REGISTERED_METHODS[name].about.group), name)
    )
    return {name: REGISTERED_METHODS[name] for name in names}


def create_method(name: str, params: Mapping[str, object] | None = None) -> Method:
    """Instantiate the method `name` with validated `params`, importing only its own module."""
    method_class = _load_method_class(name)
    settings, params = method_class.settings(), params or {}
    if unknown_names := params.keys() - settings.keys():
        hint = (
            f"Its settings are {format_names(settings, MAX_LISTED_NAMES)}."
            if settings
            else "It has no settings."
        )
        raise InvalidParameterError(f"{name} has no setting {format_names(sorted(unknown_names))}. {hint}")
    return method_class(**{key: settings[key].validate_value(value, name) for key, value in params.items()})


def _load_method_class(name: str) -> type[Method]:
    if name in _list_method_modules():
        import_module(f"{__name__}.{name}")
    if name in REGISTERED_METHODS:
        return REGISTERED_METHODS[name]
    if similar_names := get_close_matches(name.lower(), methods(), n=3):
        hint = f"Did you mean {format_names(similar_names)}?"
    else:
        hint = f"The methods are {format_names(methods(), MAX_LISTED_NAMES)}."
    raise InvalidParameterError(f"There is no method '{name}'. {hint}")


def follows_row_order(recipe: Recipe) -> bool:
    """Whether any method of `recipe` imputes from adjacent rows."""
    return any(_load_method_class(step.method).follows_row_order for step in recipe.steps)


def bind_recipe(recipe: Recipe, analysis: Analysis) -> Recipe:
    """Apply `Method.bind_analysis` to every step. Returns `recipe` itself if no step changes."""
    default_step = Step(recipe.method, recipe.params)
    bound_step = _bind_step(default_step, analysis)
    per_column = {name: _bind_step(step, analysis) for name, step in recipe.per_column.items()}
    if bound_step == default_step and per_column == recipe.per_column:
        return recipe
    return recipe.replace(params=bound_step.params, per_column=per_column)


def _bind_step(step: Step, analysis: Analysis) -> Step:
    method = create_method(step.method, step.params)
    bound_method = method.bind_analysis(analysis)
    return step if bound_method == method else Step(step.method, bound_method.get_params())
