import numpy as np
import pandas as pd
import pytest

from imputers.numerics.weighted_statistics import compute_correlations, compute_variance


def test_correlations_match_pandas_on_pairwise_complete_rows():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((40, 3)) < 0.2, np.nan, rng.normal(size=(40, 3)))

    np.testing.assert_allclose(compute_correlations(values, values), pd.DataFrame(values).corr())


def test_integer_weights_equal_repeated_rows():
    rng = np.random.default_rng(1)
    values, counts = rng.normal(size=(20, 2)), rng.integers(1, 4, size=20)
    repeated = values.repeat(counts, axis=0)

    np.testing.assert_allclose(compute_correlations(values, values, counts), np.corrcoef(repeated.T))
    assert compute_variance(values[:, 0], False, counts) == pytest.approx(repeated[:, 0].var())


def test_correlation_is_nan_for_a_constant_column_or_two_rows():
    x = np.array([[1.0, 1.0], [1.0, 2.0], [1.0, np.nan]])

    assert np.isnan(compute_correlations(x, np.array([[1.0], [2.0], [4.0]]))).all()


def test_variance_of_a_categorical_column_is_its_gini_impurity():
    assert compute_variance(np.array([0, 0, 0, 1, np.nan]), is_categorical=True) == pytest.approx(0.375)
