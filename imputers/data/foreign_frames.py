"""Converts Polars and Arrow tables to pandas and back, through narwhals."""

from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy import pyarrow as pa


def is_foreign_frame(data: object) -> bool:
    """Return whether `data` is a table of a library, other than pandas, that narwhals supports."""
    if isinstance(data, pd.DataFrame | np.ndarray | list):
        return False
    return isinstance(nw.from_native(data, pass_through=True), nw.DataFrame | nw.LazyFrame)


def convert_to_pandas(data: Any) -> pd.DataFrame:
    """Integer columns with nulls become nullable integers, since float64 cannot hold every identifier."""
    table = _collect_frame(data).to_arrow()
    frame: pd.DataFrame = table.to_pandas()
    for column, array in enumerate(table.columns):
        if pa.types.is_integer(array.type) and array.null_count:
            dtype = pd.UInt64Dtype() if pa.types.is_unsigned_integer(array.type) else pd.Int64Dtype()
            frame.isetitem(column, array.to_pandas(types_mapper={array.type: dtype}.get))
    return frame


def convert_from_pandas(frame: pd.DataFrame, like: Any) -> Any:
    """Return `frame` as a table of the library of `like`, with its dtypes where they hold the values."""
    template = nw.from_native(like)
    converted = nw.from_arrow(
        pa.Table.from_pandas(frame, preserve_index=False), backend=template.implementation
    )
    dtypes = converted.schema
    converted = converted.with_columns(
        nw.col(name).cast(dtype)
        for name, dtype in template.collect_schema().items()
        if name in dtypes and dtypes[name] != dtype and _can_hold_values(dtype, frame[name])
    )
    return (converted.lazy() if isinstance(template, nw.LazyFrame) else converted).to_native()


def normalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a shallow copy with sparse columns dense, and with NaN as NA in nullable float columns."""
    frame = frame.copy(deep=False)  # pandas copies on write, so later edits of the input do not affect it
    for column, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, pd.SparseDtype):
            frame.isetitem(column, frame.iloc[:, column].sparse.to_dense())
        elif not isinstance(dtype, np.dtype) and dtype.kind == "f":
            series = frame.iloc[:, column]
            frame.isetitem(column, series.mask(np.isnan(series.to_numpy(float, na_value=np.nan))))
    return frame


def _collect_frame(data: Any) -> nw.DataFrame[Any]:
    frame = nw.from_native(data)
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _can_hold_values(dtype: nw.dtypes.DType, series: pd.Series) -> bool:
    if isinstance(dtype, nw.Enum):
        return bool(series.dropna().isin(dtype.categories).all())
    if dtype.is_integer() and series.dtype.kind in "iu":
        return bool(series.dropna().between(*_get_integer_range(dtype)).all())
    return False


def _get_integer_range(dtype: nw.dtypes.DType) -> tuple[int, int]:
    limits = np.iinfo(str(dtype).lower().replace("128", "64"))
    return limits.min, limits.max
