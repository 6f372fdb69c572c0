"""Reads Parquet files."""

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from imputers import limits
from imputers.data.metadata import DetectedFormat
from imputers.io.archives import unpack_archive
from imputers.io.file_source import translate_read_errors
from imputers.io.readers.typed_source import TypedFileSource
from imputers.schema import Column, Kind

_BYTES_PER_VALUE = 8


class ParquetSource(TypedFileSource):
    understood = DetectedFormat(format="Parquet", suffix=".parquet")
    _index_columns: frozenset[int] = frozenset()
    """The columns in which pandas stored a DataFrame's index, except dates."""

    def load_arrow_table(self) -> pa.Table:
        with translate_read_errors("Parquet", self.name):
            content, _ = unpack_archive(self.data, self.name)
            file = pq.ParquetFile(pa.BufferReader(content))
            row_count, column_count = file.metadata.num_rows, len(file.schema_arrow)
            self.validate_shape(row_count, column_count)
            row_groups = map(file.metadata.row_group, range(file.num_row_groups))
            encoded_size = sum(row_group.total_byte_size for row_group in row_groups)
            decoded_size = _BYTES_PER_VALUE * row_count * column_count
            limits.enforce_unpacked_size(max(encoded_size, decoded_size), len(self.buffer))
            return file.read()

    def load_frame(self) -> pd.DataFrame:
        with translate_read_errors("Parquet", self.name):
            table = self.load_arrow_table()
            index_names = (table.schema.pandas_metadata or {}).get("index_columns", ())
            self._index_columns = frozenset(
                column
                for column, field in enumerate(table.schema)
                if field.name in index_names and not pa.types.is_temporal(field.type)
            )
            return table.to_pandas(
                ignore_metadata=True, date_as_object=False, types_mapper=_get_nullable_dtype
            )

    def get_effective_declaration(self, column: int, declaration: Column) -> Column:
        """An index labels the rows, so it is an identifier and does not predict."""
        if column in self._index_columns and not declaration.kind and not declaration.role:
            return msgspec.structs.replace(declaration, kind=Kind.IDENTIFIER)
        return declaration


def _get_nullable_dtype(arrow_type: pa.DataType) -> object:
    """By default, integers with nulls become floats, which loses the last digits of a long identifier."""
    if pa.types.is_integer(arrow_type):
        return pd.api.types.pandas_dtype(str(arrow_type).replace("uint", "UInt").replace("int", "Int"))
    return pd.BooleanDtype() if pa.types.is_boolean(arrow_type) else None
