import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imputers
from imputers.analysis.holdout.masking import MAX_ROWS, ROW_BLOCK_COUNT, create_holdout


def create_normal_frame(row_count, columns="abcd", seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(row_count, len(columns))), columns=list(columns)), rng


def get_holdout_mask(holdout, repeat_index=0):
    masked_table, _ = holdout.mask_repeat(repeat_index)
    return np.isnan(masked_table.values) & ~np.isnan(holdout.table.values)


@pytest.mark.parametrize("transform", [lambda a: a, lambda a: a**2 - 1], ids=["linear", "quadratic"])
def test_holdout_rows_have_the_covariates_of_the_missing_rows(transform):
    frame, rng = create_normal_frame(4000)
    driver = transform(frame["a"].to_numpy())
    missing_mask = rng.random(4000) < 1 / (1 + np.exp(1.5 - np.clip(driver, -3, 3)))
    frame.loc[missing_mask, "b"] = np.nan
    mean_difference = driver[missing_mask].mean() - driver[~missing_mask].mean()

    rows = create_holdout(imputers.as_table(frame)).rows

    assert driver[rows].mean() == pytest.approx(driver[missing_mask].mean(), abs=0.25 * mean_difference)


def test_columns_that_are_missing_together_are_masked_together():
    frame, rng = create_normal_frame(2000)
    frame.loc[rng.random(2000) < 0.2, ["a", "b"]] = np.nan
    frame.loc[rng.random(2000) < 0.2, "c"] = np.nan

    mask = get_holdout_mask(create_holdout(imputers.as_table(frame)))

    assert (mask[:, 0] == mask[:, 1]).all()
    assert mask[mask[:, 0], 2].mean() < 0.2
    assert not mask[:, 3].any()


def test_collinear_column_that_is_also_missing_does_not_improve_the_score():
    frame, rng = create_normal_frame(1500, "abc")
    frame["b"] = frame["a"] + 0.01 * frame["b"]
    frame.loc[rng.random(1500) < 0.25, ["a", "b"]] = np.nan

    assert imputers.compare(frame, ["regression"], "closest").scores.loc["regression", "score"] > 0.9


def test_runs_of_missing_values_are_masked_as_runs():
    frame, _ = create_normal_frame(3000)
    frame.loc[np.arange(3000) % 100 < 10, "a"] = np.nan

    mask = get_holdout_mask(create_holdout(imputers.as_table(frame)))[:, 0]

    assert mask[1:][mask[:-1]].mean() > 0.8


def test_strata_are_masked_in_equal_proportions():
    frame, rng = create_normal_frame(4000)
    strata = (frame["a"] > 0).to_numpy().astype(np.intp)
    frame.loc[rng.random(4000) < 0.02 + 0.3 * strata, "b"] = np.nan

    mask = get_holdout_mask(create_holdout(imputers.as_table(frame), strata=strata))[:, 1]

    proportions = np.bincount(strata, mask) / np.bincount(strata, frame["b"].notna())
    assert proportions[0] == pytest.approx(proportions[1], rel=0.3)


@pytest.mark.parametrize("preserve_row_order", [False, True])
def test_long_table_is_sampled_even_if_the_sample_has_no_missing_value(preserve_row_order):
    frame, _ = create_normal_frame(50_000)
    frame.loc[31_415, "c"] = np.nan

    holdout = create_holdout(imputers.as_table(frame), preserve_row_order=preserve_row_order)

    block_count = 1 + np.count_nonzero(np.diff(holdout.source_rows) > 1)
    assert set(holdout.columns) == {2}
    assert len(holdout.source_rows) == MAX_ROWS
    assert (block_count == ROW_BLOCK_COUNT) == preserve_row_order
    assert "4,000 of the 50,000 rows" in " ".join(holdout.notes)


@given(st.integers(12, 80), st.floats(0.05, 0.5), st.integers(0, 99))
def test_at_most_half_of_the_observed_cells_are_masked(row_count, missing_fraction, seed):
    frame, rng = create_normal_frame(row_count, seed=seed)
    frame = frame.mask((rng.random(frame.shape) < missing_fraction) & (np.arange(row_count) > 5)[:, None])
    frame.iloc[-1, 0] = np.nan

    holdout = create_holdout(imputers.as_table(frame), seed)

    assert not np.isnan(holdout.true_values).any()
    for repeat_index in np.unique(holdout.repeat_indices):
        assert (2 * get_holdout_mask(holdout, repeat_index).sum(axis=0) <= frame.count()).all()
