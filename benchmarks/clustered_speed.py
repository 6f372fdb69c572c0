"""CPU time and cell error of `multilevel` beside R's mice and pan, and its cost on a million rows."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import imputers
from benchmarks.measure import time_call
from benchmarks.options import create_parser, print_table_header, print_table_row

COLUMN_COUNT = 8
INCOMPLETE_COUNT = 4
CLUSTER_SIZE = 20
MISSING_FRACTION = 0.2
ITERATION_COUNT = 5
SEEDS = range(1, 6)
# pan runs as many iterations as mice's 2l.pan does for each column.
PEER_SCRIPT = """
args <- commandArgs(TRUE); seed <- as.integer(args[4])
data <- read.csv(args[2]); incomplete <- colSums(is.na(data)) > 0
invisible(loadNamespace(args[1])); invisible(loadNamespace("pan"))
start <- proc.time()
if (args[1] == "mice") {
  predictors <- mice::make.predictorMatrix(data); predictors[-1, "school"] <- -2
  data <- mice::complete(mice::mice(data, m = 1, maxit = as.integer(args[3]), seed = seed, printFlag = FALSE,
                                    method = ifelse(incomplete, "2l.pan", ""), predictorMatrix = predictors))
} else {
  x <- cbind(1, as.matrix(data[!incomplete][-1])); r <- sum(incomplete)
  data[incomplete] <- pan::pan(as.matrix(data[incomplete]), data$school, x, seq_len(ncol(x)), 1,
                               list(a = r, Binv = diag(r), c = r, Dinv = diag(r)), seed = seed, iter = 500)$y
}
cat(sum((proc.time() - start)[1:2]))
write.csv(data, args[2], row.names = FALSE)
"""


def draw_tables(row_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a complete table with correlated columns and an ICC of 0.4, and its incomplete copy."""
    rng, codes = np.random.default_rng(0), np.arange(row_count) // CLUSTER_SIZE
    between, within = (
        (rng.standard_normal((count, COLUMN_COUNT)) + rng.standard_normal((count, 1))) / 2**0.5
        for count in (codes[-1] + 1, row_count)
    )
    complete = pd.DataFrame(0.4**0.5 * between[codes] + 0.6**0.5 * within).add_prefix("x")
    is_missing = (rng.random(complete.shape) < MISSING_FRACTION) & (
        np.arange(COLUMN_COUNT) < INCOMPLETE_COUNT
    )
    incomplete = complete.mask(is_missing)
    for frame in (complete, incomplete):
        frame.insert(0, "school", codes + 1)
    return complete, incomplete


def run_gaplens(incomplete: pd.DataFrame, seed: int) -> tuple[float, pd.DataFrame]:
    """Return the CPU time of detection and one imputation by the default method, and the imputed table."""
    timing, result = time_call(partial(imputers.impute, incomplete, seed=seed, iterations=ITERATION_COUNT))
    return timing.cpu_seconds, result.completed()


def run_peer(package: str, incomplete: pd.DataFrame, seed: int) -> tuple[float, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as directory:
        script_path, table_path = Path(directory, "peer.R"), Path(directory, "table.csv")
        script_path.write_text(PEER_SCRIPT)
        incomplete.to_csv(table_path, index=False)
        command = [
            shutil.which("Rscript") or "Rscript",
            script_path,
            package,
            table_path,
            str(ITERATION_COUNT),
            str(seed),
        ]
        return float(subprocess.check_output(list(map(str, command)))), pd.read_csv(table_path)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--no-peers", action="store_true", help="omit mice and pan, which need Rscript")
    args = parser.parse_args()
    complete, incomplete = draw_tables(400 if args.quick else 10_000)
    runners = {"Gaplens": run_gaplens}
    if not (args.quick or args.no_peers):
        runners |= {"mice, 2l.pan": partial(run_peer, "mice"), "pan": partial(run_peer, "pan")}
    print_table_header("Program", "CPU seconds", "RMSE of the imputed values")
    for name, run in runners.items():
        seconds, tables = zip(*(run(incomplete, seed) for seed in SEEDS), strict=True)
        errors = np.array([(table - complete).to_numpy(float)[incomplete.isna()] for table in tables])
        print_table_row(name, f"{np.median(seconds):.3f}", f"{np.mean(errors**2) ** 0.5:.3f}")

    incomplete = draw_tables(400 if args.quick else 1_000_000)[1]
    clustered, unclustered = (
        min(run_gaplens(frame, seed)[0] for seed in SEEDS[:3])
        for frame in (incomplete, incomplete.drop(columns="school"))
    )
    print(f"\n{len(incomplete):,} rows: {clustered:.2f} s with clusters, and {unclustered:.2f} s without.")


if __name__ == "__main__":
    main()
