"""Clear missing-value codes are missing by default, and values that may be real are questions."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import imputers
from imputers.events.constraints import MissingCodeDetected
from imputers.workflows.loading import answer_questions
from tests.paths import FAULTS


def get_detected_codes(table):
    return {(event.column, event.code) for event in table.events if isinstance(event, MissingCodeDetected)}


def write_stata(frame, path, **options):
    pyreadstat.write_dta(frame, path, **options)
    return imputers.read(path)


def test_labelled_codes_are_missing_in_pooled_results():
    table = imputers.read(FAULTS / "labelled_codes.dta")

    pooled = imputers.impute(table, m=5).pool("income ~ 1")

    assert get_detected_codes(table) == {("income", "-9"), ("income", "-8"), ("trust", "8")}
    assert pooled["estimate"].item() == pytest.approx(3044, abs=40)


def test_overload_value_is_a_code():
    table = imputers.read(FAULTS / "overload_sentinel.csv")

    assert imputers.impute(table).completed()["volts"].between(215, 245).all()
    assert {suspect.column for suspect in imputers.find_suspects(table)} == {"volts", "irradiance"}


@pytest.mark.parametrize("file_name", ["sales_with_codes.xlsx", "sales_with_words.xlsx"])
def test_later_file_has_its_own_codes(file_name):
    first_table, later_table = imputers.read(FAULTS / "sales_january.xlsx"), imputers.read(FAULTS / file_name)

    rerun = imputers.run(later_table, imputers.impute(first_table).recipe)
    transformed = imputers.fit(first_table).fill(later_table)

    for result in (rerun, transformed):
        assert result.completed()["Menge"].between(0, 60).all()
        assert {column for column, _ in get_detected_codes(result)} == {"Menge"}


@pytest.mark.parametrize(
    "options",
    [
        {"detect": ()},
        {"columns": {"age": {"keep": ["-999"]}}},
        {"columns": {"age": {"skip_detection": ["missing_codes"]}}},
    ],
)
def test_detected_code_can_be_undone(options):
    frame = pd.DataFrame({"age": [*range(20, 60), -999]})

    assert imputers.impute(frame, "median").completed()["age"].min() == 20
    assert imputers.impute(frame, "median", **options).completed()["age"].min() == -999


@pytest.mark.parametrize(
    "values",
    [
        [*range(60, 140), 0, 0, 0],
        [*range(25), *range(25), -1, -1, -2],
        [*range(100, 400, 3), 999],
        [-2, -1, 1, 2] * 20,
        list(np.geomspace(1e15, 1e25, 50)),
    ],
    ids=["zero", "temperature", "price", "bipolar scale", "astronomical"],
)
def test_values_that_may_be_real_stay_observed(values):
    assert not imputers.as_table(pd.DataFrame({"x": values})).missing.any()


def test_one_question_covers_a_code_in_all_columns():
    answers = ["yes", "no", "Unknown"] * 10
    table = imputers.as_table(pd.DataFrame({"smokes": answers, "drinks": sorted(answers)}))

    (question,) = table.questions
    answered_table, _ = answer_questions(table, (), question.answers[:1])

    assert question.columns == ("smokes", "drinks")
    assert answered_table.missing.sum(axis=0).tolist() == [10, 10]


def test_ordinary_text_among_numbers_is_not_a_suspect():
    tickets = [*map(str, range(350_000, 350_400, 2)), *(f"PC {number}" for number in range(17_500, 17_560))]
    assert imputers.find_suspects(imputers.read("\n".join(["ticket", *tickets]).encode())) == []


def test_code_is_found_beside_words_and_censored_values():
    cells = [*map(str, range(10, 60)), "-999", "refused", "<10"]
    assert imputers.read("\n".join(["dose", *cells]).encode()).missing.sum() == 3


def test_code_labelled_not_applicable_is_not_imputed_and_counts_as_nothing(tmp_path):
    rng = np.random.default_rng(0)
    wage, other = rng.integers(1000, 3000, (2, 80)).astype(float)
    frame = pd.DataFrame({"wage": wage, "other": other, "total": wage + other})
    frame.loc[:9, ["wage", "total"]] = np.column_stack([np.full(10, -1), other[:10]])
    frame.loc[[0, 1], "total"] = frame.loc[[1, 2], "other"] = np.nan
    frame.loc[10:14, "wage"] = -8
    labels = {"wage": {-1: "Not applicable", -8: "Refused"}}

    result = imputers.impute(write_stata(frame, tmp_path / "wages.dta", variable_value_labels=labels))

    imputed = result.completed()
    assert np.flatnonzero(imputed["wage"].isna()).tolist() == list(range(10))
    np.testing.assert_allclose(imputed["wage"].fillna(0) + imputed["other"], imputed["total"])


def test_stata_extended_missing_values_wait_for_an_answer(tmp_path):
    frame = pd.DataFrame({"hours": [*np.linspace(20, 45, 30).tolist(), "a", "a", np.nan]})
    table = write_stata(frame, tmp_path / "hours.dta", missing_user_values={"hours": ["a"]})

    (question,) = table.questions
    answered_table, _ = answer_questions(table, (), question.answers[-1:])

    assert imputers.impute(table).completed()["hours"].isna().sum() == 2
    assert imputers.impute(answered_table).completed()["hours"].notna().all()


def test_small_negative_value_stays_observed_among_few_measurements():
    values = [0, 1, -1, -1, -1, 4, 0.5, 0.25]
    assert imputers.as_table(pd.DataFrame({"change": values})).values[:, 0].tolist() == values
