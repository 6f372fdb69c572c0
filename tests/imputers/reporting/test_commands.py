"""The output of the pool, report and compare commands."""

import hashlib
import html
import json
import re

import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.samples import SAMPLES

AIRQUALITY_PATH, PENGUINS_PATH = SAMPLES["airquality"].path, SAMPLES["penguins"].path


def run_command(command, *options, input_path=AIRQUALITY_PATH):
    return main([command, str(input_path), *map(str, options)])


def write_report(directory, *options, input_path=AIRQUALITY_PATH):
    """Run the report command, and return the text of the report's body."""
    output_path = directory / "report.html"
    assert run_command("report", "-o", output_path, *options, input_path=input_path) == 0
    return html.unescape(output_path.read_text("utf-8").partition("<body>")[2])


def extract_recipe(report_text):
    return imputers.Recipe.from_json(re.search(r'<pre id="recipe">(.*?)</pre>', report_text, re.DOTALL)[1])


def test_pool_json_matches_the_library(capsys):
    formula = "Ozone ~ Solar.R + Wind"
    expected = imputers.impute(imputers.read(AIRQUALITY_PATH), m=20, seed=3).pool(formula)

    assert run_command("pool", "--formula", formula, "--seed", 3, "--json") == 0

    printed = pd.DataFrame(json.loads(capsys.readouterr().out)).set_index("term")
    pd.testing.assert_frame_equal(printed[expected.columns], expected, check_index_type=False)


def test_pool_prints_a_remedy_that_removes_the_warning(capsys):
    options = ["--formula", "Ozone ~ Wind * Solar.R", "--m", 3]

    assert run_command("pool", *options, "--method", "pmm") == 0
    assert "--method smcfcs" in capsys.readouterr().err
    assert run_command("pool", *options, "--method", "smcfcs") == 0
    assert "'Wind:Solar.R'" not in capsys.readouterr().err


def test_pool_writes_the_sensitivity_analysis_to_the_manuscript(capsys, tmp_path):
    output_path = tmp_path / "manuscript.html"
    options = ["--describe", "body_mass", "--group", "sex", "--shift", "sex", "--m", 3, "-o", output_path]

    assert run_command("pool", *options, input_path=PENGUINS_PATH) == 0

    assert "no tipping point" in capsys.readouterr().out
    assert "sensitivity analysis" in output_path.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "subject"),
    [
        (["--formula", "Ozone ~ Wnd"], "Wind"),
        (["--formula", "Ozone ~ Wind", "--method", "mean"], "mean cannot be pooled"),
        (["--formula", "Ozone ~ Wind", "--m", 1], "single"),
        (["--formula", "Ozone ~ Wind", "--family", "gamma"], "'gamma'"),
        (["--describe", "Ozone", "--family", "poisson"], "--formula"),
    ],
)
def test_pool_reports_invalid_options_on_stderr(capsys, options, subject):
    assert run_command("pool", *options) != 0

    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert subject in stderr


def test_report_has_every_section_and_a_recipe_that_runs(tmp_path):
    analysis_options = ["--formula", "Ozone ~ Wind", "--shift", "Ozone", "--group", "Month"]
    expected_fragments = [
        "35.106",
        "as the comparison recommends",
        "Wind",
        "As imputed, the 95% interval",
        "Little (1988)",
        hashlib.sha256(AIRQUALITY_PATH.read_bytes()).hexdigest(),
        "does not certify",
    ]

    text = write_report(tmp_path, "--methods", "mean,pmm", "--m", 5, *analysis_options)

    recipe = extract_recipe(text)
    assert [fragment for fragment in expected_fragments if fragment not in text] == []
    assert not re.search(r"""(src|href)=["'](?!#)""", text)
    assert (recipe.method, recipe.m) == ("pmm", 5)
    assert imputers.run(imputers.read(AIRQUALITY_PATH), recipe).imputed_count == 44


def test_report_passes_its_formula_to_smcfcs(tmp_path):
    formula = "Ozone ~ Wind * Solar.R"

    text = write_report(tmp_path, "--method", "smcfcs", "--methods", "pmm", "--formula", formula, "--m", 3)

    recipe = extract_recipe(text)
    assert recipe.params["formula"] == formula
    assert recipe.record.methods == {"Ozone": "smcfcs", "Solar.R": "smcfcs"}


def test_report_accepts_a_table_without_missing_values(tmp_path, capsys):
    input_path = tmp_path / "complete.csv"
    pd.read_csv(AIRQUALITY_PATH).dropna().to_csv(input_path, index=False)

    assert "had no missing values" in write_report(tmp_path, input_path=input_path)
    assert "no missing values" in capsys.readouterr().err


def test_compare_json_matches_the_library(capsys):
    expected = imputers.compare(imputers.read(AIRQUALITY_PATH), ["mean", "knn"], "closest")

    assert run_command("compare", "--methods", "mean,knn,listwise", "--goal", "closest", "--json") == 0

    printed = json.loads(capsys.readouterr().out)
    assert printed["best"] == expected.best == "knn"
    assert printed["scores"]["knn"]["score"] == expected.scores.loc["knn", "score"]
    assert printed["scores"]["listwise"]["score"] is None
