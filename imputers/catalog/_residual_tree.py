"""Residual draws from the leaves of a decision tree."""

from functools import partial

import numpy as np

from imputers.arrays import Rng, Vector
from imputers.catalog._linear_models import fit_least_squares, predict_linear
from imputers.catalog._tree_models import Binner
from imputers.design import Rows, Task
from imputers.method import Filler
from imputers.numerics.learners.trees import (
    BinCodes,
    LeafDonors,
    TreeParameters,
    assign_bins,
    compute_bin_edges,
    grow_forest,
)
from imputers.numerics.linear.least_squares import LinearModel

TREE_PARAMETERS = TreeParameters(min_leaf_rows=5, min_gain=1e-4)


def fit_residual_tree(task: Task, rng: Rng) -> Filler:
    """Add to a drawn linear prediction a residual from the leaf of a tree that is fitted to the residuals.

    The tree finds the steps, curves and interactions, and the linear part extends beyond the donors.
    """
    fit, binner = fit_least_squares(task), Binner.from_design(task.known.design)
    predictions = predict_linear(fit.model, task.known)
    edges, residuals = compute_bin_edges(predictions), task.y - predictions
    _, donors = grow_forest(
        _bin_with_predictions(binner, edges, task.known, predictions), residuals, 0, TREE_PARAMETERS, rng
    )
    weights = rng.standard_exponential(len(residuals))
    return partial(_draw_leaf_residuals, fit.draw_model(rng), binner, edges, donors, residuals, weights)


def _bin_with_predictions(binner: Binner, edges: Vector, rows: Rows, predictions: Vector) -> BinCodes:
    return np.vstack([binner.transform(rows), assign_bins(predictions[:, None], [edges])])


def _draw_leaf_residuals(
    model: LinearModel,
    binner: Binner,
    edges: Vector,
    donors: LeafDonors,
    residuals: Vector,
    weights: Vector,
    rows: Rows,
    rng: Rng,
) -> Vector:
    predictions = predict_linear(model, rows)
    codes = _bin_with_predictions(binner, edges, rows, predictions)
    return predictions + residuals.take(donors.draw_donors(codes, weights, rng))
