import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.diagnostics.blind_spots import BlindSpot, DateRange, GroupCondition, RowRange

SITE_B = (GroupCondition("site", "B"),)
SUMMER = DateRange("2024-06-01", "2024-07-31")


def make_blind_spot(group, period):
    return BlindSpot("flow", group, period, np.arange(51, 61), missing_count=10, missing_fraction=0.5)


def test_seasonal_sensor_failure_is_a_blind_spot(make_normal_frame):
    frame = make_normal_frame(np.random.default_rng(2), 900, 2, 0.02)
    frame["day"], frame["site"] = pd.date_range("2024-01-01", periods=300).repeat(3), list("ABC") * 300
    is_failed = (frame.site == "B") & frame.day.dt.month.isin([6, 7])
    frame.loc[is_failed, "x0"] = np.nan

    (spot,) = imputers.blind_spots(frame)

    assert (spot.column, spot.group, spot.period, spot.missing_count) == ("x0", SITE_B, SUMMER, 61)
    np.testing.assert_array_equal(spot.row_indices, np.flatnonzero(is_failed))


def test_blind_spots_in_oceanbuoys(shared):
    spots = imputers.blind_spots(pd.read_csv(shared / "data" / "oceanbuoys.csv"))

    assert {spot.column for spot in spots} == {"humidity", "air_temp_c"}


@pytest.mark.parametrize("missing_fraction", [0.1, 0.5, 0.9])
def test_mcar_data_have_no_blind_spot(make_normal_frame, missing_fraction):
    rng = np.random.default_rng(3)
    frame = make_normal_frame(rng, 2000, 6, missing_fraction)
    frame = frame.assign(**{name: rng.integers(6, size=2000) for name in "abc"})

    assert imputers.blind_spots(frame) == []


def test_not_applicable_cells_are_not_a_blind_spot():
    frame = pd.DataFrame({"smokes": [0] * 20 + [1] * 20, "packs": [np.nan] * 22 + [1.0] * 18})
    table = imputers.as_table(frame).declare("packs", not_applicable="smokes == 0")

    assert imputers.blind_spots(imputers.as_table(frame, detect=()))[0].group == (
        GroupCondition("smokes", "0"),
    )
    assert imputers.blind_spots(table) == []


def test_redaction_removes_group_values_dates_and_row_indices():
    redacted = make_blind_spot(SITE_B, SUMMER).redact()

    assert (redacted.group, redacted.period) == ((GroupCondition("site", None),), None)
    assert (len(redacted.row_indices), redacted.missing_count) == (0, 10)


@pytest.mark.parametrize(
    ("group", "period", "expected", "expected_redacted"),
    [
        (SITE_B, None, "where site is B", "in one group by 'site'"),
        (SITE_B, RowRange(51, 60), "in rows 52 to 61 where site is B", "in one group by 'site'"),
        ((), RowRange(51, 60), "in rows 52 to 61", "in some rows"),
        ((), SUMMER, "from 2024-06-01 to 2024-07-31", "from 2024-06-01 to 2024-07-31"),
    ],
)
def test_blind_spot_formatting(group, period, expected, expected_redacted):
    spot = make_blind_spot(group, period)

    assert str(spot) == f"'flow' has no observed value {expected} (10 missing values)."
    assert spot.redact().format_location() == expected_redacted
