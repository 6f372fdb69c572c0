import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.congeniality import WarningType
from imputers.errors import GaplensError, InvalidParameterError
from imputers.models.regression import Regression
from imputers.recipe import DEFAULT_IMPUTATION_COUNT, Recipe
from imputers.samples import SAMPLES
from imputers.workflows.analysis_run import (
    AnalysisRequest,
    MethodSearch,
    SensitivityRequest,
    run_analysis,
    select_recipe,
)

ANALYSIS = Regression("Ozone ~ Wind * Solar.R")


@pytest.fixture(scope="module")
def table():
    return imputers.read(SAMPLES["airquality"].path)


def test_pooled_estimates_match_a_direct_imputation(table):
    recipe = Recipe(method="pmm", m=3, seed=2)
    expected = imputers.run(table, recipe).analyse(ANALYSIS).table

    analysis_run = run_analysis(AnalysisRequest(table=table, recipe=recipe, analysis=ANALYSIS))

    pd.testing.assert_frame_equal(analysis_run.pooled_comparison.pooled.table, expected)
    assert analysis_run.comparison is None
    assert analysis_run.sensitivity_curves == {}
    assert analysis_run.main_sensitivity_curve is None


@pytest.mark.parametrize("search", [None, MethodSearch(method_names=("smcfcs",), adopts_best=False)])
def test_smcfcs_receives_the_analysis_with_or_without_a_search(table, search):
    expected = imputers.impute(table, "smcfcs", formula=ANALYSIS.formula, m=2)
    request = AnalysisRequest(
        table=table, recipe=Recipe(method="smcfcs", m=2), analysis=ANALYSIS, search=search
    )

    analysis_run = run_analysis(request)

    np.testing.assert_array_equal(analysis_run.result.imputed_values, expected.imputed_values)
    assert WarningType.OMITTED_TERMS not in [
        warning.type for warning in analysis_run.pooled_comparison.warnings
    ]
    if search:
        assert analysis_run.comparison.recipes["smcfcs"].params["formula"] == ANALYSIS.formula


@pytest.mark.parametrize(
    ("search", "expected_method", "expected_m"),
    [
        (None, "auto", DEFAULT_IMPUTATION_COUNT),
        (MethodSearch(method_names=("mean", "bayes")), "bayes", DEFAULT_IMPUTATION_COUNT),
        (MethodSearch(method_names=("bayes",), adopts_best=False), "auto", DEFAULT_IMPUTATION_COUNT),
        (MethodSearch(goal="closest", method_names=("mean", "regression")), "regression", 1),
    ],
)
def test_select_recipe_resolves_the_method_and_m(table, search, expected_method, expected_m):
    request = AnalysisRequest(table=table, recipe=Recipe(), search=search, chooses_imputation_count=True)

    recipe = select_recipe(request).recipe

    assert (recipe.method, recipe.m) == (expected_method, expected_m)


def test_prediction_target_is_not_imputed(table):
    search = MethodSearch(goal="prediction", target="Ozone", method_names=("mean",))

    result = run_analysis(AnalysisRequest(table=table, recipe=Recipe(), search=search)).result

    assert result.completed().isna().sum()[["Ozone", "Solar.R"]].tolist() == [37, 0]


def test_failed_comparison_is_reported_and_the_default_method_is_used(table):
    complete_table = imputers.as_table(table.frame.dropna())

    selection = select_recipe(AnalysisRequest(table=complete_table, recipe=Recipe(), search=MethodSearch()))

    assert selection.comparison is None
    assert selection.comparison_failure
    assert selection.recipe.method == "auto"


def test_main_curve_is_that_of_the_adjusted_column(table):
    request = AnalysisRequest(
        table=table,
        recipe=Recipe(m=2),
        analysis=Regression("Ozone ~ Wind + Solar.R"),
        sensitivity=SensitivityRequest("Solar.R", amounts=(50.0,)),
    )

    analysis_run = run_analysis(request)

    assert list(analysis_run.sensitivity_curves) == ["Wind", "Solar.R"]
    assert analysis_run.main_sensitivity_curve.label == analysis_run.sensitivity_curves["Solar.R"].label
    assert analysis_run.sensitivity.amounts.tolist() == [0, 50]


@pytest.mark.parametrize(
    ("fields", "error_type"),
    [
        ({"analysis": Regression("Ozone ~ Wnd")}, GaplensError),
        ({"analysis": ANALYSIS, "sensitivity": SensitivityRequest("Ozon")}, InvalidParameterError),
        ({"sensitivity": SensitivityRequest("Ozone")}, InvalidParameterError),
    ],
)
def test_invalid_request_fails_before_any_stage_runs(table, fields, error_type):
    progress_calls = []
    request = AnalysisRequest(table=table, recipe=Recipe(m=2), search=MethodSearch(), **fields)

    with pytest.raises(error_type):
        run_analysis(request, lambda *arguments: progress_calls.append(arguments))

    assert progress_calls == []
