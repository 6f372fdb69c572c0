import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.profiling.missing_markers import build_toggle_edit, list_markers
from imputers.samples import SAMPLES
from imputers.workflows.loading import apply_edits


def count_suspects(data):
    return {(suspect.column, suspect.value): suspect.count for suspect in imputers.find_suspects(data)}


def find_suspect_values(*samples):
    return {value for _, value in count_suspects(pd.DataFrame({"x": np.concatenate(samples)}))}


def accept_all_suspects(table):
    return imputers.accept_suspects(table, imputers.find_suspects(table))


@pytest.mark.parametrize(
    ("file_stem", "expected"),
    [
        ("sentinel_codes", {("rating", "99"): 3, ("temp_c", "-999"): 2, ("mass_kg", "0"): 2}),
        ("na_is_a_region", {("region", "NA"): 6, ("add_on", "None"): 8}),
        (
            "missing_markers",
            {("dose", "#NULL!"): 2, ("dose", ".a"): 1} | {("remark", mark): 1 for mark in "-.?"},
        ),
        ("whole_number_codes", {}),
        ("leading_zeros", {}),
        ("wide_120_columns", {}),
    ],
)
def test_suspects_in_edge_case_files(cases, file_stem, expected):
    assert count_suspects(imputers.read(cases / f"{file_stem}.csv")) == expected


def test_accepted_zeros_are_excluded_from_the_mean():
    table = imputers.read(SAMPLES["pima"].path)
    zero_counts = {"glucose": 5, "pressure": 35, "triceps": 227, "insulin": 374, "mass": 11}
    assert count_suspects(table) == {(name, "0"): count for name, count in zero_counts.items()}
    assert not table.missing.any()

    table = accept_all_suspects(table)

    assert count_suspects(table) == {}
    assert imputers.impute(table, "mean").completed()["triceps"][2] == pytest.approx(29.1534, abs=5e-5)


def test_sentinels_are_detected_in_varied_distributions():
    rng = np.random.default_rng(0)
    ages, ratings, counts = rng.integers(18, 86, 400), rng.integers(1, 6, 400), rng.geometric(0.2, 400) - 1
    assert find_suspect_values(ages, [999]) == {"999"}
    assert find_suspect_values(ages, [99] * 8) == {"99"}
    assert find_suspect_values(ages, [-1] * 3) == {"-1"}
    assert find_suspect_values(ages, [-99, -99, 0, 0, 999, 998]) == {"-99", "0", "998", "999"}
    assert find_suspect_values(ratings, [7, 8, 9] * 4) == {"7", "8", "9"}
    assert find_suspect_values(ratings, [77, 88, 99]) == {"77", "88", "99"}
    assert find_suspect_values(ratings, [9] * 5, [99] * 5) == {"9", "99"}
    assert find_suspect_values(ratings % 2, [9] * 5) == {"9"}
    assert find_suspect_values(counts, [-1] * 12) == {"-1"}
    assert find_suspect_values(rng.normal(0, 8, 400).round(1), [-99.9]) == {"-99.9"}
    assert find_suspect_values(rng.lognormal(9, 1, 400).round(), [9999] * 20) == {"9999"}


@pytest.mark.parametrize(
    "values",
    [
        [4, 6, 8] * 30 + [3, 5],
        [-1, 0, 1] * 30,
        [19, 29, 49, 99] * 30,
        [1, 2, 3, 5, 8] * 30,
        [0, 10, 20, 30, 40, 50] * 30,
        np.arange(1, 100).repeat(5),
    ],
)
def test_measurements_that_resemble_sentinels_are_not_reported(values):
    assert find_suspect_values(values) == set()


@pytest.mark.parametrize("row_count", [20, 100, 1000])
def test_false_positive_rate_is_at_most_one_percent(row_count):
    rng, shape = np.random.default_rng(row_count), (row_count, 200)
    blocks = [rng.poisson(mean, shape) for mean in (1, 3, 8)] + [rng.geometric(0.1, shape) - 1]
    blocks += [rng.normal(mean, sd, shape).round() for mean, sd in ((0, 3), (8, 4), (70, 12))]
    blocks += [
        rng.lognormal(2, 1, shape).round(),
        rng.integers(0, 10, shape),
        rng.exponential(5, shape).round(1),
    ]
    frame = pd.DataFrame(np.hstack(blocks))

    flagged_columns = {name for name, _ in count_suspects(frame)}

    assert len(flagged_columns) <= 0.01 * frame.shape[1]


def test_placeholder_dates_are_detected_unless_they_belong_to_a_series():
    days = pd.date_range("2020-01-01", periods=40).strftime("%d.%m.%Y").tolist()
    years = [f"{year}-01-01" for year in range(1960, 2003)]
    frame = pd.DataFrame({"visit": [*days, "01.01.1900", "01.01.1900", "31.12.9999"], "year": years})
    table = imputers.read(frame.to_csv(index=False).encode())

    assert count_suspects(table) == {("visit", "01.01.1900"): 2, ("visit", "31.12.9999"): 1}
    assert accept_all_suspects(table).missing.sum() == 3


def test_sentinel_is_reported_in_the_number_format_of_the_file():
    text = "a;b\n" + "".join(f"{row};{row % 7},50\n" for row in range(30)) + "30;-999,00\n"
    table = imputers.read(text.encode())

    assert count_suspects(table) == {("b", "-999,00"): 1}
    assert accept_all_suspects(table).missing.sum() == 1


def test_value_declared_real_is_not_reported_again(cases):
    table = imputers.read(cases / "sentinel_codes.csv")
    edits = {suspect.column: {"keep": [suspect.value]} for suspect in imputers.find_suspects(table)}

    edited_table = apply_edits(table, edits, ())

    assert count_suspects(edited_table) == {}
    np.testing.assert_array_equal(
        edited_table.values, imputers.read(cases / "sentinel_codes.csv", detect=()).values
    )


def test_marker_can_be_toggled_off_and_on():
    def toggle_first_marker(table):
        return apply_edits(table, build_toggle_edit(table.schema, list_markers(table)[0]), ())

    table = imputers.read(b"a,b\n1,4\n-,5\n3,NA\n")
    marker = list_markers(table)[0]
    assert (marker.column, marker.text, marker.cell_count, marker.is_missing) == ("a", "-", 1, True)

    toggled_table = toggle_first_marker(table)

    assert toggled_table.missing.sum(axis=0).tolist() == [0, 1]
    assert toggle_first_marker(toggled_table).missing.sum() == 2


def test_word_among_many_identifiers_is_found():
    table = imputers.read(("key,x\nunknown,0\n" + "".join(f"R{row},{row}\n" for row in range(900))).encode())

    assert [question.columns for question in table.questions] == [("key",)]
