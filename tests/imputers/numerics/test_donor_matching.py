import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from imputers.numerics.donor_matching import DonorMatcher


@given(
    seed=st.integers(0, 999),
    pool_size=st.integers(1, 60),
    donor_count=st.integers(1, 8),
    decimals=st.sampled_from([0, 6]),
)
def test_drawn_donor_is_among_the_nearest(seed, pool_size, donor_count, decimals):
    rng = np.random.default_rng(seed)
    donor_predictions = rng.normal(size=pool_size).round(decimals)
    recipient_predictions = 2 * rng.normal(size=30)
    distances = np.abs(recipient_predictions[:, None] - donor_predictions)
    max_distances = np.sort(distances)[:, min(donor_count, pool_size) - 1]

    donors = DonorMatcher(donor_predictions, donor_count).draw_donors(recipient_predictions, rng)

    assert (distances[np.arange(30), donors] <= max_distances + 1e-9).all()


def test_nearest_donors_are_equally_probable():
    donors = DonorMatcher(np.arange(20.0), 5).draw_donors(np.full(5000, 7.2), np.random.default_rng(0))

    np.testing.assert_allclose(np.bincount(donors)[5:] / 5000, 0.2, atol=0.02)


def test_tied_donors_beyond_donor_count_are_drawn():
    donors = DonorMatcher(np.repeat([0.0, 1.0], 50), 5).draw_donors(np.zeros(5000), np.random.default_rng(0))

    assert len(set(donors)) > 45
