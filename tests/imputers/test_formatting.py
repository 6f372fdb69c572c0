import pytest

from imputers.formatting import (
    format_count,
    format_list,
    format_names,
    format_number,
    format_p_value,
    format_percent,
)


def test_format_names_truncates_long_lists():
    assert format_names("ab") == "'a', 'b'"
    assert format_names("abcde", max_items=2) == "'a', 'b' and 3 more"


@pytest.mark.parametrize(("count", "expected"), [(0, "0 rows"), (1, "1 row"), (1200, "1,200 rows")])
def test_format_count(count, expected):
    assert format_count(count, "row") == expected


@pytest.mark.parametrize(("words", "expected"), [("", ""), ("a", "a"), ("abc", "a, b and c")])
def test_format_list(words, expected):
    assert format_list(words) == expected


@pytest.mark.parametrize(
    ("p_value", "expected"), [(float("nan"), ""), (1e-4, "<0.001"), (0.0321, "0.032"), (0.456, "0.46")]
)
def test_format_p_value(p_value, expected):
    assert format_p_value(p_value) == expected


@pytest.mark.parametrize(
    ("proportion", "expected"), [(0, "0%"), (1e-5, "<0.1%"), (0.25, "25.0%"), (0.9999, ">99.9%"), (1, "100%")]
)
def test_format_percent(proportion, expected):
    assert format_percent(proportion) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [(123456.0, "123000"), (0.000012345, "0.0000123"), (2.0, "2")]
)
def test_format_number(value, expected):
    assert format_number(value) == expected
