"""Derived columns that the file lacks."""

import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.errors import InvalidParameterError
from imputers.io.writing import write_to_bytes
from imputers.workflows.loading import apply_edits

SCORE = {"score": {"derived": "a + b"}}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(60, 1)) + rng.normal(size=(60, 3)) + 20).round(1)
    frame = pd.DataFrame(values, columns=["a", "b", "y"]).assign(arm=["drug", "placebo"] * 30)
    frame.loc[::6, "a"], frame.loc[1::12, "b"] = np.nan, -999
    return frame


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".dta"])
@pytest.mark.parametrize("m", [1, 2])
def test_score_is_exported_with_each_dataset(frame, suffix, m):
    table = imputers.read(write_to_bytes(frame, suffix), name=f"in{suffix}", columns=SCORE)

    content = write_to_bytes(imputers.impute(table, m=m), suffix, flags=True)

    exported = imputers.read(content, name=f"out{suffix}", detect=()).frame
    assert table.missing[:, -1].sum() == 15
    assert exported["score"].isna().sum() == (15 if m > 1 else 0)
    assert exported["score_was_missing"][:60].sum() == 15
    np.testing.assert_allclose(exported["score"], exported["a"] + exported["b"], rtol=1e-6)


def test_score_follows_the_declarations_of_its_inputs_and_can_be_removed(frame):
    table = imputers.read(write_to_bytes(frame, ".csv"))

    with_score = apply_edits(table, SCORE | {"high": {"derived": "score > 40"}}, ())

    assert with_score.frame["high"].equals(
        (with_score.frame["score"] > 40).where(~with_score.missing[:, -1]).astype(float)
    )
    assert with_score.get_raw_text(slice(0, 3))["score"].tolist()[:2] == ["", ""]
    assert with_score.frame["score"].equals(with_score.frame["score"].round(1))
    assert with_score.declare("b", keep=["-999"]).frame["score"].min() < -900
    restored = apply_edits(with_score, {"score": {"derived": None}, "high": {"derived": None}}, ())
    pd.testing.assert_frame_equal(restored.frame, table.frame)


def test_formula_of_a_new_column_cannot_read_itself(frame):
    with pytest.raises(InvalidParameterError, match="score"):
        imputers.as_table(frame).declare("score", derived="score + 1")


def test_new_rows_get_the_score(frame):
    imputer = imputers.Imputer("regression", {"columns": SCORE}).fit(frame)

    imputed = imputer.transform(frame[:8])

    np.testing.assert_allclose(imputed["score"], imputed["a"] + imputed["b"])


def test_command_pools_a_model_of_the_score(frame, tmp_path, capsys):
    frame.to_csv(path := tmp_path / "in.csv", index=False)

    exit_code = main(
        ["pool", str(path), "--formula", "y ~ score * arm", "--derived", "score=a + b", "--m", "3"]
    )

    assert not exit_code
    assert "score × arm" in capsys.readouterr().out


def test_score_does_not_reveal_held_out_values(frame):
    table = imputers.as_table(frame)

    scores = [
        imputers.compare(data, ["regression"], "closest").scores["score"].iloc[0]
        for data in (table, table.update_declarations(SCORE))
    ]

    assert scores[1] == pytest.approx(scores[0], rel=0.25)
