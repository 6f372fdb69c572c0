"""Derived features: their upkeep in the design matrix, and what they add to the imputations."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.catalog._features.products import FeatureProducts
from imputers.catalog._features.study_design import estimate_cumulative_hazard
from imputers.catalog.regression import RegressionPrediction
from imputers.data.dataframe import as_table
from imputers.design import Design, Rows
from imputers.encoding import Encoding
from imputers.events.engine import PredictorLevelsTruncated
from imputers.events.multilevel import SurvivalPredictorsUsed


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_products_and_cross_products_follow_a_written_column(rng):
    table = as_table(pd.DataFrame(rng.normal(size=(20, 3)), columns=list("abc")))
    encoding = Encoding.fit(table.values, table.schema, np.arange(3), include_reference_level=False)
    products = [FeatureProducts.from_columns(encoding, *pair) for pair in ((0, 1), (0, 0), (1, 2))]
    design = Design(encoding, table.values, None, derived_features=products)
    sums, gram = design.cross_products

    design.write_column(0, Rows(design, np.array([2, 5]), np.arange(1)), np.array([3.0, -4.0]))

    a, b, c = design.matrix[:, :3].T
    np.testing.assert_allclose(design.matrix[:, 3:].T, [a * b, a * a, b * c])
    np.testing.assert_allclose(gram, design.matrix.T @ design.matrix, atol=1e-9)
    np.testing.assert_allclose(sums, design.matrix.sum(axis=0), atol=1e-9)


def test_product_predicts_other_columns_but_not_its_sources(rng, monkeypatch):
    predictor_counts, fit = {}, RegressionPrediction.fit

    def record_fit(method, task, rng):
        predictor_counts[task.schema.names[task.column]] = len(task.known.feature_indices)
        return fit(method, task, rng)

    monkeypatch.setattr(RegressionPrediction, "fit", record_fit)
    monkeypatch.setattr(
        RegressionPrediction,
        "create_derived_features",
        lambda method, block, encoding: [FeatureProducts.from_columns(encoding, 0, 1)],
    )
    frame = pd.DataFrame(rng.normal(size=(50, 4)), columns=list("abcd")).mask(np.eye(50, 4, dtype=bool))

    imputers.impute(frame, "regression", columns={"d": {"predictors": ["a"]}})

    assert predictor_counts == {"a": 3, "b": 3, "c": 4, "d": 1}


def test_cumulative_hazard_sums_events_over_rows_at_risk():
    times, hazards, _ = estimate_cumulative_hazard(np.array([3.0, 1, 2, 2, 5]), np.array([0.0, 1, 1, 1, 1]))

    assert times.tolist() == [1, 2, 3, 5]
    np.testing.assert_allclose(hazards, np.cumsum([1 / 5, 2 / 4, 0, 1]))


def test_hazard_preserves_association_with_survival_time(rng):
    x = rng.integers(2, size=3000)
    event_times = (rng.exponential(size=3000) / np.exp(x)) ** 3
    censoring_times = rng.exponential(20, 3000)
    frame = pd.DataFrame(
        {"x": x, "years": np.minimum(event_times, censoring_times), "died": event_times < censoring_times}
    )
    expected = frame["years"].rank().corr(frame["x"])
    frame["x"] = frame["x"].mask(rng.random(3000) < 0.45)

    result = imputers.impute(
        frame, "bayes", m=5, columns={"years": {"structure": "duration"}, "died": {"structure": "event"}}
    )

    correlations = [frame["years"].rank().corr(result.completed(index)["x"]) for index in range(5)]
    assert np.mean(correlations) == pytest.approx(expected, abs=0.025)
    assert SurvivalPredictorsUsed("years", "died") in result.events


@pytest.mark.parametrize("has_psu", [True, False])
def test_survey_design_predicts_when_its_columns_are_carried(has_psu, rng):
    stratum, weight = np.arange(40).repeat(100), np.exp(rng.normal(size=4000) / 2)
    y = 2 * rng.normal(size=40)[stratum] + 2 * np.log(weight) + rng.normal(size=4000) / 2
    is_missing = rng.random(4000) < 0.4
    frame = pd.DataFrame(
        {
            "stratum": stratum,
            "psu": np.arange(4000) % 2,
            "weight": weight,
            "y": np.where(is_missing, np.nan, y),
        }
    )
    structures = {"stratum": "stratum", "weight": "weight", "psu": "cluster" if has_psu else "none"}

    result = imputers.impute(
        frame, columns={name: {"structure": value, "role": "carry"} for name, value in structures.items()}
    )

    assert (result.completed()["y"] - y)[is_missing].std() == pytest.approx(0.5 * 2**0.5, rel=0.15)


@pytest.mark.parametrize("detect", [None, ()])
@pytest.mark.parametrize(("method_name", "max_error"), [("regression", 1.1), ("auto", 1.1 * 2**0.5)])
def test_all_400_levels_predict(method_name, max_error, detect, rng):
    codes, x = rng.integers(400, size=6000), rng.normal(size=6000)
    price = 3 * rng.normal(size=400)[codes] + x + rng.normal(size=6000)
    is_missing = rng.random(6000) < 0.2
    frame = pd.DataFrame(
        {"postcode": [f"N{code}" for code in codes], "x": x, "price": np.where(is_missing, np.nan, price)}
    )

    result = imputers.impute(frame, method_name, detect=detect)
    refilled = imputers.fit(frame, result.recipe).fill(frame[is_missing])

    assert (result.completed()["price"] - price)[is_missing].std() < max_error
    assert (refilled.completed()["price"] - price[is_missing]).std() < max_error
    assert not any(isinstance(event, PredictorLevelsTruncated) for event in result.events)
