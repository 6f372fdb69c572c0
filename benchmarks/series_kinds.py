"""Error and calibration on simulated series of many kinds, with nothing declared.

Each series loses 15% of its values, once singly and once in runs. The error is that of `blend`, over that of
the best of four simple methods, which are given the period. The width is that of the range of 19 draws, over
that from the same table without its time column.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import imputers
from benchmarks.options import create_parser, print_table_header, print_table_row
from imputers.arrays import Mask, Matrix, Rng, Vector

DRAW_COUNT = 19
MISSING_FRACTION = 0.15
HOURS = np.arange(3000)
DAILY_WAVE = np.sin((HOURS - 6) * np.pi / 12)


def simulate_autoregression(rng: Rng, length: int, slope: float) -> Vector:
    """The variance is 1."""
    return lfilter([np.sqrt(1 - slope**2)], [1, -slope], rng.standard_normal(length))


def build_frame(frequency: str, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"time": pd.date_range("2021-01-04", periods=len(y), freq=frequency), "y": y})


def simulate_sales(rng: Rng) -> pd.DataFrame:
    log_rates = np.resize([-0.7, -1, -1, -0.7, -0.2, 0.5, -2.7], 1100)
    return build_frame("D", rng.poisson(np.exp(log_rates + 0.6 * simulate_autoregression(rng, 1100, 0.97))))


def simulate_rain(rng: Rng) -> pd.DataFrame:
    return build_frame(
        "h", (3 * np.maximum(simulate_autoregression(rng, 3000, 0.85) - 0.9, 0) ** 1.6).round(1)
    )


def simulate_growth(rng: Rng) -> pd.DataFrame:
    months = np.arange(240)
    season = 0.3 * np.sin(months * np.pi / 6) + 0.25 * (months % 12 == 11)
    return build_frame("MS", np.exp(0.012 * months + season + 0.06 * simulate_autoregression(rng, 240, 0.7)))


def simulate_prices(rng: Rng) -> pd.DataFrame:
    returns = 0.012 * np.exp(0.6 * simulate_autoregression(rng, 2000, 0.98)) * rng.standard_normal(2000)
    return build_frame("B", 100 * np.exp(returns.cumsum()))


def simulate_traffic(rng: Rng) -> pd.DataFrame:
    def compute_peak(hour: int, width: float) -> Vector:
        return np.exp(-((HOURS % 24 - hour) ** 2) / width)

    rush_hours = 400 * compute_peak(8, 2) + 450 * compute_peak(17, 3)
    rates = 25 + 120 * compute_peak(14, 20) + rush_hours * (HOURS // 24 % 7 < 5)
    return build_frame("h", rng.poisson(rates * np.exp(0.15 * simulate_autoregression(rng, 3000, 0.95))))


def simulate_solar_power(rng: Rng) -> pd.DataFrame:
    clearness = expit(1 + 1.5 * simulate_autoregression(rng, 3000, 0.93))
    return build_frame("h", (800 * np.maximum(DAILY_WAVE - 0.05, 0) * clearness).round())


def simulate_stores(rng: Rng) -> pd.DataFrame:
    shared = 0.25 * simulate_autoregression(rng, 400, 0.5) + 0.3 * np.sin(np.arange(400) * 2 * np.pi / 7)
    logs = [rng.normal(5, 1) + shared + 0.1 * simulate_autoregression(rng, 400, 0.7) for _ in range(12)]
    parts = [build_frame("D", np.exp(values)).assign(store=f"s{index}") for index, values in enumerate(logs)]
    return pd.concat(parts, ignore_index=True)


KINDS: dict[str, tuple[Callable[[Rng], pd.DataFrame], int]] = {
    "Intermittent sales": (simulate_sales, 7),
    "Rain": (simulate_rain, 24),
    "Multiplicative season": (simulate_growth, 12),
    "Heavy tails": (lambda rng: build_frame("h", lfilter([1], [1, -0.9], rng.standard_t(2.5, 3000))), 24),
    "Random walk": (lambda rng: build_frame("D", rng.standard_normal(1500).cumsum()), 7),
    "Prices on trading days": (simulate_prices, 5),
    "Traffic with rush hours": (simulate_traffic, 168),
    "Solar power": (simulate_solar_power, 24),
    "12 stores with shared shocks": (simulate_stores, 7),
}


def draw_mask(rng: Rng, row_count: int, has_runs: bool) -> Mask:
    if not has_runs:
        return rng.random(row_count) < MISSING_FRACTION
    mask, lengths = np.zeros(row_count, dtype=bool), (12, 37) if row_count > 600 else (2, 7)
    while mask.mean() < MISSING_FRACTION:
        start = rng.integers(row_count)
        mask[start : start + rng.integers(*lengths)] = True
    return mask


def impute_simply(y: pd.Series, period: int) -> pd.DataFrame:
    """Return linear interpolation and a moving average, each without and with seasonal means."""
    trend = y.rolling(2 * period + 1, center=True, min_periods=1).mean().interpolate(limit_direction="both")
    season = (y - trend).groupby(np.arange(len(y)) % period).transform("mean").fillna(0)
    lines = [shift + (y - shift).interpolate(limit_direction="both") for shift in (0, season)]
    return pd.concat([*lines, trend, trend + season], axis=1, ignore_index=True)


def draw_values(frame: pd.DataFrame, mask: Mask, m: int) -> Matrix:
    result = imputers.impute(frame, m=m)
    return np.array([result.completed(index)["y"].to_numpy(float)[mask] for index in range(m)])


def score_series(truth: pd.DataFrame, mask: Mask, period: int, m: int, rng: Rng) -> list[float]:
    """Return the coverage, the widths with and without time, and the squared errors, ours first."""
    frame, y = truth.assign(y=truth["y"].mask(mask)), truth["y"].to_numpy(float)[mask]
    series = frame["store"] if "store" in frame else np.zeros(len(frame))
    scales = truth["y"].groupby(series).transform("std").to_numpy()[mask]
    simple = pd.concat([impute_simply(part, period) for _, part in frame["y"].groupby(series)]).sort_index()
    closest = imputers.impute(frame, "blend", plausible=False).completed()["y"]
    errors = (np.column_stack([closest, simple])[mask].T - y) / scales
    draws, timeless_draws = (draw_values(table, mask, m) for table in (frame, frame.drop(columns="time")))
    # Ties, such as dry hours, take a random rank; otherwise they would always count as covered.
    ranks = (draws < y).sum(axis=0) + rng.integers((draws == y).sum(axis=0) + 1)
    widths = [np.mean(np.ptp(values, axis=0) / scales) for values in (draws, timeless_draws)]
    return [np.mean((ranks > 0) & (ranks < m)), *widths, *(errors**2).mean(axis=1)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    run_count, m = (1, 2) if args.quick else (args.runs, DRAW_COUNT)
    print_table_header(
        "Series", "Single cells: error", "Coverage", "Width", "Runs: error", "Coverage", "Width"
    )
    for name in ["Multiplicative season"] if args.quick else KINDS:
        (simulate, period), cells = KINDS[name], []
        for has_runs in (False, True):
            scores = []
            for run_index in range(run_count):
                rng = np.random.default_rng([19, run_index, has_runs])
                truth = simulate(rng)
                scores.append(score_series(truth, draw_mask(rng, len(truth), has_runs), period, m, rng))
            coverage, width, timeless_width, error, *simple_errors = np.mean(scores, axis=0)
            cells += [
                f"{(error / min(simple_errors)) ** 0.5:.2f}",
                f"{coverage:.0%}",
                f"{width / timeless_width:.2f}",
            ]
        print_table_row(name, *cells)


if __name__ == "__main__":
    main()
