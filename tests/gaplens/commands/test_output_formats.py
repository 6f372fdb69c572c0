"""What `gaplens impute` writes in each format, as another library reads it."""

import gzip
import json
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from gaplens.cli import main
from tests.fixtures.files import create_xlsx, parse_csv
from tests.paths import EDGE_CASES, FAULTS

pytestmark = pytest.mark.usefixtures("working_directory")


def impute_file(input_path, output_name, *options, content=None):
    """Impute with the mean, after writing any `content` to `input_path`. Return the output's path."""
    if content is not None:
        Path(input_path).write_bytes(content.encode() if isinstance(content, str) else content)
    assert main(["impute", str(input_path), "-o", output_name, "--method", "mean", *options]) == 0
    return Path(output_name)


def test_stata_file_has_format_118_and_keeps_its_names_and_types():
    columns = {
        "größe": np.float32([1.5, np.nan, 2.5]),
        "_merge": np.int8([1, 2, 3]),
        "年齢": np.int16([9, 4, 5]),
    }
    pd.DataFrame(columns).to_stata("in.dta", version=118, write_index=False)

    path = impute_file("in.dta", "out.dta")

    assert path.read_bytes().startswith(b"<stata_dta><header><release>118")
    pd.testing.assert_frame_equal(pd.read_stata(path), pd.DataFrame(columns).fillna(2))


def test_forced_change_of_a_name_is_printed(capsys):
    long_name = "How satisfied were you with " + "the service and " * 5

    path = impute_file("in.csv", "out.dta", content=f"{long_name},x\n1,1\n,2\n3,3\n")

    assert f"Written as '{pd.read_stata(path).columns[0]}'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("suffix", "display_format", "number"),
    [
        ("sav", "TIME8", 131_400),
        ("dta", "%tcHH:MM:SS", 131_400_000),
        ("dta", "%tdDD/NN/CCYY", 23_376),
        ("dta", "%tm", 769),
        ("sav", "MOYR8", 13_923_446_400),
    ],
)
def test_dates_and_durations_keep_their_numbers_and_formats(suffix, display_format, number):
    frame = pd.DataFrame({"when": [number] * 3, "x": [1, None, 3]}, dtype=float)
    getattr(pyreadstat, f"write_{suffix}")(frame, f"in.{suffix}", variable_format={"when": display_format})

    path = impute_file(f"in.{suffix}", f"out.{suffix}")

    output, metadata = getattr(pyreadstat, f"read_{suffix}")(path, disable_datetime_conversion=True)
    assert output.to_numpy().tolist() == frame.fillna(2).to_numpy().tolist()
    assert metadata.original_variable_types["when"] == display_format


def test_not_applicable_codes_are_not_imputed(capsys):
    frame = pd.DataFrame({"wage": [10.0, 20.0, -1.0, None], "hours": [30.0, "a", 40.0, None]})
    pyreadstat.write_dta(
        frame,
        "in.dta",
        variable_value_labels={"wage": {-1: "Not applicable"}},
        missing_user_values={"hours": ["a"]},
    )

    rows = parse_csv(impute_file("in.dta", "out.csv").read_bytes())

    assert rows[1:] == [["10", "30"], ["20", ""], ["", "40"], ["15", "35"]]
    assert "'.a' in 'hours'" in capsys.readouterr().err


def test_workbook_has_xml_escapes_and_early_dates_as_text():
    content = "note,day,x\nfile_x0041_b,1850-03-01,1\nb,2024-03-01,\n"

    path = impute_file("in.csv", "out.xlsx", content=content)

    assert pd.read_excel(path, engine="calamine").iloc[0, :2].tolist() == ["file_x0041_b", "1850-03-01"]


@pytest.mark.parametrize(
    ("suffix", "read_frame"),
    [
        ("xlsx", partial(pd.read_excel, engine="openpyxl")),
        ("parquet", pd.read_parquet),
        ("sav", pd.read_spss),
        ("dta", pd.read_stata),
    ],
)
def test_time_with_an_offset_stays_on_its_day(suffix, read_frame):
    content = "at,x\n2024-03-01T00:30+02:00,1\n2024-03-02T00:30+02:00,\n"

    output = read_frame(impute_file("in.csv", f"out.{suffix}", content=content))

    assert str(output["at"][0])[:16] == "2024-03-01 00:30"


def test_list_column_has_every_value_in_csv():
    embedding = [index / 7 for index in range(1536)]
    pq.write_table(pa.table({"embedding": [embedding, None], "x": [1, None]}), "in.parquet")

    rows = parse_csv(impute_file("in.parquet", "out.csv").read_bytes())

    assert json.loads(rows[1][0]) == embedding


def test_parquet_keeps_its_metadata_index_and_decimals():
    amounts = pd.array([Decimal("1.00"), Decimal(0), Decimal(0), None], pd.ArrowDtype(pa.decimal128(10, 2)))
    table = pa.Table.from_pandas(pd.DataFrame({"amount": amounts}, index=[7, 9, 8, 1]))
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | {b"origin": b"lab"}), "in.parquet")

    output = pq.read_table(impute_file("in.parquet", "out.parquet", "--flags"))

    assert output.schema.metadata[b"origin"] == b"lab"
    assert output["amount"].type == pa.decimal128(10, 2)
    assert output.to_pandas()["amount"][1] == Decimal("0.33")


def test_long_form_has_commas_and_plain_numbers():
    content = "pay;share;x\n$1,610.00;1%;5\n;;6\n$2,000.00;3%;8\n"

    output = pd.read_csv(impute_file("in.csv", "out.csv", "--m", "2", content=content))

    assert output.iloc[3:5].to_numpy().tolist() == [[1, 1, 1610, 1, 5], [1, 2, 1805, 2, 6]]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("in.tsv.gz", gzip.compress(b"x\tk\n1\ta\n\tb\n3\ta\n"), "x,k\n1,a\n2,b\n3,a\n"),
        ("in.csv", "k;pay\na;1,00 €\na;0,00 €\na;0,00 €\na;\n", "a;0,33 €\n"),
        ("in.xlsx", create_xlsx(Data=[["x", "k"], [1, "a"], [None, "a"], [3, "@SUM(1)"]]), "3,'@SUM(1)\n"),
    ],
    ids=["commas", "money", "formula text"],
)
def test_csv_cells_follow_the_output_format(name, content, expected):
    assert impute_file(name, "out.csv", content=content).read_text("utf-8").endswith(expected)


def test_declared_code_that_stays_missing_is_empty():
    options = ("--missing", "x=-1", "--role", "x=predict")

    path = impute_file("in.csv", "out.csv", *options, content="x,k\n1,a\n-1,b\n3,a\n")

    assert path.read_text() == "x,k\n1,a\n,b\n3,a\n"


@pytest.mark.parametrize(
    "input_path", [FAULTS / "cover_sheet.xlsx", EDGE_CASES / "orders.xls"], ids=["xlsx", "xls"]
)
def test_long_form_keeps_the_other_sheets(input_path):
    workbook = openpyxl.load_workbook(impute_file(input_path, "out.xlsx", "--m", "2"), read_only=True)

    assert workbook.sheetnames[1:-1] == pd.ExcelFile(input_path, engine="calamine").sheet_names


@pytest.mark.parametrize("name", ["sales_with_codes.xlsx", "sales_with_words.xlsx"])
def test_later_file_has_its_own_codes_imputed(name):
    path = impute_file(FAULTS / name, "out.parquet", "--fit-on", str(FAULTS / "sales_january.xlsx"))

    assert (pd.read_parquet(path)["Menge"] > 0).all()


def test_later_file_may_lack_the_target_column():
    Path("train.csv").write_text("a,b,c,target\n1,2,5,0\n3,4,6,1\n5,9,7,1\n")

    path = impute_file("in.csv", "out.csv", "--fit-on", "train.csv", content="a,b,c\n,1,2\n7,8,9\n")

    assert path.read_text() == "a,b,c\n3,1,2\n7,8,9\n"
