"""Reads JSON Lines, or a JSON array of objects. Numbers keep their original text."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import msgspec

from imputers.data.metadata import DetectedFormat
from imputers.errors import ReadError
from imputers.io.archives import unpack_archive
from imputers.io.file_source import translate_read_errors
from imputers.io.readers.text_source import TextSource
from imputers.io.string_blocks import CELLS_PER_BLOCK, StringBlock
from imputers.recipe import ReadOptions

_MIN_BLOCK_ROWS = 50
# Python writes a missing value as NaN, which strict JSON parsers reject. This decoder maps it to None.
_DECODER = json.JSONDecoder(
    parse_int=msgspec.Raw,
    parse_float=msgspec.Raw,
    parse_constant={"Infinity": "Infinity", "-Infinity": "-Infinity"}.get,
)


class JsonSource(TextSource):
    native_decimal_mark = "."
    allows_spacer_rows = False

    def __init__(self, data: bytes, name: str, options: ReadOptions, inherited: ReadOptions) -> None:
        super().__init__(data, name, options, inherited)
        self.understood = DetectedFormat(format="JSON Lines")
        records = self._load_records()
        self.headers = list({key: None for record in records for key in record})
        self.max_row_count = len(records)
        self.validate_shape(self.max_row_count, len(self.headers))

    def iter_grid_blocks(self, columns: Sequence[int] | None = None) -> Iterator[StringBlock]:
        keys = self.headers if columns is None else [self.headers[column] for column in columns]
        rows_per_block = max(CELLS_PER_BLOCK // len(keys), _MIN_BLOCK_ROWS)
        for records in batched(self._load_records(), rows_per_block, strict=False):
            with translate_read_errors("JSON", self.name):
                rows = [[_format_json_value(record.get(key)) for key in keys] for record in records]
                block = StringBlock.from_rows(rows)
            yield block

    def _load_records(self) -> list[dict[str, Any]]:
        with translate_read_errors("JSON", self.name):
            content, _ = unpack_archive(self.data, self.name)
            text = content.decode(self.options.encoding or "utf-8-sig")
        is_array = text.lstrip().startswith("[")
        documents = [text] if is_array else re.split(r"\r\n?|\n", text)
        records: list[dict[str, Any]] = []
        for line_offset, document in enumerate(documents):
            if not document.strip():
                continue
            try:
                records += _decode_records(document, is_array)
            except (json.JSONDecodeError, RecursionError) as error:
                line_number = line_offset + getattr(error, "lineno", 1)
                raise ReadError(
                    f"Line {line_number} of '{self.name}' is not a JSON object "
                    f"({getattr(error, 'msg', error)}). The file may be truncated. "
                    'Each line must hold one record, like {"age": 31}, with null for a missing value.'
                ) from None
        return records


def _decode_records(document: str, is_array: bool) -> list[dict[str, Any]]:
    decoded = _DECODER.decode(document)
    records = decoded if is_array else [decoded]
    if not all(isinstance(record, dict) for record in records):
        raise json.JSONDecodeError("it holds another type of value", document, 0)
    return records


def _format_json_value(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
