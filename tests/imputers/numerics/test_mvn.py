"""The multivariate normal routines against direct formulas, and the joint models that use them."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import imputers
from imputers.errors import ImputationError
from imputers.events.methods import ColumnsUnpredictable
from imputers.numerics.mvn import em, pattern_batches
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.em import run_e_step
from imputers.numerics.mvn.pattern_batches import make_batches
from imputers.numerics.rubin import apply_rubins_rules

JOINT_METHOD_NAMES = ["em", "lowrank", "augmentation"]


def make_model_and_features(seed, row_count, feature_count, missing_fraction):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(feature_count, feature_count + 2))
    features = rng.normal(size=(row_count, feature_count))
    features[1:][rng.random((row_count - 1, feature_count)) < missing_fraction] = np.nan
    return Gaussian(rng.normal(size=feature_count), factor @ factor.T), features


@given(
    seed=st.integers(0, 99),
    row_count=st.sampled_from([1, 9, 250]),
    feature_count=st.integers(1, 9),
    missing_fraction=st.sampled_from([0, 0.05, 0.5]),
)
def test_batched_conditioning_matches_row_by_row_formulas(seed, row_count, feature_count, missing_fraction):
    model, features = make_model_and_features(seed, row_count, feature_count, missing_fraction)
    expected_means, expected_log_likelihood = np.tile(model.mean, (row_count, 1)), 0.0
    for row, expected_mean in zip(features, expected_means, strict=True):
        if (observed_mask := ~np.isnan(row)).any():
            covariance = model.covariance[observed_mask][:, observed_mask]
            deviations = (row - model.mean)[observed_mask]
            weights = np.linalg.solve(covariance, deviations)
            expected_mean += model.covariance[:, observed_mask] @ weights
            expected_log_likelihood -= (
                deviations @ weights + np.linalg.slogdet(2 * np.pi * covariance)[1]
            ) / 2

    _, log_likelihood = run_e_step(model, make_batches(features, compress=True))

    np.testing.assert_allclose(model.impute_rows(features), expected_means, atol=1e-9)
    assert log_likelihood == pytest.approx(expected_log_likelihood)


@given(
    seed=st.integers(0, 99),
    row_count=st.sampled_from([1, 9, 700]),
    feature_count=st.sampled_from([1, 3, 15, 16, 24]),
    missing_fraction=st.sampled_from([0, 0.05, 0.5]),
    compress=st.booleans(),
)
def test_compiled_e_step_equals_the_numpy_one(seed, row_count, feature_count, missing_fraction, compress):
    model, features = make_model_and_features(seed, row_count, feature_count, missing_fraction)
    batches = make_batches(features, compress=compress)
    expected_products, expected_log_likelihood = run_e_step(model, batches)

    with mock.patch.object(em, "MIN_COMPILED_CELLS", 0):
        cross_products, log_likelihood = run_e_step(model, batches)

    np.testing.assert_allclose(cross_products, expected_products, atol=1e-8 * np.abs(expected_products).max())
    assert log_likelihood == pytest.approx(expected_log_likelihood)


def test_pattern_distances_match_the_formula_when_patterns_fill_several_batches(monkeypatch):
    monkeypatch.setattr(pattern_batches, "CACHE_CELLS", 1)
    model, features = make_model_and_features(0, 1500, 6, 0.2)
    expected = 0.0
    for observed_mask in np.unique(~np.isnan(features), axis=0):
        rows = features[(~np.isnan(features) == observed_mask).all(axis=1)]
        deviations = (rows.mean(axis=0) - model.mean)[observed_mask]
        covariance = model.covariance[observed_mask][:, observed_mask]
        expected += len(rows) * deviations @ np.linalg.solve(covariance, deviations)

    total = em.sum_pattern_distances(model, make_batches(features, compress=True))

    assert total == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("column_features", [slice(0, 1), slice(2, 5)])
def test_leaving_a_column_out_equals_masking_it(column_features):
    model, features = make_model_and_features(0, 900, 8, 0.3)
    features[np.isnan(features[:, 2:5]).any(axis=1), 2:5] = np.nan
    masked = features.copy()
    masked[:, column_features] = np.nan
    expected = model.impute_rows(masked)

    conditional = model.condition_on(features)
    squared_residuals = conditional.sum_squared_residuals(np.array([0, 1, 2, 5, 6, 7]))

    np.testing.assert_allclose(conditional.impute_without(column_features), expected, atol=1e-9)
    np.testing.assert_allclose(
        squared_residuals[column_features], np.nansum((features - expected)[:, column_features] ** 2, axis=0)
    )


def test_draws_have_the_conditional_covariance():
    model, _ = make_model_and_features(1, 1, 4, 0)
    expected = np.linalg.inv(np.linalg.inv(model.covariance)[:2, :2])

    draws = model.impute_rows(np.tile([np.nan, np.nan, 1.0, 2.0], (40_000, 1)), np.random.default_rng(0))

    np.testing.assert_allclose(np.cov(draws[:, :2].T), expected, atol=0.03 * expected.max())


def test_augmentation_intervals_have_nominal_coverage_under_mar():
    rng, is_covered = np.random.default_rng(0), []
    for seed in range(300):
        x = rng.normal(size=150)
        y = np.where(rng.random(150) < stats.norm.cdf(x - 0.3), np.nan, x + rng.normal(size=150))
        result = imputers.impute(pd.DataFrame({"x": x, "y": y}), method="augmentation", m=6, seed=seed)
        completed = np.column_stack([np.tile(y[~np.isnan(y)], (6, 1)), result.imputed_values])
        means, variances = completed.mean(axis=1), completed.var(axis=1, ddof=1) / 150
        lower, upper = apply_rubins_rules(means[:, None], variances[:, None], 149).interval
        is_covered.append(lower[0] < 0 < upper[0])

    assert 0.93 <= np.mean(is_covered) <= 0.97


def test_augmentation_preserves_the_proportion_of_a_rare_level():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "ill": np.where(rng.random(4000) < 0.05, "yes", "no")})
    frame.loc[2000:, "ill"] = None

    imputed = imputers.impute(frame, method="augmentation").completed().ill[2000:]

    assert (imputed == "yes").mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("method_name", JOINT_METHOD_NAMES)
def test_joint_models_report_an_unpredictable_column(make_normal_frame, method_name):
    rng = np.random.default_rng(2)
    frame = make_normal_frame(rng, 1000, 4, 0.1)
    frame["noise"] = np.where(rng.random(1000) < 0.2, np.nan, rng.normal(size=1000))

    events = imputers.impute(frame, method=method_name).events

    assert [event.column for event in events if isinstance(event, ColumnsUnpredictable)] == ["noise"]


@pytest.mark.parametrize("shape", [(20, 4000), (4000, 20), (300, 300)])
def test_lowrank_recovers_a_rank_two_matrix(shape):
    rng = np.random.default_rng(3)
    signal = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    missing_mask = rng.random(shape) < 0.2
    frame = pd.DataFrame(np.where(missing_mask, np.nan, signal + 0.1 * rng.normal(size=shape)))

    completed = imputers.impute(frame, method="lowrank", plausible=False).completed().to_numpy()

    assert np.sqrt(np.mean((completed - signal)[missing_mask] ** 2)) < 0.2 * signal.std()


@pytest.mark.parametrize("method_name", JOINT_METHOD_NAMES)
@pytest.mark.parametrize(
    "columns",
    [
        {"a": [1.0, None]},
        {"a": [1.0, None], "b": [None, 2.0]},
        {"a": [5.0, 5.0, None, 5.0], "b": [1.0, 2.0, 3.0, None], "c": ["x", None, "y", "x"]},
    ],
)
def test_joint_models_impute_tiny_tables(method_name, columns):
    completed = imputers.impute(pd.DataFrame(columns), method=method_name).completed()

    assert completed.notna().all(axis=None)
    assert completed.a.nunique() == 1


def test_em_rejects_a_very_wide_table_and_suggests_lowrank(make_normal_frame):
    with pytest.raises(ImputationError, match="lowrank"):
        imputers.impute(make_normal_frame(np.random.default_rng(4), 10, 1500, 0.1), method="em")
