"""Random draws around a blend's predictions, from its out-of-sample errors.

A draw has three parts. A multiplier bootstrap of the errors perturbs the prediction, which represents the
model's uncertainty; all columns share the multipliers. A residual comes from a row with a similar
prediction, rescaled by the two rows' predictive variances. The residual's quantile comes from a Gaussian
copula, so that the imputed values in a row are correlated.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.ensemble.blend import OutOfSamplePredictions
from imputers.numerics.linear.logistic import draw_classes
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.pattern_batches import make_batches

MULTIPLIER_COUNT = 256
"""Rows share this many bootstrap multipliers, so that memory use does not grow with the number of rows."""
RESIDUAL_DONOR_COUNT = 40
VALUE_DONOR_COUNT = 10
SHARPENING_POWERS = (1.0, 1.25, 1.5, 2.0, 3.0)
MIN_RELATIVE_PROBABILITY = 1e-3
CHUNK_CELLS = 4096


class GaussianCopula:
    """Uniform variates for the missing cells of `features`, correlated as in the normal model."""

    def __init__(self, gaussian: Gaussian, features: Matrix) -> None:
        self._shape = features.shape
        self._batches = []
        for batch in make_batches(features):
            covariances = batch.compute_covariances(gaussian.precision)[0].transpose(2, 0, 1)
            sds = np.sqrt(np.einsum("pii->pi", covariances))
            factors = (np.linalg.cholesky(covariances) / sds[:, :, None]).astype(np.float32)
            missing_features = batch.expand_to_rows(batch.missing_features)
            self._batches.append((batch.rows, missing_features, factors, batch.row_patterns))

    def draw_uniforms(self, rng: Rng) -> Matrix:
        """Return a matrix shaped like `features`, which is undefined in the observed cells."""
        uniforms = np.empty((self._shape[0], self._shape[1] + 1))
        for rows, missing_features, factors, row_patterns in self._batches:
            noise = rng.standard_normal(missing_features.shape)
            row_factors = factors if row_patterns is None else factors[row_patterns]
            uniforms[rows, missing_features] = ndtr(np.einsum("rij,jr->ir", row_factors, noise))
        return uniforms[:, :-1]


def _compute_influences(out_of_sample: OutOfSamplePredictions, errors: Matrix) -> tuple[np.ndarray, float]:
    """Return each multiplier group's influence (1 + features, outputs, groups) on a ridge fit to `errors`.

    Out-of-sample errors already include the model's variance, which the bootstrap adds again. The second
    result is the factor that removes it from them.
    """
    design = np.column_stack([np.ones(len(errors)), out_of_sample.x])
    design[:, out_of_sample.target_features.start + 1 : out_of_sample.target_features.stop + 1] = 0.0
    gram = design.T @ design
    term_count = len(gram)
    inverse = np.linalg.inv(gram + np.diag(np.append(0.0, np.full(term_count - 1, term_count / 4))))
    shrinkage = float(1 + np.vdot(inverse @ gram, gram @ inverse) / len(design)) ** -0.5

    groups = out_of_sample.row_indices % MULTIPLIER_COUNT
    order = np.argsort(groups, kind="stable")
    occupied_groups, group_starts = np.unique(groups[order], return_index=True)
    row_influences = design[order] @ inverse
    influences = np.zeros((term_count, errors.shape[1], MULTIPLIER_COUNT), dtype=np.float32)
    for output, output_errors in enumerate(shrinkage * (errors - errors.mean(axis=0))[order].T):
        group_sums = np.add.reduceat(row_influences * output_errors[:, None], group_starts)
        influences[:, output, occupied_groups] = group_sums.T
    return influences, shrinkage


@dataclass(frozen=True, eq=False)
class ParameterDraw:
    """The perturbation of the model for one imputed dataset."""

    multipliers: Vector
    """Their expectation is 1, which removes any linear trend that remains in the learners' errors."""
    row_weights: Vector
    """Bayesian-bootstrap weights of the training rows."""

    @classmethod
    def from_rng(cls, row_count: int, rng: Rng) -> Self:
        return cls(1 + rng.standard_normal(MULTIPLIER_COUNT), rng.standard_exponential(row_count))

    @classmethod
    def create_unperturbed(cls, row_count: int) -> Self:
        return cls(np.ones(MULTIPLIER_COUNT), np.ones(row_count))

    def compute_perturbation(self, influences: np.ndarray, x: Matrix) -> Matrix:
        coefficients = influences @ self.multipliers
        return coefficients[0] + x @ coefficients[1:]


class NumericSampler:
    """Draws for a numeric column: donors' residuals, or values if it is discrete or has a point mass."""

    def __init__(
        self, out_of_sample: OutOfSamplePredictions, observed_values: Vector, centre: float, scale: float
    ) -> None:
        """`observed_values` is `centre + scale * y`, and draws are returned in the same units."""
        self._centre, self._scale = centre, scale
        y, predictions = out_of_sample.y[:, 0], out_of_sample.predictions[:, 0]
        errors = y - predictions
        # The absolute error is modelled as a non-decreasing linear function of the mixtures' SD.
        sds = np.sqrt(out_of_sample.variance)
        mean_error, mean_sd = np.abs(errors).mean() + 1e-12, sds.mean()
        slope = (sds - mean_sd) @ np.abs(errors) / ((sds - mean_sd) @ (sds - mean_sd) + mean_sd**2)
        self._error_slope = float(np.clip(slope, 0, 0.95 * mean_error / mean_sd))
        self._error_intercept = mean_error - self._error_slope * mean_sd
        errors = errors / self._predict_error_scale(out_of_sample.variance)
        self._influences, shrinkage = _compute_influences(out_of_sample, errors[:, None])

        value_counts = np.unique(y, return_counts=True)[1]
        is_discrete = len(value_counts) <= min(20, len(y) / 3)
        self._copies_values = is_discrete or value_counts.max() > max(len(y) / 4, 2)
        if self._copies_values:
            donor_count, donor_values = min(VALUE_DONOR_COUNT, 2 + len(y) // 10), observed_values
        else:
            donor_count, donor_values = min(RESIDUAL_DONOR_COUNT, len(y)), shrinkage * errors
        order = np.argsort(predictions, kind="stable")
        self._donor_count = donor_count
        self._donor_rows, self._donor_values = out_of_sample.row_indices[order], donor_values[order]
        self._window_midpoints = (predictions[order][:-donor_count] + predictions[order][donor_count:]) / 2

    def _predict_error_scale(self, variances: Vector) -> Vector:
        return self._error_intercept + self._error_slope * np.sqrt(variances)

    def draw_values(
        self, predictions: Vector, variances: Vector, x: Matrix, uniforms: Vector, parameters: ParameterDraw
    ) -> Vector:
        error_scales = self._predict_error_scale(variances)
        locations = predictions + error_scales * parameters.compute_perturbation(self._influences, x)[:, 0]
        window_starts = self._window_midpoints.searchsorted(locations)
        donor_weights = parameters.row_weights[self._donor_rows]
        drawn = np.concatenate(
            [
                self._select_quantiles(window_starts[chunk], uniforms[chunk], donor_weights)
                for chunk in make_chunks(len(window_starts), CHUNK_CELLS)
            ]
        )
        if self._copies_values:
            return drawn
        return self._centre + self._scale * (locations + error_scales * drawn)

    def _select_quantiles(self, window_starts: Index, uniforms: Vector, donor_weights: Vector) -> Vector:
        """Return the weighted quantile at `uniforms` of each window of donors."""
        donors = window_starts[:, None] + np.arange(self._donor_count)
        donors = window_starts[:, None] + self._donor_values[donors].argsort(axis=1)
        values, weights = self._donor_values[donors], donor_weights[donors]
        cumulative_weights = weights.cumsum(axis=1)
        ranks = (cumulative_weights[:, :-1] < uniforms[:, None] * cumulative_weights[:, -1:]).sum(axis=1)
        quantiles = values[np.arange(len(ranks)), ranks]
        if self._copies_values:
            return quantiles
        # The perturbation already shifts the mean. Centring k weighted donors removes 2 / (k + 1) of their
        # variance, which the last factor restores.
        means = np.einsum("ij,ij->i", values, weights) / cumulative_weights[:, -1]
        return (quantiles - means) * np.sqrt((self._donor_count + 1) / (self._donor_count - 1))


class CategoricalSampler:
    """Draws for a categorical column, from least-squares scores that are calibrated to probabilities."""

    def __init__(self, out_of_sample: OutOfSamplePredictions, scores: Matrix, indicators: Matrix) -> None:
        """`scores` and the observed one-hot `indicators` have shape (rows, classes)."""
        self._min_scores = MIN_RELATIVE_PROBABILITY * indicators.mean(axis=0) + 1e-12
        self._power = min(
            SHARPENING_POWERS,
            key=lambda power: ((self._compute_probabilities(scores, power) - indicators) ** 2).sum(),
        )
        probabilities = self._compute_probabilities(scores, self._power)
        self._mean_variances = (probabilities * (1 - probabilities)).mean(axis=0) + 1e-9
        self._influences = _compute_influences(out_of_sample, indicators - probabilities)[0]

    def _compute_probabilities(self, scores: Matrix, power: float) -> Matrix:
        sharpened = np.maximum(scores, self._min_scores) ** power
        return sharpened / sharpened.sum(axis=1, keepdims=True)

    def draw_codes(
        self,
        scores: Matrix,
        x: Matrix,
        uniforms: Matrix,
        is_ordinal: bool,
        parameters: ParameterDraw,
        rng: Rng,
    ) -> Index:
        """`uniforms` has one column per threshold between classes if `is_ordinal`, else one per class."""
        probabilities = self._compute_probabilities(scores, self._power)
        # As on the logit scale, a probability near 0 or 1 changes little.
        shifts = parameters.compute_perturbation(self._influences, x) / self._mean_variances
        perturbed = probabilities + probabilities * (1 - probabilities) * shifts.clip(-1, 1)
        probabilities = self._compute_probabilities(perturbed, 1.0)
        rows = np.arange(len(probabilities))
        if is_ordinal:
            cumulative = probabilities.cumsum(axis=1)[:, :-1]
            median_thresholds = np.abs(cumulative - 0.5).argmin(axis=1)
            return (cumulative < uniforms[rows, median_thresholds, None]).sum(axis=1)
        modes = probabilities.argmax(axis=1)
        is_mode = uniforms[rows, modes] > 1 - probabilities[rows, modes]
        probabilities[rows, modes] = 0.0
        return np.where(is_mode, modes, draw_classes(probabilities.T, rng))
