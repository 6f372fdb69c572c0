import pickle

import pandas as pd
import pytest

import imputers
from imputers.errors import InvalidParameterError
from imputers.events.reading import AmbiguousDateOrder, AmbiguousDecimalMark, SimilarLabels, UnparsableValues
from tests.fixtures.files import count_missing, get_kinds, read_content
from tests.paths import EDGE_CASES

AMBIGUOUS_DATES_CSV = "d,x\n03/04/2025,1\n05/06/2025,2\n"


@pytest.fixture
def marker_table():
    return imputers.read(EDGE_CASES / "missing_markers.csv")


@pytest.fixture
def coded_table():
    return read_content(
        "x,d,c\n99.0,1900-01-01,b\n99,2024-01-02,a\n500,2024-01-03,Refused\n10,,b\n2,,b\n",
        missing={"x": 99, "d": "1900-01-01", "c": ["Refused"]},
    )


def test_default_markers_are_missing_and_counted(marker_table):
    assert get_kinds(marker_table) == ["number", "date", "category", "text"]
    assert marker_table.frame["reading"].mean() == pytest.approx(2.6711, abs=1e-4)
    assert marker_table.parse_metadata.markers[1] == {"N/A": 1, ".": 1, "": 1}
    assert sum(marker_table.parse_metadata.markers[0].values()) == 11


def test_unparsable_cells_are_reported(marker_table):
    assert marker_table.parse_metadata.unparsed_cells == {3: {"#NULL!": 2, ".a": 1}}
    assert marker_table.events == (UnparsableValues(("#NULL!", ".a"), column="dose", count=3),)
    with pytest.raises(InvalidParameterError, match="#NULL!"):
        marker_table.declare("dose", kind="number")


def test_marker_declarations_apply_and_are_reversible(marker_table):
    table = marker_table.declare("dose", missing=["#NULL!", ".a"]).declare("reading", keep=["-"])

    assert table.frame["dose"].mean() == pytest.approx(49.2148, abs=1e-4)
    assert (table.events, table.parse_metadata.unparsed_cells) == ((), {})
    assert count_missing(table)["reading"] == 10
    assert table.declared_missing_rows[3].tolist() == [5, 15, 27]
    reverted = pickle.loads(pickle.dumps(table)).replace_declarations({})
    assert reverted.parse_metadata == marker_table.parse_metadata


def test_declared_codes_match_numbers_dates_and_labels(coded_table):
    assert count_missing(coded_table) == {"x": 2, "d": 3, "c": 1}


def test_values_outside_valid_range_are_missing(coded_table):
    assert coded_table.declare("x", missing=[], valid=(None, 100)).declared_missing_rows[0].tolist() == [2]


def test_numeric_levels_are_sorted_by_value(coded_table):
    assert coded_table.declare("x", kind="category").schema.levels[0].tolist() == ["2", "10", "500"]


def test_declared_level_order_sets_codes(coded_table):
    assert coded_table.declare("c", kind="ordered", levels=["b", "a"]).values[:2, 2].tolist() == [0, 1]


def test_role_declaration_does_not_copy_values(coded_table):
    assert coded_table.declare("x", role="carry").values is coded_table.values


def test_long_identifiers_keep_every_digit():
    frame = imputers.read(EDGE_CASES / "long_ids.csv").frame

    assert frame.iloc[1, :2].tolist() == ["7310458820017764002", "7310458820017759004"]
    assert frame.nunique().tolist()[:2] == [16, 12]


def test_digits_with_leading_zeros_are_labels():
    table = imputers.read(EDGE_CASES / "leading_zeros.csv")

    assert get_kinds(table) == ["category", "identifier", "number", "number"]


def test_integers_under_key_names_are_labels():
    table = read_content(",id,siteId,paid\n0,11,1,5\n1,12,1,6\n2,14,2,7\n")

    assert get_kinds(table) == ["identifier", "identifier", "category", "number"]


def test_customer_number_is_identifier_but_copy_number_is_quantity():
    header = "Kundennr.,Customer number,order_no,copy number,No. of staff"
    lines = [
        f"{100200 + 7 * (row % 9)},{52000 + row * row},{row + 1},{row % 4},{1000 + row}" for row in range(20)
    ]

    assert get_kinds(read_content("\n".join([header, *lines]))) == ["identifier"] * 3 + ["number"] * 2


def test_ambiguous_date_order_is_reported():
    table = read_content(AMBIGUOUS_DATES_CSV)

    assert table.parse_metadata.ambiguous_dates == {0: ("%m/%d/%Y", "%d/%m/%Y")}
    assert table.events == (AmbiguousDateOrder("03/04/2025", is_day_first=False, column="d"),)


def test_option_or_declaration_resolves_date_order():
    for table in (
        read_content(AMBIGUOUS_DATES_CSV, dates="day-first"),
        read_content(AMBIGUOUS_DATES_CSV).declare("d", date_format="%d/%m/%Y"),
    ):
        assert table.frame["d"][0] == pd.Timestamp("2025-04-03")
        assert table.events == ()


def test_ambiguous_decimal_mark_is_reported():
    table = read_content('x,k\n"1,250",a\n"2,500",b\n')

    assert table.events == (AmbiguousDecimalMark("1,250", ".", column="x"),)


def test_option_or_other_column_resolves_decimal_mark():
    assert read_content('x,k\n"1,250",a\n', decimal=",").values[0, 0] == 1.25
    assert read_content("x;y\n1.250;0,5\n2.500;1,5\n").values[0].tolist() == [1250, 0.5]


def test_similar_labels_are_reported_except_short_codes():
    table = read_content("city,gene\nOslo,AA\nOSLO,Aa\nOslo.,aa\nRome,AA\n")

    assert table.events == (SimilarLabels(("OSLO", "Oslo", "Oslo."), column="city"),)
