import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.advice import advise


def test_advice_reports_the_most_correlated_column_and_the_pattern(bivariate_frame):
    advice = advise(bivariate_frame)

    assert (advice.m, advice.methods[0]) == (20, "auto")
    assert advice.columns.loc["y", "closest"] == "x"
    assert advice.columns.loc["y", "link"] == pytest.approx(0.8, abs=0.03)
    assert "Only one column" in " ".join(advice.points)


@pytest.mark.parametrize("goal", ["analysis", "closest"])
def test_default_candidates_run_on_a_very_wide_table(goal):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((20, 3000)) < 0.1, np.nan, rng.integers(3, size=(20, 3000)))
    table = imputers.as_table(pd.DataFrame(values))

    comparison = imputers.compare(table, [*advise(table, goal).methods, "pmm"], goal)

    assert list(comparison.failures) == ["pmm"]
