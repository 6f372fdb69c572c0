"""Runs every benchmark command in the docs on tiny inputs. No timing is asserted."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.tables import create_factor_table
from tests.e2e.driver import CHROMIUM_EXECUTABLES, REPOSITORY_ROOT

DOCS_TEXT = "".join(path.read_text("utf-8") for path in (REPOSITORY_ROOT / "docs").glob("*.md"))
DOCUMENTED_COMMANDS = sorted(
    {" ".join(command.split()) for command in re.findall(r"python (-m benchmarks\.[^`#\n]*)", DOCS_TEXT)}
)


@pytest.fixture(scope="module")
def placeholder_values(tmp_path_factory):
    """Values for the arguments in the docs that name the reader's own files."""
    directory = tmp_path_factory.mktemp("cases")
    complete, incomplete = create_factor_table(200, 12)
    for suffix, frame in {"truth": complete, "mcar": incomplete, "mar": incomplete}.items():
        frame.to_csv(directory / f"synthetic.{suffix}.csv", index=False)
    peer_scores = {"synthetic.mcar": {"mice_pmm": {"error": 1, "energy": 1}}}
    (directory / "categorical.json").write_text(json.dumps({"synthetic": []}))
    (directory / "peers.json").write_text(json.dumps(peer_scores))
    return {
        "CASES": directory,
        "DIRECTORY...": directory,
        "letter.csv": directory / "synthetic.truth.csv",
        "PYTHON": sys.executable,
    }


@pytest.mark.parametrize("command", DOCUMENTED_COMMANDS)
def test_documented_command_runs(command, placeholder_values):
    if "browser" in command and not any(map(shutil.which, CHROMIUM_EXECUTABLES)):
        pytest.skip("needs Chromium on the PATH")
    arguments = [str(placeholder_values.get(argument, argument)) for argument in command.split()]

    process = subprocess.run(
        [sys.executable, *arguments, "--quick"], cwd=REPOSITORY_ROOT, capture_output=True, text=True
    )

    assert process.returncode == 0, process.stderr[-3000:]
    assert re.search(r"\d", process.stdout)


def test_every_benchmark_is_documented():
    module_paths = (REPOSITORY_ROOT / "benchmarks").glob("*.py")
    benchmark_names = {path.stem for path in module_paths if "create_parser(__doc__)" in path.read_text()}
    assert benchmark_names == set(re.findall(r"benchmarks\.(\w+)", " ".join(DOCUMENTED_COMMANDS)))
