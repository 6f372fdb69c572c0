"""Lesson 8: a forest overlooks an incomplete marker, and most remedies do not change that."""

from functools import lru_cache

import numpy as np
import pandas as pd

from imputers.arrays import Matrix, Rng, Vector
from imputers.engine.api import run
from imputers.engine.fitted import fit
from imputers.lessons.base import Choice, Lesson, RepeatResults, Repeats
from imputers.lessons.panels import Bars, Importances, Panel, Scene
from imputers.recipe import Recipe
from imputers.result import Imputation
from imputers.simulation.amputation import AmputationModel

REPEAT_COUNT, INDIVIDUAL_COUNT, TREE_COUNT = 40, 100, 100
AGREEMENT_RATES = {"Unrelated": 1 / 3, "Agrees 100%": 1.0, "Agrees 75%": 0.75, "Agrees 50%": 0.5}
"""How often a marker has its class's own genotype. With three genotypes, a third is chance."""
MISSING_COUNTS = (0, 10, 20)
MARKER_COUNT = len(AGREEMENT_RATES) * len(MISSING_COUNTS)
COMPLETE_MARKER, INCOMPLETE_MARKER = 3, 5
"""The markers that always agree with the class and have no missing values, and the most."""

REMEDIES = {
    "none": "None: missing is no alleles",
    "mode": "Commonest genotype",
    "random": "Random genotype",
    "class_mode": "Commonest within the class",
    "class_random": "Random within the class",
    "knn": "Nearest neighbours (KNN)",
    "expand": "Expanded, weighted rows",
    "drop": "Drop markers with over 15% missing",
    "weight": "Down-weight incomplete markers",
    "native": "Trees that accept missing values",
}
IMPUTATION_RECIPES = {
    "mode": Recipe(method="mode"),
    "random": Recipe(method="random"),
    "class_mode": Recipe(method="mode", by=("class",)),
    "class_random": Recipe(method="random", by=("class",)),
    "knn": Recipe(method="knn"),
    "expand": Recipe(method="expand"),
}
DROP_RECIPE = Recipe(method="drop_columns", params={"threshold": 0.15})


def _simulate_genotypes(rng: Rng) -> tuple[Matrix, Vector]:
    """Simulate amputed allele counts per marker, and two classes whose typical counts are 0 and 2."""
    classes, shape = (rng.permutation(INDIVIDUAL_COUNT) % 2).astype(float), (INDIVIDUAL_COUNT, MARKER_COUNT)
    agrees = rng.random(shape) < np.repeat(list(AGREEMENT_RATES.values()), len(MISSING_COUNTS))
    genotypes: Matrix = np.mod(2 * classes[:, None] + ~agrees * rng.integers(1, 3, shape), 3, dtype=float)
    for j, missing_count in enumerate(MISSING_COUNTS * len(AGREEMENT_RATES)):
        genotypes = AmputationModel(j, missing_count / INDIVIDUAL_COUNT).ampute_values(genotypes, rng)
    return genotypes, classes


def _build_frame(genotypes: Matrix, classes: Vector | None) -> pd.DataFrame:
    genotype_dtype = pd.CategoricalDtype([0, 1, 2])
    codes = np.nan_to_num(genotypes, nan=-1).astype(int)
    table = pd.DataFrame(
        {
            f"marker {j}": pd.Categorical.from_codes(codes[:, j], dtype=genotype_dtype)
            for j in range(MARKER_COUNT)
        }
    )
    return table if classes is None else table.assign(**{"class": classes})


def _compute_importances(
    genotypes: Matrix,
    classes: Vector,
    seed: int,
    *,
    missing_value: float = 0.0,
    weights: Vector | None = None,
    tree_count: int = TREE_COUNT,
) -> Vector:
    """Impurity importance per marker. A marker is two allele counts, both `missing_value` if missing."""
    from sklearn.ensemble import RandomForestClassifier

    counts = np.nan_to_num(np.hstack([genotypes, 2 - genotypes]), nan=missing_value)
    forest = RandomForestClassifier(tree_count, random_state=seed).fit(counts, classes, sample_weight=weights)
    return forest.feature_importances_.reshape(2, -1).sum(axis=0)


@lru_cache(maxsize=4 * REPEAT_COUNT)
def _compute_baseline(repeat_index: int, seed: int) -> tuple[Matrix, Vector, Vector]:
    genotypes, classes = _simulate_genotypes(np.random.default_rng([seed, repeat_index]))
    return genotypes, classes, _compute_importances(genotypes, classes, repeat_index)


def _get_weighted_rows(result: Imputation) -> tuple[np.ndarray, Vector]:
    """The individual behind each completed row, and the row's weight."""
    if result.source_rows is None or result.added_columns is None:
        return np.arange(INDIVIDUAL_COUNT), np.ones(INDIVIDUAL_COUNT)
    return result.source_rows, result.added_columns["weight"].to_numpy()


def _compute_accuracy(result: Imputation, genotypes: Matrix, classes: Vector) -> float:
    """The fraction of correctly imputed cells in `INCOMPLETE_MARKER`."""
    rows, weights = _get_weighted_rows(result)
    correct_mask = result.get_completed_column(INCOMPLETE_MARKER) == 2 * classes[rows]
    return float(np.average(correct_mask, weights=weights * np.isnan(genotypes[rows, INCOMPLETE_MARKER])))


def run_repeat(repeat_index: int, *, remedy: str, seed: int) -> RepeatResults:
    """The importances before the remedy, those after it, and the accuracy in training and new rows."""
    genotypes, classes, before = _compute_baseline(repeat_index, seed)
    rng, after, accuracies = np.random.default_rng([seed, repeat_index, 1]), before, [np.nan, np.nan]
    if remedy in IMPUTATION_RECIPES:
        recipe = IMPUTATION_RECIPES[remedy].replace(seed=rng.integers(2**32))
        table = _build_frame(genotypes, classes if recipe.by else None)
        result = run(table, recipe)
        rows, weights = _get_weighted_rows(result)
        after = _compute_importances(
            result.get_completed_values()[:, :MARKER_COUNT], classes[rows], repeat_index, weights=weights
        )
        new_sample = _simulate_genotypes(rng)
        unlabelled = _build_frame(new_sample[0], np.full(INDIVIDUAL_COUNT, np.nan) if recipe.by else None)
        accuracies = [
            _compute_accuracy(result, genotypes, classes),
            _compute_accuracy(fit(table, recipe).fill(unlabelled), *new_sample),
        ]
    elif remedy == "native":
        after = _compute_importances(genotypes, classes, repeat_index, missing_value=np.nan)
    elif remedy == "drop":
        retained_columns, after = (
            run(_build_frame(genotypes, None), DROP_RECIPE).retained_columns,
            np.zeros(MARKER_COUNT),
        )
        after[retained_columns] = _compute_importances(genotypes[:, retained_columns], classes, repeat_index)
    elif remedy == "weight":
        # A forest has no column weights, so each of 10 subforests samples markers by observed rate.
        after = np.zeros(MARKER_COUNT)
        for marker_mask in rng.random((10, MARKER_COUNT)) >= np.isnan(genotypes).mean(axis=0):
            importances = _compute_importances(
                genotypes[:, marker_mask], classes, int(rng.integers(2**32)), tree_count=TREE_COUNT // 10
            )
            after[marker_mask] += importances / 10
    return np.concatenate([before, after, accuracies])


def build_scene(repeat_results: RepeatResults, *, remedy: str, seed: int) -> Scene:
    before, after, (train_accuracy, test_accuracy) = np.split(
        repeat_results.mean(axis=0), [MARKER_COUNT, 2 * MARKER_COUNT]
    )
    baseline_ratio, remedy_ratio = (
        before[INCOMPLETE_MARKER] / before[COMPLETE_MARKER],
        after[INCOMPLETE_MARKER] / after[COMPLETE_MARKER],
    )
    panels: list[Panel] = [
        Importances(
            title="Importance of each marker",
            x_label="Missing values, of 100",
            groups=list(AGREEMENT_RATES),
            missing_counts=MISSING_COUNTS,
            before=before.reshape(len(AGREEMENT_RATES), -1),
            after=None if remedy == "none" else after.reshape(len(AGREEMENT_RATES), -1),
            relative_width=2.2,
        )
    ]
    conclusion = (
        "Three markers agree with the class perfectly, but the one with 20 missing values gets "
        f"**{baseline_ratio:.0%}** of the importance of the one with none."
    )
    if remedy == "none":
        return Scene(
            panels,
            f"{conclusion} The ranking reflects how well a marker was measured, not only what it tells.",
        )
    recovered_fraction = (remedy_ratio - baseline_ratio) / (1 - baseline_ratio)
    verdicts = (
        (0.7, "most or all of the loss comes back"),
        (0.2, "part of the loss comes back"),
        (-0.25, "little or nothing comes back"),
    )
    verdict = next((text for threshold, text in verdicts if recovered_fraction > threshold), "the loss grows")
    conclusion += f" With this remedy it gets **{remedy_ratio:.0%}**: {verdict}."
    if remedy in IMPUTATION_RECIPES:
        values = {"In this table": train_accuracy, "In new individuals": test_accuracy}
        panels.append(
            Bars(title="Correct imputations of the 20", values=values, format_spec=".0%", axis_maximum=1)
        )
        conclusion += (
            " But the imputed values copy the class, which is a **leak**: in new individuals only "
            f"**{test_accuracy:.0%}** are right."
            if IMPUTATION_RECIPES[remedy].by and test_accuracy < train_accuracy
            else (
                f" It never sees the class, and {test_accuracy:.0%} of its imputations are right in new "
                "individuals."
                if not IMPUTATION_RECIPES[remedy].by
                else ""
            )
        )
    return Scene(panels, conclusion)


LESSON = Lesson(
    name="markers",
    title="Missing values hide important variables",
    question="Does a forest still find an incomplete marker?",
    data_description=(
        "A forest of 100 trees ranks 12 genetic markers by how well they tell two classes apart. Within a "
        "group, only the number of missing values differs."
    ),
    controls=(Choice("remedy", "Remedy", REMEDIES, "none"),),
    build_scene=build_scene,
    repeats=Repeats(REPEAT_COUNT, run_repeat),
)
