"""Detection of a file's format from its leading bytes."""

import io
import re
import zipfile
from pathlib import PurePath

from imputers.errors import ReadError
from imputers.io.archives import ZIP_SIGNATURE
from imputers.io.file_source import translate_read_errors

COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SUFFIX_BY_SIGNATURE = {
    ZIP_SIGNATURE: ".xlsx",
    COMPOUND_FILE_SIGNATURE: ".xls",
    b"PAR1\x15": ".parquet",
    b"$FL2@": ".sav",
    b"$FL3@": ".sav",
    b"<stata_dta>": ".dta",
    b"HEADER RECORD*******LIB": ".xpt",
    bytes(12) + b"\xc2\xea\x81\x60": ".sas7bdat",
}
_DESCRIPTION_BY_SIGNATURE = {
    rb"%PDF-": "a PDF document",
    rb"\{\\rtf": "an RTF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*": "an image",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]": "an R data file",
    rb"\x89HDF\r\n|CDF[\x01\x02]": "an HDF5 or NetCDF file",
    rb"ARROW1\x00|FEA1": "an Arrow or Feather file",
    rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "an archive other than zip or gzip",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype\s+html|!--|(html|head|body|table|div)(>|\s+\w+[=:]))": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<\?xml\s": "an XML document",
}
_DESCRIPTION_BY_MEMBER = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
}
_DESCRIPTION_BY_MEDIA_TYPE = {
    b"opendocument.text": "an OpenDocument text document",
    b"opendocument.presentation": "an OpenDocument presentation",
}
_LEADING_BYTES = 200


def reject_other_formats(content: bytes, name: str) -> None:
    """Raise ReadError, naming the format, if `content` has the signature of one that is not supported."""
    head = content[:_LEADING_BYTES]
    descriptions = [
        text for signature, text in _DESCRIPTION_BY_SIGNATURE.items() if re.match(signature, head)
    ]
    if head.startswith(ZIP_SIGNATURE):
        with translate_read_errors("a workbook", name):
            members = zipfile.ZipFile(io.BytesIO(content)).namelist()
        descriptions += [text for member, text in _DESCRIPTION_BY_MEMBER.items() if member in members]
        descriptions += [
            text for media_type, text in _DESCRIPTION_BY_MEDIA_TYPE.items() if media_type in head
        ]
    elif _SUFFIX_BY_SIGNATURE.get(head[:4]) == ".xls":
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise ReadError(f"'{name}' is protected by a password. Save a copy without one.")
        if "WordDocument".encode("utf-16-le") in content and "Workbook".encode("utf-16-le") not in content:
            descriptions.append("a Word document")
    if descriptions:
        raise create_format_error(name, descriptions[0])


def create_format_error(name: str, description: str) -> ReadError:
    return ReadError(
        f"'{name}' is {description}, which cannot be read as a table. Choose a CSV, Excel, Parquet, JSON "
        "Lines, SPSS, Stata or SAS file."
    )


def detect_suffix(content: bytes, name: str) -> str:
    """Return the suffix that the signature of `content` implies, or else the suffix of `name`."""
    for signature, suffix in _SUFFIX_BY_SIGNATURE.items():
        if content.startswith(signature):
            return suffix
    return PurePath(name).suffix.lower()
