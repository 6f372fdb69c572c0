import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import imputers
from imputers.events.series import NoEarlierValue, SeriesModelled
from tests.paths import FAULTS

TIME_STRUCTURE = {"time": {"structure": "time"}}


def simulate_autoregression(rng, length, slope=0.9):
    return lfilter([1], [1, -slope], rng.standard_normal(length))


def build_frame(frequency="h", **columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=length, freq=frequency), **columns})


def mask_runs(frame, column, run_length, spacing):
    missing_mask = (np.arange(len(frame)) + spacing // 2) % spacing < run_length
    return frame.assign(**{column: frame[column].mask(missing_mask)}), missing_mask


def impute_series(frame, **settings):
    return imputers.impute(frame, "time_series", columns=TIME_STRUCTURE, **settings)


def stack_draws(result, column):
    return np.array([result.completed(index)[column].to_numpy() for index in range(result.m)])


def compute_rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_isolated_cells_follow_the_exact_conditional_distribution():
    truth = build_frame(y=simulate_autoregression(np.random.default_rng(0), 3000))
    frame, missing_mask = mask_runs(truth, "y", 1, 10)
    expected_means = (0.9 / 1.81 * (truth["y"].shift(1) + truth["y"].shift(-1)))[missing_mask].to_numpy()

    means = impute_series(frame, draw=False).completed()["y"][missing_mask]
    draws = stack_draws(impute_series(frame, m=10), "y")[:, missing_mask]

    assert compute_rmse(means - expected_means) < 0.12
    assert np.var(draws - expected_means) == pytest.approx(1 / 1.81, rel=0.1)


def test_drawn_paths_cover_the_truth_and_are_as_rough_as_the_series():
    rng = np.random.default_rng(1)
    truth = build_frame(y=simulate_autoregression(rng, 4000) + 3 * np.sin(np.arange(4000) * np.pi / 12))
    frame, missing_mask = mask_runs(truth, "y", 20, 83)

    draws = stack_draws(impute_series(frame, m=19), "y")

    is_covered = (draws.min(axis=0) <= truth["y"]) & (truth["y"] <= draws.max(axis=0))
    assert is_covered[missing_mask].mean() == pytest.approx(0.9, abs=0.05)
    for step_mask in (missing_mask[1:] & missing_mask[:-1], missing_mask[1:] != missing_mask[:-1]):
        assert np.diff(draws)[:, step_mask].std() == pytest.approx(np.diff(truth["y"]).std(), rel=0.12)


@pytest.mark.parametrize(("amplitude", "expected_periods"), [(0, ()), (2, (17.0,))])
def test_period_is_found_from_the_data(amplitude, expected_periods):
    y = simulate_autoregression(np.random.default_rng(2), 600, 0.6) + amplitude * np.sin(
        np.arange(600) * 2 * np.pi / 17
    )
    frame, _ = mask_runs(pd.DataFrame({"time": np.arange(600), "y": y}), "y", 3, 40)

    def get_periods(**settings):
        return next(
            e.periods for e in impute_series(frame, **settings).events if isinstance(e, SeriesModelled)
        )

    assert get_periods() == expected_periods
    assert get_periods(period=5) == (5,)


def test_row_order_of_the_file_does_not_matter():
    frame, _ = mask_runs(build_frame(y=simulate_autoregression(np.random.default_rng(3), 200)), "y", 4, 30)
    shuffled = frame.sample(frac=1, random_state=0)

    completed = impute_series(shuffled).completed()

    assert completed.index.equals(shuffled.index)
    pd.testing.assert_frame_equal(completed.sort_index(), impute_series(frame).completed())


def test_stacked_series_keep_their_own_levels():
    rng = np.random.default_rng(4)
    parts = [
        build_frame(y=level + simulate_autoregression(rng, 80, 0.5)).assign(site=site)
        for site, level in (("a", 0), ("b", 500))
    ]
    truth = pd.concat(parts, ignore_index=True)
    frame = truth.assign(y=truth["y"].mask((truth.index >= 75) & (truth.index < 85)))

    result = imputers.impute(
        frame, "time_series", columns=TIME_STRUCTURE | {"site": {"structure": "cluster"}}
    )

    assert (result.completed()["y"] - truth["y"]).abs().max() < 6


def test_categorical_paths_keep_the_switching_rate():
    rng = np.random.default_rng(5)
    codes = np.cumsum((rng.random(3000) < 0.05) * rng.integers(1, 3, 3000)) % 3
    truth = build_frame(state=pd.Categorical.from_codes(codes, ["off", "idle", "on"]))
    frame, missing_mask = mask_runs(truth, "state", 8, 40)

    draws = stack_draws(impute_series(frame, m=5), "state")

    assert (draws == truth["state"].to_numpy())[:, missing_mask].mean() > 0.75
    assert (draws[:, 1:] != draws[:, :-1])[:, missing_mask[1:]].mean() == pytest.approx(0.05, abs=0.025)


def test_intermittent_series_keeps_its_zeros_and_stays_non_negative():
    rain = np.maximum(simulate_autoregression(np.random.default_rng(6), 2000, 0.8) - 1, 0) ** 2
    frame, missing_mask = mask_runs(build_frame(rain=rain), "rain", 5, 20)

    draws = stack_draws(impute_series(frame, m=5, plausible=False), "rain")[:, missing_mask]

    assert draws.min() == 0
    assert (draws == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.06)
    assert draws.mean() == pytest.approx(rain.mean(), rel=0.35)


def test_angles_take_the_short_way_round():
    truth = build_frame(direction=(8 * simulate_autoregression(np.random.default_rng(7), 400)) % 360)
    frame, _ = mask_runs(truth, "direction", 2, 15)

    errors = impute_series(frame, draw=False).completed()["direction"] - truth["direction"]

    assert np.abs((errors + 180) % 360 - 180).max() < 30


@pytest.mark.parametrize("draw", [False, True])
def test_past_only_ignores_later_rows(draw):
    rng = np.random.default_rng(8)
    frame, _ = mask_runs(
        build_frame(y=simulate_autoregression(rng, 300), x=simulate_autoregression(rng, 300)), "y", 5, 25
    )
    frame.loc[0, "y"] = np.nan
    changed = frame.copy()
    changed.loc[190:, ["y", "x"]] *= -3

    original, altered = (
        impute_series(data, past_only=True, draw=draw, detect=()) for data in (frame, changed)
    )

    pd.testing.assert_frame_equal(original.completed()[:190], altered.completed()[:190])
    assert original.completed()["y"].isna().tolist() == [True] + [False] * 299
    assert NoEarlierValue(column="y") in [event.with_count(None) for event in original.events]


def test_new_rows_continue_the_training_series():
    truth = build_frame(y=np.cumsum(np.random.default_rng(9).standard_normal(500)))
    recipe = imputers.Recipe().replace(
        method="time_series", params={"past_only": True, "draw": False}, columns=TIME_STRUCTURE
    )
    fitted = pickle.loads(pickle.dumps(imputers.fit(truth[:400], recipe)))
    new_rows = truth[400:].assign(y=truth["y"].mask(truth.index == 400))

    imputed = fitted.fill(new_rows).completed()["y"].iloc[0]

    assert imputed == pytest.approx(truth["y"][399], abs=0.8)
    assert fitted.fill(new_rows.assign(y=-new_rows["y"])).completed()["y"].iloc[0] == pytest.approx(imputed)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.none() | st.integers(0, 10**6), st.none() | st.floats(-1e3, 1e3)), max_size=40),
    st.booleans(),
)
def test_any_times_give_finite_values(rows, draw):
    frame = pd.DataFrame([(0, 1.5), (1, 2.5), (2, None), *rows], columns=["time", "y"], dtype=float)

    assert np.isfinite(impute_series(frame, draw=draw, detect=()).completed()["y"]).all()


@pytest.mark.parametrize(("method", "max_ratio"), [("blend", 0.8), ("auto", 1.15)])
def test_real_series_beat_the_best_peer_with_nothing_declared(method, max_ratio, shared):
    ratios = []
    for case, peer_errors in json.loads((shared / "series/peers.json").read_text()).items():
        if case.startswith(("air_passengers", "weather")):
            path = shared / f"series/{case}.csv"
            truth = pd.read_csv(shared / f"series/{case.split('.')[0]}.truth.csv").iloc[:, 1:]
            completed = imputers.impute(imputers.read(path), method).completed()[truth.columns]
            errors = (completed - truth).where(pd.read_csv(path)[truth.columns].isna())
            ratios.append((np.sqrt((errors**2).mean()) / truth.std()).mean() / min(peer_errors.values()))

    assert np.exp(np.log(ratios).mean()) < max_ratio


def impute_fault_file(name, method, column):
    table = imputers.read(FAULTS / f"{name}.csv")
    return imputers.impute(table, method).completed()[table.frame[column].isna()]


def test_carry_follows_time_and_not_file_order():
    assert impute_fault_file("newest_first", "carry", "price")["price"].tolist() == [108, 103]


def test_interpolation_uses_the_distance_in_time():
    assert impute_fault_file("irregular_dates", "interpolate", "odometer")["odometer"].tolist() == [
        1050,
        1270,
    ]


def test_carry_stays_within_a_series():
    observed = pd.read_csv(FAULTS / "stacked_series.csv").groupby("station")["level"]
    imputed = impute_fault_file("stacked_series", "carry", "level")

    for station, level in zip(imputed["station"], imputed["level"], strict=True):
        assert np.isnan(level) or level in observed.get_group(station).tolist()


def test_interpolated_angles_stay_near_north():
    directions = impute_fault_file("wind_direction", "interpolate", "wind_direction_deg")[
        "wind_direction_deg"
    ]

    assert len(directions) and (np.minimum(directions, 360 - directions) < 30).all()
