"""Methods whose imputed values can be stated exactly."""

import json
from math import nan

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import ImputationError
from imputers.events import Topic
from imputers.events.reshaping import OrderRemoved
from imputers.samples import SAMPLES
from tests.paths import REFERENCE_VALUES

R_REFERENCE = json.loads((REFERENCE_VALUES / "single.json").read_text())


def read_reference_table(case, request, detect=()):
    name = case["table"]
    path = (
        SAMPLES[name].path if name in SAMPLES else request.getfixturevalue("shared") / "data" / f"{name}.csv"
    )
    # The R reference values count not-applicable cells as missing.
    return imputers.read(path, missing={column: ["0"] for column in case["zero_is_missing"]}, detect=detect)


@pytest.mark.parametrize("method_name", ["mean", "median"])
@pytest.mark.parametrize("case", R_REFERENCE["mean_median"], ids=lambda case: case["table"])
def test_mean_and_median_match_r(case, method_name, request):
    table = read_reference_table(case, request, detect=("constraints", "bounds", "outliers"))

    completed = imputers.impute(table, method_name).completed()

    for name, expected in case["columns"].items():
        assert table.frame[name].count() == expected["observed"]
        np.testing.assert_allclose(
            completed[name][table.frame[name].isna()], expected[method_name], rtol=1e-10
        )


@pytest.mark.parametrize("case", R_REFERENCE["regression"], ids=lambda case: case["table"])
def test_regression_matches_r(case, request):
    frame = read_reference_table(case, request).frame[[case["target"], *case["predictors"]]]

    completed = imputers.impute(frame, "regression", plausible=False).completed()

    np.testing.assert_allclose(completed[case["target"]][case["rows"]], case["values"], rtol=1e-8)


@pytest.mark.parametrize("case", R_REFERENCE["listwise"], ids=lambda case: case["table"])
def test_listwise_matches_r(case, request):
    table = read_reference_table(case, request)

    assert table.missing.sum() == case["missing_cells"]
    if case["complete_rows"]:
        assert len(imputers.impute(table, "listwise").completed()) == case["complete_rows"]
    else:
        with pytest.raises(ImputationError, match="no rows"):
            imputers.impute(table, "listwise")


@pytest.mark.parametrize(
    ("method_name", "expected"), [("mean", ["c", "r"]), ("median", ["b", "r"]), ("mode", ["c", "r"])]
)
def test_constant_statistics_of_ordered_and_unordered_categories(method_name, expected):
    grade = pd.Categorical([*"aabcccb", None], categories=[*"abc"], ordered=True)
    frame = pd.DataFrame({"grade": grade, "colour": [*"rrrgbgb", None]})

    assert imputers.impute(frame, method_name).completed().iloc[-1].tolist() == expected


@pytest.fixture
def sparse_frame():
    return pd.DataFrame(
        {"a": [1, nan, nan, 4], "b": [1, 2, nan, 4], "c": [nan, nan, nan, 4], "d": [1, 2, 3, 4]}
    )


def test_listwise_drops_rows_above_threshold(sparse_frame):
    assert imputers.impute(sparse_frame, "listwise", threshold=0.5).completed().index.tolist() == [0, 1, 3]


def test_drop_columns_drops_columns_above_threshold(sparse_frame):
    completed = imputers.impute(sparse_frame, "drop_columns", threshold=0.5).completed()

    assert completed.columns.tolist() == ["a", "b", "d"]


def test_indicator_imputes_mean_and_adds_missing_indicator():
    completed = imputers.impute(pd.DataFrame({"x": [40, 60, nan, 80, 60]}), "indicator").completed()

    assert completed.to_dict("list") == {"x": [40, 60, 60, 80, 60], "x_was_missing": [0, 0, 1, 0, 0]}


@pytest.mark.parametrize(
    ("params", "expected"), [({}, [-1, -1, "Unknown"]), ({"value": "9999", "label": "?"}, [9999, 9999, "?"])]
)
def test_constant_imputes_value_in_numbers_and_label_in_categories(params, expected):
    frame = pd.DataFrame({"x": [1, nan], "empty": [nan, nan], "c": ["a", None]})

    assert imputers.impute(frame, "constant", **params).completed().iloc[1].tolist() == expected


def test_constant_uses_text_value_as_label():
    frame = pd.DataFrame({"c": ["a", None]})

    assert imputers.impute(frame, "constant", value="n/k").completed()["c"].tolist() == ["a", "n/k"]


@pytest.fixture
def ordered_frame():
    return pd.DataFrame({"g": pd.Categorical([*"aaaabbbcd", None], ordered=True)})


def test_category_adds_level_and_removes_order(ordered_frame):
    result = imputers.impute(ordered_frame, "category")

    assert result.completed()["g"].iloc[-1] == "Missing"
    assert not result.completed()["g"].cat.ordered
    assert OrderRemoved("Missing", column="g") in result.events


def test_category_merges_rare_levels(ordered_frame):
    completed = imputers.impute(ordered_frame, "category", merge_below=0.2).completed()

    assert completed["g_merged"].tolist() == [*"aaaabbb", "Other", "Other", "Missing"]


def test_category_dummies_omit_most_frequent_level(ordered_frame):
    completed = imputers.impute(ordered_frame, "category", merge_below=0.2, dummies=True).completed()

    assert completed.sum().to_dict() == {"g_b": 3, "g_Other": 2, "g_Missing": 1}


def test_binned_replaces_column_by_bins_and_missing_level():
    completed = imputers.impute(pd.DataFrame({"x": [1, 2, nan, 3, 4]}), "binned", bins=2).completed()

    assert completed["x_binned"].tolist() == ["up to 2", "up to 2", "Missing", "over 2", "over 2"]


def test_expand_weights_copies_by_within_group_proportions():
    frame = pd.DataFrame({"g": [*"xxxxxyyy"], "v": ["a", "a", "a", "b", None, "b", "b", None]})

    expanded = imputers.impute(frame, "expand", by="g").completed()

    assert expanded.loc[[4, 7], ["v", "weight"]].to_numpy().tolist() == [["a", 0.75], ["b", 0.25], ["b", 1.0]]


def test_expand_respects_growth_limit_and_preserves_weighted_mean():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.exponential(size=(400, 3))).mask(rng.random((400, 3)) < 0.3)

    expanded = imputers.impute(frame, "expand", growth=4).completed()

    assert 1000 < len(expanded) <= 1600
    np.testing.assert_allclose(expanded["weight"].groupby(level=0).sum(), 1)
    np.testing.assert_allclose(
        np.average(expanded[0], weights=expanded["weight"]), frame[0].mean(), rtol=0.03
    )


@pytest.mark.parametrize(
    ("method_name", "params", "expected"),
    [
        ("carry", {}, [10, nan, 10, 5, 50, 5, 50, 50]),
        ("carry", {"direction": "back"}, [10, 5, 50, 5, 50, nan, nan, nan]),
        ("carry", {"direction": "both", "longest_gap": 1}, [10, 5, 10, 5, 50, 5, nan, nan]),
        ("interpolate", {}, [10, nan, 20, 5, 50, nan, nan, nan]),
    ],
)
def test_sequential_methods_stay_within_groups(method_name, params, expected):
    frame = pd.DataFrame(
        {"subject": [*"abababaa"], "day": [1, 1, 2, 2, 5, 3, 7, 6], "v": [10, nan, nan, 5, 50, nan, nan, nan]}
    )

    result = imputers.impute(frame, method_name, order="day", by="subject", **params)

    np.testing.assert_array_equal(result.completed()["v"], expected)
    assert result.get_events(Topic.LEFT_EMPTY)[0].count == np.isnan(expected).sum()


def test_group_without_observed_values_is_imputed_from_whole_table():
    frame = pd.DataFrame({"g": ["a", "a", "a", "b", "b", "c", None], "v": [1, 3, nan, 11, nan, nan, nan]})

    result = imputers.impute(frame, "mean", by="g")

    assert result.completed()["v"].tolist() == [1, 3, 2, 11, 11, 5, 5]
    assert [event.count for event in result.get_events(Topic.FALLBACK) if event.column == "v"] == [2]


def test_per_column_methods_override_default_method():
    frame = pd.DataFrame(
        {"a": [1, 2, 9, nan, 1], "b": [1, 2, 9, nan, 4], "y": [1, 2, 3, 4, nan], "c": [*"xxy", None, "x"]}
    )
    expected_origins = ["filled by mean", "filled by median", "observed", "filled by category"]

    result = imputers.impute(frame, "mean", per_column={"b": "median", "y": "listwise", "c": "category"})

    assert result.completed().iloc[-1].tolist() == [4, 2, 4, "Missing"]
    assert result.origins().iloc[-1].tolist() == expected_origins
