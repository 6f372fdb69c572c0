"""CPU time of the sandbox's "Repeat 500 times", against the same simulation study in statsmodels.

Each repeat samples 200 rows, amputes 30% of one column under MAR, and estimates its slope by five methods:
listwise deletion, three single imputations, and predictive mean matching with m = 5. The peer uses OLS on
plain arrays for the first four, and MICE with its default burn-in and spacing for the last. It runs a
fraction of the repeats, and its time is extrapolated. The last line gives the time to redraw a lesson.
"""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.imputation.mice import MICE, MICEData

import imputers
from benchmarks.measure import time_call
from benchmarks.options import create_parser
from imputers.lessons import populations
from imputers.lessons.base import Lesson
from imputers.lessons.course import LESSONS_BY_NAME
from imputers.numerics.threads import limit_blas_threads
from imputers.simulation.amputation import AmputationModel
from viz.lessons.figure import plot_scene

SAMPLE_SIZE = 200
IMPUTATION_COUNT = 5
MISSING_FRACTION = 0.3
MAR_STRENGTH = 2.0
IMPUTATION_COUNTS = {"listwise": 1, "mean": 1, "regression": 1, "stochastic": 1, "pmm": IMPUTATION_COUNT}


def run_peer_repeat(population: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return each method's confidence interval for the slope."""
    sample = population[rng.integers(len(population), size=SAMPLE_SIZE)]
    x, y = AmputationModel(1, MISSING_FRACTION, 0, MAR_STRENGTH).ampute_values(sample, rng).T
    observed_mask, design = ~np.isnan(y), sm.add_constant(x)
    complete_case_fit = sm.OLS(y[observed_mask], design[observed_mask]).fit()
    predictions = complete_case_fit.predict(design)
    draws = predictions + np.sqrt(complete_case_fit.scale) * rng.standard_normal(SAMPLE_SIZE)
    single_imputation_fits = [
        sm.OLS(np.where(observed_mask, y, imputed_values), design).fit()
        for imputed_values in (y[observed_mask].mean(), predictions, draws)
    ]
    mice = MICE("y ~ x", sm.OLS, MICEData(pd.DataFrame({"x": x, "y": y})))
    fits = [complete_case_fit, *single_imputation_fits, mice.fit(n_imputations=IMPUTATION_COUNT)]
    return [np.asarray(fit.conf_int())[1] for fit in fits]


def time_redraw(lesson: Lesson) -> float:
    """Return the median CPU seconds from a new sample to the figure's JSON."""

    def render_figure(seed: int) -> str:
        return plot_scene(lesson.run_lesson(seed).panels).to_json()

    return float(np.median([time_call(partial(render_figure, seed))[0].cpu_seconds for seed in range(5)]))


def main() -> None:
    repeat_count, peer_repeat_count = (10, 1) if create_parser(__doc__).parse_args().quick else (500, 100)
    population = populations.load_population(populations.SIMULATED).frame.set_axis(["x", "y"], axis=1)
    recipes = {name: imputers.Recipe(method=name, m=m) for name, m in IMPUTATION_COUNTS.items()}
    run_study = partial(
        imputers.simulate,
        population,
        "y",
        recipes,
        estimate="slope",
        rows=SAMPLE_SIZE,
        share=MISSING_FRACTION,
        mechanism="MAR",
        strength=MAR_STRENGTH,
    )
    run_peer = partial(run_peer_repeat, population.to_numpy(), np.random.default_rng(0))
    with limit_blas_threads():
        run_study(repeats=1)  # imports are not timed
        run_peer()
        timing, study = time_call(partial(run_study, repeats=repeat_count))
        peer_timing, intervals = time_call(lambda: [run_peer() for _ in range(peer_repeat_count)])
        redraw_seconds = [time_redraw(lesson) for lesson in LESSONS_BY_NAME.values() if not lesson.repeats]

    ci_low, ci_high = np.array(intervals).transpose(2, 0, 1)
    scores = study.scores[["bias", "width", "coverage"]].assign(
        peer_bias=(ci_low + ci_high).mean(axis=0) / 2 - study.truth,
        peer_width=(ci_high - ci_low).mean(axis=0),
        peer_coverage=((ci_low <= study.truth) & (study.truth <= ci_high)).mean(axis=0),
    )
    peer_seconds = peer_timing.cpu_seconds * repeat_count / peer_repeat_count
    print(scores.round(3).to_string())
    print(
        f"\nCPU time of {repeat_count} repeats: Gaplens {timing.cpu_seconds:.2f} s, "
        f"statsmodels {peer_seconds:.1f} s"
    )
    print(f"{peer_seconds / timing.cpu_seconds:.1f} times as fast")
    print(f"A lesson without repeats redraws in {min(redraw_seconds):.2f} to {max(redraw_seconds):.2f} s")


if __name__ == "__main__":
    main()
