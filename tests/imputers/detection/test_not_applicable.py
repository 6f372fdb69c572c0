"""Cells that do not apply, and the blanks of checkboxes, are not imputed."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.questions import QuestionType
from imputers.workflows.loading import answer_questions
from tests.paths import FAULTS


def test_house_without_a_garage_gets_no_garage_type():
    imputed = imputers.impute(imputers.read(FAULTS / "no_garage.csv")).completed()

    for name in ("garage_type", "garage_year"):
        assert imputed[name].isna().equals(imputed["garage_area"] == 0)
    assert imputed["frontage"].notna().all()


def test_rare_feature_is_not_given_to_every_row():
    pool_areas = np.zeros(1460)
    pool_areas[::200] = np.arange(480, 720, 30)
    frame = pd.DataFrame({"pool_area": pool_areas, "pool_grade": np.where(pool_areas > 0, "good", None)})
    frame.loc[[0, 200], "pool_grade"] = "fair"

    assert imputers.impute(frame).completed()["pool_grade"].count() == 8


def test_checkbox_blanks_stay_until_they_are_answered():
    table = imputers.read(FAULTS / "checkbox_one_or_blank.csv")
    answered_table, rules = answer_questions(table, (), [question.answers[0] for question in table.questions])

    unanswered = imputers.impute(table).completed()
    answered = imputers.impute(answered_table, rules=rules).completed()

    assert unanswered[["pet_dog", "pet_fish"]].count().tolist() == [18, 12]
    assert (answered["pet_dog"].mean(), (answered["pet_fish"] == "Fish").mean()) == (0.225, 0.15)
    assert answered.notna().all(axis=None)


def simulate_skipped_rows(key_name, labels):
    """Return a table in which `amount` is empty where the key has the last of `labels`."""
    rng = np.random.default_rng(0)
    keys = rng.choice(labels, 200)
    return pd.DataFrame(
        {key_name: keys, "amount": np.where(keys == labels[-1], np.nan, rng.normal(70, 9, 200))}
    )


def list_questions(table):
    return [
        question
        for question in imputers.detect_questions(table)
        if question.type == QuestionType.NOT_APPLICABLE
    ]


@pytest.mark.parametrize(
    ("key_name", "labels", "is_imputed", "is_asked"),
    [
        ("smoker", ["yes", "no"], False, False),
        ("owns_car", [1, 0], False, False),
        ("sex", ["F", "M"], False, False),
        ("amount_type", ["a", "b", "c"], False, False),
        ("tenure", ["owner", "renter"], False, True),
        ("employed", [1, 2], False, True),
        ("site", [0, 1, 2], True, True),
        ("year", [0, 1, 2], True, True),
        ("dropped_out", [0, 1], True, True),
        ("sensor", [2, 1, 0], True, True),
        ("region", ["North", "South", "East"], True, True),
        ("mooring", ["T01", "T02", "T03"], True, True),
    ],
)
def test_condition_decides_between_not_applicable_and_missing(key_name, labels, is_imputed, is_asked):
    result = imputers.impute(simulate_skipped_rows(key_name, labels))

    assert result.completed()["amount"].notna().all() == is_imputed
    assert len(list_questions(result.table)) == is_asked
    assert (QuestionType.NOT_APPLICABLE in {question.type for question in result.questions}) == is_asked


@pytest.mark.parametrize(
    ("condition", "is_imputed"), [("age < 16", False), ("age > 49", True), ("age < 40", True)]
)
def test_only_an_age_limit_for_minors_is_clear(condition, is_imputed):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(5, 70, 300), "income": rng.normal(70, 9, 300)})
    frame.loc[frame.eval(condition), "income"] = np.nan

    result = imputers.impute(frame)

    assert result.completed()["income"].notna().all() == is_imputed
    assert len(list_questions(result.table)) == is_imputed


@pytest.mark.parametrize(("answer_index", "is_imputed"), [(0, False), (1, True)])
def test_either_answer_closes_an_ambiguous_pattern(answer_index, is_imputed):
    table = imputers.as_table(simulate_skipped_rows("tenure", ["owner", "renter"]))

    answered_table, _ = answer_questions(table, (), [list_questions(table)[0].answers[answer_index]])

    assert list_questions(answered_table) == []
    assert imputers.impute(answered_table).completed()["amount"].notna().all() == is_imputed


def test_zero_that_may_mean_not_measured_is_not_a_condition():
    rng = np.random.default_rng(0)
    skinfolds = np.where(rng.random(300) < 0.3, 0, rng.integers(10, 50, 300))
    insulin = np.where((skinfolds == 0) | (rng.random(300) < 0.25), np.nan, rng.normal(120, 20, 300))

    imputed = imputers.impute(pd.DataFrame({"skinfold": skinfolds, "insulin": insulin})).completed()

    assert imputed["insulin"].notna().all()


def test_follow_up_to_two_amounts_is_skipped_where_both_are_zero():
    rng = np.random.default_rng(0)
    days = rng.integers(1, 30, (300, 3)) * (rng.random((300, 3)) < 0.4)
    frame = pd.DataFrame(days, columns=["sick_physical", "sick_mental", "sick_absent"], dtype=float)
    is_skipped = ~days[:, :2].any(axis=1)
    frame.loc[is_skipped | (rng.random(300) < 0.05), "sick_absent"] = np.nan

    imputed = imputers.impute(frame).completed()

    np.testing.assert_array_equal(imputed["sick_absent"].isna(), is_skipped)
