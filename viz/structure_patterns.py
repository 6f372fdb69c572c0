"""Figures of missing values by visit, by cluster and over time."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from imputers.arrays import Vector
from imputers.diagnostics.cluster_patterns import (
    FRACTION_BIN_COUNT,
    ClusterConcentration,
    VisitPatterns,
    VisitState,
)
from imputers.diagnostics.timeline import SeriesLine, Timeline
from viz import theme
from viz.theme import MISSING, OBSERVED, apply_theme, escape_label, escape_labels, with_opacity

MAX_MARKER_COUNT = 200
_STATE_STYLES = {
    VisitState.OBSERVED: ("Observed", with_opacity(OBSERVED, 0.35)),
    VisitState.INTERMITTENT: ("Intermittent", "#8866DD"),
    VisitState.DROPOUT: ("After dropout", MISSING),
    VisitState.NOT_APPLICABLE: ("Not applicable", theme.NOT_APPLICABLE),
}


def plot_visit_heatmap(patterns: VisitPatterns) -> go.Figure:
    names, colours = zip(*_STATE_STYLES.values(), strict=True)
    heatmap = go.Heatmap(
        x=escape_labels(patterns.visit_labels),
        y=escape_labels(patterns.subject_labels, 16),
        z=patterns.states,
        zmin=-0.5,
        zmax=len(colours) - 0.5,
        colorscale=[
            ((index + edge) / len(colours), colour) for index, colour in enumerate(colours) for edge in (0, 1)
        ],
        showscale=False,
        text=np.array(names)[patterns.states],
        hovertemplate="Subject %{y} at %{x}: %{text}<extra></extra>",
        xgap=1,
    )
    figure = go.Figure(heatmap)
    for state in np.unique(patterns.states):
        marker = {"color": colours[state], "symbol": "square", "size": 12}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=names[state])
    axis = {"type": "category", "showgrid": False}
    xaxis, yaxis = (
        axis | {"title": escape_label(patterns.time_name)},
        axis | {"title": "Subject", "autorange": "reversed"},
    )
    return apply_theme(figure, 380, xaxis=xaxis, yaxis=yaxis, showlegend=True)


def plot_dropout_curves(patterns: VisitPatterns, group_name: str | None) -> go.Figure:
    figure = go.Figure()
    for index, (group, fractions) in enumerate(patterns.retention.items()):
        figure.add_scatter(
            x=escape_labels(patterns.visit_labels),
            y=fractions,
            name=escape_label(group),
            mode="lines+markers",
            line={"shape": "hv", "dash": theme.DASHES[index % len(theme.DASHES)]},
            marker={"symbol": theme.SYMBOLS[index % len(theme.SYMBOLS)]},
        )
    return apply_theme(
        figure,
        380,
        xaxis={"type": "category", "title": escape_label(patterns.time_name)},
        yaxis={"title": "Subjects who have not dropped out", "tickformat": ".1~%"},
        legend_title=escape_label(group_name or ""),
    )


def plot_concentration(concentration: ClusterConcentration) -> go.Figure:
    labels = [
        "None",
        *(f"up to {(index + 1) / FRACTION_BIN_COUNT:.0%}" for index in range(FRACTION_BIN_COUNT)),
    ]
    bars = [
        go.Bar(x=labels, y=counts, name=name, marker_color=colour, hovertemplate="%{x}: %{y:,.1~f}")
        for counts, name, colour in zip(
            concentration.histograms,
            ("In this table", "Expected by chance"),
            (MISSING, OBSERVED),
            strict=True,
        )
    ]
    return apply_theme(
        go.Figure(bars),
        340,
        xaxis={"title": "Missing values in the cluster", "type": "category"},
        yaxis={"title": "Clusters"},
    )


def convert_times(line: SeriesLine, times: Vector) -> Vector:
    return times * 1000 if line.is_date else times  # a date axis counts milliseconds


def create_observed_trace(line: SeriesLine) -> go.Scatter:
    return go.Scatter(
        x=convert_times(line, line.times),
        y=line.values,
        name="Observed",
        mode="lines+markers",
        line={"color": OBSERVED, "width": 1.5},
        marker={"size": 5 if len(line.times) <= MAX_MARKER_COUNT else 2},
    )


def apply_time_axes(figure: go.Figure, line: SeriesLine) -> go.Figure:
    xaxis = {"title": escape_label(line.time_name), "type": "date" if line.is_date else "linear"}
    return apply_theme(figure, 360, xaxis=xaxis, yaxis={"title": escape_label(line.column)}, showlegend=True)


def plot_timeline(timeline: Timeline) -> go.Figure:
    """The series, with a band over each run of missing values."""
    line, spans = timeline.line, timeline.run_spans
    corners = np.column_stack([spans[:, [0, 0, 1, 1]], np.full(len(spans), np.nan)])
    bands = go.Scatter(
        x=convert_times(line, corners.ravel()),
        y=np.tile([0, 1, 1, 0, np.nan], len(spans)),
        yaxis="y2",
        name="Missing",
        mode="lines",
        fill="toself",
        fillcolor=with_opacity(MISSING, 0.3),
        line={"color": with_opacity(MISSING, 0.6), "width": 0.7},
        hoverinfo="skip",
    )
    figure = apply_time_axes(go.Figure([create_observed_trace(line), bands]), line)
    return figure.update_layout(
        yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    )


def plot_labelled_bars(values: pd.Series, x_title: str, y_title: str, number_format: str) -> go.Figure:
    bars = go.Bar(
        x=values.index,
        y=values,
        marker_color=MISSING,
        hovertemplate=f"%{{x}}: %{{y:{number_format}}}<extra></extra>",
    )
    return apply_theme(
        go.Figure(bars),
        260,
        xaxis={"title": x_title, "type": "category"},
        yaxis={"title": y_title, "tickformat": number_format},
    )
