"""How each kind of panel is drawn."""

from functools import singledispatch
from typing import Any

import numpy as np

from imputers.arrays import Vector
from imputers.lessons.panels import (
    Bars,
    CellGrid,
    CellState,
    Curve,
    Estimates,
    Histogram,
    Importances,
    IntervalStack,
    Panel,
    Scatter,
)
from viz import theme
from viz.lessons.subplot import TEXT_SIZE, TITLE_SIZE, Subplot
from viz.overlays import get_method_marker

CORRECT_COLOUR = theme.PALETTE[2]
CELL_STYLES = {
    CellState.OBSERVED: ("Observed", theme.with_opacity(theme.OBSERVED, 0.45), ""),
    CellState.MISSING: ("✕ Missing", theme.with_opacity(theme.MISSING, 0.75), "✕"),
    CellState.DEDUCED: ("= Deduced", theme.with_opacity(CORRECT_COLOUR, 0.7), "="),
    CellState.CORRECT: ("? Lucky guess", theme.with_opacity(theme.NOT_APPLICABLE, 0.7), "?"),
    CellState.INCORRECT: ("✕ Wrong", theme.with_opacity(theme.MISSING, 0.75), "✕"),
    CellState.DROPPED: ("– Dropped", theme.with_opacity(theme.OBSERVED, 0.12), "–"),
}


@singledispatch
def draw_panel(panel: Panel, subplot: Subplot) -> None:
    raise TypeError(f"No draw_panel implementation is registered for {type(panel).__name__}.")


def _format_method_label(method: str) -> str:
    return f"Imputed by {method}"


def _interleave_segments(starts: Any, endpoints: Any) -> Vector:
    """One coordinate of many separate lines, for a single trace."""
    return np.column_stack([starts, endpoints, np.full(len(starts), np.nan)]).ravel().astype(np.float32)


@draw_panel.register
def _draw_scatter(panel: Scatter, subplot: Subplot) -> None:
    x, y, highlight_mask, size = panel.x, panel.y, panel.highlight_mask, 9 if len(panel.x) <= 300 else 7
    observed_marker = {"color": theme.with_opacity(theme.OBSERVED, 0.6), "size": size - 1}
    subplot.add_trace(
        "scatter",
        "Observed",
        x=x[~highlight_mask],
        y=y[~highlight_mask],
        mode="markers",
        marker=observed_marker,
    )
    if not np.isnan(y[highlight_mask]).all():
        colour = theme.TRUTH if panel.imputed_values else theme.MISSING
        highlight_marker = {"color": colour, "symbol": "circle-open", "size": size, "line": {"width": 2}}
        subplot.add_trace(
            "scatter",
            panel.highlight_label,
            x=x[highlight_mask],
            y=y[highlight_mask],
            mode="markers",
            marker=highlight_marker,
        )
    for method, imputed_values in panel.imputed_values.items():
        name = _format_method_label(method) if len(panel.imputed_values) == 1 else method
        subplot.add_trace(
            "scatter",
            name,
            x=x[highlight_mask],
            y=imputed_values,
            mode="markers",
            marker=get_method_marker(method, size),
        )
    subplot.y_axis["range"] = panel.y_range


@draw_panel.register
def _draw_histogram(panel: Histogram, subplot: Subplot) -> None:
    x, width = (panel.edges[1:] + panel.edges[:-1]) / 2, 0.92 * np.diff(panel.edges)
    colour, name = (
        (theme.get_method_colour(panel.method), _format_method_label(panel.method))
        if panel.method
        else (theme.MISSING, panel.series_labels[1])
    )
    hatched = {"color": colour, "pattern": {"shape": "/", "fillmode": "overlay", "solidity": 0.12}}
    subplot.add_trace(
        "bar", panel.series_labels[0], x=x, y=panel.base_counts, width=width, marker={"color": theme.OBSERVED}
    )
    subplot.add_trace(
        "bar", name, x=x, y=panel.highlight_counts, base=panel.base_counts, width=width, marker=hatched
    )


def _lay_out_rows(subplot: Subplot, row_count: int) -> Vector:
    """Rows from the top down, each with room for its name above it."""
    subplot.y_axis |= {"visible": False, "range": [row_count - 0.55, -0.75]}
    return np.arange(row_count, dtype=float)


@draw_panel.register
def _draw_bars(panel: Bars, subplot: Subplot) -> None:
    rows, values = _lay_out_rows(subplot, len(panel.values)), list(panel.values.values())
    thickness = min(0.42, 0.13 * len(rows))
    bar = {"y": rows, "orientation": "h", "width": thickness}
    subplot.add_trace(
        "bar",
        x=[panel.axis_maximum] * len(rows),
        marker={"color": theme.with_opacity(theme.OBSERVED, 0.15)},
        **bar,
    )
    subplot.add_trace("bar", x=values, marker={"color": theme.ACCENT}, **bar)
    for row, (name, value) in zip(rows, panel.values.items(), strict=True):
        position = {"y": row - thickness / 2, "x_reference": "domain", "yanchor": "bottom"}
        subplot.add_annotation(name, 0, xanchor="left", **position)
        subplot.add_annotation(
            f"<b>{value:{panel.format_spec}}</b>", 1, xanchor="right", font={"size": TITLE_SIZE}, **position
        )
    subplot.x_axis |= {"visible": False, "range": [min(0, *values), panel.axis_maximum]}


@draw_panel.register
def _draw_estimates(panel: Estimates, subplot: Subplot) -> None:
    rows = _lay_out_rows(subplot, len(panel.intervals))
    endpoints = [panel.reference, *(end for interval in panel.intervals.values() for end in interval)]
    span = max(endpoints) - min(endpoints)
    left, right = min(endpoints) - 0.06 * span, max(endpoints) + 0.06 * span
    digits = max(1, 1 - int(np.floor(np.log10(span))))
    for row, (name, interval) in zip(rows, panel.intervals.items(), strict=True):
        excludes_reference = panel.marks_noncoverage and not interval.contains_value(panel.reference)
        colour = theme.MISSING if excludes_reference else theme.ACCENT
        subplot.add_trace(
            "scatter", x=interval[1:], y=[row, row], mode="lines", line={"color": colour, "width": 6}
        )
        point = {"color": colour, "size": 17, "symbol": "x" if excludes_reference else "circle"}
        verdict = (
            ("Misses the truth" if excludes_reference else "Holds the truth")
            if panel.marks_noncoverage
            else None
        )
        subplot.add_trace("scatter", verdict, x=interval[:1], y=[row], mode="markers", marker=point)
        # The name runs towards the middle, and starts past the reference line if that is in its way.
        extends_right = interval.estimate < (left + right) / 2
        end, side, shift = (interval.low, "left", 6) if extends_right else (interval.high, "right", -6)
        x = panel.reference if interval.contains_value(panel.reference) else end
        label = f"{name}: <b>{interval.estimate:.{digits}f}</b>"
        subplot.add_annotation(label, x, row, xanchor=side, xshift=shift, yanchor="bottom", yshift=5)
    subplot.add_reference_line(panel.reference_label, x=panel.reference)
    subplot.x_axis["range"] = [left, right]


@draw_panel.register
def _draw_interval_stack(panel: IntervalStack, subplot: Subplot) -> None:
    order = np.argsort(panel.low + panel.high)
    low, high, rows = panel.low[order], panel.high[order], np.arange(len(order))
    coverage_mask = (low <= panel.truth) & (panel.truth <= high)
    for name, colour, mask in (
        ("Holds the truth", theme.ACCENT, coverage_mask),
        ("Misses it", theme.MISSING, ~coverage_mask),
    ):
        x, y = _interleave_segments(low[mask], high[mask]), _interleave_segments(rows[mask], rows[mask])
        subplot.add_trace(
            "scatter",
            name,
            x=x,
            y=y,
            mode="lines",
            line={"color": theme.with_opacity(colour, 0.8), "width": 1.3},
        )
    subplot.add_reference_line("Truth", x=panel.truth)
    subplot.x_axis |= {"matches": "x" if subplot.index else None, "nticks": 4, "tickangle": 0}
    subplot.y_axis |= {"visible": False, "range": [-2, panel.repeat_count + 1]}


@draw_panel.register
def _draw_curve(panel: Curve, subplot: Subplot) -> None:
    x, y, k = panel.x, panel.y, panel.selected_index
    point: dict[str, Any] = {"marker": {"color": theme.ACCENT, "size": 18}}
    if panel.band:
        low, high = panel.band
        band_style = {
            "fill": "toself",
            "fillcolor": theme.with_opacity(theme.ACCENT, 0.18),
            "line": {"width": 0},
        }
        subplot.add_trace(
            "scatter", x=np.append(x, x[::-1]), y=np.append(low, high[::-1]), mode="lines", **band_style
        )
        error_bars = {"array": [high[k] - y[k]], "arrayminus": [y[k] - low[k]]}
        point["error_y"] = {"color": theme.ACCENT, "thickness": 5, "width": 9, **error_bars}
    subplot.add_trace("scatter", x=x, y=y, mode="lines", line={"color": theme.ACCENT, "width": 4})
    subplot.add_trace("scatter", x=x[[k]], y=y[[k]], mode="markers", **point)
    subplot.x_axis["range"] = [x[0] - 0.04 * np.ptp(x), x[-1] + 0.04 * np.ptp(x)]
    subplot.y_axis["rangemode"] = "tozero"
    if panel.zero_label:
        subplot.add_reference_line(panel.zero_label, y=0)


@draw_panel.register
def _draw_importances(panel: Importances, subplot: Subplot) -> None:
    group_count, bars_per_group = panel.before.shape
    x = (np.arange(group_count)[:, None] * (bars_per_group + 0.8) + np.arange(bars_per_group)).ravel()
    importances = panel.before if panel.after is None else panel.after
    name = None if panel.after is None else "With the remedy"
    subplot.add_trace("bar", name, x=x, y=importances.ravel(), width=0.85, marker={"color": theme.ACCENT})
    if panel.after is not None:
        outline = {"color": theme.TRANSPARENT, "line": {"color": theme.MISSING, "width": 3}}
        subplot.add_trace("bar", "With no remedy", x=x, y=panel.before.ravel(), width=0.85, marker=outline)
    for center, group in zip(x.reshape(group_count, bars_per_group).mean(axis=1), panel.groups, strict=True):
        subplot.add_annotation(f"<b>{group}</b>", center, 1, y_reference="domain", yanchor="top")
    subplot.x_axis |= {"tickvals": x, "ticktext": list(panel.missing_counts) * group_count, "nticks": None}
    subplot.y_axis |= {"tickformat": ".0%", "range": [0, 1.18 * max(importances.max(), panel.before.max())]}


@draw_panel.register
def _draw_cell_grid(panel: CellGrid, subplot: Subplot) -> None:
    row_count, column_count = panel.states.shape
    for state, (name, colour, sign) in CELL_STYLES.items():
        rows, columns = np.nonzero(panel.states == state)
        if not len(rows):
            continue
        tiles = {"x": columns, "y": np.full(len(rows), 0.88), "base": rows - 0.44, "width": 0.92}
        subplot.add_trace("bar", name, marker={"color": colour}, **tiles)
        cell_texts = [""] * len(rows) if panel.texts is None else panel.texts[rows, columns]
        labels = [f"<b>{sign}{text}</b>" if sign else text for text in cell_texts]
        size = {"size": 13 if panel.texts is None else TEXT_SIZE + 1}
        subplot.add_trace("scatter", x=columns, y=rows, mode="text", text=labels, textfont=size)
    for axis, names in ((subplot.x_axis, panel.column_names), (subplot.y_axis, panel.row_names)):
        axis |= {"tickvals": list(range(len(names))), "ticktext": list(names), "showticklabels": bool(names)}
        axis |= {"showgrid": False, "showline": False, "tickangle": 0}
    subplot.x_axis["range"], subplot.y_axis["range"] = [-0.5, column_count - 0.5], [row_count - 0.5, -0.5]
