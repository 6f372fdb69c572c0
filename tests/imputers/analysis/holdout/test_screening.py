import numpy as np
import pytest

import imputers


def test_slow_method_is_refined_unless_it_is_clearly_behind(bivariate_frame, monkeypatch):
    monkeypatch.setattr("imputers.analysis.holdout.screening.MIN_SCREENED_SECONDS", 0)
    statuses = []

    comparison = imputers.compare(
        bivariate_frame, ["random", "bayes"], progress=lambda _, status: statuses.append(status)
    )

    scores = comparison.scores[["score", "coverage"]]
    assert scores.loc["bayes"].tolist() == pytest.approx([0.6, 0.8], abs=0.05)
    assert scores.loc["random"].tolist() == pytest.approx([1, np.nan], abs=0.05, nan_ok=True)
    assert "random was clearly behind after 3 draws" in " ".join(comparison.notes)
    assert statuses[-1].startswith("First ranking: bayes, random. Refining bayes")
