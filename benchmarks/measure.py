"""Measures time, peak memory and imputation error. Peak memory is read from Linux's /proc."""

import re
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

type Workload = Callable[[], object]
"""The timed call. If it returns a callable, that is called untimed to obtain the completed DataFrame."""
type WorkloadFactory = Callable[[str, pd.DataFrame, dict[str, Any]], Workload]
"""Builds a workload, untimed, from its name, the incomplete table and its settings."""

MAX_REPEATS = 5
REPEAT_BUDGET_SECONDS = 5
"""In CPU seconds."""
WARM_UP_ROWS = 400
STARTUP_ALLOWANCE_SECONDS = 15
"""Added to an external program's timeout, for loading the program and the table."""


class PeerUnavailableError(Exception):
    """A peer implementation is not installed, or exited with an error."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_megabytes: float
    """The peak above the process's resident memory at the start, which includes the table."""
    completed: pd.DataFrame | None
    timed_out: bool = False
    cpu_seconds: float = float("nan")
    """Over all threads."""


@dataclass(frozen=True, order=True)
class Timing:
    wall_seconds: float
    cpu_seconds: float


def time_call[T](call: Callable[[], T]) -> tuple[Timing, T]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    return_value = call()
    return Timing(time.perf_counter() - wall_start, time.process_time() - cpu_start), return_value


def time_fastest_call(call: Workload, repeat_count: int) -> Timing:
    return min(time_call(call)[0] for _ in range(repeat_count))


def measure_in_subprocess(
    create_workload: WorkloadFactory,
    name: str,
    incomplete: pd.DataFrame,
    settings: dict[str, Any],
    *,
    trace_allocations: bool = False,
) -> Measurement:
    """Measure a workload in a new interpreter. A short one is repeated, and its median time is returned.

    With `trace_allocations` the peak comes from tracemalloc, which is exact for small workloads too.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        arguments = (create_workload, name, incomplete, settings, trace_allocations)
        return executor.submit(_measure_workload, *arguments).result()


def _measure_workload(
    create_workload: WorkloadFactory,
    name: str,
    incomplete: pd.DataFrame,
    settings: dict[str, Any],
    trace_allocations: bool,
) -> Measurement:
    create_workload(name, incomplete.head(WARM_UP_ROWS), settings)()
    workload = create_workload(name, incomplete, settings)
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak resident memory
    baseline_megabytes, peak_megabytes = _read_status_megabytes("VmRSS"), 0.0
    durations: list[float] = []
    cpu_durations: list[float] = []
    while len(durations) < MAX_REPEATS and sum(cpu_durations) < REPEAT_BUDGET_SECONDS:
        timing, output = time_call(workload)
        durations.append(timing.wall_seconds)
        cpu_durations.append(timing.cpu_seconds)
        peak_megabytes = peak_megabytes or _read_status_megabytes("VmHWM") - baseline_megabytes
    if trace_allocations:
        tracemalloc.start()
        workload()
        peak_megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    output = output() if callable(output) else output
    completed = output if isinstance(output, pd.DataFrame) else None
    return Measurement(median(durations), peak_megabytes, completed, cpu_seconds=median(cpu_durations))


def _read_status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_r_peer(name: str, incomplete: pd.DataFrame, timeout: float) -> Measurement:
    if not (rscript := shutil.which("Rscript")):
        raise PeerUnavailableError("Rscript is not on PATH")
    return measure_program([rscript, str(Path(__file__).with_name("peers.R")), name], incomplete, timeout)


def measure_external_peer(
    name: str, python: str | None, incomplete: pd.DataFrame, timeout: float
) -> Measurement:
    """Run `peer_{name}.py` with the interpreter `python`."""
    if python is None:
        raise PeerUnavailableError(f"it needs --{name}-python")
    return measure_program([python, str(Path(__file__).with_name(f"peer_{name}.py"))], incomplete, timeout)


def measure_program(command: list[str], incomplete: pd.DataFrame, timeout: float) -> Measurement:
    """Run a program that takes IN.csv and OUT.csv, and ends its output with its seconds and megabytes."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "incomplete.csv"), Path(directory, "completed.csv")
        incomplete.to_csv(input_path, index=False)
        process = subprocess.run(
            [*command, str(input_path), str(output_path)],
            capture_output=True,
            text=True,
            timeout=timeout + STARTUP_ALLOWANCE_SECONDS,
        )
        if process.returncode:
            raise PeerUnavailableError(" ".join(process.stderr.split())[-160:])
        seconds, megabytes = map(float, process.stdout.split()[-2:])
        if not output_path.exists():
            return Measurement(seconds, megabytes, None)
        return Measurement(seconds, megabytes, pd.read_csv(output_path).set_axis(incomplete.columns, axis=1))


def compute_cell_error(complete: pd.DataFrame, incomplete: pd.DataFrame, imputed: pd.DataFrame) -> float:
    """Average over columns RMSE / SD or, for a category, the error rate relative to that of the mode."""
    column_errors = []
    for name in complete.columns[incomplete.isna().any()]:
        missing_mask = incomplete[name].isna().to_numpy()
        true_values = complete[name].to_numpy()[missing_mask]
        imputed_values = imputed[name].to_numpy()[missing_mask]
        if complete[name].dtype == "category":
            mode_error_rate = 1 - complete[name].value_counts(normalize=True).max()
            column_errors.append(np.mean(true_values != imputed_values) / mode_error_rate)
        else:
            column_errors.append(np.sqrt(np.mean((true_values - imputed_values) ** 2)) / complete[name].std())
    return float(np.mean(column_errors))
