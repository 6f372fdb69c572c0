"""Small versions of the sweep, accuracy and coverage benchmarks. The real tables are in ../shared."""

import json

import pytest
from scipy.stats import gmean

import imputers
from benchmarks import accuracy, coverage, sweep
from benchmarks.measure import compute_cell_error

SMALL_TABLE_NAMES = ("nhanes2", "sleep", "airquality")


@pytest.mark.parametrize("method_name", list(imputers.methods()))
def test_invariants_hold_on_small_real_tables(method_name, shared):
    for table_name in SMALL_TABLE_NAMES:
        sweep.check_invariants(
            imputers.read(shared / "data" / f"{table_name}.csv"), method_name, iterations=2
        )


@pytest.mark.parametrize(
    ("method_name", "peer_name", "max_error_ratio"),
    [
        ("blend", "missForest", 0.8),
        ("forest", "missForest", 1.05),
        *((name, "sklearn_knn", 1.0) for name in ("boosting", "svm", "autoencoder")),
    ],
)
def test_prediction_error_is_competitive_with_peer(method_name, peer_name, max_error_ratio, shared):
    data_directory = shared / "accuracy"
    peer_scores = json.loads((data_directory / "peers.json").read_text())
    error_ratios = []
    for case in ("crabs.mcar", "boys.mar", "penguins.mcar"):
        complete, incomplete = accuracy.load_case(data_directory, case)
        imputed = imputers.impute(incomplete, method_name, seed=1, plausible=False).completed()
        error = compute_cell_error(complete, incomplete, imputed)
        error_ratios.append(error / peer_scores[case][peer_name]["error"])

    assert gmean(error_ratios) <= max_error_ratio


def test_coverage_simulation_resumes_and_separates_valid_from_biased_intervals(tmp_path):
    path, scenario = tmp_path / "sums.csv", ("normal outcome", "MAR 2")
    coverage.extend_results(path, ("bayes", *scenario), 20, restart=False)

    sums = coverage.extend_results(path, ("bayes", *scenario), 50, restart=False)

    assert sums == pytest.approx(coverage.simulate_coverage("bayes", *scenario, range(50)), abs=0.01)
    assert sums["mean_covered"] >= 43
    assert coverage.simulate_coverage("listwise", *scenario, range(50))["mean_covered"] < 15
