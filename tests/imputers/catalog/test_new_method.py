"""The example in docs/extending.md, saved as a new module of the catalog."""

import re
import subprocess
import sys

import pandas as pd

from tests.paths import ROOT


def test_documented_method_runs_from_command_line_and_passes_contract_tests(tmp_path):
    documentation = (ROOT / "docs/extending.md").read_text("utf-8")
    (source,) = re.findall(r"```python\n(.*?)```", documentation, re.DOTALL)
    (tmp_path / "trimmed.py").write_text(source)
    (tmp_path / "in.csv").write_text("a,b\n1.5,1\n2.5,2\n3.5,3\n4.5,4\n99.5,5\n,6\n")
    cli_arguments = ["impute", "in.csv", "-o", "out.csv", "--method", "trimmed", "--set", "share=0.2"]
    contract_path = ROOT / "tests/imputers/catalog/test_contract.py"
    pytest_arguments = [str(contract_path), "-qk", "trimmed", "-p", "no:cacheprovider"]
    script = f"""
import pytest
from gaplens.cli import main
from imputers import catalog

catalog.__path__.append({str(tmp_path)!r})
raise SystemExit(main({cli_arguments!r}) or pytest.main({pytest_arguments!r}))
"""

    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert process.returncode == 0, process.stdout + process.stderr
    assert pd.read_csv(tmp_path / "out.csv")["a"].iloc[-1] == 3.5
