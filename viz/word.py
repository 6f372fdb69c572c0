"""A manuscript as a Word document, with editable tables and embedded figures."""

import io
import re
from itertools import count

import docx
import numpy as np
import pandas as pd
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor
from docx.table import _Cell

from imputers.analysis.trial import TrialAnalysis
from imputers.data.table import Table
from imputers.reporting.manuscript import Manuscript, build_trial_manuscript
from viz.report import split_table
from viz.static_figures import WIDTH_INCHES, iter_figures

TEXT_WIDTH_INCHES = 6.5
MAX_UNSPLIT_COLUMNS = 7
MAX_CELL_CHARACTERS = 32
CHARACTER_INCHES = 0.066
CELL_PADDING_INCHES = 0.17
TABLE_STYLE, NOTE_STYLE = "Table Text", "Table Note"
_NON_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_word(manuscript: Manuscript) -> bytes:
    """Return the content of a .docx file."""
    document = _create_document(manuscript.title)
    _add_paragraph(document, manuscript.title, "Heading 1")
    _add_paragraph(document, "Methods", "Heading 2")
    for text in manuscript.methods.paragraphs:
        _add_paragraph(document, text)
    if manuscript.trial:
        _add_paragraph(document, manuscript.trial.paragraph)
    for number, source in enumerate(manuscript.methods.references, start=1):
        _add_paragraph(document, f"[{number}] {source}", NOTE_STYLE)

    _add_paragraph(document, "Results", "Heading 2")
    table_numbers = count(1)
    for section in manuscript.sections:
        for (caption, frame), number in zip(section.tables.items(), table_numbers, strict=False):
            for index, part in enumerate(
                [frame] if frame.shape[1] <= MAX_UNSPLIT_COLUMNS else split_table(frame)
            ):
                _add_paragraph(
                    document, f"Table {number}. {caption}" + " (continued)" * bool(index), "Caption"
                )
                _add_table(document, part)
        _add_paragraph(document, " ".join(section.notes), NOTE_STYLE)
        for caution in section.cautions:
            _add_paragraph(document, f"Caution: {caution}", NOTE_STYLE)
    for number, figure in enumerate(iter_figures(manuscript), start=1):
        _add_paragraph(document, f"Figure {number}. {figure.caption}", "Caption")
        picture = document.add_picture(io.BytesIO(figure.png), width=Inches(WIDTH_INCHES))
        picture._inline.docPr.set("descr", _clean_text(figure.caption))
    stream = io.BytesIO()
    document.save(stream)
    return stream.getvalue()


def render_trial_word(table: Table, trial: TrialAnalysis) -> bytes:
    return render_word(build_trial_manuscript(table, trial))


def _clean_text(text: object) -> str:
    return _NON_XML_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def _create_document(title: str) -> Document:
    document = docx.Document()
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _clean_text(title)[:255], "", ""
    section, styles = document.sections[0], document.styles
    section.left_margin = section.right_margin = Inches(1)
    for name in (TABLE_STYLE, NOTE_STYLE):
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    for name, size, space_before, space_after in [
        ("Normal", 10.5, 0, 8),
        ("Heading 1", 14, 0, 6),
        ("Heading 2", 12, 14, 4),
        ("Caption", 10, 14, 4),
        (TABLE_STYLE, 8.5, 1.5, 1.5),
        (NOTE_STYLE, 8, 3, 0),
    ]:
        font, paragraph_format = styles[name].font, styles[name].paragraph_format
        for fonts in styles[name].element.xpath(".//w:rFonts"):
            fonts.attrib.clear()  # a heading's theme font would override `font.name`
        font.name, font.size, font.color.rgb = "Arial", Pt(size), RGBColor(0, 0, 0)
        paragraph_format.space_before, paragraph_format.space_after = Pt(space_before), Pt(space_after)
        paragraph_format.line_spacing = 1.1
    styles["Caption"].paragraph_format.keep_with_next = True
    return document


def _add_paragraph(document: Document, text: str, style: str = "Normal") -> None:
    if text:
        document.add_paragraph(_clean_text(text), style)


def _add_table(document: Document, frame: pd.DataFrame) -> None:
    """Add a table with rules above and below the header, and at the end."""
    headings = [str(name).replace(" (n = ", "\n(n\xa0=\xa0") for name in frame.columns]
    widths = _compute_column_widths(headings, frame)
    table = document.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    records, style_id = (
        [headings, *frame.to_numpy().tolist()],
        document.styles[TABLE_STYLE].style_id,
    )
    for row_index, record in enumerate(records):
        row, is_header, is_last = table.add_row(), row_index == 0, row_index == len(records) - 1
        for tag in ["w:cantSplit", *["w:tblHeader"] * is_header]:
            row._tr.get_or_add_trPr().append(OxmlElement(tag))
        for column_index, (cell, text) in enumerate(zip(row.cells, record, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style_id  # the public setter searches all styles for each cell
            paragraph.add_run(_clean_text(text)).bold = is_header or None
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if column_index else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.paragraph_format.keep_with_next = not is_last
            if is_header or is_last:
                _add_borders(cell, ["top", "bottom"] if is_header else ["bottom"])


def _compute_column_widths(headings: list[str], frame: pd.DataFrame) -> list[Inches]:
    """Give each column room for its longest word, and share the rest so that few cells wrap."""
    lengths = []
    for heading, cells in zip(headings, frame.to_numpy().T, strict=True):
        word_length = max(map(len, re.split("[ \n]", " ".join([heading, *cells]))))
        lengths.append([word_length, max([word_length, *map(len, cells)])])
    min_widths, full_widths = (
        np.minimum(lengths, MAX_CELL_CHARACTERS).T * CHARACTER_INCHES + CELL_PADDING_INCHES
    )
    fraction = np.clip(
        (TEXT_WIDTH_INCHES - min_widths.sum()) / max((full_widths - min_widths).sum(), 1e-9), 0, 1
    )
    widths = min_widths + fraction * (full_widths - min_widths)
    return [Inches(width) for width in widths * TEXT_WIDTH_INCHES / widths.sum()]


def _add_borders(cell: _Cell, sides: list[str]) -> None:
    borders = OxmlElement("w:tcBorders")
    for side in sides:
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6"}))
    cell._tc.get_or_add_tcPr().append(borders)
