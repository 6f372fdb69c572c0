import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.analysis.importance import importance
from tests.paths import FAULTS


def test_importance_matches_the_explained_variance():
    """Each predictor explains 1/3 of y. Half of "incomplete" is missing, and only y predicts it."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["complete", "incomplete", "noise"])
    frame["y"] = frame["complete"] + frame["incomplete"] + rng.normal(size=2000)
    frame.loc[rng.random(2000) < 0.5, "incomplete"] = np.nan

    table = importance(imputers.impute(frame, "regression"), "y").table[["before", "after", "down_weighted"]]

    assert table.loc["complete"].tolist() == pytest.approx([1 / 3] * 3, abs=0.06)
    assert table.loc["incomplete"].tolist() == pytest.approx([1 / 6, 1 / 6, 1 / 12], abs=0.05)
    assert table.loc["noise"].tolist() == pytest.approx([0] * 3, abs=0.01)


@pytest.mark.parametrize("method", ["regression", "auto"])
def test_target_does_not_leak_into_the_importance(method):
    result = imputers.impute(imputers.read(FAULTS / "three_level_outcome.csv"), method)

    scores = importance(result, "health").table.loc["bmi"]

    assert scores["after"] < scores["before"] + 0.03
