"""Five iterations of miceforest: IN.csv OUT.csv. It needs pandas < 3, so it runs in its own interpreter."""

import resource
import sys
import time

import miceforest
import pandas as pd


def get_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


input_path, output_path = sys.argv[1:]
incomplete = pd.read_csv(input_path)
incomplete = incomplete.astype(dict.fromkeys(incomplete.select_dtypes("object").columns, "category"))
baseline_megabytes, start_time = get_peak_megabytes(), time.perf_counter()
kernel = miceforest.ImputationKernel(incomplete, random_state=1)
kernel.mice(5)
completed = kernel.complete_data()
print(time.perf_counter() - start_time, get_peak_megabytes() - baseline_megabytes)
completed.to_csv(output_path, index=False)
