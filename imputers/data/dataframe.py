"""A pandas DataFrame as the Source of a Table."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix
from imputers.data.detection import detect_table
from imputers.data.foreign_frames import convert_to_pandas, is_foreign_frame, normalize_frame
from imputers.data.kind_inference import MAX_EXACT_INTEGER, is_key_name
from imputers.data.metadata import DetectedFormat, ParseMetadata
from imputers.data.series import encode_series, find_declared_missing_rows, format_labels, restore_series
from imputers.data.table import Source, Table, assemble_frame
from imputers.errors import InvalidParameterError, ReadError
from imputers.formatting import format_names
from imputers.numerics.chunking import make_cache_chunks
from imputers.numerics.threads import thread_map
from imputers.recipe import ReadOptions
from imputers.schema import UNDECLARED, Column, Kind, Schema, format_label

type TableLike = Table | pd.DataFrame
_CELLS_PER_CHUNK = 1_000_000


def as_table(data: TableLike, *, detect: Iterable[str] | None = None) -> Table:
    """Convert a DataFrame to a Table, inferring each column's kind from its dtype.

    Parameters
    ----------
    data : DataFrame or Table
        A pandas or Polars DataFrame, or an Arrow table. A Table is returned unchanged.
    detect : iterable of str, optional
        The kinds of detection to run on a DataFrame, as for `impute`. None runs all.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import as_table
    >>> as_table(pd.DataFrame({"age": [31, None], "city": ["Oslo", "Bern"]})).schema.kinds.tolist()
    ['number', 'category']
    """
    if isinstance(data, Table):
        return data
    return detect_table(create_frame_source(data).build_table({}), detect)


def create_frame_source(data: object) -> FrameSource:
    """Wrap a DataFrame, or raise InvalidParameterError for any other type."""
    if is_foreign_frame(data):
        data = convert_to_pandas(data)
    if not isinstance(data, pd.DataFrame):
        raise InvalidParameterError(
            f"`data` must be a Table, or a pandas, Polars or Arrow table; got {type(data).__name__}. Read a "
            "file with imputers.read."
        )
    return FrameSource(data)


def make_unique_names(headers: Iterable[object]) -> list[str]:
    """Name each blank header after its position, and number each duplicate."""
    header_texts = [str(header) for header in headers]
    reserved_names = set(header_texts)
    if len(reserved_names) == len(header_texts) and all(map(str.strip, header_texts)):
        return header_texts
    names: dict[str, None] = {}
    copy_counts: dict[str, int] = {}
    for position, header in enumerate(header_texts, start=1):
        name = stem = header if header.strip() else f"column {position}"
        while name in names or (name != header and name in reserved_names):
            copy_counts[stem] = copy_counts.get(stem, 1) + 1
            name = f"{stem} ({copy_counts[stem]})"
        names[name] = None
    return list(names)


class FrameSource(Source):
    """A DataFrame. Imputed datasets are returned with its dtypes, index and column labels."""

    understood = DetectedFormat(format="DataFrame")
    infers_keys_from_names = False
    """Whether integers under a name such as `id` are identifiers. In a DataFrame, the dtype decides."""

    def __init__(self, frame: pd.DataFrame, name: str = "table") -> None:
        self.original = normalize_frame(frame)
        self.name = name
        self.options = ReadOptions()

    @cached_property
    def digest(self) -> str:
        frame = self.original
        if (frame.dtypes == np.dtype(object)).any():
            frame = frame.astype(str)  # lists are not hashable
        row_hashes = pd.util.hash_pandas_object(frame).to_numpy().tobytes()
        return hashlib.sha256(repr(list(self.original.dtypes.items())).encode() + row_hashes).hexdigest()

    def get_effective_declaration(self, column: int, declaration: Column, /) -> Column:
        """Merge the user's `declaration` with any metadata that the source has for `column`."""
        return declaration

    def get_raw_text(self, rows: slice, columns: Sequence[int]) -> list[list[str]]:
        cells = self.original.iloc[rows, list(columns)].astype(object).to_numpy(na_value="")
        return [[format_label(cell) for cell in column] for column in cells.T]

    def build_table(self, declared: Mapping[str, Column], like: Table | None = None) -> Table:
        frame = self.original
        if 0 in frame.shape:
            raise ReadError(f"The table has no {'columns' if len(frame) else 'rows'}. Give one with data.")
        names = make_unique_names(frame.columns.tolist())
        declarations = [
            self.get_effective_declaration(column, declared.get(name, UNDECLARED))
            for column, name in enumerate(names)
        ]
        values, is_converted = self._convert_numeric_columns(names, declarations)

        kinds = [Kind.NUMBER] * len(names)
        levels, declared_missing_rows, metadata = {}, {}, ParseMetadata()
        for column in np.flatnonzero(~is_converted).tolist():
            series, declaration = frame.iloc[:, column], declarations[column]
            missing_rows = find_declared_missing_rows(series, declaration)
            if declaration.missing or missing_rows.size:
                code_counts = format_labels(series.iloc[missing_rows]).value_counts().to_dict()
                marker_counts = {"": int(series.isna().sum()), **code_counts}
                metadata.markers[column] = {marker: count for marker, count in marker_counts.items() if count}
            if missing_rows.size:
                declared_missing_rows[column] = missing_rows
            values[:, column], kinds[column], column_levels = encode_series(
                series, missing_rows, declaration, names[column], self.infers_keys_from_names
            )
            if column_levels is not None:
                levels[column] = column_levels
        if (has_infinity := np.isinf(values).any(axis=0)).any():
            raise ReadError(
                f"There are infinite values in {format_names(np.array(names)[has_infinity])}. "
                "Replace them with NaN to impute them, or with finite numbers."
            )
        schema = Schema.from_columns(names, kinds, levels, declared)
        return Table(values, schema, self, (), declared_missing_rows, metadata)

    def _convert_numeric_columns(self, names: list[str], declarations: list[Column]) -> tuple[Matrix, Mask]:
        """Convert in bulk the columns that need no inference. Return the matrix and their mask."""
        frame, dtypes = self.original, self.original.dtypes.tolist()
        is_converted = np.array(
            [
                isinstance(dtype, np.dtype)
                and dtype.kind in "fiu"
                and (declaration is UNDECLARED or declaration.parse_settings == UNDECLARED.parse_settings)
                and not (self.infers_keys_from_names and is_key_name(name))
                for dtype, declaration, name in zip(dtypes, declarations, names, strict=True)
            ]
        )
        if is_converted.all():
            values = _to_column_major(frame.to_numpy(float))
        else:
            values = np.zeros(frame.shape, order="F")
            columns = np.flatnonzero(is_converted)
            for chunk in np.array_split(columns, 1 + len(columns) * len(frame) // _CELLS_PER_CHUNK):
                values[:, chunk] = frame.iloc[:, chunk].to_numpy(float)
        integer_columns = np.flatnonzero(is_converted & [dtype.kind in "iu" for dtype in dtypes])
        inexact_columns = integer_columns[np.abs(values[:, integer_columns]).max(axis=0) >= MAX_EXACT_INTEGER]
        if inexact_columns.size:
            is_converted[inexact_columns] = False
            values = values.copy(order="F")
        return values, is_converted

    def build_frame(
        self, values: Matrix, schema: Schema, rows: Index | None, added_rows: Mask | None = None
    ) -> pd.DataFrame:
        original = self.original if rows is None else self.original.iloc[rows]
        is_float64 = schema.is_numeric & (original.dtypes == np.float64).to_numpy()
        restored_columns = {}
        for column in np.flatnonzero(~is_float64).tolist():
            series = original.iloc[:, column].reset_index(drop=True)
            declaration = self.get_effective_declaration(column, schema.get_column(column))
            restored_columns[column] = restore_series(
                series, values[:, column], schema, column, declaration, added_rows
            )
        frame = assemble_frame(values, restored_columns)
        return frame.set_axis(original.index).set_axis(original.columns, axis=1)


def _to_column_major(values: Matrix) -> Matrix:
    """Return a view if `values` is column-major, or else a copy made in cache-sized chunks of rows."""
    if values.flags.f_contiguous:
        return values.view()
    copy = np.empty(values.shape, order="F")
    chunks = make_cache_chunks(values.shape, min_rows=64)
    thread_map(
        lambda rows: np.copyto(copy[rows], values[rows]), chunks, parallel=copy.size > _CELLS_PER_CHUNK
    )
    return copy
