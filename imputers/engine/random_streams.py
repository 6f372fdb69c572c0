"""Independent random streams, so that results do not depend on thread scheduling."""

from collections.abc import Callable

import numpy as np

from imputers.arrays import Rng

type RngFactory = Callable[[int], Rng]
"""Creates the stream of one column, by its index, within one imputation of one stratum."""


def create_rng(seed: int, stratum_number: int, imputation_index: int, column: int, batch: int = 0) -> Rng:
    return np.random.default_rng([seed, stratum_number, imputation_index, column, batch])
