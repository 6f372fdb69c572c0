"""Selection between two draws of each row, such that the sampling errors of the selected rows cancel.

This is balanced random imputation (Chauvet, Deville & Haziza 2011) with every smooth function of a row as a
balancing variable, by kernel halving (Dwivedi & Mackey 2021). Each draw is selected with probability 1/2, so
no row's distribution changes.
"""

import numpy as np

from imputers.arrays import Mask, Matrix, Rng
from imputers.numerics.distances import compute_distances

BLOCK_ROWS = 1000
"""Rows are balanced within random blocks of this size, or a quarter of it if there are many rows."""


def select_balanced_draws(
    first_draws: Matrix, second_draws: Matrix, rng: Rng, block_rows: int = BLOCK_ROWS
) -> Mask:
    """Return whether to take each row from `first_draws`, minimising the energy distance to the rest."""
    row_count = len(first_draws)
    is_first = np.empty(row_count, dtype=bool)
    block_size = block_rows if row_count <= 4 * block_rows else block_rows // 4
    for rows in np.array_split(rng.permutation(row_count), -(-row_count // block_size)):
        first, second = first_draws[rows].astype(np.float32), second_draws[rows].astype(np.float32)
        # The energy distance is signs @ couplings @ signs, whose diagonal terms are constant.
        couplings = compute_distances(first, second)
        couplings += couplings.T
        couplings -= compute_distances(first, first)
        couplings -= compute_distances(second, second)
        np.fill_diagonal(couplings, 0.0)
        signs = rng.choice(np.array([-1, 1], np.float32), len(rows))
        gradient = couplings @ signs
        for _ in rows:
            gains = signs * gradient
            best_row = gains.argmax()
            if gains[best_row] <= 0:
                break
            signs[best_row] *= -1
            gradient += 2 * signs[best_row] * couplings[best_row]
        is_first[rows] = signs > 0
    return is_first
