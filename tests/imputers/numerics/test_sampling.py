import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from imputers.numerics.sampling import create_folds, sample_indices


@given(count=st.integers(0, 200), max_count=st.integers(1, 100))
def test_sample_indices_are_distinct_sorted_and_reproducible(count, max_count):
    indices = sample_indices(count, max_count)

    assert len(indices) == min(count, max_count)
    assert (np.diff(indices) > 0).all()
    np.testing.assert_array_equal(indices, sample_indices(count, max_count))


def test_create_folds_assigns_rows_in_round_robin_order():
    assert create_folds(np.array([3, 0, 4, 1, 2]), 2).tolist() == [1, 1, 0, 0, 0]


@given(seed=st.integers(0, 999), fold_count=st.integers(2, 6))
def test_create_folds_distributes_each_stratum_evenly(seed, fold_count):
    rng = np.random.default_rng(seed)
    strata = rng.integers(3, size=50)

    folds = create_folds(rng.permutation(50), fold_count, strata=strata)

    for stratum in range(3):
        assert np.ptp(np.bincount(folds[strata == stratum], minlength=fold_count)) <= 1


@given(seed=st.integers(0, 999), fold_count=st.integers(2, 6))
def test_create_folds_keeps_each_group_in_one_fold(seed, fold_count):
    rng = np.random.default_rng(seed)
    groups = 10 * rng.integers(12, size=80)

    folds = create_folds(rng.permutation(80), fold_count, groups=groups)

    group_folds = np.unique(np.column_stack([groups, folds]), axis=0)[:, 1]
    assert len(group_folds) == len(set(groups))
    assert np.ptp(np.bincount(group_folds, minlength=fold_count)) <= 1
