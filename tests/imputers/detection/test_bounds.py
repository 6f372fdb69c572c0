"""Percentages and coordinates stay within the limits that their unit or pile-up shows."""

import pandas as pd
import pytest

import imputers
from tests.paths import FAULTS


@pytest.mark.parametrize("method", ["auto", "bayes"])
@pytest.mark.parametrize(
    ("file_name", "ranges"),
    [
        ("capped_percent.csv", {"x1": (-100, 100), "attendance_pct": (0, 100), "share": (0, 100)}),
        ("coordinates.csv", {"latitude": (-90, 90), "longitude": (-180, 180)}),
    ],
)
def test_imputed_values_stay_in_range(file_name, ranges, method):
    imputed = imputers.impute(imputers.read(FAULTS / file_name), method, m=2).long().query("`.imp` > 0")

    for name, (low, high) in ranges.items():
        assert imputed[name].between(low, high).all(), name


def test_draws_do_not_pile_up_at_a_limit_that_no_observed_value_has():
    longitudes = (
        imputers.impute(imputers.read(FAULTS / "coordinates.csv"), m=2)
        .long()
        .query("`.imp` > 0")["longitude"]
    )
    assert (longitudes.abs() < 180).all()


def test_percentage_that_is_observed_above_100_has_no_bounds():
    table = imputers.as_table(pd.DataFrame({"load_pct": [40, 95, 130, None]})).complete_detection()
    assert not table.schema.declared
