"""Shared by the methods that impute one value per column."""

from functools import partial

import numpy as np

from imputers.arrays import Index, Rng, Vector
from imputers.events.methods import ModeTied
from imputers.method import Block, TableFiller
from imputers.numerics.column_statistics import compute_modes


def make_constant_filler(constants: Vector, block: Block, mode_columns: Index) -> TableFiller:
    """Return a filler that imputes `constants`, after overwriting those of `mode_columns` with the mode."""
    if len(mode_columns):
        values = block.values if len(mode_columns) == len(constants) else block.values[:, mode_columns]
        constants[mode_columns], tie_counts = compute_modes(values)
        tied_columns = mode_columns[tie_counts > 1]
        for column in tied_columns[np.isnan(block.values[:, tied_columns]).any(axis=0)].tolist():
            block.record_event(ModeTied(), column)
    return partial(_get_constants, constants)


def _get_constants(constants: Vector, block: Block, rng: Rng) -> Vector:
    return constants
