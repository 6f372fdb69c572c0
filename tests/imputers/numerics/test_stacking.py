import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn.linear_model import Ridge

from imputers.numerics.ensemble import stacking


def test_ridge_leave_one_out_predictions_equal_refits(monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(25, 3)), rng.normal(size=(25, 1))
    monkeypatch.setattr(stacking, "CANDIDATE_PENALTIES", (3.0,))
    expected = [
        Ridge(3.0).fit(np.delete(x, row, 0), np.delete(y, row)).predict(x[[row]]) for row in range(25)
    ]

    np.testing.assert_allclose(stacking._fit_ridge(x, y)[1], expected)


@given(seed=st.integers(0, 1000), learner_count=st.integers(2, 6))
def test_unshrunk_weights_solve_constrained_least_squares(seed, learner_count):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(learner_count, 50)) + 2 * rng.normal(size=50)
    errors *= rng.uniform(1, 2, (learner_count, 1))
    # A heavily weighted last row constrains the weights to sum to 1.
    design = np.vstack([errors.T, np.full(learner_count, 1e5)])
    expected, _ = optimize.nnls(design, np.append(np.zeros(50), 1e5))

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(stacking, "WEIGHT_SHRINKAGE", 0.0)
        weights = stacking.compute_stacking_weights(errors, row_count=10**12)

    np.testing.assert_allclose(weights, expected, atol=1e-4)
