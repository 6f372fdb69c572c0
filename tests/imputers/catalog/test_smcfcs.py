"""Substantive-model-compatible draws, checked against the complete data."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.congeniality import WarningType, check_congeniality
from imputers.errors import InvalidParameterError
from imputers.events.fallbacks import NoFormulaFallback
from imputers.models.regression import Regression


def simulate_nonlinear_frames(family, row_count=3000):
    """Return a complete frame whose outcome has a square and an interaction, and an incomplete copy."""
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=row_count), rng.random(row_count) < 0.5
    eta = 0.3 * x + 0.3 * w + 0.2 * x**2 + 0.5 * x * w
    y = {
        "gaussian": eta + rng.normal(size=row_count) / 2,
        "binomial": (rng.logistic(size=row_count) < 2 * eta - 1) * 1,
        "poisson": rng.poisson(np.exp(eta / 2 + 1)),
    }[family]
    frame = pd.DataFrame({"y": y, "x": x, "w": np.where(w, "b", "a")})
    return frame, frame.mask(rng.random((row_count, 3)) < [0.1, 0.4, 0.2])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_suggested_smcfcs_recipe_preserves_terms_that_chained_equations_attenuate(family, make_datasets):
    complete, incomplete = simulate_nonlinear_frames(family)
    analysis, terms = Regression("y ~ x * w + I(x^2)", family), ["I(x^2)", "x:w[T.b]"]
    expected = analysis.fit(make_datasets(complete)).table.loc[terms, "estimate"]
    baseline_result = imputers.impute(incomplete, "residual", m=4)
    assert baseline_result.analyse(analysis).table.loc[terms, "estimate"].sum() < 0.85 * expected.sum()
    warning = check_congeniality(baseline_result, analysis)[0]
    assert "I(x^2)" in warning.subjects
    assert warning.remedy_recipe.method == "smcfcs"

    result = imputers.run(incomplete, warning.remedy_recipe)

    pooled = result.analyse(analysis).table.loc[terms]
    assert ((pooled["estimate"] - expected).abs() < 2.5 * pooled["std_error"]).all()
    assert all(warning.type != WarningType.OMITTED_TERMS for warning in check_congeniality(result, analysis))
    assert check_congeniality(result, Regression("y ~ x * w + I(x^3)", family))[0].subjects == ("I(x^3)",)


def test_smcfcs_preserves_mean_and_median_of_skewed_predictor():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.8, 6000)
    missing_mask = rng.random(len(x)) < 0.5
    frame = pd.DataFrame({"x": np.where(missing_mask, np.nan, x), "y": 0.3 * x + rng.standard_normal(len(x))})

    draws = imputers.impute(frame, "smcfcs", formula="y ~ x", m=2, seed=0).imputed_values

    assert [draws.mean(), np.median(draws)] == pytest.approx([x.mean(), np.median(x)], rel=0.06)


def test_smcfcs_imputes_positive_values_in_new_rows_for_log_terms(incomplete_frame):
    years = incomplete_frame["years"].mask(incomplete_frame["z"] > 1)
    frame = incomplete_frame.assign(years=years, y=np.exp(incomplete_frame["y"]))
    imputer = imputers.Imputer("smcfcs", {"formula": "log(y) ~ log(years) * x"}, random_state=0)

    completed = imputer.set_output(transform="pandas").fit(frame.head(200)).transform(frame.tail(40))

    assert completed.notna().all(axis=None)
    assert (completed[["y", "years"]] > 0).all(axis=None)


def test_smcfcs_without_formula_records_fallback(incomplete_frame):
    result = imputers.impute(incomplete_frame, "smcfcs", iterations=2)

    columns = {event.column for event in result.events if isinstance(event, NoFormulaFallback)}
    assert columns == {"y", "x", "ill"}


@pytest.mark.parametrize(
    ("formula", "family", "message_pattern"),
    [
        ("y ~ x", "poisson", "not a count"),
        ("group ~ x", "binomial", "expected 2"),
    ],
)
def test_smcfcs_rejects_invalid_outcome(incomplete_frame, formula, family, message_pattern):
    with pytest.raises(InvalidParameterError, match=message_pattern):
        imputers.impute(incomplete_frame, "smcfcs", formula=formula, family=family)
