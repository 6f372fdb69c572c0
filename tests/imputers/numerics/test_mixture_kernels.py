import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from imputers.numerics.mvn.mixture_kernels import accumulate_e_step, predict_leave_one_out


def compute_expected_moments(row, means, covariances):
    """Return the first two conditional moments of each cell, under an equally weighted normal mixture."""
    is_observed, log_densities, moments = ~np.isnan(row), [], []
    for mean, covariance in zip(means, covariances, strict=True):
        observed_covariance = covariance[np.ix_(is_observed, is_observed)]
        slopes = np.linalg.solve(observed_covariance, covariance[is_observed])
        log_densities.append(
            stats.multivariate_normal.logpdf(row[is_observed], mean[is_observed], observed_covariance)
            if is_observed.any()
            else 0.0
        )
        prediction = mean + (row - mean)[is_observed] @ slopes
        moments.append(
            [prediction, prediction**2 + np.diag(covariance - covariance[:, is_observed] @ slopes)]
        )
    return np.tensordot(special.softmax(log_densities), moments, 1)


@given(seed=st.integers(0, 1000), feature_count=st.integers(2, 5), component_count=st.integers(1, 3))
def test_kernels_match_the_conditional_mixture_formulas(seed, feature_count, component_count):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(component_count, feature_count))
    factors = rng.normal(size=(component_count, feature_count, feature_count))
    covariances = factors @ factors.mT + np.eye(feature_count)
    x = np.where(rng.random((1, feature_count)) < 0.4, np.nan, rng.normal(size=feature_count))
    is_missing, precisions = np.isnan(x[0]), np.linalg.inv(covariances)
    log_weights = -np.linalg.slogdet(covariances)[1][None] / 2

    moments = np.zeros((2, 1, feature_count))
    accumulate_e_step(x, means, precisions, log_weights.copy(), np.zeros((0, 0, 0)), moments)
    expected = compute_expected_moments(x[0], means, covariances)
    np.testing.assert_allclose(moments[:, 0, is_missing], expected[:, is_missing], atol=1e-3)

    moments = np.zeros((2, 1, feature_count))
    masked_predictions = np.zeros((is_missing.sum(), feature_count), np.float32)
    level_terms = np.zeros((1, component_count, 0))
    predict_leave_one_out(x, means, precisions, log_weights, level_terms, moments, masked_predictions)
    for feature in range(feature_count):
        masked_row = np.where(np.arange(feature_count) == feature, np.nan, x[0])
        expected = compute_expected_moments(masked_row, means, covariances)
        np.testing.assert_allclose(moments[:, 0, feature], expected[:, feature], atol=1e-3)
        np.testing.assert_allclose(masked_predictions[:, feature], expected[0, is_missing], atol=1e-3)
