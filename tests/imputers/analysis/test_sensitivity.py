import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit, softmax

import imputers
from imputers.analysis.convergence import convergence
from imputers.analysis.sensitivity import sensitivity
from imputers.errors import InvalidParameterError
from imputers.models.descriptives import Descriptives
from imputers.models.regression import Regression
from imputers.recipe import Shift
from viz import pooling

MEAN_OF_Y = Descriptives(("y",))


@pytest.fixture(scope="module")
def univariate_frame(complete_frame, incomplete_frame):
    return complete_frame[["x"]].assign(y=incomplete_frame["y"])


@pytest.fixture(scope="module")
def univariate_result(univariate_frame):
    return imputers.impute(univariate_frame, "bayes", m=10)


@pytest.mark.parametrize("method", ["auto", "pmm", "cart"])
def test_shift_changes_the_mean_in_proportion_to_the_missing_fraction(univariate_frame, method):
    result = imputers.impute(univariate_frame, method, m=3)

    table = sensitivity(result, MEAN_OF_Y, "y", [-2, 2]).curve("y").table

    assert np.diff(table["estimate"]) == approx(2 * univariate_frame["y"].isna().mean(), rel=0.1)


def test_scale_multiplies_the_imputed_values(univariate_result):
    mar_mean, scaled_mean = sensitivity(univariate_result, MEAN_OF_Y, "y", [1.5], scale=True).imputed_means

    assert scaled_mean == approx(1.5 * mar_mean)


def test_interval_bound_equals_the_null_value_at_the_tipping_point(univariate_result):
    curve = sensitivity(univariate_result, MEAN_OF_Y, "y").curve("y", against=-0.2)

    (tipping_point,) = curve.tipping_points
    shifted_recipe = univariate_result.recipe.replace(shifts={"y": Shift(add=tipping_point)})
    pooled = imputers.run(univariate_result.table, shifted_recipe).analyse(MEAN_OF_Y)
    assert tipping_point < 0
    assert pooled.table.at["y", "ci_low"] == approx(-0.2, abs=0.005)
    assert "lies above -0.2" in curve.verdict
    assert "lower" in curve.verdict


def test_verdict_reports_that_there_is_no_tipping_point(univariate_result):
    curve = sensitivity(univariate_result, MEAN_OF_Y, "y", [0.1]).curve("y", against=-5)

    assert curve.tipping_points == ()
    assert "no tipping point" in curve.verdict


def test_shift_propagates_to_other_incomplete_columns(incomplete_frame):
    result = imputers.impute(incomplete_frame[["x", "y", "z"]], "bayes", m=5)
    both_missing = incomplete_frame[["x", "y"]].isna().all(axis=1)

    def compute_imputed_x_mean(imputation):
        return np.mean([imputation.get_completed_column(0, index)[both_missing] for index in range(5)])

    shifted_result = imputers.run(result.table, result.recipe.replace(shifts={"y": Shift(add=3)}))

    assert compute_imputed_x_mean(shifted_result) > compute_imputed_x_mean(result) + 0.2


@pytest.mark.parametrize("method", ["auto", "cart"])
def test_amount_is_added_to_the_log_odds_of_a_level(method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.integers(2, size=4000), "g": rng.choice(list("abc"), 4000)})
    result = imputers.impute(frame.assign(g=frame["g"][::2]), method, m=3)

    low, mar, high = sensitivity(result, Descriptives(("g",)), "g", [-1, 1], level="b").imputed_means

    assert [low, high] == approx(expit(logit(mar) + np.array([-1, 1])), abs=0.03)


@pytest.mark.parametrize("amount", [-3, 0.5])
def test_amount_is_added_to_the_log_odds_of_each_ordered_step(amount):
    rng = np.random.default_rng(0)
    grade = pd.Series(pd.Categorical(rng.choice(list("abcde"), 4000), ordered=True))
    frame = pd.DataFrame({"x": pd.Series(rng.normal(size=4000)), "grade": grade[::2]})

    codes = (
        imputers.impute(frame, m=2, shifts={"grade": Shift(add=amount)}).imputed_values.ravel().astype(int)
    )

    assert np.bincount(codes, minlength=5) / len(codes) == approx(softmax(amount * np.arange(5)), abs=0.03)


def test_tipped_terms_are_those_with_a_tipping_point(incomplete_frame):
    result, terms = imputers.impute(incomplete_frame[["x", "y", "z"]], "bayes", m=5), ["Intercept", "x"]

    outcome = sensitivity(result, Regression("y ~ x"), "y", [-1, 1])

    assert outcome.find_tipped_terms(terms) == ["Intercept"]
    assert [term for term in terms if outcome.curve(term, 0).tipping_points] == ["Intercept"]


def test_tipping_points_and_traces_are_plotted(result):
    curve = sensitivity(result, MEAN_OF_Y, "y", [-3]).curve("y", against=-0.2)

    (markers,) = pooling.plot_tipping_curve(curve).select_traces({"name": "Tipping point"})

    assert tuple(markers.x) == curve.tipping_points
    assert len(pooling.plot_traces(convergence(result), "x").data) == 2 * (result.m + 1)


@pytest.mark.parametrize(
    ("column", "options", "subject"),
    [
        ("z", {}, "'z'"),
        ("y", {"level": "a"}, "`level`"),
        ("ill", {"scale": True}, "`scale`"),
        ("ill", {"level": "maybe"}, "maybe"),
        ("y", {"amounts": [np.inf]}, "`amounts`"),
    ],
)
def test_invalid_arguments_raise_an_error_that_names_them(result, column, options, subject):
    with pytest.raises(InvalidParameterError, match=subject):
        sensitivity(result, MEAN_OF_Y, column, **options)
