import gzip
import io
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import imputers
from imputers.errors import InvalidParameterError
from imputers.events.writing import NonRecordCellsOmitted
from imputers.io.export_plan import WriteError
from imputers.io.writing import write_to_bytes
from imputers.samples import SAMPLES
from tests.paths import EDGE_CASES, FAULTS

each_suffix = pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".sav", ".dta"])
PANDAS_READERS = {
    ".csv": pd.read_csv,
    ".tsv": partial(pd.read_csv, sep="\t"),
    ".xlsx": partial(pd.read_excel, engine="calamine"),
    ".parquet": pd.read_parquet,
    ".sav": lambda stream: pyreadstat.read_sav(stream)[0],
    ".dta": pd.read_stata,
}
each_input = pytest.mark.parametrize(
    "input_name",
    [
        "long_ids.csv",
        "leading_zeros.csv",
        "timestamps.csv",
        "odd_headers.csv",
        "questionnaire.sav",
        "questionnaire.dta",
    ],
)


@each_suffix
@each_input
def test_completed_values_round_trip(input_name, suffix, tmp_path):
    result = imputers.impute(imputers.read(EDGE_CASES / input_name), method="random")

    imputers.write(result, tmp_path / f"output{suffix}")

    output = imputers.read(tmp_path / f"output{suffix}")
    for column in range(output.shape[1]):
        actual, expected = output.values[:, column], result.get_completed_column(column)
        if column in result.schema.levels:
            assert output.format_values(column, actual) == result.table.format_values(column, expected)
        else:
            np.testing.assert_array_equal(actual, expected)


@each_suffix
@each_input
def test_multiple_imputations_are_stacked_under_original(input_name, suffix, tmp_path):
    result = imputers.impute(imputers.read(EDGE_CASES / input_name), method="random", m=2)

    imputers.write(result, tmp_path / f"long{suffix}")

    assert imputers.read(tmp_path / f"long{suffix}").shape[0] == 3 * result.table.shape[0]


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "output.xlsx"
    path.write_text("previous")
    oversized_cell = "x" * 40_000

    with pytest.raises(WriteError):
        imputers.write(pd.DataFrame({"a": [oversized_cell]}), path)

    assert path.read_text() == "previous"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("file_name", "layout"), [("output.doc", None), ("output.csv", "sas")])
def test_unknown_suffix_or_layout_is_rejected(file_name, layout, tmp_path):
    with pytest.raises(InvalidParameterError):
        imputers.write(pd.DataFrame({"a": [1]}), tmp_path / file_name, layout=layout)


def test_gz_suffix_compresses_output(tmp_path):
    imputers.write(pd.DataFrame({"a": [1.5, None], "b": "x"}), tmp_path / "output.csv.gz")

    assert gzip.decompress((tmp_path / "output.csv.gz").read_bytes()) == b"a,b\n1.5,x\n,x\n"


def read_with_pandas(content, suffix):
    return PANDAS_READERS[suffix](io.BytesIO(content))


@each_suffix
@settings(max_examples=12)
@given(
    rows=st.lists(
        st.tuples(
            st.none() | st.floats(-1e18, 1e18, allow_subnormal=False),
            st.none() | st.integers(-(2**40), 2**40),
            st.text('ab ,"<&_x0é語\n\t', max_size=8).map("t{}t".format),
            st.none() | st.dates(date(1901, 1, 1), date(2200, 1, 1)),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_random_table_round_trips(suffix, rows):
    dtypes = {"amount": float, "count": float, "text": str, "day": "datetime64[us]"}
    frame = pd.DataFrame([(0.5, 1, "first", date(2000, 1, 1)), *rows], columns=list(dtypes)).astype(dtypes)

    content = write_to_bytes(frame, suffix)

    pd.testing.assert_frame_equal(read_with_pandas(content, suffix).astype(dtypes), frame, rtol=1e-12)
    table = imputers.read(content, name=f"table{suffix}", header_row=1, empty_rows="keep", detect=())
    pd.testing.assert_frame_equal(table.frame.astype(dtypes), frame, check_exact=True)


@pytest.fixture(scope="module")
def result_with_added_rows():
    frame = pd.read_csv(SAMPLES["chickweight"].path).assign(note=lambda rows: "n" + rows.index.astype(str))
    return {
        suffix: imputers.impute(
            imputers.read(write_to_bytes(frame, suffix), name=f"t{suffix}"), "random", m=2
        )
        for suffix in PANDAS_READERS
    }


@each_suffix
def test_added_rows_have_no_cell_of_their_template(suffix, result_with_added_rows):
    result = result_with_added_rows[suffix]

    output = read_with_pandas(write_to_bytes(result, suffix, layout="mice"), suffix)

    expected, columns = result.long(), ["weight", "Time", "Chick", "Diet"]
    assert result.added_rows.sum() == 22
    np.testing.assert_array_equal(output[columns].astype(float), expected[columns].astype(float))
    assert (output["note"].fillna("") == "").tolist() == np.tile(result.added_rows, 3).tolist()


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".sav", ".dta"])
@pytest.mark.parametrize("second_offset", ["+02:00", "+01:00"])
def test_time_with_an_offset_keeps_its_local_time(suffix, second_offset):
    table = imputers.read(f"at,x\n2024-03-01T00:30+02:00,1\n2024-11-01T00:30{second_offset},2\n".encode())

    output = read_with_pandas(write_to_bytes(table, suffix), suffix)

    assert [str(time)[:16] for time in output["at"]] == ["2024-03-01 00:30", "2024-11-01 00:30"]


@each_suffix
def test_named_index_is_written(suffix):
    frame = pd.DataFrame({"x": [1.0, None, 3.0]}, index=pd.Index(["a", "b", "c"], name="patient"))

    output = read_with_pandas(write_to_bytes(imputers.impute(frame, "mean"), suffix), suffix)

    assert output.to_dict("list") == {"patient": ["a", "b", "c"], "x": [1, 2, 3]}


@each_suffix
def test_omitted_subtotals_are_reported(suffix, tmp_path):
    events = imputers.write(imputers.read(FAULTS / "subtotal_rows.csv"), tmp_path / f"output{suffix}")

    assert (NonRecordCellsOmitted() in events) == (suffix not in (".csv", ".tsv"))


def test_file_that_was_read_is_not_overwritten(tmp_path):
    path = tmp_path / "input.csv"
    path.write_text("x,k\n1,a\n,b\n")

    with pytest.raises(InvalidParameterError):
        imputers.write(imputers.impute(imputers.read(path), "mean"), path)

    assert path.read_text() == "x,k\n1,a\n,b\n"
