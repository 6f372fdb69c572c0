"""Censored values are drawn beyond their limit, and the models learn from them."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.data.coded_cells import parse_censored_value
from tests.paths import FAULTS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<0.5", (-np.inf, 0.5)),
        ("≤ 0,5", (-np.inf, 0.5)),
        (">1,000", (1000, np.inf)),
        ("85+", (85, np.inf)),
        ("1939-", (-np.inf, 1939)),
        ("90 or older", (90, np.inf)),
        ("5", None),
        ("10-15", None),
        ("<NA>", None),
    ],
)
def test_censored_value_gives_its_interval(text, expected):
    assert parse_censored_value(text) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["auto", "pmm", "regression", "knn", "mean"])
@pytest.mark.parametrize("columns", [{}, {"arsenic": {"missing": ["<0.5"]}}], ids=["detected", "declared"])
def test_values_below_the_detection_limit_stay_below_it(method, columns):
    table = imputers.read(FAULTS / "below_detection_limit.csv", columns=columns)
    is_censored = table.get_raw_text()["arsenic"] == "<0.5"

    arsenic = imputers.impute(table, method).completed()["arsenic"]

    assert arsenic[is_censored].between(0, 0.5, inclusive="neither").all()
    assert arsenic.mean() == pytest.approx(2.0, abs=0.25)


def test_bottom_coded_year_is_that_year_or_earlier():
    table = imputers.read(FAULTS / "bottom_coded_year.csv")
    is_censored = table.get_raw_text()["median_year_built"] == "1939-"

    years = imputers.impute(table).completed()["median_year_built"]

    assert years[is_censored].between(1850, 1939).all()


@pytest.fixture(scope="module")
def censored_frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    y = np.exp(x + rng.normal(size=1500))
    cells = pd.Series(y, dtype=object).mask(y < 0.7, "<0.7").mask(rng.random(1500) < 0.3)
    return pd.DataFrame({"x": x, "y": cells, "group": rng.choice(["a", "b"], 1500)})


@pytest.mark.parametrize("by", [(), "group"])
def test_regression_on_imputed_censored_values_is_unbiased(censored_frame, by):
    imputed = imputers.impute(censored_frame, m=3, by=by).long().query("`.imp` > 0")

    slope, intercept = np.polyfit(imputed["x"], np.log(imputed["y"].astype(float)), 1)

    assert (slope, intercept) == pytest.approx((1, 0), abs=0.12)


def test_new_rows_respect_their_own_limits(censored_frame):
    new_rows = pd.DataFrame({"group": "a", "y": ["<0.7", 2.5, None], "x": [2.0, 0.0, 2.0]})

    imputed = imputers.fit(censored_frame).fill(new_rows).completed()["y"].astype(float)

    assert 0 < imputed[0] < 0.7
    assert imputed.notna().all()


def test_top_coded_integers_are_at_least_their_limit():
    ages = np.random.default_rng(0).normal(72, 9, 300).round()
    table = imputers.read(
        "\n".join(["age", *("85+" if age >= 85 else f"{age:.0f}" for age in ages)]).encode()
    )

    imputed = imputers.impute(table, m=5).imputed_values

    assert imputed.min() == 85
    assert imputed.mean() == pytest.approx(ages[ages >= 85].mean(), abs=1.5)


def test_short_scale_with_an_open_level_stays_a_category():
    assert not imputers.as_table(pd.DataFrame({"rooms": ["1", "2", "3", "4+"] * 10})).missing.any()


def test_each_imputation_selects_its_scale_from_its_own_censored_draws(censored_frame):
    imputed_values = imputers.impute(censored_frame.head(300), m=20).imputed_values
    assert (imputed_values > 0).all()
