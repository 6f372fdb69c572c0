"""Three screens for a ten-minute talk: why mean imputation misleads."""

from functools import lru_cache

import numpy as np
import pandas as pd

from imputers.engine.api import impute
from imputers.lessons.base import Choice, Lesson, RepeatResults, Repeats, Slider
from imputers.lessons.panels import Estimates, Scatter, Scene
from imputers.lessons.simulated_data import (
    AGE,
    PRESSURE,
    build_histogram,
    build_interval_stacks,
    describe_error,
    pool_mean,
    simulate_clinic,
)
from imputers.recipe import Recipe
from imputers.simulation.amputation import ampute
from imputers.simulation.study import Experiment, create_experiment

ROW_COUNT, REPEAT_COUNT, STRENGTH = 300, 300, 2
SHARE = Slider("share", "Blood pressures missing", 10, 70, 5, 40, "%")
CAUSES = {"MCAR": "Anyone, by chance", "MAR": "Mostly the old"}
MEAN_LABEL, MULTIPLE_LABEL = "Mean imputation", "Multiple imputation"


def _build_scatter(share: int, cause: str, seed: int) -> Scatter:
    truth = simulate_clinic(ROW_COUNT, seed)
    amputed = ampute(truth, PRESSURE, share=share / 100, mechanism=cause, strength=STRENGTH, seed=seed)
    return Scatter(
        title="The patients",
        x_label=AGE,
        y_label=PRESSURE,
        x=truth[AGE].to_numpy(),
        y=truth[PRESSURE].to_numpy(),
        highlight_mask=amputed[PRESSURE].isna().to_numpy(),
        imputed_values={"mean": impute(amputed, "mean").imputed_values[0]},
    )


def _build_variance_scene(*, share: int, seed: int) -> Scene:
    scatter = _build_scatter(share, "MCAR", seed)
    completed_values = scatter.y.copy()
    completed_values[scatter.highlight_mask] = scatter.imputed_values["mean"]
    histogram = build_histogram(
        completed_values,
        scatter.highlight_mask,
        np.arange(80.0, 184, 4),
        title="Pressures after imputation",
        x_label=PRESSURE,
        series_labels=("Observed", ""),
        method="mean",
    )
    true_correlation, imputed_correlation = (
        np.corrcoef(scatter.x, y)[0, 1] for y in (scatter.y, completed_values)
    )
    return Scene(
        [scatter, histogram],
        f"**It gives {scatter.highlight_mask.sum()} patients the very same pressure.** The standard "
        f"deviation falls from {scatter.y.std(ddof=1):.1f} to **{completed_values.std(ddof=1):.1f}**, and "
        f"the correlation with age goes from {true_correlation:.2f} to **{imputed_correlation:.2f}**, "
        "although these values are missing purely by chance.",
    )


def _build_bias_scene(*, cause: str, share: int, seed: int) -> Scene:
    scatter = _build_scatter(share, cause, seed)
    amputed = pd.DataFrame({AGE: scatter.x, PRESSURE: np.where(scatter.highlight_mask, np.nan, scatter.y)})
    intervals = {
        MEAN_LABEL: pool_mean(impute(amputed, "mean"), PRESSURE),
        MULTIPLE_LABEL: pool_mean(impute(amputed, m=20, seed=seed), PRESSURE),
    }
    truth = scatter.y.mean()
    mean_error, multiple_error = (
        describe_error(interval.estimate - truth) for interval in intervals.values()
    )
    explanation = (
        "The missing are mostly old, and the old have higher pressures, but they are given the average of "
        "the rest."
        if cause == "MAR"
        else (
            "When values are missing by chance, the rest are a fair sample, so their average is right "
            "overall."
        )
    )
    return Scene(
        [
            scatter,
            Estimates(title="Average pressure, with 95% interval", intervals=intervals, reference=truth),
        ],
        f"{explanation} The average comes out **{mean_error}**. With multiple imputation, which uses age, "
        f"it is **{multiple_error}**.",
    )


@lru_cache(maxsize=4)
def _create_experiment(cause: str, share: int, seed: int) -> Experiment:
    recipes = {
        MEAN_LABEL: Recipe(method="mean"),
        "Complete cases": Recipe(method="listwise"),
        MULTIPLE_LABEL: Recipe(m=10),
    }
    return create_experiment(
        simulate_clinic(20_000, seed),
        PRESSURE,
        recipes,
        estimate="mean",
        rows=ROW_COUNT,
        share=share / 100,
        mechanism=cause,
        strength=STRENGTH,
        seed=seed,
    )


def _run_repeat(repeat_index: int, *, cause: str, share: int, seed: int) -> RepeatResults:
    return _create_experiment(cause, share, seed).run_repeat(repeat_index)


def _build_coverage_scene(repeat_results: RepeatResults, *, cause: str, share: int, seed: int) -> Scene:
    study = _create_experiment(cause, share, seed).build_study(repeat_results)
    coverage = study.scores["coverage"].tolist()
    return Scene(
        build_interval_stacks(
            study,
            [f"{fraction:.0%} hold the truth" for fraction in coverage],
            REPEAT_COUNT,
            "Average pressure",
        ),
        f"A 95% interval should hold the truth 95 times in 100. **After mean imputation, {coverage[0]:.0%} "
        f"do**: it counts invented values as evidence. Complete cases give **{coverage[1]:.0%}**, and "
        f"multiple imputation **{coverage[2]:.0%}**.",
    )


STEPS = (
    Lesson(
        name="mean-spread",
        title="It shrinks the spread",
        question="What does mean imputation do to the data?",
        data_description="300 simulated patients lose some blood pressures, so we know the true values.",
        controls=(SHARE,),
        build_scene=_build_variance_scene,
    ),
    Lesson(
        name="mean-bias",
        title="It can miss the average",
        question="Does it at least get the average right?",
        data_description=(
            "Multiple imputation instead draws 20 likely values for each missing one, given the patient's "
            "age, and pools the 20 answers."
        ),
        controls=(Choice("cause", "Who goes missing", CAUSES, "MAR"), SHARE),
        build_scene=_build_bias_scene,
    ),
    Lesson(
        name="mean-confidence",
        title="It is too sure of itself",
        question="Can you trust the interval afterwards?",
        data_description=(
            "The whole study is repeated with new patients. Each line is one study's 95% interval."
        ),
        controls=(Choice("cause", "Who goes missing", CAUSES, "MCAR"), SHARE),
        build_scene=_build_coverage_scene,
        repeats=Repeats(REPEAT_COUNT, _run_repeat),
    ),
)
