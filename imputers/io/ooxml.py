"""Low-level access to the XML parts of an .xlsx file, to edit some cells and preserve everything else.

openpyxl cannot do this: it regenerates the workbook, and drops cached formula values and unknown parts.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Buffer, Iterable, Iterator
from typing import IO, Any

from lxml import etree
lazy from openpyxl.utils.cell import coordinate_to_tuple

from imputers.io.archives import ZIP_SIGNATURE
from imputers.io.file_source import translate_read_errors

type Element = Any

WORKBOOK_PART = "xl/workbook.xml"
_CONTENT_TYPES_PART = "[Content_Types].xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
_CONTENT_TYPE_TEMPLATE = "application/vnd.openxmlformats-officedocument.spreadsheetml.{}+xml"
_COMPRESSION_LEVEL = 1
"""Higher levels take several times as long, for a file that is a tenth smaller."""


def is_xlsx(content: bytes) -> bool:
    return content.startswith(ZIP_SIGNATURE) and WORKBOOK_PART in OoxmlPackage(content).part_names


def add_child(parent: Element, tag: str, index: int | None = None, /, **attributes: str) -> Element:
    """Add an element in the namespace of `parent`, at `index` or else last."""
    element = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)
    if index is not None:
        parent.insert(index, element)
    return element


def format_column_letters(column_number: int) -> str:
    letters = ""
    while column_number:
        column_number, remainder = divmod(column_number - 1, 26)
        letters = chr(ord("A") + remainder) + letters
    return letters


def parse_xml(content: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    return etree.fromstring(content, parser)


def normalize_sheet(content: bytes) -> bytes:
    """Rewrite a worksheet as Excel does: no namespace prefix, and every address, as the first attribute."""
    source = parse_xml(content)
    namespace = etree.QName(source).namespace
    prefixes = {prefix: uri for prefix, uri in source.nsmap.items() if prefix and uri != namespace}
    worksheet = etree.Element(source.tag, source.attrib, nsmap={None: namespace, **prefixes})
    worksheet.extend(source)
    for *_, cell in list(iter_cells(worksheet)):
        attributes = {"r": cell.get("r"), **cell.attrib}
        cell.attrib.clear()
        cell.attrib.update(attributes)
    for container in worksheet.iter("{*}sheetData", "{*}row"):
        container.text = ""  # forces an end tag
    return etree.tostring(worksheet, encoding="UTF-8", standalone=True)


def iter_cells(worksheet: Element) -> Iterator[tuple[int, int, Element]]:
    """Yield each cell with its 1-based row and column numbers, and set the addresses that the file omits."""
    row_number = 0
    for row in worksheet.iterfind("{*}sheetData/{*}row"):
        row_number = int(row.get("r", row_number + 1))
        row.set("r", str(row_number))
        column_number = 0
        for cell in row.iterfind("{*}c"):
            if address := cell.get("r"):
                _, column_number = coordinate_to_tuple(address)
            else:
                column_number += 1
                cell.set("r", f"{format_column_letters(column_number)}{row_number}")
            yield row_number, column_number, cell


class OoxmlPackage:
    """An .xlsx archive. A part is saved byte for byte, unless it was parsed or replaced."""

    def __init__(self, content: bytes, file_name: str = "workbook") -> None:
        self._file_name = file_name
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._trees: dict[str, Element] = {}
        self._chunks: dict[str, Iterable[Buffer]] = {}
        self.part_names = self._archive.namelist()

    @property
    def namespace(self) -> str:
        return str(etree.QName(self.get_tree(WORKBOOK_PART)).namespace)

    @property
    def uses_1904_epoch(self) -> bool:
        properties = self.get_tree(WORKBOOK_PART).find("{*}workbookPr")
        return properties is not None and properties.get("date1904") in ("1", "true")

    def read_part(self, part_name: str) -> bytes:
        with translate_read_errors("a workbook", self._file_name):
            return self._archive.read(part_name)

    def set_part(self, part_name: str, chunks: Iterable[Buffer]) -> None:
        """Replace a part's content. `chunks` is consumed when the package is saved."""
        self._chunks[part_name] = chunks

    def get_tree(self, part_name: str) -> Element:
        if part_name not in self._trees:
            self._trees[part_name] = parse_xml(self.read_part(part_name))
        return self._trees[part_name]

    def get_relationships(self, relationship_type: str) -> dict[str, Element]:
        """Return the workbook's relationships of one type, such as 'styles', by target part name."""
        return {
            posixpath.normpath(posixpath.join("/xl", relationship.get("Target")))[1:]: relationship
            for relationship in self.get_tree(_RELATIONSHIPS_PART)
            if relationship.get("Type").endswith(f"/{relationship_type}")
        }

    def get_sheet_entries(self) -> dict[str, Element]:
        return {entry.get("name"): entry for entry in self.get_tree(WORKBOOK_PART).find("{*}sheets")}

    def get_sheet_part_name(self, sheet_name: str) -> str:
        entry = self.get_sheet_entries()[sheet_name]
        relationship_id = entry.get(_get_relationship_attribute(entry))
        return next(
            part_name
            for part_name, relationship in self.get_relationships("worksheet").items()
            if relationship.get("Id") == relationship_id
        )

    def add_sheet(self, sheet_name: str, chunks: Iterable[Buffer], is_first: bool = False) -> None:
        """Add a worksheet with this XML, as the last sheet or as the first and active one."""
        if is_first:
            self._prepare_first_position()
        workbook = self.get_tree(WORKBOOK_PART)
        existing_entries = list(self.get_sheet_entries().values())
        sheet_id = 1 + max(
            (int(text) for entry in existing_entries if (text := entry.get("sheetId", "")).isdecimal()),
            default=0,
        )
        while (part_name := f"xl/worksheets/added{sheet_id}.xml") in self.part_names:
            sheet_id += 1
        relationship_id = f"added{sheet_id}"
        add_child(
            self.get_tree(_RELATIONSHIPS_PART),
            "Relationship",
            Id=relationship_id,
            Type=next(iter(self.get_relationships("worksheet").values())).get("Type"),
            Target=part_name.removeprefix("xl/"),
        )
        sheets = workbook.find("{*}sheets")
        entry = add_child(sheets, "sheet", 0 if is_first else None, name=sheet_name, sheetId=str(sheet_id))
        entry.set(_get_relationship_attribute(existing_entries[0]), relationship_id)
        add_child(
            self.get_tree(_CONTENT_TYPES_PART),
            "Override",
            PartName=f"/{part_name}",
            ContentType=_CONTENT_TYPE_TEMPLATE.format("worksheet"),
        )
        self.part_names.append(part_name)
        self.set_part(part_name, chunks)

    def _prepare_first_position(self) -> None:
        """Shift the references to sheets by position, and deselect every sheet, or Excel would group them."""
        workbook = self.get_tree(WORKBOOK_PART)
        for defined_name in workbook.iterfind("{*}definedNames/*[@localSheetId]"):
            defined_name.set("localSheetId", str(int(defined_name.get("localSheetId")) + 1))
        for view in workbook.iterfind("{*}bookViews/*"):
            view.attrib.update({"activeTab": "0", "firstSheet": "0"})
        for part_name in self.get_relationships("worksheet"):
            head, separator, rest = self.read_part(part_name).partition(b"sheetData")
            self.set_part(part_name, [re.sub(rb' tabSelected="\w+"', b"", head), separator, rest])

    def save_as_xlsx(self, stream: IO[bytes], force_zip64: bool = False) -> None:
        """Save without macros, and without the calculation chain, which Excel rebuilds."""
        removed_parts = self.get_relationships("calcChain") | self.get_relationships("vbaProject")
        for relationship in removed_parts.values():
            relationship.getparent().remove(relationship)
        for entry in list(self.get_tree(_CONTENT_TYPES_PART)):
            part_name = entry.get("PartName", "")[1:]
            if part_name in removed_parts:
                entry.getparent().remove(entry)
            elif part_name == WORKBOOK_PART:
                entry.set("ContentType", _CONTENT_TYPE_TEMPLATE.format("sheet.main"))
        with zipfile.ZipFile(stream, "w") as archive:
            for part_name in self.part_names:
                if part_name not in removed_parts:
                    member = zipfile.ZipInfo(part_name)
                    member.compress_type, member.compress_level = zipfile.ZIP_DEFLATED, _COMPRESSION_LEVEL
                    with archive.open(member, "w", force_zip64=force_zip64) as member_stream:
                        for chunk in self._serialize_part(part_name):
                            member_stream.write(chunk)

    def _serialize_part(self, part_name: str) -> Iterable[Buffer]:
        if part_name in self._chunks:
            return self._chunks[part_name]
        if part_name in self._trees:
            return [etree.tostring(self._trees[part_name], encoding="UTF-8", standalone=True)]
        return [self.read_part(part_name)]


def _get_relationship_attribute(sheet_entry: Element) -> str:
    """Return the qualified name of `r:id`, whose namespace differs between strict and transitional OOXML."""
    return next(attribute for attribute in sheet_entry.attrib if attribute.endswith("}id"))
