"""The row-by-column missingness heatmap."""

from itertools import pairwise

import numpy as np
import plotly.graph_objects as go

from imputers.diagnostics.missingness_matrix import MissingnessMatrix
from viz.theme import (
    MISSING,
    NOT_APPLICABLE,
    OBSERVED,
    apply_theme,
    escape_label,
    escape_labels,
    with_opacity,
)

MAX_VERTICAL_COLUMNS = 30
"""With more columns the heatmap is transposed, so that every name has a line of its own."""
COMPLETE_COLOUR, LOW_COLOUR, HIGH_COLOUR, EMPTY_COLOUR = (
    with_opacity(OBSERVED, 0.18),
    with_opacity(MISSING, 0.2),
    with_opacity(MISSING, 0.8),
    "#B84A00",
)
# Both ends are steps, so that a bin with one missing or one observed cell is still distinguishable.
COLOUR_SCALE = (
    (0, COMPLETE_COLOUR),
    (0.05, COMPLETE_COLOUR),
    (0.05, LOW_COLOUR),
    (0.95, HIGH_COLOUR),
    (0.95, EMPTY_COLOUR),
    (1, EMPTY_COLOUR),
)


def plot_missingness_matrix(matrix: MissingnessMatrix, rows_title: str = "Row") -> go.Figure:
    applicable_counts, column_bin_count = (
        matrix.cell_counts - matrix.not_applicable_counts,
        len(matrix.column_names),
    )
    missing_fractions = matrix.missing_counts / np.maximum(applicable_counts, 1)
    colour_indices = np.select(
        [missing_fractions == 0, missing_fractions == 1], [0, 250], 25 + 200 * missing_fractions
    ).astype(np.uint8)
    is_transposed, has_single_column_bins = (
        column_bin_count > MAX_VERTICAL_COLUMNS,
        matrix.column_edges[-1] == column_bin_count,
    )
    row_axis, column_axis = ("x", "y") if is_transposed else ("y", "x")
    names = escape_labels(matrix.column_names)
    if not has_single_column_bins:
        spans = zip(matrix.column_names, pairwise(matrix.column_edges), strict=True)
        names = [
            escape_label(name) if last - first == 1 else f"{last - first:,} columns from {escape_label(name)}"
            for name, (first, last) in spans
        ]

    def orient_array(array: np.ndarray) -> np.ndarray:
        return array.swapaxes(0, 1) if is_transposed else array

    edges = matrix.row_edges[:, None]
    hover_data = np.stack(
        np.broadcast_arrays(edges[:-1] + 1, edges[1:], matrix.missing_counts, applicable_counts), axis=-1
    )
    has_single_cell_bins = matrix.cell_counts.max() == 1
    row_template = (
        "Row %{customdata[0]:,}" if has_single_cell_bins else "Rows %{customdata[0]:,} to %{customdata[1]:,}"
    )
    figure = go.Figure(
        go.Heatmap(
            z=orient_array(colour_indices),
            zmin=0,
            zmax=250,
            colorscale=((0, COMPLETE_COLOUR), (1, MISSING)) if has_single_cell_bins else COLOUR_SCALE,
            showscale=False,
            customdata=orient_array(hover_data.astype(np.int32)),
            hovertemplate=(
                f"%{{{column_axis}}}<br>{row_template}<br>%{{customdata[2]:,}} of %{{customdata[3]:,}} "
                "missing<extra></extra>"
            ),
            **{
                row_axis: matrix.row_edges + 0.5,
                column_axis: names,
                f"{column_axis}gap": 2 if has_single_column_bins else 0,
            },
        )
    )
    legend_colours = (
        {"Observed": COMPLETE_COLOUR, "Missing": MISSING}
        if has_single_cell_bins
        else {
            "None missing": COMPLETE_COLOUR,
            "A few": LOW_COLOUR,
            "Most": HIGH_COLOUR,
            "All missing": EMPTY_COLOUR,
        }
    )
    if matrix.not_applicable_counts.any():
        figure.add_trace(_build_not_applicable_trace(matrix, names, row_axis, column_axis))
    for name, colour in legend_colours.items():
        figure.add_scatter(
            x=[None],
            y=[None],
            mode="markers",
            name=name,
            marker={"color": colour, "symbol": "square", "size": 13},
        )
    axis_style = {"showgrid": False, "zeroline": False}
    axes: dict[str, dict] = {
        "xaxis": axis_style | {"side": "top"},
        "yaxis": axis_style | {"autorange": "reversed" if is_transposed else False},
    }
    axes[f"{row_axis}axis"] |= {
        "title": rows_title,
        "tickformat": ",d",
        "range": (matrix.row_edges[[0, -1]] + 0.5)[:: 1 if is_transposed else -1],
    }
    axes[f"{column_axis}axis"] |= {
        "type": "category",
        "dtick": 1 if has_single_column_bins else 10,
        "tickfont": {"size": 11 if is_transposed else 12},
    }
    height = 140 + 14 * column_bin_count if is_transposed and has_single_column_bins else 560
    legend = {"y": 0, "yanchor": "top", "itemclick": False, "itemdoubleclick": False}
    return apply_theme(figure, height, legend=legend, showlegend=True, **axes)


def _build_not_applicable_trace(
    matrix: MissingnessMatrix, names: list[str], row_axis: str, column_axis: str
) -> go.Bar:
    """A narrow stripe over each run of bins with not-applicable cells; missing values stay visible."""
    transitions = np.diff((matrix.not_applicable_counts > 0).T.astype(int), axis=1, prepend=0, append=0)
    (column, first), last = np.nonzero(transitions == 1), np.nonzero(transitions == -1)[1]
    return go.Bar(
        name="Not applicable",
        base=matrix.row_edges[first] + 0.5,
        width=0.4,
        orientation="h" if row_axis == "x" else "v",
        marker={"color": NOT_APPLICABLE, "line": {"width": 0}},
        hoverinfo="skip",
        **{
            row_axis: matrix.row_edges[last] - matrix.row_edges[first],
            column_axis: [names[j] for j in column],
        },
    )
