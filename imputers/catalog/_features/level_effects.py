"""Shrunken level effects, through which a category with hundreds of levels predicts as one feature.

The effect is the best linear unbiased predictor of a random intercept, given the other predictors: Robinson
(1991), "That BLUP is a good thing", Statistical Science 6(1), 15-32.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.design import DerivedFeatures, Design
from imputers.encoding import MAX_LEVELS, Encoding
from imputers.method import Block
from imputers.numerics.linear.least_squares import compute_whitener
from imputers.numerics.multilevel.cluster_sums import estimate_variance_ratio, sum_by_cluster

MAX_ADJUSTMENT_CELLS = 4_000_000
"""The slopes of the other predictors are estimated from at most this many cells of the design matrix."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelEffects(DerivedFeatures):
    """The mean residual of a target in the other rows of a level, shrunk towards zero."""

    target: int
    levels: Vector
    """The observed values of the source column, ascending."""
    residual_model: _ResidualModel
    residual_sums: Vector
    row_counts: Vector
    prior_row_count: float
    """The variance within levels over the variance between them."""

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        column = self.source_columns[0]
        cells = design.get_column(column)[row_indices]
        codes = self.levels.searchsorted(cells).clip(max=len(self.levels) - 1)
        sums, counts = self.residual_sums[codes], self.row_counts[codes]
        # Leave out a row's own value, or the fit to observed rows would overstate the feature's accuracy.
        is_training = ~np.isnan(design.values[row_indices, self.target] + design.values[row_indices, column])
        sums[is_training] -= self.residual_model.compute_residuals(design.values[row_indices[is_training]])
        counts[is_training] -= 1
        return np.where(self.levels[codes] == cells, sums / (counts + self.prior_row_count), 0.0)[:, None]


@dataclass(frozen=True, eq=False)
class _ResidualModel:
    """The residual is the centred encoded row times `weights`, with missing predictors at their means."""

    encoding: Encoding
    feature_means: Vector
    weights: Vector

    def compute_residuals(self, values: Matrix) -> Vector:
        return np.nan_to_num(self.encoding.encode(values) - self.feature_means) @ self.weights


def find_many_level_columns(encoding: Encoding) -> list[int]:
    """Return the unordered categories that have more levels than features."""
    return [
        column
        for column, classes in encoding.classes.items()
        if not encoding.is_cumulative_coded[column] and len(classes) > MAX_LEVELS
    ]


def create_level_effects(block: Block, encoding: Encoding, column: int) -> Iterator[LevelEffects]:
    """Yield the effects of the levels of `column` on each target that has an order."""
    adjusting_columns = np.setdiff1d(encoding.columns, [column, *find_many_level_columns(encoding)])
    adjusting = Encoding.fit(block.values, block.schema, adjusting_columns, include_reference_level=False)
    for target in block.targets.tolist():
        if not (adjusting.has_column(target) and encoding.is_cumulative_coded.get(target, True)):
            continue
        values = block.values[~np.isnan(block.values[:, target] + block.values[:, column])]
        levels, codes = np.unique(values[:, column], return_inverse=True)
        if not 1 < len(levels) < len(values):
            continue
        model = _fit_residual_model(adjusting, target, values, codes, _get_predictor_mask(block, target))
        residuals = model.compute_residuals(values)
        sums, counts = np.bincount(codes, residuals), np.bincount(codes).astype(float)
        yield LevelEffects(
            source_columns=(column,),
            feature_count=1,
            targets=frozenset([target]),
            replaced_columns=(column,),
            target=target,
            levels=levels,
            residual_model=model,
            residual_sums=sums,
            row_counts=counts,
            prior_row_count=1 / estimate_variance_ratio(sums, counts, float(residuals @ residuals)),
        )


def _get_predictor_mask(block: Block, target: int) -> Mask:
    declared_names = block.schema.get_column(target).predictors
    mask = np.full(len(block.schema), declared_names is None)
    mask[block.schema.get_indices(declared_names or ())] = True
    mask[target] = False
    return mask


def _fit_residual_model(
    encoding: Encoding, target: int, values: Matrix, codes: Index, predictor_mask: Mask
) -> _ResidualModel:
    """Estimate the slopes within levels, where they are not confounded with the level effects."""
    sampled_rows = np.argsort(codes, kind="stable")[: MAX_ADJUSTMENT_CELLS // encoding.feature_count]
    encoded, sampled_codes = encoding.encode(values[sampled_rows]), codes[sampled_rows]
    means = np.nansum(encoded, axis=0) / np.maximum((~np.isnan(encoded)).sum(axis=0), 1)
    encoded, counts = np.nan_to_num(encoded - means), np.bincount(sampled_codes)
    encoded -= (sum_by_cluster(encoded, sampled_codes, len(counts)) / counts[:, None])[sampled_codes]
    weights = (encoding.source_column == target).astype(float)
    is_predictor = predictor_mask[encoding.source_column]
    if 2 * is_predictor.sum() < len(encoded) - len(counts):
        x = encoded[:, is_predictor]
        whitener = compute_whitener(x.T @ x, len(x))
        weights[is_predictor] = -whitener @ (encoded @ weights @ x @ whitener)
    return _ResidualModel(encoding, means, weights)
