"""Adds cell styles to a workbook's stylesheet."""

from copy import deepcopy

from imputers.io.ooxml import Element, OoxmlPackage, add_child

IMPUTED_CELL_COLOR = "FFFFE8B3"
DEFAULT_STYLE_ID = 0
_FIRST_CUSTOM_FORMAT_ID = 164


class StyleEditor:
    def __init__(self, package: OoxmlPackage) -> None:
        self._stylesheet = package.get_tree(next(iter(package.get_relationships("styles"))))
        self._fonts = self._stylesheet.find("{*}fonts")
        self._cell_formats = self._stylesheet.find("{*}cellXfs")
        self._imputed_style_ids: dict[tuple[int, int], int] = {}
        self._style_ids_by_code: dict[str | None, int] = {None: DEFAULT_STYLE_ID}
        fills = self._stylesheet.find("{*}fills")
        fill = add_child(fills, "fill")
        add_child(add_child(fill, "patternFill", patternType="solid"), "fgColor", rgb=IMPUTED_CELL_COLOR)
        self._imputed_fill_id = _append_entry(fills, fill)

    def get_imputed_style_id(self, base_style_id: int, observed_style_id: int) -> int:
        """Return a shaded italic variant of the base style, with the observed style's number format."""
        key = (base_style_id, observed_style_id)
        if key not in self._imputed_style_ids:
            self._imputed_style_ids[key] = self._add_style(
                base_style_id,
                fontId=self._add_font(base_style_id, "i"),
                fillId=self._imputed_fill_id,
                numFmtId=int(self._cell_formats[observed_style_id].get("numFmtId", 0)),
            )
        return self._imputed_style_ids[key]

    def get_number_style_id(self, format_code: str | None) -> int:
        if format_code not in self._style_ids_by_code:
            formats = self._stylesheet.find("{*}numFmts")
            if formats is None:
                formats = add_child(self._stylesheet, "numFmts", 0)
            used_ids = (int(entry.get("numFmtId")) for entry in self._stylesheet.iter("{*}numFmt"))
            format_id = max(_FIRST_CUSTOM_FORMAT_ID, 1 + max(used_ids, default=0))
            entry = add_child(formats, "numFmt", numFmtId=str(format_id), formatCode=str(format_code))
            _append_entry(formats, entry)
            self._style_ids_by_code[format_code] = self._add_style(DEFAULT_STYLE_ID, numFmtId=format_id)
        return self._style_ids_by_code[format_code]

    def add_bold_style(self) -> int:
        return self._add_style(DEFAULT_STYLE_ID, fontId=self._add_font(DEFAULT_STYLE_ID, "b"))

    def _add_font(self, base_style_id: int, emphasis_tag: str) -> int:
        font = deepcopy(self._fonts[int(self._cell_formats[base_style_id].get("fontId", 0))])
        for element in font.findall(f"{{*}}{emphasis_tag}"):
            font.remove(element)
        add_child(font, emphasis_tag, len(font.findall("{*}b")))
        return _append_entry(self._fonts, font)

    def _add_style(self, base_style_id: int, **entry_ids: int) -> int:
        style = deepcopy(self._cell_formats[base_style_id])
        style.attrib.update(dict.fromkeys(("applyFont", "applyFill", "applyNumberFormat"), "1"))
        style.attrib.update({name: str(entry_id) for name, entry_id in entry_ids.items()})
        return _append_entry(self._cell_formats, style)


def _append_entry(collection: Element, entry: Element) -> int:
    """Append to a stylesheet collection, and return the entry's ID."""
    collection.append(entry)
    collection.set("count", str(len(collection)))
    return len(collection) - 1
