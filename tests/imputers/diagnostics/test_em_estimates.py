import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.diagnostics.em_estimates import ExclusionReason, format_exclusions


def test_em_matches_the_reference(em_case, load_case_frame):
    sds = np.sqrt(np.diag(em_case["covariance"]))

    estimates = imputers.em(load_case_frame(em_case))

    assert np.abs((estimates.mean - em_case["mean"]) / sds).max() < 1e-6
    assert np.abs((estimates.covariance.to_numpy() - em_case["covariance"]) / np.outer(sds, sds)).max() < 1e-6
    assert estimates.log_likelihood == pytest.approx(em_case["log_likelihood"], rel=1e-8)


def test_covariance_is_nan_for_columns_never_observed_together(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(5), 200, 3)
    frame.loc[:99, "x1"] = frame.loc[100:, "x2"] = np.nan

    assert imputers.em(frame).covariance.isna().to_numpy().tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_conditional_column_is_excluded_unless_named(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(6), 400, 3, 0.1).fillna({"x0": 0.5})
    frame.loc[frame.x0 < 0, "x1"] = np.nan
    table = imputers.as_table(frame).declare("x1", not_applicable="x0 < 0")

    assert imputers.em(table).left_out == {"x1": ExclusionReason.NOT_ALWAYS_APPLICABLE}
    assert imputers.em(table, ["x0", "x1"]).row_count == (frame.x0 >= 0).sum()


def test_each_excluded_column_has_a_reason():
    frame = pd.DataFrame({"x": [1.5, 2.5, 4.5, None], "site": list("abab"), "dose": 2.5, "blank": np.nan})

    assert imputers.em(frame).left_out == {
        "site": ExclusionReason.NOT_NUMERIC,
        "dose": ExclusionReason.CONSTANT,
        "blank": ExclusionReason.ALL_MISSING,
    }


def test_format_exclusions_groups_columns_by_reason():
    exclusions = {
        "a": ExclusionReason.NOT_NUMERIC,
        "b": ExclusionReason.CONSTANT,
        "c": ExclusionReason.NOT_NUMERIC,
    }

    assert format_exclusions(exclusions) == "Left out: 'a', 'c' (not numeric); 'b' (only one value)."
    assert format_exclusions({}) == ""
