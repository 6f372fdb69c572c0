"""Times a new Python process, imports included."""

import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Timing, time_call


def time_process(arguments: list[str | Path]) -> Timing:
    def get_child_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu_start = get_child_seconds()
    timing, _ = time_call(
        lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    )
    return Timing(timing.wall_seconds, get_child_seconds() - cpu_start)
