"""The machine-learning methods, on simulated tables with known true values."""

import numpy as np
import pandas as pd
import pytest

import imputers
from benchmarks.accuracy import compute_energy_distance
from benchmarks.measure import compute_cell_error
from benchmarks.tables import ampute_mcar, create_factor_table
from imputers.errors import ImputationError
from imputers.events.methods import BalancedDrawUsed, TrainingRowsSampled

PREDICTION_METHOD_NAMES = ["forest", "boosting", "svm", "autoencoder", "blend"]
STOCHASTIC_METHODS = [("cart", {}), ("forest", {"draw": True}), ("blend_draws", {})]


@pytest.fixture(scope="module")
def nonlinear_frames():
    """A parabola and a category that are nonlinear in x: complete, and with values missing except in x."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    band = np.where(abs(x) < 0.7, "inner", np.where(x < 0, "left", "right"))
    complete = pd.DataFrame({"y": x**2 + 0.3 * rng.normal(size=600), "band": pd.Categorical(band)})
    return complete.assign(x=x), ampute_mcar(complete).assign(x=x)


@pytest.mark.parametrize("method_name", PREDICTION_METHOD_NAMES)
def test_prediction_error_on_nonlinear_data_is_near_noise_level(method_name, nonlinear_frames):
    complete, incomplete = nonlinear_frames
    missing_mask = incomplete.isna()

    imputed = imputers.impute(incomplete, method_name).completed()

    assert np.std((imputed["y"] - complete["y"])[missing_mask["y"]]) < 0.42
    assert np.mean((imputed["band"] == complete["band"])[missing_mask["band"]]) > 0.9


@pytest.mark.parametrize(("method_name", "params"), STOCHASTIC_METHODS)
def test_draws_preserve_nonlinear_mean_and_residual_variance(method_name, params, nonlinear_frames):
    _, incomplete = nonlinear_frames
    true_mean, missing_mask = incomplete["x"] ** 2, incomplete["y"].isna()

    result = imputers.impute(incomplete, method_name, m=4, plausible=False, **params)

    residuals = [(result.completed(index)["y"] - true_mean)[missing_mask] for index in range(result.m)]
    assert np.mean(residuals) == pytest.approx(0, abs=0.07)
    assert 0.25 < np.std(residuals) < 0.42


def test_blend_matches_em_and_outperforms_forest_on_normal_data():
    complete, incomplete = create_factor_table(400, 8)

    errors = {
        name: compute_cell_error(complete, incomplete, imputers.impute(incomplete, name).completed())
        for name in ("blend", "em", "forest")
    }

    assert errors["blend"] < 1.02 * errors["em"]
    assert errors["blend"] < 0.96 * errors["forest"]


def test_blend_draws_preserves_partial_correlation_of_jointly_missing_columns():
    rng = np.random.default_rng(0)
    x, shared_noise, unique_noise = rng.normal(size=(3, 600))
    frame = pd.DataFrame({"x": x, "a": x + shared_noise, "b": x + shared_noise + 0.3 * unique_noise})
    frame.loc[:299, ["a", "b"]] = np.nan

    imputed = imputers.impute(frame, "blend_draws", m=2).completed()[:300]

    assert np.corrcoef(imputed["a"] - x[:300], imputed["b"] - x[:300])[0, 1] > 0.85  # the true value is 0.96


def test_blend_draws_between_imputation_variance_matches_posterior():
    """With n observed and k missing values, the mean of the imputed values has variance s² (1/n + 1/k)."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["x", "y"])
    frame.loc[100:, "y"] = np.nan
    expected = frame["y"].var() * (1 / 100 + 1 / 300)

    imputed_values = imputers.impute(frame, "blend_draws", m=300).imputed_values

    assert imputed_values.mean(axis=1).var() == pytest.approx(expected, rel=0.25)


def test_blend_draws_balances_only_single_imputation(nonlinear_frames):
    complete, incomplete = nonlinear_frames

    single = imputers.impute(incomplete, "blend_draws")
    multiple = imputers.impute(incomplete, "blend_draws", m=5)
    unbalanced = imputers.impute(incomplete, "blend_draws", balance=False)

    assert BalancedDrawUsed() in single.events
    assert BalancedDrawUsed() not in multiple.events
    assert BalancedDrawUsed() not in imputers.fit(incomplete, single.recipe).fill(incomplete).events
    distances = [compute_energy_distance(complete, multiple.completed(index)) for index in range(multiple.m)]
    assert compute_energy_distance(complete, single.completed()) < np.mean(distances)
    np.testing.assert_array_equal(unbalanced.imputed_values[0], multiple.imputed_values[0])


@pytest.mark.parametrize(
    ("method_name", "params"), [("cart", {}), ("forest", {"trees": 16}), ("blend", {"most_rows": 1200})]
)
def test_thread_count_does_not_change_result_on_long_table(method_name, params, monkeypatch):
    _, incomplete = create_factor_table(8000, 3, mixed=True)
    monkeypatch.setenv("GAPLENS_THREADS", "1")
    expected = imputers.impute(incomplete, method_name, iterations=2, **params).imputed_values
    monkeypatch.setenv("GAPLENS_THREADS", "3")

    imputed_values = imputers.impute(incomplete, method_name, iterations=2, **params).imputed_values

    np.testing.assert_array_equal(imputed_values, expected)


@pytest.mark.parametrize("method_name", ["forest", "boosting", "svm", "blend", "blend_draws"])
def test_row_sampling_is_recorded(method_name, nonlinear_frames):
    _, incomplete = nonlinear_frames

    result = imputers.impute(incomplete, method_name, most_rows=100)

    (event,) = [event for event in result.events if isinstance(event, TrainingRowsSampled)]
    assert (event.method_name, event.setting) == (method_name, "most_rows")
    assert 100 <= event.row_count < len(incomplete)


@pytest.mark.parametrize("method_name", ["blend", "blend_draws", "autoencoder"])
def test_too_many_columns_raises_error_that_suggests_lowrank(method_name):
    _, incomplete = create_factor_table(12, 2100)

    with pytest.raises(ImputationError, match="lowrank"):
        imputers.impute(incomplete, method_name)
