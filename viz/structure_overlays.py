"""Results side by side, for a table with clusters or time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from imputers.analysis.structure_overlays import Stretch
from viz import theme
from viz.overlays import MAX_PANEL_COLUMNS, get_method_marker
from viz.structure_patterns import apply_time_axes, convert_times, create_observed_trace
from viz.theme import apply_theme, escape_label, escape_labels, get_method_colour


def _create_traces(stretch: Stretch) -> list[go.Scatter]:
    traces = [create_observed_trace(stretch.observed)]
    for label, path in stretch.imputed.items():
        breaks = np.flatnonzero(~path.follows_previous)[1:]
        times, values, low, high = np.insert(
            np.vstack([path.times, path.values, path.interval]), breaks, np.nan, axis=1
        )
        colour = get_method_colour(label)
        error_bars = {"array": high - values, "arrayminus": values - low, "width": 0, "thickness": 3}
        traces.append(
            go.Scatter(
                x=convert_times(stretch.observed, times),
                y=values,
                name=escape_label(label),
                mode="lines+markers",
                line={"color": colour, "width": 1.5, "dash": theme.get_method_dash(label)},
                marker=get_method_marker(label, 6),
                error_y=error_bars | {"color": theme.with_opacity(colour, 0.25)},
            )
        )
    return traces


def plot_stretch(stretch: Stretch) -> go.Figure:
    return apply_time_axes(go.Figure(_create_traces(stretch)), stretch.observed).update_layout(height=420)


def plot_trajectories(stretches: Mapping[str, Stretch]) -> go.Figure:
    """One panel for each subject."""
    column_count = min(len(stretches), MAX_PANEL_COLUMNS)
    row_count = -(-len(stretches) // column_count)
    figure = make_subplots(
        row_count, column_count, subplot_titles=escape_labels(stretches), vertical_spacing=0.3 / row_count
    )
    legend_names: set[str] = set()
    for index, stretch in enumerate(stretches.values()):
        row, column = divmod(index, column_count)
        for trace in _create_traces(stretch):
            trace.update(legendgroup=trace.name, showlegend=trace.name not in legend_names)
            figure.add_trace(trace, row + 1, column + 1)
            legend_names.add(trace.name)
    line = next(iter(stretches.values())).observed
    figure.update_xaxes(type="date" if line.is_date else "linear").update_annotations(font_size=13)
    figure.update_xaxes(title=escape_label(line.time_name), row=row_count)
    figure.update_yaxes(title=escape_label(line.column), col=1)
    return apply_theme(figure, 100 + 220 * row_count, margin={"t": 64}, legend={"y": 1 + 0.12 / row_count})


def plot_variance_components(components: pd.DataFrame) -> go.Figure:
    labels = escape_labels(components.index)
    figure = go.Figure()
    figure.add_bar(x=components["between"], y=labels, name="Between clusters", marker_color=theme.ACCENT)
    figure.add_bar(
        x=components["within"],
        y=labels,
        name="Within clusters",
        marker_color=theme.OBSERVED,
        text=["" if np.isnan(icc) else f"ICC {icc:.2f}" for icc in components["icc"]],
        textposition="outside",
        cliponaxis=False,
    )
    return apply_theme(
        figure.update_traces(orientation="h"),
        120 + 40 * len(labels),
        barmode="stack",
        xaxis={"title": "Variance"},
        yaxis={"type": "category", "autorange": "reversed"},
        margin={"r": 70},
        legend={"traceorder": "normal"},
    )


def plot_autocorrelations(autocorrelations: pd.DataFrame) -> go.Figure:
    """The first column is the observed autocorrelation, and each other is a result's."""
    figure = go.Figure()
    for index, (label, values) in enumerate(autocorrelations.items()):
        name = str(label)
        line = (
            {"color": get_method_colour(name), "dash": theme.get_method_dash(name)}
            if index
            else {"color": theme.OBSERVED, "width": 5}
        )
        figure.add_scatter(x=values.index, y=values, name=escape_label(name), mode="lines", line=line)
    return apply_theme(figure, 380, xaxis={"title": "Lag, in time steps"}, yaxis={"title": "Autocorrelation"})
