"""Lesson 2: what dropping rows costs, when it misleads, and why pairwise deletion is no way out."""

import numpy as np
import pandas as pd

from imputers.engine.api import impute
from imputers.formatting import format_list
from imputers.lessons.base import Choice, Lesson, Slider
from imputers.lessons.panels import Bars, CellGrid, CellState, Curve, Estimates, Scene
from imputers.lessons.simulated_data import AGE, PRESSURE, build_histogram, simulate_clinic
from imputers.numerics.weighted_statistics import compute_correlations
from imputers.simulation.amputation import MECHANISMS, ampute
from imputers.simulation.estimands import MEAN, SLOPE, Interval

ROW_COUNT, COLUMN_COUNT, DISPLAYED_ROW_COUNT = 1000, 10, 16
CLASS_COUNT, PUPIL_COUNT, TEST_CORRELATION = 200, 15, 0.85
CAUSES = dict(zip(MECHANISMS, ("By chance", "By age", "By pressure"), strict=True))


def _build_cost_scene(share: int, seed: int) -> Scene:
    complete_frame = pd.DataFrame(
        np.random.default_rng(seed).standard_normal((ROW_COUNT, COLUMN_COUNT))
    ).add_prefix("Q")
    amputed = ampute(complete_frame, complete_frame.columns, share=share / 100, seed=seed)
    missing_mask = amputed.isna().to_numpy()
    complete_fractions = (missing_mask.cumsum(axis=1) == 0).mean(axis=0)
    complete_mask = ~missing_mask[:DISPLAYED_ROW_COUNT].any(axis=1)
    grid = CellGrid(
        title=f"The first {DISPLAYED_ROW_COUNT} of {ROW_COUNT:,} rows",
        states=np.where(
            missing_mask[:DISPLAYED_ROW_COUNT],
            CellState.MISSING,
            np.where(complete_mask[:, None], CellState.OBSERVED, CellState.DROPPED),
        ),
        row_names=["kept" if is_complete else "" for is_complete in complete_mask],
    )
    curve = Curve(
        title="Rows left, in %",
        x_label="Columns in the analysis",
        x=np.arange(1.0, COLUMN_COUNT + 1),
        y=100 * complete_fractions,
        selected_index=COLUMN_COUNT - 1,
    )
    complete_count = round(complete_fractions[-1] * ROW_COUNT)
    discarded_fraction = 1 - complete_count * COLUMN_COUNT / (~missing_mask).sum()
    effect = (
        f"makes intervals about **{complete_fractions[-1] ** -0.5:.1f} times as wide** as with complete data"
        if complete_count > 1
        else "leaves nothing to analyse"
    )
    return Scene(
        [grid, curve],
        f"With {share}% of cells missing in each of {COLUMN_COUNT} columns, **{complete_count} of "
        f"{ROW_COUNT:,} rows** are complete. Dropping the others throws away {discarded_fraction:.0%} of "
        f"the answers that were given, and {effect}.",
    )


def _build_bias_scene(share: int, seed: int) -> Scene:
    complete_frame = simulate_clinic(2 * ROW_COUNT, seed)
    complete_cases = {
        label: (
            impute(
                ampute(complete_frame, PRESSURE, share=share / 100, mechanism=name, strength=3, seed=seed),
                "listwise",
            ).completed()
        )
        for name, label in CAUSES.items()
    }
    panels, verdicts = [], []
    for title, estimand_name, estimand in (
        ("Mean pressure", "mean", MEAN),
        ("Slope of pressure on age", "slope", SLOPE),
    ):
        intervals: dict[str, Interval] = {
            label: estimand.compute_interval(rows[PRESSURE].to_numpy(), rows[AGE].to_numpy())
            for label, rows in {"all": complete_frame, **complete_cases}.items()
        }
        truth = intervals.pop("all").estimate
        panels.append(
            Estimates(
                title=title,
                subtitle="From complete cases, with 95% interval",
                intervals=intervals,
                reference=truth,
            )
        )
        biased_labels = [
            f"**{label.lower()}**"
            for label, interval in intervals.items()
            if not interval.contains_value(truth)
        ]
        verdicts.append(
            f"The {estimand_name} misses the truth when values are missing {format_list(biased_labels)}."
            if biased_labels
            else f"The {estimand_name} holds the truth in all three."
        )
    return Scene(
        panels,
        f"{' '.join(verdicts)} In the long run, a mean needs missingness that is unrelated to the values; a "
        "regression only needs it to be unrelated to its outcome.",
    )


def _build_pairwise_scene(share: int, seed: int) -> Scene:
    rng = np.random.default_rng(seed)
    ability, noise = (
        rng.standard_normal((CLASS_COUNT, PUPIL_COUNT, 1)),
        rng.standard_normal((CLASS_COUNT, PUPIL_COUNT, 3)),
    )
    scores = np.sqrt(TEST_CORRELATION) * ability + np.sqrt(1 - TEST_CORRELATION) * noise
    scores[rng.random(scores.shape) < share / 100] = np.nan
    pair_correlations = np.array(
        [compute_correlations(pupils, pupils)[[0, 0, 1], [1, 2, 2]] for pupils in scores]
    )
    pair_correlations = pair_correlations[
        (np.abs(pair_correlations) < 1 - 1e-9).all(axis=1)
    ]  # a class needs three pupils for every pair
    ab, ac, bc = pair_correlations.T
    r_squared = (ac**2 + bc**2 - 2 * ab * ac * bc) / (1 - ab**2)
    impossible_mask, worst_index = r_squared > 1, int(r_squared.argmax())
    histogram = build_histogram(
        100 * r_squared,
        impossible_mask,
        np.arange(20.0, 155, 5),
        title=f"{len(pair_correlations)} classes of {PUPIL_COUNT} pupils",
        x_label="Variance of test C explained by A and B, in %",
        series_labels=("Possible", "Impossible: over 100%"),
        relative_width=1.5,
    )
    values = dict(
        zip(("A with B", "A with C", "B with C"), pair_correlations[worst_index].tolist(), strict=True)
    )
    conclusion = (
        f"In **{impossible_mask.sum()} of {len(pair_correlations)}** classes, the three could not come from "
        f"any one table. The worst imply that A and B explain **{r_squared[worst_index]:.1%}** of C."
        if impossible_mask.any()
        else (
            f"Here all {len(pair_correlations)} classes give a possible set, but nothing ensures it: remove "
            "more cells."
        )
    )
    return Scene(
        [
            histogram,
            Bars(title="Correlations in the worst class", values=values, format_spec=".2f", axis_maximum=1),
        ],
        "Pairwise deletion computes each correlation of three tests from whichever pupils took both. "
        f"{conclusion}",
    )


def build_scene(*, show: str, share: int, seed: int) -> Scene:
    return {"cost": _build_cost_scene, "bias": _build_bias_scene, "pairwise": _build_pairwise_scene}[show](
        share, seed
    )


LESSON = Lesson(
    name="deleting",
    title="Deleting",
    question="Why not just leave out the missing values?",
    data_description=(
        "Listwise deletion drops every row that has a missing value. Pairwise deletion uses whatever rows "
        "each statistic can get."
    ),
    controls=(
        Choice(
            "show",
            "Show",
            {"cost": "What it costs", "bias": "When it misleads", "pairwise": "Pairwise"},
            "cost",
        ),
        Slider("share", "Cells missing", 5, 50, 5, 20, "%"),
    ),
    build_scene=build_scene,
)
