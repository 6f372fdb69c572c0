import re

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.congeniality import WarningType, check_congeniality
from imputers.analysis.pooled_comparison import compare_pooled_results
from imputers.models.regression import Regression
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import describe_analysis
from imputers.samples import SAMPLES


def list_names(pattern, text):
    return re.findall(r"'(\w+)'", re.search(pattern, text)[1])


@pytest.fixture(scope="module")
def shortlisted_result():
    """y has 12 observed values, too few for 7 predictors, and is unrelated to `noise`."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    frame = pd.DataFrame({f"x{index}": y + 0.3 * rng.normal(size=60) for index in range(6)})
    frame = frame.assign(noise=rng.normal(size=60), y=np.where(np.arange(60) < 12, y, np.nan))
    return imputers.impute(frame, "bayes", m=3)


def test_paragraph_states_the_declarations_and_cites_in_order():
    table = imputers.read(SAMPLES["penguins"].path, missing={"bill_dep": 18}).declare("year", role="carry")

    text = MethodsParagraph(imputers.impute(table, "bayes", m=2)).text

    assert "Cells coded '18' in 'bill_dep' were counted as missing." in text
    assert re.search(r"logistic regression with a Bayesian bootstrap \[\d\] for 'sex'", text)
    assert list_names(r"as predictors were (.*?)\. ", text) == [
        name for name in table.schema.names if name != "year"
    ]
    assert "selection" not in text
    citations = list(dict.fromkeys(re.findall(r"\[(\d+)\]", text)))
    assert citations == sorted(citations)


def test_paragraph_names_the_predictors_that_the_engine_selected(shortlisted_result):
    schema = shortlisted_result.schema
    used_names = schema.get_names(shortlisted_result.shortlists[schema.get_index("y")])

    kept_names = list_names(r"selection for 'y' kept (.*?)\. ", MethodsParagraph(shortlisted_result).text)

    assert "noise" not in kept_names
    assert kept_names == used_names


def test_analysis_check_names_a_dropped_predictor_and_its_remedy_restores_it(shortlisted_result):
    analysis = Regression("y ~ noise")

    (warning,) = check_congeniality(shortlisted_result, analysis)
    corrected_result = imputers.run(shortlisted_result.table, warning.remedy_recipe)

    assert (warning.type, warning.subjects) == (WarningType.OMITTED_PREDICTORS, ("noise",))
    assert "'noise'" in warning.message
    assert check_congeniality(corrected_result, analysis) == []
    assert "predictors specified for 'y'" in MethodsParagraph(corrected_result).text


@pytest.fixture(scope="module")
def visits_frame():
    """40 subjects with 3 visits; 10 have no row for the last."""
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 3)
    frame = pd.DataFrame(
        {"subject": subjects, "week": [0, 4, 8] * 40, "arm": np.where(subjects % 2, "drug", "placebo")}
    )
    frame["score"] = rng.normal(size=40)[subjects] + rng.normal(size=120)
    frame.loc[[40, 43], "score"] = np.nan
    return frame[(subjects >= 10) | (frame["week"] < 8)].reset_index(drop=True)


VISIT_COLUMNS = {"subject": {"structure": "cluster"}, "week": {"structure": "time"}}
TRIAL_SETTINGS = {"outcome": "score", "arm": "arm", "reference": "placebo", "strategy": "copy_reference"}


@pytest.mark.parametrize(
    ("method", "settings", "expected_phrases", "absent_phrase"),
    [
        ("multilevel", {}, ["10 added rows", "same 'subject'"], "depart"),
        ("multilevel", {"absent_rows": "ignore"}, ["same 'subject'"], "added row"),
        ("reference_based", TRIAL_SETTINGS, ["copy reference", "Carpenter"], "Chained equations"),
        (
            "bayes",
            {"shifts": {"score": {"add": -2, "where": "week == 8"}}},
            ["'score' where week == 8 were lowered by 2"],
            "imputed again",
        ),
    ],
)
def test_paragraph_says_what_was_done_with_visits(
    visits_frame, method, settings, expected_phrases, absent_phrase
):
    paragraph = MethodsParagraph(
        imputers.impute(visits_frame, method, m=2, columns=VISIT_COLUMNS, **settings)
    )

    text = " ".join([paragraph.text, *paragraph.references])
    assert [phrase for phrase in expected_phrases if phrase not in text] == []
    assert absent_phrase not in text


def test_paragraph_gives_the_period_of_a_series():
    values = np.sin(np.arange(120) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, 120)
    values[5::11] = np.nan

    text = MethodsParagraph(
        imputers.impute(pd.DataFrame({"sales": values}), "time_series", m=2, period=12)
    ).text

    assert "periods of 12 steps" in text
    assert "Chained" not in text


def test_paragraph_claims_no_model_for_imported_imputations(shortlisted_result, tmp_path):
    shortlisted_result.long().to_csv(tmp_path / "long.csv", index=False)

    text = MethodsParagraph(imputers.read_imputations(tmp_path / "long.csv")).text

    assert "3 imputed datasets" in text
    assert not any(word in text for word in ("seed", "predictors", "assumes", "Chained"))


def test_paragraph_names_the_compatible_model_and_admits_too_few_imputations():
    result = imputers.impute(imputers.read(SAMPLES["airquality"].path), m=2)
    comparison = compare_pooled_results(Regression("Temp ~ Ozone * Wind"), {"auto": result}, "auto")

    text = describe_analysis(MethodsParagraph(comparison.compatible_result), comparison).text

    assert "compatible with the analysis model Temp ~ Ozone * Wind" in text
    assert f"fewer than the {comparison.pooled.imputations_needed}" in text
