"""How much of a column a holdout masks, which also decides the longest run that it can reproduce."""

import numpy as np

from imputers.arrays import Mask

MAX_HOLDOUT_ROWS = 4000
MASKED_FRACTION_RANGE = (0.04, 0.10)
"""Of a column's observed cells, per repeat. More would make the table much sparser than it is."""
MAX_RUN_FRACTION = 0.5
"""Of the cells that one repeat masks in a column."""


def compute_masked_fraction(missing_mask: Mask) -> float:
    return float(np.clip(missing_mask.mean() / 2, *MASKED_FRACTION_RANGE))


def estimate_max_run_length(missing_mask: Mask) -> int:
    observed_count = min(len(missing_mask), MAX_HOLDOUT_ROWS) * (1 - missing_mask.mean())
    return int(MAX_RUN_FRACTION * compute_masked_fraction(missing_mask) * observed_count)
