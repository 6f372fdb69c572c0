"""Lesson 6: a missing indicator can help a prediction and still bias a coefficient (Jones 1996)."""

import numpy as np
import pandas as pd

from imputers.arrays import Rng
from imputers.engine.api import impute
from imputers.engine.fitted import fit
from imputers.formatting import format_list
from imputers.lessons.base import Choice, Lesson, Slider
from imputers.lessons.panels import Bars, Estimates, Scene
from imputers.lessons.simulated_data import OutcomeRegression
from imputers.recipe import Recipe

ROW_COUNT, MISSING_FRACTION, TRUE_EFFECT = 3000, 0.35, 0.5
MEAN_LABEL, COMPLETE_CASE_LABEL = "Mean imputation", "Complete cases"
INDICATOR_METHODS = {"Indicator": "indicator", "Bins": "binned", "Missing as a category": "category"}


def _simulate_customers(rng: Rng, signal: int, is_informative: bool) -> pd.DataFrame:
    """Income is a band from 1 to 5. Those who refuse to give it spend more, whatever their income."""
    education, income_noise, noise = rng.standard_normal((3, ROW_COUNT))
    income = np.clip(np.rint(3 + 0.8 * education + 0.7 * income_noise), 1, 5)
    refusal_mask, random_mask = rng.random((2, ROW_COUNT)) < MISSING_FRACTION
    spending = TRUE_EFFECT * education + income + signal / 2 * refusal_mask + noise
    income[refusal_mask if is_informative else random_mask] = np.nan
    return pd.DataFrame({"education": education, "income": income, "spending": spending})


def build_scene(*, signal: int, later: str, seed: int) -> Scene:
    rng = np.random.default_rng(seed)
    train, test = _simulate_customers(rng, signal, True), _simulate_customers(rng, signal, later == "same")
    complete_case_model = OutcomeRegression(impute(train, "listwise").completed(), "spending")
    effects = {COMPLETE_CASE_LABEL: complete_case_model.estimate_first_slope()}
    r_squared = {}
    for label, method in {MEAN_LABEL: "mean", **INDICATOR_METHODS}.items():
        tables = [
            table.astype({"income": "category"}) if method == "category" else table for table in (train, test)
        ]
        fitted = fit(tables[0], Recipe(method=method))
        completed_train, completed_test = (fitted.fill(table).completed() for table in tables)
        model = OutcomeRegression(completed_train, "spending")
        r_squared[label] = 1 - np.mean(model.compute_residuals(completed_test) ** 2) / test["spending"].var(
            ddof=0
        )
        effects[label] = model.estimate_first_slope()

    mean_score, indicator_score = round(r_squared[MEAN_LABEL], 2), round(r_squared["Indicator"], 2)
    scores = (
        f"**{indicator_score:.0%}** of new customers' spending, against **{mean_score:.0%}** for mean "
        "imputation"
    )
    if abs(indicator_score - mean_score) < 0.015:
        prediction_text = (
            f"Marking missing values makes little difference here: an indicator explains {scores}."
        )
    elif indicator_score > mean_score:
        prediction_text = f"Marking missing values helps prediction: an indicator explains {scores}."
    else:
        prediction_text = (
            f"The model has fitted the missingness itself, and that hurts: an indicator explains {scores}."
        )
    biased_labels = [label for label in INDICATOR_METHODS if effects[label].low > TRUE_EFFECT]
    biased_text = (
        "all three ways of marking"
        if len(biased_labels) == len(INDICATOR_METHODS)
        else format_list(biased_labels).lower()
    )
    inference_text = (
        f"Education's effect is overstated by {biased_text} (indicator "
        f"**{effects['Indicator'].estimate:.2f}**, truth **{TRUE_EFFECT:.2f}**), because it stands in for "
        "income wherever income is missing."
        if biased_labels
        else (
            f"With an indicator, education's effect is {effects['Indicator'].estimate:.2f} (truth "
            f"{TRUE_EFFECT:.2f})."
        )
    )
    return Scene(
        [
            Bars(
                title="To predict",
                subtitle="Spending explained in new customers",
                values=r_squared,
                format_spec=".0%",
                axis_maximum=1,
            ),
            Estimates(
                title="To explain",
                subtitle="Effect of education, with 95% interval",
                intervals=effects,
                reference=TRUE_EFFECT,
            ),
        ],
        f"{prediction_text} {inference_text}",
    )


LESSON = Lesson(
    name="information",
    title="When missingness is information",
    question="Should the model be told which values were missing?",
    data_description=(
        "Spending is modelled on education and income, which 35% refuse to give. An indicator is a yes-or-no "
        "column that marks missing values."
    ),
    controls=(
        Slider("signal", "How much more those who refuse spend", 0, 6, 1, 4),
        Choice(
            "later",
            "In new customers, missing values come from",
            {"same": "Refusals again", "random": "A random fault"},
            "same",
        ),
    ),
    build_scene=build_scene,
)
