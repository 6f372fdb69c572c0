import numpy as np
import pandas as pd
import pytest

import imputers
from benchmarks.mechanism_size import estimate_rejection_rates, simulate_clusters
from imputers.diagnostics import little
from imputers.diagnostics.cluster_patterns import measure_concentration, summarize_visits
from imputers.diagnostics.dropout import run_dropout_tests
from imputers.diagnostics.group_missingness import count_missing_by_group
from imputers.diagnostics.patterns import compute_co_missingness, rank_column_pairs
from imputers.diagnostics.study_design import add_absent_rows
from imputers.diagnostics.timeline import select_extremes, summarize_timeline
from imputers.diagnostics.verdict import Conclusion, Verdict
from imputers.samples import SAMPLES
from tests.paths import FAULTS


@pytest.mark.parametrize("design", ["60 clusters", "dropout", "series"])
def test_tests_keep_their_size_and_have_power(design):
    assert estimate_rejection_rates(design, 0, 15).max() <= 0.2
    assert estimate_rejection_rates(design, 1, 2).min() == 1


def test_unit_gram_sums_to_the_statistic(monkeypatch):
    monkeypatch.setattr(little, "compute_sign_flip_p_value", np.sum)

    test = imputers.little_test(simulate_clusters(np.random.default_rng(0), 0.5))

    assert test.p_value == pytest.approx(test.statistic, rel=1e-5)


def test_verdict_includes_the_categories_that_little_cannot_test():
    table = imputers.read(FAULTS / "missing_by_category.csv")
    test = imputers.little_test(table)

    assert not test.rejected
    assert Verdict.from_tests(test, imputers.differences(table), []).conclusion == Conclusion.REJECTED


def test_lighter_chicks_drop_out():
    table = add_absent_rows(imputers.read(SAMPLES["chickweight"].path))

    (test,), patterns = run_dropout_tests(table), summarize_visits(table, "weight", "Diet")

    assert (test.dropout_count, test.effect < 0, test.p_value < 0.05) == (5, True, True)
    assert (patterns.complete_count, patterns.monotone_count, patterns.intermittent_count) == (45, 5, 0)
    assert [fractions[-1] for fractions in patterns.retention.values()] == pytest.approx([0.8, 1, 1, 0.9])


def test_concentration_distinguishes_clustered_from_scattered_missing_values():
    table = simulate_clusters(np.random.default_rng(0), 0)

    assert [measure_concentration(table, name).is_concentrated for name in "yz"] == [True, False]


def test_timeline_counts_absent_rows_as_missing():
    times = pd.date_range("2024-01-01", periods=24 * 14, freq="h")
    frame = pd.DataFrame({"time": times, "y": np.sin(np.arange(len(times)) / 4)}).drop([30, 31, 32, 100])

    timeline = summarize_timeline(
        add_absent_rows(imputers.as_table(frame).declare("time", structure="time")), "y"
    )

    assert timeline.run_length_counts.tolist() == [1, 0, 1]
    assert np.diff(timeline.run_spans).ravel().tolist() == [3 * 3600, 3600]
    assert timeline.calendar["Weekday"]["Tue"] == 3 / 48


def test_timeline_marks_all_runs_of_a_length_or_none():
    frame = pd.DataFrame({"time": np.arange(3000), "y": np.sin(np.arange(3000) / 9)})
    frame.loc[[*range(1, 2900, 3), 2950, 2951], "y"] = np.nan

    timeline = summarize_timeline(imputers.as_table(frame).declare("time", structure="time"), "y")

    assert (timeline.max_unmarked_length, timeline.run_spans.tolist()) == (1, [[2949.5, 2951.5]])


def test_downsampling_keeps_the_extremes():
    values = np.random.default_rng(0).normal(size=100_001)

    indices = select_extremes(values)

    assert len(indices) <= 2000
    assert {values.argmin(), values.argmax()} <= set(indices)


def test_a_date_with_an_observed_value_is_not_in_a_blind_spot():
    dates = pd.date_range("2023-03-01", periods=100).repeat(10)
    values = np.random.default_rng(0).normal(size=1000)
    values[105:195] = values[501:519] = np.nan

    spots = imputers.blind_spots(imputers.as_table(pd.DataFrame({"date": dates, "y": values}), detect=()))

    assert [(spot.period.first, spot.period.last) for spot in spots] == [("2023-03-12", "2023-03-19")]


@pytest.mark.parametrize(
    ("period", "expected_labels"),
    [
        ("day", ["2023-01-01", "2023-01-02"]),
        ("week", ["2022-12-26", "2023-01-02"]),
        ("month", ["2023-01", "2023-02"]),
        ("year", ["2023"]),
    ],
)
def test_dates_are_grouped_by_calendar_period(period, expected_labels):
    summary = count_missing_by_group(
        imputers.read(FAULTS / "several_rows_per_date.csv"), "visit_date", np.array([3]), period
    )

    assert summary.group_labels[:2] == expected_labels


def test_column_pairs_are_ranked_and_filtered():
    frame = pd.DataFrame(
        np.where(np.random.default_rng(0).random((200, 4)) < 0.3, np.nan, 1.5), columns=list("abcd")
    )
    frame["e"] = frame["b"]
    co_missingness = compute_co_missingness(frame, imputers.missingness(frame))

    assert set(rank_column_pairs(co_missingness).iloc[0, :2]) == {"b", "e"}
    assert len(rank_column_pairs(co_missingness, "A")) == 4
