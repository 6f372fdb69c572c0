import pandas as pd
import pytest

import imputers


def get_suggested_columns(data):
    return [suggestion.column for suggestion in imputers.doubt_kinds(data)]


def test_integer_codes_are_reported_but_scales_and_counts_are_not(cases):
    table = imputers.read(cases / "whole_number_codes.csv")

    assert get_suggested_columns(table) == ["depot_code"]
    assert get_suggested_columns(table.frame.set_axis([*"abcd"], axis=1)) == ["b"]
    assert get_suggested_columns(table.declare("depot_code", kind="number")) == []


@pytest.mark.parametrize(
    ("labels", "is_ordinal"),
    [
        (["Poor", "Fair", "VeryGood", "Excellent"], True),
        (["strongly disagree", "disagree", "agree"], True),
        (["<10k", "10-15k", "15k to 100k", ">100k"], True),
        (["5-9", "10-19", "20+"], True),
        (["low", "high", "unknown"], False),
        (["1-5", "2-3", "3-9"], False),
        (["red", "green", "blue"], False),
    ],
)
def test_ordinal_labels_are_reported_in_order(labels, is_ordinal):
    suggestions = imputers.doubt_kinds(pd.DataFrame({"q": labels[::-1] * 5}))
    assert [list(suggestion.levels) for suggestion in suggestions] == ([labels] if is_ordinal else [])
