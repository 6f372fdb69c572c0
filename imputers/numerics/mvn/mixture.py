"""Mixture models for incomplete rows: in a component, numbers are jointly normal and categories independent.

Hunt & Jorgensen (2003), "Mixture model clustering for mixed data with missing information", Computational
Statistics & Data Analysis 41, 429-440. One mixture is sensitive to its initialisation and its number of
components, so many are averaged. Each is fitted without one fold of the rows, and the held-out errors
determine the weight of each number of components.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import batched, pairwise
from typing import Self

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.numerics.ensemble.stacking import compute_stacking_weights
from imputers.numerics.mvn.ridge_selection import sample_rows_within_budget
from imputers.numerics.sampling import create_folds
from imputers.numerics.threads import thread_map
lazy from imputers.numerics.mvn.mixture_kernels import accumulate_e_step, predict_leave_one_out

COMPONENT_COUNTS = (3, 7, 16, 32, 64)
"""The largest is used only up to MAX_TRAINING_ROWS rows, since it doubles the cost per row."""
FOLD_COUNT = 4
EM_ITERATIONS = 12
MAX_TRAINING_ROWS = 4000
MAX_ITERATION_COST = 2e7
RIDGE = 0.0003
CATEGORY_WEIGHT = 3.0
"""The distance between two levels in the k-means initialisation, in SDs of a numeric feature."""
MIN_PARALLEL_CELLS = 4000


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The positions of the numeric and the categorical columns in an encoded matrix."""

    numeric_features: Index
    categorical_features: list[tuple[slice, Matrix]]
    """For each categorical column, its features and their values at each level (levels, features)."""

    @cached_property
    def level_offsets(self) -> Index:
        """Each categorical column's offset when all levels are numbered consecutively, then their total."""
        return np.cumsum([0, *(len(level_coding) for _, level_coding in self.categorical_features)])

    def split_features(self, features: Matrix) -> tuple[Matrix, Index]:
        """Return the numeric values, and consecutive level codes (the total level count if missing)."""
        level_codes = np.empty((len(features), len(self.categorical_features)), dtype=np.intp)
        for category, (span, level_coding) in enumerate(self.categorical_features):
            nearest = (2 * features[:, span] @ level_coding.T - (level_coding**2).sum(axis=1)).argmax(axis=1)
            level_codes[:, category] = np.where(
                np.isnan(features[:, span.start]),
                self.level_offsets[-1],
                self.level_offsets[category] + nearest,
            )
        return features.take(self.numeric_features, axis=1), level_codes

    def encode_one_hot(self, level_codes: Index) -> Matrix:
        indicators = np.zeros((len(level_codes), self.level_offsets[-1] + 1))
        np.put_along_axis(indicators, level_codes, 1.0, axis=1)
        return indicators[:, :-1]


@dataclass(frozen=True, eq=False)
class _Mixture:
    means: Matrix
    precisions: np.ndarray
    log_constants: Vector
    """Each component's log weight, minus half the log-determinant of its covariance."""
    level_probabilities: Matrix
    """Shape (levels, components)."""

    @classmethod
    def from_statistics(cls, cross_products: np.ndarray, level_counts: Matrix, level_offsets: Index) -> Self:
        """Run the M step, shrinking each component towards the pooled covariance and level proportions."""
        feature_count = cross_products.shape[1] - 1
        sizes = cross_products[:, -1, -1] + 0.05  # keeps an empty component defined
        means = cross_products[:, -1, :-1] / sizes[:, None]
        scatter = cross_products[:, :-1, :-1] - cross_products[:, :-1, -1:] * means[:, None]
        pooled_covariance = scatter.sum(axis=0) / sizes.sum() + RIDGE * np.eye(feature_count)
        prior_size = 3 + feature_count / 4
        covariances = (scatter + prior_size * pooled_covariance) / (sizes + prior_size)[:, None, None]
        level_probabilities = level_counts
        if len(level_counts):
            prior_counts = _normalise_counts(level_counts.sum(axis=1, keepdims=True) + 0.5, level_offsets)
            level_probabilities = _normalise_counts(level_counts + prior_counts, level_offsets)
        log_constants = np.log(sizes) - np.linalg.slogdet(covariances)[1] / 2
        return cls(means, np.linalg.inv(covariances), log_constants, level_probabilities)

    @property
    def level_log_probabilities(self) -> Matrix:
        """With a last row of zeros, for a missing value."""
        return np.vstack([np.log(self.level_probabilities), np.zeros(len(self.means))])

    def compute_responsibilities(
        self,
        numeric_values: Matrix,
        indicators: Matrix,
        *,
        cross_products: np.ndarray | None = None,
        moments: np.ndarray | None = None,
    ) -> Matrix:
        """Run the E step, and accumulate into either `cross_products` or the missing cells' `moments`."""
        responsibilities = self.log_constants + indicators @ np.log(self.level_probabilities)
        outputs = [np.zeros((0, 0, 0)) if output is None else output for output in (cross_products, moments)]
        accumulate_e_step(numeric_values, self.means, self.precisions, responsibilities, *outputs)
        return responsibilities


def _normalise_counts(level_counts: Matrix, level_offsets: Index) -> Matrix:
    """Divide `level_counts` by their total in each categorical column."""
    totals = np.add.reduceat(level_counts, level_offsets[:-1])
    return level_counts / np.repeat(totals, np.diff(level_offsets), axis=0)


@dataclass(frozen=True, eq=False)
class PredictiveMoments:
    """Predictive means and variances, of shape (rows, features). A categorical feature has variance 1."""

    means: Matrix
    variances: Matrix


@dataclass(frozen=True, eq=False)
class HeldOutMoments(PredictiveMoments):
    """Every training cell, predicted from the rest of its row by mixtures fitted without the row."""

    masked_predictions: np.ndarray
    """Shape (missing numeric cells, columns): predictions with each column masked, numeric columns first."""


@dataclass(frozen=True, eq=False)
class MixtureEnsemble:
    layout: FeatureLayout
    members: list[_Mixture]
    weights: Vector

    def predict(self, features: Matrix) -> PredictiveMoments:
        """Predict the missing cells of `features`. The result is undefined in the observed cells."""
        numeric_values, level_codes = self.layout.split_features(features)
        indicators = self.layout.encode_one_hot(level_codes)
        moments, probabilities = np.zeros((2, *numeric_values.shape)), np.zeros(indicators.shape)
        for member, weight in zip(self.members, self.weights, strict=True):
            member_moments = np.zeros(moments.shape)
            responsibilities = member.compute_responsibilities(
                numeric_values, indicators, moments=member_moments
            )
            moments += weight * member_moments
            probabilities += weight * responsibilities @ member.level_probabilities.T
        return _assemble_moments(self.layout, features.shape, moments, probabilities)


def _assemble_moments(
    layout: FeatureLayout, shape: tuple[int, ...], moments: np.ndarray, probabilities: Matrix
) -> PredictiveMoments:
    """Convert the numeric columns' raw `moments` and the levels' `probabilities` to the encoded layout."""
    means, variances = np.empty(shape), np.ones(shape)
    means[:, layout.numeric_features] = moments[0]
    variances[:, layout.numeric_features] = np.maximum(moments[1] - moments[0] ** 2, 1e-9)
    for (span, level_coding), offset in zip(layout.categorical_features, layout.level_offsets, strict=False):
        means[:, span] = probabilities[:, offset : offset + len(level_coding)] @ level_coding
    return PredictiveMoments(means, variances)


def fit_mixtures(
    features: Matrix, initial_values: Matrix, layout: FeatureLayout, rng: Rng
) -> tuple[MixtureEnsemble, HeldOutMoments, int]:
    """Return the ensemble, its held-out predictions and its number of training rows.

    `initial_values` is a completed copy of `features`, which initialises the components.
    """
    row_count, parallel = len(features), features.size > MIN_PARALLEL_CELLS
    numeric_values, level_codes = layout.split_features(features)
    numeric_count, categorical_count = numeric_values.shape[1], level_codes.shape[1]
    training_rows = sample_rows_within_budget(features, MAX_TRAINING_ROWS, MAX_ITERATION_COST)
    # Each component needs enough rows, and few columns cannot separate many components.
    max_components = min(
        len(training_rows) / max(6, numeric_count / 2), 6 * (numeric_count + categorical_count)
    )
    candidates = COMPONENT_COUNTS if row_count <= MAX_TRAINING_ROWS else COMPONENT_COUNTS[:-1]
    component_counts = [count for count in candidates if count <= max_components] or [2]
    fold_count = min(FOLD_COUNT, row_count)
    specs: list[tuple[int, Mask]] = []
    for component_count in component_counts:
        folds = create_folds(np.argsort(rng.permutation(row_count)), fold_count)
        specs += [(component_count, folds == fold) for fold in range(fold_count)]

    def fit_member(job: tuple[tuple[int, Mask], Rng]) -> tuple[_Mixture, Mask]:
        (component_count, holdout_mask), member_rng = job
        rows = training_rows[~holdout_mask[training_rows]]
        member = _fit_mixture(
            numeric_values[rows], level_codes[rows], initial_values[rows], layout, component_count, member_rng
        )
        return member, holdout_mask

    fits = thread_map(fit_member, zip(specs, rng.spawn(len(specs)), strict=True), parallel=parallel)
    predictions = thread_map(
        lambda fold_fits: _predict_held_out(numeric_values, level_codes, layout, fold_fits),
        batched(fits, fold_count, strict=True),
        parallel=parallel,
    )
    observed_mask = ~np.isnan(features)
    errors = [
        (_assemble_moments(layout, features.shape, moments, probabilities).means - features)[observed_mask]
        for moments, probabilities, _ in predictions
    ]
    weights = compute_stacking_weights(np.array(errors), row_count)
    moments, probabilities, masked_predictions = (
        np.tensordot(weights, arrays, 1) for arrays in zip(*predictions, strict=True)
    )
    stacked = _assemble_moments(layout, features.shape, moments, probabilities)
    members = [member for member, _ in fits]
    ensemble = MixtureEnsemble(layout, members, np.repeat(weights / fold_count, fold_count))
    return ensemble, HeldOutMoments(stacked.means, stacked.variances, masked_predictions), len(training_rows)


def _predict_held_out(
    numeric_values: Matrix,
    level_codes: Index,
    layout: FeatureLayout,
    fold_fits: tuple[tuple[_Mixture, Mask], ...],
) -> tuple[np.ndarray, Matrix, np.ndarray]:
    """Return moments, level probabilities and masked predictions, from the member that held out each row."""
    moments = np.zeros((2, *numeric_values.shape))
    probabilities = np.zeros((len(numeric_values), layout.level_offsets[-1]))
    missing_rows = np.nonzero(np.isnan(numeric_values))[0]
    column_count = numeric_values.shape[1] + level_codes.shape[1]
    masked_predictions = np.zeros((len(missing_rows), column_count), dtype=np.float32)
    for member, holdout_mask in fold_fits:
        level_terms = member.level_log_probabilities[level_codes[holdout_mask]].transpose(0, 2, 1)
        level_terms = np.ascontiguousarray(level_terms)
        log_weights = member.log_constants + level_terms.sum(axis=2)
        cell_mask = holdout_mask[missing_rows]
        fold_moments, fold_predictions = moments.compress(holdout_mask, axis=1), masked_predictions[cell_mask]
        predict_leave_one_out(
            numeric_values[holdout_mask],
            member.means,
            member.precisions,
            log_weights,
            level_terms,
            fold_moments,
            fold_predictions,
        )
        moments[:, holdout_mask], masked_predictions[cell_mask] = fold_moments, fold_predictions
        # The kernel has overwritten `level_terms` with responsibilities.
        for category, (start, end) in enumerate(pairwise(layout.level_offsets)):
            level_probabilities = member.level_probabilities[start:end]
            probabilities[holdout_mask, start:end] = level_terms[:, :, category] @ level_probabilities.T
    return moments, probabilities, masked_predictions


def _fit_mixture(
    numeric_values: Matrix,
    level_codes: Index,
    initial_values: Matrix,
    layout: FeatureLayout,
    component_count: int,
    rng: Rng,
) -> _Mixture:
    responsibilities = _initialise_components(initial_values, layout, component_count, rng)
    indicators = layout.encode_one_hot(level_codes)
    design = np.column_stack([initial_values[:, layout.numeric_features], np.ones(len(numeric_values))])
    cross_products = np.array(
        [design[is_member].T @ design[is_member] for is_member in responsibilities.T > 0]
    )
    for _ in range(EM_ITERATIONS):
        model = _Mixture.from_statistics(
            cross_products, indicators.T @ responsibilities, layout.level_offsets
        )
        cross_products = np.zeros(cross_products.shape)
        responsibilities = model.compute_responsibilities(
            numeric_values, indicators, cross_products=cross_products
        )
    return _Mixture.from_statistics(cross_products, indicators.T @ responsibilities, layout.level_offsets)


def _initialise_components(values: Matrix, layout: FeatureLayout, component_count: int, rng: Rng) -> Matrix:
    """Return memberships from a few k-means iterations, with random feature weights for diversity."""
    weights = np.full(values.shape[1], CATEGORY_WEIGHT)
    weights[layout.numeric_features] = 1.0
    points = values * weights * np.sqrt(rng.standard_exponential(len(weights)))
    centres = points[rng.choice(len(points), component_count, replace=component_count > len(points))]
    for _ in range(4):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        memberships = np.eye(component_count)[nearest]
        centres = (memberships.T @ points + 0.01 * centres) / (memberships.sum(axis=0)[:, None] + 0.01)
    return memberships
