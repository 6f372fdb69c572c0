"""DataFrames as input and output."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import imputers
from imputers.errors import ReadError
from imputers.io.writing import write_to_bytes

TIMESTAMP = pd.Timestamp("2024-03-01 08:00")
DTYPE_CASES = [
    *((1.5, dtype, "number") for dtype in ("float64", "float32", "Float64", "double[pyarrow]", object)),
    *((3, dtype, "number") for dtype in ("Int8", "UInt64", "int64[pyarrow]")),
    *(("a", dtype, "category") for dtype in ("str", "string", "string[pyarrow]", "category", object)),
    *((True, dtype, "category") for dtype in ("boolean", "bool[pyarrow]", object)),
    (2, "category", "category"),
    ("low", pd.CategoricalDtype(["low", "high"], ordered=True), "ordered"),
    (Decimal("1.5"), object, "number"),
    (TIMESTAMP, "datetime64[ns]", "date"),
    (TIMESTAMP, "datetime64[s]", "date"),
    (TIMESTAMP, "timestamp[us][pyarrow]", "date"),
    (TIMESTAMP.tz_localize("Asia/Tokyo"), "datetime64[us, Asia/Tokyo]", "date"),
    (date(2024, 3, 1), object, "date"),
    (date(2024, 3, 1), pd.ArrowDtype(pa.date32()), "date"),
]


@pytest.mark.parametrize(("value", "dtype", "kind"), DTYPE_CASES, ids=str)
def test_imputed_column_keeps_its_dtype(value, dtype, kind):
    frame = pd.DataFrame({"c": pd.Series([value, None, value], dtype=dtype), "k": [1, 2, 3]})
    original = frame.copy()
    table = imputers.as_table(frame).declare("c", role="fill")
    assert table.schema.get_kind(0) == kind
    pd.testing.assert_frame_equal(table.frame, original)
    result = imputers.impute(table, method="random")
    pd.testing.assert_series_equal(result.completed()["c"], pd.Series([value] * 3, dtype=dtype, name="c"))
    pd.testing.assert_frame_equal(frame, original)
    for suffix in (".csv", ".xlsx", ".parquet", ".sav", ".dta"):
        assert not imputers.read(write_to_bytes(result, suffix)).missing.any()


@pytest.mark.parametrize(
    "cells",
    [
        pd.array([2**62 + 1, None, 2**62 + 2], "Int64"),
        pd.to_timedelta([1, None, 2], "D"),
        [["a"], None, ["b", "c"]],
    ],
)
def test_unsupported_dtypes_are_passed_through(cells):
    frame = pd.DataFrame({"c": cells, "x": [1, None, 3]})
    assert len(imputers.as_table(frame).source.digest) == 64
    pd.testing.assert_frame_equal(imputers.impute(frame, method="mean").completed(), frame.fillna({"x": 2}))


@pytest.mark.parametrize("columns", [["a", "a"], [0, 1.5], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])])
@pytest.mark.parametrize("index", [[5, 5, 1], pd.MultiIndex.from_arrays([list("abc"), [1, 1, 2]])])
def test_index_and_column_labels_are_preserved(columns, index):
    frame = pd.DataFrame({0: [1, None, 3], 1: ["u", "u", None]}).set_axis(columns, axis=1).set_axis(index)
    expected = frame.copy()
    expected.iloc[1, 0], expected.iloc[2, 1] = 2, "u"
    pd.testing.assert_frame_equal(imputers.impute(frame, method="mean").completed(), expected)


def test_dtype_widens_only_when_imputed_values_require_it():
    table = imputers.as_table(pd.DataFrame({"x": [1, 99, 2], "m": ["a", 1, 1]})).declare(
        "x", missing=["99.0"]
    )
    assert table.frame["x"].isna().tolist() == [False, True, False]
    assert imputers.impute(table, method="mean").completed()["x"].tolist() == [1, 1.5, 2]
    assert imputers.impute(table, method="random").completed()["x"].dtype == np.int64


def test_table_is_isolated_from_later_frame_edits():
    frame = pd.DataFrame({"a": [1.0, None], "b": [2.0, 3.0]})
    table = imputers.as_table(frame)
    frame.iloc[0, 0] = 7
    returned_frame = table.frame
    returned_frame.iloc[0, 1] = 8
    assert table.values[0].tolist() == [1, 2]


def test_infinite_values_are_rejected():
    with pytest.raises(ReadError, match="'a'"):
        imputers.as_table(pd.DataFrame({"a": [1, np.inf]}))


def test_float_columns_are_not_copied_on_input_or_output():
    frame = pd.DataFrame(np.array([[1, 2], [np.nan, 3]], order="F"), copy=False)
    assert np.shares_memory(imputers.as_table(frame).values, frame.to_numpy())
    table = imputers.as_table(frame.assign(k=["a", "b"], z=[0.5, 1.5]))
    values = table.values.copy(order="F")
    assert np.shares_memory(table.source.build_frame(values, table.schema, None)["z"].to_numpy(), values)
