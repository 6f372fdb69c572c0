"""Declared and plausible bounds on imputed values."""

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.events import Topic
from imputers.events.engine import ImplausibleDrawsKept, ValuesClipped
from imputers.method import Reshaper

IMPUTATION_METHOD_NAMES = [
    name for name, method in imputers.methods().items() if not issubclass(method, Reshaper)
]


def test_negative_values_are_clipped_and_counted(cases):
    table = imputers.read(cases / "never_negative.csv", detect=())

    unclipped = imputers.impute(table, "regression", plausible=False).completed()["dust_mg"]
    result = imputers.impute(table, "regression")

    np.testing.assert_allclose(unclipped[[34, 36, 38, 39]], [-2.56, -4.37, -6.19, -7.10], atol=0.01)
    assert result.completed()["dust_mg"].min() == 0
    assert result.get_events(Topic.ADJUSTED) == [
        ValuesClipped(bound=0, is_lower_bound=True, imputation_count=1, column="dust_mg", count=4)
    ]


@pytest.mark.parametrize("method", IMPUTATION_METHOD_NAMES)
def test_declared_bounds_apply_to_every_method(method, cases):
    table = imputers.read(cases / "never_negative.csv").declare("dust_mg", bounds=(1, 12))
    imputed_values = imputers.impute(table, method, m=2, plausible=False).imputed_values
    assert 1 <= np.nanmin(imputed_values) <= np.nanmax(imputed_values) <= 12


@pytest.mark.parametrize(
    "method", [name for name in IMPUTATION_METHOD_NAMES if name not in ("mean", "median")]
)
def test_integers_rating_scales_and_codes_stay_valid(method, cases):
    table = imputers.read(cases / "whole_number_codes.csv")

    imputed = imputers.impute(table, method).completed()
    imputed_as_category = imputers.impute(table.declare("depot_code", kind="category"), method).completed()

    assert set(imputed["agree_1_to_5"].dropna()) <= {1, 2, 3, 4, 5}
    assert (imputed["rooms"].dropna() % 1 == 0).all()
    assert set(imputed_as_category["depot_code"].dropna().astype(int)) == {10, 20, 70}


def test_auto_imputes_only_observed_codes(cases):
    imputed = imputers.impute(imputers.read(cases / "whole_number_codes.csv"), m=10).long()
    assert set(imputed["depot_code"].dropna()) == {10, 20, 70}


def test_normal_draws_for_pooling_are_counted_but_not_clipped(cases):
    result = imputers.impute(imputers.read(cases / "never_negative.csv", detect=()), "bayes", m=10)

    negative_count = int((result.imputed_values < 0).sum())
    assert negative_count > 0
    assert result.get_events(Topic.CAUTION) == [
        ImplausibleDrawsKept(10, column="dust_mg", count=negative_count)
    ]


def test_rare_binary_value_is_drawn_at_its_observed_rate():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "flag": np.where(rng.random(4000) < 0.1, 5.0, 2.5)})
    frame.loc[::2, "flag"] = np.nan

    imputed_values = imputers.impute(frame, "bayes", m=20).imputed_values

    assert set(imputed_values.ravel()) == {2.5, 5.0}
    assert (imputed_values == 5).mean() == pytest.approx((frame["flag"].dropna() == 5).mean(), abs=0.008)
