"""Lesson 7: imputation methods scored by a downstream model's test error."""

from functools import cache

import numpy as np
import pandas as pd

from imputers.engine.fitted import fit
from imputers.formatting import format_list
from imputers.lessons.base import Choice, Lesson, RepeatResults, Repeats, Slider
from imputers.lessons.panels import Estimates, Scene
from imputers.lessons.simulated_data import OutcomeRegression, summarize_repeats
from imputers.recipe import Recipe
from imputers.samples import SAMPLES
from imputers.simulation.amputation import AmputationModel

REPEAT_COUNT, TRAIN_FRACTION = 100, 0.7
PREDICTORS = ["Solar.R", "Wind", "Temp"]
RECIPES = {
    "Overall mean": Recipe(method="mean"),
    "Mean of the month": Recipe(method="mean", by=("Month",)),
    "Prediction from other columns": Recipe(method="regression", iterations=3),
    "Mean and indicators": Recipe(method="indicator"),
}


@cache
def _load_airquality() -> pd.DataFrame:
    days = pd.read_csv(SAMPLES["airquality"].path).dropna().drop(columns="Day")
    return days[[*PREDICTORS, "Month", "Ozone"]].astype(float)


def _compute_test_rmse(train: pd.DataFrame, test: pd.DataFrame, ozone: pd.Series) -> float:
    train, test = (rows.drop(columns="Month").assign(Ozone=ozone) for rows in (train, test))
    return float(np.sqrt(np.mean(OutcomeRegression(train, "Ozone").compute_residuals(test) ** 2)))


def run_repeat(repeat_index: int, *, share: int, cause: str, seed: int) -> RepeatResults:
    """One split's prediction error on the complete data, and then after each recipe."""
    rng = np.random.default_rng([seed, repeat_index])
    days = _load_airquality().sample(frac=1, random_state=rng)
    # Ozone is the target, so it must not leak into the imputation.
    complete_frame, ozone, train_count = (
        days.drop(columns="Ozone"),
        days["Ozone"],
        round(TRAIN_FRACTION * len(days)),
    )
    values = complete_frame.to_numpy()
    for j in range(len(PREDICTORS)):
        values = AmputationModel(j, share / 100, j if cause == "high" else None, strength=3).ampute_values(
            values, rng
        )
    amputed = pd.DataFrame(values, complete_frame.index, complete_frame.columns)
    errors = [_compute_test_rmse(complete_frame.iloc[:train_count], complete_frame.iloc[train_count:], ozone)]
    for recipe in RECIPES.values():
        completed = fit(amputed.iloc[:train_count], recipe).fill(amputed).completed()
        errors.append(_compute_test_rmse(completed.iloc[:train_count], completed.iloc[train_count:], ozone))
    return np.array(errors)


def build_scene(repeat_results: RepeatResults, *, share: int, cause: str, seed: int) -> Scene:
    complete_rmse = repeat_results[:, 0].mean()
    excess_errors = dict(zip(RECIPES, (repeat_results[:, 1:] - repeat_results[:, :1]).T, strict=True))
    intervals = {name: summarize_repeats(draws) for name, draws in excess_errors.items()}
    best, *other_names = sorted(intervals, key=lambda name: intervals[name].estimate)
    tied = [
        f"“{name}”"
        for name in other_names
        if summarize_repeats(excess_errors[name] - excess_errors[best]).low <= 0
    ]
    lead_text = (
        f"The best cannot be told apart from {format_list(tied)}."
        if tied
        else "The lead is more than chance."
    )
    explanation = (
        "Here a missing value itself says that the reading was high, and only indicators pass that on to "
        "the model."
        if cause == "high"
        else "A randomly missing value says nothing, so imputation can only gain by what other columns know."
    )
    panel = Estimates(
        title="Prediction error that missing values add (less is better)",
        x_label="Parts per billion of ozone",
        intervals=intervals,
        reference=0,
        reference_label="Complete data",
        marks_noncoverage=False,
    )
    return Scene(
        [panel],
        f"With complete data, the model is typically off by {complete_rmse:.1f}. **“{best}” does best** "
        f"({intervals[best].estimate:+.1f}) and “{other_names[-1]}” worst "
        f"({intervals[other_names[-1]].estimate:+.1f}). {lead_text} {explanation}",
    )


LESSON = Lesson(
    name="predict",
    title="Imputing for prediction",
    question="Which imputation lets a model predict best afterwards?",
    data_description=(
        "New York's ozone is predicted from sun, wind and temperature, which lose some values. The model "
        "is tested on days that it has not seen."
    ),
    controls=(
        Slider("share", "Readings missing", 10, 50, 5, 30, "%"),
        Choice("cause", "Sensors fail", {"random": "At random", "high": "On high readings"}, "random"),
    ),
    build_scene=build_scene,
    repeats=Repeats(REPEAT_COUNT, run_repeat),
)
