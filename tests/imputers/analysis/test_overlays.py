import numpy as np
import pandas as pd
import pytest

import imputers
from benchmarks.tables import create_factor_table
from imputers.analysis import overlays
from imputers.samples import SAMPLES
from viz import overlays as figures


@pytest.fixture(scope="module")
def truth():
    return imputers.as_table(create_factor_table(300, 6, mixed=True)[0])


@pytest.fixture(scope="module")
def table():
    return imputers.as_table(create_factor_table(300, 6, mixed=True)[1])


def impute_with_methods(table, *method_names, m=1):
    return {name: imputers.impute(table, name, m=m) for name in method_names}


def test_mean_imputation_shrinks_the_variance_by_the_missing_fraction(table):
    summary = overlays.variances(table, impute_with_methods(table, "mean", "pmm", m=5), ["x0"])

    assert summary.ratios["mean"][0, 0] == pytest.approx(1 - table.missing[:, 0].mean())
    assert summary.between_sd_ratios["mean"][0] == 0
    assert summary.ratios["pmm"][0, 0] == pytest.approx(1, abs=0.1)
    assert 0.2 < summary.between_sd_ratios["pmm"][0] < 1


def test_variance_is_relative_to_the_truth_if_given(truth, table):
    results = impute_with_methods(table, "regression")
    expected = results["regression"].completed()["x1"].var() / truth.frame["x1"].var()

    assert overlays.variances(table, results, ["x1"], truth).ratios["regression"][0, 0] == pytest.approx(
        expected
    )


def test_repeated_rows_count_by_their_weights(table):
    summary = overlays.distribution(table, impute_with_methods(table, "expand"), "x2")

    assert summary.completed["expand"].cell_count == pytest.approx(300)
    assert summary.completed["expand"].densities == pytest.approx(summary.observed.densities, abs=0.01)


def test_densities_integrate_to_one(truth, table):
    summary = overlays.distribution(table, impute_with_methods(table, "mean", "auto", m=3), "x0", truth)

    for curve in (
        summary.observed,
        summary.true_imputed,
        *summary.imputed.values(),
        *summary.completed.values(),
    ):
        assert curve.densities.sum() * np.diff(summary.grid)[0] == pytest.approx(1, abs=0.01)
    assert summary.imputed["auto"].cell_count == pytest.approx(table.missing[:, 0].sum())


def test_correlations_match_pandas(table):
    results = impute_with_methods(table, "mean")
    completed = results["mean"].completed()

    summary = overlays.correlations(table, results)

    pair_index = summary.pairs.index(("x0", "x1"))
    assert summary.observed[pair_index] == pytest.approx(table.frame["x0"].corr(table.frame["x1"]))
    assert summary.completed["mean"][pair_index] == pytest.approx(completed["x0"].corr(completed["x1"]))


def test_constant_column_is_in_no_correlation_pair():
    frame = pd.DataFrame({"constant": [0.1] * 5, "x": [1.5, 2, 4, 3, None], "y": [2.5, 1, 7, 3, 5]})

    assert overlays.correlations(imputers.as_table(frame), {}).pairs == (("x", "y"),)


@pytest.mark.parametrize(
    "method", ["listwise", "expand", "binned", "category", "indicator", "drop_columns", "carry"]
)
def test_every_figure_accepts_a_reshaped_or_incomplete_result(truth, table, method):
    results = impute_with_methods(table, method, "mean")

    plots = [
        figures.variances(overlays.variances(table, results, truth=truth)),
        figures.correlations(overlays.correlations(table, results)),
        figures.distribution(overlays.distribution(table, results, "x0"), "completed"),
        figures.distribution(overlays.distribution(table, results, "x2"), "completed"),
        figures.scatter(overlays.scatter(table, results, "x0", "x2")),
    ]

    assert all(any(trace.name == "mean" for trace in plot.data) for plot in plots)


def test_single_missing_value_of_a_long_table_appears_in_a_small_figure():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 2)), columns=["a", "b"])
    frame.loc[123_457, "a"] = np.nan
    table = imputers.as_table(frame)
    results = impute_with_methods(table, "mean")

    points = overlays.scatter(table, results, "a", "b")

    assert points.imputed["mean"][:, 1].tolist() == [frame.loc[123_457, "b"]]
    assert overlays.distribution(table, results, "a").imputed["mean"].cell_count == 1
    assert len(figures.scatter(points).to_json()) < 100_000


def test_most_correlated_continuous_column_is_ranked_first():
    table = imputers.read(SAMPLES["airquality"].path)

    assert overlays.rank_scatter_columns(table, "Ozone", table.schema.names)[:2] == ["Temp", "Solar.R"]
    assert overlays.rank_scatter_columns(table, "Temp", ["Month", "Day", "Temp"]) == ["Day", "Month"]
    assert overlays.rank_scatter_columns(table, "Temp", ["Temp"]) == []
