"""Figures of a trial's sensitivity analyses."""

import numpy as np
import plotly.graph_objects as go

from viz import theme
from viz.theme import apply_theme, escape_label, escape_labels
lazy from imputers.analysis.trial import SensitivityGrid, TrialAnalysis

SIGNIFICANCE_LEVEL = 0.05


def plot_trial_effects(trial: TrialAnalysis) -> go.Figure:
    """A forest plot of the treatment effect under each assumption."""
    figure = go.Figure()
    terms = list(trial.effects.groupby("term", sort=False))
    assumptions = list(trial.effects.index.unique("assumption"))
    for index, (term, rows) in enumerate(terms):
        colour = theme.PALETTE[index % len(theme.PALETTE)]
        figure.add_scatter(
            x=rows["estimate"],
            y=np.arange(len(rows)) + 0.6 * ((index + 0.5) / len(terms) - 0.5),
            error_x={"array": rows["ci_high"] - rows["estimate"], "width": 0, "color": colour},
            mode="markers",
            marker={"color": colour, "size": 10, "symbol": theme.SYMBOLS[index % len(theme.SYMBOLS)]},
            name=escape_label(term, 50),
            customdata=rows[["ci_low", "ci_high"]],
            hovertemplate="%{x:.3g} (%{customdata[0]:.3g} to %{customdata[1]:.3g})",
        )
    figure.add_vline(0, line={"color": theme.FOREGROUND, "dash": "dot", "width": 1})
    figure.update_yaxes(
        tickvals=list(range(len(assumptions))),
        ticktext=[name.capitalize() for name in assumptions],
        autorange="reversed",
        zeroline=False,
    )
    figure.update_xaxes(
        title=f"Effect on {escape_label(trial.outcome)}, with its 95% interval", rangemode="tozero"
    )
    return apply_theme(figure, 340, showlegend=True)


def plot_trajectories(trial: TrialAnalysis) -> go.Figure:
    """The mean outcome by visit: a colour for each arm, and a dash for each assumption."""
    figure, trajectories = go.Figure(), trial.trajectories
    for arm_index, (arm, arm_rows) in enumerate(trajectories.groupby("arm", sort=False)):
        for index, (assumption, rows) in enumerate(arm_rows.groupby("assumption", sort=False)):
            figure.add_scatter(
                x=escape_labels(rows["visit"]),
                y=rows["mean"],
                mode="lines",
                line={"color": theme.PALETTE[arm_index % len(theme.PALETTE)], "dash": theme.DASHES[index]},
                name=assumption,
                legendgroup=str(arm_index),
                legendgrouptitle_text=escape_label(arm),
            )
    figure.update_xaxes(title="Visit", type="category").update_yaxes(
        title=f"Mean {escape_label(trial.outcome)}"
    )
    return apply_theme(figure, 340, legend={"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"})


def plot_sensitivity_grid(grid: SensitivityGrid) -> go.Figure:
    """A heatmap of the estimate over both arms' shifts, with the boundary at which p is 0.05."""
    axes = {"x": grid.amounts, "y": grid.amounts}
    figure = go.Figure(
        go.Heatmap(
            z=grid.estimates,
            zmid=0,
            colorscale=((0, theme.ACCENT), (0.5, "#E4E8ED"), (1, theme.MISSING)),
            colorbar={"title": "Estimate", "thickness": 12},
            customdata=grid.p_values,
            texttemplate="%{z:.2g}",
            hovertemplate="%{z:.3g}, p = %{customdata:.2g}<extra></extra>",
            **axes,
        )
    )
    # Interpolation is nearly linear in this transform of p, which is about the absolute z score.
    boundary = float(np.sqrt(-np.log(SIGNIFICANCE_LEVEL)))
    figure.add_contour(
        z=np.sqrt(-np.log(grid.p_values.clip(1e-300))),
        contours={"start": boundary, "end": boundary, "size": 1, "coloring": "none"},
        line={"color": "#222222", "width": 3},
        name="Tipping boundary (p = 0.05)",
        showlegend=True,
        hoverinfo="skip",
        **axes,
    )
    marker = {"symbol": "circle-open", "size": 34, "color": "#222222"}
    figure.add_scatter(x=[0], y=[0], mode="markers", marker=marker, name="As imputed", hoverinfo="skip")
    quantity = "Log-odds added" if grid.adjustment.operation == "odds" else "Added to imputed values"
    figure.update_xaxes(title=f"{quantity} in {escape_label(grid.arms[0])}", showgrid=False, zeroline=False)
    figure.update_yaxes(title=f"{quantity} in {escape_label(grid.arms[1])}", showgrid=False, zeroline=False)
    return apply_theme(figure, 460, showlegend=True, legend={"itemsizing": "constant"})
