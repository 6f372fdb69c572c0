"""How time and memory scale with rows, imputed datasets and columns, and the command's start-up time."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import imputers
from benchmarks import growth_designs
from benchmarks.measure import (
    Workload,
    WorkloadFactory,
    compute_cell_error,
    measure_in_subprocess,
    time_call,
    time_fastest_call,
)
from benchmarks.options import create_parser, print_table_header, print_table_row
from benchmarks.tables import create_factor_table, create_genotype_files
from benchmarks.workloads import render_heatmap
from imputers.method import ColumnModel
from imputers.samples import SAMPLES

type TableOperation = Callable[[Any], object]

ANALYSES: dict[str, TableOperation] = {
    "profile": imputers.profile,
    "missingness": imputers.missingness,
    "heatmap": render_heatmap,
    "Little's test": imputers.little_test,
    "EM estimates": imputers.em,
    "differences": imputers.differences,
    "pairwise": imputers.pairwise,
    "compare": imputers.compare,
}
WIDE_TABLE_METHODS = ("drop_columns", "mode", "random", "knn", "lowrank")


def create_workload(name: str, incomplete: pd.DataFrame, settings: dict[str, Any]) -> Workload:
    if name in ANALYSES:
        return partial(ANALYSES[name], incomplete)
    if name == "pool":
        return partial(imputers.impute(incomplete, "bayes", m=5, iterations=2).pool, "x0 ~ x1 + x3 + x4")
    return lambda: imputers.impute(incomplete, name, **settings).imputed_count


def print_scaling_header(row_count: int) -> None:
    print_table_header("Workload", f"CPU seconds at {row_count:,} rows", "Time, x10 rows", "Memory, x10 rows")


def print_scaling_row(
    factory: WorkloadFactory, name: str, tables: list[pd.DataFrame], settings: dict[str, Any]
) -> None:
    try:
        small, large = (
            measure_in_subprocess(factory, name, table, settings, trace_allocations=True) for table in tables
        )
    except imputers.GaplensError as error:
        print_table_row(name, f"not run: {error}")
        return
    time_ratio, memory_ratio = (
        large.cpu_seconds / small.cpu_seconds,
        large.peak_megabytes / small.peak_megabytes,
    )
    print_table_row(name, f"{small.cpu_seconds:.2g}", f"{time_ratio:.1f}", f"{memory_ratio:.1f}")


def select_workloads(names: list[str], args: argparse.Namespace) -> list[str]:
    return [name for name in names if not args.only or name in args.only]


def measure_row_scaling(args: argparse.Namespace) -> None:
    print_scaling_header(args.rows)
    tables = [create_factor_table(row_count, 10)[1] for row_count in (args.rows, 10 * args.rows)]
    methods = imputers.methods()
    unstructured_methods = [name for name in methods if name not in growth_designs.WORKLOADS]
    for name in select_workloads([*unstructured_methods, *ANALYSES, "pool"], args):
        settings: dict[str, Any] = {"formula": "x0 ~ x1 * x3"} if name == "smcfcs" else {}
        if name in methods and issubclass(methods[name], ColumnModel):
            settings["iterations"] = 3
        print_scaling_row(create_workload, name, tables, settings)


def measure_design_scaling(args: argparse.Namespace) -> None:
    print_scaling_header(args.rows)
    for name in select_workloads(list(growth_designs.WORKLOADS), args):
        create_table = growth_designs.WORKLOADS[name].create_table
        tables = [create_table(row_count) for row_count in (args.rows, 10 * args.rows)]
        print_scaling_row(growth_designs.create_workload, name, tables, {})


def measure_imputation_memory(args: argparse.Namespace) -> None:
    _, incomplete = create_factor_table(50 * args.rows, 30)
    table_megabytes = incomplete.size * 8 / 2**20
    imputed_megabytes = incomplete.isna().sum(axis=None) * 8 / 2**20
    for m in (1, 50):
        measurement = measure_in_subprocess(create_workload, "pmm", incomplete, {"m": m, "iterations": 1})
        total_megabytes = table_megabytes + measurement.peak_megabytes
        working_megabytes = total_megabytes - m * imputed_megabytes
        print(
            f"pmm, {len(incomplete):,} x 30, m = {m}: {total_megabytes:,.0f} MB including the table, which "
            f"is {total_megabytes / table_megabytes:.1f} times its size, or "
            f"{working_megabytes / table_megabytes:.1f} without the imputed values",
            flush=True,
        )


def measure_wide_tables(args: argparse.Namespace) -> None:
    marker_count = 5 * args.rows
    print_table_header(
        "Cells", "Workload", f"Seconds at 20 x {marker_count:,}", f"At {marker_count:,} x 20", "Ratio"
    )
    operations: dict[str, TableOperation] = {
        "read": lambda table: None,
        "read and profile": imputers.profile,
        "read and heatmap": render_heatmap,
        **{f"read and `{name}`": partial(imputers.impute, method=name) for name in WIDE_TABLE_METHODS},
    }
    for cell_type in ("counts", "labels"):
        files = create_genotype_files(marker_count, use_labels=cell_type == "labels")
        for name, operation in operations.items():
            wide_seconds, long_seconds = (
                time_fastest_call(partial(_read_and_apply, operation, content), args.repeats).wall_seconds
                for content in files
            )
            ratio = wide_seconds / long_seconds
            print_table_row(cell_type, name, f"{wide_seconds:.2g}", f"{long_seconds:.2g}", f"{ratio:.1f}")


def _read_and_apply(operation: TableOperation, content: bytes) -> None:
    operation(imputers.read(content))


def measure_donor_limit(args: argparse.Namespace) -> None:
    complete, incomplete = create_factor_table(5 * args.rows, 20)
    for donor_count in (args.rows, len(incomplete)):
        timing, result = time_call(partial(imputers.impute, incomplete, "knn", most_donors=donor_count))
        error = compute_cell_error(complete, incomplete, result.completed())
        print(
            f"knn, {len(incomplete):,} x 20, {donor_count:,} donors: {timing.wall_seconds:.1f} s, error "
            f"{error:.3f}"
        )


def measure_startup(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as directory:
        impute_arguments = ["impute", str(SAMPLES["airquality"].path), "-o", str(Path(directory, "out.csv"))]
        commands = {
            "gaplens --help": ["-m", "gaplens", "--help"],
            "gaplens impute airquality.csv": ["-m", "gaplens", *impute_arguments],
            "import sklearn.impute": ["-c", "import sklearn.impute"],
        }
        for label, arguments in commands.items():
            run_command = partial(
                subprocess.run, [sys.executable, *arguments], check=True, capture_output=True
            )
            print(f"{label}: {time_fastest_call(run_command, args.repeats).wall_seconds:.2f} s")


PARTS = {
    "rows": measure_row_scaling,
    "designs": measure_design_scaling,
    "memory": measure_imputation_memory,
    "wide": measure_wide_tables,
    "donors": measure_donor_limit,
    "startup": measure_startup,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rows", type=int, default=20_000, help="the row count of the smaller table")
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="for `rows` and `designs`: only these")
    parser.add_argument("--repeats", type=int, default=3, help="for `wide` and `startup`: report the fastest")
    args = parser.parse_args()
    if args.quick:
        args.rows, args.only, args.repeats = 100, args.only or ["pool", "Kaplan-Meier"], 1
    for name in args.parts or PARTS:
        PARTS[name](args)


if __name__ == "__main__":
    main()
