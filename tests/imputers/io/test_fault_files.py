"""The made-up files in tests/data/faults that were misread, through the library and the command."""

import gzip
import json
import shutil
import struct
import subprocess
import tracemalloc

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import imputers
from gaplens.cli import main
from imputers.errors import LimitExceededError, ReadError
from imputers.events.reading import CenturyAssumed
from imputers.io.readers.readstat_dates import get_date_encoding
from tests.fixtures.files import (
    create_workbook,
    create_xlsx,
    create_zip,
    load_workbook,
    read_content,
    serialize_workbook,
)
from tests.paths import EDGE_CASES, FAULTS

READING_CASES = {
    "indicator_preamble.csv": ((25, 10), 27, "ticcnnnnnn"),
    "survey_three_header_rows.csv": ((60, 6), 32, "dinnnc"),
    "logger_toa5.dat": ((80, 5), 25, "dnnnn"),
    "r_row_names.tsv": ((40, 4), 12, "innc"),
    "space_aligned.txt": ((60, 4), 0, "nnnn"),
    "no_header.data": ((70, 5), 9, "nccnc"),
    "repeated_header.csv": ((60, 3), 8, "ncn"),
    "subtotal_rows.csv": ((40, 4), 8, "cinn"),
    "databank_two_dots.csv": ((40, 8), 0, "ticctttc"),
    "dash_row.csv": ((24, 8), 10, "itcdnnnc"),
    "margin_note.xlsx": ((200, 7), 91, "idcnnnn"),
    "notes_beside_title.xlsx": ((200, 7), 102, "idcnnnn"),
    "cover_sheet.xlsx": ((200, 7), 91, "idcnnnn"),
    "single_row.csv": ((1, 3), 1, "nnn"),
    "compact_dates.csv": ((100, 2), 18, "dn"),
    "bottom_coded_year.csv": ((90, 3), 26, "itn"),
    "eurostat_flags.tsv": ((30, 6), 13, "innnnn"),
    "diagnosis_codes.csv": ((300, 3), 48, "ncn"),
    "multi_select_codes.csv": ((80, 4), 29, "incn"),
    "database_null_marker.tsv": ((80, 4), 55, "incn"),
    "formula_column.xlsx": ((80, 4), 8, "innn"),
}
"""Before the detection of codes: the shape, the number of missing values, and the initial of each kind."""


def impute_with_command(path, output_path, *arguments):
    assert main(["impute", str(path), "-o", str(output_path), *map(str, arguments)]) == 0
    return output_path


@pytest.mark.parametrize("file_name", READING_CASES)
def test_library_reads_the_records(file_name):
    table = imputers.read(FAULTS / file_name, detect=())

    kind_initials = "".join(kind[0] for kind in table.schema.kinds)
    assert (table.shape, table.missing.sum(), kind_initials) == READING_CASES[file_name]


@pytest.mark.parametrize("file_name", READING_CASES)
def test_command_profiles_the_records(file_name, capsys):
    assert main(["profile", str(FAULTS / file_name), "--json"]) == 0

    profile = json.loads(capsys.readouterr().out)
    assert (profile["rows"], len(profile["columns"])) == READING_CASES[file_name][0]


@pytest.mark.parametrize(
    ("file_name", "line_indices"),
    [
        ("indicator_preamble.csv", range(5)),
        ("survey_three_header_rows.csv", range(3)),
        ("logger_toa5.dat", range(4)),
        ("space_aligned.txt", range(3)),
        ("repeated_header.csv", [31]),
        ("subtotal_rows.csv", [11, 22, 33, 44]),
        ("databank_two_dots.csv", range(-5, 0)),
        ("dash_row.csv", [1]),
        ("eurostat_flags.tsv", [4, 6]),
    ],
)
def test_export_has_the_other_rows_as_they_were(file_name, line_indices, tmp_path):
    output_name = "out.tsv" if file_name.endswith(".tsv") else "out.csv"

    output_path = impute_with_command(FAULTS / file_name, tmp_path / output_name, "--method", "random")

    lines, expected_lines = (path.read_bytes().splitlines() for path in (output_path, FAULTS / file_name))
    assert len(lines) == len(expected_lines) or file_name == "indicator_preamble.csv"
    assert [lines[index] for index in line_indices] == [expected_lines[index] for index in line_indices]


def test_subtotals_stay_out_of_the_mean():
    assert imputers.read(FAULTS / "subtotal_rows.csv").frame["sales"].mean() == pytest.approx(118, abs=2)


def test_question_texts_are_column_labels():
    assert imputers.read(FAULTS / "survey_three_header_rows.csv").schema.labels["Q2"] == "How old are you?"


def test_margin_note_is_left_alone(tmp_path):
    output_path = impute_with_command(
        FAULTS / "margin_note.xlsx", tmp_path / "out.xlsx", "--method", "random"
    )

    sheet = load_workbook(output_path.read_bytes())["Umsatz"]
    assert [cell.coordinate for cell in sheet["I"] if cell.value] == ["I5"]


def test_birth_years_are_in_the_past():
    table = imputers.read(FAULTS / "two_digit_birth_years.csv")

    assert CenturyAssumed(1945, 1999, column="birth_date") in table.events
    assert table.frame["birth_date"].dt.year.between(1945, 1999).all()


@pytest.mark.parametrize(
    ("name", "years", "expected"),
    [("hired", (55, 85), [1955, 1985]), ("visit", (5, 24), [2005, 2024]), ("expiry", (55, 60), [2055, 2060])],
)
def test_century_follows_the_column(name, years, expected):
    table = read_content(f"{name},x\n" + "".join(f"25/03/{year:02},1\n" for year in years))

    assert table.frame[name].dt.year.tolist() == expected


def test_only_observed_codes_are_imputed(tmp_path):
    path = FAULTS / "diagnosis_codes.csv"

    codes = pd.read_csv(impute_with_command(path, tmp_path / "out.csv"), dtype=str)["icd9_code"]

    assert set(codes) == set(pd.read_csv(path, dtype=str)["icd9_code"].dropna())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        pytest.param(["１２", "３．５"], [12, 3.5], id="full-width"),
        pytest.param(["4.6 p", "5*", ": c", "7"], [4.6, 5, np.nan, 7], id="flags"),
        pytest.param(["1939-", "12", "2500", "40"], [-1939, 12, 2500, 40], id="trailing-minus"),
        pytest.param(['"1,5"', '"2,5"', '"3,5"', "4"], [1.5, 2.5, 3.5, 4], id="halves"),
        pytest.param(["20240113", "20241399"], [20240113, 20241399], id="invalid-dates"),
    ],
)
def test_cells_are_numbers(cells, expected):
    table = read_content("k,x\n" + "".join(f"a,{cell}\n" for cell in cells), detect=())

    np.testing.assert_array_equal(table.frame["x"], expected)


def test_excel_serials_are_a_question():
    table = read_content("visit_date,price\n45292,45292\n45300,45300\n")

    (question,) = [question for question in table.questions if question.type == "column_kind"]
    assert question.answers[0].cli_option == "--kind visit_date=date"
    assert table.declare("visit_date", kind="date").frame["visit_date"][0] == pd.Timestamp("2024-01-01")


@pytest.mark.parametrize(
    ("content", "name", "description"),
    [
        (b"<!DOCTYPE html>\n<html><body><p>Not found</p></body></html>", "a.csv", "HTML"),
        (create_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "a.docx", "Word"),
        (b"%PDF-1.7\n", "a.pdf", "PDF"),
        (
            b"Dear Ms Lee,\n\nThank you for the letter that you sent in May.\nWe have read it, and we will "
            b"answer as soon as we can.\n\nYours,\nA. Smith\n",
            "a.txt",
            "running text",
        ),
    ],
    ids=["html", "word", "pdf", "letter"],
)
def test_other_file_is_refused_by_name(content, name, description, tmp_path, capsys):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(ReadError, match=description):
        imputers.read(tmp_path / name)
    assert main(["profile", str(tmp_path / name)]) != 0
    assert description in capsys.readouterr().err


def test_decompression_bomb_is_refused_in_bounded_memory():
    content = gzip.compress(b"1,1\n" * 2**22) * 400  # 6.7 GB

    tracemalloc.start()
    with pytest.raises(LimitExceededError, match="GAPLENS_MAX_UNPACKED_MB"):
        imputers.read(content)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak_bytes < 200e6


def test_damaged_part_is_refused_before_imputing():
    content = bytearray(create_xlsx(Data=[["a", "b"], [1, 2], [3, None], [5, 6]]))
    content[content.index(b"xl/theme/theme1.xml") + 200] ^= 0xFF

    with pytest.raises(ReadError, match="corrupt"):
        imputers.read(content)


def test_huge_cell_is_printed_as_an_excerpt(tmp_path, capsys):
    path = tmp_path / "in.csv"
    path.write_text("x,y\n" + "".join(f"{i},{i % 7}\n" for i in range(40)) + "z" * 3_000_000 + ",\n")

    assert main(["profile", str(path)]) == 0
    impute_with_command(path, tmp_path / "out.csv", "--method", "mean")

    assert len("".join(capsys.readouterr())) < 10_000


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.parametrize("suffix", ["ods", "xls"])
def test_merged_labels_and_errors_are_read_as_in_xlsx(suffix, tmp_path):
    workbook = create_workbook(
        Data=[["region", "x"], ["north", 1], [None, "=1/0"], ["south", 3], ["east", 5]]
    )
    workbook.active.merge_cells("A2:A3")
    (tmp_path / "in.xlsx").write_bytes(serialize_workbook(workbook))
    profile_option = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile_option, "--headless", "--convert-to", suffix, "in.xlsx"], cwd=tmp_path, check=True
    )

    table = imputers.read(tmp_path / f"in.{suffix}", detect=())

    assert table.frame["region"].tolist()[:2] == ["north", "north"]
    assert table.parse_metadata.unparsed_cells == {1: {"#DIV/0!": 1}}


@pytest.mark.parametrize("file_name", ["uncached_formulas.xlsx", "formula_column.xlsx"])
def test_formulas_are_neither_missing_nor_overwritten(file_name, tmp_path):
    output_path = impute_with_command(FAULTS / file_name, tmp_path / "out.xlsx")

    before, after = (
        load_workbook(path.read_bytes()).worksheets[0] for path in (FAULTS / file_name, output_path)
    )
    formula_cells = [cell for row in before.iter_rows() for cell in row if cell.data_type == "f"]
    assert formula_cells
    assert all(after[cell.coordinate].value == cell.value for cell in formula_cells)
    missing = imputers.read(FAULTS / file_name).missing
    assert not any(missing[cell.row - 2, cell.column - 1] for cell in formula_cells)


@pytest.mark.parametrize(
    ("suffix", "display_format", "number", "expected"),
    [
        (".dta", "%tdDD/NN/CCYY", 23_376, "2024-01-01"),
        (".dta", "%tm", 769, "2024-02-01"),
        (".dta", "%tq", -1, "1959-10-01"),
        (".dta", "%tw", 53, "1961-01-08"),
        (".dta", "%tc", 90_000_000, "1960-01-02 01:00"),
        (".sav", "MOYR8", 13_923_446_400, "2024-01-01"),
        (".dta", "%tcHH:MM:SS", 131_400_000, None),
        (".sav", "TIME8", 131_400, None),
    ],
)
def test_dates_are_decoded_and_durations_are_not(suffix, display_format, number, expected, tmp_path):
    path, writer = tmp_path / f"in{suffix}", getattr(pyreadstat, f"write_{suffix[1:]}")
    writer(pd.DataFrame({"x": [number, np.nan]}), path, variable_format={"x": display_format})

    table = imputers.read(path)

    assert table.frame["x"][0] == (pd.Timestamp(expected) if expected else number)
    assert table.missing.sum() == 1
    if expected:
        assert get_date_encoding(suffix, display_format).encode(table.values[:1, 0]) == [number]


def test_user_missing_date_is_missing(tmp_path):
    frame = pd.DataFrame({"x": [13_923_446_400.0, 10_010_390_400.0]})
    pyreadstat.write_sav(
        frame, tmp_path / "in.sav", variable_format={"x": "DATE11"}, missing_ranges={"x": [10_010_390_400]}
    )

    assert imputers.read(tmp_path / "in.sav").missing.ravel().tolist() == [False, True]


def test_value_labels_of_an_unknown_variable_are_refused():
    content = (EDGE_CASES / "questionnaire.sav").read_bytes()
    content = content.replace(b"used" + struct.pack("<3i", 4, 1, 2), b"used" + struct.pack("<3i", 4, 1, 114))

    with pytest.raises(ReadError, match="corrupt"):
        imputers.read(content)


@pytest.mark.parametrize(
    ("name", "offset", "replacement"),
    [
        pytest.param("questionnaire.sav", 180, b"\x7f", id="width"),
        pytest.param("questionnaire.sav", 306, b"\x01", id="format"),
        pytest.param("questionnaire.sav", 360, b"\xff" * 4, id="name"),
        pytest.param("orders.xls", 5256, b"\xff\xff\xff\x7f", id="cell address"),
    ],
)
def test_damage_that_crashes_a_native_reader_is_refused(name, offset, replacement, tmp_path, capsys):
    content = bytearray((EDGE_CASES / name).read_bytes())
    content[offset : offset + len(replacement)] = replacement
    (tmp_path / name).write_bytes(content)

    assert main(["profile", str(tmp_path / name)]) == 1

    assert "corrupt" in capsys.readouterr().err


def test_spss_case_weight_is_the_weight():
    table = imputers.read(FAULTS / "weighted_cases.sav")

    assert table.schema.names[table.structure.weight_column] == table.source.weight_name


def test_parquet_index_does_not_predict(tmp_path):
    pd.DataFrame({"x": [1.5, None, 2.5]}, index=[7, 3, 9]).to_parquet(tmp_path / "in.parquet")

    assert imputers.read(tmp_path / "in.parquet").schema.is_predictor.tolist() == [True, False]
