"""Lesson 9: outliers are set to missing, and imputed values are shifted until the conclusion tips."""

from functools import lru_cache

import numpy as np
import pandas as pd

from imputers.data.dataframe import as_table
from imputers.engine.api import impute
from imputers.lessons.base import Choice, Lesson, Slider
from imputers.lessons.panels import Curve, Scatter, Scene
from imputers.lessons.simulated_data import pool_mean
from imputers.recipe import Shift
from imputers.result import Imputation
from imputers.simulation.amputation import ampute
from imputers.simulation.estimands import Interval

BEFORE, CHANGE = "Pressure before", "Change in pressure"
ROW_COUNT, ENTRY_ERROR_COUNT, IMPUTATION_COUNT, VALID_RANGE = 150, 3, 10, (-60.0, 60.0)
SHIFT = Slider("shift", "Missing patients did worse than predicted by", 0, 20, 1, 0, " mmHg")


@lru_cache(maxsize=8)
def _simulate_trial(seed: int) -> pd.DataFrame:
    """A drug lowers pressure by 5. Some drop out, and for a few the new pressure is typed as the change."""
    rng = np.random.default_rng(seed)
    before, noise = rng.standard_normal((2, ROW_COUNT))
    complete_frame = pd.DataFrame({BEFORE: 150 + 10 * before, CHANGE: -5 - 3 * before + 9 * noise})
    trial = ampute(complete_frame, CHANGE, share=0.3, mechanism="MAR", strength=1, seed=seed)
    entry_error_rows = rng.choice(trial.dropna().index, ENTRY_ERROR_COUNT, replace=False)
    trial.loc[entry_error_rows, CHANGE] += trial.loc[entry_error_rows, BEFORE]
    return trial


@lru_cache(maxsize=8)
def _impute_with_shifts(outliers: str, seed: int) -> list[tuple[Imputation, Interval]]:
    table = as_table(_simulate_trial(seed)).declare(
        CHANGE, valid=VALID_RANGE if outliers == "gaps" else (None, None)
    )
    results = [
        impute(table, "bayes", m=IMPUTATION_COUNT, seed=seed, shifts={CHANGE: Shift(add=delta)})
        for delta in SHIFT.values
    ]
    return [(result, pool_mean(result, CHANGE)) for result in results]


def build_scene(*, outliers: str, shift: int, seed: int) -> Scene:
    runs, selected_index = _impute_with_shifts(outliers, seed), SHIFT.values.index(shift)
    (result, selected), (estimate, low, high) = (
        runs[selected_index],
        np.array([interval for _, interval in runs]).T,
    )
    x, y = result.table.values.T
    scatter = Scatter(
        title=f"{ROW_COUNT} patients, {result.imputed_count} of them imputed",
        x_label=BEFORE,
        y_label=CHANGE,
        x=x,
        y=y,
        highlight_mask=np.isnan(y),
        imputed_values={"bayes": result.imputed_values[0]},
        y_range=(-45, 45) if outliers == "gaps" else None,
    )
    curve = Curve(
        title="Mean change, with 95% interval",
        x_label="Shift of the imputed values",
        x=np.array(SHIFT.values, float),
        y=estimate,
        band=(low, high),
        selected_index=selected_index,
        zero_label="No change",
    )
    verdict = (
        "a clear fall" if selected.high < 0 else "a clear rise" if selected.low > 0 else "no clear change"
    )
    conclusion = (
        f"The mean change is **{selected.estimate:+.1f}** ({selected.low:+.1f} to {selected.high:+.1f}): "
        f"**{verdict}**."
    )
    if outliers == "kept":
        conclusion += (
            f" But {ENTRY_ERROR_COUNT} changes of over {VALID_RANGE[1]:.0f} are typing errors. They drag "
            "the mean up and widen every imputation: set them to missing."
        )
    elif high[0] >= 0:
        conclusion += " Even if the missing are like the others (MAR), this sample shows no clear fall."
    elif high[-1] < 0:
        conclusion += (
            f" The fall stands even if the missing did {SHIFT.high} worse than similar patients who stayed."
        )
    else:
        conclusion += (
            f" The fall is no longer clear once the missing did **{SHIFT.values[np.argmax(high >= 0)]} "
            "worse** than similar patients who stayed. The data cannot say whether they did; a doctor must "
            "judge."
        )
    return Scene([scatter, curve], conclusion)


LESSON = Lesson(
    name="tipping",
    title="Outliers and tipping points",
    question="How wrong must we be to change the conclusion?",
    data_description=(
        "Does a drug lower blood pressure? 30% dropped out. Unless shifted, they are imputed like similar "
        "patients who stayed (MAR)."
    ),
    controls=(
        Choice("outliers", "Impossible values", {"kept": "Left in", "gaps": "Set to missing"}, "kept"),
        SHIFT,
    ),
    build_scene=build_scene,
)
