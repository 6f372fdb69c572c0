"""Method lookup, declared capabilities, and binding a recipe to an analysis."""

import pytest

import imputers
from imputers.catalog import bind_recipe, create_method, follows_row_order
from imputers.errors import InvalidParameterError
from imputers.models.descriptives import Descriptives
from imputers.models.regression import Regression
from imputers.recipe import Recipe, Step


@pytest.mark.parametrize(
    ("capability", "expected_names"),
    [
        ("is_default", {Recipe().method}),
        ("is_adaptive", {"auto", "smcfcs"}),
        ("accepts_analysis", {"smcfcs"}),
        ("is_complete_case", {"listwise"}),
        ("uses_donors", {"pmm", "cart", "forest"}),
        ("ignores_predictors", {"mean", "median", "mode", "random"}),
        ("has_fixed_parameters", {"stochastic"}),
        ("follows_row_order", {"carry", "interpolate", "time_series"}),
    ],
)
def test_methods_declare_capability(capability, expected_names):
    names = {name for name, method in imputers.methods().items() if getattr(method, capability)}

    assert names == expected_names


@pytest.mark.parametrize(
    ("name", "params"),
    [("pmn", {}), ("pmm", {"neighbours": 3}), ("pmm", {"donors": 0}), ("pmm", {"donors": "many"})],
)
def test_create_method_rejects_invalid_name_or_params(name, params):
    with pytest.raises(InvalidParameterError):
        create_method(name, params)


def test_follows_row_order_checks_every_step():
    assert follows_row_order(Recipe(per_column={"dose": Step("carry")}))
    assert not follows_row_order(Recipe(per_column={"dose": Step("mean")}))


def test_bind_recipe_passes_regression_to_every_step_that_accepts_it():
    recipe = Recipe(method="smcfcs", per_column={"x": Step("smcfcs"), "z": Step("pmm")})
    expected_params = {"formula": "y ~ x * z", "family": "poisson", "flexible": True}

    bound_recipe = bind_recipe(recipe, Regression("y ~ x * z", "poisson"))

    assert bound_recipe.params == expected_params
    assert bound_recipe.per_column == {"x": Step("smcfcs", expected_params), "z": Step("pmm")}


@pytest.mark.parametrize(
    ("recipe", "analysis"),
    [
        (Recipe(method="smcfcs", params={"formula": "y ~ I(x^2)"}), Regression("y ~ x")),
        (Recipe(method="smcfcs"), Descriptives(("y",))),
        (Recipe(method="auto"), Regression("y ~ x")),
    ],
    ids=["explicit formula", "not a regression", "other method"],
)
def test_bind_recipe_returns_same_recipe_when_nothing_binds(recipe, analysis):
    assert bind_recipe(recipe, analysis) is recipe
