import pytest

import imputers
from imputers.errors import ReadError
from imputers.events.reading import SheetSelected
from tests.fixtures.files import create_workbook, create_xlsx, serialize_workbook


@pytest.fixture
def region_table():
    workbook = create_workbook(
        Data=[["region", "x"], ["north", 1], [None, "#DIV/0!"], ["south", 3], ["south", "#N/A"], ["east", 5]]
    )
    workbook.active.merge_cells("A2:A3")
    return imputers.read(serialize_workbook(workbook))


def test_vertically_merged_label_applies_to_every_row(region_table):
    assert region_table.frame["region"].tolist()[:2] == ["north", "north"]


def test_error_cell_is_reported_as_unparsable(region_table):
    assert region_table.parse_metadata.unparsed_cells == {1: {"#DIV/0!": 1}}


def test_selected_sheet_is_reported_unless_declared():
    content = create_xlsx(Cover=[["About"]], Data=[["a", "b"], [1, 2], [3, 4]])

    assert imputers.read(content).events == (SheetSelected("Data", ("Cover",)),)
    assert imputers.read(content, sheet="Data").events == ()


def test_sparse_sheet_with_distant_cell_is_rejected():
    with pytest.raises(ReadError, match="XFD5002"):
        imputers.read(create_xlsx(Data=[["a", "b"], *[[]] * 5000, {"XFD": 1}]))


def test_xls_file_truncated_in_its_header_is_rejected():
    with pytest.raises(ReadError, match="truncated"):
        imputers.read(b"\xd0\xcf\x11\xe0" + bytes(100))
