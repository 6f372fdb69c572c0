import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import imputers
from imputers import Regression, pool_estimates
from imputers.errors import InvalidParameterError
from imputers.models.pooling import PoolingWarning

ESTIMATES = [[1.2, 3.0], [1.0, 3.4], [1.1, 3.2]]
VARIANCES = [[0.09, 0.2], [0.10, 0.2], [0.11, 0.3]]


def test_pooled_statsmodels_fits_match_the_built_in_regression(result):
    fits = [smf.ols("y ~ x + z", result.completed(index)).fit() for index in range(result.m)]

    pooled = pool_estimates(
        [fit.params for fit in fits], [fit.cov_params() for fit in fits], fits[0].df_resid
    )

    pd.testing.assert_frame_equal(pooled, result.analyse(Regression("y ~ x + z")).table)


def test_variances_give_the_result_of_pool_scalar():
    expected = imputers.pool_scalar([3.0, 3.4, 3.2], [0.2, 0.2, 0.3], df_complete=98)

    row = pool_estimates(pd.DataFrame(ESTIMATES, columns=["a", "b"]), VARIANCES, df_complete=98).loc["b"]

    assert row.drop("m_needed").to_dict() == pytest.approx(vars(expected))


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param((ESTIMATES[:1], VARIANCES[:1]), id="one dataset"),
        pytest.param((ESTIMATES, VARIANCES[:2]), id="mismatched shapes"),
        pytest.param((ESTIMATES, np.negative(VARIANCES)), id="negative variance"),
        pytest.param((np.full((3, 2), np.nan), VARIANCES), id="NaN"),
        pytest.param(("text", VARIANCES), id="not numbers"),
        pytest.param((ESTIMATES, VARIANCES, 0), id="zero df"),
        pytest.param(
            ([pd.Series({"a": 1, "b": 2}), pd.Series({"b": 1, "a": 3})], VARIANCES[:2]), id="term order"
        ),
    ],
)
def test_invalid_arguments_raise(arguments):
    with pytest.raises(InvalidParameterError):
        pool_estimates(*arguments)


def test_identical_estimates_warn():
    with pytest.warns(PoolingWarning):
        pool_estimates([ESTIMATES[0]] * 3, VARIANCES)


def test_complete_cases_of_a_function_ignore_the_columns_that_it_does_not_read():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 4)), columns=["y", "x", "unused", "filter"])
    frame["group"] = pd.Categorical(rng.choice(["a", "b"], 120))
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    expected = smf.ols("y ~ x + group", frame[frame["filter"] > -1]).fit()
    analysis = imputers.CustomAnalysis(lambda rows: smf.ols("y ~ x + group", rows).fit(), where="filter > -1")

    complete_cases = imputers.impute(frame, "bayes", m=2).analyse(analysis).complete_cases

    assert complete_cases.row_count == expected.nobs
    assert complete_cases.table[["ci_low", "ci_high"]].to_numpy() == pytest.approx(
        expected.conf_int().to_numpy()
    )


def test_function_that_fails_on_the_complete_cases_keeps_its_pooled_result():
    frame = pd.DataFrame({"x": range(8), "y": [2.1, 3.9, None, 8.2, 9.8, None, 14.1, 16]})

    pooled = imputers.impute(frame, m=2).analyse(lambda rows: (np.ones(8) @ rows["y"].to_numpy(), 1.0))

    assert pooled.complete_cases is None and "ValueError" in pooled.complete_case_failure
