"""Time and error on simulated hourly series, beside datafiller and a seasonal Kalman smoother.

Each column has a daily and a weekly season, a shared autoregression and one of its own. A tenth of its values
are missing in runs of 1 to 24.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve
from scipy.signal import lfilter
lazy from statsmodels.tsa.arima_process import arma_acovf
lazy from statsmodels.tsa.statespace.structural import UnobservedComponents

import imputers
from benchmarks.measure import compute_cell_error, measure_program, time_call
from benchmarks.options import create_parser, print_table_header, print_table_row
from imputers.arrays import Vector

PEER_TIMEOUT_SECONDS = 600
SHARED_LAGS, OWN_LAGS = (1, -1.3, 0.35), (1, -0.8)
GAPLENS_SETTINGS = {
    "`auto`, one draw": {},
    "`time_series`, `draw=False`": {"method": "time_series", "draw": False},
    "`blend`": {"method": "blend"},
}


def compute_season(row_count: int, column: int) -> Vector:
    hours = np.arange(row_count)
    return 3 * np.exp(np.sin(2 * np.pi * hours / 24 + column)) + 3 * (hours // 24 % 7 >= 5)


def simulate_series(row_count: int, column_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the complete and the incomplete table."""
    rng = np.random.default_rng(0)
    shared = lfilter([1], SHARED_LAGS, rng.standard_normal(row_count))
    complete = pd.DataFrame({"time": pd.date_range("1950-01-02", periods=row_count, freq="h")})
    incomplete = complete.copy()
    for column in range(column_count):
        season = compute_season(row_count, column)
        complete[f"x{column}"] = season + shared + lfilter([1], OWN_LAGS, rng.standard_normal(row_count))
        missing_mask = np.zeros(row_count, bool)
        for start in rng.integers(row_count, size=row_count // 120):
            missing_mask[start : start + rng.integers(1, 25)] = True
        incomplete[f"x{column}"] = complete[f"x{column}"].mask(missing_mask)
    return complete, incomplete


def impute_with_gaplens(incomplete: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    return imputers.impute(incomplete, **settings).completed()


def impute_with_kalman(incomplete: pd.DataFrame) -> pd.DataFrame:
    completed = incomplete.copy()
    for name in incomplete.columns[1:]:
        seasons = [{"period": 24, "harmonics": 3}, {"period": 168, "harmonics": 2}]
        model = UnobservedComponents(
            incomplete[name].to_numpy(), "llevel", freq_seasonal=seasons, autoregressive=2
        )
        with warnings.catch_warnings(action="ignore"):
            smoothed = model.fit(disp=False).smoother_results.smoothed_forecasts[0]
        completed[name] = incomplete[name].fillna(pd.Series(smoothed))
    return completed


def impute_with_true_model(incomplete: pd.DataFrame) -> pd.DataFrame:
    """Return the conditional mean of one simulated column under the true parameters: the least error."""
    y, season = incomplete["x0"].to_numpy(copy=True), compute_season(len(incomplete), 0)
    covariances = sum(arma_acovf(np.array(lags), np.ones(1), len(y)) for lags in (SHARED_LAGS, OWN_LAGS))
    observed, missing = np.flatnonzero(~np.isnan(y)), np.flatnonzero(np.isnan(y))
    weights = solve(covariances[np.abs(observed - observed[:, None])], (y - season)[observed], assume_a="pos")
    y[missing] = season[missing] + covariances[np.abs(observed - missing[:, None])] @ weights
    return incomplete.assign(x0=y)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--datafiller-python", help="an interpreter that has datafiller")
    args = parser.parse_args()
    methods: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
        name: partial(impute_with_gaplens, **settings) for name, settings in GAPLENS_SETTINGS.items()
    }
    shapes = [(240, 1)] if args.quick else [(5_000, 1), (5_000, 4), (60_000, 4), (600_000, 4)]
    print_table_header("Table", "Method", "CPU seconds", "Cell error")
    for row_count, column_count in shapes:
        complete, incomplete = simulate_series(row_count, column_count)
        label = f"{row_count:,} × {column_count}"
        peers = {"statsmodels Kalman smoother": impute_with_kalman, "The true model": impute_with_true_model}
        peers = peers if column_count == 1 else {}
        for name, impute in (methods | peers).items():
            if name in methods and not args.quick:
                impute(incomplete.head(2000))
            timing, completed = time_call(partial(impute, incomplete))
            error = compute_cell_error(complete, incomplete, completed)
            print_table_row(label, name, f"{timing.cpu_seconds:.3g}", f"{error:.3f}")
        if args.datafiller_python and not args.quick and row_count <= 60_000:
            command = [args.datafiller_python, str(Path(__file__).with_name("peer_datafiller.py")), "series"]
            measurement = measure_program(command, incomplete, PEER_TIMEOUT_SECONDS)
            error = compute_cell_error(complete, incomplete, measurement.completed)
            print_table_row(label, "datafiller", f"{measurement.seconds:.3g}", f"{error:.3f}")


if __name__ == "__main__":
    main()
