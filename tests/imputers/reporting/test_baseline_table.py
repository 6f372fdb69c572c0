import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.errors import InvalidParameterError
from imputers.reporting.baseline_rows import SUPPRESSED_CELL
from imputers.reporting.baseline_table import COMPLETENESS_CAPTION, IMPUTED_CAPTION, table_one


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(
        {
            "arm": ["a"] * 40 + ["b"] * 40,
            "age": [*range(20, 60), *range(30, 60), *[np.nan] * 10],
            "cost": np.exp(np.arange(80) / 8),
            "smokes": np.repeat([1, 0, 1, 0], [10, 30, 20, 20]),
            "stage": np.repeat([*"xyzxyz"], [20, 10, 10, 10, 10, 20]),
        }
    )


def get_rows(table):
    return {label.strip(): cells for label, *cells in table.to_numpy().tolist()}


def test_main_table_has_hand_computed_figures(frame):
    rows = get_rows(table_one(frame, by="arm").tables["Characteristics by arm"])

    assert rows["age, mean (SD)"] == ["41.6 (10.8)", "39.5 (11.7)", "44.5 (8.8)", "0.48", "10 (12.5)"]
    assert rows["smokes = 1, n (%)"] == ["30 (37.5)", "10 (25.0)", "20 (50.0)", "0.53", "0 (0.0)"]
    assert rows["cost, median (IQR)"][0] == "{:.0f} ({:.0f} to {:.0f})".format(
        *frame["cost"].quantile([0.5, 0.25, 0.75])
    )
    assert rows["x"][:3] == ["30 (37.5)", "20 (50.0)", "10 (25.0)"]
    # Yang & Dalton: d = (0.25, -0.25), and S has 0.21875 on the diagonal and -0.125 off it.
    assert rows["stage, n (%)"][3] == f"{np.sqrt(0.125 / 0.34375):.2f}"


def test_imputation_adds_completed_values_and_compares_incomplete_cases(frame):
    result = imputers.impute(frame, "bayes", m=3)

    tables = table_one(result, ["age", "smokes"]).tables

    ((_, observed, completed, _),) = tables[IMPUTED_CAPTION].to_numpy()
    expected_mean = np.mean([result.completed(index)["age"].mean() for index in range(3)])
    assert (observed, completed.split()[0]) == ("41.6 (10.8)", f"{expected_mean:.1f}")
    assert list(tables[COMPLETENESS_CAPTION])[2:4] == ["Complete (n = 70)", "Incomplete (n = 10)"]


def test_weights_apply_to_percentages_but_not_to_counts(frame):
    table = imputers.as_table(frame.assign(w=1.0 + 2 * frame["smokes"])).declare("w", structure="weight")

    assert table_one(table, "smokes").tables["Characteristics"].iloc[0, 1] == "30 (64.3)"


def test_each_subject_counts_once_by_the_first_visit(frame):
    visits = pd.concat([frame.assign(week=4, age=0), frame.assign(week=0)]).rename_axis("id").reset_index()
    table = imputers.as_table(visits).declare("id", structure="cluster").declare("week", structure="time")

    main_table = table_one(table, "age").tables["Characteristics"]

    assert main_table["Total (n = 80)"].tolist() == ["41.6 (10.8)"]


def test_small_cell_is_suppressed_with_its_complement(frame):
    data = frame.assign(smokes=np.repeat([1, 0, 1, 0], [2, 38, 20, 20]))

    suppressed, shown = (
        table_one(data, "smokes", "arm", suppress=flag).tables["Characteristics by arm"]
        for flag in (True, False)
    )

    assert suppressed.iloc[0, 1:5].tolist() == ["22 (27.5)", SUPPRESSED_CELL, SUPPRESSED_CELL, ""]
    assert shown.iloc[0, 2] == "2 (5.0)"


def test_one_person_group_and_level_are_merged_with_another(frame):
    data = frame.copy()
    data.loc[0, ["arm", "stage"]] = ["rare_arm", "rare_stage"]

    baseline = table_one(data, "stage", "arm")

    assert "rare" not in repr(baseline)
    assert list(baseline.tables["Characteristics by arm"])[2:4] == ["b (n = 40)", "Other groups (n = 40)"]


@pytest.mark.parametrize(
    "options", [{"variables": "arm", "by": "arm"}, {"median": "nope"}, {"where": "age > 99"}]
)
def test_invalid_options_are_rejected(frame, options):
    with pytest.raises(InvalidParameterError):
        table_one(frame, **options)
