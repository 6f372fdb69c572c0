"""An outlier harms no imputation, and no trend is extrapolated without evidence."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.events.constraints import OutliersExcluded, TrendNotExtrapolated
from imputers.numerics.outlier_detection import find_outlier_rows
from imputers.questions import QuestionType
from tests.paths import FAULTS


def get_events(result, event_class):
    return [event for event in result.events if isinstance(event, event_class)]


def test_outlying_predictor_gives_a_plausible_age_and_is_reported_by_row():
    result = imputers.impute(imputers.read(FAULTS / "outlying_predictor.csv"), m=5)

    imputed, (event,) = result.long().query("`.imp` > 0"), get_events(result, OutliersExcluded)
    assert (imputed["age"].mean(), imputed["age"].std()) == pytest.approx((44.6, 11.9), abs=0.5)
    assert imputed["income"].max() == 5_200_000
    assert (event.column, event.row_numbers) == ("income", (8,))
    assert "5200000" not in event.redact().message
    assert [question.type for question in result.questions] == [QuestionType.OUTLIER]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 200)
    return pd.DataFrame({"x": x, "y": np.where(np.arange(200) < 50, np.nan, x + rng.normal(0, 5, 200))})


@pytest.mark.parametrize("method", ["auto", "bayes", "em"])
def test_mistyped_target_does_not_change_other_imputations(frame, method):
    frame.loc[100, "y"] = 6120

    imputed = imputers.impute(frame, method).completed()

    assert imputed.loc[100, "y"] == 6120
    assert (imputed["y"] - imputed["x"]).loc[:49].abs().max() < 20


def test_outlier_in_a_new_row_is_not_extrapolated(frame):
    imputed = imputers.fit(frame).fill(pd.DataFrame({"x": [5200.0], "y": [np.nan]})).completed()

    assert imputed["x"].item() == 5200
    assert 0 < imputed["y"].item() < 100


def test_value_that_is_declared_real_is_used(frame):
    frame.loc[0, "x"] = 5200
    result = imputers.impute(frame, columns={"x": {"skip_detection": ["outliers"]}})
    assert result.completed().loc[0, "y"] > 4000


@pytest.mark.parametrize("row_count", [50, 1000])
def test_heavy_tails_are_rarely_outliers(row_count):
    values = np.random.default_rng(0).lognormal(0, np.linspace(0.1, 2, 500), (row_count, 500))
    flagged = [find_outlier_rows(values[:, [column]], np.arange(1)) for column in range(500)]
    assert sum(map(bool, flagged)) <= 5


def test_early_rows_are_not_extrapolated_along_time():
    imputed = imputers.impute(imputers.read(FAULTS / "early_rows_only.csv")).completed()
    assert imputed["x1"].between(36, 67).mean() > 0.93


def test_clear_trend_is_extrapolated():
    rng, days = np.random.default_rng(0), np.arange(300.0)
    frame = pd.DataFrame({"day": days, "y": np.where(days < 100, days + rng.normal(0, 5, 300), np.nan)})

    result = imputers.impute(frame, "bayes")

    assert not get_events(result, TrendNotExtrapolated)
    assert result.completed()["y"].iloc[-1] == pytest.approx(299, abs=30)
