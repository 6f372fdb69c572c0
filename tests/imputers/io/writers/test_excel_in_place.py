import io
import zipfile
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

import imputers
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import create_workbook, create_xlsx, create_zip, load_workbook, serialize_workbook

FIRST_SHEET_PART = "xl/worksheets/sheet1.xml"
CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(-1e9, 1e9).map(lambda number: round(number, 4)),
    st.sampled_from(["NA", "007", "1,50", " a ", "<&>", "é\n", datetime(2024, 3, 1, 8, 30)]),
)


def read_parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def patch_sheet_xml(content, replacements):
    """Insert XML that Excel writes and openpyxl cannot."""
    parts = read_parts(content)
    for original, replacement in replacements.items():
        assert original.encode() in parts[FIRST_SHEET_PART]
        parts[FIRST_SHEET_PART] = parts[FIRST_SHEET_PART].replace(original.encode(), replacement.encode())
    return create_zip(parts)


def impute_xlsx(content, method="mean", flags=False, **read_options):
    result = imputers.impute(imputers.read(content, **read_options), method=method)
    return write_to_bytes(result, ".xlsx", flags=flags)


def get_values(sheet, *addresses):
    return [sheet[address].value for address in addresses]


@pytest.fixture(scope="module")
def survey_xlsx():
    workbook = create_workbook(
        Data=[
            ["Survey"],
            [],
            ["share", "zip", "ok"],
            [0.1, "00412", True],
            [],
            [None, "00412", True],
            [0.3, "00412"],
        ],
        Notes=[["=1+1"]],
    )
    sheet = workbook["Data"]
    sheet["A4"].number_format = "0%"
    chart = BarChart()
    chart.add_data(Reference(sheet, 1, 4, 1, 7))
    sheet.add_chart(chart, "H2")
    return serialize_workbook(workbook)


def test_imputed_values_and_flags_are_written_in_place(survey_xlsx):
    sheet = load_workbook(impute_xlsx(survey_xlsx, flags=True))["Data"]

    assert get_values(sheet, "A1", "A5", "A6", "B6", "C7") == ["Survey", None, 0.2, "00412", True]
    assert get_values(sheet, "D3", "D4", "D6") == ["share_was_missing", 0, 1]


def test_only_imputed_cells_are_shaded_and_italic(survey_xlsx):
    sheet = load_workbook(impute_xlsx(survey_xlsx))["Data"]

    imputed_cell, observed_cell = sheet["A6"], sheet["A4"]
    assert (imputed_cell.number_format, imputed_cell.font.i, imputed_cell.fill.patternType) == (
        "0%",
        True,
        "solid",
    )
    assert (observed_cell.font.i, observed_cell.fill.patternType) == (False, None)


def test_method_sheet_is_appended(survey_xlsx):
    workbook = load_workbook(impute_xlsx(survey_xlsx))

    assert workbook.sheetnames == ["Data", "Notes", "Method"]
    assert ("Method", "mean") in list(workbook["Method"].values)


def test_charts_and_other_sheets_are_copied_byte_for_byte(survey_xlsx):
    output_parts = read_parts(impute_xlsx(survey_xlsx, flags=True))

    changed_parts = [
        name for name, content in read_parts(survey_xlsx).items() if output_parts[name] != content
    ]

    assert [name for name in changed_parts if name.count("/") > 1 and "_rels" not in name] == [
        FIRST_SHEET_PART
    ]


def test_shared_formulas_keep_text_and_cached_values():
    content = patch_sheet_xml(
        create_xlsx(Data=[["x", "twice"], [None, 901], [2, 902], [4, 903]]),
        {
            't="n"><v>901</v>': 't="str"><f t="shared" ref="B2:B4" si="0">IF(A2,A2*2,"")</f><v></v>',
            "<v>902</v>": '<f t="shared" si="0"/><v>4</v>',
            "<v>903</v>": '<f t="shared" si="0"/><v>8</v>',
        },
    )

    output = impute_xlsx(content, empty_rows="keep")

    assert get_values(load_workbook(output).active, "A2", "B2") == [3, '=IF(A2,A2*2,"")']
    assert imputers.read(output).values[1:].tolist() == [[2, 4], [4, 8]]


def test_native_numbers_and_decimal_comma_text_form_one_column():
    content = create_xlsx(
        Data=[["k", "sum", "text"], ["a", 1.125, "1.000,50 €"], ["b", "2,5", "3.000,50 €"], ["c"]]
    )

    table = imputers.read(content)

    assert table.values[:2, 1:].tolist() == [[1.125, 1000.5], [2.5, 3000.5]]
    assert table.events == ()
    assert list(load_workbook(impute_xlsx(content)).active.values)[3] == ("c", 1.8125, "2.000,50 €")


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_imputed_date_is_stored_as_date(epoch):
    workbook = create_workbook(Data=[["k", "day"], ["a", datetime(2024, 3, 1)], ["b"]])
    workbook.epoch = epoch

    output = impute_xlsx(serialize_workbook(workbook), "random", columns={"day": {"role": "fill"}})

    assert load_workbook(output).active["B3"].value == datetime(2024, 3, 1)


def test_imputed_number_in_mixed_column_is_not_styled_as_date():
    content = create_xlsx(Data=[["k", "a"], [1, datetime(2024, 3, 1)], [2, 7], [3, 7], [4, None], [5, 7]])

    output = impute_xlsx(content, "mode", columns={"a": {"kind": "category"}})

    assert load_workbook(output).active["B5"].value == 7


def test_imputed_cell_is_unmerged():
    workbook = create_workbook(Data=[["x", "y"], [1, 2], [3], [5, 4]])
    workbook.active.merge_cells("A3:B3")

    assert load_workbook(impute_xlsx(serialize_workbook(workbook))).active["B3"].value == 3


def test_units_and_totals_rows_are_preserved():
    output = impute_xlsx(
        create_xlsx(Data=[["k", "x"], [None, "kg"], ["a", 4], ["b"], ["c", 6], ["d", 5], ["Total", 15]])
    )

    assert [cell.value for cell in load_workbook(output).active["B"]] == ["x", "kg", 4, 5, 6, 5, 15]
    assert imputers.read(output).shape == (4, 2)


@given(st.lists(st.tuples(st.just("row"), CELLS, CELLS), min_size=1, max_size=6))
def test_imputation_changes_only_missing_cells(rows):
    content = create_xlsx(Data=[["k", "a", "b"], *rows])
    result = imputers.impute(imputers.read(content, header_row=1, empty_rows="keep"), method="mode")

    output = write_to_bytes(result, ".xlsx")

    input_cells = np.array(list(load_workbook(content).active.values)[1:], dtype=object)
    output_cells = np.array(list(load_workbook(output).active.values)[1:], dtype=object)
    imputed_mask = result.table.missing & ~np.isnan(result.get_completed_values())
    np.testing.assert_array_equal(input_cells != output_cells, imputed_mask)
