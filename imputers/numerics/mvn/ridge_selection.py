"""Selection of a normal model's ridge by cross-validation."""

from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.mvn.distribution import ConditionalGaussian, Gaussian
from imputers.numerics.mvn.em import fit_em, run_e_step, run_m_step
from imputers.numerics.mvn.pattern_batches import make_batches
from imputers.numerics.sampling import create_folds

CANDIDATE_RIDGES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 1e-3, 1e-4, 1e-5)
MIN_RIDGE = CANDIDATE_RIDGES[-1]
"""Below this, rounding errors grow if features are exactly collinear, as a category's indicators are."""
FOLD_COUNT = 5
MAX_ITERATION_COST = 2e9
"""The approximate budget of one EM iteration, in multiplications. Above it, the rows are subsampled."""
MIN_OBSERVED_ROWS = 50


@dataclass(frozen=True, eq=False)
class RidgeSelection:
    ridge: float
    pilot_model: Gaussian
    """A rough fit, for use as a warm start."""
    errors: Vector
    """Per feature, the cross-validated mean squared error at `ridge`."""


def sample_rows_within_budget(
    features: Matrix, max_rows: int | None = None, max_cost: float = MAX_ITERATION_COST
) -> Index:
    """Return all row indices, or a fixed random sample on which an EM iteration costs about `max_cost`.

    Rows are added until each feature has MIN_OBSERVED_ROWS observed values, or all that it has.
    """
    row_count, feature_count = features.shape
    missing_mask = np.isnan(features)
    row_cost = np.mean(missing_mask.sum(axis=1, dtype=float) ** 3) + feature_count**2
    sample_size = min(max(int(max_cost / row_cost), 2 * feature_count), max_rows or row_count)
    if sample_size >= row_count:
        return np.arange(row_count)
    order = np.random.default_rng(0).permutation(row_count)
    is_sampled = np.zeros(row_count, dtype=bool)
    is_sampled[order[:sample_size]] = True
    observed_counts = sample_size - missing_mask[is_sampled].sum(axis=0)
    for feature in np.flatnonzero(observed_counts < MIN_OBSERVED_ROWS):
        is_sampled[order[~missing_mask[order, feature]][:MIN_OBSERVED_ROWS]] = True
    return np.flatnonzero(is_sampled)


def select_ridge(features: Matrix, source_columns: Index) -> RidgeSelection:
    """Select the ridge that best predicts the cells of held-out rows from the rest of their row.

    `source_columns` gives each feature's column; a column's features are contiguous. One pilot fit supplies
    the expected cross-products of every fold, so each candidate costs only an M step per fold.
    """
    max_rows = max(1500, 4 * features.shape[1])
    sample = features[sample_rows_within_budget(features, max_rows, MAX_ITERATION_COST / 10)]
    sample = sample[~np.isnan(sample).all(axis=1)]
    row_count, feature_count = sample.shape
    pilot_ridge = min(0.3, 0.1 * feature_count / row_count)
    pilot_model = fit_em(sample, pilot_ridge, tolerance=0.03, max_iterations=12).gaussian
    if row_count < 2:
        return RidgeSelection(CANDIDATE_RIDGES[0], pilot_model, np.ones(feature_count))

    row_order = np.random.default_rng(0).permutation(row_count)
    folds = create_folds(row_order, FOLD_COUNT)
    fold_batches = [make_batches(sample[row_order[folds[row_order] == fold]]) for fold in np.unique(folds)]
    fold_products = [run_e_step(pilot_model, batches)[0] for batches in fold_batches]
    total_products = sum(fold_products)
    observed_counts = (~np.isnan(sample)).sum(axis=0)
    column_starts = np.flatnonzero(np.diff(source_columns, prepend=-1))
    column_variances = np.add.reduceat(np.nanvar(sample, axis=0), column_starts).clip(1e-12)

    losses: list[float] = []
    feature_errors: list[Vector] = []
    for ridge in CANDIDATE_RIDGES:
        squared_errors = np.zeros(feature_count)
        for batches, held_out_products in zip(fold_batches, fold_products, strict=True):
            model = run_m_step(total_products - held_out_products, ridge)
            squared_errors += ConditionalGaussian(model, batches).sum_squared_residuals(column_starts)
        errors = squared_errors / observed_counts
        feature_errors.append(errors)
        losses.append(float(np.sqrt(np.add.reduceat(errors, column_starts) / column_variances).mean()))
        if len(losses) > 2 and losses[-1] > losses[-2] > losses[-3]:
            break
    best = min(range(len(losses)), key=losses.__getitem__)
    # The prior has the weight of the same number of rows in the full table as in the sample.
    ridge = max(CANDIDATE_RIDGES[best] * row_count / len(features), MIN_RIDGE)
    return RidgeSelection(ridge, pilot_model, feature_errors[best])
