"""Polars, Arrow, sparse and nullable input."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import imputers


@pytest.fixture
def polars_frame():
    pl = pytest.importorskip("polars")
    return pl.DataFrame(
        {
            "code": ["10", "20", None, "10"],
            "count": pl.Series([1, None, 3, 3], dtype=pl.Int16),
            "size": pl.Series(["small", "large", None, "small"], dtype=pl.Enum(["small", "large"])),
            "amount": [1.5, float("nan"), None, 1.5],
        }
    )


def test_imputer_returns_polars_with_its_dtypes(polars_frame):
    imputed = imputers.Imputer("mode").fit_transform(polars_frame)
    assert imputed.schema == polars_frame.schema
    assert imputed.rows()[1:3] == [("20", 3, "large", 1.5), ("10", 3, "small", 1.5)]


def test_imputer_returns_arrow_and_keeps_large_integers():
    table = pa.table({"key": [2**60 + 1, None, 2**60 + 3], "x": [1.0, None, 3.0]})
    imputed = imputers.Imputer("mean").fit_transform(table)
    assert imputed.equals(table.set_column(1, "x", pa.array([1.0, 2.0, 3.0])))


@pytest.mark.parametrize(
    "array",
    [
        pd.arrays.SparseArray([1, np.nan, 3]),
        pd.arrays.ArrowExtensionArray(pa.array([1, float("nan"), 3])),
        pd.arrays.FloatingArray(np.array([1, np.nan, 3]), np.zeros(3, bool)),
    ],
    ids=["sparse", "arrow", "Float64"],
)
def test_nan_in_an_extension_array_is_imputed(array):
    assert imputers.impute(pd.DataFrame({"x": array}), "mean").completed()["x"].tolist() == [1, 2, 3]
