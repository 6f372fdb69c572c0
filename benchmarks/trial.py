"""Reference-based imputation and analysis of a simulated trial, beside fits of its model by R's mmrm.

The trial has 172 subjects and 4 visits. mmrm is fitted 25 times, and its time is scaled to 500 fits.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import imputers
from benchmarks.measure import time_call
from benchmarks.options import create_parser, print_table_header, print_table_row

SUBJECT_COUNT, VISIT_COUNT, PEER_FIT_COUNT = 172, 4, 25
PEER_SCRIPT = """
suppressMessages(library(mmrm))
trial <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
trial[c("subject", "visit")] <- lapply(trial[c("subject", "visit")], factor)
fit <- function() mmrm(score ~ visit * arm + visit * baseline + sex + us(visit | subject), trial)
invisible(fit())
cat(sum(system.time(for (index in seq_len(as.integer(commandArgs(TRUE)[2]))) fit())[1:2]))
"""


def simulate_trial(subject_count: int = SUBJECT_COUNT) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    subjects, visits = np.indices((subject_count, VISIT_COUNT)).reshape(2, -1)
    baselines, effects = rng.normal(18, 5, subject_count).round(), rng.normal(0, 4, subject_count)
    scores = (
        0.3 * baselines[subjects] - subjects % 2 * visits + effects[subjects] + rng.normal(0, 3, len(visits))
    )
    trial = pd.DataFrame(
        {"subject": subjects, "visit": visits + 1, "arm": np.where(subjects % 2, "drug", "placebo")}
    )
    trial = trial.assign(
        sex=rng.choice(["F", "M"], subject_count)[subjects], baseline=baselines[subjects], score=scores
    )
    return trial[visits < rng.geometric(0.09, subject_count)[subjects]]


def impute_and_pool(trial: pd.DataFrame, m: int) -> None:
    result = imputers.impute(trial, "reference_based", m=m, outcome="score", arm="arm", reference="placebo")
    result.analyse(imputers.Regression("score ~ arm + baseline + sex", where=f"visit == {VISIT_COUNT}"))


def main() -> None:
    args, trial = create_parser(__doc__).parse_args(), simulate_trial()
    m = 3 if args.quick else 500
    impute_and_pool(trial, 2)
    print_table_header("Work", "CPU seconds")
    print_table_row(
        f"{m} imputations, pooled", f"{time_call(lambda: impute_and_pool(trial, m))[0].cpu_seconds:.3g}"
    )
    if not args.quick and (rscript := shutil.which("Rscript")):
        with tempfile.TemporaryDirectory() as directory:
            trial.to_csv(path := Path(directory, "trial.csv"), index=False)
            output = subprocess.check_output(
                [rscript, "-e", PEER_SCRIPT.strip(), str(path), str(PEER_FIT_COUNT)]
            )
        print_table_row(f"{m} fits by mmrm", f"{float(output) * m / PEER_FIT_COUNT:.3g}")


if __name__ == "__main__":
    main()
