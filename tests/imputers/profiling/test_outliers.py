import numpy as np
import pandas as pd

import imputers


def test_robust_range_excludes_injected_outliers_as_previewed():
    values = np.random.default_rng(0).normal(50, 5, 300)
    values[[4, 9]] = 500, -20
    table = imputers.as_table(pd.DataFrame({"x": values}))

    valid_range = imputers.robust_range(table, "x", 4.5)
    restricted_table = table.declare("x", valid=valid_range)

    assert imputers.outliers(restricted_table, "x", valid_range)["row"].tolist() == [5, 10]
    assert np.flatnonzero(restricted_table.missing).tolist() == [4, 9]
