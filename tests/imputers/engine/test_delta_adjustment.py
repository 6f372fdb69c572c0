import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import imputers
from imputers.catalog import create_method
from imputers.engine.delta_adjustment import Shifter
from imputers.events.shifts import ShiftLimited
from imputers.samples import SAMPLES
from tests.paths import FAULTS

DRAWING_METHOD_NAMES = [name for name in imputers.methods() if create_method(name).draws]


@pytest.fixture(scope="module")
def correlated_frame():
    """`y` and `z` correlate at 0.9, and are missing in the same rows."""
    rng = np.random.default_rng(0)
    x, shared, *noise = rng.standard_normal((4, 240))
    frame = pd.DataFrame(
        {"x": x, "y": x + 3 * shared + noise[0], "z": x + 3 * shared + noise[1], "arm": ["a", "b"] * 120}
    )
    frame.loc[rng.random(240) < 0.35, ["y", "z"]] = np.nan
    return frame


def get_imputed(result, name):
    return result.imputed_values[:, result.missing_index.get_slice(result.schema.get_index(name))]


def impute_with_and_without(data, method, name, **shift):
    return (imputers.impute(data, method, m=4, shifts=shifts) for shifts in ({}, {name: shift}))


@pytest.mark.parametrize("method_name", DRAWING_METHOD_NAMES)
def test_mean_of_the_imputed_values_moves_by_the_shift(method_name, correlated_frame):
    mar = imputers.impute(correlated_frame, method_name, m=2)
    shifter = Shifter(mar)

    @settings(max_examples=5)
    @given(st.floats(-50, 50))
    def check_amount(amount):
        shifted = shifter.apply_shifts([("y", imputers.Shift(add=amount))])
        assert get_imputed(shifted, "y").mean() - get_imputed(mar, "y").mean() == pytest.approx(
            amount, abs=1e-6
        )

    check_amount()


def test_column_missing_in_the_same_rows_follows_by_its_regression(correlated_frame):
    mar, shifted = impute_with_and_without(correlated_frame, "auto", "y", add=5)

    assert (get_imputed(shifted, "y") - get_imputed(mar, "y")).mean() == pytest.approx(5)
    assert (get_imputed(shifted, "z") - get_imputed(mar, "z")).mean() == pytest.approx(4.5, abs=0.4)


def test_where_shifts_one_arm_only(correlated_frame):
    mar, shifted = impute_with_and_without(correlated_frame, "pmm", "y", add=2.5, where="arm == 'b'")

    changes = (shifted.completed()["y"] - mar.completed()["y"])[correlated_frame["y"].isna()]

    assert changes.groupby(correlated_frame["arm"]).mean().tolist() == pytest.approx([0, 2.5])


def test_derived_column_follows(correlated_frame):
    frame = correlated_frame.assign(total=correlated_frame["x"] + correlated_frame["y"])

    completed = imputers.impute(
        frame, columns={"total": {"derived": "x + y"}}, shifts={"y": {"add": 5}}
    ).completed()

    assert completed["total"].to_numpy() == pytest.approx((completed["x"] + completed["y"]).to_numpy())


def test_rating_scale_moves_by_a_fraction_and_keeps_its_values():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"x": pd.Series(rng.normal(size=1000)), "item": pd.Series(rng.integers(1, 6, 1000))[::2]}
    )

    mar, shifted = (
        get_imputed(result, "item") for result in impute_with_and_without(frame, "auto", "item", add=0.4)
    )

    assert shifted.mean() - mar.mean() == pytest.approx(0.4, abs=0.03)
    assert set(shifted.ravel()) <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize("method_name", ["pmm", "cart"])
def test_binary_number_gets_four_times_the_odds(method_name):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(
        {"x": pd.Series(rng.normal(size=3000)), "ill": pd.Series(rng.random(3000) < 0.3, dtype=float)[::2]}
    )

    mar, shifted = (
        get_imputed(result, "ill")
        for result in impute_with_and_without(frame, method_name, "ill", add=np.log(4), level="1")
    )

    assert set(shifted.ravel()) == {0, 1}
    assert shifted.mean() / (1 - shifted.mean()) / (mar.mean() / (1 - mar.mean())) == pytest.approx(
        4, rel=0.15
    )


def test_unreachable_shift_stays_in_bounds_and_reports_what_was_realised():
    table = imputers.read(SAMPLES["airquality"].path)
    mar, shifted = impute_with_and_without(table, "pmm", "Ozone", add=-60)
    realised = get_imputed(shifted, "Ozone").mean() - get_imputed(mar, "Ozone").mean()

    (event,) = [event for event in shifted.events if isinstance(event, ShiftLimited)]
    outcome = imputers.sensitivity(mar, imputers.Descriptives("Ozone"), "Ozone", [-60])

    assert get_imputed(shifted, "Ozone").min() > 0
    assert [event.realised, outcome.amounts[0]] == pytest.approx([realised] * 2)
    assert outcome.curve("Ozone").against is None


def test_default_amounts_are_realised_and_keep_a_logarithm_defined():
    table = imputers.read(SAMPLES["pima"].path, missing={"insulin": [0], "glucose": [0]})

    outcome = imputers.sensitivity(
        imputers.impute(table, "pmm", m=3), imputers.Regression("glucose ~ log(insulin)"), "insulin"
    )

    assert len(outcome.amounts) == 7
    assert outcome.imputed_means - outcome.imputed_means[3] == pytest.approx(outcome.amounts, abs=0.2)


def test_compatible_imputations_move_by_the_stated_amount():
    result = imputers.impute(imputers.read(FAULTS / "half_missing_predictor.csv"), m=3)

    outcome = imputers.sensitivity(
        result, imputers.Regression("ill ~ bmi * arm + smoker", "binomial"), "bmi", [-2.27]
    )

    assert np.diff(outcome.imputed_means) == pytest.approx(2.27, abs=0.02)


def test_shift_does_not_feed_back_through_other_columns(shared):
    mar, shifted = impute_with_and_without(imputers.read(shared / "data/boys.csv"), "auto", "hgt", add=5)

    assert np.nanmean(get_imputed(shifted, "hgt") - get_imputed(mar, "hgt")) == pytest.approx(5, abs=0.25)
