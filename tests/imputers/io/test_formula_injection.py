import pandas as pd
import pytest

import imputers
from imputers.io.formula_injection import encode_safe_csv, find_formula_columns
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import load_workbook, parse_csv

FORMULA_CSV = b"=name,x,y\n=1+1,-1,-\n@a,2,b\n"


def test_negative_numbers_and_dashes_are_not_formulas():
    assert find_formula_columns(imputers.read(FORMULA_CSV)) == ["=name"]


def test_excel_export_stores_formulas_as_text():
    sheet = load_workbook(write_to_bytes(imputers.read(FORMULA_CSV), ".xlsx")).active

    assert [cell.value for cell in sheet["A"]] == ["=name", "=1+1", "@a"]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_safe_csv_escapes_formulas():
    frame = pd.DataFrame({"=a": ["+cmd", "-1.5", "x;=1"], "b": -2})

    assert parse_csv(encode_safe_csv(frame)) == [
        ["'=a", "b"],
        ["'+cmd", "-2"],
        ["-1.5", "-2"],
        ["x;'=1", "-2"],
    ]


@pytest.mark.parametrize("suffix", [".xlsx", ".sav", ".dta", ".parquet"])
def test_text_of_a_typed_file_does_not_become_a_formula_in_csv(suffix, tmp_path):
    content = write_to_bytes(pd.DataFrame({"note": ["=1+1", "=1+1", "ok", None], "x": [-1, 2, 3, 4]}), suffix)

    (event,) = imputers.write(imputers.impute(imputers.read(content), "mode"), tmp_path / "out.csv")

    assert event.column == "note"
    assert parse_csv((tmp_path / "out.csv").read_bytes())[1::3] == [["'=1+1", "-1"], ["'=1+1", "4"]]


@pytest.mark.parametrize(
    "cell",
    [
        "-6.3%",
        "-6.3% (-11.8 to 11.4)",
        "+6.3 %",
        "-$1,200.50",
        "-0.5 (-1.2 to 0.3)",
        "-1.2, 0.3",
        "-2.1 ± 0.4",
    ],
)
def test_formatted_number_is_not_escaped(cell):
    assert parse_csv(encode_safe_csv(pd.DataFrame({"a": [cell]})))[1] == [cell]
