import subprocess
import sys

import pytest

from imputers.io import temporary_files
from imputers.io.temporary_files import create_private_directory, open_replacement

DIRECTORY_SCRIPT = """
import pathlib, sys
from imputers.io.temporary_files import create_private_directory
with create_private_directory(pathlib.Path(sys.argv[1])) as directory:
    (directory / "completed.csv").write_text("x")
    print(directory, flush=True)
    input()
"""
KILLED_WRITE_SCRIPT = """
import os, pathlib, signal, sys
from imputers.io import temporary_files
if sys.argv[2] == "False":
    temporary_files._open_anonymous_file = lambda directory: None
with temporary_files.open_replacement(pathlib.Path(sys.argv[1])) as stream:
    stream.write(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_next_start_removes_the_files_of_a_killed_process_only(tmp_path):
    (tmp_path / ".gaplens-notes").mkdir()
    command = [sys.executable, "-c", DIRECTORY_SCRIPT, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with create_private_directory(tmp_path):
            assert len(list(tmp_path.glob("*/completed.csv"))) == 1
        process.kill()
    assert len(list(tmp_path.glob("*/completed.csv"))) == 1

    with create_private_directory(tmp_path):
        assert list(tmp_path.glob("*/completed.csv")) == []

    assert [path.name for path in tmp_path.iterdir()] == [".gaplens-notes"]


@pytest.mark.parametrize("has_anonymous_files", [True, False])
def test_killed_write_leaves_nothing_after_the_next_one(has_anonymous_files, tmp_path, monkeypatch):
    path = tmp_path / "out.csv"
    path.write_bytes(b"old")
    path.chmod(0o640)
    if not has_anonymous_files:
        monkeypatch.setattr(temporary_files, "_open_anonymous_file", lambda directory: None)
    elif anonymous_file := temporary_files._open_anonymous_file(tmp_path):
        anonymous_file.close()
    else:
        pytest.skip("needs O_TMPFILE")

    subprocess.run([sys.executable, "-c", KILLED_WRITE_SCRIPT, path, str(has_anonymous_files)], check=False)

    assert (path.read_bytes(), len(list(tmp_path.iterdir()))) == (b"old", 1 if has_anonymous_files else 2)
    with open_replacement(path) as stream:
        stream.write(b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new", [path])
    assert path.stat().st_mode & 0o777 == 0o640
