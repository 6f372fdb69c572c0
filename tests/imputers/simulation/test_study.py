import numpy as np
import pandas as pd
import pytest
from scipy import stats

import imputers
from imputers.errors import InvalidParameterError


@pytest.fixture(scope="module")
def population():
    x, noise = np.random.default_rng(0).standard_normal((2, 20_000))
    return pd.DataFrame({"x": x, "y": 0.6 * x + 0.8 * noise})


def test_mean_imputation_matches_theory_under_mcar(population):
    # Mean imputation scales the standard error by the observed fraction.
    expected_coverage = [0.95, 2 * stats.norm.cdf(1.96 * 0.6) - 1]

    scores = imputers.simulate(population, "y", ["listwise", "mean"], share=0.4, repeats=600).scores

    assert (scores["bias"].abs() < 3 * scores["bias_error"]).all()
    assert scores["coverage"].tolist() == pytest.approx(expected_coverage, abs=0.04)
    assert scores["variance_kept"].tolist() == pytest.approx([1, 0.6], abs=0.02)
    assert scores.loc["listwise", "width"] == pytest.approx(2 * 1.98 / 120**0.5, rel=0.03)


def test_only_multiple_imputation_is_unbiased_with_nominal_coverage_under_mar(population):
    scores = imputers.simulate(population, "y", mechanism="MAR", share=0.4, repeats=200).scores

    assert (scores.loc[["listwise", "mean"], "bias"] < -0.2).all()
    assert (scores.loc[["regression", "stochastic", "auto"], "bias"].abs() < 0.03).all()
    assert scores.loc["regression", "coverage"] < 0.82
    assert scores.loc["auto", "coverage"] > 0.9


def test_truth_is_the_population_value(population):
    def get_truth(estimate):
        return imputers.simulate(population, "y", "mean", estimate=estimate, repeats=1).truth

    assert get_truth("slope") == pytest.approx(np.polyfit(population["x"], population["y"], 1)[0])
    assert get_truth("correlation") == pytest.approx(population["x"].corr(population["y"]))


def test_repeat_depends_only_on_the_seed_and_its_index(population):
    short_study = imputers.simulate(population, "y", ["pmm"], repeats=3, seed=4)
    long_study = imputers.simulate(population, "y", ["mean", "pmm"], repeats=6, seed=4)
    reseeded_study = imputers.simulate(population, "y", ["pmm"], repeats=3, seed=5)

    assert short_study.estimates[:, 0].tolist() == long_study.estimates[:3, 1].tolist()
    assert reseeded_study.estimates[0] != short_study.estimates[0]


@pytest.mark.parametrize(
    ("options", "subject"),
    [
        ({"estimate": "median"}, "`estimate`"),
        ({"estimate": "slope", "against": "y"}, "`against`"),
        ({"rows": 5}, "`rows`"),
        ({"repeats": 0}, "`repeats`"),
        ({"methods": []}, "`methods`"),
        ({"methods": ["meen"]}, "'mean'"),
        *(({"methods": [name]}, name) for name in ("expand", "binned", "drop_columns")),
    ],
)
def test_invalid_arguments_raise_an_error_that_names_them(population, options, subject):
    with pytest.raises(InvalidParameterError, match=subject):
        imputers.simulate(population, "y", **options)


def test_incomplete_population_is_rejected(population):
    with pytest.raises(InvalidParameterError, match="'x'"):
        imputers.simulate(imputers.ampute(population, "x"), "y")
