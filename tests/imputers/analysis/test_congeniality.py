"""Warnings that an imputation does not suit an analysis, and the recipes that resolve them."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.congeniality import (
    WarningType,
    check_congeniality,
    check_imputation_count,
    make_poolable_recipe,
)
from imputers.models.regression import Regression
from imputers.recipe import Recipe


def pool_slope(result):
    return result.pool("y ~ x").at["x", "estimate"]


@pytest.mark.parametrize("formula", ["y ~ x + z + group", "visits ~ z * group"])
def test_congenial_imputation_has_no_warnings(result, formula):
    assert check_congeniality(result, Regression(formula)) == []


@pytest.mark.parametrize("columns", [{"x": {"role": "carry"}}, {"y": {"predictors": ["z"]}}])
def test_omitted_predictor_is_reported_and_remedied(complete_frame, incomplete_frame, columns):
    frame, analysis = complete_frame.assign(y=incomplete_frame["y"]), Regression("y ~ x")
    result = imputers.impute(frame, m=10, columns=columns)

    (warning,) = check_congeniality(result, analysis)

    assert (warning.type, warning.subjects) == (WarningType.OMITTED_PREDICTORS, ("x",))
    remedied_result = imputers.run(result.table, warning.remedy_recipe)
    assert check_congeniality(remedied_result, analysis) == []
    assert pool_slope(remedied_result) > 1.15 * pool_slope(result)


@pytest.mark.parametrize("method_name", ["pmm", "cart"])
def test_missing_values_outside_donor_range_are_reported_and_remedied(method_name):
    rng, analysis = np.random.default_rng(2), Regression("y ~ x")
    x = rng.normal(size=400)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=400) / 2})
    mcar_result = imputers.impute(frame.assign(y=frame["y"][::2]), method_name, m=3)
    assert check_congeniality(mcar_result, analysis) == []
    frame.loc[x > 0.5, "y"] = np.nan
    result = imputers.impute(frame, method_name, m=10)

    (warning,) = check_congeniality(result, analysis)

    assert (warning.type, warning.subjects) == (WarningType.DONOR_RANGE, ("y",))
    assert pool_slope(result) < 0.85
    assert pool_slope(imputers.run(frame, warning.remedy_recipe)) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("method_name", ["random", "stochastic"])
def test_improper_draws_are_reported(incomplete_frame, method_name):
    result = imputers.impute(incomplete_frame, method_name, m=2)

    warning = check_congeniality(result, Regression("y ~ z"))[0]

    assert (warning.type, warning.subjects) == (WarningType.IMPROPER_DRAWS, ("y",))
    assert method_name in warning.message
    assert warning.remedy_recipe.method == "auto"


@pytest.mark.parametrize(("method_name", "expected"), [("mean", "auto"), ("cart", "cart")])
def test_make_poolable_recipe_replaces_only_deterministic_methods(method_name, expected):
    assert make_poolable_recipe(Recipe(method=method_name)).method == expected


def test_imputation_count_remedy_reaches_required_count(result):
    pooled = result.analyse(Regression("y ~ x"))

    warning = check_imputation_count(result, pooled)

    assert warning.remedy_recipe.m >= pooled.imputations_needed > result.m
