import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import GaplensError
from viz.trial import plot_sensitivity_grid, plot_trajectories, plot_trial_effects

STRUCTURE = {"subject": {"structure": "cluster"}, "visit": {"structure": "time"}}
TRIAL = {"outcome": "score", "arm": "arm", "reference": "placebo"}
LAST_VISIT = imputers.Regression("score ~ C(arm, ref='placebo')", where="visit == 3")


def simulate_trial(subject_count):
    """The drug adds 1 at each of three visits. 30% of subjects lack the last two, completely at random."""
    rng = np.random.default_rng(0)
    subjects, visits = np.repeat(np.arange(subject_count), 3), np.tile([1, 2, 3], subject_count)
    scores = subjects % 2 * visits + rng.normal(size=subject_count)[subjects] + rng.normal(size=len(visits))
    frame = pd.DataFrame(
        {
            "subject": subjects,
            "visit": visits,
            "arm": np.where(subjects % 2, "drug", "placebo"),
            "score": scores,
        }
    )
    return frame[(subjects // 2 % 10 >= 3) | (visits == 1)]


def estimate_effect(frame, **settings):
    result = imputers.impute(frame, "reference_based", m=10, columns=STRUCTURE, **TRIAL | settings)
    return result.analyse(LAST_VISIT).table["estimate"].iloc[1]


@pytest.mark.parametrize(
    ("strategy", "dropout_effect"),
    [("mar", 3), ("jump_to_reference", 0), ("copy_reference", 0.5), ("copy_increments", 1)],
)
def test_dropouts_keep_the_effect_that_the_strategy_implies(strategy, dropout_effect):
    assert estimate_effect(simulate_trial(2000), strategy=strategy) == pytest.approx(
        0.7 * 3 + 0.3 * dropout_effect, abs=0.15
    )


def test_column_gives_each_subjects_strategy():
    frame = simulate_trial(200)

    by_column = estimate_effect(frame.assign(plan="Copy reference"), strategy="mar", strategy_column="plan")

    assert by_column == pytest.approx(estimate_effect(frame, strategy="copy_reference"))


@pytest.mark.parametrize(
    ("edit_frame", "settings", "subject"),
    [
        (lambda frame: frame, {"reference": "control"}, "`reference`"),
        (
            lambda frame: frame.assign(arm=frame["arm"].mask(frame["visit"] == 3, "drug")),
            {},
            "changes within",
        ),
        (lambda frame: frame[frame["subject"] < 10], {}, "Too few subjects"),
    ],
)
def test_unsuitable_trial_is_refused_with_its_cause(edit_frame, settings, subject):
    with pytest.raises(GaplensError, match=subject):
        estimate_effect(edit_frame(simulate_trial(60)), **settings)


def test_grid_moves_the_effect_by_each_arms_dropout_fraction():
    result = imputers.impute(simulate_trial(100), "reference_based", m=3, columns=STRUCTURE, **TRIAL)
    term = result.analyse(LAST_VISIT).table.index[1]

    grid = imputers.sensitivity_grid(result, LAST_VISIT, "score", "arm", term, [-10, 10])

    assert grid.arms == ("drug", "placebo")
    assert np.diff(grid.estimates, axis=1) == pytest.approx(3)
    assert np.diff(grid.estimates, axis=0) == pytest.approx(-3)
    assert len(plot_sensitivity_grid(grid).data) == 3


def test_extreme_cases_give_all_missing_outcomes_to_one_arm():
    frame = pd.DataFrame({"arm": ["a", "b"] * 50, "ill": [1, 0, 0, 1, None] * 20})

    cases = imputers.extreme_cases(
        imputers.impute(frame, m=2), imputers.Regression("ill ~ arm"), "ill", "arm"
    )

    assert [pooled.table["estimate"].iloc[1] for pooled in cases.values()] == pytest.approx([-0.2, 0.2])


def test_antidepressant_trial_agrees_with_rbmi(shared):
    trial = imputers.analyse_trial(
        imputers.read(shared / "structured/antidepressant.csv"), "CHANGE", "THERAPY", "PLACEBO", m=500
    )

    assert trial.effects["estimate"].tolist()[1:] == pytest.approx([-2.830, -2.148, -2.394, -2.479], abs=0.06)
    assert trial.effects["std_error"].tolist()[1:] == pytest.approx([1.123, 1.135, 1.112, 1.112], abs=0.025)
    assert len(plot_trial_effects(trial).data) == 1
    assert len(plot_trajectories(trial).data) == 8
