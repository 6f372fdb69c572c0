"""A scene's panels side by side, in one figure."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import plotly.graph_objects as go

from imputers.lessons.panels import IntervalStack, Panel, Scatter
from viz import theme
from viz.lessons.panels import draw_panel
from viz.lessons.subplot import TEXT_SIZE, TITLE_SIZE, Subplot

HEIGHT, LINE_HEIGHT = 380, 22
_AXIS_FONTS = {"tickfont": {"size": TEXT_SIZE - 1}, "title": {"font": {"size": TEXT_SIZE}, "standoff": 6}}


def plot_scene(panels: Sequence[Panel]) -> go.Figure:
    # Panels of one type share their scales, so only the first needs room for a vertical axis.
    shares_y_axis = all(isinstance(panel, Scatter) for panel in panels) or isinstance(
        panels[0], IntervalStack
    )
    spacing = 0.025 if shares_y_axis else 0.09
    edges = np.cumsum([0, *(panel.relative_width for panel in panels)])
    subtitle_line_count = max(panel.subtitle.count("<br>") + bool(panel.subtitle) for panel in panels)
    layout: dict[str, Any] = {"shapes": [], "annotations": []}
    traces, legend_names = [], set()
    for index, (panel, (start, end)) in enumerate(
        zip(panels, pairwise(edges * (1 + spacing) / edges[-1]), strict=True)
    ):
        subplot = Subplot(index)
        axis_defaults = {"zeroline": False, "fixedrange": True, "nticks": 6}
        subplot.x_axis = axis_defaults | {
            "domain": [start, min(end - spacing, 1)],
            "anchor": f"y{subplot.suffix}",
            "showgrid": False,
        }
        subplot.y_axis = axis_defaults | {"anchor": f"x{subplot.suffix}"}
        subplot.x_axis["title"], subplot.y_axis["title"] = (
            theme.escape_label(text, 60) for text in (panel.x_label, panel.y_label)
        )
        draw_panel(panel, subplot)
        if shares_y_axis and index:
            subplot.y_axis |= {"matches": "y", "showticklabels": False, "title": None}
        _add_heading(subplot, panel, subtitle_line_count)
        for trace in subplot.traces:
            trace["showlegend"] &= trace["name"] not in legend_names
            legend_names.add(trace["name"])
        traces += subplot.traces
        layout["shapes"] += subplot.shapes
        layout["annotations"] += subplot.annotations
        layout |= {f"xaxis{subplot.suffix}": subplot.x_axis, f"yaxis{subplot.suffix}": subplot.y_axis}
    top_margin = 8 + (TITLE_SIZE + 8) * bool(panels[0].title) + LINE_HEIGHT * subtitle_line_count
    figure = theme.apply_theme(go.Figure(traces, layout), HEIGHT, barmode="overlay", dragmode=False)
    return apply_projector_style(figure, margin={"t": top_margin, "r": 8}, showlegend=legend_names != {None})


def _add_heading(subplot: Subplot, panel: Panel, subtitle_line_count: int) -> None:
    position = {
        "x_reference": "domain",
        "y_reference": "domain",
        "xanchor": "left",
        "yanchor": "bottom",
        "align": "left",
    }
    if panel.title:
        subplot.add_annotation(
            f"<b>{panel.title}</b>",
            0,
            1,
            yshift=LINE_HEIGHT * subtitle_line_count + 4,
            font={"size": TITLE_SIZE},
            **position,
        )
    if panel.subtitle:
        subplot.add_annotation(panel.subtitle, 0, 1, yshift=3, **position)


def apply_projector_style(figure: go.Figure, **layout: Any) -> go.Figure:
    """Enlarge the fonts for projection, and put the legend underneath."""
    legend = {
        "font": {"size": TEXT_SIZE},
        "itemsizing": "constant",
        "yref": "container",
        "y": 0,
        "yanchor": "bottom",
    }
    figure.update_xaxes(_AXIS_FONTS).update_yaxes(_AXIS_FONTS)
    return figure.update_layout(font={"size": TEXT_SIZE}, legend=legend, **layout)


def arrange_side_by_side(distribution: go.Figure, variances: go.Figure) -> tuple[go.Figure, go.Figure]:
    """The two overlays, fitted to stand side by side. The second has direct labels."""
    apply_projector_style(distribution, height=HEIGHT, margin={"t": 8})
    apply_projector_style(variances, height=HEIGHT, margin={"t": 8, "l": 30, "r": 30}, showlegend=False)
    for trace in variances.data:
        trace.update(mode="markers+text", text=[trace.name], textposition="top center", cliponaxis=False)
    variances.update_traces(marker={"size": 16}).update_yaxes(showticklabels=False)
    return distribution, variances.update_xaxes(title_text="Proportion of the true variance", nticks=4)
