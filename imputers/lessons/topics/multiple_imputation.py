"""Lesson 5: estimates are pooled over the imputed datasets; the datasets are never averaged."""

from functools import lru_cache

from imputers.lessons.base import Lesson, RepeatResults, Repeats, Slider
from imputers.lessons.panels import Scene
from imputers.lessons.simulated_data import PRESSURE, build_interval_stacks, simulate_clinic
from imputers.recipe import Recipe
from imputers.simulation.study import Experiment, create_experiment

REPEAT_COUNT = 300


@lru_cache(maxsize=4)
def _create_experiment(share: int, draws: int, seed: int) -> Experiment:
    recipes = {
        "One draw": Recipe(method="stochastic"),
        f"Average of {draws} draws": Recipe(method="averaged", params={"count": draws}),
        f"{draws} datasets, pooled": Recipe(method="bayes", m=draws),
    }
    population = simulate_clinic(20_000, seed, correlation=0.4)
    return create_experiment(
        population,
        PRESSURE,
        recipes,
        estimate="mean",
        rows=200,
        share=share / 100,
        mechanism="MCAR",
        seed=seed,
    )


def run_repeat(repeat_index: int, *, share: int, draws: int, seed: int) -> RepeatResults:
    return _create_experiment(share, draws, seed).run_repeat(repeat_index)


def build_scene(repeat_results: RepeatResults, *, share: int, draws: int, seed: int) -> Scene:
    study = _create_experiment(share, draws, seed).build_study(repeat_results)
    coverage, variance_ratios, widths = (
        study.scores[name].tolist() for name in ("coverage", "variance_kept", "width")
    )
    subtitles = [
        f"{fraction:.0%} hold the truth · {ratio:.0%} of variance"
        for fraction, ratio in zip(coverage, variance_ratios, strict=True)
    ]
    averaging_text = (
        f"Averaging {draws} draws does not bring variance back: it cancels the noise that stood for it, and "
        f"keeps **{variance_ratios[1]:.0%}** where one draw keeps **{variance_ratios[0]:.0%}**."
        if variance_ratios[1] < variance_ratios[0]
        else (
            f"The average of {draws} draws keeps {variance_ratios[1]:.0%} of the variance, and one draw "
            f"{variance_ratios[0]:.0%}."
        )
    )
    return Scene(
        build_interval_stacks(study, subtitles, REPEAT_COUNT, "Mean blood pressure"),
        f"A 95% interval should hold the truth 95 times in 100. These do so **{coverage[0]:.0%}** of the "
        f"time after one draw, **{coverage[1]:.0%}** after averaging and **{coverage[2]:.0%}** after "
        f"pooling, whose intervals are {widths[2] / widths[0]:.1f} times as wide as one draw's. "
        f"{averaging_text}",
    )


LESSON = Lesson(
    name="many",
    title="Why impute many times",
    question="One draw, the average of many, or many analyses pooled?",
    data_description=(
        "Each line is one study's 95% interval. Pooling (Rubin's rules) analyses each imputed dataset, and "
        "adds their disagreement to the error."
    ),
    controls=(
        Slider("share", "Blood pressures missing", 10, 70, 5, 50, "%"),
        Slider("draws", "Draws per missing value", 2, 20, 1, 10),
    ),
    build_scene=build_scene,
    repeats=Repeats(REPEAT_COUNT, run_repeat),
)
