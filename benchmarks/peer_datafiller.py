"""datafiller in an interpreter of its own: [series] IN.csv OUT.csv.

A series is hourly, has a `time` column, and is timed in CPU seconds. A table is timed in wall-clock seconds.
"""

import statistics
import sys
import time

import datafiller
import pandas as pd

SERIES_LAGS = [sign * lag for lag in (1, 2, 3, 24) for sign in (1, -1)]
WARM_UP_ROWS = 5000
MAX_REPEATS = 5
REPEAT_BUDGET_SECONDS = 3


def impute_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if not is_series:
        return datafiller.MultivariateImputer()(frame)
    series = frame.set_index(pd.to_datetime(frame["time"])).drop(columns="time").asfreq("h")
    return datafiller.TimeSeriesImputer(lags=SERIES_LAGS)(series).reset_index()


input_path, output_path = sys.argv[-2:]
is_series = sys.argv[1] == "series"
read_clock = time.process_time if is_series else time.perf_counter
incomplete = pd.read_csv(input_path)
impute_frame(incomplete.head(WARM_UP_ROWS))  # compiles its kernels
durations = []
while len(durations) < MAX_REPEATS and sum(durations) < REPEAT_BUDGET_SECONDS:
    start_time = read_clock()
    completed = impute_frame(incomplete)
    durations.append(read_clock() - start_time)
print(statistics.median(durations), "nan")
completed.to_csv(output_path, index=False)
