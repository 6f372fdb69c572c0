"""Reads a file into a Table. The readers are imported lazily, so each format loads only its own library."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import IO, Any

import msgspec

from imputers.data.appended_columns import build_declared_table
from imputers.data.detection import detect_table
from imputers.data.table import Table
from imputers.errors import InvalidParameterError, ReadError
from imputers.io.archives import unpack_archive
from imputers.io.file_source import FileSource, create_empty_file_error
from imputers.io.format_detection import detect_suffix, reject_other_formats
from imputers.recipe import ReadOptions
from imputers.schema import UNDECLARED, Column, format_label
from imputers.validation import validate_type
lazy from imputers.io.readers.csv import CsvSource
lazy from imputers.io.readers.excel import WorkbookSource
lazy from imputers.io.readers.json_lines import JsonSource
lazy from imputers.io.readers.parquet import ParquetSource
lazy from imputers.io.readers.readstat import ReadStatSource

type FileInput = str | os.PathLike[str] | IO[bytes] | bytes

_DEFAULT_FILE_NAME = "table"


def read(
    file: FileInput,
    *,
    name: str | None = None,
    options: ReadOptions | None = None,
    inherit: ReadOptions | None = None,
    columns: Mapping[str, Column | Mapping[str, Any]] | None = None,
    missing: Mapping[str, Any] | None = None,
    detect: Iterable[str] | None = None,
    **option_overrides: Any,
) -> Table:
    r"""Read a file into a Table, inferring its format, dialect and column kinds.

    Parameters
    ----------
    file : str, path-like, binary file object or bytes
        A CSV, TSV, Excel, OpenDocument, Parquet, JSON Lines, SPSS, Stata or SAS file, optionally in a gzip or
        zip archive.
    name : str, optional
        File name to use in messages. Its suffix selects the format if the content has no signature.
    options : ReadOptions, optional
        Read options, such as those of a recipe. Options that are None are detected from the file.
    inherit : ReadOptions, optional
        What was detected in an earlier file of the same kind: `recipe.detected.read`, or
        `table.source.detected_options`. It selects the sheet, and applies wherever this file is ambiguous.
    columns : mapping of str to Column or dict, optional
        Declarations by column name, such as ``{"zip": {"kind": "category"}}``.
    missing : mapping of str to scalar or list, optional
        Values that denote a missing value, by column name.
    detect : iterable of str, optional
        The kinds of detection to run, as for `impute`. None runs all.
    **option_overrides
        Fields of `ReadOptions`, such as `sheet` or `decimal`. They take precedence over `options`.

    Returns
    -------
    Table
        The typed table. Its `events` report skipped rows and ambiguous values.

    Raises
    ------
    GaplensError
        If the file cannot be opened or parsed, or an option or declaration is invalid.

    Examples
    --------
    >>> import imputers
    >>> table = imputers.read(b"age,rating\n31,4\n,99\n47,2\n", missing={"rating": 99})
    >>> table.missing.sum(axis=0).tolist()
    [1, 1]
    """
    option_values = msgspec.structs.asdict(options or ReadOptions()) | option_overrides
    options = validate_type(option_values, ReadOptions, "A read option")
    data, default_name = _read_bytes(file)
    declarations = _build_declarations(columns or {}, missing or {})
    source = _create_source(data, name or default_name, options, inherit or ReadOptions())
    if isinstance(file, str | os.PathLike):
        source.path = Path(file).resolve()
    return detect_table(build_declared_table(source, declarations), detect)


def _read_bytes(file: FileInput) -> tuple[bytes, str]:
    """Return the content and the name of `file`."""
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file), _DEFAULT_FILE_NAME
    if isinstance(file, str | os.PathLike):
        try:
            return Path(file).read_bytes(), Path(file).name
        except OSError as error:
            raise ReadError(f"'{file}' cannot be opened: {error.strerror}. Check the path.") from None
    if not hasattr(file, "read"):
        raise InvalidParameterError(
            f"`file` must be a path, a file object or bytes; got {type(file).__name__}."
        )
    content = file.read()
    name = PurePath(str(getattr(file, "name", _DEFAULT_FILE_NAME))).name
    return content.encode() if isinstance(content, str) else content, name


def _build_declarations(
    columns: Mapping[str, Column | Mapping[str, Any]], missing: Mapping[str, Any]
) -> dict[str, Column]:
    declarations = dict(validate_type(dict(columns), dict[str, Column], "A column declaration"))
    for name, codes in missing.items():
        is_collection = isinstance(codes, Iterable) and not isinstance(codes, str)
        added_markers = map(format_label, codes if is_collection else [codes])
        declaration = declarations.get(name, UNDECLARED)
        markers = tuple(dict.fromkeys((*declaration.missing, *added_markers)))
        declarations[name] = msgspec.structs.replace(declaration, missing=markers)
    return declarations


def _create_source(data: bytes, name: str, options: ReadOptions, inherited: ReadOptions) -> FileSource:
    content, content_name = unpack_archive(data, name)
    if not content:
        raise create_empty_file_error(name)
    reject_other_formats(content, name)
    match detect_suffix(content, content_name):
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return WorkbookSource(data, name, options, inherited)
        case ".parquet" | ".pq":
            return ParquetSource(data, name, options, inherited)
        case ".jsonl" | ".ndjson" | ".json":
            return JsonSource(data, name, options, inherited)
        case ".sav" | ".zsav" | ".dta" | ".xpt" | ".sas7bdat":
            return ReadStatSource(data, name, options, inherited)
        case _:
            return CsvSource(data, name, options, inherited)
