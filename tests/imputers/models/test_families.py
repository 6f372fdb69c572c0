import numpy as np
import pytest
from scipy import stats

from imputers.errors import InvalidParameterError
from imputers.models.families import FAMILIES, get_family

DISTRIBUTIONS = {
    "gaussian": stats.norm.logpdf,
    "binomial": stats.bernoulli.logpmf,
    "poisson": stats.poisson.logpmf,
}


@pytest.mark.parametrize("family", FAMILIES.values(), ids=list(FAMILIES))
def test_samples_have_the_declared_mean_and_variance(family):
    eta = np.full(50_000, 0.7)
    mean = family.compute_mean(eta)

    samples = family.sample_outcomes(eta, 1.0, np.random.default_rng(0))

    assert [samples.mean(), samples.var()] == pytest.approx(
        [mean[0], family.compute_variance(mean)[0]], rel=0.03
    )


@pytest.mark.parametrize("family", FAMILIES.values(), ids=list(FAMILIES))
def test_log_likelihood_matches_scipy_up_to_a_constant(family):
    y, eta = np.array([0.0, 1.0]), np.array([[-1.0, -1.0], [0.5, 0.5]])
    expected = DISTRIBUTIONS[family.name](y, family.compute_mean(eta))

    log_likelihoods = family.compute_log_likelihood(y, eta, 1.0)

    np.testing.assert_allclose(np.diff(log_likelihoods, axis=0), np.diff(expected, axis=0))


def test_get_family_resolves_synonyms_and_rejects_unknown_names():
    assert get_family("Logistic") == FAMILIES["binomial"] != FAMILIES["poisson"]
    with pytest.raises(InvalidParameterError):
        get_family("gamma")
