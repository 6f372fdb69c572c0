import numpy as np
import pandas as pd
import pytest

import imputers
from benchmarks.tables import create_factor_table
from imputers.analysis import prediction
from imputers.analysis.comparison_text import NOT_SCORED, TIED
from imputers.analysis.prediction_target import exclude_target
from imputers.analysis.predictive_models import Target
from imputers.samples import SAMPLES
from tests.paths import FAULTS


def create_noise_frame(target_kind="number"):
    """The target y is independent of every other column."""
    _, frame = create_factor_table(300, 4)
    rng = np.random.default_rng(5)
    frame = frame.mask(rng.random(frame.shape) < 0.35)
    y = pd.Series(rng.normal(size=300) if target_kind == "number" else rng.choice(["yes", "no"], 300))
    return frame.assign(y=y.mask(rng.random(300) < 0.1))


def compare_for_prediction(data, methods=("mean",)):
    return imputers.compare(data, methods, "prediction", target="y")


@pytest.mark.parametrize("target_kind", ["number", "category"])
def test_no_candidate_predicts_noise_better_than_chance(target_kind):
    comparison = compare_for_prediction(create_noise_frame(target_kind), ["regression", "knn", "indicator"])

    assert len(comparison.scores.dropna(subset="score")) == 6
    assert comparison.by_model.max().max() < 0.03
    assert "no better than chance" in " ".join(comparison.reasons)


def test_noise_is_predicted_if_the_target_leaks_into_the_imputation():
    """A positive control for the previous test."""
    frame = create_noise_frame()
    leaky_frame = imputers.impute(frame, "knn", neighbours=1).completed().assign(y=frame["y"], x1=frame["x1"])
    leaky_frame["x0"] = imputers.impute(frame[["x0", "y"]], "regression").completed()["x0"]

    assert compare_for_prediction(leaky_frame).scores["score"].max() > 0.1


def test_imputers_are_fitted_on_training_rows_without_the_target(monkeypatch):
    frame, training_tables = create_noise_frame().assign(row=np.arange(300.0)), []

    def record_fit(table, recipe):
        training_tables.append(table)
        return imputers.fit(table, recipe)

    monkeypatch.setattr(prediction, "fit", record_fit)
    compare_for_prediction(frame)

    training_rows = np.concatenate([table.values[:, 5] for table in training_tables]).astype(int)
    expected_counts = np.where(frame["y"].isna(), 0, prediction.FOLD_COUNT - 1)
    assert all(np.isnan(table.values[:, 4]).all() for table in training_tables)
    assert (np.bincount(training_rows, minlength=300) == expected_counts).all()


def test_column_derived_from_the_target_is_withheld():
    frame = create_noise_frame()
    table = imputers.as_table(frame.assign(twice=2 * frame["y"])).declare("twice", derived="2 * y")

    assert compare_for_prediction(table).scores["score"].max() < 0.03


def test_missing_indicators_help_if_missingness_is_informative():
    rng = np.random.default_rng(1)
    missing_mask = rng.random(400) < 0.4
    x = np.where(missing_mask, np.nan, rng.normal(size=400))
    frame = pd.DataFrame({"x": x, "y": 2 * missing_mask + rng.normal(size=400)})

    scores = compare_for_prediction(frame, ["random", "listwise"]).scores

    assert scores.loc["random", "linear"] < 0.05
    assert scores.loc["random", "linear_flags"] == pytest.approx(0.96 / 1.96, abs=0.08)
    assert scores.loc[prediction.DROP_COLUMNS, "score"] == pytest.approx(0)
    assert scores.loc["listwise", "verdict"] == NOT_SCORED


def test_exclude_target_makes_imputed_values_independent_of_the_target():
    frame = create_noise_frame()
    recipe = exclude_target(imputers.as_table(frame).schema, imputers.Recipe(method="regression"), "y")

    completed = imputers.run(frame, recipe).completed()
    completed_with_other_target = imputers.run(frame.assign(y=frame["y"] ** 2), recipe).completed()

    assert completed.drop(columns="y").equals(completed_with_other_target.drop(columns="y"))
    assert completed["y"].equals(frame["y"])


def test_accuracy_and_auc_match_theory():
    """For two normal classes 2 SDs apart, the accuracy is Phi(1) and the AUC is Phi(2 / sqrt 2)."""
    rng = np.random.default_rng(3)
    y = np.arange(2000) % 2
    frame = pd.DataFrame({"x": 2 * y + rng.normal(size=2000), "noise": rng.normal(size=2000), "y": y})
    frame.loc[::7, "noise"] = np.nan

    scores = compare_for_prediction(frame).scores

    assert scores.loc["mean", ["accuracy", "auc"]].tolist() == pytest.approx([0.841, 0.921], abs=0.02)


def test_baseline_is_compared_under_the_same_type_of_model():
    """A linear model beats trees on this table, whether or not the values are imputed."""
    table = imputers.read(FAULTS / "three_level_outcome.csv")

    comparison = imputers.compare(table, ["regression"], "prediction", target="health")

    scores = comparison.method_scores
    model, _, _ = prediction.get_comparable_scores(scores["regression"], scores[prediction.NO_IMPUTATION])
    assert scores["regression"].metrics["model"].startswith("linear")
    assert (model, comparison.get_verdict(prediction.NO_IMPUTATION)) == ("boosted", TIED)


def test_rules_are_scored_unless_they_involve_the_target():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"key": rng.integers(0, 60, 300), "noise": rng.normal(size=300)})
    frame["x"] = rng.normal(size=60)[frame["key"]]
    frame["y"] = frame["x"] + rng.normal(0, 0.1, 300)
    frame.loc[::2, "x"] = np.nan
    table = imputers.as_table(frame, detect=()).declare("key", role="carry")

    def score_rule(rule):
        recipe = imputers.Recipe(rules=(rule,))
        return imputers.compare(table, ["mean"], "prediction", target="y", recipe=recipe).scores["score"][
            "mean"
        ]

    assert score_rule(imputers.Lookup("x", ("key",))) > 0.75
    assert score_rule(imputers.When("x", "y > 0", 1)) < 0.6


def test_rows_of_a_cluster_share_a_fold():
    table = imputers.read(SAMPLES["chickweight"].path)

    folds = Target.from_table(table, "weight", 1000, 0).assign_folds(5, 0)

    assert pd.Series(folds).groupby(table.structure.clusters).nunique().max() == 1
    assert len(set(folds)) == 5


def test_detected_codes_and_totals_do_not_reveal_the_target():
    frame = create_noise_frame().abs().round(2)
    frame["total"] = frame["y"] + frame["x0"]
    table = imputers.read(frame.fillna({"x1": -999}).to_csv(index=False).encode()).complete_detection()
    assert table.schema.declared["x1"].missing

    assert compare_for_prediction(table.declare("total", derived="y + x0")).scores["score"].max() < 0.03
