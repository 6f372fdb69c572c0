import gzip
import os
import subprocess
import sys

import pytest

import imputers
from imputers import limits
from imputers.errors import InvalidParameterError, LimitExceededError
from tests.paths import ROOT

EXCEED_LIMITS_SCRIPT = """
import resource, sys
import imputers
from imputers import limits

resource.setrlimit(resource.RLIMIT_DATA, (1536 * limits.MB,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
limits.enforced = True
table = imputers.read(b"a,b\\n1,2\\n,3\\n4,1\\n5,\\n6,2\\n")
attempts = [
    lambda: imputers.read(sys.argv[1]),
    lambda: imputers.read(b"1," * 300_000 + b"1\\n" + b"2," * 300_000 + b"2\\n"),
    lambda: imputers.read(b"a,b,c,d\\n" + b"1,2,3,4\\n" * 300_000),
    lambda: imputers.impute(table, m=10**6),
    lambda: imputers.impute(table, iterations=10**6),
]
for attempt in attempts:
    try:
        attempt()
    except imputers.GaplensError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_limits_are_enforced_early_and_errors_name_the_variable(tmp_path):
    """The subprocess is limited to 1.5 GB and 30 s of CPU. The archive unpacks to 8 GB."""
    archive_path = tmp_path / "table.csv.gz"
    archive_path.write_bytes(gzip.compress(b"0,0\n" * 2 * limits.MB) * 1024)
    environment = {
        limits.UNPACKED.variable: "64",
        limits.CELLS.variable: "1000000",
        "OPENBLAS_NUM_THREADS": "1",
    }

    process = subprocess.run(
        [sys.executable, "-c", EXCEED_LIMITS_SCRIPT, archive_path],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )

    assert process.returncode == 0, process.stderr
    expected_limits = (limits.UNPACKED, limits.COLUMNS, limits.CELLS, limits.IMPUTATIONS, limits.ITERATIONS)
    for limit, message in zip(expected_limits, process.stdout.splitlines(), strict=True):
        assert limit.variable in message
        assert "command line" in message or limit == limits.UNPACKED


def test_documentation_states_every_limit_with_its_default():
    documentation = (ROOT / "docs/hosting.md").read_text(encoding="utf-8")
    assert [
        limit for limit in limits.LIMITS if f"`{limit.variable}` | {limit.default} |" not in documentation
    ] == []


def test_library_does_not_enforce_limits(monkeypatch):
    monkeypatch.setenv(limits.CELLS.variable, "2")
    monkeypatch.setenv(limits.IMPUTATIONS.variable, "2")
    assert imputers.impute(imputers.read(b"a,b\n1,2\n,3\n4,1\n"), "random", m=3).m == 3


def test_only_a_decompression_bomb_is_rejected_outside_the_dashboard():
    size = limits.UNPACKED.maximum + 1
    limits.enforce_unpacked_size(size, packed_size=size // 10)
    with pytest.raises(LimitExceededError, match=limits.UNPACKED.variable):
        limits.enforce_unpacked_size(size, packed_size=size // 1000)


@pytest.mark.parametrize("text", ["1 GB", "0", "-5", "1.5"])
def test_invalid_limit_variable_is_rejected(monkeypatch, text):
    monkeypatch.setenv(limits.UPLOAD.variable, text)
    with pytest.raises(InvalidParameterError, match=limits.UPLOAD.variable):
        _ = limits.UPLOAD.maximum
