import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis import overlays
from imputers.analysis.holdout.masking import MAX_ROWS, create_holdout
from imputers.diagnostics.study_design import find_runs
from imputers.samples import SAMPLES


def create_visit_table(subject_count):
    rng = np.random.default_rng(0)
    subjects, visits = np.divmod(np.arange(5 * subject_count), 5)
    ages = np.where(rng.random(subject_count) < 0.2, np.nan, rng.normal(50, 9, subject_count))
    frame = pd.DataFrame(
        {"id": subjects, "visit": visits, "age": ages[subjects], "y": rng.normal(size=len(visits))}
    )
    frame = frame[visits < rng.choice([2, 3, 5, 5], subject_count)[subjects]].sample(frac=1, random_state=0)
    return imputers.as_table(frame).declare("id", structure="cluster").declare("visit", structure="time")


@pytest.mark.parametrize("subject_count", [100, 3000])
def test_holdout_masks_dropout_tails_and_whole_clusters(subject_count):
    holdout = create_holdout(create_visit_table(subject_count))

    missing = holdout.mask_repeat(0)[0].missing.reshape(-1, 5, 4)
    assert holdout.table.shape[0] == min(5 * subject_count, MAX_ROWS)
    assert (holdout.table.values[:, 1].reshape(-1, 5) == np.arange(5)).all()
    assert set(holdout.columns[holdout.repeat_indices == 0]) == {2, 3}
    assert (missing[:, :, 2] == missing[:, :1, 2]).all()
    assert (missing[:, 1:, 3] >= missing[:, :-1, 3]).all()


def test_holdout_of_a_series_is_contiguous_and_has_the_real_run_length():
    rng = np.random.default_rng(0)
    times = np.arange(20_000)
    frame = pd.DataFrame(
        {"t": times, "y": np.where(times % 200 // 10 == 7, np.nan, rng.normal(size=len(times)))}
    )
    table = imputers.as_table(frame.sample(frac=1, random_state=0)).declare("t", structure="time")

    holdout = create_holdout(table)

    is_masked = np.isin(np.arange(MAX_ROWS), holdout.rows[holdout.repeat_indices == 0])
    assert (np.diff(holdout.table.values[:, 0]) == 1).all()
    assert np.median(find_runs(is_masked, np.zeros(MAX_ROWS, int))[1]) == 10


def test_compare_shows_the_cost_of_ignoring_subjects_when_only_rows_are_absent():
    scores = imputers.compare(imputers.read(SAMPLES["chickweight"].path), ["auto", "random"]).scores

    assert scores.loc["auto", "score"] < 0.5 * scores.loc["random", "score"]


def test_overlays_count_added_rows_as_imputed():
    table = imputers.read(SAMPLES["chickweight"].path)
    results = {"mean": imputers.impute(table, "mean", absent_rows="add")}

    assert overlays.variances(table, results).columns == ("weight",)
    assert overlays.distribution(table, results, "weight").completed["mean"].cell_count == 600
    assert len(overlays.scatter(table, results, "Time", "weight").imputed["mean"]) == 22


def test_fairness_counts_added_rows_as_missing():
    result = imputers.impute(imputers.read(SAMPLES["chickweight"].path), "mean", absent_rows="add")

    assert imputers.fairness(result, "Diet").table["gaps"].tolist() == [20, 0, 0, 2]


@pytest.mark.parametrize(("run_length", "is_checked"), [(30, True), (300, False)])
def test_only_runs_that_the_holdout_cannot_reproduce_are_blind_spots(run_length, is_checked):
    times = np.arange(3000)
    y = np.where(times // run_length % 10 == 4, np.nan, np.random.default_rng(0).normal(size=3000).cumsum())
    table = imputers.as_table(pd.DataFrame({"t": times, "y": y})).declare("t", structure="time")

    holdout = create_holdout(table)

    is_masked = np.isin(times, holdout.rows[holdout.repeat_indices == 0])
    assert (run_length in find_runs(is_masked, np.zeros(3000, int))[1]) == is_checked
    assert (not imputers.blind_spots(table)) == is_checked
