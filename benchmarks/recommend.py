"""How often the method recommended for the goal "closest" is within 5% of the best method's true error.

    python -m benchmarks.recommend CASES [--methods A,B] [--only TABLE,TABLE]

The directory CASES holds TABLE.truth.csv, TABLE.mcar.csv, TABLE.mar.csv and categorical.json.
"""

from itertools import product
from pathlib import Path

import imputers
from benchmarks.accuracy import load_case, load_categorical_columns
from benchmarks.measure import compute_cell_error
from benchmarks.options import create_parser, parse_name_list

DEFAULT_METHODS = "blend,forest,knn,regression,em,lowrank,pmm,cart,mean"
TOLERANCE = 0.05
EXCLUDED_METHODS = {"all methods": (), "without blend": ("blend",)}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("cases", type=Path, help="the directory of cases")
    parser.add_argument("--methods", type=parse_name_list, default=DEFAULT_METHODS)
    parser.add_argument("--only", type=parse_name_list, help="table names, comma-separated (default: all)")
    args = parser.parse_args()
    methods = ["em", "mean"] if args.quick else args.methods
    table_names = args.only or load_categorical_columns(args.cases)

    error_ratios: dict[str, list[float]] = {title: [] for title in EXCLUDED_METHODS}
    print(f"{'case':20}", *(f"{title + ': recommended / best, error ratio':46}" for title in error_ratios))
    for case_name in map(".".join, product(table_names, ("mcar", "mar"))):
        complete, incomplete = load_case(args.cases, case_name)
        full_comparison = imputers.compare(incomplete, methods, "closest", seed=1)
        true_errors = {
            method: compute_cell_error(
                complete, incomplete, imputers.impute(incomplete, method, seed=1).completed()
            )
            for method in methods
        }
        cells = []
        for title, excluded_methods in EXCLUDED_METHODS.items():
            comparison = full_comparison.exclude_methods(*excluded_methods)
            best_method = min(comparison.method_scores, key=true_errors.__getitem__)
            ratio = true_errors[comparison.best] / true_errors[best_method]
            error_ratios[title].append(ratio)
            cells.append(f"{comparison.best + ' / ' + best_method:24} {ratio:<21.3f}")
        print(f"{case_name:20}", *cells, flush=True)
    for title, ratios in error_ratios.items():
        hit_count = sum(ratio <= 1 + TOLERANCE for ratio in ratios)
        print(
            f"{title}: within {TOLERANCE:.0%} of the best in {hit_count} of {len(ratios)} cases; "
            f"largest ratio {max(ratios):.3f}"
        )


if __name__ == "__main__":
    main()
