"""Lesson 4: values that follow from a rule are deduced, not imputed."""

import numpy as np
import pandas as pd

from imputers.arrays import Rng
from imputers.engine.api import impute
from imputers.events.origins import CellOrigin, OriginKind
from imputers.lessons.base import Choice, Lesson, Slider
from imputers.lessons.panels import Bars, CellGrid, CellState, Scene
from imputers.rule_types import Between, Lookup
from imputers.simulation.amputation import ampute

FAMILY_COUNT, YEAR_COUNT, ROWS_PER_TITLE = 100, 10, 40
MALE_FRACTIONS = {"Mr": 1.0, "Mrs": 0.0, "Miss": 0.0, "Ms": 0.0, "Master": 1.0, "Dr": 0.5}
DISPLAYED_SHAPE = 6, 10
MODE_LABEL, RANDOM_LABEL, DEDUCTION_LABEL = "Commonest value", "Random draw", "Deduce, then commonest value"


def _simulate_families(rng: Rng) -> pd.DataFrame:
    children = rng.integers(3, size=(FAMILY_COUNT, 1)) + (
        rng.random((FAMILY_COUNT, YEAR_COUNT)) < 0.13
    ).cumsum(axis=1)
    family, year = np.indices(children.shape)
    return pd.DataFrame({"family": family.ravel(), "year": 2011 + year.ravel(), "answer": children.ravel()})


def _simulate_passengers(rng: Rng) -> pd.DataFrame:
    is_male = rng.random(len(MALE_FRACTIONS) * ROWS_PER_TITLE) < np.repeat(
        list(MALE_FRACTIONS.values()), ROWS_PER_TITLE
    )
    return pd.DataFrame(
        {"title": np.repeat(list(MALE_FRACTIONS), ROWS_PER_TITLE), "answer": np.where(is_male, "M", "F")}
    )


def build_scene(*, example: str, share: int, seed: int) -> Scene:
    rng, is_children_example = np.random.default_rng(seed), example == "children"
    truth = _simulate_families(rng) if is_children_example else _simulate_passengers(rng)
    rule = Between("answer", ("family",), "year") if is_children_example else Lookup("answer", ("title",))
    amputed = ampute(truth, "answer", share=share / 100, seed=seed)
    results = {
        MODE_LABEL: impute(amputed, "mode"),
        RANDOM_LABEL: impute(amputed, "random", seed=seed),
        DEDUCTION_LABEL: impute(amputed, "mode", rules=[rule]),
    }
    missing_mask = amputed["answer"].isna().to_numpy()
    answers = {
        name: result.completed()["answer"].astype(truth["answer"].dtype) for name, result in results.items()
    }
    correct_masks = {name: (answer == truth["answer"]).to_numpy() for name, answer in answers.items()}
    mode_origin = str(CellOrigin(OriginKind.IMPUTED, method="mode"))
    deduced_mask = missing_mask & (results[DEDUCTION_LABEL].origins()["answer"] != mode_origin).to_numpy()
    states = np.select(
        [~missing_mask, ~correct_masks[DEDUCTION_LABEL], deduced_mask],
        [CellState.OBSERVED, CellState.INCORRECT, CellState.DEDUCED],
        CellState.CORRECT,
    )

    def take_excerpt(cells: np.ndarray) -> np.ndarray:
        return cells.reshape(-1, YEAR_COUNT if is_children_example else ROWS_PER_TITLE)[
            : DISPLAYED_SHAPE[0], : DISPLAYED_SHAPE[1]
        ]

    accuracies = {name: correct_mask[missing_mask].mean() for name, correct_mask in correct_masks.items()}
    grid = CellGrid(
        title=(
            f"Children in each year: 6 of {FAMILY_COUNT} families"
            if is_children_example
            else "Sex of ten passengers with each title"
        ),
        states=take_excerpt(states),
        texts=take_excerpt(answers[DEDUCTION_LABEL].to_numpy(str)),
        row_names=[f"Family {k + 1}" for k in range(DISPLAYED_SHAPE[0])]
        if is_children_example
        else list(MALE_FRACTIONS),
        column_names=[str(year) for year in truth["year"][:YEAR_COUNT]] if is_children_example else (),
        relative_width=1.4,
    )
    bars = Bars(
        title=f"Right answers in all {missing_mask.sum()} missing cells",
        values=accuracies,
        format_spec=".0%",
        axis_maximum=1,
    )
    rule_explanation = (
        "A family with two children before a missing year and two after it had two in between."
        if is_children_example
        else "Where everyone seen with a title has the same sex, the title gives it away."
    )
    incorrect_count = int((deduced_mask & ~correct_masks[DEDUCTION_LABEL]).sum())
    accuracy_text = (
        f"{incorrect_count} of them wrongly, where too few were seen to show an exception"
        if incorrect_count
        else "every one correctly"
    )
    return Scene(
        [grid, bars],
        f"{rule_explanation} That determines **{deduced_mask.sum()} of the {missing_mask.sum()} missing "
        f"values**, {accuracy_text}. Deducing first gets **{accuracies[DEDUCTION_LABEL]:.0%}** of them "
        f"right; the commonest value alone gets **{accuracies[MODE_LABEL]:.0%}**.",
    )


LESSON = Lesson(
    name="deduce",
    title="Deduce before you guess",
    question="How many missing values need no guess at all?",
    data_description=(
        "Simulated records lose some answers at random. A rule deduces what it can, and the rest are guessed."
    ),
    controls=(
        Choice("example", "Example", {"children": "Children per year", "titles": "Title to sex"}, "children"),
        Slider("share", "Answers missing", 10, 60, 5, 25, "%"),
    ),
    build_scene=build_scene,
)
