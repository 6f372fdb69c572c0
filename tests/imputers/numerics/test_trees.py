"""Trees, forests and boosting, against scikit-learn and direct calculation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from imputers.numerics.learners import trees
from imputers.numerics.learners.boosting import fit_boosted_trees
from imputers.numerics.learners.trees import (
    BIN_COUNT,
    TreeParameters,
    assign_bins,
    compute_bin_edges,
    grow_forest,
)

SEEDS = st.integers(0, 1000)


def bin_columns(x):
    return assign_bins(x, [compute_bin_edges(column) for column in x.T])


def make_friedman_data(row_count):
    rng = np.random.default_rng(0)
    x = rng.random((row_count, 6))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, y + rng.standard_normal(row_count)


@given(
    seed=SEEDS, row_count=st.integers(20, 600), min_leaf_rows=st.integers(3, 8), max_depth=st.integers(1, 4)
)
def test_regression_tree_matches_scikit_learn(seed, row_count, min_leaf_rows, max_depth):
    rng = np.random.default_rng(seed)
    x = rng.integers([100, 200, 12, 2], size=(row_count, 4)).astype(float)
    y = np.sin(x[:, 0] / 20) + 0.5 * x[:, 3] + rng.standard_normal(row_count)
    codes = bin_columns(x)
    expected = DecisionTreeRegressor(min_samples_leaf=min_leaf_rows, max_depth=max_depth).fit(x, y).predict(x)

    forest, _ = grow_forest(
        codes, y, 0, TreeParameters(min_leaf_rows=min_leaf_rows, max_depth=max_depth), rng
    )

    np.testing.assert_allclose(forest.predict(codes)[:, 0], expected, atol=1e-5)


@given(seed=SEEDS, row_count=st.integers(20, 600), class_count=st.integers(2, 30))
def test_classification_split_has_the_purity_of_scikit_learn(seed, row_count, class_count):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(100, size=(row_count, 3)).astype(float), rng.integers(class_count, size=row_count)
    codes = bin_columns(x)
    reference_leaves = DecisionTreeClassifier(min_samples_leaf=3, max_depth=1).fit(x, y).apply(x)

    def compute_purity(leaves):
        return sum(
            (np.bincount(y[leaves == leaf]) ** 2).sum() / (leaves == leaf).sum() for leaf in set(leaves)
        )

    forest, _ = grow_forest(codes, y, class_count, TreeParameters(min_leaf_rows=3, max_depth=1), rng)

    assert compute_purity(forest.trees.find_leaves(codes)[0]) == pytest.approx(
        compute_purity(reference_leaves)
    )


@given(seed=SEEDS, row_count=st.integers(1, 3000), sigma=st.floats(0.1, 5))
def test_bins_preserve_order_and_separate_distinct_values(seed, row_count, sigma):
    values = np.sort(np.random.default_rng(seed).lognormal(0, sigma, row_count))

    codes = bin_columns(values[:, None])[0].astype(int)

    assert (np.diff(codes) >= 0).all()
    assert len(set(codes)) == row_count if row_count <= BIN_COUNT else len(set(codes)) > 150


def test_donors_come_from_the_leaf_in_proportion_to_their_weights():
    rng = np.random.default_rng(0)
    _, donors = grow_forest(np.repeat(np.uint8([0, 1]), 3)[None], np.arange(6.0), 0, TreeParameters(), rng)

    drawn = donors.draw_donors(np.ones((1, 20_000), np.uint8), np.array([9.0, 9, 9, 1, 3, 6]), rng)

    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [0, 0, 0, 0.1, 0.3, 0.6], atol=0.01)


def test_out_of_bag_predictions_do_not_overfit_noise():
    rng = np.random.default_rng(0)
    codes, noise = bin_columns(rng.random((500, 3))), rng.standard_normal(500)

    forest, donors = grow_forest(
        codes, noise, 0, TreeParameters(tree_count=40, bag_size=300, max_features=2), rng
    )

    out_of_bag = forest.predict(codes, donors.compute_in_bag_mask(500))
    assert np.corrcoef(forest.predict(codes)[:, 0], noise)[0, 1] > 0.9
    assert abs(np.corrcoef(out_of_bag[:, 0], noise)[0, 1]) < 0.15


def test_forest_and_boosting_are_as_accurate_as_scikit_learn():
    (x, y), rng = make_friedman_data(3000), np.random.default_rng(0)
    train, test = slice(1000), slice(1000, None)
    codes = bin_columns(x)

    def compute_rmse(predictions):
        return np.sqrt(np.mean((predictions - y[test]) ** 2))

    parameters = TreeParameters(tree_count=60, bag_size=632, max_features=3, min_split_rows=5)
    forest, _ = grow_forest(codes[:, train], y[train], 0, parameters, rng)
    reference = RandomForestRegressor(60, max_features=3, min_samples_split=5, random_state=0)
    reference_rmse = compute_rmse(reference.fit(x[train], y[train]).predict(x[test]))
    assert compute_rmse(forest.predict(codes[:, test])[:, 0]) < 1.05 * reference_rmse

    boosted = fit_boosted_trees(
        codes[:, train], y[train], 0, max_trees=100, max_depth=5, learning_rate=0.1, rng=rng
    )
    reference = GradientBoostingRegressor(max_depth=5, subsample=0.5, min_samples_leaf=5, random_state=0)
    reference_rmse = compute_rmse(reference.fit(x[train], y[train]).predict(x[test]))
    assert compute_rmse(boosted.predict_scores(codes[:, test])[0]) < 1.1 * reference_rmse


def test_boosting_stops_early_on_noise():
    rng = np.random.default_rng(0)
    codes, noise = bin_columns(rng.random((500, 4))), rng.random(500)

    model = fit_boosted_trees(codes, noise, 0, max_trees=100, max_depth=5, learning_rate=0.1, rng=rng)

    assert len(model.stages) <= 4


@pytest.mark.parametrize("class_count", [0, 3])
def test_parallel_subtrees_give_the_same_partition_as_serial_growth(class_count, monkeypatch):
    x, y = make_friedman_data(2000)
    codes, parameters = bin_columns(x), TreeParameters(min_leaf_rows=40, min_gain=1e-3)
    y = np.digitize(y, [12, 17]) if class_count else y
    serial_forest, _ = grow_forest(codes, y, class_count, parameters, np.random.default_rng(0))
    serial_leaves = serial_forest.trees.find_leaves(codes)[0]
    monkeypatch.setattr(trees, "MIN_PARALLEL_SUBTREE_ROWS", 0)

    _, donors = grow_forest(codes, y, class_count, parameters, np.random.default_rng(0))

    leaves = donors.trees.find_leaves(codes)[0]
    assert (
        len(set(zip(serial_leaves, leaves, strict=True))) == len(set(serial_leaves)) == len(set(leaves)) > 8
    )
    assert (leaves[donors.draw_donors(codes, np.ones(len(y)), np.random.default_rng(0))] == leaves).all()
