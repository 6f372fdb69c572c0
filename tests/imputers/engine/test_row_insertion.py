"""Absent rows: which are found, and how they appear in a result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import imputers
from imputers.data.absent_rows import find_absent_rows
from imputers.data.design_summary import count_dropouts
from imputers.samples import SAMPLES
from tests.fixtures.structured_tables import simulate_series, simulate_visits

DESIGN = {"g": {"structure": "cluster"}, "v": {"structure": "time"}}


def find_absent_dates(times):
    table = imputers.as_table(simulate_series(0, times)).declare("d", structure="time")
    return pd.to_datetime(find_absent_rows(table).times, unit="s").tolist()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 99), min_size=1, max_size=12), st.booleans())
def test_added_rows_restore_the_schedule_and_keep_observed_cells(dropped_rows, is_reversed):
    complete = simulate_visits(0, subject_count=20)
    frame = complete.drop([row for row in dropped_rows if row % 5]).iloc[:: -1 if is_reversed else 1]

    completed = imputers.impute(frame, "bayes", m=2, columns=DESIGN).completed(flags=True)

    expected = complete.iloc[:: -1 if is_reversed else 1]
    assert completed[["g", "v", "a"]].to_numpy().tolist() == expected[["g", "v", "a"]].to_numpy().tolist()
    assert completed.index.is_unique
    assert completed["y"].notna().all()
    is_added = completed.get("row_was_added", pd.Series(0, completed.index)) == 1
    pd.testing.assert_frame_equal(completed.loc[~is_added, frame.columns], frame, check_index_type=False)


@pytest.mark.parametrize(
    ("settings", "row_count"),
    [({}, 578), ({"m": 2}, 600), ({"m": 2, "absent_rows": "ignore"}, 578), ({"absent_rows": "add"}, 600)],
)
def test_rows_are_added_by_default_only_for_multiple_imputation(settings, row_count):
    table = imputers.read(SAMPLES["chickweight"].path)
    assert len(imputers.impute(table, "pmm", **settings).completed()) == row_count
    assert count_dropouts(table) == 5


def test_original_data_of_the_long_form_have_the_design_but_no_measurement():
    long = imputers.impute(simulate_visits(0).drop([4]), "pmm", m=2, columns=DESIGN).long()
    assert long.loc[4, ["g", "v", "a"]].tolist() == [101, 4, "drug"]
    assert long.loc[long[".id"] == 5, "y"].isna().tolist() == [True, False, False]


def test_irregular_visits_are_never_invented():
    frame = simulate_visits(0).drop([3, 4, 9])
    frame["v"] += 0.9 * np.random.default_rng(0).random(len(frame))
    assert imputers.impute(frame, "pmm", m=2).added_rows is None


def test_visits_outside_an_arms_schedule_are_not_absent():
    frame = simulate_visits(0).query("a == 'drug' or v != 2").drop([1])
    assert find_absent_rows(imputers.as_table(frame)).times.tolist() == [1]


def test_visits_after_death_are_neither_added_nor_imputed():
    frame = simulate_visits(0)
    frame["died"] = frame["g"].isin([101, 102]).astype(int)
    frame["until"] = np.where(frame["g"] <= 103, 2.5, 4.0)
    frame.loc[[8, 9], "y"] = np.nan
    columns = DESIGN | {"until": {"structure": "duration"}, "died": {"structure": "event"}}

    result = imputers.impute(frame.drop([3, 4, 13, 14]), "pmm", m=2, columns=columns)

    assert result.completed().query("g <= 103").groupby("g")["y"].agg(
        ["size", "count"]
    ).to_numpy().tolist() == [[3, 3], [5, 3], [5, 5]]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=200, freq="10min"),
        pd.bdate_range("2024-01-01", periods=60),
        pd.date_range("2024-01-01 09:00", periods=400, freq="bh"),
        pd.date_range("2020-01-01", periods=48, freq="MS"),
        pd.date_range("2020-01-31", periods=48, freq="ME"),
        pd.date_range("2000-01-01", periods=48, freq="QS"),
    ],
    ids=lambda times: times.freqstr,
)
def test_only_skipped_steps_of_a_calendar_are_absent(times):
    assert find_absent_dates(times.delete([7, 8, 30])[::-1]) == times[[7, 8, 30]].tolist()


def test_market_holidays_are_not_absent():
    holidays = ["01-02", "01-16", "02-20", "04-07", "05-29", "06-19", "07-04", "09-04", "11-23", "12-25"]
    days = pd.bdate_range("2022-12-28", "2023-12-29").difference(
        pd.to_datetime([f"2023-{day}" for day in holidays])
    )
    lost_days = pd.to_datetime(["2023-03-15", "2023-08-07"])

    assert find_absent_dates(days.difference(lost_days)) == lost_days.tolist()


def test_date_that_is_closed_every_year_is_not_absent():
    days = pd.date_range("2020-01-01", "2022-12-31")
    days = days[(days.month != 10) | (days.day != 3)]

    assert find_absent_dates(days.delete(50)) == [days[50]]


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "America/Denver"])
def test_hour_that_daylight_saving_skips_is_not_absent(zone):
    times = pd.date_range("2024-03-01", "2024-04-10", freq="30min", tz=zone).tz_localize(None)

    assert find_absent_dates(times.delete(100)) == [times[100]]


def test_irregular_series_has_no_absent_rows():
    days = np.random.default_rng(0).integers(1, 6, 100).cumsum()
    assert find_absent_dates(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")) == []


@pytest.mark.parametrize("has_named_visits", [False, True])
def test_later_table_gets_its_absent_rows_only_on_request(has_named_visits):
    frame = pd.read_csv(SAMPLES["chickweight"].path).astype({"Chick": str})
    frame["Chick"] = "chick " + frame["Chick"]
    if has_named_visits:
        frame["Time"] = frame["Time"].map("day {:02}".format)
    columns = {"Chick": {"structure": "cluster"}, "Time": {"structure": "time"}}
    is_later = frame["Chick"].str.endswith(("4", "6", "8"))
    training_table = imputers.read(frame[~is_later].to_csv(index=False).encode(), columns=columns)
    fitted = imputers.fit(training_table, imputers.Recipe(absent_rows="add"))
    later = frame[is_later].assign(note="seen").reset_index(drop=True)

    result = fitted.fill(imputers.read(later.to_csv(index=False).encode()), add_rows=True)

    completed = result.completed()
    assert completed.groupby("Chick", observed=True)["Time"].nunique().tolist() == [12] * 15
    assert (completed.groupby("Chick", observed=True)["Diet"].nunique() == 1).all()
    assert completed["weight"].notna().all()
    assert completed["note"].isna().tolist() == result.added_rows.tolist()
    assert completed["weight"][~result.added_rows].tolist() == later["weight"].tolist()
    assert len(fitted.fill(later).completed()) == len(later)
