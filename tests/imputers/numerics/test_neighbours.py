import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

import imputers
from imputers.events import Topic
from imputers.events.methods import TrainingRowsSampled
from imputers.numerics.neighbours import CHUNK_SIZE, find_nearest


@given(
    seed=st.integers(0, 999),
    chunk_count=st.integers(1, 60) | st.sampled_from([256, 400]),
    count=st.integers(1, 12),
)
def test_find_nearest_equals_the_prefix_of_a_full_sort(seed, chunk_count, count):
    distances = np.random.default_rng(seed).permutation(3 * CHUNK_SIZE * chunk_count)
    distances = distances.reshape(3, -1).astype(np.float32)

    np.testing.assert_array_equal(find_nearest(distances, count), np.argsort(distances)[:, :count])


@pytest.mark.parametrize(("weights", "sklearn_weights"), [("equal", "uniform"), ("distance", "distance")])
def test_knn_matches_scikit_learn_with_one_incomplete_column(weights, sklearn_weights):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(1500, 3)), rng.normal(size=1500)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    missing_mask = rng.random(1500) < 0.8
    frame = pd.DataFrame(x * [1, 1e3, 1e-3]).assign(y=np.where(missing_mask, np.nan, y))
    reference = KNeighborsRegressor(weights=sklearn_weights).fit(x[~missing_mask], y[~missing_mask])

    result = imputers.impute(frame, "knn", weights=weights)

    np.testing.assert_allclose(result.imputed_values[0], reference.predict(x[missing_mask]), atol=1e-3)


def test_knn_records_a_fallback_for_rows_with_no_observed_predictor(cases):
    result = imputers.impute(imputers.read(cases / "no_neighbours.csv"), "knn")

    assert [(event.column, event.count) for event in result.get_events(Topic.FALLBACK)] == [("orders", 3)]


def test_knn_records_its_donor_sample_and_keeps_the_donors_of_a_sparse_column():
    frame = pd.DataFrame({"x": np.arange(3000.0), "y": np.nan})
    frame.loc[[5, 2990], "y"] = [1.0, 2.0]

    result = imputers.impute(frame, "knn", neighbours=1, most_donors=100)

    assert result.completed()["y"][[0, 2999]].tolist() == [1, 2]
    (event,) = (event for event in result.events if isinstance(event, TrainingRowsSampled))
    assert 100 <= event.row_count <= 102
