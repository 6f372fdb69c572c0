import pandas as pd
import pytest

import imputers
from imputers import ReadOptions, Total
from imputers.errors import InvalidParameterError, ReadError
from imputers.questions import AddMarkers, AddRule, Answer, SetDateOrder
from imputers.workflows.loading import answer_questions, apply_edits, read_and_profile


@pytest.mark.parametrize(
    "edits",
    [
        pytest.param({"x": {"derived": "y + 1"}, "y": {"derived": "x - 1"}}, id="circular formulas"),
        pytest.param({"x": {"bounds": (2, 1)}}, id="reversed bounds"),
        pytest.param({"x": {"predictors": ["z"]}}, id="unknown predictor"),
    ],
)
def test_invalid_edit_error_names_the_column(edits):
    table = imputers.as_table(pd.DataFrame({"x": [1, None], "y": [1, 2]}))
    with pytest.raises(InvalidParameterError, match=r"'[xz]'"):
        apply_edits(table, edits, ())


def test_file_without_observed_values_raises():
    with pytest.raises(ReadError):
        read_and_profile(b"a,b\nNA,NA\nNA,NA\n", "empty.csv", ReadOptions())


@pytest.mark.parametrize(("order", "expected_month"), [("day-first", 4), ("month-first", 3)])
def test_answers_and_edits_are_applied_together(order, expected_month):
    table = imputers.read(b"day,a,b,t\n03/04/2025,1,99,3\n05/06/2025,2,2,4\n")
    rule = Total("t", ("a", "b"))
    answer = Answer(
        "accept", "", (SetDateOrder(order), AddMarkers("b", ("99",), is_missing=True), AddRule(rule))
    )

    table, rules = answer_questions(table, (), [answer], {"a": {"bounds": (0, 9)}})

    assert table.frame["day"][0].month == expected_month
    assert table.missing.sum(axis=0).tolist() == [0, 0, 1, 0]
    assert table.schema.declared["a"].bounds == (0, 9)
    assert rules == (rule,)
