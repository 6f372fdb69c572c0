"""What every analysis shares: `where`, single names, the complete cases, and printing."""

import pickle
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import imputers
from imputers import Correlations, CustomAnalysis, Descriptives, KaplanMeier, MarginalMeans, Regression
from imputers.errors import InvalidParameterError
from imputers.models.pooling import MAIN_COLUMNS, PoolingError
from imputers.models.result_text import format_tables

ANALYSES = [
    Regression("y ~ x + group"),
    Regression("y ~ x + (1 | clinic)"),
    MarginalMeans("y ~ x + group", "group"),
    KaplanMeier("years", "visits > 0", by="ill", times=2),
    Descriptives(("y", "ill"), by="group"),
    Correlations(("x", "y", "z")),
]


@pytest.mark.parametrize("analysis", ANALYSES, ids=lambda analysis: type(analysis).__name__)
def test_where_equals_filtering_each_dataset(complete_frame, make_datasets, analysis):
    frames = [complete_frame, complete_frame.assign(z=np.roll(complete_frame["z"], 1))]
    expected = analysis.fit(
        make_datasets(*frames).select_rows([frame["z"].to_numpy() > 0 for frame in frames])
    )
    single_expected = analysis.fit(make_datasets(complete_frame[complete_frame["z"] > 0]))

    subgroup_analysis = replace(analysis, where="z > 0")

    pooled = subgroup_analysis.fit(make_datasets(*frames))
    pd.testing.assert_frame_equal(pooled.table, expected.table)
    assert (pooled.table["between"] > 0).any()
    single = subgroup_analysis.fit(make_datasets(complete_frame))
    pd.testing.assert_frame_equal(single.table, single_expected.table)
    assert single.notes == single_expected.notes


@pytest.mark.parametrize("analysis", ANALYSES, ids=lambda analysis: type(analysis).__name__)
def test_result_prints_its_tables_with_the_complete_cases(result, incomplete_frame, analysis):
    column_names = result.schema.get_names(analysis.get_columns(result.schema))

    pooled = pickle.loads(pickle.dumps(result.analyse(analysis)))

    complete_count = len(incomplete_frame[column_names].dropna())
    assert pooled.complete_cases.row_count == complete_count
    for text in (repr(pooled), pooled._repr_html_()):
        assert f"Complete cases (n = {complete_count})" in text
        assert all(table.iloc[-1, 1] in text for table in format_tables(pooled).values())


@pytest.mark.parametrize("analysis", ANALYSES, ids=lambda analysis: type(analysis).__name__)
def test_analysis_survives_the_json_of_a_project(analysis):
    restored = msgspec.json.decode(msgspec.json.encode(analysis), type=type(analysis))

    assert restored in {analysis}


def test_html_escapes_names(complete_frame, make_datasets):
    pooled = Descriptives("<b>").fit(make_datasets(complete_frame.rename(columns={"group": "<b>"})))

    assert "<b>:" not in pooled._repr_html_()
    assert "&lt;b&gt;: a" in pooled._repr_html_()


def test_condition_that_selects_no_row_is_an_error(result):
    with pytest.raises(PoolingError, match="No row satisfies"):
        result.analyse(Regression("y ~ x", where="z > 100"))


def test_single_name_equals_a_tuple():
    assert Descriptives("v7") == Descriptives(["v7"]) == Descriptives(("v7",))
    assert Regression("y ~ age", joint="age").joint == MarginalMeans("y ~ age", "age").by == ("age",)


def fit_linear_model(frame):
    return smf.ols("y ~ x", frame).fit()


def extract_estimates(frame):
    fit = fit_linear_model(frame)
    return fit.params, fit.cov_params().iloc[::-1, ::-1], fit.df_resid


@pytest.mark.parametrize("function", [fit_linear_model, extract_estimates])
def test_function_is_pooled_like_the_built_in_model(incomplete_frame, function):
    # A named method is never replaced by compatible imputations, so both analyses get the same datasets.
    result = imputers.impute(incomplete_frame, "bayes", m=4, columns={"clinic": {"structure": "none"}})
    for analysis, where in [(function, None), (CustomAnalysis(function, where="x > 0"), "x > 0")]:
        expected = result.analyse(Regression("y ~ x", where=where)).table

        pd.testing.assert_frame_equal(result.analyse(analysis).table[MAIN_COLUMNS], expected[MAIN_COLUMNS])


def test_function_may_return_a_scalar_and_its_variance(result):
    expected = result.analyse(Descriptives("y")).table["std_error"].item()

    pooled = result.analyse(lambda frame: (frame["y"].mean(), frame["y"].var() / len(frame)))

    assert pooled.table["std_error"].item() == approx(expected)


@pytest.mark.parametrize(
    ("function", "error_type", "cause"),
    [
        ("y ~ x", InvalidParameterError, "`analysis`"),
        (lambda frame: frame["y"].mean(), InvalidParameterError, "must return"),
        (lambda frame: ([1, 2], np.eye(3)), InvalidParameterError, "shape"),
        (lambda frame: (np.nan, 1), PoolingError, "not finite"),
        (lambda frame: ({frame["y"].sum(): 1}, 1), PoolingError, "same terms"),
    ],
)
def test_invalid_function_error_names_the_cause(result, function, error_type, cause):
    with pytest.raises(error_type, match=cause):
        result.analyse(function)
