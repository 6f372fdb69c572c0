"""Draws from the posterior of a multivariate normal, given incomplete rows.

Tanner & Wong (1987), "The calculation of posterior distributions by data augmentation", JASA 82.
Schafer (1997), Analysis of Incomplete Multivariate Data, chapters 4 and 5.
"""

import numpy as np

from imputers.arrays import Matrix, Rng
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.em import compute_whitened_change, run_e_step, run_m_step
from imputers.numerics.mvn.pattern_batches import PatternBatch

FINITE_DIFFERENCE_STEP = 1e-3


def estimate_convergence_rate(mode: Gaussian, batches: list[PatternBatch], ridge: float) -> float:
    """Return the worst fraction of missing information, which is also the chain's rate of convergence.

    It is the largest eigenvalue of the Jacobian of the EM map at `mode`, computed by power iteration.
    """
    cholesky = np.linalg.cholesky(mode.covariance)
    baseline_update = run_m_step(run_e_step(mode, batches)[0], ridge)
    direction = np.random.default_rng(0).standard_normal((len(cholesky) + 1, len(cholesky)))
    rate = 0.0
    for iteration in range(60):
        direction[:-1] = (direction[:-1] + direction[:-1].T) / 2
        direction *= FINITE_DIFFERENCE_STEP / np.linalg.norm(direction)
        perturbed = Gaussian(
            mode.mean + cholesky @ direction[-1], mode.covariance + cholesky @ direction[:-1] @ cholesky.T
        )
        perturbed_update = run_m_step(run_e_step(perturbed, batches)[0], ridge)
        direction = compute_whitened_change(perturbed_update, baseline_update, mode.whitener)
        previous_rate, rate = rate, float(np.linalg.norm(direction) / FINITE_DIFFERENCE_STEP)
        if rate < 1e-6 or (iteration >= 5 and abs(rate - previous_rate) < 0.01 * abs(1 - rate)):
            break
    return rate


def run_chain(
    initial_model: Gaussian, batches: list[PatternBatch], ridge: float, step_count: int, rng: Rng
) -> Gaussian:
    """Alternate `step_count` times between drawing the missing values and drawing the parameters."""
    model = initial_model
    for _ in range(step_count):
        cross_products = np.zeros_like(model.precision)
        for batch in batches:
            completed = model.impute_batch(batch, rng)
            cross_products += completed.T @ completed
        model = _draw_parameters(cross_products, ridge, rng)
    return model


def _draw_parameters(cross_products: Matrix, ridge: float, rng: Rng) -> Gaussian:
    """Draw an inverse Wishart covariance by Bartlett's decomposition, then a normal mean given it."""
    row_count, mode = cross_products[-1, -1], run_m_step(cross_products, ridge)
    effective_row_count, feature_count = row_count * (1 + ridge), len(mode.mean)
    bartlett = np.tril(rng.standard_normal((feature_count, feature_count)))
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(effective_row_count - 1 - np.arange(feature_count))))
    factor = np.linalg.solve(bartlett, np.linalg.cholesky(effective_row_count * mode.covariance).T).T
    mean = mode.mean + factor @ rng.standard_normal(feature_count) / np.sqrt(row_count)
    return Gaussian(mean, factor @ factor.T)
