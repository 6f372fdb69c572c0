"""Predictive mean matching: for each recipient, draw one of the donors with the nearest predictions."""

import numpy as np

from imputers.arrays import Index, Rng, Vector
from imputers.numerics.sorting import KEY_BITS, sort_with_indices

MAX_KEY = 2 ** (KEY_BITS - 1)
"""Predictions are quantised to integer keys from 0 to this. Any finer difference is rounding noise."""
MAX_UNWEIGHTED_TIE_SIZE = 5


class DonorMatcher:
    """Donors sorted by prediction, so that a draw costs one binary search."""

    def __init__(self, donor_predictions: Vector, donor_count: int) -> None:
        self._donor_count = min(donor_count, len(donor_predictions))
        self._minimum, self._maximum = float(donor_predictions.min()), float(donor_predictions.max())
        prediction_range = self._maximum - self._minimum
        is_constant = not prediction_range > 1e-13 * abs(self._minimum)
        self._key_scale = 0.0 if is_constant else MAX_KEY / prediction_range
        self._donor_keys, self._donor_order = self._sort_keys(donor_predictions)

    def _sort_keys(self, predictions: Vector) -> tuple[Index, Index]:
        """Return the predictions as sorted integer keys, and the original index of each key."""
        scaled = np.subtract(predictions, self._minimum, dtype=float)
        scaled *= self._key_scale
        # Adding 2**52 rounds to an integer in the low bits, and `sort_with_indices` discards the high ones.
        scaled += 2.0**52
        return sort_with_indices(scaled.view(np.int64))

    def draw_donors(self, recipient_predictions: Vector, rng: Rng) -> Index:
        """Draw one of each recipient's `donor_count` nearest donors, as an index into `donor_predictions`."""
        donor_keys, donor_count = self._donor_keys, self._donor_count
        clipped_predictions = np.minimum(np.maximum(recipient_predictions, self._minimum), self._maximum)
        # Sorted queries keep the binary search cache-local.
        recipient_keys, recipient_order = self._sort_keys(clipped_predictions)
        # The nearest donors are contiguous in sorted order: locate each window by its midpoint.
        doubled_midpoints = donor_keys[:-donor_count] + donor_keys[donor_count:]
        positions = doubled_midpoints.searchsorted(2 * recipient_keys)
        positions += (rng.random(len(positions)) * donor_count).astype(np.intp)

        drawn_keys = donor_keys.take(positions)
        is_tied = donor_keys.take(positions + 1, mode="wrap") == drawn_keys
        is_tied |= donor_keys.take(positions - 1) == drawn_keys
        if is_tied.any():
            positions[is_tied] = _break_ties(donor_keys, drawn_keys[is_tied], rng)
        donor_indices = np.empty(len(positions), dtype=np.intp)
        donor_indices[recipient_order] = self._donor_order.take(positions)
        return donor_indices


def _break_ties(donor_keys: Index, drawn_keys: Index, rng: Rng) -> Index:
    """For each drawn key, draw a position among the equal `donor_keys`.

    In a large tie, such as a whole group, Bayesian-bootstrap weights keep the imputed datasets from all
    having the same distribution.
    """
    starts, ends = donor_keys.searchsorted(drawn_keys), donor_keys.searchsorted(drawn_keys, "right")
    if (ends - starts).max() <= MAX_UNWEIGHTED_TIE_SIZE:
        return starts + (rng.random(len(starts)) * (ends - starts)).astype(np.intp)
    cumulative_weights = np.concatenate([[0.0], np.cumsum(rng.standard_exponential(len(donor_keys)))])
    thresholds = rng.uniform(cumulative_weights[starts], cumulative_weights[ends])
    return np.minimum(cumulative_weights.searchsorted(thresholds, "right"), ends) - 1
