import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def bivariate_frame():
    """y has correlation 0.8 with x, so the best relative RMSE is 0.6, and so is the best relative CRPS."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = 0.8 * x + 0.6 * rng.normal(size=3000)
    return pd.DataFrame({"x": x, "y": np.where(rng.random(3000) < 0.3, np.nan, y)})
