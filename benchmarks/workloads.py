"""Gaplens's workloads in the speed benchmark."""

from typing import Any

import pandas as pd

import imputers
from benchmarks.measure import Workload
from imputers.diagnostics.missingness_matrix import MissingnessIndex
from viz.missingness_matrix import plot_missingness_matrix

AIRQUALITY_FORMULA = "Ozone ~ Solar.R + Wind + Temp"


def create_workload(name: str, incomplete: pd.DataFrame, settings: dict[str, Any]) -> Workload:
    match name:
        case "EM estimates":
            return lambda: imputers.em(incomplete, tolerance=1e-4)
        case "Little's test":
            return lambda: imputers.little_test(incomplete)
        case "pmm and pool":
            return lambda: len(
                imputers.impute(incomplete, "pmm", m=20, iterations=5).pool(AIRQUALITY_FORMULA)
            )
        case "heatmap":
            return lambda: render_heatmap(incomplete)
        case _:
            return lambda: imputers.impute(incomplete, name, seed=1, plausible=False, **settings).completed()


def render_heatmap(incomplete: pd.DataFrame) -> str:
    """Return the figure's JSON, as it is sent to the browser."""
    return plot_missingness_matrix(MissingnessIndex(incomplete).compute_matrix()).to_json()
