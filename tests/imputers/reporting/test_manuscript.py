"""The documents that the pool and report commands write."""

import io

import docx
import numpy as np
import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.analysis.trial import TrialAnalysis, format_effects
from imputers.models.result_text import format_results_table
from imputers.reporting.manuscript import build_manuscript
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.samples import SAMPLES
from imputers.workflows.reported_analyses import AnalysisToReport
from viz.report import report, report_analyses
from viz.word import render_word

MARKUP_LEVEL = "<w:b/> & $\\frac{$"


@pytest.fixture(scope="module")
def input_path(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": ["undisclosed", *["F"] * 70, *["M"] * 49],
            "diagnosis": [*["flu", "cold", "gout"] * 39, "flu", "flu", "kuru"],
            "site": ["north", MARKUP_LEVEL] * 60,
            "age": rng.normal(50, 9, 120).round(1),
            "years": rng.exponential(5, 120).round(2),
            "died": rng.integers(2, size=120),
        }
    )
    frame.loc[3::8, "age"] = np.nan
    path = tmp_path_factory.mktemp("manuscript") / "clinic.csv"
    frame.to_csv(path, index=False)
    return path


def write_output(input_path, name, *options):
    path = input_path.with_name(name)
    assert main(["pool", str(input_path), "--method", "bayes", "--m", "2", "-o", str(path), *options]) == 0
    return path


def read_tables(document):
    return [[[cell.text for cell in row.cells] for row in table.rows] for table in document.tables]


def read_text(path):
    if path.suffix == ".docx":
        return docx.Document(path).element.xml
    return path.read_text("utf-8")


def test_word_file_has_the_tables_a_figure_and_the_paragraph(input_path):
    document = docx.Document(write_output(input_path, "paper.docx", "--formula", "age ~ site"))

    tables = read_tables(document)
    result = imputers.impute(imputers.read(input_path), "bayes", m=2)
    expected = format_results_table(result.analyse(imputers.Regression("age ~ site")))
    assert expected.to_numpy().tolist() in [rows[1:] for rows in tables]
    assert MARKUP_LEVEL in [row[0].strip() for row in tables[0]]
    assert len(document.inline_shapes) == 1
    assert any("Rubin's rules" in paragraph.text for paragraph in document.paragraphs)


def test_one_document_holds_table_one_survival_curves_and_a_cox_model(input_path, capsys):
    options = ["--table-one", "age", "--group", "site", "--survival", "years", "died"]

    path = write_output(input_path, "cohort.docx", *options, "--formula", "Surv(years, died) ~ age")

    document = docx.Document(path)
    captions = " ".join(part.text for part in document.paragraphs if part.style.name == "Caption")
    assert all(title in captions for title in ("Characteristics by site", "Cox regression", "Kaplan-Meier"))
    assert len(document.inline_shapes) == 2
    assert "identical" not in read_text(path)  # the curves use complete columns
    assert "[question]" not in capsys.readouterr().err


def test_trial_option_matches_the_library_and_reports_the_dropout(tmp_path):
    path, output_path = SAMPLES["chickweight"].path, tmp_path / "trial.docx"
    expected = imputers.analyse_trial(imputers.read(path), "weight", "Diet", "1", m=3)

    options = ["--trial", "weight", "Diet", "1", "--m", "3", "--rows", "-o", str(output_path)]
    assert main(["pool", str(path), *options]) == 0

    document = docx.Document(output_path)
    assert read_tables(document)[-1][1:] == format_effects(expected.effects).to_numpy().tolist()
    text = " ".join(paragraph.text for paragraph in document.paragraphs)
    assert "5 drop out" in text
    assert "16 of 20 in 1" in text
    assert main(["pool", str(path), *(option for option in options if option != "--rows")]) == 0
    assert "16 of 20" not in read_text(output_path)  # it discloses a count of 4


@pytest.mark.parametrize("suffix", [".html", ".docx", ".csv", ".json", ".txt"])
def test_no_output_file_shows_a_one_person_level_or_group(input_path, suffix):
    text = read_text(
        write_output(input_path, f"out{suffix}", "--describe", "diagnosis", "age", "--group", "sex")
    )

    assert "sex = F" in text
    assert not any(label in text for label in ("kuru", "undisclosed", "sex = M"))


@pytest.mark.parametrize("options", [["--table-one"], ["--survival", "years", "died"]])
def test_table_one_and_survival_tables_are_suppressed_unless_rows_are_requested(input_path, options):
    suppressed = read_text(write_output(input_path, "a.docx", *options, "--group", "sex"))
    shown = read_text(write_output(input_path, "b.docx", *options, "--group", "sex", "--rows"))

    assert ("undisclosed" in suppressed, "undisclosed" in shown) == (False, True)


def test_document_is_written_when_every_group_is_suppressed(input_path):
    path = write_output(
        input_path, "c.docx", "--survival", "years", "died", "--group", "sex", "--where", "sex != 'F'"
    )

    assert "undisclosed" not in read_text(path)


@pytest.fixture(scope="module")
def trial():
    index = pd.MultiIndex.from_product(
        [["copy reference"], ["drug vs placebo"]], names=["assumption", "term"]
    )
    effects = pd.DataFrame(
        [[2.5, 1.0, 0.5, 4.5, 0.013]], index, ["estimate", "std_error", "ci_low", "ci_high", "p_value"]
    )
    means = pd.DataFrame(
        {"assumption": "copy reference", "arm": "drug", "visit": ["0", "8"], "mean": [1.0, 3.5]}
    )
    subject_counts = pd.DataFrame({"copy reference": [40, 40]}, ["placebo", "drug"])
    return TrialAnalysis(effects, means, "score", "arm", "The trial's\x00 paragraph.", subject_counts)


def test_word_file_has_the_table_figures_and_paragraph_of_a_trial(input_path, trial):
    result = imputers.impute(imputers.read(input_path), "mean")

    document = docx.Document(io.BytesIO(render_word(build_manuscript(MethodsParagraph(result), trial=trial))))

    assert read_tables(document)[0][1:] == format_effects(trial.effects).to_numpy().tolist()
    assert len(document.inline_shapes) == 2
    assert any(paragraph.text.startswith("The trial's") for paragraph in document.paragraphs)


def test_report_has_the_table_and_paragraph_of_a_trial(input_path, trial):
    text = report(imputers.impute(imputers.read(input_path), "mean"), trial=trial)

    assert "<td>Copy reference</td>" in text
    assert "paragraph.</p>" in text


@pytest.mark.parametrize(
    "analysis",
    [
        imputers.Descriptives(("age", "diagnosis"), "sex"),
        imputers.KaplanMeier("years", "died", "sex"),
        imputers.MarginalMeans("age ~ sex + diagnosis", "sex"),
    ],
)
def test_report_suppresses_the_small_groups_of_its_analyses(input_path, analysis):
    result = imputers.impute(imputers.read(input_path), "bayes", m=2)

    text = report_analyses(result, [AnalysisToReport(analysis)], {"bayes": result}, group="sex")

    assert "sex = F" in text
    assert [label for label in ("kuru", "undisclosed", "sex = M") if label in text] == []
