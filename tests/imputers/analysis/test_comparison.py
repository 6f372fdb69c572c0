import numpy as np
import pandas as pd
import pytest

import imputers
from benchmarks.tables import create_factor_table
from imputers.analysis.comparison_text import NOT_POOLABLE
from imputers.catalog import create_method
from imputers.errors import ImputationError, InvalidParameterError


def test_relative_rmse_matches_theory(bivariate_frame):
    expected_scores = {"regression": 0.6, "stochastic": 0.6 * 2**0.5, "mean": 1}
    # The relative standard error of a normal RMSE over n cells is 1 / sqrt(2n).
    expected_std_error = 0.6 / np.sqrt(2 * bivariate_frame["y"].count())

    comparison = imputers.compare(bivariate_frame, ["mean", "regression", "stochastic"], "closest")

    assert comparison.scores["score"].to_dict() == pytest.approx(expected_scores, abs=0.04)
    assert comparison.scores.loc["regression", "std_error"] == pytest.approx(expected_std_error, rel=0.2)
    assert (comparison.best, comparison.tied) == ("regression", ())


def test_crps_and_fidelity_metrics_match_theory(bivariate_frame):
    comparison = imputers.compare(bivariate_frame, ["bayes", "random", "regression", "mean"], "analysis")

    scores = comparison.scores[["score", "variance_kept", "correlations_kept", "coverage"]]
    assert scores.loc["bayes"].tolist() == pytest.approx([0.6, 1, 1, 0.8], abs=0.05)
    assert scores.loc["random"].tolist() == pytest.approx([1, 1, 0, 0.8], abs=0.05)
    assert scores.loc["regression"].tolist() == pytest.approx([0.6 * 2**0.5, 0.64, 1.25, 0], abs=0.05)
    assert scores.loc["mean"].tolist() == pytest.approx([2**0.5, 0, 0, 0], abs=0.05)


def test_marginal_draws_of_a_category_score_one(bivariate_frame):
    frame = bivariate_frame.assign(y=pd.cut(bivariate_frame["y"], [-9, -0.5, 1, 9]).cat.as_unordered())

    scores = imputers.compare(frame, ["random", "auto"]).scores["score"]

    assert scores["random"] == pytest.approx(1, abs=0.04)
    assert scores["auto"] < 0.8


@pytest.mark.parametrize("methods", [["mean", "regression", "knn"], ["regression", "averaged", "random"]])
def test_deterministic_method_is_never_recommended_for_analysis(bivariate_frame, methods):
    comparison = imputers.compare(bivariate_frame[:400], methods, "analysis")

    assert create_method(comparison.best).draws
    assert comparison.scores.loc["regression", "verdict"] == NOT_POOLABLE


def test_method_with_fixed_parameters_is_not_recommended_for_analysis(bivariate_frame):
    assert imputers.compare(bivariate_frame[:400], ["stochastic", "bayes"]).best == "bayes"


def test_tie_is_reported(bivariate_frame):
    comparison = imputers.compare(bivariate_frame, ["mean", "median"], "closest")

    assert {comparison.best, *comparison.tied} == {"mean", "median"}
    assert "tie" in " ".join(comparison.reasons)


def test_method_without_imputed_values_is_listed_as_a_failure(bivariate_frame):
    comparison = imputers.compare(
        bivariate_frame[:200], ["listwise", "expand", "binned", "indicator"], "closest"
    )

    unscored_methods = comparison.scores.index[comparison.scores["score"].isna()]
    assert comparison.best == "indicator"
    assert set(comparison.failures) == set(unscored_methods) == {"listwise", "expand", "binned"}


def test_score_does_not_depend_on_the_other_candidates():
    _, frame = create_factor_table(150, 5, mixed=True)

    single = imputers.compare(frame, ["pmm"], "closest", seed=3)
    joint = imputers.compare(frame, ["knn", "pmm"], "closest", seed=3)

    assert single.by_column["pmm"].equals(joint.by_column["pmm"])


@pytest.mark.parametrize(
    ("arguments", "error_type", "subject"),
    [
        ({"goal": "best"}, InvalidParameterError, "`goal`"),
        ({"goal": "prediction"}, InvalidParameterError, "`target`"),
        ({"target": "x"}, InvalidParameterError, "`target`"),
        ({"goal": "prediction", "target": "z"}, InvalidParameterError, "'z'"),
        ({"goal": "prediction", "target": "y"}, ImputationError, "'y'"),
        ({"methods": ["pnm"]}, InvalidParameterError, "'pmm'"),
        ({"methods": []}, InvalidParameterError, "`methods`"),
        ({"methods": ["listwise"], "goal": "closest"}, ImputationError, "listwise"),
        ({"data": pd.DataFrame({"a": [1.0, 2, 3]})}, ImputationError, "no missing values"),
        ({"data": pd.DataFrame({"a": [1.0, None, 3]})}, ImputationError, "5 observed values"),
    ],
)
def test_invalid_arguments_raise_an_error_that_names_the_cause(
    bivariate_frame, arguments, error_type, subject
):
    with pytest.raises(error_type, match=subject):
        imputers.compare(**{"data": bivariate_frame[:100], **arguments})


def test_caution_counts_the_missing_values_in_blind_spots(bivariate_frame):
    frame = pd.DataFrame({"x": bivariate_frame["x"][:300], "buoy": np.repeat(list("abc"), 100)})
    frame.loc[[5, 150, *range(200, 300)], "x"] = np.nan

    comparison = imputers.compare(frame, ["mean"], "closest")

    assert comparison.caution.startswith("Of the 102 missing values, 100 (in 'x')")
    assert comparison.reasons[-1].startswith(comparison.caution)
    assert not imputers.compare(bivariate_frame[:300], ["mean"], "closest").caution
