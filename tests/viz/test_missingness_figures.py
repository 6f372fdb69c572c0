import numpy as np
import pandas as pd
import pytest

import imputers
from imputers.diagnostics.mean_differences import compute_margins
from imputers.diagnostics.missingness_matrix import MissingnessIndex
from imputers.diagnostics.patterns import compute_co_missingness, order_columns
from imputers.formatting import format_percent
from viz.mechanism import plot_effects, plot_margins
from viz.missingness_matrix import plot_missingness_matrix
from viz.missingno_figures import CHARTS, render_missingno_figure
from viz.patterns import plot_dendrogram, plot_flux, plot_missing_bars, plot_nullity_correlation, plot_upset


def plot_matrix(data, columns=None):
    return plot_missingness_matrix(MissingnessIndex(data).compute_matrix(columns))


def test_single_missing_and_single_observed_values_are_visible(cases):
    frame = pd.read_csv(cases / "one_gap_in_5000_rows.csv")

    shades = plot_matrix(frame).data[0].z
    percentages = [format_percent(fraction) for fraction in imputers.missingness(frame).missing_fractions]

    shade_counts = [sorted(np.unique(column, return_counts=True)[1]) for column in shades.T]
    assert shade_counts == [[200], [1, 199], [1, 199]]
    assert percentages == ["0%", "<0.1%", ">99.9%"]


def test_matrix_labels_every_column_of_a_wide_table(cases):
    frame = pd.read_csv(cases / "wide_120_columns.csv")
    summary = imputers.missingness(frame)
    columns = order_columns(summary, compute_co_missingness(frame, summary), "gaps", 0)

    labels = plot_matrix(frame, columns).data[0].y

    assert (labels[0], set(labels)) == ("q087", set(frame))


def test_matrix_draws_not_applicable_cells_in_a_separate_trace():
    frame = pd.DataFrame({"smokes": [0] * 20 + [1] * 20, "packs": [np.nan] * 22 + [1.0] * 18})
    table = imputers.as_table(frame).declare("packs", not_applicable="smokes == 0")

    assert plot_matrix(table).data[1].y.tolist() == [20]


@pytest.mark.parametrize("shape", [(20, 20_000), (3000, 150)])
def test_serialised_figures_are_under_two_megabytes(make_normal_frame, shape):
    frame = make_normal_frame(np.random.default_rng(0), *shape, 0.2)
    summary = imputers.missingness(frame)
    co_missingness = compute_co_missingness(frame, summary)

    figures = [plot_matrix(frame), plot_nullity_correlation(co_missingness), plot_dendrogram(co_missingness)]
    figures += [plot_missing_bars(summary), plot_upset(summary), plot_flux(summary)]

    assert max(len(figure.to_json()) for figure in figures) < 2_000_000


def test_mechanism_figures_show_the_level_and_every_incomplete_row(make_normal_frame):
    rng = np.random.default_rng(2)
    frame = make_normal_frame(rng, 600, 2).assign(site=rng.choice(list("abc"), 600))
    frame.loc[rng.random(600) < np.where(frame.site == "b", 0.6, 0.1), "x1"] = np.nan

    effect_plot = plot_effects(imputers.differences(frame).get_pairs("x1"))
    margin_plot = plot_margins(compute_margins(frame, "site", "x1"))

    assert effect_plot.data[0].y.tolist() == ["site = b"]
    assert len(margin_plot.data[1].x) == frame.x1.isna().sum()


@pytest.mark.parametrize("chart", CHARTS)
def test_missingno_figures_render_markup_in_column_names_literally(make_normal_frame, chart):
    frame = make_normal_frame(np.random.default_rng(4), 40, 3, 0.2).set_axis(["$a_{$", "<b>", "c"], axis=1)

    assert render_missingno_figure(frame, chart).startswith(b"\x89PNG")
    assert b"$a_{$" in render_missingno_figure(frame, chart, "svg")
