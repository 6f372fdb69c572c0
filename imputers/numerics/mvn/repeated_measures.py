"""A multivariate normal regression of an outcome over visits, and reference-based draws from it.

Carpenter, Roger & Kenward (2013), "Analysis of longitudinal trials with protocol deviation", Journal of
Biopharmaceutical Statistics 23(6), 1352-1371.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Rng

MIN_CHAIN_COUNT, MAX_CHAIN_COUNT = 8, 64
MAX_CELLS = 2**19
"""Over all chains. A large trial gets fewer chains, so that their arrays stay in the CPU cache."""
BURN_IN_ITERATIONS = 30
RETAINED_ITERATIONS = 50
PRIOR_VARIANCE_FRACTION = 1e-6

type Tensor = NDArray[np.float64]


class Strategy(StrEnum):
    """What is assumed of a subject's outcome after dropout."""

    MAR = auto()
    JUMP_TO_REFERENCE = auto()
    COPY_REFERENCE = auto()
    COPY_INCREMENTS = auto()


def group_patterns(missing_mask: Mask) -> list[tuple[Mask, Index]]:
    """Return each pattern that has a missing visit, with its subjects."""
    patterns, codes = np.unique(missing_mask, axis=0, return_inverse=True)
    return [
        (pattern, np.flatnonzero(codes == code)) for code, pattern in enumerate(patterns) if pattern.any()
    ]


def draw_conditionally(
    y: Tensor, means: Tensor, precision: Tensor, patterns: list[tuple[Mask, Index]], rng: Rng
) -> None:
    """Draw the missing visits of `y` (chains, subjects, visits) in place, given the others."""
    for is_missing, subjects in patterns:
        rows, subject_means, values = precision[:, is_missing], means[:, subjects], y[:, subjects]
        covariance = np.linalg.inv(rows[:, :, is_missing])
        deviations = (values - subject_means)[:, :, ~is_missing]
        noise = rng.standard_normal((len(y), len(subjects), covariance.shape[1]))
        values[:, :, is_missing] = (
            subject_means[:, :, is_missing]
            - deviations @ (covariance @ rows[:, :, ~is_missing]).mT
            + noise @ np.linalg.cholesky(covariance).mT
        )
        y[:, subjects] = values


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws of the coefficients and of the precision matrix, under a flat and a Jeffreys prior."""

    coefficients: Matrix
    precisions: Tensor

    @classmethod
    def run_sampler(cls, y: Matrix, x: Tensor, rng: Rng) -> Posterior:
        """`y` has shape (subjects, visits), and `x` (subjects, visits, regressors) has full rank."""
        draws = list(_iter_gibbs_draws(y, x, rng))[BURN_IN_ITERATIONS:]
        return cls(*(np.concatenate(parts) for parts in zip(*draws, strict=True)))


def _iter_gibbs_draws(y: Matrix, x: Tensor, rng: Rng) -> Iterator[tuple[Matrix, Tensor]]:
    """Run data augmentation in many chains at once."""
    subject_count, visit_count, regressor_count = x.shape
    chain_count = min(max(MAX_CELLS // y.size, MIN_CHAIN_COUNT), MAX_CHAIN_COUNT)
    patterns, flat_x = group_patterns(np.isnan(y)), x.reshape(-1, regressor_count)
    cross_products = np.einsum("isk,itl->stkl", x, x, optimize=True).reshape(visit_count**2, -1)
    prior_scatter = PRIOR_VARIANCE_FRACTION * (np.nanvar(y) or 1.0) * np.eye(visit_count)
    completed = np.tile(np.where(np.isnan(y), np.nanmean(y, axis=0), y), (chain_count, 1, 1))
    precision = np.tile(np.eye(visit_count) / (np.nanvar(y) or 1.0), (chain_count, 1, 1))
    diagonal = np.arange(visit_count)
    for _ in range(BURN_IN_ITERATIONS + RETAINED_ITERATIONS):
        information = (precision.reshape(chain_count, -1) @ cross_products).reshape(
            -1, regressor_count, regressor_count
        )
        scores = (completed @ precision).reshape(chain_count, -1) @ flat_x
        noise = np.linalg.cholesky(information) @ rng.standard_normal((chain_count, regressor_count, 1))
        coefficients = np.linalg.solve(information, scores[:, :, None] + noise)[:, :, 0]
        means = (coefficients @ flat_x.T).reshape(completed.shape)
        residuals = completed - means
        # Bartlett's decomposition of a Wishart matrix.
        factor = np.tril(rng.standard_normal(precision.shape), -1)
        factor[:, diagonal, diagonal] = np.sqrt(
            rng.chisquare(subject_count - diagonal, (chain_count, visit_count))
        )
        root = np.linalg.cholesky(np.linalg.inv(residuals.mT @ residuals + prior_scatter)) @ factor
        precision = root @ root.mT
        yield coefficients, precision
        draw_conditionally(completed, means, precision, patterns, rng)


class TrialSampler:
    """Draws one trial's missing visits: intermittent ones under MAR, then those after dropout by strategy."""

    def __init__(self, y: Matrix, x: Tensor, reference_x: Tensor, strategies: NDArray[np.str_]) -> None:
        """`reference_x` is `x` with every subject in the reference arm."""
        self._y, self._x, self._reference_x, self._strategies = y, x, reference_x, strategies[:, None]
        missing_mask = np.isnan(y)
        self._dropout_mask = np.logical_and.accumulate(missing_mask[:, ::-1], axis=1)[:, ::-1]
        self._last_visits = (~self._dropout_mask).sum(axis=1, keepdims=True) - 1
        is_intermittent = (missing_mask & ~self._dropout_mask).any(axis=1, keepdims=True)
        self._intermittent_patterns = group_patterns(missing_mask & is_intermittent)
        self._dropout_patterns = group_patterns(self._dropout_mask)

    def draw_outcomes(self, coefficients: np.ndarray, precision: Matrix, rng: Rng) -> Matrix:
        own_means, reference_means = self._x @ coefficients, self._reference_x @ coefficients
        completed = self._y[None].copy()
        draw_conditionally(completed, own_means[None], precision[None], self._intermittent_patterns, rng)
        last_effects = np.take_along_axis(own_means - reference_means, self._last_visits, axis=1)
        means = np.select(
            [
                self._strategies == Strategy.COPY_REFERENCE,
                (self._strategies == Strategy.MAR) | ~self._dropout_mask,
                self._strategies == Strategy.COPY_INCREMENTS,
            ],
            [reference_means, own_means, reference_means + last_effects * (self._last_visits >= 0)],
            reference_means,
        )
        draw_conditionally(completed, means[None], precision[None], self._dropout_patterns, rng)
        return completed[0]
