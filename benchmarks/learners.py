"""CPU time and error of the machine-learning methods at 10,000 and 100,000 rows of 30 columns.

python -m benchmarks.learners --methods forest,blend
"""

import imputers
from benchmarks.measure import compute_cell_error, time_call
from benchmarks.options import create_parser, parse_name_list, print_table_header, print_table_row
from benchmarks.tables import create_factor_table

DEFAULT_METHODS = ["cart", "forest", "blend", "blend_draws", "boosting", "svm", "autoencoder", "augmentation"]


def measure_method(method: str, row_count: int) -> tuple[float, float]:
    """Return the CPU seconds, summed over threads, and the cell error."""
    complete, incomplete = create_factor_table(row_count, 30, seed=1)
    imputers.impute(incomplete.iloc[:50, :3], method)  # imports and JIT compilation are not timed
    timing, imputed = time_call(lambda: imputers.impute(incomplete, method).completed())
    return timing.cpu_seconds, compute_cell_error(complete, incomplete, imputed)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--methods", type=parse_name_list, default=DEFAULT_METHODS)
    parser.add_argument("--rows", type=int, default=10_000, help="the row count of the smaller table")
    args = parser.parse_args()
    if args.quick:
        args.rows, args.methods = 100, args.methods[-1:]
    print_table_header(
        "Method", f"CPU seconds, {args.rows:,} rows", f"{10 * args.rows:,} rows", "Ratio", "Cell errors"
    )
    for method in args.methods:
        small_seconds, small_error = measure_method(method, args.rows)
        large_seconds, large_error = measure_method(method, 10 * args.rows)
        print_table_row(
            f"`{method}`",
            f"{small_seconds:.1f}",
            f"{large_seconds:.1f}",
            f"{large_seconds / small_seconds:.1f}",
            f"{small_error:.3f}, {large_error:.3f}",
        )


if __name__ == "__main__":
    main()
