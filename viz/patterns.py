"""Figures of missing-value counts and patterns."""

from itertools import compress

import numpy as np
import plotly.graph_objects as go

from imputers.diagnostics.group_missingness import GroupMissingness
from imputers.diagnostics.patterns import CoMissingness, Missingness
from imputers.formatting import format_names, format_percent
from viz.theme import (
    ACCENT,
    DASHES,
    GRID,
    MISSING,
    OBSERVED,
    PALETTE,
    SYMBOLS,
    apply_theme,
    escape_label,
    escape_labels,
)

NEUTRAL_COLOUR = "#E4E8ED"
"""Opaque, because Plotly picks the colour of a cell's text as if the page were white."""
MAX_BARS = 120
MAX_PATTERNS = 15
MAX_PATTERN_COLUMNS = 40
MAX_LINES = 8
MAX_ANNOTATED_COLUMNS = 14
"""A heatmap with up to this many cells across has their values written in."""


def _build_name_axis(names: list[str]) -> dict:
    """A y axis with `names` at 0, 1, 2 ..."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }


def _compute_height(line_count: int, padding: int = 90) -> int:
    return padding + line_count * (28 if line_count <= 15 else 17)


def plot_missing_bars(summary: Missingness) -> go.Figure:
    """A bar for each of the most incomplete columns."""
    columns = summary.incomplete_columns[:MAX_BARS]
    fractions, names = (
        summary.missing_fractions[columns],
        escape_labels(summary.column_names[j] for j in columns),
    )
    texts = [
        f"{escape_label(format_percent(fraction))} ({count:,})"
        for fraction, count in zip(fractions, summary.missing_counts[columns], strict=True)
    ]
    bars = go.Bar(
        x=fractions,
        y=names,
        orientation="h",
        marker_color=MISSING,
        text=texts,
        textposition="outside",
        cliponaxis=False,
        hovertemplate="%{y}: %{text}<extra></extra>",
    )
    xaxis = {
        "title": "Proportion missing",
        "tickformat": ".2~%",
        "range": [0, min(1, 1.1 * fractions.max(initial=0.01))],
    }
    yaxis = {"type": "category", "autorange": "reversed", "dtick": 1}
    return apply_theme(
        go.Figure(bars), _compute_height(len(names), 80), xaxis=xaxis, yaxis=yaxis, margin={"r": 110, "t": 24}
    )


def plot_upset(summary: Missingness) -> go.Figure:
    """The commonest patterns: a bar for each one's rows, above dots for the columns that it misses."""
    patterns, counts = summary.patterns[:MAX_PATTERNS], summary.pattern_row_counts[:MAX_PATTERNS]
    columns = summary.incomplete_columns[patterns[:, summary.incomplete_columns].any(axis=0)][
        :MAX_PATTERN_COLUMNS
    ]
    hover_texts = [
        f"{count:,} rows ({escape_label(format_percent(count / summary.row_count))})<br>"
        + (
            "miss " + escape_label(format_names(compress(summary.column_names, pattern), 5), 160)
            if pattern.any()
            else "are complete"
        )
        for pattern, count in zip(patterns, counts, strict=True)
    ]
    colours = np.where(patterns.any(axis=1), MISSING, OBSERVED)
    figure = go.Figure(
        go.Bar(
            y=counts,
            yaxis="y2",
            marker_color=colours,
            texttemplate="%{y:,}",
            textposition="outside",
            cliponaxis=False,
            hovertext=hover_texts,
            hoverinfo="text",
            width=0.6,
        )
    )
    pattern_matrix = patterns[:, columns]
    x, y = np.nonzero(~pattern_matrix)
    figure.add_scatter(x=x, y=y, mode="markers", marker={"color": GRID, "size": 7}, hoverinfo="skip")
    for position, missing_mask in enumerate(pattern_matrix):
        y = np.flatnonzero(missing_mask)
        figure.add_scatter(
            x=[position] * len(y),
            y=y,
            mode="lines+markers",
            marker={"size": 12},
            line={"color": MISSING},
            hovertext=hover_texts[position],
            hoverinfo="text",
        )
    height = _compute_height(len(columns), 250)
    domain_boundary = 1 - 200 / (height - 44)
    return apply_theme(
        figure,
        height,
        showlegend=False,
        xaxis={"visible": False, "range": [-0.6, max(len(counts), 6) - 0.4]},
        yaxis=_build_name_axis(escape_labels(summary.column_names[j] for j in columns))
        | {"domain": [0, domain_boundary]},
        yaxis2={"domain": [domain_boundary + 0.02, 1], "title": "Rows", "anchor": "x"},
    )


def _format_correlation(value: float) -> str:
    """Round so that only identical missingness reads 1."""
    if np.isnan(value):
        return "–"
    return f"{np.clip(value, -0.99, 0.99):.2f}" if abs(value) < 1 - 1e-12 else f"{value:.0f}"


def plot_nullity_correlation(co_missingness: CoMissingness) -> go.Figure:
    names = escape_labels(co_missingness.column_names, 22)
    heatmap = go.Heatmap(
        x=names,
        y=names,
        z=np.where(np.eye(len(names)), np.nan, co_missingness.correlation).astype(np.float32),
        zmin=-1,
        zmax=1,
        colorscale=((0, ACCENT), (0.5, NEUTRAL_COLOUR), (1, MISSING)),
        colorbar={
            "thickness": 12,
            "tickvals": [-1, 0, 1],
            "ticktext": ["-1 opposite", "0 unrelated", "1 together"],
        },
        text=[
            ["" if i == j else _format_correlation(value) for j, value in enumerate(row)]
            for i, row in enumerate(co_missingness.correlation)
        ],
        texttemplate="%{text}" if len(names) <= MAX_ANNOTATED_COLUMNS else None,
        customdata=co_missingness.both_missing_counts.astype(np.int32),
        hovertemplate="%{y} and %{x}<br>correlation %{text}<br>both missing in %{customdata:,} "
        "rows<extra></extra>",
        hoverongaps=False,
        xgap=1,
        ygap=1,
    )
    axis = {"type": "category", "showgrid": False}
    return apply_theme(
        go.Figure(heatmap),
        max(300, _compute_height(len(names), 160)),
        xaxis=axis,
        yaxis=axis | {"autorange": "reversed", "dtick": 1},
    )


def plot_dendrogram(co_missingness: CoMissingness) -> go.Figure:
    positions = [position for link, _ in co_missingness.dendrogram_links for position in (*link, None)]
    distances = [distance for _, link in co_missingness.dendrogram_links for distance in (*link, None)]
    lines = go.Scatter(
        x=distances,
        y=positions,
        mode="lines",
        line={"color": ACCENT},
        hovertemplate="%{x:.0%}<extra></extra>",
    )
    xaxis = {
        "title": "Proportion of their missing values that columns do not share",
        "tickformat": ".0%",
        "range": [-0.01, 1.02],
    }
    return apply_theme(
        go.Figure(lines),
        _compute_height(len(co_missingness.column_names), 120),
        xaxis=xaxis,
        yaxis=_build_name_axis(escape_labels(co_missingness.column_names)),
    )


def plot_flux(summary: Missingness) -> go.Figure:
    """Influx against outflux. Columns that fall on one point share a marker."""
    names_by_point: dict[tuple[float, float], list[str]] = {}
    for j in np.argsort(-summary.missing_fractions, kind="stable")[:1000]:
        names_by_point.setdefault((round(summary.influx[j], 2), round(summary.outflux[j], 2)), []).append(
            summary.column_names[j]
        )
    labelled_points: list[tuple[float, float]] = []
    texts = []
    for (x, y), names in names_by_point.items():
        has_room = all(abs(x - a) > 0.2 or abs(y - b) > 0.045 for a, b in labelled_points)
        labelled_points += [(x, y)] * has_room
        texts.append(
            (escape_label(names[0], 20) + f" and {len(names) - 1:,} more" * (len(names) > 1)) * has_room
        )
    figure = go.Figure(
        go.Scatter(x=[0, 1], y=[1, 0], mode="lines", line={"color": GRID, "dash": "dash"}, hoverinfo="skip")
    )
    figure.add_scatter(
        x=[x for x, _ in names_by_point],
        y=[y for _, y in names_by_point],
        mode="markers+text",
        text=texts,
        textposition="middle right",
        marker={"color": ACCENT, "size": 9},
        hovertext=[escape_label(format_names(names, 5), 120) for names in names_by_point.values()],
        hovertemplate="%{hovertext}<br>influx %{x}, outflux %{y}<extra></extra>",
    )
    xaxis = {"title": "Influx: how much is known where it is missing", "range": [-0.03, 1.15]}
    yaxis = {"title": "Outflux: how much it can help impute others", "range": [-0.05, 1.05]}
    return apply_theme(figure, 440, showlegend=False, xaxis=xaxis, yaxis=yaxis)


def plot_group_missingness(summary: GroupMissingness) -> go.Figure:
    """Lines along a scale or time, if there are few enough to follow; otherwise a heatmap."""
    groups, names = escape_labels(summary.group_labels), escape_labels(summary.column_names)
    fractions = (
        summary.missing_counts / np.where(summary.applicable_counts > 0, summary.applicable_counts, np.nan)
    ).T
    counts = np.stack([summary.missing_counts.T, summary.applicable_counts.T], axis=-1)
    hover = "%{x}: %{customdata[0]:,} of %{customdata[1]:,} missing"
    xaxis: dict[str, object] = {
        "type": "category",
        "title": escape_label(summary.group_column, 60),
        "showgrid": False,
        "nticks": 30,
    }
    if summary.is_ordered and len(names) <= MAX_LINES:
        figure = go.Figure()
        for i, name in enumerate(names):
            line = {"color": PALETTE[i], "dash": DASHES[i % len(DASHES)]}
            figure.add_scatter(
                x=groups,
                y=fractions[i],
                name=name,
                mode="lines+markers" if len(groups) <= MAX_BARS else "lines",
                line=line,
                marker={"symbol": SYMBOLS[i], "size": 8},
                customdata=counts[i],
                hovertemplate=hover,
            )
        yaxis: dict[str, object] = {"title": "Missing", "tickformat": ".2~%", "rangemode": "tozero"}
        return apply_theme(figure, 400, xaxis=xaxis, yaxis=yaxis, showlegend=True)
    heatmap = go.Heatmap(
        x=groups,
        y=names,
        z=fractions,
        zmin=0,
        zmax=1,
        colorscale=((0, NEUTRAL_COLOUR), (1e-9, "#F8E3CB"), (1, MISSING)),
        colorbar={"thickness": 12, "tickformat": ".0%", "title": "Missing"},
        text=[
            ["" if np.isnan(fraction) else escape_label(format_percent(fraction)) for fraction in row]
            for row in fractions
        ],
        texttemplate="%{text}" if len(groups) <= MAX_ANNOTATED_COLUMNS else None,
        customdata=counts,
        hovertemplate=f"%{{y}}<br>{hover}<extra></extra>",
        xgap=1,
        ygap=1,
    )
    yaxis = {"type": "category", "autorange": "reversed", "dtick": 1, "showgrid": False}
    return apply_theme(
        go.Figure(heatmap), max(260, _compute_height(len(names), 150)), xaxis=xaxis, yaxis=yaxis
    )
