"""CPU time to impute 20 datasets and pool a model, beside R's mice with coxph, lmer or svyglm."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import time_call
from benchmarks.model_scenarios import SCENARIOS, ModelScenario
from benchmarks.options import create_parser, print_table_header, print_table_row

IMPUTATION_COUNT = 20
REPEAT_COUNT = 3
# mice runs with its defaults, which ignore the clusters and are its fastest sensible setting.
PEER_SCRIPT = """
args <- commandArgs(TRUE)
suppressMessages({library(mice); library(survival); library(lme4); library(survey)})
data <- read.csv(args[1], stringsAsFactors = TRUE, na.strings = "")
impute_and_pool <- function(m) {
  fits <- lapply(complete(mice(data, m = m, seed = 1, printFlag = FALSE), "all"), function(d) FIT)
  estimates <- sapply(fits, function(fit) if (isS4(fit)) fixef(fit) else coef(fit))
  variances <- sapply(fits, function(fit) diag(as.matrix(vcov(fit))))
  rowMeans(rbind(variances)) + (1 + 1 / m) * apply(rbind(estimates), 1, var)
}
invisible(suppressMessages(suppressWarnings(impute_and_pool(2))))
cat(sum(system.time(suppressMessages(suppressWarnings(impute_and_pool(as.integer(args[2])))))[1:2]))
"""


def time_gaplens(pool: Callable[[int, int], object], m: int, repeat_count: int) -> float:
    pool(3, 0)  # loads the modules, as the peer's first call does
    return float(np.median([time_call(partial(pool, m, 1))[0].cpu_seconds for _ in range(repeat_count)]))


def time_peer(scenario: ModelScenario, frame: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as directory:
        script_path, table_path = Path(directory, "peer.R"), Path(directory, "table.csv")
        script_path.write_text(PEER_SCRIPT.replace("FIT", scenario.r_fit))
        frame.to_csv(table_path, index=False)
        rscript = shutil.which("Rscript") or "Rscript"
        return float(subprocess.check_output([rscript, script_path, table_path, str(IMPUTATION_COUNT)]))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--no-peers", action="store_true", help="omit mice, which needs Rscript")
    args = parser.parse_args()
    print_table_header(
        "Model", "Rows", "Library, CPU seconds", "Command", "mice", "Ratio: library", "Command"
    )
    size = (3, 1) if args.quick else (IMPUTATION_COUNT, REPEAT_COUNT)
    for name, scenario in SCENARIOS.items():
        frame = scenario.draw_table(np.random.default_rng(0))
        timings = [
            time_gaplens(partial(pool, frame), *size)
            for pool in (scenario.impute_and_pool, scenario.pool_directly)
        ]
        peer_cells = ["", "", ""]
        if not (args.quick or args.no_peers):
            peer_seconds = time_peer(scenario, frame)
            peer_cells = [f"{peer_seconds:.2f}", *(f"{peer_seconds / seconds:.1f}" for seconds in timings)]
        print_table_row(name, f"{len(frame):,}", *(f"{seconds:.3f}" for seconds in timings), *peer_cells)


if __name__ == "__main__":
    main()
