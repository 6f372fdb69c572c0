"""Convergence of chained equations, by the criterion of the engine's stopping rule.

R-hat (Gelman & Rubin 1992, Statistical Science 7(4), 457-472) is shown beside it, from the second half of
each chain. It does not decide: over a few autocorrelated iterations, it is high for converged chains too.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.arrays import Matrix, Vector
from imputers.engine.chained.stopping_rule import MIN_ITERATIONS
from imputers.formatting import format_count, format_names
from imputers.result import Imputation, Traces

MIN_SUGGESTED_ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class Convergence:
    verdict: str
    is_converged: bool
    traces: Traces | None = None
    table: pd.DataFrame | None = None
    """By column, the worst first: r_hat (the larger of the mean's and the SD's), and settled."""

    @property
    def suggested_iteration_count(self) -> int:
        return max(MIN_SUGGESTED_ITERATIONS, 2 * self.traces.iteration_count) if self.traces else 0


def convergence(result: Imputation) -> Convergence:
    """Test whether the chains of an imputation have converged.

    Parameters
    ----------
    result : Imputation
        The test requires 5 iterations, and R-hat also 2 imputed datasets.

    Returns
    -------
    Convergence
        With `is_converged`, `verdict` (a sentence) and `table` (R-hat and the outcome by column, or None).

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["airquality"].path), "bayes", m=5, iterations=20)
    >>> convergence(result).is_converged
    True
    """
    traces = result.traces
    if traces is None:
        return Convergence(
            "No column was imputed by chained equations, so there are no traces to check.", True
        )
    iteration_count, m = traces.iteration_count, len(traces.mean)
    if iteration_count == 1 and len(traces.columns) == 1 and result.recipe.iterations is None:
        verdict = (
            "Only one column is modelled, so each dataset is imputed in one step and needs no iterations."
        )
        return Convergence(verdict, True)
    if iteration_count < MIN_ITERATIONS:
        verdict = (
            f"Checking convergence takes {MIN_ITERATIONS} iterations, and the chains ran for "
            f"{iteration_count}."
        )
        return Convergence(verdict, False, traces)
    unconverged_names = traces.unconverged_columns
    duration = f"After {format_count(iteration_count, 'iteration')}"
    if unconverged_names:
        verdict = (
            f"{duration} the imputation of {format_names(unconverged_names)} may not have converged: the "
            "imputed values still depend on their initial values."
        )
    else:
        verdict = (
            f"{duration} the imputed values no longer depend on their initial values: the imputation has "
            "converged."
        )
    return Convergence(verdict, not unconverged_names, traces, _diagnose_columns(traces) if m > 1 else None)


def compute_r_hat(chains: Matrix) -> Vector:
    """Return R-hat for each statistic, from draws of shape (chains, iterations, statistics)."""
    iteration_count = chains.shape[1]
    offsets = chains - chains[:1, :1]
    within_variance = offsets.var(axis=1, ddof=1).mean(axis=0)
    between_variance = offsets.mean(axis=1).var(axis=0, ddof=1)
    # A column that is an exact function of others varies only by rounding error.
    rounding_variance = (1e-9 * np.abs(chains).max(axis=(0, 1))) ** 2 + 1e-300
    variance_ratio = between_variance / (within_variance + rounding_variance)
    r_hat = np.sqrt((iteration_count - 1) / iteration_count + variance_ratio)
    return np.where(between_variance > rounding_variance, r_hat, 1.0)


def _diagnose_columns(traces: Traces) -> pd.DataFrame:
    """Return `Convergence.table`."""
    chains = np.nan_to_num(np.concatenate([traces.mean, traces.sd], axis=2))[:, traces.iteration_count // 2 :]
    table = pd.DataFrame(
        {
            "r_hat": compute_r_hat(chains).reshape(2, -1).max(axis=0),
            "settled": ~np.isin(traces.columns, traces.unconverged_columns),
        },
        pd.Index(traces.columns, name="column"),
    )
    return table.sort_values(["settled", "r_hat"], ascending=[True, False])
