"""Gaplens installed outside the checkout, with this environment's dependencies."""

import os
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest

from imputers.samples import SAMPLES
from tests.e2e.driver import REPOSITORY_ROOT, Server, fetch_url, find_free_port

OFFLINE_PIP_OPTIONS = ["--no-deps", "--no-index", "--no-build-isolation"]


def run_command(*arguments, **options):
    """PYTHONPATH is cleared, so that the command cannot import the checkout."""
    environment = os.environ | {"PYTHONPATH": ""}
    process = subprocess.run(
        [*map(str, arguments)], capture_output=True, text=True, env=environment, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def install_in_new_environment(source, directory):
    """Return the environment's scripts directory."""
    venv.create(directory, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": directory, "platbase": directory})
    pip = [sys.executable, "-m", "pip"]
    run_command(*pip, "wheel", *OFFLINE_PIP_OPTIONS, "--wheel-dir", directory, source)
    python = Path(paths["scripts"], "python")
    run_command(*pip, "--python", python, "install", *OFFLINE_PIP_OPTIONS, *directory.glob("*.whl"))
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return Path(paths["scripts"])


@pytest.mark.skipif(not (REPOSITORY_ROOT / ".git").exists(), reason="needs a git checkout")
def test_command_works_when_installed_from_a_git_url(tmp_path):
    scripts_directory = install_in_new_environment(f"git+{REPOSITORY_ROOT.as_uri()}", tmp_path / "env")

    run_command(
        scripts_directory / "gaplens", "impute", SAMPLES["penguins"].path, "-o", "out.csv", cwd=tmp_path
    )

    assert pd.read_csv(tmp_path / "out.csv").notna().all(axis=None)


def test_dashboard_and_workers_run_from_a_wheel(tmp_path, open_browser_tab, monkeypatch):
    scripts_directory = install_in_new_environment(REPOSITORY_ROOT, tmp_path / "env")
    python = scripts_directory / "python"
    library_path = run_command(python, "-c", "import imputers; print(imputers.__file__)", cwd=tmp_path)
    assert Path(library_path.strip()).is_relative_to(tmp_path)
    run_command(
        scripts_directory / "gaplens", "report", SAMPLES["airquality"].path, "-o", "report.html", cwd=tmp_path
    )

    monkeypatch.setattr(sys, "executable", str(python))
    with Server(tmp_path, PYTHONPATH="") as server:
        app = open_browser_tab(server.url).open_sample("airquality").open_page("Mechanism")
        assert "35.1" in app.text


@pytest.mark.skipif(
    Path(sys.prefix) != REPOSITORY_ROOT / ".venv", reason="needs the environment that make creates"
)
def test_make_run_starts_the_dashboard():
    port = find_free_port()
    command = ["make", "--assume-old=.venv/.run", "run", f"ARGS=--port {port}"]
    environment = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, cwd=REPOSITORY_ROOT, env=environment, stdout=subprocess.PIPE, process_group=0
    ) as process:
        try:
            assert any(b"URL" in line for line in process.stdout)
            with fetch_url(f"http://127.0.0.1:{port}/_stcore/health") as response:
                assert response.status == 200
        finally:
            os.killpg(process.pid, signal.SIGTERM)
