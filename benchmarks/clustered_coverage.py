"""Bias and coverage of pooled 95% intervals on clustered tables, read from CSV files with nothing declared.

python -m benchmarks.clustered_coverage --runs 500
python -m benchmarks.clustered_coverage --method pmm --scenarios "80 clusters"
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import imputers
from benchmarks.clustered_scenarios import SCENARIOS, ClusteredScenario, Estimates
from benchmarks.options import create_parser, parse_name_list, print_table_header, print_table_row
from imputers.numerics.rubin import apply_rubins_rules

IMPUTATION_COUNT = 10


def pool_datasets(datasets: list[Estimates], true_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each estimand's pooled estimate, and whether its interval covers the true value."""
    estimates, variances, dfs = np.array([list(dataset.values()) for dataset in datasets]).transpose(2, 0, 1)
    pooled = apply_rubins_rules(estimates, np.nan_to_num(variances, nan=1.0), dfs[0])
    return pooled.estimate, np.abs(pooled.estimate - true_values) <= pooled.critical_value * pooled.std_error


def simulate_scenario(scenario: ClusteredScenario, method: str, run_count: int, path: Path) -> pd.DataFrame:
    """Return, by estimand, the bias and the coverage with imputed and with complete tables."""
    records: list[tuple[str, float, bool, bool]] = []
    for run_index in range(run_count):
        complete, incomplete = scenario.draw_tables(np.random.default_rng([15, run_index]))
        incomplete.to_csv(path, index=False, float_format="%.5g")
        result = imputers.impute(imputers.read(path), method, m=IMPUTATION_COUNT, seed=run_index)
        datasets = [
            scenario.analyse(
                dict(zip(result.schema.names, result.get_completed_values(index).T, strict=True))
            )
            for index in range(IMPUTATION_COUNT)
        ]
        reference = scenario.analyse({str(name): column.to_numpy(float) for name, column in complete.items()})
        true_values = np.array([scenario.true_values.get(name, np.nan) for name in reference])
        estimates, is_covered = pool_datasets(datasets, true_values)
        complete_estimates, is_complete_covered = pool_datasets([reference, reference], true_values)
        errors = estimates - np.where(np.isnan(true_values), complete_estimates, true_values)
        records += zip(reference, errors, is_covered, is_complete_covered, strict=True)
    frame = pd.DataFrame(records, columns=["estimand", "bias", "coverage", "complete_coverage"])
    return frame.groupby("estimand", sort=False).mean()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--scenarios", type=parse_name_list, default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=500)
    args = parser.parse_args()
    print_table_header("Table", "Estimand", "Bias", "Coverage", "Complete table's coverage")
    with tempfile.TemporaryDirectory() as directory:
        for name in args.scenarios[:1] if args.quick else args.scenarios:
            scenario, run_count = SCENARIOS[name], 2 if args.quick else args.runs
            summary = simulate_scenario(scenario, args.method, run_count, Path(directory, "table.csv"))
            for estimand, bias, *coverages in summary.itertuples():
                cells = [
                    f"{coverage:.1%}" if estimand in scenario.true_values else "" for coverage in coverages
                ]
                print_table_row(name, estimand, f"{bias:+.3f}", *cells)


if __name__ == "__main__":
    main()
