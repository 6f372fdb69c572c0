import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from imputers.numerics.linear.logistic import PRIOR_PRECISION, fit_logistic, softmax


def fit_reference(x, y, weights):
    return LogisticRegression(alpha=PRIOR_PRECISION, tol=1e-8, max_iter=1000).fit(x, y, weights)


def predict_probabilities(coefficients, x):
    return softmax((coefficients[0] + x @ coefficients[1:]).T.copy()).T


@pytest.mark.parametrize(
    ("row_count", "predictor_count", "class_count", "effect_size"),
    [(300, 4, 3, 1), (120, 25, 5, 1), (80, 3, 3, 50), (20_000, 12, 4, 0.5)],
    ids=["typical", "many predictors", "separated", "many rows"],
)
def test_class_probabilities_match_scikit_learn(row_count, predictor_count, class_count, effect_size):
    rng = np.random.default_rng(row_count)
    x, weights = rng.standard_normal((row_count, predictor_count)), rng.standard_exponential(row_count)
    logits = effect_size * x @ rng.standard_normal((predictor_count, class_count))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    expected = fit_reference(x, y, weights).predict_proba(x)

    coefficients = fit_logistic(x.astype(np.float32), y, class_count, weights)

    assert np.abs(predict_probabilities(coefficients, x) - expected).max() < 0.02


@pytest.mark.parametrize("class_count", [2, 4])
def test_warm_started_fit_of_a_rare_class_follows_new_weights(class_count):
    """A fit that stopped near its warm start would give every imputed dataset the same parameters."""
    rng = np.random.default_rng(class_count)
    x = rng.standard_normal((30_000, 30)).astype(np.float32)
    logits = 0.1 * x @ rng.standard_normal((30, class_count)) - 6 * (np.arange(class_count) == 0)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    old_weights, new_weights = rng.standard_exponential((2, len(y)))
    warm_start = fit_logistic(x, y, class_count, old_weights)
    expected = fit_reference(x.astype(float), y, new_weights).predict_log_proba(x.astype(float))[:, 0]

    def compute_error(coefficients):
        return (np.log(predict_probabilities(coefficients, x)[:, 0]) - expected).std()

    coefficients = fit_logistic(x, y, class_count, new_weights, warm_start)

    assert compute_error(coefficients) < 0.2 * compute_error(warm_start)
