"""Figures for a pooled analysis: the forest plot, the tipping point, and the chains' traces."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from viz import theme
lazy from imputers.analysis.convergence import Convergence
lazy from imputers.analysis.pooled_comparison import ForestData
lazy from imputers.analysis.sensitivity import SensitivityCurve
lazy from imputers.models.kaplan_meier import KaplanMeierResult
lazy from imputers.models.result_text import format_number_at_risk

MAX_CHAINS = 20
_REFERENCE_LINE = {"color": theme.FOREGROUND, "width": 1, "dash": "dot"}
_HEADING_POSITION = {
    "x": 0,
    "y": 1,
    "xref": "x domain",
    "yref": "y domain",
    "xanchor": "left",
    "yanchor": "bottom",
}


def _build_ratio_axis(low: float, high: float) -> dict[str, Any]:
    """A log axis with round ticks, for ratios whose logs run from `low` to `high`."""
    span = high - low
    if span < 1.2:
        return {"type": "log", "nticks": 7, "tickformat": "~g"}
    steps = (1, 2, 5) if span < 6 else (1,)
    ticks = [step * 10.0**power for power in range(-12, 13, 1 + int(span // 16)) for step in steps]
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


def plot_forest(summary: ForestData) -> go.Figure:
    """A panel per term: each method's interval, and beside it the two parts of that estimate's variance."""
    if summary.rows.empty:
        return theme.apply_theme(go.Figure(), 80)
    panels = list(summary.rows.groupby("label", sort=False))
    to_display_scale = np.exp if summary.ratio_name else np.asarray
    heights = [24 * len(rows) + 8 for _, rows in panels]
    panel_spacing = 58
    plot_height = sum(heights) + panel_spacing * (len(panels) - 1)
    figure = make_subplots(
        len(panels),
        2,
        shared_yaxes=True,
        column_widths=[0.76, 0.24],
        row_heights=heights,
        horizontal_spacing=0.04,
        vertical_spacing=panel_spacing / plot_height if len(panels) > 1 else 0,
    )
    for row, (name, rows) in enumerate(panels, start=1):
        methods, subplot = theme.escape_labels(rows["method"]), {"row": row, "col": 1}
        for method, fit in zip(methods, rows.itertuples(), strict=True):
            colour = theme.OBSERVED if fit.method == "listwise" else theme.get_method_colour(fit.method)
            estimate, low, high = to_display_scale([fit.estimate, fit.ci_low, fit.ci_high])
            figure.add_scatter(
                x=[estimate],
                y=[method],
                error_x={
                    "array": [high - estimate],
                    "arrayminus": [estimate - low],
                    "width": 0,
                    "color": colour,
                },
                marker={"color": colour, "size": 10, "symbol": theme.get_method_symbol(fit.method)},
                mode="markers",
                showlegend=False,
                hovertemplate=(
                    f"{method}: {estimate:.3g} ({low:.3g} to {high:.3g}), {fit.rows:,} rows<extra></extra>"
                ),
                **subplot,
            )
        max_variance = (rows["within"] + rows["between"]).max() or 1.0
        variance_components = {
            "within": ("Sampling (within imputations)", theme.OBSERVED, ""),
            "between": ("Missing values (between imputations)", theme.MISSING, "/"),
        }
        for component, (title, colour, hatch) in variance_components.items():
            figure.add_bar(
                x=rows[component] / max_variance,
                y=methods,
                customdata=rows[component],
                orientation="h",
                name=title,
                legendgroup=component,
                showlegend=row == 1,
                marker={"color": colour, "pattern": {"shape": hatch, "solidity": 0.6}},
                hovertemplate=f"{title}: %{{customdata:.3g}}<extra></extra>",
                row=row,
                col=2,
            )
        low, high = rows["ci_low"].min(), rows["ci_high"].max()
        if max(low, -high) < 4 * (high - low):  # mark the null value only if it is near the intervals
            null_value = float(to_display_scale(0.0))
            ends = [methods[0], methods[-1]]
            figure.add_scatter(
                x=[null_value] * 2,
                y=ends,
                mode="lines",
                opacity=0,
                showlegend=False,
                hoverinfo="skip",
                **subplot,
            )
            figure.add_vline(null_value, line=_REFERENCE_LINE, **subplot)
        figure.update_xaxes(
            _build_ratio_axis(min(low, 0), max(high, 0)) if summary.ratio_name else {},
            showgrid=True,
            zeroline=False,
            **subplot,
        )
        figure.update_xaxes(range=[0, 1], visible=False, row=row, col=2)
        figure.update_yaxes(type="category", range=[len(rows) - 0.5, -0.5], showgrid=False, row=row)
        figure.add_annotation(
            text=f"<b>{theme.escape_label(name, 70)}</b>", showarrow=False, **_HEADING_POSITION, **subplot
        )
    title = f"{(summary.ratio_name or 'estimate').capitalize()} with its 95% interval"
    figure.update_xaxes(title=title, row=len(panels), col=1)
    legend = {
        "orientation": "h",
        "x": 1,
        "xanchor": "right",
        "y": 1,
        "yref": "container",
        "yanchor": "top",
        "title": "Variance from",
    }
    return theme.apply_theme(
        figure, plot_height + 116, barmode="stack", bargap=0.4, legend=legend, margin={"t": 56, "b": 60}
    )


def plot_survival_curves(pooled: KaplanMeierResult) -> go.Figure:
    """Each group's pooled curve with its 95% band, above the numbers at risk."""
    at_risk, curve_height = pooled.at_risk, 320
    table_height = 22 * len(at_risk)
    labels = theme.escape_labels(at_risk.index)
    figure = make_subplots(
        2,
        1,
        shared_xaxes=True,
        row_heights=[curve_height, table_height],
        vertical_spacing=80 / (curve_height + table_height + 80),
    )
    for index, (label, (group, curve)) in enumerate(
        zip(labels, pooled.curves.groupby("group", sort=False), strict=True)
    ):
        colour = theme.PALETTE[index % len(theme.PALETTE)]
        shared = {"x": curve["time"], "mode": "lines", "legendgroup": label, "row": 1, "col": 1}
        band = {"line": {"shape": "hv", "width": 0}, "showlegend": False, "hoverinfo": "skip", **shared}
        figure.add_scatter(y=curve["ci_high"], **band)
        figure.add_scatter(
            y=curve["ci_low"], fill="tonexty", fillcolor=theme.with_opacity(colour, 0.16), **band
        )
        figure.add_scatter(
            y=curve["survival"],
            name=label,
            line={"shape": "hv", "color": colour, "dash": theme.DASHES[index % len(theme.DASHES)]},
            customdata=curve[["ci_low", "ci_high"]],
            hovertemplate="%{x:g}: %{y:.1%} (%{customdata[0]:.1%} to %{customdata[1]:.1%})",
            **shared,
        )
        figure.add_scatter(
            x=at_risk.columns,
            y=[label] * at_risk.shape[1],
            text=list(map(format_number_at_risk, at_risk.loc[group])),
            mode="text",
            textfont={"color": colour},
            cliponaxis=False,
            showlegend=False,
            hoverinfo="skip",
            row=2,
            col=1,
        )
    last_time = max(pooled.curves["time"].max(), at_risk.columns.max())
    figure.update_xaxes(range=[-0.03 * last_time, 1.02 * last_time], zeroline=False)
    figure.update_xaxes(title=theme.escape_label(pooled.duration_name, 60), showticklabels=True, row=1)
    figure.update_xaxes(visible=False, row=2)
    figure.update_yaxes(title="Survival", range=[0, 1.02], tickformat=".0%", row=1)
    figure.update_yaxes(type="category", range=[len(labels) - 0.5, -0.5], showgrid=False, row=2)
    figure.add_annotation(text="<b>Number at risk</b>", showarrow=False, row=2, col=1, **_HEADING_POSITION)
    return theme.apply_theme(figure, curve_height + table_height + 124, showlegend=len(labels) > 1)


def plot_tipping_curve(curve: SensitivityCurve) -> go.Figure:
    """The estimate and its interval against the departure from MAR, with each tipping point marked."""
    table, adjustment = curve.table, curve.adjustment
    to_y_scale = np.exp if curve.ratio_name else np.asarray
    to_x_scale = np.exp if adjustment.operation == "odds" else np.asarray
    x, (estimate, low, high) = (
        to_x_scale(table.index.to_numpy()),
        to_y_scale(table[["estimate", "ci_low", "ci_high"]].to_numpy().T),
    )
    imputed_template = (
        "mean of the imputed values %{customdata[2]:.3g}"
        if adjustment.level is None
        else "%{customdata[2]:.0%} of the imputed values"
    )
    figure = go.Figure()
    figure.add_scatter(
        x=[*x, *x[::-1]],
        y=[*high, *low[::-1]],
        fill="toself",
        fillcolor=theme.with_opacity(theme.ACCENT, 0.18),
        mode="none",
        name="95% interval",
        hoverinfo="skip",
    )
    figure.add_scatter(
        x=x,
        y=estimate,
        customdata=np.column_stack([low, high, table["fill_mean"]]),
        mode="lines+markers",
        line={"color": theme.ACCENT},
        name=(curve.ratio_name or "estimate").capitalize(),
        hovertemplate=(
            "%{y:.3g} (%{customdata[0]:.3g} to "
            f"%{{customdata[1]:.3g}})<br>{imputed_template}<extra></extra>"
        ),
    )
    against = table["estimate"].mean() if curve.against is None else curve.against
    reference_value = float(to_y_scale(against))
    figure.add_scatter(
        x=x[[0, -1]],
        y=[reference_value] * 2,
        visible=curve.against is not None,
        mode="lines",
        line=_REFERENCE_LINE,
        showlegend=False,
        hoverinfo="skip",
    )
    figure.add_scatter(
        x=[float(to_x_scale(adjustment.neutral_amount))],
        y=[float(to_y_scale(table.loc[adjustment.neutral_amount, "estimate"]))],
        mode="markers",
        marker={"symbol": "circle-open", "size": 15, "color": theme.ACCENT, "line": {"width": 2}},
        name="As imputed",
        hoverinfo="skip",
    )
    if curve.tipping_points:
        figure.add_scatter(
            x=to_x_scale(curve.tipping_points),
            y=[reference_value] * len(curve.tipping_points),
            text=[adjustment.format_amount(point) for point in curve.tipping_points],
            mode="markers+text",
            textposition="top center",
            marker={"symbol": "diamond", "size": 13, "color": theme.MISSING},
            name="Tipping point",
            cliponaxis=False,
            hovertemplate="%{text}<extra></extra>",
        )
    column = theme.escape_label(adjustment.column)
    level_label = "each higher level" if adjustment.level is None else theme.escape_label(adjustment.level)
    titles = {
        "shift": f"Added to the imputed values of {column}",
        "scale": f"Imputed values of {column} multiplied by",
        "odds": f"Odds of {level_label} in the imputed values of {column}, multiplied by",
    }
    figure.update_xaxes(
        _build_ratio_axis(*table.index[[0, -1]]) if adjustment.operation == "odds" else {},
        title=titles[adjustment.operation],
        zeroline=False,
    )
    span = min(table["ci_low"].min(), against), max(table["ci_high"].max(), against)
    figure.update_yaxes(
        _build_ratio_axis(*span) if curve.ratio_name else {},
        title=theme.escape_label(curve.label, 45),
        zeroline=False,
    )
    return theme.apply_theme(figure, 380)


def plot_traces(convergence: Convergence, column: str) -> go.Figure:
    """One line per chain: the mean and the SD of a column's imputed values after each iteration."""
    assert convergence.traces is not None
    column_index, iterations = (
        convergence.traces.columns.index(column),
        np.arange(convergence.traces.iteration_count) + 1,
    )
    figure = make_subplots(1, 2, subplot_titles=["Mean of the imputed values", "SD of the imputed values"])
    for col, moments in enumerate(
        (convergence.traces.mean[..., column_index], convergence.traces.sd[..., column_index]), start=1
    ):
        chain_line = {"color": theme.with_opacity(theme.ACCENT, 0.45), "width": 1}
        for i, chain in enumerate(moments[:MAX_CHAINS]):
            figure.add_scatter(
                x=iterations,
                y=chain,
                mode="lines",
                line=chain_line,
                name="One chain",
                showlegend=(i, col) == (0, 1),
                hoverinfo="skip",
                row=1,
                col=col,
            )
        average_line = {"color": theme.MISSING, "width": 3}
        figure.add_scatter(
            x=iterations,
            y=moments.mean(axis=0),
            line=average_line,
            mode="lines",
            name="Average of the chains",
            showlegend=col == 1,
            row=1,
            col=col,
        )
    figure.update_xaxes(title="Iteration", dtick=max(1, len(iterations) // 10))
    figure.update_annotations(font_size=13)
    return theme.apply_theme(figure, 320, legend={"y": 1.14}, margin={"t": 60})
