"""The size and power of the MCAR tests when rows are clustered or autocorrelated."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import imputers
from benchmarks.options import create_parser
from imputers.arrays import Rng
from imputers.data.table import Table
from imputers.diagnostics.dropout import run_dropout_tests
from imputers.diagnostics.verdict import Conclusion, Verdict


def simulate_clusters(rng: Rng, slope: float, cluster_count: int = 60) -> Table:
    """Clusters of 12 rows, each with its own missing rate."""
    clusters = np.arange(cluster_count).repeat(12)
    values = rng.normal(size=(cluster_count, 3))[clusters] + rng.normal(size=(len(clusters), 3))
    scores = rng.normal(size=cluster_count)[clusters] + rng.normal(size=len(clusters)) + slope * values[:, 0]
    values[scores > 1, 1] = np.nan
    values[rng.random(len(clusters)) < 0.1, 2] = np.nan
    frame = pd.DataFrame(values, columns=["x", "y", "z"]).assign(id=clusters)
    return imputers.as_table(frame, detect=()).declare("id", structure="cluster")


def simulate_dropout(rng: Rng, slope: float) -> Table:
    """160 subjects at 5 visits, with a trend and a baseline covariate. A missed visit is an absent row."""
    baseline, visits = rng.normal(size=(160, 1)), np.arange(5)
    deviations = baseline + rng.normal(size=(160, 1)) + rng.normal(size=(160, 5))
    drops_out = slope * np.roll(deviations, 1, axis=1) + rng.normal(size=(160, 5)) > 1.2
    is_absent = np.logical_or.accumulate(drops_out & (visits > 0), axis=1).ravel()
    subjects = np.arange(160).repeat(5)
    frame = pd.DataFrame(
        {
            "id": subjects,
            "t": np.tile(visits, 160),
            "x": baseline[subjects, 0],
            "y": (deviations + visits).ravel(),
        }
    )
    table = imputers.as_table(frame[~is_absent], detect=())
    return table.declare("id", structure="cluster").declare("t", structure="time")


def simulate_series(rng: Rng, slope: float) -> Table:
    """2,000 steps of AR(1) series with coefficient 0.95, and missing values in runs."""
    values = lfilter([0.3], [1, -0.95], rng.normal(size=(2000, 3)), axis=0)
    scores = lfilter([0.3], [1, -0.95], rng.normal(size=2000)) + slope * values[:, 0]
    values[scores > 0.8, 1] = np.nan
    frame = pd.DataFrame(values, columns=["x", "y", "z"]).assign(t=np.arange(2000))
    return imputers.as_table(frame, detect=()).declare("t", structure="time")


SIMULATORS = {
    "60 clusters": simulate_clusters,
    "15 clusters": lambda rng, slope: simulate_clusters(rng, slope, 15),
    "dropout": simulate_dropout,
    "series": simulate_series,
}


def estimate_rejection_rates(design: str, slope: float, run_count: int) -> pd.Series:
    """Return how often each test rejects at the 5% level. With a `slope` of 0 the data are MCAR."""
    rng, records = np.random.default_rng(0), []
    for _ in range(run_count):
        table = SIMULATORS[design](rng, slope)
        little, differences = imputers.little_test(table), imputers.differences(table)
        dropout_tests = run_dropout_tests(table)
        records.append(
            {
                "little": little.rejected,
                "differences": not differences.clear.empty,
                "dropout": dropout_tests[0].p_value < 0.05 if dropout_tests else np.nan,
                "verdict": Verdict.from_tests(little, differences, dropout_tests).conclusion
                == Conclusion.REJECTED,
            }
        )
    return pd.DataFrame(records).mean()


def main() -> None:
    run_count = 2 if create_parser(__doc__).parse_args().quick else 300
    rates = {
        (design, mechanism): estimate_rejection_rates(
            design, slope, run_count if slope == 0 else run_count // 6 + 1
        )
        for design in SIMULATORS
        for mechanism, slope in {"MCAR": 0.0, "MAR": 0.4}.items()
    }
    print(pd.DataFrame(rates).T.round(3).to_string())


if __name__ == "__main__":
    main()
