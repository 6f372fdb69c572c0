"""LibreOffice saved one workbook as orders.xls and orders.ods. The quantity in row 7 is empty."""

from datetime import datetime, time, timedelta

import pytest

import imputers
from imputers.events.writing import WorkbookConverted
from tests.fixtures.files import count_missing, load_workbook
from tests.paths import EDGE_CASES


@pytest.fixture(scope="module", params=["orders.xls", "orders.ods"])
def orders(request):
    return imputers.read(EDGE_CASES / request.param, detect=())


def test_formula_without_a_valid_result_is_neither_zero_nor_missing(orders):
    row = orders.frame.iloc[3]

    assert count_missing(orders) == {"quantity": 1}
    assert row.index[row.isna()].tolist() == ["quantity", "total", "ratio"]


@pytest.mark.parametrize(("m", "added_sheets"), [(1, []), (2, ["Completed"])])
def test_export_has_every_sheet_and_reports_the_conversion(orders, m, added_sheets, tmp_path):
    events = imputers.write(imputers.impute(orders, "random", m=m), tmp_path / "out.xlsx")

    workbook = load_workbook((tmp_path / "out.xlsx").read_bytes())
    assert workbook.sheetnames == [*added_sheets, "Notes", "Orders", "Private", "Empty", "Method"]
    assert workbook["Private"].sheet_state == "hidden"
    assert [cell.value for cell in workbook["Notes"][2]][1:] == [
        True,
        datetime(2024, 3, 1),
        time(8, 30),
        timedelta(hours=36.5),
        datetime(2024, 3, 1, 9, 15),
        "#DIV/0!",
    ]
    sheet = workbook["Orders"]
    assert (sheet["A1"].value, sheet["D5"].value, sheet["D7"].value) == ("Orders, March", 7, None)
    assert (sheet["B7"].value is None) == (m > 1)
    assert WorkbookConverted() in events
