import numpy as np
import pandas as pd
import pytest

import imputers
from imputers import Between, Declaration, Lookup, Total


def get_proposals(data, rules=()):
    return [suggestion.proposal for suggestion in imputers.suggest_rules(data, rules)]


def mask_at_random(frame, *names):
    rng = np.random.default_rng(1)
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < 0.1) for name in names})


@pytest.mark.parametrize("column_order", ["abcxyt", "taxbyc", "axtbyc"])
def test_suggests_a_total_in_any_column_order(column_order):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (100, 5)), columns=[*"abcxy"])
    frame = mask_at_random(frame.assign(t=frame.a + frame.b + frame.c)[[*column_order]], "a", "t")
    expected = [Total("t", ("a", "b", "c"))]

    assert get_proposals(frame) == expected
    assert get_proposals(frame, rules=expected) == []


def test_suggests_exact_and_inexact_lookups():
    rng = np.random.default_rng(0)
    postcode, title = rng.integers(100, 130, 8000), rng.choice(["Mr", "Ms", "Mrs"], 8000)
    sex = np.where((title == "Mr") ^ (rng.random(8000) < 0.02), "m", "f")
    frame = pd.DataFrame(
        {"postcode": postcode, "city": (postcode // 10).astype(str), "title": title, "sex": sex}
    )

    proposals = get_proposals(mask_at_random(frame, "city", "sex"))

    assert proposals == [Lookup("city", ("postcode",)), Lookup("sex", ("title",), 0.9)]


def test_suggests_between_for_a_value_that_rarely_changes_within_a_group():
    rng = np.random.default_rng(0)
    children = rng.integers(0, 4, (60, 1)) + (rng.random((60, 8)) < 0.08).cumsum(axis=1)
    frame = pd.DataFrame({"person": np.repeat(np.arange(60), 8), "children": children.ravel()})

    assert get_proposals(mask_at_random(frame, "children")) == [Between("children", ("person",))]


def test_suggests_a_formula_for_a_rounded_ratio():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kg": rng.normal(70, 10, 80).round(1), "cm": rng.normal(170, 12, 80).round()})
    frame["body index"] = (frame.kg / (frame.cm / 100) ** 2).round(1)

    proposals = get_proposals(mask_at_random(frame, "body index"))

    assert proposals == [Declaration("body index", "derived", "10000 * kg / cm^2")]


def test_suggests_the_skip_patterns_of_a_survey(shared):
    proposals = get_proposals(imputers.read(shared / "data/riskfactors.csv"))

    conditions = {
        proposal.column: proposal.text
        for proposal in proposals
        if isinstance(proposal, Declaration) and proposal.field == "not_applicable"
    }
    assert conditions["pregnant"] == 'age > 44 or sex = "Male"'
    assert conditions["drink_days"] == 'drink_any = "No"'
    assert conditions["smoke_stop"] == 'smoke_100 = "No" or smoke_days = "Not@All"'
    assert not any(isinstance(proposal, Lookup | Between) for proposal in proposals)


@pytest.mark.parametrize("row_count", [1, 15, 60, 500])
def test_independent_columns_give_no_suggestions(row_count):
    rng = np.random.default_rng(row_count)
    columns = [rng.integers(0, level_count, row_count) for level_count in (2, 3, 5, 12, 40)]
    columns += [rng.random(row_count) < 0.05, rng.lognormal(size=row_count)]
    columns += [rng.normal(100, 5, row_count), np.zeros(row_count)]
    frame = pd.DataFrame(np.column_stack(columns)).rename(columns=str)

    assert get_proposals(frame.mask(rng.random(frame.shape) < 0.2)) == []


@pytest.mark.parametrize(
    ("key_name", "expected"), [("age", [Declaration("q", "not_applicable", "age > 44")]), ("height", [])]
)
def test_threshold_condition_is_suggested_only_for_age(key_name, expected):
    rng = np.random.default_rng(0)
    key_values = rng.integers(18, 80, 300)
    frame = pd.DataFrame({key_name: key_values, "q": np.where(key_values < 45, rng.random(300), np.nan)})

    suggestions = imputers.suggest_rules(frame)

    assert [suggestion.proposal for suggestion in suggestions] == expected
