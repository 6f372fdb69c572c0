"""Extraction of gzip and zip archives, within the size limits."""

import gzip
import io
import re
import zipfile
from pathlib import PurePosixPath

from imputers import limits
from imputers.errors import LimitExceededError, ReadError
from imputers.formatting import format_names
from imputers.io.file_source import translate_read_errors

GZIP_SIGNATURE = b"\x1f\x8b"
ZIP_SIGNATURE = b"PK\x03\x04"
DECOMPRESSION_CHUNK_BYTES = 2**24
_BOMB_SIZE_DIVISOR = 64
_DESCRIPTION_REGEX = re.compile(r"(?i)meta-?data|codebook|(^|/)index$|\.(names|info|pdf|md|docx?|html?)$")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}


def unpack_archive(data: bytes, name: str) -> tuple[bytes, str]:
    """Return the content and name of an archive's only table. Workbooks and other files pass through."""
    if data.startswith(GZIP_SIGNATURE):
        return _unpack_gzip(data, name)
    if data.startswith(ZIP_SIGNATURE):
        return _unpack_zip(data, name)
    return data, name


def _unpack_gzip(data: bytes, name: str) -> tuple[bytes, str]:
    chunks, unpacked_size, packed_stream = [], 0, io.BytesIO(data)
    with translate_read_errors("a gzip archive", name), gzip.open(packed_stream) as stream:
        while chunk := stream.read(DECOMPRESSION_CHUNK_BYTES):
            chunks.append(chunk)
            unpacked_size += len(chunk)
            _enforce_archive_size(unpacked_size, packed_stream.tell(), name)
    return b"".join(chunks), name[: -len(".gz")] if name.lower().endswith(".gz") else name


def _unpack_zip(data: bytes, name: str) -> tuple[bytes, str]:
    with (
        translate_read_errors("a zip archive or a workbook", name),
        zipfile.ZipFile(io.BytesIO(data)) as archive,
    ):
        _enforce_archive_size(sum(member.file_size for member in archive.infolist()), len(data), name)
        if _WORKBOOK_MEMBERS & set(archive.namelist()):
            return data, name
        table_paths = [member.filename for member in archive.infolist() if _is_table_member(member)]
        # A download often has descriptions of the table beside it.
        table_paths = [path for path in table_paths if not _DESCRIPTION_REGEX.search(path)] or table_paths
        if len(table_paths) != 1:
            contents = f"several files ({format_names(table_paths)})" if table_paths else "no table"
            raise ReadError(f"'{name}' contains {contents}. Extract it, and choose one table.")
        return archive.read(table_paths[0]), PurePosixPath(table_paths[0]).name


def _enforce_archive_size(unpacked_size: int, packed_size: int, name: str) -> None:
    """Reject a decompression bomb as soon as its first part shows it to be one."""
    max_size = limits.UNPACKED.maximum // _BOMB_SIZE_DIVISOR
    if unpacked_size > max_size and unpacked_size > limits.MAX_COMPRESSION_RATIO * packed_size:
        raise LimitExceededError(
            f"'{name}' unpacks to over {limits.MAX_COMPRESSION_RATIO} times its size, and exceeds the limit "
            f"for such files: {limits.UNPACKED.format_amount(max_size)}, or 1/{_BOMB_SIZE_DIVISOR} of "
            f"{limits.UNPACKED.variable}. If you trust it, unpack it yourself or raise that limit."
        )
    limits.enforce_limit(limits.UNPACKED, unpacked_size)


def _is_table_member(member: zipfile.ZipInfo) -> bool:
    file_name = PurePosixPath(member.filename).name.lower()
    return not (member.is_dir() or file_name.startswith((".", "readme", "licen")))
