import json

import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.samples import SAMPLES


def test_profile_matches_pandas_and_numpy():
    frame = pd.read_csv(SAMPLES["airquality"].path).assign(empty=np.nan, constant=2.5)

    profile = imputers.profile(frame)

    summary = profile.frame()
    assert summary["missing"].tolist() == frame.isna().sum().tolist()
    np.testing.assert_allclose(summary[["low", "mean", "high"]], frame.agg(["min", "mean", "max"]).T)
    assert profile.histograms[2].tolist() == np.histogram(frame["Wind"], 12)[0].tolist()
    assert profile.histograms[4].tolist() == [31, 30, 31, 31, 30] + [-1] * 7
    assert profile.histograms.clip(0).sum(axis=1).tolist() == frame.count().tolist()


def test_public_tables_have_no_false_positives(shared):
    expected_suspects = {"pima": {"0"}, "riskfactors": {"-9", "-7", "Refused", "Dontknow"}}
    expected_kind_columns = {"nhanes2": ["age"]}  # age intervals
    for path in shared.glob("data/*.csv"):
        profile = imputers.profile(imputers.read(path))

        assert {suspect.value for suspect in profile.suspects} == expected_suspects.get(path.stem, set()), (
            path.name
        )
        assert [suggestion.column for suggestion in profile.kind_suggestions] == expected_kind_columns.get(
            path.stem, []
        )
        assert profile.not_applicable_counts.any() == (path.stem == "riskfactors")


def test_profile_command_prints_json(cases, capsys):
    main(["profile", str(cases / "sentinel_codes.csv"), "--json", "--missing", "rating=99"])

    output = json.loads(capsys.readouterr().out)
    rating, temperature = output["columns"][:2]
    assert output["rows"] == 40
    assert [rating[key] for key in ("name", "kind", "missing", "suspects")] == ["rating", "number", 3, []]
    assert rating["mean"] == pytest.approx(2.9189, abs=5e-5)
    assert [(suspect["value"], suspect["count"]) for suspect in temperature["suspects"]] == [("-999", 2)]


def test_profile_command_never_rounds_a_percentage_to_0_or_100(cases, capsys):
    main(["profile", str(cases / "one_gap_in_5000_rows.csv")])

    output = capsys.readouterr().out
    assert "1 missing (0.02%)" in output
    assert "4,999 missing (99.98%)" in output
