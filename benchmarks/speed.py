"""Time, peak memory and error of Gaplens and of each peer, on the same tables and cores.

Each workload runs in its own process after a warm-up, so imports and JIT compilation are not timed. Gaplens
is timed from a DataFrame to the completed DataFrame. R peers need Rscript on PATH; see docs/performance.md.
"""

import argparse
import math
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import workloads
from benchmarks.measure import (
    Measurement,
    PeerUnavailableError,
    compute_cell_error,
    measure_external_peer,
    measure_in_subprocess,
    measure_r_peer,
)
from benchmarks.options import create_parser, parse_name_list, print_table_header, print_table_row
from benchmarks.tables import ampute_mcar, create_factor_table
from imputers.samples import SAMPLES
lazy from benchmarks import python_peers


@dataclass(frozen=True)
class Benchmark:
    workload_names: tuple[str, ...]
    peer: str
    shape: tuple[int, int] | None
    """None for the airquality sample."""
    settings: dict[str, Any] = field(default_factory=dict)
    is_numeric_only: bool = False


EXTERNAL_PEERS = ("datafiller", "fknni", "miceforest")
"""These are not dependencies of the project, so each runs in an interpreter that the caller names."""
FIVE_ITERATIONS = {"iterations": 5}
BENCHMARKS = {
    "regression": Benchmark(("regression",), "IterativeImputer", (100_000, 30), {"iterations": 10}),
    "regression-datafiller": Benchmark(("regression",), "datafiller", (20_000, 8), is_numeric_only=True),
    "pmm-statsmodels": Benchmark(("pmm",), "MICEData", (20_000, 20), FIVE_ITERATIONS),
    "knn": Benchmark(("knn",), "KNNImputer", (20_000, 20)),
    "knn-fknni": Benchmark(("knn",), "fknni", (20_000, 20), is_numeric_only=True),
    "mean": Benchmark(("mean",), "SimpleImputer mean", (1_000_000, 30)),
    "median": Benchmark(("median",), "SimpleImputer median", (1_000_000, 30)),
    "heatmap": Benchmark(("heatmap",), "missingno matrix", (1_000_000, 30)),
    "em": Benchmark(("EM estimates",), "R norm", (100_000, 30), is_numeric_only=True),
    "little": Benchmark(("Little's test",), "R naniar", (20_000, 20), is_numeric_only=True),
    "lowrank": Benchmark(("lowrank",), "R softImpute", (20_000, 20)),
    "pool": Benchmark(("pmm and pool",), "R mice pool", None),
    "forest": Benchmark(("forest",), "R missForest", (5_000, 20)),
    "forest-miceforest": Benchmark(("forest",), "miceforest", (5_000, 20)),
    "cart": Benchmark(("cart",), "R mice cart", (10_000, 20), FIVE_ITERATIONS),
    "pmm-mice": Benchmark(("pmm", "auto"), "R mice pmm", (100_000, 30), FIVE_ITERATIONS),
}


def load_tables(
    benchmark: Benchmark, table_type: str, args: argparse.Namespace
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the complete and the incomplete table."""
    if benchmark.shape is None:
        airquality = pd.read_csv(SAMPLES["airquality"].path)
        return airquality, airquality
    row_count, column_count = int(benchmark.shape[0] * args.scale), benchmark.shape[1]
    if table_type == "real":
        complete = pd.read_csv(args.real).head(row_count)
        dtypes = {
            name: float if dtype.kind in "if" else "category" for name, dtype in complete.dtypes.items()
        }
        complete = complete.astype(dtypes)
        incomplete = ampute_mcar(complete, args.seed)
    else:
        complete, incomplete = create_factor_table(
            row_count, column_count, args.seed, mixed=table_type == "mixed"
        )
    columns = complete.select_dtypes("number").columns if benchmark.is_numeric_only else complete.columns
    return complete[columns], incomplete[columns]


def measure_peer(benchmark: Benchmark, incomplete: pd.DataFrame, args: argparse.Namespace) -> Measurement:
    try:
        if benchmark.peer.startswith("R "):
            return measure_r_peer(benchmark.peer.removeprefix("R "), incomplete, args.timeout)
        if benchmark.peer in EXTERNAL_PEERS:
            python = getattr(args, f"{benchmark.peer}_python")
            return measure_external_peer(benchmark.peer, python, incomplete, args.timeout)
    except subprocess.TimeoutExpired:
        return Measurement(args.timeout, float("nan"), None, timed_out=True)
    return measure_in_subprocess(python_peers.create_workload, benchmark.peer, incomplete, benchmark.settings)


def run_benchmark(benchmark: Benchmark, table_type: str, args: argparse.Namespace) -> None:
    complete, incomplete = load_tables(benchmark, table_type, args)
    table_label = (
        f"{table_type if benchmark.shape else 'airquality'} {len(incomplete):,} x {incomplete.shape[1]}"
    )
    try:
        peer = measure_peer(benchmark, incomplete, args)
    except PeerUnavailableError as error:
        print_table_row(
            ", ".join(benchmark.workload_names), table_label, f"{benchmark.peer}: not run, {error}"
        )
        return

    def format_memory(measurement: Measurement) -> str:
        return "-" if math.isnan(measurement.peak_megabytes) else f"{measurement.peak_megabytes:,.0f}"

    def format_error(measurement: Measurement) -> str:
        if measurement.completed is None:
            return "-"
        return f"{compute_cell_error(complete, incomplete, measurement.completed):.3f}"

    bound_prefix = "over " if peer.timed_out else ""
    for name in benchmark.workload_names:
        gaplens = measure_in_subprocess(workloads.create_workload, name, incomplete, benchmark.settings)
        print_table_row(
            name,
            table_label,
            benchmark.peer,
            f"{gaplens.seconds:.3g} / {bound_prefix}{peer.seconds:.3g}",
            f"{bound_prefix}{peer.seconds / gaplens.seconds:,.1f}x",
            f"{format_memory(gaplens)} / {format_memory(peer)}",
            f"{format_error(gaplens)} / {format_error(peer)}",
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "benchmarks", nargs="*", metavar="BENCHMARK", help=f"any of {', '.join(BENCHMARKS)} (default: all)"
    )
    parser.add_argument(
        "--tables", type=parse_name_list, default="numeric,mixed,real", help="table types, comma-separated"
    )
    parser.add_argument("--real", type=Path, help="a complete CSV table, which is amputed")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the row counts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=1800, help="for an external peer, in seconds")
    for peer in EXTERNAL_PEERS:
        parser.add_argument(f"--{peer}-python", help=f"a Python interpreter that has {peer}")
    args = parser.parse_args()
    if args.quick:
        args.scale, args.benchmarks = 0.02, args.benchmarks or ["knn"]
        args.tables = ["real" if args.real else "mixed"]
    print_table_header("Workload", "Table", "Peer", "Seconds, Gaplens / peer", "Speed-up", "Peak MB", "Error")
    for table_type in args.tables:
        if table_type == "real" and not args.real:
            continue
        for name in args.benchmarks or BENCHMARKS:
            if BENCHMARKS[name].shape or table_type == "numeric":  # airquality runs once
                run_benchmark(BENCHMARKS[name], table_type, args)


if __name__ == "__main__":
    main()
