"""fknni in an interpreter of its own: IN.csv OUT.csv. The columns are standardised, outside the timing."""

import statistics
import sys
import time

import pandas as pd
from fknni import FastKNNImputer

REPEAT_COUNT = 3

input_path, output_path = sys.argv[1:]
incomplete = pd.read_csv(input_path)
means, sds = incomplete.mean(), incomplete.std()
durations = []
for _ in range(1 + REPEAT_COUNT):  # the first run is the warm-up
    standardized = ((incomplete - means) / sds).to_numpy(copy=True)
    start_time = time.perf_counter()
    imputed = FastKNNImputer().fit_transform(standardized)
    durations.append(time.perf_counter() - start_time)
print(statistics.median(durations[1:]), "nan")
(pd.DataFrame(imputed, columns=incomplete.columns) * sds + means).to_csv(output_path, index=False)
