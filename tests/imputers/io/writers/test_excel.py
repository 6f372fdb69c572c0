import io
import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from openpyxl.workbook.defined_name import DefinedName

import imputers
from imputers.events.writing import FormulaCellsKept, SheetAdded
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import create_workbook, create_xlsx, create_zip, load_workbook, serialize_workbook
from tests.imputers.io.writers.test_excel_in_place import FIRST_SHEET_PART, patch_sheet_xml, read_parts
from tests.paths import FAULTS

ROWS = [["k", "x"], ["a", 1], ["b"], ["a", 3], [None, 2]]


def get_formulas(content):
    cells = (cell for row in load_workbook(content).active for cell in row)
    return {cell.coordinate: cell.value for cell in cells if cell.data_type == "f"}


@pytest.mark.parametrize("name", ["uncached_formulas.xlsx", "formula_column.xlsx"])
def test_formulas_are_never_overwritten(name):
    expected = get_formulas((FAULTS / name).read_bytes())

    output = write_to_bytes(imputers.impute(imputers.read(FAULTS / name), "mean"), ".xlsx")

    assert expected and get_formulas(output) == expected


def test_formula_whose_cell_gets_a_value_is_kept_and_reported(tmp_path):
    content = patch_sheet_xml(create_xlsx(Data=ROWS), {"<v>3</v>": "<f>1+2</f><v>3</v>"})
    result = imputers.impute(imputers.read(content, missing={"x": 3}), "mean")
    filled_result = replace(result, imputed_values=np.nan_to_num(result.imputed_values))

    events = imputers.write(filled_result, tmp_path / "o.xlsx")

    assert events == (FormulaCellsKept(column="x", count=1),)
    assert get_formulas((tmp_path / "o.xlsx").read_bytes()) == {"B4": "=1+2"}


def test_text_that_resembles_an_xml_escape_is_unchanged():
    path = FAULTS / "xml_escape_text.csv"

    output = write_to_bytes(imputers.read(path), ".xlsx")

    assert pd.read_excel(io.BytesIO(output), engine="calamine")["note"].equals(pd.read_csv(path)["note"])


def test_date_before_1900_is_text():
    output = write_to_bytes(imputers.read(b"day,x\n1850-06-01,1\n1950-06-01,2\n"), ".xlsx")

    assert [cell.value for cell in load_workbook(output).active["A"]][1:] == [
        "1850-06-01",
        datetime(1950, 6, 1),
    ]


def test_long_form_is_a_new_first_sheet_beside_the_others(tmp_path):
    workbook = create_workbook(Data=ROWS, Notes=[["=Data!B2"]])
    workbook["Notes"].defined_names["local"] = DefinedName("local", attr_text="Notes!$A$1")
    result = imputers.impute(imputers.read(serialize_workbook(workbook)), "random", m=2)

    events = imputers.write(result, tmp_path / "long.xlsx")

    output = load_workbook((tmp_path / "long.xlsx").read_bytes())
    assert events == (SheetAdded("Completed", "Data"),)
    assert output.sheetnames == ["Completed", "Data", "Notes", "Method"]
    assert (output.active.title, output["Notes"]["A1"].value) == ("Completed", "=Data!B2")
    assert list(output["Notes"].defined_names) == ["local"]
    assert not output["Data"].sheet_view.tabSelected
    assert (
        pd.read_excel(tmp_path / "long.xlsx", engine="openpyxl")["x"].tolist()[4:]
        == result.long()["x"].tolist()[4:]
    )


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
        lambda xml: re.sub(rb'<c (r="\w+") (t="\w+")', rb"<c \2 \1", xml),
        lambda xml: re.sub(rb' r="(\d+|[AB][24])"', b"", xml),
        lambda xml: xml.replace(b"><c", b">\n <c").replace(b"</sheetData>", b'<row r="9"/></sheetData>'),
    ],
    ids=["namespace prefix", "attribute order", "no addresses", "indented with an empty row"],
)
def test_sheets_of_other_producers_are_edited_in_place(rewrite):
    parts = read_parts(create_xlsx(Data=ROWS))
    parts[FIRST_SHEET_PART] = rewrite(parts[FIRST_SHEET_PART])

    output = write_to_bytes(imputers.impute(imputers.read(create_zip(parts)), "mean"), ".xlsx")

    assert list(load_workbook(output).active.values)[1:5] == [("a", 1), ("b", 2), ("a", 3), ("a", 2)]
