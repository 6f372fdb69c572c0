import json
from functools import partial

import openpyxl
import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers import KaplanMeier, MarginalMeans, Regression

pytestmark = pytest.mark.usefixtures("input_path")

POOL_COMMAND = ["pool", "in.csv", "--m", "2"]


@pytest.fixture
def input_path(working_directory, model_frame):
    frame = model_frame[["clinic", "x", "group", "y", "months", "died"]]
    path = working_directory / "in.csv"
    frame.assign(x=frame["x"].mask(frame.index % 5 == 0), group="=" + frame["group"]).to_csv(
        path, index=False
    )
    return path


@pytest.mark.parametrize(
    ("options", "analysis"),
    [
        (
            ["--formula", "y ~ x", "--no-robust", "--where", "months > 2"],
            Regression("y ~ x", robust=False, where="months > 2"),
        ),
        (["--formula", "y ~ x + (1 | clinic)"], Regression("y ~ x + (1 | clinic)")),
        (["--formula", "Surv(months, died) ~ x"], Regression("Surv(months, died) ~ x", "cox")),
        (
            ["--formula", "group ~ x", "--family", "multinomial", "--reference", "=b"],
            Regression("group ~ x", "multinomial", reference="=b"),
        ),
        (["--formula", "y ~ group + x", "--means", "group"], MarginalMeans("y ~ group + x", "group")),
        (
            ["--survival", "months", "died", "--group", "group", "--times", "5"],
            KaplanMeier("months", "died", "group", 5),
        ),
    ],
)
def test_command_matches_the_library(input_path, capsys, options, analysis):
    expected = imputers.impute(imputers.read(input_path), m=2).analyse(analysis)

    assert main([*POOL_COMMAND, *options, "--json"]) == 0

    actual = pd.DataFrame(json.loads(capsys.readouterr().out)).set_index("term")
    assert actual["std_error"].to_dict() == pytest.approx(expected.table["std_error"].to_dict())
    assert actual["complete_case_estimate"].to_dict() == pytest.approx(
        expected.complete_cases.table["estimate"].to_dict()
    )


@pytest.mark.parametrize(
    ("name", "read"),
    [("t.csv", pd.read_csv), ("t.JSON", pd.read_json), ("t.xlsx", partial(pd.read_excel, engine="openpyxl"))],
)
def test_output_follows_the_suffix(input_path, capsys, name, read):
    expected = imputers.impute(imputers.read(input_path), m=2).pool("y ~ x")

    assert main([*POOL_COMMAND, "--formula", "y ~ x", "-o", name]) == 0

    assert read(name)["estimate"].tolist() == pytest.approx(expected["estimate"].tolist())
    assert "Complete cases (n = 153)" in capsys.readouterr().out


def test_workbook_keeps_labels_as_text():
    assert main([*POOL_COMMAND, "--formula", "group ~ x", "--family", "multinomial", "-o", "t.xlsx"]) == 0

    cell = openpyxl.load_workbook("t.xlsx")["Estimates"]["A2"]
    assert (cell.value, cell.data_type) == ("=b:Intercept", "s")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--formula", "y ~ x", "-o", "t.png"], "suffix"),
        (["--formula", "y ~ x", "--describe", "y", "-o", "t.csv"], "suffix"),
        (["--formula", "y ~ x", "--describe", "y", "--json"], "exactly one"),
        (["--describe", "y", "--means", "group"], "--formula"),
        (["--formula", "y ~ x", "--group", "group"], "--describe"),
        (["--formula", "y ~ x", "--where", "monhts > 1"], "'months'"),
    ],
)
def test_invalid_option_writes_nothing(working_directory, capsys, options, cause):
    assert main([*POOL_COMMAND, *options]) != 0

    assert cause in capsys.readouterr().err
    assert [path.name for path in working_directory.iterdir()] == ["in.csv"]


def test_report_has_every_table_of_the_analysis(working_directory):
    options = ["--methods", "pmm", "--m", "2", "--survival", "months", "died", "--group", "group"]

    assert main(["report", "in.csv", "-o", "out.html", *options]) == 0

    html = (working_directory / "out.html").read_text("utf-8")
    assert all(text in html for text in ("Median survival", "Log-rank", "Number at risk"))
