import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from imputers import Descriptives, GaplensError
from imputers.models.result_text import format_results_table


def test_single_dataset_matches_scipy(complete_frame, make_datasets):
    group_a, group_b, group_c = (rows for _, rows in complete_frame.groupby("group"))
    welch_t = stats.ttest_ind(group_b.y, group_a.y, equal_var=False)
    welch_anova = stats.f_oneway(group_a.y, group_b.y, group_c.y, equal_var=False)
    wilson = stats.binomtest((group_c.ill == "yes").sum(), len(group_c)).proportion_ci(method="wilson")
    chi_square = stats.chi2_contingency(pd.crosstab(complete_frame.ill, complete_frame.group))

    pooled = Descriptives(("y", "ill"), "group").fit(make_datasets(complete_frame))

    table = pooled.table
    assert table.loc["y | group = b", ["estimate", "sd", "n"]].tolist() == approx(
        [group_b.y.mean(), group_b.y.std(), len(group_b)]
    )
    assert table.loc["y | group = b vs a", ["p_value", "ci_low", "ci_high"]].tolist() == approx(
        [welch_t.pvalue, *welch_t.confidence_interval()]
    )
    assert table.loc["ill: yes | group = c", ["ci_low", "ci_high"]].tolist() == approx(list(wilson))
    assert pooled.tests["y"].p_value == approx(welch_anova.pvalue)
    assert pooled.tests["ill"].p_value == approx(chi_square.pvalue)


def test_imputed_grouping_column_is_read_from_each_dataset(result):
    means = [result.completed(index).groupby("ill")["y"].mean()["yes"] for index in range(result.m)]

    row = result.analyse(Descriptives(("y",), "ill")).table.loc["y | ill = yes"]

    assert [row["estimate"], row["between"]] == approx([np.mean(means), np.var(means, ddof=1)])


@pytest.mark.parametrize(
    ("analysis", "cause"),
    [(Descriptives(("y",), "z"), "at most 20"), (Descriptives(("group",), "group"), "at least one column")],
)
def test_invalid_descriptives_error_names_the_cause(result, analysis, cause):
    with pytest.raises(GaplensError, match=cause):
        result.analyse(analysis)


def test_cell_gives_its_row_count_if_it_is_not_the_groups(complete_frame, make_datasets):
    frame = complete_frame.assign(y=complete_frame["y"].mask(complete_frame["z"] > 0))
    group = frame[frame["group"] == "a"]

    table = format_results_table(Descriptives(("x", "y"), "group").fit(make_datasets(frame)))

    x_cell, y_cell = table[f"group = a (n = {len(group)})"]
    assert "n =" not in x_cell
    assert y_cell.endswith(f"n = {group['y'].count()}")
