"""Results side by side. A result's label gives it its colour, dash, symbol and hatching."""

from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from imputers.analysis.density import DensityCurve
from imputers.analysis.overlays import Correlations, Distribution, Scatter, Variances
from imputers.arrays import Vector
from viz import theme
from viz.theme import apply_theme, escape_label, escape_labels, get_method_colour

MAX_PANEL_COLUMNS = 3
MAX_TICKS = 20


def get_method_marker(method: str, size: int = 9, **options: Any) -> dict[str, Any]:
    return {
        "color": get_method_colour(method),
        "symbol": theme.get_method_symbol(method),
        "size": size,
        **options,
    }


def distribution(
    summary: Distribution, part: Literal["filled", "completed"] = "filled", cumulative: bool = False
) -> go.Figure:
    """Overlay each result's distribution of one column on the observed distribution.

    Parameters
    ----------
    summary : Distribution
        From `imputers.analysis.overlays.distribution`.
    part : {"filled", "completed"}
        Plot the imputed values alone, or the completed column.
    cumulative : bool
        Plot the cumulative distribution instead of the density.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> from imputers.analysis import overlays
    >>> results = {"mean": imputers.impute(table, "mean")}
    >>> [trace.name for trace in distribution(overlays.distribution(table, results, "Ozone")).data]
    ['Observed', 'mean']
    """
    curves = summary.imputed if part == "filled" else summary.completed
    truth = summary.true_imputed if part == "filled" else summary.true_completed
    plot = _plot_proportions if summary.levels else _plot_densities
    figure = plot(summary, curves, truth, cumulative)
    figure.update_xaxes(title=escape_label(summary.column, 60))
    return apply_theme(figure, 340, showlegend=True)


def _plot_proportions(
    summary: Distribution, curves: dict[str, DensityCurve], truth: DensityCurve | None, cumulative: bool
) -> go.Figure:
    series = [("Observed", summary.observed, theme.OBSERVED, "")]
    series += [("Truth", truth, theme.TRUTH, "+")] if truth else []
    series += [
        (name, curve, get_method_colour(name), theme.get_method_hatch(name)) for name, curve in curves.items()
    ]
    bars = [
        go.Bar(
            x=escape_labels(summary.levels, 18),
            y=curve.cumulative if cumulative else curve.densities,
            name=escape_label(name),
            marker={"color": colour, "pattern": {"shape": hatch, "fillmode": "overlay", "solidity": 0.15}},
            hovertemplate="%{x}: %{y:.1%}",
        )
        for name, curve, colour, hatch in series
    ]
    title = "Cumulative proportion" if cumulative else "Proportion"
    return go.Figure(bars).update_xaxes(type="category").update_yaxes(title=title, tickformat=".0%")


def _plot_densities(
    summary: Distribution, curves: dict[str, DensityCurve], truth: DensityCurve | None, cumulative: bool
) -> go.Figure:
    figure = go.Figure()

    def add_curve(name: str, curve: DensityCurve, line: dict[str, Any], **options: Any) -> None:
        y = curve.cumulative if cumulative else curve.densities
        hover = "%{y:.0%} up to %{x:.4~g}" if cumulative else "%{x:.4~g}"
        figure.add_scatter(
            x=summary.grid,
            y=y,
            name=escape_label(name),
            mode="lines",
            line=line,
            hovertemplate=hover,
            **options,
        )

    fill_colour = theme.with_opacity(theme.OBSERVED, 0.25)
    add_curve(
        "Observed",
        summary.observed,
        {"color": theme.OBSERVED, "width": 1},
        fill="tozeroy",
        fillcolor=fill_colour,
    )
    if truth:
        add_curve("Truth", truth, {"color": theme.TRUTH, "width": 3.5, "dash": "dot"})
    for name, curve in curves.items():
        add_curve(
            name, curve, {"color": get_method_colour(name), "width": 2.2, "dash": theme.get_method_dash(name)}
        )
    if cumulative:
        return figure.update_yaxes(title="Cumulative proportion", tickformat=".0%", range=[0, 1.02])
    # A constant imputation makes a spike that would flatten the other curves, so it may run off the top.
    peaks = [curve.densities.max() for curve in (summary.observed, truth, *curves.values()) if curve]
    y_max = min(max(peaks), 3 * summary.observed.densities.max())
    return figure.update_yaxes(title="Density", showticklabels=False, range=[0, 1.06 * y_max])


def create_row_figure(names: tuple[str, ...], series_count: int) -> tuple[go.Figure, list[Vector], int]:
    """A figure with one row per name, each series' positions within the rows, and a height that fits them."""
    rows = np.arange(len(names), dtype=np.float64)
    figure = go.Figure().update_yaxes(
        tickvals=rows,
        ticktext=escape_labels(names),
        range=[len(names) - 0.5, -0.5],
        showgrid=False,
        zeroline=False,
    )
    stripe = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "line_width": 0, "layer": "below"}
    fill_colour = theme.with_opacity(theme.OBSERVED, 0.08)
    figure.update_layout(
        shapes=[stripe | {"y0": y - 0.5, "y1": y + 0.5, "fillcolor": fill_colour} for y in rows[::2]]
    )
    positions = [rows + 0.8 * ((k + 0.5) / series_count - 0.5) for k in range(series_count)]
    return figure, positions, max(300, 120 + len(names) * min(max(24, 8 * series_count), 60))


def variances(summary: Variances) -> go.Figure:
    """Plot each completed column's variance ratio; a bar spans the m imputed datasets.

    Parameters
    ----------
    summary : Variances
        From `imputers.analysis.overlays.variances`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> from imputers.analysis import overlays
    >>> results = {"mean": imputers.impute(table, "mean")}
    >>> variances(overlays.variances(table, results)).data[0].name
    'mean'
    """
    figure, positions, height = create_row_figure(
        summary.columns, len(summary.ratios) + summary.is_relative_to_truth
    )
    trace_options = {
        "mode": "markers",
        "text": escape_labels(summary.columns, 60),
        "hovertemplate": "%{text}: %{x:.0%}",
    }
    if summary.is_relative_to_truth:
        observed_marker = {"color": theme.OBSERVED, "symbol": "circle-open", "size": 9}
        figure.add_scatter(
            x=summary.observed_ratios,
            y=positions[-1],
            name="Observed",
            marker=observed_marker,
            **trace_options,
        )
    for (name, (mean, minimum, maximum)), y in zip(summary.ratios.items(), positions, strict=False):
        error_bars = {
            "array": maximum - mean,
            "arrayminus": mean - minimum,
            "width": 0,
            "color": get_method_colour(name),
        }
        figure.add_scatter(
            x=mean,
            y=y,
            name=escape_label(name),
            marker=get_method_marker(name),
            error_x=error_bars,
            **trace_options,
        )
    figure.add_vline(
        1, line={"color": theme.TRUTH if summary.is_relative_to_truth else theme.FOREGROUND, "dash": "dash"}
    )
    reference = "true" if summary.is_relative_to_truth else "observed"
    figure.update_xaxes(title=f"Variance after imputation, relative to the {reference}", tickformat=".1~%")
    return apply_theme(figure, height, showlegend=True)


def plot_between_imputations(summary: Variances) -> go.Figure:
    """Plot the SD of a cell's imputed values across the imputed datasets."""
    figure, positions, height = create_row_figure(summary.columns, len(summary.ratios))
    for name, y in zip(summary.ratios, positions, strict=True):
        if name in summary.between_sd_ratios:
            figure.add_scatter(
                x=summary.between_sd_ratios[name],
                y=y,
                cliponaxis=False,
                name=escape_label(name),
                mode="markers",
                marker=get_method_marker(name),
                text=escape_labels(summary.columns, 60),
                hovertemplate="%{text}: %{x:.0%}",
            )
    figure.update_xaxes(
        title="SD between imputations, relative to the column's SD", tickformat=".0%", rangemode="tozero"
    )
    return apply_theme(figure, height, showlegend=True)


def correlations(summary: Correlations) -> go.Figure:
    """Plot the change in each pairwise correlation against its observed value.

    Parameters
    ----------
    summary : Correlations
        From `imputers.analysis.overlays.correlations`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> from imputers.analysis import overlays
    >>> results = {"mean": imputers.impute(table, "mean")}
    >>> correlations(overlays.correlations(table, results)).data[0].name
    'mean'
    """
    figure = go.Figure()
    pairs = [f"{escape_label(a, 20)} and {escape_label(b, 20)}" for a, b in summary.pairs]
    for name, completed_correlations in summary.completed.items():
        figure.add_scatter(
            x=summary.observed.astype(np.float32),
            y=(completed_correlations - summary.observed).astype(np.float32),
            name=escape_label(name),
            mode="markers",
            marker=get_method_marker(name, 9 if len(pairs) < 60 else 5, opacity=0.8),
            text=pairs,
            hovertemplate="%{text}: %{x:.2f}, moved by %{y:+.3f}",
        )
    figure.add_hline(0, line={"color": theme.FOREGROUND, "dash": "dash"})
    figure.update_xaxes(title="Correlation in the rows that have both values", range=[-1.03, 1.03])
    figure.update_yaxes(title="Change after imputation", tickformat=".3~f")
    return apply_theme(figure, 380, showlegend=True)


def scatter(summary: Scatter) -> go.Figure:
    """Plot one panel per result: complete cases in grey, and imputed rows on top.

    Parameters
    ----------
    summary : Scatter
        From `imputers.analysis.overlays.scatter`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> from imputers.analysis import overlays
    >>> results = {"mean": imputers.impute(table, "mean")}
    >>> len(scatter(overlays.scatter(table, results, "Ozone", "Wind")).data)
    2
    """
    panel_count = max(len(summary.imputed), 1)
    grid_columns = 2 if panel_count == 4 else min(panel_count, MAX_PANEL_COLUMNS)
    grid_rows = -(-panel_count // grid_columns)
    figure = make_subplots(
        grid_rows,
        grid_columns,
        shared_xaxes="all",
        shared_yaxes="all",
        subplot_titles=[escape_label(name) for name in summary.imputed],
        horizontal_spacing=0.03,
        vertical_spacing=0.2 / grid_rows,
    )
    observed_marker = {"color": theme.with_opacity(theme.OBSERVED, 0.4), "size": 5}
    for k, (name, imputed_points) in enumerate(summary.imputed.items()):
        for points, title, marker in (
            (summary.observed, "Observed", observed_marker),
            (imputed_points, escape_label(name), get_method_marker(name, 7)),
        ):
            trace = go.Scatter(x=points[:, 0], y=points[:, 1], name=title, mode="markers", marker=marker)
            figure.add_trace(trace, k // grid_columns + 1, k % grid_columns + 1)
    for update_axes, ticks in zip(
        (figure.update_xaxes, figure.update_yaxes), summary.tick_labels, strict=True
    ):
        if ticks:
            step = -(-len(ticks) // MAX_TICKS)
            update_axes(
                tickvals=list(range(0, len(ticks), step)),
                ticktext=escape_labels(ticks[::step], 14),
                zeroline=False,
            )
    for k in range(max(panel_count - grid_columns, 0), panel_count):
        figure.update_xaxes(
            title=escape_label(summary.columns[0]),
            showticklabels=True,
            row=k // grid_columns + 1,
            col=k % grid_columns + 1,
        )
    figure.update_yaxes(title=escape_label(summary.columns[1]), col=1)
    return apply_theme(figure, 70 + 280 * grid_rows, showlegend=False)
