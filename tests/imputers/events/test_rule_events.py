import pytest

from imputers.events.rules import DeductionOutOfBounds, RuleViolation, ValuesDeduced, format_support


@pytest.mark.parametrize(
    ("agreeing_count", "tested_count", "expected"),
    [
        (0, 0, "No observed row"),
        (5, 5, "every observed row"),
        (3, 6, "3 of the 6"),
        (9999, 10_000, "(99.9%)"),
    ],
)
def test_format_support(agreeing_count, tested_count, expected):
    assert expected in format_support(agreeing_count, tested_count)


def test_message_names_the_rule_by_number_or_by_formula():
    assert ValuesDeduced(2, "t", "text", 5, 5).message.startswith("deduced by rule 2: text.")
    assert "the formula of 't' (text)" in DeductionOutOfBounds(None, "t", "text").message


def test_violation_lists_rows_unless_it_is_redacted():
    violation = RuleViolation(1, "t", "text", (17, 23), is_observed=True, column="t", count=5)

    assert "in rows 17, 23 and 3 others;" in violation.message
    assert "in some rows;" in violation.redact().message
    assert violation.redact().count == 5
