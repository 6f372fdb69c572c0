"""Reads SPSS, Stata and SAS files, with their labels and user-defined missing values."""

import io
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
import pyreadstat

from imputers.arrays import Vector
from imputers.data.metadata import DetectedFormat
from imputers.data.table import Table
from imputers.io.archives import unpack_archive
from imputers.io.file_source import translate_read_errors
from imputers.io.format_detection import detect_suffix
from imputers.io.readers.readstat_dates import DateEncoding, get_date_encoding
from imputers.io.readers.typed_source import TypedFileSource
from imputers.io.sav_dictionary import (
    WEIGHT_INDEX_OFFSET,
    find_numeric_segments,
    get_byte_order,
    validate_dictionary,
)
from imputers.recipe import ReadOptions
from imputers.schema import Column, Kind, format_label


class _FileFormat(NamedTuple):
    name: str
    output_suffix: str
    reader: Callable[..., Any]


_FORMAT_BY_SUFFIX = {
    ".sav": _FileFormat("SPSS", ".sav", pyreadstat.read_sav),
    ".zsav": _FileFormat("SPSS", ".sav", pyreadstat.read_sav),
    ".dta": _FileFormat("Stata", ".dta", pyreadstat.read_dta),
    ".xpt": _FileFormat("SAS transport", ".csv", pyreadstat.read_xport),
    ".sas7bdat": _FileFormat("SAS", ".csv", pyreadstat.read_sas7bdat),
}
_XPT_RECORD_BYTES = 80
_DATE_RANGE = np.array(["0001-01-01", "9999-12-31"], "datetime64[s]").astype(float)


class ReadStatSource(TypedFileSource):
    def __init__(self, data: bytes, name: str, options: ReadOptions, inherited: ReadOptions) -> None:
        super().__init__(data, name, options, inherited)
        self._suffix = detect_suffix(*unpack_archive(data, name))
        file_format = _FORMAT_BY_SUFFIX[self._suffix]
        self.understood = DetectedFormat(
            format=file_format.name, suffix=file_format.output_suffix, encoding=options.encoding
        )
        self.missing_codes: dict[int, pd.Series] = {}
        """Per column, the cells that the file declares missing, indexed by row: 999, or the letter of .a."""
        self.date_encodings: dict[int, DateEncoding] = {}
        self.raw_dates: dict[int, Vector] = {}
        """Per date column, the numbers that the file stores."""
        self._implied_kinds: dict[int, Kind] = {}

    def load_frame(self) -> pd.DataFrame:
        content, _ = unpack_archive(self.data, self.name)
        file_format = _FORMAT_BY_SUFFIX[self._suffix]
        is_transport = self._suffix == ".xpt"
        reader_options = {"encoding": self.options.encoding} | (
            {} if is_transport else {"user_missing": True}
        )
        with translate_read_errors(f"a {file_format.name} file", self.name):
            if self.understood.format == "SPSS":
                validate_dictionary(content)
            _, header = file_format.reader(io.BytesIO(content), metadataonly=True, **reader_options)
            self.validate_shape(header.number_rows or 1, header.number_columns)
            frame, self.file_metadata = file_format.reader(
                io.BytesIO(content), disable_datetime_conversion=True, **reader_options
            )
            if content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-100:]:
                raise EOFError("its closing tag is missing")
            if list(frame.columns) != list(self.file_metadata.readstat_variable_types):
                raise ValueError("its variable names are invalid")
            if is_transport:
                self._restore_transport_codes(content, frame)
            if self.understood.format == "SPSS":
                self.weight_name = self._find_weight_name(content)
        for column, name in enumerate(frame.columns):
            frame[name] = self._decode_dates(
                column, name, self._extract_missing_codes(column, name, frame[name])
            )
        return frame

    def build_table(self, declared: Mapping[str, Column], like: Table | None = None) -> Table:
        table = super().build_table(declared, like)
        declared_missing_rows = dict(table.declared_missing_rows)
        for column, codes in self.missing_codes.items():
            if not (self._has_tagged_missing(column) or column in self.date_encodings):
                continue
            # Tagged cells and missing dates are NaN in the frame, so the base class counted them as empty.
            declared_missing_rows[column] = np.union1d(
                declared_missing_rows.get(column, codes.index), codes.index
            )
            marker_counts = table.parse_metadata.markers.setdefault(column, {})
            for code, count in codes.value_counts().items():
                marker_counts[self._format_code(column, code)] = int(count)
            if empty_count := marker_counts.pop("", len(codes)) - len(codes):
                marker_counts[""] = empty_count

        names = table.schema.names
        value_labels = {
            name: {self._format_code(column, code): label for code, label in labels.items()}
            for column, name in enumerate(names)
            if (labels := self.file_metadata.variable_value_labels.get(name))
        }
        column_labels = {
            name: label for name, label in zip(names, self.file_metadata.column_labels, strict=True) if label
        }
        schema = replace(table.schema, labels=column_labels, value_labels=value_labels)
        return replace(table, schema=schema, declared_missing_rows=declared_missing_rows)

    def get_effective_declaration(self, column: int, declaration: Column) -> Column:
        codes = self.missing_codes[column].unique() if column in self.missing_codes else ()
        file_markers = (self._format_code(column, code) for code in codes)
        return msgspec.structs.replace(
            declaration,
            missing=(
                *declaration.missing,
                *(marker for marker in file_markers if marker not in declaration.keep),
            ),
            kind=declaration.kind or self._implied_kinds.get(column),
        )

    def get_raw_text(self, rows: slice, columns: Sequence[int]) -> list[list[str]]:
        cells_by_column = super().get_raw_text(rows, columns)
        for cells, column in zip(cells_by_column, columns, strict=True):
            if column in self.missing_codes:
                for row, code in self.missing_codes[column].loc[rows.start : rows.stop - 1].items():
                    cells[row - rows.start] = self._format_code(column, code)
        return cells_by_column

    def _find_weight_name(self, content: bytes) -> str | None:
        """Return SPSS's case weight. The header gives its index among the 8-byte segments of a row."""
        (weight_index,) = struct.unpack_from(f"{get_byte_order(content)}i", content, WEIGHT_INDEX_OFFSET)
        if not weight_index:
            return None
        types = self.file_metadata.readstat_variable_types
        numeric_names = [name for name in types if types[name] != "string"]
        return dict(zip(find_numeric_segments(content), numeric_names, strict=False)).get(weight_index)

    def _decode_dates(self, column: int, name: str, cells: pd.Series) -> pd.Series:
        """Convert a column that has a date format to timestamps, with NaT for its missing-value codes."""
        encoding = get_date_encoding(self._suffix, self.file_metadata.original_variable_types[name] or "")
        if encoding is None or self.file_metadata.readstat_variable_types[name] == "string":
            return cells
        numbers = cells.to_numpy(float, na_value=np.nan)
        seconds = encoding.decode(numbers)
        if column in self.missing_codes:
            seconds[self.missing_codes[column].index] = np.nan
        if ((seconds < _DATE_RANGE[0]) | (seconds > _DATE_RANGE[1])).any():
            return cells
        self.date_encodings[column], self.raw_dates[column] = encoding, numbers
        self._implied_kinds.pop(column, None)
        return pd.Series(np.rint(seconds * 1e6).astype("datetime64[us]"))

    def _restore_transport_codes(self, content: bytes, frame: pd.DataFrame) -> None:
        """pyreadstat reads .A in a transport file as system-missing, and ignores a truncated last row."""
        widths = [self.file_metadata.variable_storage_width[name] for name in frame.columns]
        body = content[content.index(b"HEADER RECORD*******OBS") + _XPT_RECORD_BYTES :]
        data_size = len(frame) * sum(widths)
        if len(content) % _XPT_RECORD_BYTES or body[data_size:].strip(b" \0")[:6] not in (b"", b"HEADER"):
            raise EOFError("its last row is incomplete")
        row_bytes = np.frombuffer(body, "S1", data_size).reshape(len(frame), sum(widths))
        field_offsets = np.cumsum([0, *widths[:-1]])
        for name, first_bytes in zip(frame.columns, row_bytes[:, field_offsets].T, strict=True):
            is_tagged = frame[name].isna().to_numpy() & np.strings.isupper(first_bytes)
            if is_tagged.any():
                tags = first_bytes[is_tagged].astype(str).tolist()
                frame[name] = frame[name].astype(object)
                frame.loc[is_tagged, name] = tags
                self.file_metadata.missing_user_values[name] = sorted(set(tags))

    def _extract_missing_codes(self, column: int, name: str, cells: pd.Series) -> pd.Series:
        """Record the column's codes and implied kind. Return it with tagged and blank cells as NaN."""
        metadata = self.file_metadata
        is_in_missing_range = np.zeros(len(cells), bool)
        for missing_range in metadata.missing_ranges.get(name, ()):
            if cells.dtype.kind == "f" or isinstance(missing_range["lo"], str):
                is_in_missing_range |= cells.between(missing_range["lo"], missing_range["hi"]).to_numpy(bool)
        is_tagged = cells.isin(metadata.missing_user_values.get(name, ())).to_numpy()
        if (is_code := is_in_missing_range | is_tagged).any():
            self.missing_codes[column] = cells[is_code]
        if metadata.readstat_variable_types[name] == "string":
            return cells.mask(cells.str.strip() == "")

        cells = cells.mask(is_tagged).infer_objects()
        observed_values = cells[~is_in_missing_range].dropna()
        labelled_values = list(metadata.variable_value_labels.get(name, {}))
        if len(observed_values) and observed_values.isin(labelled_values).all():
            is_ordinal = metadata.variable_measure.get(name) == "ordinal"
            self._implied_kinds[column] = Kind.ORDERED if is_ordinal else Kind.CATEGORY
        return cells

    def _has_tagged_missing(self, column: int) -> bool:
        """Return whether `column` uses the tagged missing values of Stata and SAS, .a to .z."""
        return self.file_metadata.column_names[column] in self.file_metadata.missing_user_values

    def _format_code(self, column: int, code: object) -> str:
        """A label may name a tag that no cell has."""
        is_text = (
            self.file_metadata.readstat_variable_types[self.file_metadata.column_names[column]] == "string"
        )
        return f".{code}" if isinstance(code, str) and not is_text else format_label(code)
