"""Writes Parquet. The columns of a Parquet input keep their Arrow types."""

import json
from decimal import Decimal
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from imputers.data.kind_inference import MAX_EXACT_INTEGER
from imputers.data.table import Table
from imputers.io.export_plan import ExportPlan, format_as_text
from imputers.io.parsing.numbers import NumberFormat
from imputers.io.readers.parquet import ParquetSource
from imputers.result import Imputation

_MAX_DECIMAL128_DIGITS = 38


def write_parquet(stream: IO[bytes], plan: ExportPlan) -> None:
    result, source = plan.result, plan.result.table.source
    input_table = source.load_arrow_table() if isinstance(source, ParquetSource) else None
    table_columns = plan.table_columns
    arrays = []
    for position, (_, series) in enumerate(plan.build_frame().items()):
        column = table_columns.get(position)
        if column is not None and input_table is not None:
            arrays.append(_convert_to_input_type(series, input_table.column(column), result, column))
        elif column is not None and _is_integer_column(series, result.table, column):
            arrays.append(_convert_to_arrow(series).cast(pa.int64()))
        else:
            arrays.append(_convert_to_arrow(series))
    output_table = pa.table(arrays, names=plan.column_names)
    if input_table is not None:
        output_table = restore_metadata(output_table, input_table.schema)
    pq.write_table(output_table, stream)


def restore_metadata(table: pa.Table, input_schema: pa.Schema) -> pa.Table:
    """Add the input's metadata, less what pandas recorded about columns that were dropped or widened."""
    input_fields = {field.name: field for field in input_schema}
    fields = [
        field.with_metadata(input_fields.get(field.name, field).metadata or {}) for field in table.schema
    ]
    metadata = dict(input_schema.metadata or {})
    if pandas_metadata := input_schema.pandas_metadata:
        types = {field.name: field.type for field in fields}
        pandas_metadata["index_columns"] = [
            index
            for index in pandas_metadata.get("index_columns", ())
            if isinstance(index, dict) or index in types
        ]
        pandas_metadata["columns"] = [
            entry if types[name] == input_fields[name].type else entry | _describe_for_pandas(types[name])
            for entry in pandas_metadata.get("columns", ())
            if (name := entry.get("field_name", entry.get("name"))) in types and name in input_fields
        ]
        metadata[b"pandas"] = json.dumps(pandas_metadata).encode()
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, metadata or None))


def _describe_for_pandas(arrow_type: pa.DataType) -> dict[str, object]:
    dtype_name = "float64" if arrow_type == pa.float64() else "object"
    return {"pandas_type": dtype_name, "numpy_type": dtype_name, "metadata": None}


def _is_integer_column(series: pd.Series, table: Table, column: int) -> bool:
    """Return whether the input had no decimals in `column`, and `series` holds only exact integers."""
    value_format = table.parse_metadata.formats.get(column)
    if not isinstance(value_format, NumberFormat) or value_format.min_decimal_places:
        return False
    is_integer = (series % 1 == 0) & (series.abs() < MAX_EXACT_INTEGER)
    return bool((is_integer | series.isna()).all())


def _convert_to_input_type(
    series: pd.Series, input_array: pa.ChunkedArray, result: Imputation, column: int
) -> pa.Array:
    imputed_values = result.imputed_values[:, result.missing_index.get_slice(column)]
    is_unchanged = pd.isna(imputed_values).all() and column not in result.table.declared_missing_rows
    if is_unchanged:
        if result.source_rows is not None:
            is_empty = pd.isna(result.original_values[:, column])  # also in an added row
            input_array = input_array.take(pa.array(result.source_rows, mask=is_empty))
        dataset_count = len(series) // max(len(input_array), 1)
        return pa.chunked_array(input_array.chunks * dataset_count, input_array.type)
    if pa.types.is_decimal(input_array.type) and pd.api.types.infer_dtype(series) == "decimal":
        return _convert_to_decimals(series, input_array.type)
    array = _convert_to_arrow(series)
    try:
        return array.cast(input_array.type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return array  # the input's type cannot hold the imputed values


def _convert_to_decimals(series: pd.Series, input_type: pa.DataType) -> pa.Array:
    """Round to the input's scale, and add whole digits only if a value needs them."""
    scale = input_type.scale
    decimals = series.map(lambda value: Decimal(f"{value:.{max(scale, 0)}f}"), na_action="ignore")
    precision = max(value.adjusted() + 1 + scale for value in decimals.dropna())
    if precision > input_type.precision:
        input_type = (pa.decimal128 if precision <= _MAX_DECIMAL128_DIGITS else pa.decimal256)(
            precision, scale
        )
    return pa.array(decimals, input_type, from_pandas=True)


def _convert_to_arrow(series: pd.Series) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
        # No Arrow type holds a mix of numbers and text.
        return pa.array(format_as_text(series), from_pandas=True)
