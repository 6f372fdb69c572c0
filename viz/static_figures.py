"""A manuscript's figures as PNG images, drawn by matplotlib so that no browser is needed."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from imputers.analysis.pooled_comparison import COMPLETE_CASE_LABEL, PooledComparison
from imputers.analysis.sensitivity import SensitivityCurve
from imputers.analysis.trial import TrialAnalysis
from imputers.models.kaplan_meier import KaplanMeierResult
from imputers.models.result_text import format_number_at_risk
from imputers.reporting.manuscript import Manuscript
from viz import theme

WIDTH_INCHES = 6.2
DOTS_PER_INCH = 200
MAX_FOREST_TERMS = 20
MAX_INTERVAL_RATIO = 8.0
"""Terms share an x axis if the widths of their intervals are within this ratio."""
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = "osD^v"
_REFERENCE_LINE: dict[str, Any] = {"color": theme.FOREGROUND, "linewidth": 0.8, "linestyle": ":"}


@dataclass(frozen=True)
class StaticFigure:
    caption: str
    png: bytes


def iter_figures(manuscript: Manuscript) -> Iterator[StaticFigure]:
    for reported in manuscript.analyses:
        yield from _iter_pooled_figures(reported.pooled_comparison)
        if curve := reported.sensitivity_curve:
            yield _encode_figure(_plot_tipping_curve(curve), f"Sensitivity analysis. {curve.verdict}")
    if trial := manuscript.trial:
        effects = trial.effects.reset_index()
        rows = effects.assign(label=effects["assumption"].str.capitalize(), series=effects["term"])
        figure = _plot_intervals(rows, f"Effect on {trial.outcome}", is_ratio=False)
        yield _encode_figure(figure, f"{trial.caption}, with 95% intervals.")
        yield _encode_figure(_plot_trajectories(trial), f"Mean {trial.outcome} by visit, arm and assumption.")


def _iter_pooled_figures(comparison: PooledComparison) -> Iterator[StaticFigure]:
    pooled = comparison.pooled
    if isinstance(pooled, KaplanMeierResult):
        if len(pooled.curves):
            yield _encode_figure(_plot_survival_curves(pooled), f"{pooled.title}, with 95% bands.")
    elif len(rows := _build_forest_rows(comparison)):
        heading = (pooled.ratio_name or "estimate").capitalize()
        figure = _plot_intervals(rows, heading, is_ratio=bool(pooled.ratio_name))
        scope = f" of the first {MAX_FOREST_TERMS} terms" * (len(comparison.main_terms) > MAX_FOREST_TERMS)
        yield _encode_figure(figure, f"{pooled.title}: {heading.lower()}s{scope}, with 95% intervals.")


def _escape_label(text: object, width: int = 36) -> str:
    """Wrap `text`, and keep matplotlib from parsing it as a formula or hiding it from a legend."""
    printable = "".join(character if character.isprintable() else " " for character in str(text))
    return textwrap.fill(printable, width, max_lines=3).replace("$", r"\$") + " "


def _create_figure(height_inches: float) -> Figure:
    return Figure((WIDTH_INCHES, height_inches), DOTS_PER_INCH, layout="constrained")


def _encode_figure(figure: Figure, caption: str) -> StaticFigure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(stream, format="png")
    return StaticFigure(caption, stream.getvalue())


def _add_legend(figure: Figure, handles: Mapping[str, Line2D]) -> None:
    if len(handles) > 1:
        labels = [_escape_label(label, 45) for label in handles]
        figure.legend(
            list(handles.values()), labels, loc="outside upper center", ncols=2, frameon=False, fontsize=9
        )


def _build_forest_rows(comparison: PooledComparison) -> pd.DataFrame:
    rows = comparison.build_forest_data(comparison.main_terms[:MAX_FOREST_TERMS]).rows
    if rows.empty:
        return rows
    labels = {method: f"Multiple imputation ({method})" for method in comparison.fits}
    rows = rows.assign(series=rows["method"].map(labels | {COMPLETE_CASE_LABEL: "Complete cases"}))
    return rows[np.isfinite(rows["ci_high"] - rows["ci_low"])]


def _set_ratio_scale(axes: Axes, axis_name: str) -> None:
    axes.set(**{f"{axis_name}scale": "log"})
    axis = getattr(axes, f"{axis_name}axis")
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(
        MaxNLocator(6, steps=[1, 2, 5, 10])
        if high < 5 * low
        else LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _plot_intervals(rows: pd.DataFrame, heading: str, *, is_ratio: bool) -> Figure:
    """A forest plot of rows with `label`, `series`, `estimate`, `ci_low` and `ci_high`."""
    widths = (rows["ci_high"] - rows["ci_low"]).groupby(rows["label"], sort=False).max().clip(lower=1e-300)
    panel_keys = np.log(widths.max() / widths) // np.log(MAX_INTERVAL_RATIO)
    panels = [list(labels.index) for _, labels in panel_keys.groupby(panel_keys, sort=False)]
    series = list(rows["series"].unique())
    figure = _create_figure(0.7 + 0.35 * len(panels) + len(widths) * max(0.36, 0.17 * len(series)))
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=list(map(len, panels)))
    to_display_scale, handles = np.exp if is_ratio else np.asarray, {}
    for axes, labels in zip(grid[:, 0], panels, strict=True):
        for index, name in enumerate(series):
            shown = rows[(rows["series"] == name) & rows["label"].isin(labels)]
            estimate, low, high = to_display_scale(shown[["estimate", "ci_low", "ci_high"]].to_numpy(float).T)
            y = shown["label"].map(labels.index).to_numpy(float) + 0.6 * ((index + 0.5) / len(series) - 0.5)
            colour = theme.PALETTE[index % len(theme.PALETTE)]
            axes.hlines(y, low, high, colour)
            (handles[name],) = axes.plot(
                estimate, y, MARKERS[index % len(MARKERS)], color=colour, markersize=5
            )
        axes.axvline(float(to_display_scale(0.0)), **_REFERENCE_LINE)
        axes.set_yticks(range(len(labels)), map(_escape_label, labels))
        axes.set_ylim(len(labels) - 0.5, -0.5)
        if is_ratio:
            _set_ratio_scale(axes, "x")
    grid[-1, 0].set_xlabel(_escape_label(heading, 60))
    _add_legend(figure, handles)
    return figure


def _plot_survival_curves(pooled: KaplanMeierResult) -> Figure:
    at_risk, handles = pooled.at_risk, {}
    table_height = 0.22 * len(at_risk)
    figure = _create_figure(3.9 + table_height)
    axes, table_axes = figure.subplots(2, sharex=True, height_ratios=[2.8, table_height])
    for index, (group, curve) in enumerate(pooled.curves.groupby("group", sort=False)):
        colour, style = theme.PALETTE[index % len(theme.PALETTE)], LINE_STYLES[index % len(LINE_STYLES)]
        axes.fill_between(
            curve["time"],
            curve["ci_low"],
            curve["ci_high"],
            step="post",
            color=colour,
            alpha=0.16,
            linewidth=0,
        )
        (handles[str(group)],) = axes.step(
            curve["time"], curve["survival"], where="post", color=colour, linestyle=style
        )
        for time, count in at_risk.iloc[index].items():
            table_axes.text(
                time, index, format_number_at_risk(count), ha="center", va="center", fontsize=9, clip_on=False
            )
    last_time = max(pooled.curves["time"].max(), at_risk.columns.max())
    axes.set(
        xlabel=_escape_label(pooled.duration_name, 60),
        ylabel="Survival",
        ylim=(0, 1.02),
        xlim=(-0.04 * last_time, 1.03 * last_time),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(labelbottom=True)
    table_axes.set_yticks(range(len(at_risk)), map(_escape_label, at_risk.index))
    table_axes.set(ylim=(len(at_risk) - 0.5, -0.5), frame_on=False)
    table_axes.tick_params(length=0, labelbottom=False)
    table_axes.set_title("Number at risk", loc="left", fontsize=9, fontweight="bold")
    _add_legend(figure, handles)
    return figure


def _plot_tipping_curve(curve: SensitivityCurve) -> Figure:
    figure, adjustment = _create_figure(3.2), curve.adjustment
    axes = figure.subplots()
    to_y_scale = np.exp if curve.ratio_name else np.asarray
    to_x_scale = np.exp if adjustment.operation == "odds" else np.asarray
    x = to_x_scale(curve.table.index.to_numpy())
    estimate, low, high = to_y_scale(curve.table[["estimate", "ci_low", "ci_high"]].to_numpy(float).T)
    axes.fill_between(x, low, high, color=theme.ACCENT, alpha=0.18, linewidth=0)
    axes.plot(x, estimate, "o-", color=theme.ACCENT, markersize=4)
    if curve.against is not None:
        null_value = float(to_y_scale(curve.against))
        axes.axhline(null_value, **_REFERENCE_LINE)
        axes.plot(
            to_x_scale(curve.tipping_points),
            [null_value] * len(curve.tipping_points),
            "D",
            color=theme.MISSING,
        )
    prefix = "Amount added to" if adjustment.operation == "shift" else "Factor applied to"
    axes.set(xlabel=_escape_label(f"{prefix} {adjustment.subject}", 70), ylabel=_escape_label(curve.label))
    if adjustment.operation == "odds":
        _set_ratio_scale(axes, "x")
    if curve.ratio_name:
        _set_ratio_scale(axes, "y")
    return figure


def _plot_trajectories(trial: TrialAnalysis) -> Figure:
    figure = _create_figure(4.2)
    handles: dict[str, Line2D] = {}
    axes = figure.subplots()
    for arm_index, (arm, arm_rows) in enumerate(trial.trajectories.groupby("arm", sort=False)):
        colour = theme.PALETTE[arm_index % len(theme.PALETTE)]
        for index, (_, rows) in enumerate(arm_rows.groupby("assumption", sort=False)):
            (line,) = axes.plot(
                list(map(_escape_label, rows["visit"])),
                rows["mean"],
                color=colour,
                linestyle=LINE_STYLES[index % len(LINE_STYLES)],
                linewidth=1.2,
            )
            handles.setdefault(f"Arm {arm}", line)
    for index, assumption in enumerate(trial.trajectories["assumption"].unique()):
        (handles[assumption.capitalize()],) = axes.plot(
            [], [], color="black", linestyle=LINE_STYLES[index % len(LINE_STYLES)], linewidth=1.2
        )
    axes.set(xlabel="Visit", ylabel=_escape_label(f"Mean {trial.outcome}"))
    _add_legend(figure, handles)
    return figure
