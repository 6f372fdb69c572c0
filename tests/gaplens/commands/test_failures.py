"""Each failure gives one message that names its cause, and leaves no file behind."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time

import pytest

from gaplens.cli import main
from gaplens.commands import output, terminal
from imputers.events import TextEvent, Topic
from imputers.samples import SAMPLES
from tests.paths import ROOT

AIRQUALITY = str(SAMPLES["airquality"].path)
IMPUTE_ARGUMENTS = ["impute", AIRQUALITY, "--method", "mean"]
TIMEOUT_SECONDS = 120

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture
def forbid_reading(monkeypatch):
    monkeypatch.setattr("imputers.read", lambda *_, **__: pytest.fail("the input was read"))


@pytest.mark.usefixtures("forbid_reading")
@pytest.mark.parametrize(
    "options",
    [
        ["-o", "nodir/o.csv"],
        ["-o", "o.csv", "--save-recipe", "nodir/r.json"],
        ["-o", "read_only.csv"],
        ["-o", "fifo.csv"],
        ["-o", "o.csv", "--m", str(10**20)],
        ["-o", "o.csv", "--iterations", str(10**20)],
        ["-o", "o.csv", "--header-row", str(10**20)],
        ["-o", "o.csv", "--detect", "everything"],
    ],
    ids=" ".join,
)
def test_request_is_refused_before_any_work(options, working_directory, capsys):
    (working_directory / "read_only.csv").touch(0o444)
    os.mkfifo("fifo.csv")

    assert main([*IMPUTE_ARGUMENTS, *options]) == 1

    assert len(capsys.readouterr().err.splitlines()) == 1
    assert sorted(path.name for path in working_directory.iterdir()) == ["fifo.csv", "read_only.csv"]


def test_overflowing_shift_is_refused(working_directory, capsys):
    (working_directory / "r.json").write_text('{"version": 2, "shifts": {"Ozone": {"add": 1e308}}}')

    assert main(["impute", AIRQUALITY, "-o", "o.csv", "--recipe", "r.json"]) == 1

    assert "add" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".sav", ".dta"])
def test_write_past_the_file_size_limit_names_the_cause(suffix, working_directory, capsys):
    assert main([*IMPUTE_ARGUMENTS, "-o", f"complete{suffix}"]) == 0  # no import happens under the limit
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, previous_limits[1]))
    try:
        status = main([*IMPUTE_ARGUMENTS, "-o", f"o{suffix}"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)

    assert status == 1
    assert "File too large" in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in working_directory.iterdir()] == [f"complete{suffix}"]


def test_damaged_part_of_a_workbook_is_refused(working_directory, capsys):
    assert main([*IMPUTE_ARGUMENTS, "-o", "in.xlsx"]) == 0
    content = bytearray((working_directory / "in.xlsx").read_bytes())
    content[content.index(b"theme1.xml") + 100] ^= 0xFF
    (working_directory / "in.xlsx").write_bytes(content)

    assert main(["impute", "in.xlsx", "-o", "o.xlsx"]) == 1

    assert "corrupt" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_signal_during_a_write_leaves_no_file(signal_number, working_directory, monkeypatch):
    monkeypatch.setattr("pyreadstat.write_sav", lambda *_, **__: signal.raise_signal(signal_number))
    monkeypatch.setattr("tempfile.tempdir", str(working_directory))
    previous_handler = signal.signal(
        signal_number, signal.default_int_handler if signal_number == signal.SIGINT else signal.SIG_DFL
    )
    try:
        status = main([*IMPUTE_ARGUMENTS, "-o", "o.sav"])
    finally:
        signal.signal(signal_number, previous_handler)

    assert status == 128 + signal_number
    assert list(working_directory.iterdir()) == []


def test_ctrl_c_during_a_directory_run_leaves_no_file(working_directory):
    pytest.importorskip("distributed")
    for name in ("in", "tmp"):
        (working_directory / name).mkdir()
    for index in range(30):
        (working_directory / "in" / f"{index}.csv").write_text(f"x,y\n1,{index}\n,5\n3,9\n")
    process = subprocess.Popen(
        [sys.executable, "-m", "gaplens", "impute", "in", "-o", "out", "--method", "mean", "--workers", "1"],
        env=os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(working_directory / "tmp")},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not any(working_directory.glob(".gaplens-*/parts/*.csv")):
        time.sleep(0.01)

    os.killpg(process.pid, signal.SIGINT)

    _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert len(stderr.splitlines()) == 1, stderr.decode()
    assert process.returncode == 128 + signal.SIGINT
    assert sorted(path.name for path in working_directory.iterdir()) == ["in", "tmp"]
    assert list((working_directory / "tmp").iterdir()) == []


def test_closed_pipe_does_not_prevent_the_output_file(working_directory, monkeypatch):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "w") as closed_pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed_pipe)
        patch.setattr(sys, "stderr", closed_pipe)
        status = main(
            ["pool", AIRQUALITY, "--describe", "Ozone", "--method", "random", "--m", "2", "-o", "h.html"]
        )

    assert status == 0
    assert (working_directory / "h.html").stat().st_size


def test_warnings_come_first_and_choices_are_summarised(capsys, monkeypatch):
    monkeypatch.setattr(terminal.terminal, "is_verbose", False)
    choices = [TextEvent(Topic.CHOICE, f"choice {index % 40}", column=f"x{index}") for index in range(600)]
    warning = TextEvent(Topic.CONVERGENCE, "not converged")

    output.print_events([*choices, warning])

    lines = capsys.readouterr().err.splitlines()
    assert str(warning) in lines[0]
    assert len(lines) == output.MAX_LINES_PER_TOPIC + 2


@pytest.mark.parametrize(
    "arguments", [["profile"], ["profile", "--json"], ["impute", "-o", "o.csv"]], ids=" ".join
)
def test_huge_cell_is_printed_as_an_excerpt(arguments, working_directory, capsys):
    rows = "".join(f"{row * 1.5},{row % 7}\n" for row in range(60))
    (working_directory / "in.csv").write_text(f"x,y\n{rows}{'z' * 300_000},1\n{rows}")

    assert main([*arguments, "in.csv"]) == 0

    assert sum(map(len, capsys.readouterr())) < 20_000


@pytest.mark.parametrize("option", ["--m", "--iterations"])
def test_huge_run_gets_a_time_estimate(option, capsys, monkeypatch):
    monkeypatch.setattr("imputers.run", lambda *_: signal.default_int_handler(signal.SIGINT, None))

    main(["impute", AIRQUALITY, "-o", "o.csv", option, "1000000"])

    assert "[estimate]" in capsys.readouterr().err


def test_progress_is_drawn_on_a_terminal_and_then_erased(monkeypatch):
    controller, device = pty.openpty()
    monkeypatch.setattr(terminal, "PROGRESS_DELAY_SECONDS", 0)
    display = terminal.Terminal()
    display.report_progress(0.5, "Iteration 3")
    with (
        os.fdopen(device, "w") as stream,
        os.fdopen(controller, "rb", 0) as screen,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", stream)
        with display.show_progress():
            drawn_line = screen.read(1000)

        assert b"50%] Iteration 3" in drawn_line
        assert screen.read(1000).endswith(b" \r")


def test_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])

    assert capsys.readouterr().out.startswith("gaplens ")
