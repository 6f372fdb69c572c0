"""What a fitted recipe draws for new rows, and what it retains of the training table."""

import pickle

import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.events.structure import TrainingColumnsAbsent
from tests.fixtures.structured_tables import simulate_clusters


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    return pd.DataFrame({"x": x, "y": np.where(np.arange(400) % 7, x + rng.normal(size=400), np.nan)})


def test_rows_sent_one_at_a_time_get_independent_repeatable_draws(frame):
    imputer = imputers.Imputer("auto").fit(frame)
    rows = [pd.DataFrame({"x": [x], "y": [np.nan]}) for x in frame["x"][:100]]

    residuals = np.array([imputer.transform(row)["y"][0] - row["x"][0] for row in rows])

    assert residuals.mean() == pytest.approx(0, abs=0.35)
    assert residuals.std() == pytest.approx(1, abs=0.25)
    pd.testing.assert_frame_equal(imputer.transform(rows[0]), imputer.transform(rows[0]))


def test_known_cluster_is_recognised_by_its_identifier():
    training_rows = simulate_clusters(0, intraclass_correlation=0.8).assign(
        g=lambda rows: "id" + rows["g"].astype(str)
    )
    imputer = imputers.Imputer("auto", {"columns": {"g": {"kind": "identifier"}}}).fit(training_rows)

    imputed = imputer.transform(training_rows.iloc[::-3].assign(y=np.nan))

    assert imputed["y"].corr(training_rows["y"]) > 0.65


def test_table_without_the_target_is_imputed(frame):
    fitted = imputers.fit(frame.assign(target=frame["x"] > 0))

    result = fitted.fill(frame)

    assert result.completed().notna().all().to_dict() == {"x": True, "y": True}
    assert TrainingColumnsAbsent(("target",)) in result.events


@pytest.mark.parametrize("method", ["mean", "auto", "knn", "indicator"])
@pytest.mark.parametrize("rules", [[], [imputers.Lookup("y", ("x",))]])
def test_pickle_holds_no_identifier_or_text(frame, method, rules):
    frame = frame.assign(
        email=[f"secret{row}@example.org" for row in frame.index],
        note=[f"a secret note {row}" for row in frame.index],
    )

    imputer = imputers.Imputer(method, {"rules": rules}).fit(frame)

    assert b"secret" not in pickle.dumps(imputer)
    assert imputer.transform(frame)["email"].equals(frame["email"])
