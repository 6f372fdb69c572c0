import numpy as np
import pandas as pd
import pytest
from scipy import stats

import imputers


def test_p_value_and_interval_match_welch_test(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(0), 400, 2)
    frame.loc[frame.x0 > 0.5, "x1"] = np.nan
    groups = frame.x0[frame.x1.isna()], frame.x0[frame.x1.notna()]
    expected = stats.ttest_ind(*groups, equal_var=False)
    pooled_sd = np.sqrt(sum(group.var() * (len(group) - 1) for group in groups) / 398)

    (pair,) = imputers.differences(frame).pairs.itertuples()

    assert np.log(pair.p_value) == pytest.approx(np.log(expected.pvalue))
    assert np.array([pair.low, pair.high]) * pooled_sd == pytest.approx(tuple(expected.confidence_interval()))


def test_familywise_error_is_controlled_under_mcar(make_normal_frame):
    rng, false_positives = np.random.default_rng(1), []
    for _ in range(200):
        frame = np.exp(make_normal_frame(rng, 150, 4, 0.15) / 2)
        frame["kind"] = rng.choice(list("abcd"), 150, p=[0.5, 0.3, 0.17, 0.03])
        false_positives.append(len(imputers.differences(frame).clear) > 0)

    assert np.mean(false_positives) <= 0.07


def test_level_that_predicts_missingness_is_identified(make_normal_frame):
    rng = np.random.default_rng(2)
    frame = make_normal_frame(rng, 600, 2).assign(site=rng.choice(list("abc"), 600))
    frame.loc[rng.random(600) < np.where(frame.site == "b", 0.6, 0.1), "x1"] = np.nan

    significant = imputers.differences(frame).clear

    assert significant[["gap_in", "column", "level"]].to_numpy().tolist() == [["x1", "site", "b"]]


@pytest.mark.parametrize(
    "columns", [{"a": [1.0, 2.0], "b": ["x", "y"]}, {"a": ["x", None, "y"]}, {"a": [1, None]}]
)
def test_pairs_is_empty_if_nothing_can_be_compared(columns):
    assert imputers.differences(pd.DataFrame(columns)).pairs.empty
