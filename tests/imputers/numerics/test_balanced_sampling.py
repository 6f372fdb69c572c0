import numpy as np

from imputers.numerics.ensemble.balanced_sampling import select_balanced_draws


def test_balanced_selection_is_unbiased_and_reduces_variance_of_mean():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 100, 2))
    independent_selection_variance = 0.5 / 100

    selects_first = np.array([select_balanced_draws(first, second, rng) for _ in range(300)])

    assert abs(selects_first.mean(axis=0) - 0.5).max() < 0.12
    means = np.where(selects_first[:, :, None], first, second).mean(axis=1)
    assert means.var(axis=0).max() < 0.1 * independent_selection_variance
