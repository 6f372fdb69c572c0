"""Chooses between a column's regression model and trees, by a proper score on held-out values.

The score is the continuous ranked probability score (Gneiting & Raftery 2007), which for a category is half
the Brier score. Both are estimated from draws.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.catalog._matrix_task import create_matrix_task
from imputers.catalog._nonlinearity_screen import NonlinearityScreen
from imputers.catalog._term_search import exceeds_single_index
from imputers.method import ColumnModel
from imputers.schema import Kind, Schema
lazy from imputers.numerics.mvn.em import fit_em

FALSE_POSITIVE_RATE = 0.002
MIN_EXPLAINED_FRACTION = 0.015
FOLD_COUNT = 4
MIN_HELD_OUT_ROWS = 300
"""Further folds are scored until this many rows were held out."""
DRAW_COUNT = 12
LEAF_SCORE_ALLOWANCE = 1.25
"""Drawing from a leaf of a few weighted donors raises a calibrated tree's score by about this factor. It is
allowed for where the regression is known to be misspecified."""
EM_RIDGE = 0.005


def find_tree_candidates(screen: NonlinearityScreen) -> set[int]:
    """Return the incomplete columns that show enough nonlinearity for trees to be worth scoring."""
    features = screen.find_nonlinear_features(FALSE_POSITIVE_RATE, MIN_EXPLAINED_FRACTION)
    return set(screen.source_column[features].tolist()) & screen.targets


def select_tree_methods(
    screen: NonlinearityScreen, schema: Schema, candidates: Mapping[int, Sequence[ColumnModel]]
) -> dict[int, ColumnModel]:
    """Return the best method of each column in which another of its candidates beats the first."""
    encoded = np.where(screen.observed_mask, screen.features, np.nan)[:, 1:]
    gaussian = fit_em(encoded, EM_RIDGE, tolerance=0.05, max_iterations=8).gaussian
    conditional, selected_methods = gaussian.condition_on(encoded), {}
    for column, methods in candidates.items():
        features, is_observed = screen.encoding.get_feature_slice(column), ~np.isnan(screen.values[:, column])
        # The predictors are imputed without the target, which would otherwise leak into them.
        x = np.delete(conditional.impute_without(features), features, axis=1)[is_observed]
        y, rng = screen.values[is_observed, column], np.random.default_rng(column)
        scores = _cross_validate(methods, x, y, schema.get_kind(column), rng)
        if exceeds_single_index(screen, features.start + 1):
            scores[0] *= LEAF_SCORE_ALLOWANCE
        if best := int(scores.argmin()):
            selected_methods[column] = methods[best]
    return selected_methods


def _cross_validate(methods: Sequence[ColumnModel], x: Matrix, y: Vector, kind: Kind, rng: Rng) -> Vector:
    folds, scores = rng.permutation(len(y)) % FOLD_COUNT, np.zeros(len(methods))
    for fold in range(min(FOLD_COUNT, -(-MIN_HELD_OUT_ROWS * FOLD_COUNT // len(y)))):
        is_held_out = folds == fold
        if len(values := np.unique(y[~is_held_out])) < 2:
            continue
        classes = values if kind != Kind.NUMBER or len(values) == 2 else None
        task = create_matrix_task(x, np.where(is_held_out, np.nan, y), kind, classes)
        rows = task.unknown.take(np.tile(np.arange(len(task.unknown)), DRAW_COUNT))
        for position, method in enumerate(methods):
            draws = method.fit(task, rng)(rows, rng).reshape(DRAW_COUNT, -1)
            scores[position] += _score_draws(draws, y[is_held_out], is_nominal=kind == Kind.CATEGORY)
    return scores


def _score_draws(draws: Matrix, truth: Vector, *, is_nominal: bool) -> float:
    """Return E d(draw, truth) - E d(draw, another draw) / 2, summed over the rows."""
    errors, differences = draws - truth, draws - np.roll(draws, 1, axis=0)
    if is_nominal:
        errors, differences = np.sign(errors), np.sign(differences)
    return float(np.abs(errors).sum() - np.abs(differences).sum() / 2) / len(draws)
