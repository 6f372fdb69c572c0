"""Writes a result or a table to a file. The writers are imported lazily, like the readers."""

import gzip
import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import pandas as pd

from imputers.data.dataframe import as_table
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.events import Event
from imputers.formatting import format_names
from imputers.io.export_plan import ExportPlan, WriteError
from imputers.io.temporary_files import open_replacement
from imputers.result import Imputation
lazy from imputers.io.writers.csv import write_csv, write_tsv
lazy from imputers.io.writers.excel import write_workbook
lazy from imputers.io.writers.parquet import write_parquet
lazy from imputers.io.writers.spss import write_sav
lazy from imputers.io.writers.stata import write_dta

type Writable = Imputation | Table | pd.DataFrame
type Writer = Callable[[IO[bytes], ExportPlan], None]

DEFAULT_LAYOUTS = {".sav": "spss", ".dta": "stata"}
"""The long layout of the formats that do not default to mice's."""

# Each lambda defers its lazy import until that format is written.
_WRITER_LOADERS: dict[str, Callable[[], Writer]] = {
    ".csv": lambda: write_csv,
    ".tsv": lambda: write_tsv,
    ".txt": lambda: write_csv,
    ".xlsx": lambda: write_workbook,
    ".parquet": lambda: write_parquet,
    ".sav": lambda: write_sav,
    ".dta": lambda: write_dta,
}
_GZIP_LEVEL = 6


def write(
    data: Writable, path: str | os.PathLike[str], *, flags: bool = False, layout: str | None = None
) -> tuple[Event, ...]:
    r"""Write a result or a table atomically, in the format given by the suffix of `path`.

    Parameters
    ----------
    data : Imputation, Table or DataFrame
        The data to write. Observed cells keep the formatting of the input file where the format allows.
    path : str or path-like
        Output path ending in .csv, .tsv, .txt, .xlsx, .parquet, .sav or .dta, optionally followed by .gz.
    flags : bool, default False
        Whether to add a 0/1 `<name>_was_missing` column for each incomplete column.
    layout : {"mice", "stata", "spss"}, optional
        Long layout in which the imputed datasets are stacked under the original. With m > 1, the default is
        "spss" for .sav, "stata" for .dta and "mice" otherwise.

    Returns
    -------
    tuple of Event
        The changes that the format forced, such as a column that Stata needs renamed.

    Raises
    ------
    GaplensError
        If the suffix or `layout` is unknown, if `path` is the file that was read, or if it cannot be
        written. An existing file is left intact.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import imputers
    >>> result = imputers.impute(imputers.read(b"x,group\n1,a\n,b\n3,a\n"), method="mean")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "completed.csv")
    ...     events = imputers.write(result, path, flags=True)
    ...     path.read_text().splitlines()
    ['x,group,x_was_missing', '1,a,0', '2,b,1', '3,a,0']
    """
    path = Path(path)
    suffix = get_output_suffix(path)
    result = _as_result(data)
    validate_output_path(path, getattr(result.table.source, "path", None))
    with open_atomically(path) as stream:
        if path.suffix.lower() != ".gz":
            return write_to_stream(stream, result, suffix, flags=flags, layout=layout)
        with gzip.GzipFile(path.stem, "wb", _GZIP_LEVEL, stream, mtime=0) as gzip_stream:
            return write_to_stream(cast(IO[bytes], gzip_stream), result, suffix, flags=flags, layout=layout)


def write_atomically(content: str | bytes, path: str | os.PathLike[str]) -> None:
    """Write `content` to `path`, leaving an existing file intact on failure."""
    validate_output_path(Path(path))
    with open_atomically(Path(path)) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_to_stream(
    stream: IO[bytes], data: Writable, suffix: str, *, flags: bool = False, layout: str | None = None
) -> tuple[Event, ...]:
    suffix = get_output_suffix(Path(f"table{suffix}"))
    result = _as_result(data)
    if layout is None and result.m > 1:
        layout = DEFAULT_LAYOUTS.get(suffix, "mice")
    writer = _WRITER_LOADERS[suffix]()
    plan = ExportPlan.from_result(result, flags, layout)
    writer(stream, plan)
    return tuple(plan.log)


def _as_result(data: Writable) -> Imputation:
    # Detection would turn a DataFrame's codes into empty cells.
    return data if isinstance(data, Imputation) else Imputation.from_table(as_table(data, detect=()))


def write_to_bytes(data: Writable, suffix: str, *, flags: bool = False, layout: str | None = None) -> bytes:
    stream = io.BytesIO()
    write_to_stream(stream, data, suffix, flags=flags, layout=layout)
    return stream.getvalue()


def get_output_suffix(path: Path) -> str:
    """Return the format suffix of `path`. Call it before imputing, to reject an unsupported format early."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _WRITER_LOADERS:
        raise InvalidParameterError(
            f"Gaplens cannot write '{path.name}'. The suffix must be one of {format_names(_WRITER_LOADERS)}."
        )
    return suffix


def validate_output_path(path: Path, *input_paths: Path | None) -> None:
    """Raise if `path` cannot be written, or is one of `input_paths`, even through a link."""
    validate_parent_directory(path)
    if not path.exists():
        return
    if any(input_path and input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise InvalidParameterError(
            f"The output '{path}' is also an input, and Gaplens never overwrites its input. Give another "
            "path."
        )
    if not path.is_file():
        raise WriteError(f"'{path}' exists and is not a regular file. Choose another path.")
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise WriteError(f"'{path}' is read-only. Choose another path, or make it writable.")


def validate_parent_directory(path: Path) -> None:
    directory = path.resolve().parent
    if not directory.is_dir():
        raise WriteError(
            f"'{path}' cannot be written: there is no directory '{path.parent}'. Create it first."
        )
    if not os.access(directory, os.W_OK | os.X_OK):
        raise WriteError(f"'{path}' cannot be written: its directory is read-only. Choose another path.")


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` on success, and inherits its permissions."""
    try:
        with open_replacement(path.resolve()) as stream:
            yield stream
    except OSError as error:
        raise WriteError(
            f"'{path}' cannot be written: {error.strerror or error}. Choose another path."
        ) from error
