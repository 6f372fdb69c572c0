import pytest

from imputers.events.reading import HeaderNotDetected, LabelRowsSkipped, TitleRowsSkipped
from tests.fixtures.files import CLEAN_CSV, read_content


def test_title_rows_are_reported():
    table = read_content("Sales report\nExported 2024\n\n" + CLEAN_CSV)

    assert table.events == (TitleRowsSkipped(("Sales report", "Exported 2024")),)


def test_units_row_is_reported():
    assert read_content(CLEAN_CSV.replace("day\n", "day\n,kg,\n")).events == (LabelRowsSkipped(1, ("kg",)),)


def test_numeric_first_row_is_data():
    table = read_content("1.5,7\n2.5,3\n")

    assert table.shape == (2, 2)
    assert table.events == (HeaderNotDetected(),)


@pytest.mark.parametrize("first_record", ["a,Refused,", "a,,", ",<5,", "Zed,ND,", ",ND,4"])
def test_irregular_first_record_is_not_a_units_row(first_record):
    assert read_content(f"k,x,y\n{first_record}\nb,1,2\nc,2,3\nd,3,4\n").shape == (4, 3)
