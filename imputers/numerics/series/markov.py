"""A Markov chain for a categorical series, whose transitions are a logistic regression on covariates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Matrix, Rng
from imputers.numerics.linear.logistic import draw_classes, fit_logistic, softmax

MAX_FIT_ROWS = 10_000
UNKNOWN_STATE = -1


@dataclass(frozen=True, eq=False)
class MarkovChain:
    coefficients: Matrix
    """Of shape (1 + states + covariates, states): the intercept, the previous state, then the covariates."""

    @classmethod
    def fit(
        cls, states: Index, state_count: int, covariates: NDArray[np.float32], history: Index, rng: Rng | None
    ) -> MarkovChain:
        """`covariates` has shape (covariates, positions). With `rng`, fit to a Bayesian bootstrap sample."""
        previous = np.where(history > 0, np.roll(states, 1), UNKNOWN_STATE)
        positions = np.flatnonzero(states != UNKNOWN_STATE)
        positions = positions[:: -(-len(positions) // MAX_FIT_ROWS)]
        # The indicators are scaled up because persistence is expected: the ridge shrinks them less.
        indicators = previous[positions] == np.arange(state_count)[:, None]
        features = np.vstack([3 * indicators, covariates[:, positions]]).T
        weights = rng.exponential(size=len(positions)) if rng else np.ones(len(positions))
        coefficients = fit_logistic(features, states[positions], state_count, weights)
        coefficients[1 : 1 + state_count] *= 3
        return cls(coefficients)

    def impute_states(
        self, states: Index, covariates: NDArray[np.float32], history: Index, rng: Rng | None, is_causal: bool
    ) -> Index:
        """Complete `states`: a draw of the whole path with `rng`, or else the most probable at each position.

        All runs of unknown states advance together, one step at a time.
        """
        state_count, positions = self.coefficients.shape[1], np.flatnonzero(states == UNKNOWN_STATE)
        if not len(positions):
            return states
        starts_run = (np.diff(positions, prepend=-2) > 1) | (history[positions] == 0)
        run_starts = np.flatnonzero(starts_run)
        run_lengths = np.diff(run_starts, append=len(positions))
        logits = self.coefficients[0, :, None] + self.coefficients[1 + state_count :].T @ covariates
        # The last row, of zeros, serves the unknown state before a series' first position.
        state_logits = np.vstack([self.coefficients[1 : 1 + state_count], np.zeros(state_count)]).T

        def compute_transitions(at: Index) -> Matrix:
            """Return probabilities of shape (next state, previous state, positions)."""
            return softmax(logits[:, None, at] + state_logits[:, :, None])

        steps = [run_starts[run_lengths > offset] + offset for offset in range(run_lengths.max())]
        likelihoods = np.ones((state_count, len(positions)))
        for cells in [] if is_causal else steps[::-1]:
            cells = cells[np.append(history, 0)[positions[cells] + 1] > 0]
            following = positions[cells] + 1
            evidence = np.where(
                states[following] == UNKNOWN_STATE,
                likelihoods.take(cells + 1, axis=1, mode="clip"),
                states[following] == np.arange(state_count)[:, None],
            )
            message = np.einsum("npc,nc->pc", compute_transitions(following)[:, :-1], evidence) + 1e-300
            likelihoods[:, cells] = message / message.sum(axis=0)

        completed, probabilities = states.copy(), np.empty_like(likelihoods)
        for offset, cells in enumerate(steps):
            at = positions[cells]
            conditionals = compute_transitions(at) * likelihoods[:, None, cells] + 1e-300
            conditionals /= conditionals.sum(axis=0)
            if rng or not offset:
                previous = np.where(history[at] > 0, completed[at - 1], UNKNOWN_STATE)
                current = conditionals[:, previous, np.arange(len(at))]
            else:
                current = np.einsum("npc,pc->nc", conditionals[:, :-1], probabilities[:, cells - 1])
            probabilities[:, cells] = current
            completed[at] = draw_classes(current, rng) if rng else current.argmax(axis=0)
        return completed
