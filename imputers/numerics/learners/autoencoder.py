"""A denoising autoencoder for incomplete rows, trained by Adam on the observed cells only.

Vincent, Larochelle, Bengio & Manzagol (2008), "Extracting and composing robust features with denoising
autoencoders", ICML, 1096-1103. The input is a row with some cells masked, together with the mask, and the
loss is computed on the masked cells. Holdout cells are used for early stopping.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks

type FloatArray = NDArray[np.floating]

BATCH_ROWS = 128
LEARNING_RATE = 0.004
WEIGHT_DECAY_ROWS = 100
"""The weight decay is this divided by the number of rows."""
AVERAGING_RATE = 0.02
"""Predictions use an exponential moving average of the weights, with this rate."""
VALIDATION_INTERVAL = 50
PATIENCE = 4
HOLDOUT_FRACTION = 0.1
MAX_HOLDOUT_ROWS = 2000
CHUNK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Network:
    source_columns: Index
    """Each feature's column, numbered consecutively from 0."""
    hidden_size: int
    weights: FloatArray
    """All layers in one vector, so that an Adam step takes few array operations."""

    @classmethod
    def initialise_randomly(cls, source_columns: Index, hidden_size: int, rng: Rng) -> Self:
        layer_sizes = _get_layer_sizes(source_columns, hidden_size)
        weight_count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(layer_sizes))
        network = cls(source_columns, hidden_size, np.zeros(weight_count, np.float32))
        # The output layer starts at 0, which predicts the means.
        for layer in network.split_layers(network.weights)[:-1]:
            layer[1:] = rng.standard_normal(layer[1:].shape) / np.sqrt(len(layer))
        return network

    def split_layers(self, vector: FloatArray) -> list[FloatArray]:
        """Return per-layer views of a vector shaped like `weights`. A layer's first row holds its biases."""
        layers, start = [], 0
        for inputs, outputs in pairwise(_get_layer_sizes(self.source_columns, self.hidden_size)):
            end = start + (inputs + 1) * outputs
            layers.append(vector[start:end].reshape(-1, outputs))
            start = end
        return layers

    def compute_activations(self, values: FloatArray, input_mask: Mask) -> list[FloatArray]:
        """Return each layer's input, then the reconstruction. `input_mask` has shape (rows, columns)."""
        *hidden_layers, output_layer = self.split_layers(self.weights)
        activations = [np.hstack([values * input_mask[:, self.source_columns], ~input_mask])]
        for layer in hidden_layers:
            activations.append(np.maximum(activations[-1] @ layer[1:] + layer[0], 0))
        return [*activations, activations[-1] @ output_layer[1:] + output_layer[0]]

    def compute_gradient(self, values: FloatArray, input_mask: Mask, loss_mask: Mask) -> FloatArray:
        """Return the gradient of half the squared error per row, over the cells in `loss_mask`."""
        *activations, reconstruction = self.compute_activations(values, input_mask)
        errors = (reconstruction - values) * loss_mask[:, self.source_columns] / len(values)
        gradient = np.empty_like(self.weights)
        layers, layer_gradients = self.split_layers(self.weights), self.split_layers(gradient)
        for depth in reversed(range(len(layers))):
            layer_gradients[depth][0] = errors.sum(axis=0)
            layer_gradients[depth][1:] = activations[depth].T @ errors
            if depth:
                errors = errors @ layers[depth][1:].T * (activations[depth] > 0)
        return gradient


def _get_layer_sizes(source_columns: Index, hidden_size: int) -> list[int]:
    feature_count, column_count = len(source_columns), int(source_columns[-1]) + 1
    return [feature_count + column_count, hidden_size, hidden_size, feature_count]


@dataclass(frozen=True, eq=False)
class Autoencoder:
    network: Network
    mean: Vector
    scale: Vector

    def prepare_inputs(self, features: Matrix) -> tuple[Matrix, Mask]:
        """Return the standardised features with 0 for NaN, and the mask (rows, columns) of observed cells."""
        column_starts = np.flatnonzero(np.diff(self.network.source_columns, prepend=-1))
        values = np.nan_to_num((features - self.mean) / self.scale, copy=False)
        return values, ~np.isnan(features[:, column_starts])

    def reconstruct_rows(self, features: Matrix) -> Matrix:
        """Estimate every cell of `features`. A row with no observed value gets the means."""
        standardised = np.empty(features.shape)
        for rows in make_chunks(len(features), CHUNK_ROWS):
            values, observed_mask = self.prepare_inputs(features[rows])
            reconstruction = self.network.compute_activations(values, observed_mask)[-1]
            standardised[rows] = reconstruction * observed_mask.any(axis=1, keepdims=True)
        return self.mean + self.scale * standardised


@dataclass(frozen=True, eq=False)
class AutoencoderFit:
    model: Autoencoder
    step_count: int
    converged: bool
    errors: Vector
    """Per feature, the sum of squared errors in the holdout cells."""
    baseline_errors: Vector
    """The same for mean imputation."""


class _Trainer:
    """AdamW: Loshchilov & Hutter (2019), "Decoupled weight decay regularization", ICLR."""

    def __init__(self, averaged_network: Network, values: FloatArray, masking_rate: float, rng: Rng) -> None:
        self.averaged_network = averaged_network
        self.network = replace(averaged_network, weights=averaged_network.weights.copy())
        self.values, self.masking_rate, self.rng = values, masking_rate, rng
        self.first_moment, self.second_moment = np.zeros((2, len(averaged_network.weights)), np.float32)
        self.step_count = 0

    def run_steps(self, training_mask: Mask, step_count: int) -> None:
        weights, averaged_weights = self.network.weights, self.averaged_network.weights
        for _ in range(step_count):
            self.step_count += 1
            rows = self.rng.integers(len(training_mask), size=BATCH_ROWS)
            batch_mask = training_mask[rows]
            input_mask = batch_mask & (self.rng.random(batch_mask.shape) > self.masking_rate)
            gradient = self.network.compute_gradient(self.values[rows], input_mask, batch_mask & ~input_mask)
            gradient += 1e-12  # an inactive unit's moments would decay to subnormal numbers, which are slow
            self.first_moment += 0.1 * (gradient - self.first_moment)
            self.second_moment += max(0.01, 1 / self.step_count) * (gradient * gradient - self.second_moment)
            weights *= 1 - LEARNING_RATE * min(1.0, WEIGHT_DECAY_ROWS / len(training_mask))
            weights -= LEARNING_RATE * self.first_moment / (np.sqrt(self.second_moment) + 1e-7)
            averaged_weights += max(AVERAGING_RATE, 2 / (self.step_count + 1)) * (weights - averaged_weights)


def fit_autoencoder(
    features: Matrix,
    source_columns: Index,
    *,
    hidden_size: int,
    masking_rate: float,
    max_steps: int,
    rng: Rng,
) -> AutoencoderFit:
    """Fit `features` (rows, features), each of which has an observed value.

    `source_columns` gives each feature's column; a column's features are contiguous.
    """
    source_columns = np.unique(source_columns, return_inverse=True)[1]
    column_sds = np.sqrt(np.bincount(source_columns, np.nanvar(features, axis=0)))[source_columns]
    network = Network.initialise_randomly(source_columns, hidden_size, rng)
    model = Autoencoder(network, np.nanmean(features, axis=0), np.where(column_sds, column_sds, 1))
    values, observed_mask = model.prepare_inputs(features)
    holdout_rows = rng.permutation(len(features))[:MAX_HOLDOUT_ROWS]
    holdout_mask = observed_mask[holdout_rows]
    holdout_mask &= rng.random(holdout_mask.shape) < HOLDOUT_FRACTION
    training_mask = observed_mask.copy()
    training_mask[holdout_rows] &= ~holdout_mask
    trainer = _Trainer(network, values.astype(np.float32), masking_rate, rng)

    def compute_holdout_errors() -> Vector:
        activations = network.compute_activations(trainer.values[holdout_rows], training_mask[holdout_rows])
        return ((activations[-1] - values[holdout_rows]) ** 2 * holdout_mask[:, source_columns]).sum(axis=0)

    best_errors = baseline_errors = compute_holdout_errors()
    best_weights, best_step, converged = network.weights.copy(), 0, False
    while trainer.step_count < max_steps:
        if trainer.step_count >= 1.2 * best_step + PATIENCE * VALIDATION_INTERVAL:
            converged = True
            break
        trainer.run_steps(training_mask, min(VALIDATION_INTERVAL, max_steps - trainer.step_count))
        errors = compute_holdout_errors()
        if errors.sum() < 0.999 * best_errors.sum():
            best_errors, best_weights, best_step = errors, network.weights.copy(), trainer.step_count
    trainer.network.weights[:] = network.weights[:] = best_weights
    trainer.run_steps(observed_mask, best_step // 4)  # fine-tune with the holdout cells included
    return AutoencoderFit(model, best_step, converged, best_errors, baseline_errors)
