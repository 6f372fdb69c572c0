"""An SPSS survey, whose meaning is in its labels."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import imputers


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"q1": rng.integers(1, 3, 200), "q3": rng.integers(1, 4, 200)}, dtype=float)
    frame["amount"] = rng.normal(12, 3, 200).round()
    frame["income"] = rng.normal(50, 9, 200).round(1)
    frame["v9"] = rng.uniform(500, 900, 200).round(2)
    frame.loc[frame["q1"] == 2, "amount"] = np.nan
    frame.loc[::9, "income"] = np.nan
    frame["hours"] = np.where(frame["q1"] == 2, 97, rng.integers(20, 50, 200))
    path = tmp_path_factory.mktemp("survey") / "survey.sav"
    value_labels = {"q1": {1: "Yes", 2: "No"}, "q3": {1: "North", 2: "Other", 3: "Other"}}
    value_labels["hours"] = {97: "Not applicable"}
    pyreadstat.write_sav(
        frame, path, column_labels={"v9": "Final weight"}, variable_value_labels=value_labels
    )
    return imputers.read(path)


def test_labels_identify_the_weight_and_the_filter_question(table):
    assert [question.columns for question in imputers.detect_questions(table)] == [("v9",)]
    assert table.schema.get_column(table.schema.get_index("amount")).not_applicable == 'q1 = "2"'


def test_results_show_value_labels_and_terms_keep_the_codes(table):
    result = imputers.impute(table, "bayes", m=2)

    regression = result.analyse(imputers.Regression("income ~ q1 + q3"))
    logistic = result.analyse(imputers.Regression("q1 ~ income", "binomial"))
    baseline = str(imputers.table_one(result, ["q3"], by="q1"))

    assert regression.labels["q1[T.2]"] == "q1: No vs Yes"
    assert regression.labels["q3[T.3]"] == "q3: Other (3) vs North"
    assert "q1 = No" in logistic.title
    assert all(label in baseline for label in ("Yes (n = ", "North"))
