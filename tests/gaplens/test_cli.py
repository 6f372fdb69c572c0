"""Behaviour that all subcommands share."""

import re
import subprocess
import sys

import pytest

from gaplens.cli import main
from imputers.samples import SAMPLES

AIRQUALITY = str(SAMPLES["airquality"].path)


@pytest.mark.parametrize(
    ("content", "expected_pattern"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
            "is an image, which cannot be read as a table",
        ),
        (b"a,b\nNA,\n,NA\n", "Every value .* is missing|no observed values"),
    ],
    ids=["empty", "header only", "binary", "all missing"],
)
@pytest.mark.parametrize("command", [["impute", "-o", "out.csv"], ["test"]], ids=["impute", "test"])
def test_unusable_file_prints_one_error(command, content, expected_pattern, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_bytes(content)

    assert main([*command, "in.csv"]) == 1

    [error_line] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("gaplens: ")]
    assert re.search(expected_pattern, error_line)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--help"], {"numpy", "pandas", "streamlit"}),
        (
            ["impute", AIRQUALITY, "-o", "{output_path}"],
            {"sklearn", "statsmodels", "numba", "streamlit", "plotly", "scipy.stats"},
        ),
    ],
    ids=["help", "impute"],
)
def test_unneeded_libraries_are_not_imported(arguments, forbidden_modules, tmp_path):
    arguments = [argument.replace("{output_path}", str(tmp_path / "a.csv")) for argument in arguments]
    command = [sys.executable, "-X", "importtime", "-m", "gaplens", *arguments]

    process = subprocess.run(command, capture_output=True, text=True, check=True)

    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "argparse" in imported_modules
    assert not imported_modules & forbidden_modules


@pytest.mark.parametrize(
    "arguments",
    [["report", "--methods", "pmm"], ["pool", "--formula", "Ozone ~ Wind"]],
    ids=["report", "pool"],
)
def test_html_over_the_file_size_limit_keeps_previous_output(arguments, tmp_path):
    resource = pytest.importorskip("resource")
    output_path = tmp_path / "out.html"
    output_path.write_text("old")

    process = subprocess.run(
        # -B: the size limit would also truncate bytecode files.
        [sys.executable, "-B", "-m", "gaplens", *arguments, AIRQUALITY, "-o", output_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        capture_output=True,
        text=True,
    )

    assert process.returncode == 1
    assert "cannot be written" in process.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
