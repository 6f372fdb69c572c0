"""Rubin's rules, against values computed with the R package mice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import imputers
from imputers.errors import InvalidParameterError
from imputers.models.descriptives import Descriptives
from imputers.models.pooling import PoolingError, PoolingWarning
from imputers.models.regression import Regression
from imputers.numerics.rubin import apply_rubins_rules, compute_d1_test, compute_d2_test
from imputers.samples import SAMPLES


@pytest.fixture
def nhanes_datasets(reference_values, make_datasets):
    return make_datasets(*(frame for _, frame in reference_values["nhanes"].astype(float).groupby(".imp")))


@pytest.mark.filterwarnings("ignore::imputers.models.pooling.PoolingWarning")
def test_pooled_scalars_match_mice(reference_values):
    for case in reference_values["pooling"]["scalar"]:
        pooled = imputers.pool_scalar(case["estimates"], case["variances"], case["dfcom"])

        moments = [pooled.estimate, pooled.within, pooled.between, pooled.std_error**2]
        assert moments == approx([case["qbar"], case["ubar"], case["b"], case["t"]], rel=1e-9)
        assert [pooled.df, pooled.fmi] == approx([case["df"] or np.inf, case["fmi"]], rel=1e-9)
        expected = [case["p_value"], case["ci_low"], case["ci_high"]]
        assert [pooled.p_value, pooled.ci_low, pooled.ci_high] == approx(expected, rel=1e-6)


@pytest.mark.parametrize(("model_name", "tolerance"), [("linear", 1e-8), ("logistic", 1e-5)])
def test_pooled_regressions_match_mice(reference_values, nhanes_datasets, model_name, tolerance):
    case = reference_values["pooling"]["full"][model_name]
    expected = pd.DataFrame(case["terms"]).rename(
        columns={"qbar": "estimate", "ubar": "within", "b": "between"}
    )

    pooled = Regression(case["formula"], case["family"]).fit(nhanes_datasets).table

    assert list(pooled.index) == [term.strip("()") for term in expected["term"]]
    for name in ("estimate", "within", "between", "std_error", "df", "fmi", "p_value", "ci_low", "ci_high"):
        assert pooled[name].tolist() == approx(expected[name].tolist(), rel=tolerance), name


def test_d1_matches_mice(reference_values, nhanes_datasets):
    case = reference_values["pooling"]["full"]["d1"]
    expected = [case[name] for name in ("statistic", "df1", "df2", "p_value")]

    test = Regression(case["full"], joint=("bmi", "hyp")).fit(nhanes_datasets).tests["bmi + hyp"]

    assert [test.statistic, test.df1, test.df2, test.p_value] == approx(expected, rel=1e-8)


def test_large_sample_d1_matches_mice(reference_values):
    cases = reference_values["pooling"]["full"]
    fits = cases["linear"]["per_imputation"]
    estimates, covariances = (np.array([fit[key] for fit in fits]) for key in ("estimates", "covariance"))
    expected = [cases["d1"]["df2_large_sample"], cases["d1"]["p_value_large_sample"]]

    test = compute_d1_test(estimates[:, 2:], covariances[:, 2:, 2:])

    assert [test.df2, test.p_value] == approx(expected, rel=1e-8)


@pytest.mark.parametrize("name", ["airquality", "nhanes2", "pima"])
def test_pmm_with_pooling_matches_mice(reference_values, name, request):
    (case,) = (case for case in reference_values["mi"] if case["table"] == name)
    path = SAMPLES[name].path if name in SAMPLES else request.getfixturevalue("shared") / f"data/{name}.csv"
    frame = pd.read_csv(path)[case["imputation_columns"]]
    frame = frame.replace({column: {0: np.nan} for column in case["zero_is_missing"]})
    expected, m = pd.DataFrame(case["terms"]), 50

    pooled = imputers.impute(frame, "pmm", m=m, seed=1, iterations=10).pool(case["formula"])

    for statistic in ("estimate", "std_error"):
        tolerance = 4 * expected[f"mcse_{statistic}"] * np.sqrt(1 + 100 / m)
        assert (np.abs(pooled[statistic].to_numpy() - expected[statistic]) <= tolerance).all(), statistic


def test_pooled_mean_of_five_datasets(cases, make_datasets):
    frames = (frame for _, frame in pd.read_csv(cases / "pooling_five_copies.csv").groupby("copy"))

    row = Descriptives(("score",)).fit(make_datasets(*frames)).table.loc["score"]

    assert row[["estimate", "within", "between", "std_error", "df", "ci_low", "ci_high"]].tolist() == approx(
        [40.0440, 4.3347, 3.4467, 2.9105, 5.789, 32.859, 47.229], abs=6e-4
    )


def test_monte_carlo_error_and_imputations_needed_predict_variation_across_seeds():
    rng = np.random.default_rng(0)

    def pool_replicates(m):
        """Pool 4,000 replicates in which half of the information is missing."""
        return apply_rubins_rules(rng.normal(size=(m, 4000)), np.ones((m, 4000)))

    pilot = pool_replicates(20)
    assert pilot.mc_error.mean() == approx(pilot.estimate.std(), rel=0.05)
    assert (pilot.imputations_needed >= 51).mean() > 0.93  # 1 + (0.5 / 0.05)^2 / 2
    std_errors = pool_replicates(51).std_error
    assert std_errors.std() / std_errors.mean() == approx(0.05, rel=0.06)


def test_d2_has_nominal_type_one_error():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(2000, 1, 3)) * 1.3**0.5
    chi_squares = ((means + rng.normal(size=(2000, 20, 3)) * 0.3**0.5) ** 2).sum(axis=2)

    assert 0.03 < np.mean([compute_d2_test(row, 3).p_value < 0.05 for row in chi_squares]) < 0.07


def test_d2_of_identical_statistics_is_the_chi_square_test():
    assert compute_d2_test(np.full(5, 6.0), 3).p_value == approx(stats.chi2.sf(6, 3))


@given(
    pairs=st.lists(st.tuples(st.floats(-100, 100), st.floats(0.01, 100)), min_size=2, max_size=8),
    df_complete=st.sampled_from([5, 500, np.inf]),
)
def test_pooling_never_reduces_uncertainty_and_is_scale_invariant(pairs, df_complete):
    estimates, variances = np.array(pairs).T[:, :, None]

    pooled = apply_rubins_rules(estimates, variances, df_complete)
    rescaled = apply_rubins_rules(estimates * 8, variances * 64, df_complete)

    assert pooled.std_error >= np.sqrt(variances.mean()) * (1 - 1e-12)
    assert 0 < pooled.df <= df_complete
    assert 0 <= pooled.fmi < 1
    assert rescaled.p_value == approx(pooled.p_value)


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(([1], [1]), id="one dataset"),
        pytest.param(([1, 2], [1]), id="unequal lengths"),
        pytest.param(([1, np.nan], [1, 1]), id="NaN estimate"),
        pytest.param(([1, 2], [1, -1]), id="negative variance"),
        pytest.param((["a", "b"], [1, 1]), id="strings"),
        pytest.param(([1, 2], [1, 1], 0), id="zero df_complete"),
    ],
)
def test_pool_scalar_rejects_invalid_arguments(arguments):
    with pytest.raises(InvalidParameterError):
        imputers.pool_scalar(*arguments)


@pytest.mark.parametrize(
    ("method_name", "m", "is_stochastic"),
    [("pmm", 1, True), ("mean", 5, False), ("regression", 5, False), ("knn", 5, False)],
)
def test_pool_rejects_single_and_deterministic_imputations(cases, method_name, m, is_stochastic):
    result = imputers.impute(pd.read_csv(cases / "pooling_input.csv"), method_name, m=m)

    assert result.is_stochastic == is_stochastic
    with pytest.raises(PoolingError):
        result.pool("score ~ hours")


def test_identical_estimates_raise_a_warning(result):
    with pytest.warns(PoolingWarning, match="identical"):
        result.pool("visits ~ z")
    with pytest.warns(PoolingWarning, match="identical"):
        imputers.pool_scalar([1, 1], [2, 3])
