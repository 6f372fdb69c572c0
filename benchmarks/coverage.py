"""Coverage of pooled 95% confidence intervals for a mean and a slope, for every stochastic method.

    python -m benchmarks.coverage --methods auto,bayes --runs 1000     extend each cell to that many runs
    python -m benchmarks.coverage --methods auto --restart             discard those cells' earlier runs
    python -m benchmarks.coverage --report                             write the results to docs/coverage.md
    python -m benchmarks.coverage --little                             the type I error rate of Little's test

"complete" is the analysis before amputation, "listwise" is the complete-case analysis, and "mice" is R mice's
predictive mean matching on the same samples.
"""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import imputers
from benchmarks.options import create_parser, format_table_row, parse_name_list, print_table_row
from benchmarks.scenarios import (
    CORRELATION,
    MAIN_SCENARIOS,
    MECHANISMS,
    NONLINEAR_SCENARIOS,
    OTHER_SCENARIOS,
    SAMPLE_SIZE,
    SCENARIOS,
    Columns,
    Scenario,
)
from imputers.numerics.rubin import RubinResult, apply_rubins_rules

type CellKey = tuple[str, str, str]
"""The method, scenario and mechanism of one cell of the results table."""
type CellSums = dict[str, float]
type Samples = dict[int, tuple[Columns, np.ndarray]]
"""Maps each run's index to its complete sample and missing mask."""

DEFAULT_RUN_COUNT = 1000
IMPUTATION_COUNT = 20
LITTLE_TEST_DESIGNS = [(300, 2, 0.4), (300, 4, 0.4), (100, 4, 0.2), (1000, 6, 0.2)]
"""Row count, column count, and the missing fraction of every column except the first."""
RESULTS_PATH = Path(__file__).with_name("coverage.csv")
REPORT_PATH = Path(__file__).parents[1] / "docs" / "coverage.md"
KEY_COLUMNS = ["method", "scenario", "mechanism"]
SCENARIO_SETS = {"main": MAIN_SCENARIOS, "nonlinear": NONLINEAR_SCENARIOS, "other": OTHER_SCENARIOS}
# With one incomplete column, mice() only calls this routine, so one call per imputed dataset is equivalent.
MICE_SCRIPT = """
args <- commandArgs(TRUE)
row_count <- as.integer(args[3]); column_count <- as.integer(args[4]); m <- as.integer(args[5])
set.seed(as.integer(args[6]))
samples <- readBin(args[1], "double", file.size(args[1]) / 8)
dim(samples) <- c(row_count, column_count, length(samples) / row_count / column_count)
output <- file(args[2], "wb")
for (run in seq_len(dim(samples)[3])) for (i in seq_len(m)) {
  y <- samples[, 1, run]
  observed <- !is.na(y)
  y[!observed] <- mice::mice.impute.pmm(y, observed, matrix(samples[, -1, run], row_count))
  writeBin(y, output)
}
close(output)
"""


def pool_mean_and_slope(scenario: Scenario, columns: Columns) -> RubinResult:
    """Estimate both by least squares in each imputed dataset, and pool them with Gaplens's Rubin's rules."""
    design, y = scenario.build_design(columns), columns["y"]
    imputed_column = np.atleast_2d(columns[scenario.incomplete_column])
    row_count, term_count = design.shape[-2:]
    inverse_gram = np.linalg.inv(design.mT @ design)
    coefficients = inverse_gram @ (design.mT @ y[..., None])
    residual_variance = ((y - (design @ coefficients)[..., 0]) ** 2).sum(axis=-1) / (row_count - term_count)
    estimates = np.column_stack([imputed_column.mean(axis=1), coefficients[..., -1, 0]])
    variances = np.column_stack(
        [imputed_column.var(axis=1, ddof=1) / row_count, residual_variance * inverse_gram[..., -1, -1]]
    )
    return apply_rubins_rules(estimates, variances, np.array([row_count - 1.0, row_count - term_count]))


def impute_with_mice(scenario: Scenario, samples: Samples) -> np.ndarray:
    """Return the completed column, with shape (runs, m, rows)."""
    incomplete_name = scenario.incomplete_column
    stacked_samples = [
        [
            np.where(missing_mask, np.nan, columns[incomplete_name]),
            *(values for name, values in columns.items() if name != incomplete_name),
        ]
        for columns, missing_mask in samples.values()
    ]
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path, script_path = (Path(directory, name) for name in ("in", "out", "pmm.R"))
        np.array(stacked_samples).tofile(input_path)
        script_path.write_text(MICE_SCRIPT)
        arguments = map(str, (SAMPLE_SIZE, len(stacked_samples[0]), IMPUTATION_COUNT, min(samples)))
        rscript = shutil.which("Rscript") or "Rscript"
        subprocess.run([rscript, script_path, input_path, output_path, *arguments], check=True)
        return np.fromfile(output_path).reshape(len(samples), IMPUTATION_COUNT, SAMPLE_SIZE)


def complete_samples(method: str, scenario: Scenario, samples: Samples) -> Iterator[Columns]:
    """Yield the data that `method` passes to the analysis, for each sample."""
    incomplete_name = scenario.incomplete_column
    mice_columns = iter(impute_with_mice(scenario, samples) if method == "mice" else ())
    for run_index, (columns, missing_mask) in samples.items():
        if method == "complete":
            yield columns
        elif method == "listwise":
            yield {name: values[~missing_mask] for name, values in columns.items()}
        elif method == "mice":
            yield columns | {incomplete_name: next(mice_columns)}
        else:
            frame = pd.DataFrame(
                columns | {incomplete_name: np.where(missing_mask, np.nan, columns[incomplete_name])}
            )
            settings = {"formula": scenario.formula} if method == "smcfcs" else {}
            result = imputers.impute(frame, method, m=IMPUTATION_COUNT, seed=run_index, **settings)
            column_index = result.schema.get_index(incomplete_name)
            completed_columns = [
                result.get_completed_column(column_index, index) for index in range(IMPUTATION_COUNT)
            ]
            yield columns | {incomplete_name: np.array(completed_columns)}


def simulate_coverage(method: str, scenario_name: str, mechanism: str, run_indices: range) -> CellSums:
    """Count the intervals that cover the true value, and sum their errors and widths."""
    scenario = SCENARIOS[scenario_name]
    samples = {index: scenario.draw_sample(MECHANISMS[mechanism], index) for index in run_indices}
    fits = [pool_mean_and_slope(scenario, columns) for columns in complete_samples(method, scenario, samples)]
    errors = np.array([fit.estimate for fit in fits]) - scenario.compute_true_values()
    margins = np.array([fit.critical_value * fit.std_error for fit in fits])
    metrics = {"covered": np.abs(errors) <= margins, "error": errors, "width": 2 * margins}
    return {"runs": len(run_indices)} | {
        f"{estimand}_{metric}": round(values[:, index].sum().item(), 3)
        for index, estimand in enumerate(("mean", "slope"))
        for metric, values in metrics.items()
    }


def load_results(path: Path) -> dict[CellKey, CellSums]:
    return pd.read_csv(path, index_col=KEY_COLUMNS).to_dict("index") if path.exists() else {}


def extend_results(path: Path, key: CellKey, run_count: int, restart: bool) -> CellSums:
    """Simulate until the cell has `run_count` runs, and update its sums in the results file."""
    sums = {} if restart else load_results(path).get(key, {})
    if remaining_runs := range(int(sums.get("runs", 0)), run_count):
        sums = {
            name: sums.get(name, 0) + value for name, value in simulate_coverage(*key, remaining_runs).items()
        }
        results = pd.DataFrame.from_dict(load_results(path) | {key: sums}, orient="index")
        results.rename_axis(KEY_COLUMNS).sort_index().round(3).to_csv(path)
    return sums


def format_coverage(sums: CellSums | None) -> str:
    """Format as "slope / mean" in percent, with the run count unless it is the default."""
    if sums is None:
        return ""
    slope, mean = (100 * sums[f"{estimand}_covered"] / sums["runs"] for estimand in ("slope", "mean"))
    return f"{slope:.1f} / {mean:.1f}" + ("" if sums["runs"] == DEFAULT_RUN_COUNT else f" ({sums['runs']})")


def render_report(results: dict[CellKey, CellSums]) -> str:
    """Return the report with a new table after each marker such as <!-- main: auto, pmm -->."""

    def render_table(match: re.Match[str]) -> str:
        methods = match["methods"].split(", ")
        rows = [["Missing in", "Mechanism", *methods], ["---"] * (2 + len(methods))]
        for scenario_name, mechanism in product(SCENARIO_SETS[match["set"]], MECHANISMS):
            cells = [format_coverage(results.get((method, scenario_name, mechanism))) for method in methods]
            if any(cells):
                rows.append([scenario_name, mechanism, *cells])
        return f"{match['marker']}\n\n" + "".join(f"{format_table_row(*row)}\n" for row in rows)

    pattern = r"(?P<marker><!-- (?P<set>\w+): (?P<methods>.*) -->)\n\n(?:\|.*\n)+"
    return re.sub(pattern, render_table, REPORT_PATH.read_text("utf-8"))


def estimate_little_test_size(
    row_count: int, column_count: int, missing_fraction: float, run_count: int
) -> float:
    """Return the fraction of multivariate normal MCAR samples that Little's test rejects at the 5% level."""
    rejection_count = 0
    for run_index in range(run_count):
        rng = np.random.default_rng([2, run_index])
        common_factor = CORRELATION**0.5 * rng.standard_normal((row_count, 1))
        values = common_factor + (1 - CORRELATION) ** 0.5 * rng.standard_normal((row_count, column_count))
        values[:, 1:][rng.random((row_count, column_count - 1)) < missing_fraction] = np.nan
        rejection_count += imputers.little_test(pd.DataFrame(values)).p_value < 0.05
    return rejection_count / run_count


def main() -> None:
    stochastic_methods = [name for name, method in imputers.methods().items() if method().draws]
    parser = create_parser(__doc__)
    parser.add_argument(
        "--methods", type=parse_name_list, default=["complete", "listwise", *stochastic_methods]
    )
    parser.add_argument(
        "--scenarios", type=parse_name_list, default=["main"], help=f"names, or {', '.join(SCENARIO_SETS)}"
    )
    parser.add_argument("--mechanisms", type=parse_name_list, default=list(MECHANISMS))
    parser.add_argument("--runs", type=int, default=DEFAULT_RUN_COUNT)
    parser.add_argument("--restart", action="store_true", help="discard the earlier runs of these cells")
    parser.add_argument("--results", type=Path, default=RESULTS_PATH)
    parser.add_argument("--report", action="store_true")
    parser.add_argument("--little", action="store_true")
    args = parser.parse_args()
    scenario_names = [name for item in args.scenarios for name in SCENARIO_SETS.get(item, [item])]
    if args.quick:
        args.methods, args.runs, scenario_names = args.methods[:3], 5, scenario_names[:1]

    if args.report and args.quick:
        print(render_report(load_results(args.results)))
    elif args.report:
        REPORT_PATH.write_text(render_report(load_results(args.results)), "utf-8")
    elif args.little:
        for row_count, column_count, missing_fraction in LITTLE_TEST_DESIGNS:
            size = estimate_little_test_size(row_count, column_count, missing_fraction, args.runs)
            print_table_row(f"{row_count:,}", column_count, f"{missing_fraction:.0%}", f"{size:.1%}")
    else:
        for key in product(args.methods, scenario_names, args.mechanisms):
            start_time = time.process_time()
            if args.quick:
                sums = simulate_coverage(*key, range(args.runs))
            else:
                sums = extend_results(args.results, key, args.runs, args.restart)
            print(
                *key, format_coverage(sums), f"{time.process_time() - start_time:.0f} s", sep="  ", flush=True
            )


if __name__ == "__main__":
    main()
