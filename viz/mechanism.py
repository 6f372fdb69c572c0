"""Figures of the missingness mechanism."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from imputers.diagnostics.little import SIGNIFICANCE_LEVEL
from imputers.diagnostics.mean_differences import Margin, Margins
from imputers.schema import Kind
from viz.theme import FOREGROUND, MISSING, OBSERVED, apply_theme, escape_label, escape_labels, with_opacity

MAX_EFFECTS = 25


def plot_effects(pairs: pd.DataFrame) -> go.Figure:
    """One incomplete column's rows of `Differences.pairs`, as effect sizes with their intervals."""
    pairs = pairs.head(MAX_EFFECTS)
    column_levels = zip(pairs.column, pairs.level, strict=True)
    names = escape_labels((f"{column} = {level}" if level else column for column, level in column_levels), 36)
    pairs, figure = pairs.assign(name=names), go.Figure()
    is_significant = pairs.p_value < SIGNIFICANCE_LEVEL
    for title, subset, colour, symbol in (
        ("Clear difference", pairs[is_significant], MISSING, "diamond"),
        ("Could be chance", pairs[~is_significant], OBSERVED, "circle-open"),
    ):
        figure.add_scatter(
            x=subset.effect,
            y=subset.name,
            name=title,
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 10},
            error_x={"array": subset.high - subset.effect, "color": colour, "width": 0},
            customdata=subset[["low", "high", "p_value"]],
            hovertemplate="%{y}: %{x:.2f} (%{customdata[0]:.2f} to %{customdata[1]:.2f})<br>"
            "corrected p %{customdata[2]:.2g}<extra></extra>",
        )
    zero_line = {"zerolinecolor": FOREGROUND, "zerolinewidth": 1, "zeroline": True, "rangemode": "tozero"}
    xaxis = {"title": "← lower where it is missing · standard deviations · higher →"} | zero_line
    yaxis = {"type": "category", "categoryarray": names, "autorange": "reversed", "dtick": 1}
    return apply_theme(figure, 130 + 26 * len(names), xaxis=xaxis, yaxis=yaxis, showlegend=True)


def plot_margins(margins: Margins) -> go.Figure:
    """A scatter of two columns. Each margin holds the rows that miss the other, beside those that do not."""
    x, y, rng = margins.x, margins.y, np.random.default_rng(0)

    def add_jitter(margin: Margin, values: np.ndarray) -> np.ndarray:
        return _to_axis_units(margin, values + rng.uniform(-margin.jitter, margin.jitter, len(values)))

    observed_marker = {"color": with_opacity(OBSERVED, 0.65), "size": 6}
    observed_label = f"Both observed ({margins.both_observed_count:,})"
    figure = go.Figure(
        go.Scatter(
            x=add_jitter(x, x.paired_values),
            y=add_jitter(y, y.paired_values),
            mode="markers",
            marker=observed_marker,
            name=observed_label,
        )
    )
    for margin, other, value_axis, margin_axis, symbol in (
        (x, y, "x", "y", "triangle-up"),
        (y, x, "y", "x", "triangle-right"),
    ):
        axis_assignment = {f"{margin_axis}axis": f"{margin_axis}2"}
        figure.add_scatter(
            mode="markers",
            name=f"{escape_label(other.name)} missing ({margin.unpaired_count:,})",
            marker={"color": with_opacity(MISSING, 0.7), "symbol": symbol, "size": 8},
            hoverinfo=f"{value_axis}+name",
            **{
                value_axis: add_jitter(margin, margin.unpaired_values),
                margin_axis: rng.uniform(1.7, 2.3, len(margin.unpaired_values)),
            }
            | axis_assignment,
        )
        for position, (five_number_summary, colour) in enumerate(
            zip(margin.quartiles, (OBSERVED, MISSING), strict=True)
        ):
            if margin.kind != Kind.CATEGORY and not np.isnan(five_number_summary).any():
                box = dict(
                    zip(
                        ("lowerfence", "q1", "median", "q3", "upperfence"),
                        _to_axis_units(margin, five_number_summary)[:, None],
                        strict=True,
                    )
                )
                figure.add_box(
                    orientation="h" if value_axis == "x" else "v",
                    line={"color": colour, "width": 1.5},
                    width=0.7,
                    showlegend=False,
                    hoverinfo=value_axis,
                    **box | axis_assignment | {margin_axis: [position]},
                )
    margin_layout = {"range": [-0.6, 2.6], "visible": False, "fixedrange": True}
    return apply_theme(
        figure,
        500,
        xaxis=_build_axis_layout(x) | {"domain": [0.11, 1], "anchor": "y2"},
        yaxis=_build_axis_layout(y) | {"domain": [0.18, 1], "anchor": "x2"},
        xaxis2=margin_layout | {"domain": [0, 0.1]},
        yaxis2=margin_layout | {"domain": [0, 0.16]},
    )


def _to_axis_units(margin: Margin, values: np.ndarray) -> np.ndarray:
    return values * 1000 if margin.kind == Kind.DATE else values  # a date axis counts milliseconds


def _build_axis_layout(margin: Margin) -> dict:
    axis = {
        "title": escape_label(margin.name, 50),
        "zeroline": False,
        "type": "date" if margin.kind == Kind.DATE else "linear",
    }
    ticks = {"tickvals": list(range(len(margin.levels))), "ticktext": escape_labels(margin.levels, 18)}
    return axis | ticks if margin.levels else axis
