"""Bias and coverage of pooled 95% intervals of Cox, mixed and survey models, with default imputation.

python -m benchmarks.model_coverage --runs 500
"""

import numpy as np

from benchmarks.model_scenarios import SCENARIOS
from benchmarks.options import create_parser, print_table_header, print_table_row

IMPUTATION_COUNT = 10


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=500)
    args = parser.parse_args()
    print_table_header("Model", "True value", "Bias", "Coverage", "Complete cases: bias", "Coverage")
    for name in args.scenarios:
        scenario, intervals = SCENARIOS[name], []
        for run_index in range(1 if args.quick else args.runs):
            frame = scenario.draw_table(np.random.default_rng([20, run_index]))
            pooled = scenario.pool_directly(frame, 2 if args.quick else IMPUTATION_COUNT, run_index)
            assert pooled.complete_cases is not None
            tables = (pooled.table, pooled.complete_cases.table)
            intervals.append(
                [table.loc[scenario.term, ["estimate", "ci_low", "ci_high"]] for table in tables]
            )
        cells = []
        for errors, low, high in np.transpose(intervals, (1, 2, 0)) - scenario.true_value:
            cells += [f"{errors.mean():+.3f}", f"{np.mean((low <= 0) & (high >= 0)):.1%}"]
        print_table_row(name, scenario.true_value, *cells)


if __name__ == "__main__":
    main()
