"""Combines a chain's last iterations into a single imputation whose sampling errors cancel.

Each incomplete row is taken whole from one iteration, so it keeps its distribution and its constraints.
"""

from collections.abc import Sequence

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.catalog import create_method
from imputers.data.missing_index import MissingIndex
from imputers.engine.chained.chain_spec import ChainSpec
from imputers.numerics.ensemble.balanced_sampling import select_balanced_draws

CANDIDATE_COUNT = 4
MAX_INCOMPLETE_ROWS = 1000
"""With more, the sampling errors are too small to be worth the time."""
BLOCK_ROWS = 250


def should_balance(spec: ChainSpec, missing_index: MissingIndex) -> bool:
    plan = spec.plan
    return bool(
        plan.recipe.m == 1
        and not plan.recipe.per_column
        # The iterations of a shorter chain have not converged.
        and (plan.recipe.iterations is None or plan.recipe.iterations > CANDIDATE_COUNT)
        and missing_index.counts.max() <= MAX_INCOMPLETE_ROWS
        # The rows of a cluster share their draws.
        and not plan.structure.cluster_columns
        and all(model.draws for model in spec.models.values())
        and create_method(plan.recipe.method, plan.recipe.params).balances_iterations
        and 0 < len(np.unique(missing_index.get_coordinates()[0])) <= MAX_INCOMPLETE_ROWS
    )


def merge_candidates(
    candidates: Sequence[Vector], spec: ChainSpec, values: Matrix, missing_index: MissingIndex, rng: Rng
) -> Vector:
    """Merge pairs of `candidates`, which are vectors over `missing_index`, until one remains."""
    cell_rows, cell_columns = missing_index.get_coordinates()
    row_indices, cell_positions = np.unique(cell_rows, return_inverse=True)
    completed = values[row_indices]

    def encode_rows(imputed_values: Vector) -> Matrix:
        completed[cell_positions, cell_columns] = imputed_values
        return np.nan_to_num(spec.encoding.encode(completed, np.float32), copy=False)

    queue = list(candidates)
    while len(queue) > 1:
        first, second, *queue = queue
        is_first = select_balanced_draws(encode_rows(first), encode_rows(second), rng, BLOCK_ROWS)
        queue.append(np.where(is_first[cell_positions], first, second))
    return queue[0]
