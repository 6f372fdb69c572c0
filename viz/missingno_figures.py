"""missingno's four figures as files, for papers."""

import io
from typing import Literal, get_args

import numpy as np
import pandas as pd
lazy import matplotlib
lazy import missingno
lazy from matplotlib import font_manager
lazy from matplotlib.figure import Figure

from imputers.arrays import Index
from imputers.data.dataframe import TableLike, as_table
from imputers.diagnostics.patterns import build_nullity_frame
from imputers.errors import InvalidParameterError
from imputers.numerics.sampling import sample_indices
from viz.theme import truncate_text

Chart = Literal["matrix", "bar", "heatmap", "dendrogram"]
CHARTS: tuple[Chart, ...] = get_args(Chart)
DEFAULT_FONT = "DejaVu Sans"
MAX_COLUMNS = 120
MAX_HEATMAP_COLUMNS = 40
MAX_MATRIX_ROWS = 2000
MAX_ROWS = 200_000


def render_missingno_figure(
    data: TableLike, chart: Chart, image_format: Literal["png", "svg"] = "png"
) -> bytes:
    """missingno draws from cells, so a large table is sampled, and the figure says so."""
    table = as_table(data)
    (row_count, column_count), missing_counts = table.shape, table.missing.sum(axis=0)
    rows = sample_indices(row_count, MAX_MATRIX_ROWS if chart == "matrix" else MAX_ROWS)
    max_columns = MAX_HEATMAP_COLUMNS if chart == "heatmap" else MAX_COLUMNS
    columns = np.sort(np.argsort(-missing_counts, kind="stable")[:max_columns])
    nullity_frame = build_nullity_frame(table, rows, columns)
    if chart == "heatmap" and (nullity_frame.isna().any() & nullity_frame.notna().any()).sum() < 2:
        raise InvalidParameterError(
            "The heatmap needs two columns that are partly missing. Choose another figure."
        )
    if chart == "dendrogram" and column_count < 2:
        raise InvalidParameterError("The dendrogram needs two columns. Choose another figure.")
    notes = [f"A random {len(rows):,} of {row_count:,} rows."] * (len(rows) < row_count)
    notes += [f"The {max_columns} of {column_count:,} columns with the most missing values."] * (
        max_columns < column_count
    )
    notes += ["Cells that do not apply are drawn as present."] * bool(table.not_applicable)
    return _render_image(nullity_frame, columns, chart, " ".join(notes), image_format)


def find_font_families(text: str) -> tuple[list[str], set[str]]:
    """Return installed font families that together draw `text`, and the characters that none of them has."""
    font_entries = sorted(
        (entry for entry in font_manager.fontManager.ttflist if "Last Resort" not in entry.name),
        key=lambda entry: (
            entry.name != DEFAULT_FONT,
            "Sans" not in entry.name,
            "Mono" in entry.name,
            entry.name,
        ),
    )
    families, remaining_characters = (
        [DEFAULT_FONT],
        {character for character in text if not character.isascii()},
    )
    for family in dict.fromkeys(entry.name for entry in font_entries):
        if not remaining_characters:
            break
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family])))
        if drawable := {
            character for character in remaining_characters if font.get_char_index(ord(character))
        }:
            families.append(family)
            remaining_characters -= drawable
    return list(dict.fromkeys(families)), remaining_characters


def _render_image(
    nullity_frame: pd.DataFrame, columns: Index, chart: Chart, note: str, image_format: str
) -> bytes:
    matplotlib.use("agg")
    column_count = nullity_frame.shape[1]
    names = [truncate_text(name, 40) for name in nullity_frame.columns]
    names = names if len(set(names)) == column_count else list(nullity_frame.columns)
    font_families, undrawable_characters = find_font_families("".join(names))
    if undrawable_characters:
        names = [
            name if undrawable_characters.isdisjoint(name) else f"Column {column + 1}"
            for name, column in zip(names, columns, strict=True)
        ]
        note += " Some columns are numbered, because no installed font has the characters of their names."
    nullity_frame = nullity_frame.set_axis(names, axis=1)
    options: dict[Chart, dict[str, object]] = {
        "matrix": {"sparkline": False, "labels": True},
        "bar": {"labels": True, "orientation": "bottom"},
        "heatmap": {"labels": column_count <= 20},
        "dendrogram": {"orientation": "top"},
    }
    buffer = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False, "font.family": font_families}):
        figure = Figure(figsize=(max(8, 0.25 * column_count), 8 if chart == "heatmap" else 5))
        getattr(missingno, chart)(nullity_frame, ax=figure.subplots(), fontsize=10, **options[chart])
        bottom = figure.get_tightbbox().y0 / figure.get_figheight()
        figure.text(0.125, bottom - 0.02, note, fontsize=9, va="top")
        figure.savefig(
            buffer,
            format=image_format,
            dpi=200 if column_count <= 50 else 110,
            bbox_inches="tight",
            pad_inches=0.3,
        )
    return buffer.getvalue()
