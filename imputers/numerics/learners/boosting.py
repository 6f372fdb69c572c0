"""Gradient boosting of small trees, each on a random half of the rows, with out-of-bag early stopping.

Friedman (2002), "Stochastic gradient boosting", Computational Statistics & Data Analysis 38(4), 367-378.
All classes share each tree: it is split on one class's residuals, and its leaves update every class's score.
"""

from dataclasses import dataclass

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.numerics.learners.trees import BinCodes, TreeParameters, Trees, grow_forest
from imputers.numerics.linear.logistic import draw_classes, softmax

PATIENCE = 10
STAGE_MULTIPLIER = 2
"""Earlier trees were fitted to the out-of-bag rows, so the out-of-bag optimum is too early by this factor."""


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    initial_scores: Vector
    stages: list[tuple[Trees, Matrix]]
    """Each tree, and its score updates of shape (outputs, nodes)."""

    def predict_scores(self, codes: BinCodes) -> Matrix:
        """Return predictions of shape (1, rows), or logits of shape (classes, rows)."""
        scores = np.repeat(self.initial_scores[:, None], codes.shape[1], axis=1)
        for tree, updates in self.stages:
            scores += updates.take(tree.find_leaves(codes)[0], axis=1)
        return scores


def fit_boosted_trees(
    codes: BinCodes,
    y: Vector,
    class_count: int,
    *,
    max_trees: int,
    max_depth: int,
    learning_rate: float,
    rng: Rng,
) -> BoostedTrees:
    """Minimise squared error if `class_count` is 0, else logistic loss; `y` must then hold every class."""
    row_count = len(y)
    targets = (y == np.arange(class_count)[:, None]).astype(float) if class_count else y[None]
    output_count = len(targets)
    initial_scores = np.log(targets.mean(axis=1)) if class_count else targets.mean(axis=1)
    scores = np.repeat(initial_scores[:, None], row_count, axis=1)
    parameters = TreeParameters(
        bag_size=max(2, row_count // 2),
        max_features=-(-len(codes) // 2),
        min_leaf_rows=min(5, 1 + row_count // 20),
        max_depth=max_depth,
    )
    leaf_penalty = 0.2 if class_count else 1.0
    stages: list[tuple[Trees, Matrix]] = []
    total_gain, best_gain, best_stage = 0.0, 0.0, 0
    while len(stages) < min(max_trees, max(best_stage + PATIENCE, STAGE_MULTIPLIER * best_stage)):
        fitted = softmax(scores.copy()) if class_count else scores
        residuals = targets - fitted
        hessians = fitted * (1 - fitted) if class_count else np.ones((1, row_count))
        split_output = (
            draw_classes((residuals**2).sum(axis=1, keepdims=True), rng)[0] if class_count > 2 else 0
        )
        grown = grow_forest(codes, residuals[split_output], 0, parameters, rng)[1]
        leaves, node_count = grown.trees.find_leaves(codes)[0], len(grown.spans)
        is_in_bag = grown.compute_in_bag_mask(row_count)[0]
        # Sums of shape (outputs, 2, nodes), where the middle axis is out-of-bag, then in-bag.
        bins = (leaves + node_count * (is_in_bag + 2 * np.arange(output_count)[:, None])).ravel()
        residual_sums, hessian_sums = (
            np.bincount(bins, values.ravel(), 2 * node_count * output_count).reshape(-1, 2, node_count)
            for values in (residuals, hessians)
        )
        updates = learning_rate * residual_sums[:, 1] / (hessian_sums[:, 1] + leaf_penalty)
        scores += updates.take(leaves, axis=1)
        stages.append((grown.trees, updates))
        total_gain += (updates * (residual_sums[:, 0] - updates * hessian_sums[:, 0] / 2)).sum()
        if total_gain > best_gain:
            best_gain, best_stage = total_gain, len(stages)
    return BoostedTrees(initial_scores, stages[: STAGE_MULTIPLIER * best_stage])
