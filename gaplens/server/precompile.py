"""Runs every method on a tiny table to populate Numba's disk cache, so that no user waits for the JIT."""

import os
from contextlib import suppress

import numpy as np
import pandas as pd

import imputers
from imputers.numerics.mvn.em import MIN_COMPILED_CELLS

COMPILED_CSV_CELLS = 2**23
"""Enough for the CSV reader to use its kernels."""


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(15)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 1)) + rng.normal(size=(120, 4)), columns=list("abcd"))
    frame["d"] = pd.cut(frame["d"], 3).astype(str).astype("category")
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    for method_name in imputers.methods():
        with suppress(imputers.GaplensError):  # some methods have a required setting
            imputers.impute(frame, method=method_name, iterations=1)
    values = rng.normal(size=(MIN_COMPILED_CELLS // 16, 20))
    imputers.little_test(pd.DataFrame(values).mask(rng.random(values.shape) < 0.2))
    imputers.read(b"a,b,c,d\n" + b"1.5,2.5,3.5,k\n" * (COMPILED_CSV_CELLS // 4), detect=())


if __name__ == "__main__":
    main()
