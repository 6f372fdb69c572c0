import pytest

import imputers
from imputers.analysis.pooled_comparison import compare_pooled_results
from imputers.models.correlations import Correlations
from imputers.models.descriptives import Descriptives
from imputers.models.regression import Regression
from imputers.models.result_text import format_results_table
from imputers.reporting.manuscript import build_manuscript
from imputers.reporting.methods_paragraph import MethodsParagraph
from imputers.reporting.result_tables import ReportedAnalysis
from viz import pooling
from viz.manuscript import render_manuscript


@pytest.mark.parametrize(
    ("analysis", "expected_heading"),
    [
        (Regression("ill ~ x * group + z + years", "binomial"), "Odds ratio"),
        (Regression("visits ~ x", "poisson"), "Rate ratio"),
        (Regression("y ~ 1"), "Estimate"),
        (Descriptives(("y", "ill")), "Mean or share"),
        (Descriptives(("y", "ill"), "group"), "All (n = 240)"),
        (Correlations(("y", "x", "ill")), "Estimate"),
    ],
)
def test_every_analysis_has_a_table_a_forest_plot_and_a_manuscript(result, analysis, expected_heading):
    comparison = compare_pooled_results(analysis, {"auto": result}, "auto")

    table = format_results_table(comparison.pooled)
    manuscript = render_manuscript(build_manuscript(MethodsParagraph(result), [ReportedAnalysis(comparison)]))

    assert table.columns[1] == expected_heading
    assert not table.map(lambda cell: "nan" in cell).any(axis=None)
    assert pooling.plot_forest(comparison.build_forest_data()).data
    assert table.iloc[-1, 1] in manuscript
    assert "Barnard" in manuscript


def test_rounding_keeps_two_significant_digits_of_the_margin_of_error(result):
    pooled = result.analyse(Regression("y ~ I(x * 1000)"))

    formatted_row = format_results_table(pooled).iloc[1]

    assert formatted_row["Estimate"] == f"{pooled.table['estimate'].iloc[1]:.5f}"
    assert formatted_row["p"] == "<0.001"


def test_manuscript_escapes_column_names(incomplete_frame):
    result = imputers.impute(incomplete_frame[["y", "x"]].rename(columns={"x": "<img src=x>"}), m=2)
    comparison = compare_pooled_results(Regression("y ~ <img src=x>"), {"auto": result}, "auto")

    manuscript = render_manuscript(build_manuscript(MethodsParagraph(result), [ReportedAnalysis(comparison)]))

    assert "<img src=x" not in manuscript
    assert "&lt;img" in manuscript
