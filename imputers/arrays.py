"""Type aliases for the arrays that the library passes around."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Index = NDArray[np.intp]
type ColumnGetter = Callable[[int], Vector]
"""Returns a table's column by its index."""
Rng = np.random.Generator
