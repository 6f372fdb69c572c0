import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.diagnostics.em_estimates import EstimationError, FailureCause
from imputers.diagnostics.little import try_little_test


def test_little_test_matches_the_reference(little_case, load_case_frame):
    # The reference values count not-applicable cells as missing.
    frame = imputers.as_table(load_case_frame(little_case), detect=())
    if little_case["status"] != "ok":
        with pytest.raises(EstimationError):
            imputers.little_test(frame)
        return

    test = imputers.little_test(frame)

    assert test.statistic == pytest.approx(little_case["statistic"], rel=1e-5)
    assert [test.df, test.patterns, test.rows] == [little_case[key] for key in ("df", "patterns", "n_used")]
    assert np.log(test.p_value) == pytest.approx(np.log(little_case["p_value"]), abs=1e-3, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "statistic", "df", "pattern_count", "excluded_columns"),
    [
        ("little_mixed_scales", 12.675, 13, 6, set()),
        ("little_text_columns", 9.530, 1, 2, {"plot", "soil"}),
        ("little_heavy_gaps", 7.452, 6, 4, set()),
    ],
)
def test_little_test_on_edge_cases(cases, name, statistic, df, pattern_count, excluded_columns):
    test = imputers.little_test(pd.read_csv(cases / f"{name}.csv"))

    assert (test.statistic, test.df, test.patterns) == (pytest.approx(statistic, abs=0.01), df, pattern_count)
    assert set(test.left_out) == excluded_columns
    assert "are MCAR" not in test.reading


def test_type_one_error_is_nominal_under_mcar(make_normal_frame):
    rng = np.random.default_rng(1)

    rejections = [imputers.little_test(make_normal_frame(rng, 200, 4, 0.15)).rejected for _ in range(600)]

    assert 0.03 <= np.mean(rejections) <= 0.07


def test_collinear_columns_are_named_with_a_usable_subset(make_normal_frame):
    rng = np.random.default_rng(2)
    frame = make_normal_frame(rng, 200, 4).eval("total = x0 + x1")
    frame = frame.mask(rng.random(frame.shape) < 0.15)

    with pytest.raises(EstimationError) as raised:
        imputers.little_test(frame)

    error = pickle.loads(pickle.dumps(raised.value))
    assert error.cause is FailureCause.COLLINEAR_COLUMNS
    assert set(error.columns) == {"x0", "x1", "total"}
    assert imputers.little_test(frame, error.usable).columns == ("x0", "x1", "x2", "x3")


@pytest.mark.parametrize("noise", [1e-2, 1e-3, 2e-4])
def test_statistic_is_stable_under_near_collinearity(make_normal_frame, noise):
    frame = make_normal_frame(np.random.default_rng(3), 300, 4, 0.2)
    frame.loc[frame[["x0", "x1"]].isna().any(axis=1), ["x0", "x1"]] = np.nan
    expected = imputers.little_test(frame).statistic

    test = imputers.little_test(frame.assign(x1=frame.x0 + noise * frame.x1))

    assert test.statistic == pytest.approx(expected, rel=1e-3)


def test_too_few_complete_cases_give_an_error_with_a_usable_subset(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(4), 60, 4, 0.1)
    frame.loc[3:, "x3"] = np.nan

    error = try_little_test(frame)

    assert (error.cause, error.usable) == (FailureCause.TOO_FEW_COMPLETE_CASES, ("x0", "x1", "x2"))


def test_wide_table_gives_an_error_with_a_usable_subset(cases):
    frame = pd.read_csv(cases / "wide_120_columns.csv")

    error = try_little_test(frame)

    assert error.cause is FailureCause.TOO_MANY_COLUMNS
    assert imputers.little_test(frame, error.usable).df > 0


def test_columns_never_observed_together_are_testable_through_a_third(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(5), 200, 3)
    frame.loc[:99, "x1"] = frame.loc[100:, "x2"] = np.nan
    between_sum_of_squares = 100 * ((frame.x0.groupby(frame.index < 100).mean() - frame.x0.mean()) ** 2).sum()

    assert imputers.little_test(frame).statistic == pytest.approx(
        between_sum_of_squares / frame.x0.var(ddof=0)
    )
    assert try_little_test(frame, ["x1", "x2"]).cause is FailureCause.DISJOINT_PATTERNS


def test_not_applicable_cells_stratify_the_test(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(6), 400, 3, 0.1).fillna({"x0": 0.5})
    frame.loc[frame.x0 < 0, "x1"] = np.nan
    assert imputers.little_test(frame).p_value < 1e-6
    expected = sum(imputers.little_test(stratum).statistic for _, stratum in frame.groupby(frame.x0 < 0))

    test = imputers.little_test(imputers.as_table(frame).declare("x1", not_applicable="x0 < 0"))

    assert test.is_stratified
    assert test.statistic == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "cause"),
    [([1.0, 2.0], FailureCause.NO_MISSING_VALUES), ([np.nan] * 2, FailureCause.NO_OBSERVED_VALUES)],
)
def test_complete_and_empty_tables_cannot_be_tested(values, cause):
    assert try_little_test(pd.DataFrame({"a": values, "b": values})).cause is cause


def test_notes_are_formatted_from_the_fields(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(7), 100, 4, 0.1)
    frame.loc[:1] = np.nan

    test = imputers.little_test(frame)

    assert test.notes == ("Not used: 2 rows with no value in these columns.",)
    assert "little power" in replace(test, singleton_row_count=test.rows).notes[-1]


def test_command_prints_the_released_json_keys(cases, capsys):
    main(["test", str(cases / "little_text_columns.csv"), "--json"])

    output = json.loads(capsys.readouterr().out)
    assert (
        " ".join(output) == "statistic df p_value patterns rows columns left_out notes reading dropout mcar"
    )
    assert output["p_value"] == pytest.approx(0.00202, abs=1e-5)
    assert output["left_out"]["soil"] == "not numeric"


def test_command_fails_with_the_reason_if_the_test_is_undefined(cases, capsys):
    assert main(["test", str(cases / "little_text_columns.csv"), "--columns", "height_cm"]) != 0
    assert "nothing to test" in capsys.readouterr().err
