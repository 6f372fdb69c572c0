"""Scores, importance and fairness."""

import pandas as pd
import plotly.graph_objects as go

from imputers.analysis.comparison import Comparison
from imputers.analysis.comparison_text import RECOMMENDED, TIED
from imputers.analysis.importance import Importance
from viz import theme
from viz.overlays import create_row_figure, get_method_marker
from viz.theme import apply_theme, escape_label, escape_labels

SCORE_AXIS_TITLES = {
    "analysis": "Score on held-out cells (lower is better)",
    "closest": "Error on held-out cells (lower is better)",
    "prediction": "Proportion of variance explained (higher is better)",
}
MAX_IMPORTANCE_ROWS = 20
SCORE_HEADINGS = {
    "method": "Method",
    "score": "Score",
    "std_error": "±",
    "verdict": "Verdict",
    "variance_kept": "Variance kept",
    "correlations_kept": "Correlations kept",
    "coverage": "In 80% interval",
    "unfilled": "Left empty",
    "model": "Best model",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "linear": "Linear",
    "linear_flags": "Linear, indicators",
    "linear_down_weighted": "Linear, down-weighted",
    "boosted": "Boosted",
    "boosted_flags": "Boosted, indicators",
}
PERCENT_COLUMNS = ("variance_kept", "correlations_kept", "coverage", "unfilled", "accuracy")


def _build_error_bars(std_error: object, colour: str) -> dict[str, object]:
    return {"array": 2 * pd.Series(std_error).to_numpy(float), "color": colour, "width": 0}


def scores(comparison: Comparison) -> go.Figure:
    """Plot each method's score, with two standard errors on either side.

    Parameters
    ----------
    comparison : Comparison
        The result of `imputers.compare`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> table = imputers.read(SAMPLES["airquality"].path)
    >>> len(scores(imputers.compare(table, ["mean", "pmm"])).data)
    2
    """
    table = comparison.scores.dropna(subset="score")
    figure, (rows,), _ = create_row_figure(tuple(table.index), 1)
    for y, (name, row) in zip(rows, table.iterrows(), strict=True):
        marker = (
            get_method_marker(name, 12)
            if name in comparison.recipes
            else {"color": theme.OBSERVED, "size": 11, "symbol": "circle-open"}
        )
        figure.add_scatter(
            x=[row["score"]],
            y=[y],
            name=escape_label(name),
            mode="markers",
            marker=marker,
            error_x=_build_error_bars(row["std_error"], str(marker["color"])),
            hovertemplate=f"%{{x:.3f}}, {row['verdict']}",
        )
    tick_templates = {RECOMMENDED: "<b>{} ★</b>", TIED: "{} (tied)"}
    ticks = [
        tick_templates.get(verdict, "{}").format(escape_label(name))
        for name, verdict in table["verdict"].items()
    ]
    figure.update_yaxes(ticktext=ticks).update_xaxes(title=SCORE_AXIS_TITLES[comparison.goal])
    return apply_theme(figure, 80 + 38 * len(table), showlegend=False, margin={"t": 24})


def plot_importance(summary: Importance, down_weighted: bool = False) -> go.Figure:
    """Each column's importance before and after imputation, with two standard errors either side."""
    table = summary.table.head(MAX_IMPORTANCE_ROWS)
    series = [
        ("Before imputation", table["before"], table["before_error"], theme.OBSERVED, "circle-open"),
        ("After imputation", table["after"], table["after_error"], theme.ACCENT, "circle"),
    ]
    if down_weighted:
        error = table["after_error"] * (1 - table["missing"])
        series.append(("Down-weighted", table["down_weighted"], error, theme.MISSING, "diamond"))
    figure, positions, height = create_row_figure(tuple(table.index), len(series))
    for (name, x, error, colour, symbol), y in zip(series, positions, strict=True):
        figure.add_scatter(
            x=x,
            y=y,
            name=name,
            mode="markers",
            marker={"color": colour, "symbol": symbol, "size": 9},
            error_x=_build_error_bars(error, colour),
            text=[
                f"{escape_label(column, 60)} ({fraction:.0%} missing)"
                for column, fraction in table["missing"].items()
            ],
            hovertemplate="%{text}: %{x:.3f}",
        )
    figure.update_xaxes(title=f"Importance for predicting {escape_label(summary.target)}")
    return apply_theme(figure, height + 30)


def plot_missing_by_group(rows: pd.DataFrame) -> go.Figure:
    """One column's rows of a fairness table. A small group is hatched, and says so."""
    names = [
        f"{name} (small)" if is_small else name
        for name, is_small in zip(escape_labels(rows["level"]), rows["small"], strict=True)
    ]
    bar = go.Bar(
        x=rows["missing"],
        y=names,
        orientation="h",
        marker={
            "color": theme.MISSING,
            "pattern": {"shape": ["/" if is_small else "" for is_small in rows["small"]]},
        },
        hovertemplate="%{y}: %{x:.1%}<extra></extra>",
    )
    figure = go.Figure(bar).update_yaxes(type="category", autorange="reversed")
    figure.update_xaxes(title="Rows in which it is missing", tickformat=".1~%", rangemode="tozero")
    return apply_theme(figure, 90 + 30 * len(rows), margin={"t": 24})
