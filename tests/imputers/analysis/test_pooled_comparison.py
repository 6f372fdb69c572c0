import numpy as np
from pytest import approx

import imputers
from imputers.analysis.pooled_comparison import compare_pooled_results
from imputers.models.regression import Regression
from viz import pooling


def test_forest_has_the_complete_cases_and_every_poolable_result(result, incomplete_frame):
    results = {"auto": result} | {
        name: imputers.impute(incomplete_frame, name, m=2) for name in ("pmm", "mean")
    }
    complete_cases = incomplete_frame[["x", "y"]].dropna()
    expected_slope = np.polyfit(complete_cases["x"], complete_cases["y"], 1)[0]

    comparison = compare_pooled_results(Regression("y ~ x"), results, "auto")

    forest_data = comparison.build_forest_data()
    rows = forest_data.rows.set_index("method")
    assert list(rows.index) == ["listwise", "auto", "pmm"]
    assert comparison.failures == {"mean": results["mean"].unpoolable_reason}
    assert rows.loc["listwise", ["estimate", "between", "rows"]].tolist() == approx(
        [expected_slope, 0, len(complete_cases)]
    )
    bars = [trace for trace in pooling.plot_forest(forest_data).data if trace.type == "bar"]
    assert [list(bar.customdata) for bar in bars] == [list(rows["within"]), list(rows["between"])]
