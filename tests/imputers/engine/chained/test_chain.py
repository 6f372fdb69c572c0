"""Chained equations, compared with known complete data."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.engine.chained.stopping_rule import MAX_ITERATIONS
from imputers.errors import ImputationError, InvalidParameterError
from imputers.events import Topic
from imputers.events.engine import ColumnNotImputed, EmptyReason, FewObservedValues, NotConverged
from imputers.events.fallbacks import SimpleMethodFallback
from imputers.events.methods import CollinearPredictorsDropped


def get_imputed_values(result, name):
    return result.imputed_values[:, result.missing_index.get_slice(result.schema.get_index(name))]


def make_near_duplicates(noise_sd):
    """Return a complete frame, and a copy in which `x` and `twin` are missing together."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=2000)
    frame = pd.DataFrame(
        {"x": x, "twin": x + noise_sd * rng.normal(size=2000), "y": x + rng.normal(size=2000) / 2}
    )
    return frame, frame.mask((rng.random((2000, 1)) < 0.4) & [True, True, False])


@pytest.fixture(scope="module")
def normal_frames():
    """Three correlated columns, and a copy in which b and c are missing more often where a is high."""
    rng = np.random.default_rng(1)
    complete = pd.DataFrame(rng.normal(size=(6000, 1)) + rng.normal(size=(6000, 3)), columns=[*"abc"])
    missing_probability = 1 / (1 + np.exp(1 - complete[["a"]].to_numpy() / 2))
    return complete, complete.mask((rng.random(complete.shape) < missing_probability) & [False, True, True])


@pytest.fixture
def incomplete(normal_frames):
    return normal_frames[1]


@pytest.mark.parametrize("method", ["stochastic", "bayes", "pmm", "residual", "auto"])
def test_draws_recover_means_and_covariances(method, normal_frames):
    complete, incomplete = normal_frames

    imputed = imputers.impute(incomplete, method).completed()

    assert abs(incomplete["b"].mean() - complete["b"].mean()) > 0.1
    np.testing.assert_allclose(imputed.mean(), complete.mean(), atol=0.05)
    np.testing.assert_allclose(imputed.cov(), complete.cov(), atol=0.12)


def test_averaging_draws_shrinks_variance(normal_frames):
    complete, incomplete = normal_frames
    variance_ratios = {
        method: imputers.impute(incomplete, method).completed()["b"].var() / complete["b"].var()
        for method in ("averaged", "regression")
    }
    assert variance_ratios["regression"] < variance_ratios["averaged"] < 0.87


@pytest.mark.parametrize(
    ("row_count", "predictor_count", "imputation_count", "tolerance"),
    [(600, 2, 200, 0.12), (30_000, 20, 12, 0.03)],
    ids=["newton", "quasi-newton"],
)
def test_categories_are_drawn_with_their_true_probabilities(
    row_count, predictor_count, imputation_count, tolerance
):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(row_count, predictor_count))
    probabilities = np.exp(np.column_stack([0 * x[:, 0], 1.5 * x[:, 0], x[:, 1] - 1]))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    labels = pd.Series(
        pd.Categorical((probabilities.cumsum(axis=1) < rng.random((row_count, 1))).sum(axis=1))
    )
    missing_mask = np.arange(row_count) % 10 == 0

    result = imputers.impute(pd.DataFrame(x).assign(y=labels.mask(missing_mask)), "bayes", m=imputation_count)

    frequencies = (get_imputed_values(result, "y")[:, :, None] == np.arange(3)).mean(axis=0)
    slope = np.polyfit(probabilities[missing_mask].ravel(), frequencies.ravel(), 1)[0]
    assert slope == pytest.approx(1, abs=tolerance)


def test_jointly_missing_near_duplicates_keep_their_correlation_with_other_columns():
    complete, incomplete = make_near_duplicates(0.05)

    result = imputers.impute(incomplete, "bayes", m=3)

    assert result.completed().corr().loc["x", "y"] == pytest.approx(complete.corr().loc["x", "y"], abs=0.015)
    assert result.traces.iteration_count == MAX_ITERATIONS
    assert set(result.get_events(Topic.CONVERGENCE)) == {
        NotConverged(MAX_ITERATIONS, MAX_ITERATIONS, column=name) for name in ("x", "twin")
    }


def test_iteration_count_adapts_to_the_mixing_rate(incomplete):
    fast = imputers.impute(incomplete, "bayes")
    slow = imputers.impute(make_near_duplicates(0.15)[1], "bayes")

    assert fast.traces.iteration_count <= 6 < slow.traces.iteration_count < MAX_ITERATIONS
    assert not slow.get_events(Topic.CONVERGENCE)


def test_iterations_parameter_fixes_the_trace_length(incomplete):
    assert imputers.impute(incomplete, "bayes", m=2, iterations=3).traces.mean.shape == (2, 3, 2)


def test_collinear_columns_are_imputed_from_each_other(cases):
    imputed = imputers.impute(imputers.read(cases / "collinear_pair.csv"), "regression").completed()
    np.testing.assert_allclose(imputed["celsius"][[3, 10, 22]], [30, 15, 45], atol=0.5)
    np.testing.assert_allclose(imputed["fahrenheit"][[6, 15, 27]], [41, 23, 77], atol=0.5)


def test_duplicate_predictor_is_dropped_and_reported(incomplete):
    frame = incomplete.head(200)
    expected = imputers.impute(frame, "regression").imputed_values

    result = imputers.impute(frame.assign(duplicate=2 * frame["a"]), "regression")

    np.testing.assert_allclose(result.imputed_values, expected, atol=1e-8)
    assert isinstance(result.get_events(Topic.PREDICTORS)[0], CollinearPredictorsDropped)


@pytest.mark.parametrize("method", ["pmm", "regression", "knn", "auto"])
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_imputation_is_scale_equivariant(method, scale, incomplete):
    frame = incomplete.head(200)
    expected = imputers.impute(frame, method, plausible=False).imputed_values

    scaled = imputers.impute(frame * scale, method, plausible=False).imputed_values

    np.testing.assert_allclose(scaled / scale, expected, atol=1e-4)


def test_empty_column_stays_empty_and_constant_column_gets_its_value(cases):
    result = imputers.impute(imputers.read(cases / "empty_and_constant_columns.csv"))

    assert result.completed().isna().sum().tolist() == [0, 20, 0, 0, 0]
    assert get_imputed_values(result, "voltage").tolist() == [[230] * 3]
    assert result.get_events(Topic.LEFT_EMPTY) == [
        ColumnNotImputed(EmptyReason.NO_OBSERVED_VALUES, column="never_measured", count=20)
    ]


@pytest.mark.parametrize("method", ["auto", "pmm", "random"])
def test_sparse_columns_are_imputed_from_their_observed_values(method, cases):
    result = imputers.impute(imputers.read(cases / "few_donors.csv"), method)

    assert set(get_imputed_values(result, "two_seen")[0]) <= {12.5, 14.0}
    assert set(get_imputed_values(result, "one_seen")[0]) == {3.3}
    assert FewObservedValues(2, column="two_seen") in result.events


def test_chain_rejects_a_very_wide_table_and_suggests_other_methods():
    frame = pd.DataFrame(np.where(np.eye(8, 3000), np.nan, 1.0))
    with pytest.raises(ImputationError, match="knn, lowrank"):
        imputers.impute(frame)


def test_dates_are_predictors_and_are_imputed_only_on_request():
    days = pd.Series(pd.date_range("2024-01-01", periods=40))
    frame = pd.DataFrame(
        {"day": days.mask(days.index == 9), "v": np.where(days.index == 30, np.nan, days.index * 0.5)}
    )

    by_default = imputers.impute(frame, "regression").completed()
    on_request = imputers.impute(frame, "regression", columns={"day": {"role": "fill"}}).completed()

    assert by_default["v"][30] == pytest.approx(15, abs=0.01)
    assert pd.isna(by_default["day"][9])
    assert on_request["day"][9] == days[9]


def test_only_declared_predictors_are_used(incomplete):
    frame = incomplete.head(300)
    expected = imputers.impute(frame[["a", "b"]], "regression").imputed_values

    result = imputers.impute(frame, "regression", columns={"b": {"predictors": ["a"]}})

    np.testing.assert_allclose(get_imputed_values(result, "b"), expected)


def test_each_group_gets_its_own_slope():
    x = np.tile(np.arange(30) + 0.5, 2)
    y = x * np.repeat([2.0, -3.0], 30)
    frame = pd.DataFrame(
        {"g": np.repeat(["up", "down"], 30), "x": x, "y": np.where(np.arange(60) % 7, y, np.nan)}
    )
    np.testing.assert_allclose(imputers.impute(frame, "regression", by="g").completed()["y"], y, atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "expected_name"),
    [
        ({"method": "pnm"}, "'pmm'"),
        ({"method": "knn", "k": 3}, "'neighbours'"),
        ({"method": "pmm", "donors": 0}, "donors"),
        ({"m": 0}, "`m`"),
        ({"by": "z"}, "'z'"),
    ],
)
def test_invalid_argument_error_names_the_parameter_or_an_alternative(arguments, expected_name, incomplete):
    with pytest.raises(InvalidParameterError, match=expected_name):
        imputers.impute(incomplete, **arguments)


@pytest.mark.parametrize("method", ["regression", "bayes", "auto", "cart"])
def test_float32_design_matrix_gives_nearly_the_same_values(method, mixed, monkeypatch):
    expected = imputers.impute(mixed, method, iterations=2).imputed_values
    monkeypatch.setattr("imputers.design.MAX_FLOAT64_CELLS", 0)
    monkeypatch.setattr("imputers.design.MIN_CHUNK_ROWS", 32)
    monkeypatch.setattr("imputers.numerics.linear.gram.MIN_CHUNK_ROWS", 32)

    actual = imputers.impute(mixed, method, iterations=2).imputed_values

    assert np.isclose(actual, expected, rtol=1e-4, equal_nan=True).mean() > 0.95


def test_same_fallback_in_several_groups_is_reported_once():
    groups = np.repeat(["a", "b"], [15, 20])
    frame = pd.DataFrame({"g": groups, "v": np.where(groups == "a", 1.5, 4.5)})
    frame.loc[[0, 20, 21], "v"] = np.nan

    [event] = imputers.impute(frame, "regression", by="g").get_events(Topic.FALLBACK)

    assert (type(event), event.column, event.count) == (SimpleMethodFallback, "v", 3)
