"""Fitting on one table and imputing another."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import ImputationError
from imputers.events import Topic
from imputers.events.engine import ColumnNotImputed, EmptyReason, GroupFallback, UnseenLevels
from imputers.recipe import Recipe


def test_imputed_values_come_from_the_training_rows(cases):
    fitted = imputers.fit(imputers.read(cases / "fit_rows.csv"), Recipe(method="mean"))

    imputed = fitted.fill(imputers.read(cases / "new_rows.csv")).completed()

    assert imputed["shift"][2] == "early"
    assert [imputed["load"][1], imputed["speed"][3]] == pytest.approx([48.6743, 119.9825], abs=1e-4)


def test_columns_are_matched_by_name_and_unseen_levels_are_kept(cases):
    fitted = imputers.fit(pd.read_csv(cases / "fit_rows.csv"), Recipe(method="regression"))
    new_rows = pd.read_csv(cases / "new_rows.csv")
    unseen_shift = new_rows["shift"].mask(new_rows.index == 0, "weekend")
    reordered = new_rows.assign(extra=[1, None, 3, 4, 5], shift=unseen_shift).iloc[:, ::-1]

    result = fitted.fill(reordered)

    imputed = result.completed()
    assert imputed.columns.equals(reordered.columns)
    assert imputed["shift"][0] == "weekend"
    pd.testing.assert_frame_equal(imputed[new_rows.columns][1:], fitted.fill(new_rows).completed()[1:])
    assert result.get_events(Topic.FALLBACK, Topic.LEFT_EMPTY) == [
        UnseenLevels(column="shift", count=1),
        ColumnNotImputed(EmptyReason.NOT_IN_TRAINING_TABLE, column="extra", count=1),
    ]


def test_table_without_most_training_columns_is_rejected(cases):
    fitted = imputers.fit(pd.read_csv(cases / "fit_rows.csv"), Recipe(method="regression"))
    with pytest.raises(ImputationError, match="'speed'"):
        fitted.fill(pd.DataFrame({"other": [1.0, None]}))


def test_new_group_is_imputed_from_the_whole_training_table():
    training_rows = pd.DataFrame({"g": [*"aabb"], "v": [1.0, 3, 10, 14]})
    fitted = imputers.fit(training_rows, Recipe(method="mean", by=("g",)))

    result = fitted.fill(pd.DataFrame({"g": [*"bca"], "v": np.nan}))

    assert result.completed()["v"].tolist() == [12, 7, 2]
    assert [(event.column, event.count) for event in result.events if isinstance(event, GroupFallback)] == [
        ("v", 1)
    ]


@pytest.mark.parametrize("method", ["pmm", "knn", "indicator"])
def test_fitted_recipe_is_immutable(method, mixed):
    fitted = imputers.fit(mixed[:60], Recipe(method=method))
    expected = pickle.loads(pickle.dumps(fitted)).fill(mixed[75:]).completed()

    fitted.fill(mixed[60:75])

    pd.testing.assert_frame_equal(fitted.fill(mixed[75:]).completed(), expected)
    with pytest.raises(FrozenInstanceError):
        fitted.recipe = Recipe()
