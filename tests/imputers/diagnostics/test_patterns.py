import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import imputers
from imputers.diagnostics.group_missingness import count_missing_by_group
from imputers.diagnostics.missingness_matrix import MissingnessIndex
from imputers.diagnostics.patterns import compute_co_missingness


def test_patterns_and_flux_match_the_reference(patterns_case, load_case_frame):
    expected_patterns = {frozenset(case["missing"]): case["count"] for case in patterns_case["patterns"]}
    expected_flux = pd.DataFrame(patterns_case["flux"])

    summary = imputers.missingness(load_case_frame(patterns_case))

    patterns = {
        frozenset(np.array(summary.column_names)[mask]): row_count
        for mask, row_count in zip(summary.patterns, summary.pattern_row_counts, strict=True)
    }
    assert summary.columns.missing.to_dict() == patterns_case["missing_per_column"]
    assert patterns == expected_patterns
    np.testing.assert_allclose(summary.influx, expected_flux.influx, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(summary.outflux, expected_flux.outflux, rtol=1e-10, atol=1e-12)


@given(row_count=st.integers(1, 700), column_count=st.integers(1, 400), data=st.data())
def test_matrix_counts_every_missing_value_in_any_row_range(row_count, column_count, data):
    values = np.random.default_rng(row_count).random((row_count, column_count))
    frame = pd.DataFrame(np.where(values < 0.3, np.nan, values))
    start_row = data.draw(st.integers(0, row_count - 1))
    end_row = data.draw(st.integers(start_row + 1, row_count))

    matrix = MissingnessIndex(frame, "0").compute_matrix(None, start_row, end_row)

    indicators = frame.sort_values(0, kind="stable").isna().to_numpy()[:end_row].astype(int)
    row_bin_counts = np.add.reduceat(indicators, matrix.row_edges[:-1])
    expected = np.add.reduceat(row_bin_counts, matrix.column_edges[:-1], axis=1)
    np.testing.assert_array_equal(matrix.missing_counts, expected)


def test_co_missingness_correlates_indicators_and_orders_by_similarity(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(1), 300, 4, 0.3)
    frame["duplicate"] = frame.x0

    co_missingness = compute_co_missingness(frame, imputers.missingness(frame))

    names = co_missingness.column_names
    np.testing.assert_allclose(co_missingness.correlation, frame[names].isna().corr())
    assert abs(names.index("duplicate") - names.index("x0")) == 1


def test_not_applicable_cells_are_counted_separately():
    frame = pd.DataFrame({"smokes": [0] * 20 + [1] * 20, "packs": [np.nan] * 22 + [1.0] * 18})
    table = imputers.as_table(frame).declare("packs", not_applicable="smokes == 0")

    summary = imputers.missingness(table)
    by_group = count_missing_by_group(table, "smokes", summary.incomplete_columns)

    assert summary.columns.loc["packs", ["missing", "not_applicable", "share"]].tolist() == [2, 20, 0.1]
    assert summary.complete_rows == 38
    assert by_group.applicable_counts.tolist() == [[0], [20]]


def test_dates_are_grouped_by_month():
    days = pd.date_range("2024-01-01", "2025-12-31")
    frame = pd.DataFrame({"day": days, "flow": np.where(days.month == 2, np.nan, 1.0)})

    by_month = count_missing_by_group(frame, "day", np.array([1]))

    counts = pd.Series(by_month.missing_counts[:, 0], by_month.group_labels)
    assert counts[counts > 0].to_dict() == {"2024-02": 29, "2025-02": 28}
