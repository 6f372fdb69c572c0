import io
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import imputers
from imputers.events.writing import LabelTruncated, StorageTypeWidened, VariableRenamed
from imputers.io.writing import write_to_bytes


def create_dta(frame, **options):
    stream = io.BytesIO()
    frame.to_stata(stream, version=118, write_index=False, **options)
    return stream.getvalue()


@pytest.mark.parametrize(("variable_limit", "expected"), [(2, b"118"), (1, b"119")])
def test_format_is_118_unless_the_table_needs_119(variable_limit, expected, monkeypatch):
    monkeypatch.setattr("imputers.io.writers.stata._MAX_FORMAT_118_VARIABLES", variable_limit)
    frame = pd.DataFrame({"x": [1.5, np.nan, 2], "note": ["é" * 3000, "", "short"]})

    content = write_to_bytes(frame, ".dta")

    assert content.startswith(b"<stata_dta><header><release>" + expected)
    pd.testing.assert_frame_equal(pd.read_stata(io.BytesIO(content)), frame)
    assert imputers.read(content).frame["note"][2] == "short"


def test_legal_names_and_storage_types_stay():
    frame = pd.DataFrame(
        {
            "größe": np.array([1.5, np.nan, 2.5], "float32"),
            "_merge": np.array([1, 2, 3], "int8"),
            "年齢": np.array([300, 40, 50], "int16"),
            "day": pd.to_datetime([date(2024, 3, 1)] * 3),
        }
    )
    content = create_dta(frame, convert_dates={"day": "tm"})

    output = write_to_bytes(imputers.impute(imputers.read(content), "mean"), ".dta")

    expected = pd.read_stata(io.BytesIO(content), convert_dates=False).fillna(2)
    pd.testing.assert_frame_equal(pd.read_stata(io.BytesIO(output), convert_dates=False), expected)


def test_forced_changes_are_reported_by_column(tmp_path):
    long_name = "How satisfied were you with " + "the service and " * 5

    events = imputers.write(pd.DataFrame({"a b": [1.0], "a_b": [2.0], long_name: [3.0]}), tmp_path / "o.dta")

    assert [(type(event), event.column) for event in events] == [
        (VariableRenamed, "a b"),
        (VariableRenamed, long_name),
        (LabelTruncated, long_name),
    ]
    assert pd.read_stata(tmp_path / "o.dta")["a_b"].tolist() == [2]


def test_integer_type_widens_for_a_fraction(tmp_path):
    content = create_dta(pd.DataFrame({"n": pd.array([1, None, 4], "Int8")}))

    events = imputers.write(imputers.impute(imputers.read(content), "mean"), tmp_path / "o.dta")

    assert events == (StorageTypeWidened("byte", "double", column="n"),)
    assert pd.read_stata(tmp_path / "o.dta")["n"].tolist() == [1, 2.5, 4]


def test_extended_missing_values_that_stay_are_written(tmp_path):
    frame = pd.DataFrame({"x": [1.5, "b", 2.5]})
    pyreadstat.write_dta(frame, tmp_path / "in.dta", missing_user_values={"x": ["b"]})

    content = write_to_bytes(imputers.read(tmp_path / "in.dta"), ".dta")

    assert pd.read_stata(io.BytesIO(content), convert_missing=True)["x"][1].string == ".b"
