import runpy
import shlex
from pathlib import Path

import pytest

import imputers
from gaplens.cli import main
from imputers.io.writing import write_to_bytes
from imputers.reporting.code_snippets import RECIPE_FILE_NAME, build_python_script, build_shell_command
from imputers.workflows.export import build_output_name, impute_new_file
from tests.paths import EDGE_CASES


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_shell_command(*args, **kwargs):
    _, *arguments = shlex.split(build_shell_command(*args, **kwargs))
    assert main(arguments) == 0


def run_python_script(*args, **kwargs):
    Path("script.py").write_text(build_python_script(*args, **kwargs))
    runpy.run_path("script.py")


@pytest.mark.parametrize("run_snippet", [run_shell_command, run_python_script])
@pytest.mark.parametrize("input_name", ["simple.csv", '-it\'s $(odd) `y` "x".csv'])
def test_snippet_reproduces_export(run_snippet, input_name):
    (EDGE_CASES / "sentinel_codes.csv").copy(input_name)
    result = imputers.impute(imputers.read(input_name, missing={"rating": 99}), method="pmm", m=2, seed=4)
    Path(RECIPE_FILE_NAME).write_text(result.recipe.to_json())
    output_name = build_output_name(input_name, ".csv")

    run_snippet(input_name, output_name, flags=True, layout="stata")

    assert Path(output_name).read_bytes() == write_to_bytes(result, ".csv", flags=True, layout="stata")


@pytest.mark.parametrize("run_snippet", [run_shell_command, run_python_script])
def test_snippet_imputes_new_file_like_the_dashboard(run_snippet):
    for name in ("fit_rows.csv", "new_rows.csv"):
        (EDGE_CASES / name).copy(name)
    result = imputers.impute(imputers.read("fit_rows.csv"), method="pmm", seed=2)
    Path(RECIPE_FILE_NAME).write_text(result.recipe.to_json())
    expected = impute_new_file(result, Path("new_rows.csv").read_bytes(), "new_rows.csv")

    run_snippet("new_rows.csv", "output.csv", fit_on="fit_rows.csv")

    assert Path("output.csv").read_bytes() == write_to_bytes(expected.result, ".csv")
