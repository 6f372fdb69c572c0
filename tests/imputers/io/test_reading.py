import gzip
import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import imputers
from imputers import limits
from imputers.errors import InvalidParameterError, LimitExceededError, ReadError
from imputers.io.writing import write_to_bytes
from tests.fixtures.files import CLEAN_CSV, create_xlsx, create_zip, read_content
from tests.paths import EDGE_CASES, SHARED

EQUIVALENT_FILES = {
    "utf-16": CLEAN_CSV.encode("utf-16"),
    "byte-order-mark": CLEAN_CSV.encode("utf-8-sig"),
    "cp1252": CLEAN_CSV.encode("cp1252"),
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "trailing-separator": CLEAN_CSV.replace("\n", ",\n"),
    "blank-lines": CLEAN_CSV.replace("\n", "\n\n"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "padded-cells": CLEAN_CSV.replace(",", ", "),
    "decimal-comma": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "currency": CLEAN_CSV.replace("1234.5", '"$1,234.50"').replace("-2.25", "($2.25)"),
    "day-first": CLEAN_CSV.replace("2024-03-01", "01/03/2024").replace("2024-03-14", "14/03/2024"),
    "mixed-dates": CLEAN_CSV.replace("2024-03-01", '"March 1, 2024"').replace("2024-03-14", "14-Mar-24"),
    "titles-and-empty-rows": "Sales report\nExported 2024\n\n" + CLEAN_CSV + ",,\n,,\n",
    "padded-title": "Sales report,,\n" + CLEAN_CSV,
    "totals": CLEAN_CSV + "Total,1232.25,\n",
    "german-totals": CLEAN_CSV.replace(",", ";").replace("1234.5", "1.234,50 €").replace(".25", ",25 €")
    + "Summe;1.232,25 €;\n",
    "units": CLEAN_CSV.replace("day\n", "day\n,kg,\n"),
    "decomposed-unicode": CLEAN_CSV.replace("Zoë,-", "Zoe\u0308,-"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "zip": create_zip({"table": CLEAN_CSV, "README": "About"}),
    "workbook": create_xlsx(
        Cover=[["About"]],
        Data=[
            ["Title"],
            [],
            ["name", "x", "day"],
            ["Zoë", 1234.5, datetime(2024, 3, 1)],
            ["Bob", "NA", datetime(2024, 3, 14)],
            ["Zoë", -2.25],
        ],
    ),
}


def create_ods(rows):
    cell_template = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(map(cell_template.format, row))}</table:table-row>" for row in rows
    )
    return create_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<office:document-content><table:table table:name="S">{body}</table:table>'
            "</office:document-content>",
        }
    )


def create_valid_file(suffix, directory):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(200).round(3), "k": "a, b"})
    match suffix:
        case ".sav" | ".dta" | ".xpt" | ".sas7bdat":
            return (EDGE_CASES / f"questionnaire{suffix}").read_bytes()
        case ".ods":
            return create_ods([["k", "x"], *[["a", "1,5"]] * 20])
        case ".zsav":
            pyreadstat.write_sav(frame, directory / "table.zsav", compress=True)
            return (directory / "table.zsav").read_bytes()
        case ".json" | ".jsonl":
            return frame.to_json(orient="records", lines=suffix == ".jsonl").encode()
        case ".zip":
            return create_zip({"table": write_to_bytes(frame, ".csv")})
        case ".gz":
            return gzip.compress(write_to_bytes(frame, ".csv"))
        case _:
            return write_to_bytes(frame, suffix)


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_variant_reads_like_clean_csv(variant):
    pd.testing.assert_frame_equal(
        read_content(EQUIVALENT_FILES[variant]).frame, read_content(CLEAN_CSV).frame
    )


@pytest.mark.parametrize(
    "suffix",
    [
        ".xlsx",
        ".parquet",
        ".sav",
        ".zsav",
        ".dta",
        ".xpt",
        ".sas7bdat",
        ".ods",
        ".json",
        ".jsonl",
        ".zip",
        ".gz",
    ],
)
def test_truncated_file_is_rejected(suffix, tmp_path):
    content = create_valid_file(suffix, tmp_path)
    assert read_content(content, name=f"table{suffix}").shape[0] > 10

    for fraction in (0.1, 0.3, 0.5, 0.7, 0.9):
        with pytest.raises(ReadError, match="truncated"):
            read_content(content[: int(len(content) * fraction) + 3], name=f"table{suffix}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(gzip.compress(CLEAN_CSV.encode())[:-9], "truncated", id="truncated-gzip"),
        pytest.param(create_zip({"a": CLEAN_CSV, "b": CLEAN_CSV}), "several files", id="two-tables"),
    ],
)
def test_invalid_archive_is_rejected(content, cause):
    with pytest.raises(ReadError, match=cause):
        read_content(content, name="table.csv")


def test_unsupported_input_type_is_rejected():
    with pytest.raises(InvalidParameterError):
        imputers.read(42)


def test_limits_apply_to_archives_and_cell_counts(monkeypatch):
    monkeypatch.setattr(limits, "enforced", True)
    monkeypatch.setenv(limits.UNPACKED.variable, "1")
    monkeypatch.setenv(limits.CELLS.variable, "8")
    large_csv = "a,b\n" * 10**6

    for content in (
        gzip.compress(large_csv.encode()),
        create_zip({"table": large_csv}),
        CLEAN_CSV,
        (EDGE_CASES / "questionnaire.sav").read_bytes(),
    ):
        with pytest.raises(LimitExceededError):
            read_content(content)


def test_csv_round_trip_does_not_import_other_formats():
    script = (
        "import sys, imputers\n"
        "from imputers.io.writing import write_to_bytes\n"
        "write_to_bytes(imputers.read(b'a,b\\n1,2\\n'), '.csv')\n"
        "print(*sys.modules)"
    )

    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    modules = set(process.stdout.split())
    assert "imputers.io.writers.csv" in modules
    assert modules.isdisjoint({"openpyxl", "python_calamine", "pyreadstat", "pyarrow.parquet"})


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_public_tables_have_their_documented_kinds():
    for name, columns in json.loads((SHARED / "data" / "schema.json").read_text()).items():
        path = SHARED / "data" / f"{name}.csv"
        expected_missing_count = pd.read_csv(path, keep_default_na=False, na_values="").isna().sum().sum()

        table = imputers.read(path, detect=())

        assert table.events == ()
        assert table.missing.sum() == expected_missing_count
        for column_name, properties in columns.items():
            if properties["type"] in ("integer", "numeric"):
                assert table.schema.get_kind(table.schema.get_index(column_name)) == "number"


def test_record_that_starts_like_the_header_is_kept(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("type,count\ntype,1\n,2\nother,\n")

    assert imputers.read(path).frame["count"].tolist()[:2] == [1, 2]
