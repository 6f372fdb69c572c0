"""Lesson 3: zeros that encode missing values, and the distribution that each simple method gives a column."""

from functools import cache

import numpy as np
import pandas as pd

from imputers.engine.api import impute
from imputers.lessons.base import Choice, Lesson
from imputers.lessons.panels import Scatter, Scene
from imputers.lessons.simulated_data import build_histogram
from imputers.profiling.disguised_missing import accept_suspects, find_suspects
from imputers.samples import SAMPLES

SKIN_FOLD, BMI = "Skin fold (mm)", "Body mass index"
METHOD_LABELS = {
    "zeros": "As written",
    "mean": "Mean",
    "regression": "Regression",
    "stochastic": "Regression + noise",
}
SHAPE_DESCRIPTIONS = {
    "mean": "**A spike.** Every missing cell gets the same value, whatever the woman's build.",
    "regression": (
        "**A line.** Every missing cell gets the value expected for her build, as if nobody differed from it."
    ),
    "stochastic": (
        "**A cloud.** Noise as large as the real scatter is added to the line (stochastic regression)."
    ),
}


@cache
def _load_pima() -> pd.DataFrame:
    """The women whose body mass is known, with the suspect zeros set to missing."""
    raw_frame = pd.read_csv(SAMPLES["pima"].path)
    frame = accept_suspects(raw_frame, find_suspects(raw_frame)).frame[["mass", "triceps"]]
    return frame.dropna(subset="mass").set_axis([BMI, SKIN_FOLD], axis=1).astype(float)


def build_scene(*, fill: str, seed: int) -> Scene:
    frame, keeps_zeros = _load_pima(), fill == "zeros"
    missing_mask, x = frame[SKIN_FOLD].isna().to_numpy(), frame[BMI].to_numpy()
    displayed = frame.fillna(0) if keeps_zeros else impute(frame, fill, seed=seed).completed()
    y = displayed[SKIN_FOLD].to_numpy()
    (sd, correlation), (observed_sd, observed_correlation) = (
        (rows[SKIN_FOLD].std(), rows[SKIN_FOLD].corr(rows[BMI])) for rows in (displayed, frame)
    )
    scatter = Scatter(
        title=f"Correlation {correlation:.2f}",
        subtitle=f"{observed_correlation:.2f} in those measured",
        x_label=BMI,
        y_label=SKIN_FOLD,
        x=x,
        y=y if keeps_zeros else frame[SKIN_FOLD].to_numpy(),
        highlight_mask=missing_mask,
        highlight_label="Written as 0",
        imputed_values={} if keeps_zeros else {fill: y[missing_mask]},
        y_range=(-4, 102),
    )
    histogram = build_histogram(
        y,
        missing_mask,
        np.arange(-1.5, 102, 3),
        title=f"Standard deviation {sd:.1f}",
        subtitle=f"{observed_sd:.1f} in those measured",
        x_label=SKIN_FOLD,
        series_labels=("Observed", "Written as 0"),
        method=None if keeps_zeros else fill,
    )
    if keeps_zeros:
        conclusion = (
            f"The file has no empty cell, but **{missing_mask.sum()} of {len(y)} women have a skin fold of "
            "0 mm**, which nobody has. Taken as real, those zeros pull the mean from "
            f"{frame[SKIN_FOLD].mean():.1f} down to {y.mean():.1f}. They are missing values: now choose a "
            "way to impute them."
        )
    else:
        conclusion = (
            f"{SHAPE_DESCRIPTIONS[fill]} The standard deviation goes from {observed_sd:.1f} to "
            f"**{sd:.1f}**, and the correlation from {observed_correlation:.2f} to **{correlation:.2f}**."
        )
    return Scene([scatter, histogram], conclusion)


LESSON = Lesson(
    name="zeros",
    title="Zeros that mean missing",
    question="Can a skin fold be 0 mm thick?",
    data_description=(
        "Real records from a diabetes screening (the pima sample). A skin fold is a pinch of skin on the "
        "upper arm."
    ),
    controls=(Choice("fill", "The zeros become", METHOD_LABELS, "zeros"),),
    build_scene=build_scene,
)
