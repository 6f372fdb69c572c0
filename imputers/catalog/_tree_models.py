"""Feature binning and leaf sampling, shared by the tree-based column models."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from imputers.arrays import Index, Rng, Vector
from imputers.design import Design, Rows, Task
from imputers.method import Filler
from imputers.numerics.learners.trees import (
    BinCodes,
    LeafDonors,
    TreeParameters,
    assign_bins,
    compute_bin_edges,
    grow_forest,
)


class _BinnedView:
    """The bin codes of a design matrix, kept in sync with it for a whole chain."""

    def __init__(self, design: Design, edges: list[Vector]) -> None:
        self.encoding, self.matrix, self.edges = design.encoding, design.matrix, edges
        self.derived_features = design.derived_features
        self.codes = assign_bins(design.matrix, edges)

    def update_column(self, column: int, row_indices: Index, values: Vector) -> None:
        derived_slices = [
            features for block, features in self.derived_features.items() if column in block.source_columns
        ]
        for features in (self.encoding.get_feature_slice(column), *derived_slices):
            self.codes[features, row_indices] = assign_bins(
                self.matrix[row_indices, features], self.edges[features]
            )


@dataclass(frozen=True, eq=False)
class Binner:
    """Converts the predictors of any rows to the bins that a model was fitted with."""

    edges: list[Vector]

    @classmethod
    def from_design(cls, design: Design) -> Self:
        if not isinstance(view := design.views.get(_BinnedView), _BinnedView):
            edges = [_compute_feature_edges(design, index) for index in range(design.feature_count)]
            design.views[_BinnedView] = view = _BinnedView(design, edges)
        return cls(view.edges)

    def transform(self, rows: Rows) -> BinCodes:
        view = rows.design.views.get(_BinnedView)
        if not isinstance(view, _BinnedView) or view.edges is not self.edges:
            rows.design.views[_BinnedView] = view = _BinnedView(rows.design, self.edges)
        return view.codes.take(rows.feature_indices, axis=0).take(rows.index, axis=1)


def _compute_feature_edges(design: Design, feature: int) -> Vector:
    """Edges lie between observed values. A categorical feature holds only 0 and 1."""
    if feature >= design.encoding.feature_count:
        return compute_bin_edges(design.matrix[:, feature].copy())
    if not np.isnan(design.encoding.level_code[feature]):
        return np.array([0.5])
    observed_mask = ~np.isnan(design.values[:, design.encoding.source_column[feature]])
    return compute_bin_edges(design.matrix[observed_mask, feature])


def fit_leaf_sampler(task: Task, parameters: TreeParameters, rng: Rng) -> Filler:
    """Draw observed values from the leaves. Bayesian-bootstrap weights add between-imputation variance."""
    binner = Binner.from_design(task.known.design)
    class_count = 0 if task.has_order else int(task.y.max()) + 1
    _, donors = grow_forest(binner.transform(task.known), task.y, class_count, parameters, rng)
    return partial(_draw_from_leaves, binner, donors, task.y, rng.standard_exponential(len(task.y)))


def _draw_from_leaves(
    binner: Binner, donors: LeafDonors, y: Vector, weights: Vector, rows: Rows, rng: Rng
) -> Vector:
    return y.take(donors.draw_donors(binner.transform(rows), weights, rng))
