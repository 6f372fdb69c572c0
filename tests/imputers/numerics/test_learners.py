"""The Gaussian process, the SVM and the autoencoder, against direct formulas and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize
from sklearn.gaussian_process.kernels import Matern
from sklearn.svm import SVC, SVR

from imputers.numerics.learners import gaussian_process
from imputers.numerics.learners.autoencoder import Network
from imputers.numerics.learners.gaussian_process import fit_gaussian_process
from imputers.numerics.learners.svm import fit_svm


def test_gaussian_process_leave_one_out_predictions_equal_refits(monkeypatch):
    rng, inverse_length_scales = np.random.default_rng(0), np.array([0.5, 2.0])
    x, y, noise = rng.normal(size=(30, 2)), rng.normal(size=(30, 1)), rng.uniform(0.5, 2, 30)
    monkeypatch.setattr(gaussian_process, "_fit_hyperparameters", lambda *_: (inverse_length_scales, 0.3))
    kernel = Matern(np.sqrt(3) / inverse_length_scales, nu=1.5)(x) + np.diag(0.3 * noise)

    _, predictions = fit_gaussian_process(x, y, noise, rng)

    for row in range(30):
        is_other = np.arange(30) != row
        weights = np.linalg.solve(kernel[np.ix_(is_other, is_other)], y[is_other] - y.mean())
        assert predictions[row] == pytest.approx(y.mean() + kernel[row, is_other] @ weights, abs=1e-4)


@pytest.mark.parametrize("row_count", [400, 2500])
def test_gaussian_process_identifies_the_relevant_predictor(row_count):
    rng = np.random.default_rng(0)
    x, x_test = rng.normal(size=(2, row_count, 6))
    y = np.sin(2 * x[:, :1]) + 0.2 * rng.normal(size=(row_count, 1))

    model, _ = fit_gaussian_process(x, y, np.ones(row_count), rng)

    assert model.inverse_length_scales[0] > 3 * model.inverse_length_scales[1:].max()
    assert np.std(model.predict(x_test) - np.sin(2 * x_test[:, :1])) < 0.15


def test_svm_is_as_accurate_as_the_exact_svm_of_scikit_learn():
    rng = np.random.default_rng(0)
    x, x_test = rng.normal(size=(2, 1000, 3))
    settings = {"landmark_rows": np.arange(200), "bandwidth": 1.5, "epsilon": 0.05, "penalty": None}
    signal, test_signal = (np.sin(1.5 * rows[:, 0]) + rows[:, 1] * rows[:, 2] / 2 for rows in (x, x_test))

    y = signal + 0.3 * rng.normal(size=1000)
    predictions = fit_svm(x, y, 0, **settings).predict_scores(x_test)[:, 0]
    reference_predictions = SVR().fit(x, y).predict(x_test)
    assert np.std(predictions - test_signal) < np.std(reference_predictions - test_signal)

    classes, test_classes = np.digitize(y, [-0.5, 0.5]), np.digitize(test_signal, [-0.5, 0.5])
    predictions = fit_svm(x, classes, 3, **settings).predict_scores(x_test).argmax(axis=1)
    reference_predictions = SVC().fit(x, classes).predict(x_test)
    assert np.mean(predictions == test_classes) > np.mean(reference_predictions == test_classes) - 0.05


def test_network_gradient_matches_finite_differences():
    rng, source_columns = np.random.default_rng(0), np.array([0, 1, 1, 2])
    network = Network.initialise_randomly(source_columns, 5, rng)
    network = replace(network, weights=rng.normal(size=len(network.weights)))
    values, input_mask = rng.normal(size=(9, 4)), rng.random((9, 3)) < 0.6

    def compute_loss(weights):
        reconstruction = replace(network, weights=weights).compute_activations(values, input_mask)[-1]
        return ((reconstruction - values) ** 2 * ~input_mask[:, source_columns]).sum() / 2 / len(values)

    gradient = network.compute_gradient(values, input_mask, ~input_mask)

    expected = optimize.approx_fprime(network.weights, compute_loss)
    np.testing.assert_allclose(gradient, expected, atol=1e-3, rtol=1e-4)
