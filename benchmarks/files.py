"""Time to read and write CSV files, against pandas and against the same cells in a long table."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import imputers
from benchmarks.measure import Workload, time_fastest_call
from benchmarks.options import create_parser, print_table_header, print_table_row
from benchmarks.tables import create_factor_table, create_genotype_files
from imputers.io.writing import write_to_bytes


def compare_workloads(label: str, workload: Workload, baseline: Workload, repeat_count: int = 3) -> None:
    timing = time_fastest_call(workload, repeat_count)
    baseline_timing = time_fastest_call(baseline, repeat_count)
    print_table_row(
        label,
        f"{timing.wall_seconds:.2f} s",
        f"{baseline_timing.wall_seconds:.2f} s",
        f"{timing.wall_seconds / baseline_timing.wall_seconds:.2f}",
        f"{timing.cpu_seconds / baseline_timing.cpu_seconds:.2f}",
    )


def compare_with_pandas(row_count: int, *, mixed: bool) -> None:
    description = f"{row_count:,} x 30{', mixed' if mixed else ''}"
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "in.csv"), Path(directory, "out.csv")
        imputers.write(create_factor_table(row_count, 30, mixed=mixed)[1].round(4), input_path)
        compare_workloads(
            f"Read {description}; read_csv",
            partial(imputers.read, input_path),
            partial(pd.read_csv, input_path),
        )
        result = imputers.impute(imputers.read(input_path), method="mean")
        compare_workloads(
            f"Write {description}; to_csv",
            partial(imputers.write, result, output_path),
            partial(result.completed().to_csv, output_path, index=False),
            repeat_count=1,
        )


def compare_wide_with_long(cell_type: str, marker_count: int) -> None:
    files = create_genotype_files(marker_count, use_labels=cell_type == "labels")
    tables = [imputers.read(content) for content in files]
    results = [imputers.impute(table, method="mode") for table in tables]
    for name, operation, (wide_input, long_input) in (
        ("Read", imputers.read, files),
        ("Profile", imputers.profile, tables),
        ("Write", partial(write_to_bytes, suffix=".csv"), results),
    ):
        label = f"{name} 20 x {marker_count:,} {cell_type}; the same as {marker_count:,} x 20"
        compare_workloads(label, partial(operation, wide_input), partial(operation, long_input))


def main() -> None:
    row_count = 2000 if create_parser(__doc__).parse_args().quick else 1_000_000
    print_table_header("Workload; baseline", "Gaplens", "Baseline", "Ratio", "Ratio of CPU time")
    for mixed in (False, True):
        compare_with_pandas(row_count, mixed=mixed)
    for cell_type in ("numbers", "labels"):
        compare_wide_with_long(cell_type, row_count // 10)


if __name__ == "__main__":
    main()
