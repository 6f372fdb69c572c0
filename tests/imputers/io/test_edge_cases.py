"""Expected results for the files in tests/data/edge_cases, from reading to export."""

import io

import pandas as pd
import pytest

import imputers
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import count_missing
from tests.paths import EDGE_CASES


def read_case(name):
    return imputers.read(EDGE_CASES / f"{name}.csv", detect=())


def export_cells(result):
    """Export `result` as CSV, and return its cells as text."""
    content = io.BytesIO(write_to_bytes(result, ".csv"))
    return pd.read_csv(
        content, sep=result.table.source.understood.separator, dtype=str, keep_default_na=False
    )


def export_missing_cells(result, name):
    """Return the exported text of the cells that were missing in column `name`."""
    return export_cells(result)[name][result.table.missing[:, result.schema.get_index(name)]]


def get_column_events(result, name):
    return [event for event in result.events if event.column == name]


@pytest.mark.parametrize(
    ("case", "expected_shape", "expected_missing_counts"),
    [
        ("na_is_a_region", (24, 4), {"region": 1, "units": 3}),
        ("quoted_and_bare_na", (20, 3), {"country": 2, "rain_mm": 3}),
        ("sentinel_codes", (40, 5), {"pulse": 2}),
        ("missing_markers", (30, 4), {"reading": 11, "taken_on": 3, "remark": 1}),
        ("long_ids", (16, 4), {"parent_id": 4, "seconds": 2}),
        ("leading_zeros", (20, 4), {"postcode": 2, "price": 2, "count": 2}),
        ("decimal_comma", (20, 3), {"absorbance": 3, "ph": 2}),
        ("little_mixed_scales", (50, 4), {"fault_rate": 7, "uptime": 6, "bytes_sent": 8}),
        ("little_text_columns", (40, 4), {"soil": 3, "yield_g": 10}),
        ("little_heavy_gaps", (60, 3), {"a": 15, "b": 15, "c": 15}),
        ("empty_and_constant_columns", (20, 5), {"width": 2, "never_measured": 20, "voltage": 3}),
        ("collinear_pair", (30, 3), {"celsius": 3, "fahrenheit": 3}),
        ("no_neighbours", (24, 2), {"orders": 3}),
        (
            "odd_headers",
            (30, 9),
            {"mass (kg)": 2, "2nd try": 2, "a~b + c": 2, "class": 2, 'size, "outer"': 2},
        ),
        ("few_donors", (30, 4), {"two_seen": 28, "one_seen": 29, "x": 3}),
        ("timestamps", (36, 4), {"logged_at": 2, "due": 2, "ratio": 4}),
        ("rare_categories", (40, 4), {"colour": 4, "in_stock": 2, "note": 2, "weight": 3}),
        ("never_negative", (40, 2), {"dust_mg": 6}),
        ("whole_number_codes", (40, 4), {"agree_1_to_5": 6, "depot_code": 5, "rooms": 5}),
        ("derived_total", (30, 4), {"part_a": 3, "part_b": 3, "total": 5}),
        ("one_gap_in_5000_rows", (5000, 3), {"b": 1, "c": 4999}),
        ("pooling_input", (20, 2), {"score": 6}),
        ("pooling_five_copies", (100, 4), {}),
        ("fit_rows", (40, 3), {"shift": 2, "load": 5}),
        ("new_rows", (5, 3), {"shift": 1, "load": 1, "speed": 1}),
    ],
)
def test_shape_and_missing_counts(case, expected_shape, expected_missing_counts):
    table = read_case(case)

    assert table.shape == expected_shape
    assert count_missing(table) == expected_missing_counts


def test_wide_table_missing_counts():
    counts = read_case("wide_120_columns").frame.isna().sum()

    assert (len(counts), counts.sum(), (counts > 0).sum()) == (120, 72, 31)
    assert (counts.idxmax(), counts.max()) == ("q087", 12)


def test_na_and_none_labels_are_values():
    table = read_case("na_is_a_region")

    assert table.frame[["region", "add_on"]].nunique().tolist() == [4, 3]
    assert [(suspect.value, suspect.count) for suspect in imputers.find_suspects(table)] == [
        ("NA", 6),
        ("None", 8),
    ]


def test_only_unquoted_na_is_missing():
    country = read_case("quoted_and_bare_na").frame["country"]

    assert (country.index[country.isna()] + 1).tolist() == [4, 13]
    assert (country.index[country == "NA"] + 1).tolist() == [1, 6, 11, 16]


def test_declared_code_applies_to_one_column():
    table = read_case("sentinel_codes")

    declared = table.declare("rating", missing=["99"]).frame

    assert table.frame["rating"].mean() == pytest.approx(10.125, abs=1e-4)
    assert declared["rating"].mean() == pytest.approx(2.9189, abs=1e-4)
    assert declared["pulse"].isna().sum() == 2


def test_identifiers_are_not_imputed():
    result = imputers.impute(read_case("long_ids"))

    assert export_missing_cells(result, "parent_id").tolist() == [""] * 4


def test_imputed_values_keep_leading_zeros_and_integers():
    cells = export_cells(imputers.impute(read_case("leading_zeros")))

    assert cells["postcode"].nunique() == 4
    assert cells["postcode"].str.fullmatch(r"\d{5}").all()
    assert cells["count"].str.isdecimal().all()


def test_imputed_values_use_decimal_comma():
    table = read_case("decimal_comma")

    assert table.frame[["absorbance", "ph"]].mean().tolist() == pytest.approx([1.1642, 6.82], abs=1e-4)
    assert export_missing_cells(imputers.impute(table), "absorbance").str.fullmatch(r"\d,\d{3,}").all()


def test_special_characters_in_headers_survive_pooling_and_export():
    table = read_case("odd_headers")
    expected_header = (EDGE_CASES / "odd_headers.csv").read_bytes().splitlines()[0]

    result = imputers.impute(table, m=3)

    assert result.imputed_count == 10
    assert len(result.pool("`mass (kg)` ~ `2nd try` + `a~b + c`")) == 3
    assert write_to_bytes(imputers.impute(table), ".csv").splitlines()[0] == expected_header


@pytest.mark.parametrize("method", ["auto", "pmm", "regression", "bayes"])
def test_dates_stay_missing_and_are_reported(method):
    result = imputers.impute(read_case("timestamps"), method=method)

    assert export_missing_cells(result, "ratio").astype(float).between(0, 1).all()
    for name in ("logged_at", "due"):
        assert export_missing_cells(result, name).tolist() == ["", ""]
        assert get_column_events(result, name)


def test_categories_and_booleans_are_imputed_but_free_text_is_not():
    result = imputers.impute(read_case("rare_categories"))

    cells = export_cells(result)

    assert set(cells["colour"]) == {"red", "blue", "green", "ochre"}
    assert set(cells["in_stock"]) == {"TRUE", "FALSE"}
    assert export_missing_cells(result, "note").tolist() == ["", ""]
    assert get_column_events(result, "note")


def test_integers_are_written_without_decimal_point():
    table = read_case("whole_number_codes")

    cells = export_cells(imputers.impute(table))
    category_cells = export_cells(imputers.impute(table.declare("depot_code", kind="category")))

    assert cells[["agree_1_to_5", "depot_code", "rooms"]].map(str.isdecimal).all(axis=None)
    assert set(category_cells["depot_code"]) == {"10", "20", "70"}


def test_seed_determines_export():
    table = read_case("pooling_input")

    cells, same_seed_cells, other_seed_cells = (
        export_cells(imputers.impute(table, m=3, seed=seed)) for seed in (1, 1, 2)
    )

    assert cells.equals(same_seed_cells)
    changed_ids = set(cells[".id"][cells["score"] != other_seed_cells["score"]])
    assert changed_ids == set(cells[".id"][cells["score"] == ""])
