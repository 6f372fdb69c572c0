"""Series whose seasons follow a calendar: daylight saving, closed hours, and patterns of any shape."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import imputers
from benchmarks.series_kinds import simulate_autoregression, simulate_sales, simulate_stores
from imputers.events.series import SeriesModelled
from imputers.numerics.series.clock import CLOCK_ZONES, convert_to_standard_time, find_clock_zone
from tests.fixtures.structured_tables import simulate_independent_rows


def compute_closest_error(truth, missing_mask):
    completed = imputers.impute(
        truth.assign(y=truth["y"].mask(missing_mask)), "time_series", draw=False
    ).completed()
    return np.sqrt(np.mean((completed["y"] - truth["y"])[missing_mask] ** 2))


@settings(max_examples=20, derandomize=True)
@given(st.sampled_from(CLOCK_ZONES), st.integers(2008, 2030), st.sampled_from([900, 3600]), st.booleans())
def test_local_timestamps_become_evenly_spaced(zone, year, step, is_newest_first):
    instants = pd.date_range(f"{year}-01-01", f"{year}-12-31", freq=f"{step}s", tz="UTC")
    times = instants.tz_convert(zone).tz_localize(None).to_numpy("datetime64[s]").astype(float)
    direction = -1 if is_newest_first else 1
    times, series = times[::direction], np.zeros(len(times), np.intp)

    standard_times = convert_to_standard_time(times, series, find_clock_zone(times, series))

    assert (np.diff(standard_times) == direction * step).all()


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Chicago"])
@pytest.mark.parametrize("is_local", [False, True])
def test_daily_season_follows_daylight_saving_time(zone, is_local):
    rng = np.random.default_rng(0)
    instants = pd.date_range("2024-01-15", "2024-05-15", freq="h", tz="UTC")
    local_times = instants.tz_convert(zone).tz_localize(None)
    y = 10 * np.isin(local_times.hour, [7, 18]) + simulate_autoregression(rng, len(instants), 0.5)
    truth = pd.DataFrame({"time": local_times if is_local else instants, "y": y})
    changes = np.flatnonzero(np.diff(local_times.hour) % 24 != 1)

    assert compute_closest_error(truth, np.isin(truth.index - changes[0], range(1, 60))) < 1.4


def test_closed_hours_take_no_time_step():
    times = pd.date_range("2024-01-01 09:00", periods=1200, freq="bh")
    frame = pd.DataFrame({"time": times, "y": np.random.default_rng(0).standard_normal(1200).cumsum()})
    is_missing = (times.hour == 9) & (times.day % 2 == 0) & (frame.index > 0)

    result = imputers.impute(frame.assign(y=frame["y"].mask(is_missing)), m=10)

    assert next(event.periods for event in result.events if isinstance(event, SeriesModelled)) == (8, 40)
    assert result.imputed_values.var(axis=0, ddof=1).mean() == pytest.approx(0.5, rel=0.25)


def test_season_of_any_shape_is_learnt_from_all_cycles():
    rng = np.random.default_rng(0)
    y = np.resize(3 * rng.standard_normal(48), 4800) + rng.standard_normal(4800)
    truth = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=4800, freq="30min"), "y": y})

    assert compute_closest_error(truth, rng.random(4800) < 0.15) < 1.07


def test_stacked_series_are_imputed_from_their_shared_shocks():
    rng = np.random.default_rng(0)
    truth = simulate_stores(rng)
    is_missing = rng.random(len(truth)) < 0.15

    completed = imputers.impute(truth.assign(y=truth["y"].mask(is_missing))).completed()

    # A series' own past and future leave an error of 0.3 in one draw.
    assert np.log(completed["y"] / truth["y"])[is_missing].std() < 0.12


def test_intermittent_sales_are_detected_as_a_series():
    frame = simulate_sales(np.random.default_rng(0))

    assert imputers.impute(frame.assign(y=frame["y"].mask(frame.index % 6 == 0))).methods == {
        "y": "time_series"
    }


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_dates_without_signal_are_no_series(seed):
    frame, rng = simulate_independent_rows(seed), np.random.default_rng(seed)
    frame = frame.select_dtypes("float").mask(lambda rows: rng.random(rows.shape) < 0.2)
    frame["date"] = rng.permutation(pd.date_range("2020-01-01", periods=len(frame)))

    assert imputers.impute(frame).table.structure.time_column is None


def test_humidity_keeps_its_values_at_the_maximum():
    y = np.minimum(90 + 15 * simulate_autoregression(np.random.default_rng(0), 2000, 0.9), 100)
    truth = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=2000, freq="h"), "y": y})

    draws = imputers.impute(
        truth.assign(y=truth["y"].mask(truth.index % 20 < 4)), m=3, plausible=False
    ).imputed_values

    assert draws.max() == 100
    assert np.mean(draws == 100) == pytest.approx(np.mean(y == 100), abs=0.06)


def test_outage_of_all_stacked_series_keeps_the_spread_of_their_mean():
    truth = simulate_stores(np.random.default_rng(0))
    is_missing = truth["time"].dt.day.between(10, 13)
    result = imputers.impute(truth.assign(y=truth["y"].mask(is_missing)), m=4)

    means = np.log(result.imputed_values).reshape(4, 12, -1).mean(axis=1)

    # The shared shock has an SD of 0.25, a little of which the days around an outage reveal.
    assert means.var(axis=0, ddof=1).mean() ** 0.5 == pytest.approx(0.23, rel=0.25)


def test_series_that_the_training_rows_lack_keeps_its_own_level():
    truth = simulate_stores(np.random.default_rng(0))
    truth["store"] = truth.index // 400
    new_rows = truth[truth["store"] == 11].assign(y=lambda rows: 0.1 * rows["y"])
    is_missing = new_rows.index % 40 < 10
    fitted = imputers.fit(truth[truth["store"] < 11], imputers.Recipe(method="time_series"))

    completed = fitted.fill(new_rows.assign(y=new_rows["y"].mask(is_missing))).completed()

    assert np.log(completed["y"] / new_rows["y"])[is_missing].mean() == pytest.approx(0, abs=0.2)


def test_long_series_keeps_the_seasonal_lags_that_matter():
    rng = np.random.default_rng(0)
    y = lfilter([1], [1, *[0] * 23, -0.9], rng.standard_normal(21_000))
    truth = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=21_000, freq="h"), "y": y})

    assert compute_closest_error(truth, truth.index % 101 == 50) == pytest.approx(1.81**-0.5, rel=0.15)
