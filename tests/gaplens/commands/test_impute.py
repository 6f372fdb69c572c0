import errno
import shlex

import pandas as pd
import pytest

import imputers
from gaplens.cli import main
from imputers.samples import SAMPLES
from tests.paths import EDGE_CASES, FAULTS

AIRQUALITY, PIMA = str(SAMPLES["airquality"].path), str(SAMPLES["pima"].path)

pytestmark = pytest.mark.usefixtures("working_directory")


def test_output_matches_the_library_and_saved_recipe_reproduces_it(capsys, working_directory):
    options = ["--method", "pmm", "--set", "donors=3", "--m", "2", "--seed", "4", "--save-recipe", "r.json"]
    expected = imputers.impute(pd.read_csv(AIRQUALITY), "pmm", donors=3, m=2, seed=4).long()

    assert main(["impute", AIRQUALITY, "-o", "a.csv", *options]) == 0
    assert main(["impute", AIRQUALITY, "-o", "b.csv", "--recipe", "r.json"]) == 0

    assert capsys.readouterr().out == ""
    pd.testing.assert_frame_equal(pd.read_csv("a.csv")[expected.columns], expected)
    assert (working_directory / "a.csv").read_bytes() == (working_directory / "b.csv").read_bytes()


def test_missing_and_bounds_options_declare_columns():
    declarations = ["--missing", "triceps=0", "--missing", "insulin=0", "--bounds", "insulin=:100"]

    assert main(["impute", PIMA, "-o", "a.csv", "--method", "mean", *declarations]) == 0

    imputed_values = pd.read_csv("a.csv").loc[2, ["triceps", "insulin"]].tolist()
    assert imputed_values == pytest.approx([29.1534, 100], abs=1e-4)


def test_fit_on_uses_statistics_of_the_training_file():
    new_path, training_path = (str(EDGE_CASES / name) for name in ("new_rows.csv", "fit_rows.csv"))

    assert main(["impute", new_path, "--fit-on", training_path, "--method", "mean", "-o", "a.csv"]) == 0

    assert pd.read_csv("a.csv")["speed"][3] == pytest.approx(119.9825, abs=1e-3)


def test_complete_table_is_reported(capsys):
    events = imputers.impute(imputers.read(PIMA)).events

    assert main(["impute", PIMA, "-o", "a.csv"]) == 0

    stderr = capsys.readouterr().err
    assert events and all(str(event) in stderr for event in events)
    assert "no missing values" in stderr


def test_input_is_never_overwritten(working_directory, capsys):
    content = "a,b\n1,2\n,3\n"
    (working_directory / "in.csv").write_text(content)
    (working_directory / "link.csv").symlink_to("in.csv")

    assert main(["impute", "in.csv", "-o", "link.csv"]) == 1

    assert "never overwrites" in capsys.readouterr().err
    assert (working_directory / "in.csv").read_text() == content


def test_failed_write_keeps_previous_output_and_leaves_no_temporary_file(
    working_directory, capsys, monkeypatch
):
    def write_until_disk_is_full(stream, *args, **kwargs):
        stream.write(b"Ozone,Sol")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("imputers.io.writing.write_to_stream", write_until_disk_is_full)
    (working_directory / "out.csv").write_text("old")

    assert main(["impute", AIRQUALITY, "-o", "out.csv"]) == 1

    assert "No space left" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in working_directory.iterdir()} == {"out.csv": "old"}


@pytest.mark.parametrize(
    ("options", "expected_row_count"),
    [
        ([], 578),
        (["--absent-rows", "add"], 600),
        (["--absent-rows", "add", "--detect", "none"], 578),
        (["--absent-rows", "add", "--structure", "Time=none"], 578),
        (
            [
                "--absent-rows",
                "add",
                "--detect",
                "none",
                "--structure",
                "Time=time",
                "--structure",
                "Chick=cluster",
            ],
            600,
        ),
    ],
)
def test_structure_options_control_added_rows(options, expected_row_count):
    assert (
        main(["impute", str(SAMPLES["chickweight"].path), "-o", "a.csv", "--method", "mean", *options]) == 0
    )

    assert len(pd.read_csv("a.csv")) == expected_row_count


def test_open_questions_are_printed_with_their_options(capsys):
    path = FAULTS / "checkbox_one_or_blank.csv"
    question = imputers.read(path).questions[0]

    assert main(["impute", str(path), "-o", "a.csv", "--method", "mode"]) == 0

    stderr = capsys.readouterr().err
    assert question.text in stderr
    assert question.answers[0].cli_option in stderr
    assert main(["impute", str(path), "-o", "b.csv", *shlex.split(question.answers[0].cli_option)]) == 0
    assert pd.read_csv("b.csv")[question.columns[0]].mean() == pytest.approx(0.225)


@pytest.mark.parametrize("uses_recipe", [False, True])
def test_later_file_inherits_the_sheet_and_conventions(uses_recipe):
    january, february = (str(FAULTS / f"month_sheet_{month}.xlsx") for month in ("january", "february"))
    options = ["--sheet", "Januar", "--method", "mean"]
    assert main(["impute", january, "-o", "a.csv", "--save-recipe", "r.json", *options]) == 0

    later_options = ["--recipe", "r.json"] if uses_recipe else ["--fit-on", january, *options]
    assert main(["impute", february, "-o", "b.csv", *later_options]) == 0

    assert list(pd.read_csv("b.csv")) == list(pd.read_csv("a.csv"))
