import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import imputers
from imputers.analysis import structure_overlays as overlays
from viz.structure_overlays import plot_stretch


def test_variance_components_show_that_random_draws_lower_the_icc():
    rng, clusters = np.random.default_rng(0), np.arange(400).repeat(10)
    values = np.where(rng.random(4000) < 0.3, np.nan, rng.normal(size=400)[clusters] + rng.normal(size=4000))
    table = imputers.as_table(pd.DataFrame({"id": clusters, "y": values})).declare("id", structure="cluster")

    components = overlays.compute_variance_components(
        table, {"random": imputers.impute(table, "random")}, "y"
    )

    assert components["icc"].tolist() == pytest.approx([0.5, 0.5 * 0.7**2], abs=0.05)


def test_series_overlays_show_the_imputed_run_and_its_autocorrelation():
    values = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=5000))
    values[::7] = values[1000:1010] = np.nan
    table = imputers.as_table(pd.DataFrame({"t": np.arange(5000), "y": values})).declare(
        "t", structure="time"
    )
    results = {"random": imputers.impute(table, "random", m=5)}

    window = next(iter(overlays.find_run_windows(table, "y", 0).values()))
    stretch = overlays.compute_stretch(table, results, "y", 0, window)

    assert window == (970, 1040)
    assert stretch.imputed["random"].follows_previous.sum() == 9
    assert [trace.name for trace in plot_stretch(stretch).data] == ["Observed", "random"]
    assert overlays.compute_autocorrelations(table, results, "y").loc[1].tolist() == pytest.approx(
        [0.9, 0], abs=0.12
    )
