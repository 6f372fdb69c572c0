"""The shared theme of every figure: on a light or a dark page, in the report and in a notebook.

Backgrounds are transparent and every colour is a mid tone, so a figure need not know what lies behind it.
The hues are from the colour-blind-safe sets of Okabe & Ito and of Paul Tol.
"""

import html
import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

OBSERVED = "#8793A5"
MISSING = "#D55E00"
NOT_APPLICABLE = "#56B4E9"
TRUTH = "#A68A64"
"""Draw a true value as a dashed line or an open marker as well."""
ACCENT = "#2B7BD0"
"""For a single series that represents neither a method nor a cell state."""
FOREGROUND = "#747C88"
"""Text and reference lines. Streamlit replaces the text colour with its own."""
GRID = "rgba(128, 136, 148, 0.22)"
TRANSPARENT = "rgba(0, 0, 0, 0)"

PALETTE = (ACCENT, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#CC3311", "#8866DD", "#999933")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "triangle-down", "star", "hexagram")
HATCHES = ("", "/", ".", "\\", "x", "-", "|")

# Styles are assigned in this order, so methods that are often compared are adjacent.
_METHOD_STYLE_ORDER = """
    auto mean pmm blend knn cart regression listwise
    blend_draws forest stochastic median bayes em random indicator
    residual mode augmentation boosting lowrank smcfcs autoencoder svm
    averaged constant category binned carry interpolate expand drop_columns
    time_series reference_based multilevel
""".split()  # noqa: SIM905
_METHOD_STYLE_ORDER.insert(14, "per column")  # the label of a mix of methods

CONFIG: dict[str, Any] = {
    "displaylogo": False,
    "responsive": True,
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    "toImageButtonOptions": {"format": "png", "filename": "gaplens", "scale": 2},
}
"""The `config` of `st.plotly_chart` and `to_html`. Naming the buttons keeps out the one that uploads."""

_AXIS_STYLE = {"gridcolor": GRID, "linecolor": GRID, "zerolinecolor": GRID, "automargin": True}
_TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "'Source Sans', system-ui, sans-serif", "size": 13, "color": FOREGROUND},
        "paper_bgcolor": TRANSPARENT,
        "plot_bgcolor": TRANSPARENT,
        "colorway": PALETTE,
        "xaxis": _AXIS_STYLE,
        "yaxis": _AXIS_STYLE,
        "hoverlabel": {"namelength": -1},
        "modebar": {"bgcolor": TRANSPARENT, "color": FOREGROUND, "activecolor": ACCENT},
    }
)


_LAYOUT = {
    "margin": {"l": 8, "r": 32, "t": 36, "b": 8},
    # In the right margin, the toolbar covers no column name or legend.
    "modebar": {"orientation": "v"},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "paper_bgcolor": TRANSPARENT,
    "plot_bgcolor": TRANSPARENT,
}


def apply_theme(figure: go.Figure, height: int = 360, **layout: Any) -> go.Figure:
    """Apply the shared theme to `figure`, and then the `layout` overrides."""
    # Plotly builds a new layout several times faster than it updates one.
    own_layout = figure.layout.to_plotly_json() | {"height": height, "template": _TEMPLATE}
    figure.layout = _merge_dicts(_merge_dicts(own_layout, _LAYOUT), layout)
    return figure


def _merge_dicts(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge_dicts(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in overrides.items()
    }


def with_opacity(colour: str, opacity: float) -> str:
    """Convert a '#RRGGBB' colour to rgba."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity:g})"


def _get_style_index(method: str) -> int:
    return _METHOD_STYLE_ORDER.index(method) if method in _METHOD_STYLE_ORDER else zlib.crc32(method.encode())


def get_method_colour(method: str) -> str:
    """A method's colour in every figure. Methods that share one differ in dash, symbol and hatching."""
    return PALETTE[_get_style_index(method) % len(PALETTE)]


def get_method_dash(method: str) -> str:
    return DASHES[sum(divmod(_get_style_index(method), len(PALETTE))) % len(DASHES)]


def get_method_symbol(method: str) -> str:
    return SYMBOLS[_get_style_index(method) % len(SYMBOLS)]


def get_method_hatch(method: str) -> str:
    """A bar's `marker.pattern.shape`."""
    return HATCHES[_get_style_index(method) % len(HATCHES)]


def truncate_text(text: object, max_length: int = 28) -> str:
    """Join `text` into one line and truncate its middle: long names tend to differ at their ends."""
    line = " ".join(str(text).split())
    if len(line) <= max_length:
        return line
    tail_length = (max_length - 1) // 3
    return f"{line[: max_length - 1 - tail_length]}…{line[len(line) - tail_length :]}"


def escape_label(text: object, max_length: int = 28) -> str:
    """Truncate and escape a user's text, so that Plotly reads no HTML, TeX or hover template in it."""
    return (
        html.escape(truncate_text(text, max_length), quote=False)
        .replace("$", "&#36;")
        .replace("%{", "&#37;{")
    )


def escape_labels(texts: Iterable[object], max_length: int = 28) -> list[str]:
    """`escape_label` for a categorical axis, which would merge labels that are equal after truncation."""
    occurrence_counts: Counter[str] = Counter()
    unique_labels = []
    for text in texts:
        label = escape_label(text, max_length)
        unique_labels.append(label + "\N{ZERO WIDTH SPACE}" * occurrence_counts[label])
        occurrence_counts[label] += 1
    return unique_labels
