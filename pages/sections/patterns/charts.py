"""The headline metrics, and every view of missingness except the matrix."""

import streamlit as st

from imputers.data.table import Table
from imputers.diagnostics.group_missingness import PERIODS, count_missing_by_group
from imputers.diagnostics.patterns import CoMissingness, Missingness, rank_column_pairs
from imputers.formatting import format_count, format_percent
from imputers.schema import Kind
from pages.components.charts import render_chart, render_png
from pages.components.column_selector import render_column_selector
from pages.components.design_columns import get_co_missingness
from pages.components.downloads import render_download_button
from pages.components.job_progress import compute_in_worker
from pages.components.widget_state import get_workspace, render_persistent_widget
from viz import patterns as figures
from viz.missingno_figures import CHARTS, render_missingno_figure

MAX_GROUPED_COLUMNS = 40
MAX_HEATMAP_COLUMNS = 30
MAX_LISTED_PAIRS = 200


def render_headline_metrics(missingness: Missingness, absent_row_count: int) -> None:
    row_count = missingness.row_count
    metrics = {
        "Missing values": (
            missingness.missing_counts.sum(),
            f"{format_percent(missingness.total_missing_fraction)} of cells",
        ),
        "Incomplete columns": (len(missingness.incomplete_columns), f"of {len(missingness.column_names):,}"),
        "Complete cases": (
            missingness.complete_rows,
            f"{format_percent(missingness.complete_rows / row_count)} of {row_count:,} rows",
        ),
        "Patterns": (missingness.pattern_count, "sets of missing columns"),
    }
    if absent_row_count:
        metrics["Absent rows"] = (absent_row_count, "missed visits or times")
    if not_applicable_count := missingness.not_applicable_counts.sum():
        metrics["Not applicable"] = (not_applicable_count, "cells, not missing")
    for card, (title, (count, detail)) in zip(st.columns(len(metrics)), metrics.items(), strict=True):
        card.metric(title, f"{count:,}", detail, delta_color="off", delta_arrow="off", border=True)


def render_column_charts(missingness: Missingness) -> None:
    render_chart(figures.plot_missing_bars(missingness), key="bars", alt="Percent missing in each column")
    incomplete_count = len(missingness.incomplete_columns)
    caption = f"Complete columns: {len(missingness.column_names) - incomplete_count:,}."
    if incomplete_count > figures.MAX_BARS:
        caption = (
            f"These are the {figures.MAX_BARS} of {incomplete_count:,} incomplete columns with most missing "
            f"values. {caption}"
        )
    st.caption(caption)
    st.subheader("Which columns can help impute others?")
    st.caption(
        "Columns near the top (high outflux) are observed where others are missing, so they are useful "
        "predictors. Columns to the right (high influx) are missing where much else is observed. Those at "
        "the lower left give and receive little information."
    )
    render_chart(figures.plot_flux(missingness), key="flux", alt="Influx and outflux of each column")


def render_frequent_patterns(missingness: Missingness) -> None:
    row_counts = missingness.pattern_row_counts[: figures.MAX_PATTERNS]
    st.caption(
        "A pattern is the set of columns that are missing in a row: dots mark the columns, and the bar "
        f"counts the rows. Shown: {len(row_counts)} of "
        f"{format_count(missingness.pattern_count, 'pattern')}, with {row_counts.sum():,} of "
        f"{format_count(missingness.row_count, 'row')}."
    )
    render_chart(figures.plot_upset(missingness), key="upset", alt="The most frequent missing-data patterns")


def render_nullity_correlations(table: Table, missingness: Missingness) -> None:
    co_missingness = get_co_missingness(table)
    column_count = len(co_missingness.column_names)
    if column_count < 2:
        st.info("Only one column has missing values, so there is no pair to compare.")
        return
    caption = (
        "The correlation of the missingness indicators. Near 1, two columns are missing in the same rows."
    )
    if column_count < len(missingness.incomplete_columns):
        caption += f" These are the {column_count} columns with most missing values."
    st.caption(caption)
    if column_count > MAX_HEATMAP_COLUMNS:
        _render_strongest_pairs(co_missingness)
    else:
        render_chart(
            figures.plot_nullity_correlation(co_missingness),
            key="nullity_correlation",
            alt="Correlation of missingness between columns",
        )
    with st.expander("Clusters of columns", expanded=column_count <= MAX_HEATMAP_COLUMNS):
        _render_dendrogram(co_missingness)


def _render_strongest_pairs(co_missingness: CoMissingness) -> None:
    name_filter = render_persistent_widget(
        st.text_input, "Only pairs with a column whose name contains", key="patterns.pair_filter"
    )
    pairs = rank_column_pairs(co_missingness, name_filter)
    column_config = {
        "column": st.column_config.TextColumn("Column"),
        "other_column": st.column_config.TextColumn("With"),
        "correlation": st.column_config.NumberColumn("Correlation", format="%.2f"),
        "both_missing": st.column_config.NumberColumn("Rows with both missing", format="localized"),
    }
    st.dataframe(pairs.head(MAX_LISTED_PAIRS), hide_index=True, column_config=column_config)
    st.caption(f"The strongest {min(len(pairs), MAX_LISTED_PAIRS)} of {format_count(len(pairs), 'pair')}.")


def _render_dendrogram(co_missingness: CoMissingness) -> None:
    st.caption(
        "Columns that join further to the left are more often missing together, and often for one reason."
    )
    render_chart(
        figures.plot_dendrogram(co_missingness),
        key="dendrogram",
        alt="Dendrogram of the columns' missingness",
    )


def render_group_chart(table: Table, missingness: Missingness) -> None:
    group_column = render_column_selector(
        "Group, scale or date",
        missingness.column_names,
        key="patterns.by",
        index=None,
        placeholder="Position in the file",
    )
    period = None
    if group_column and table.schema.get_kind(table.schema.get_index(group_column)) == Kind.DATE:
        period = render_persistent_widget(
            st.radio,
            "Period",
            [None, *PERIODS],
            format_func=lambda name: (name or "automatic").capitalize(),
            horizontal=True,
            key="patterns.period",
        )
    group_missingness = get_workspace().get_or_compute(
        ("group_missingness", group_column, period),
        lambda: count_missing_by_group(
            table, group_column, missingness.incomplete_columns[:MAX_GROUPED_COLUMNS], period
        ),
    )
    render_chart(
        figures.plot_group_missingness(group_missingness), key="groups", alt="Percent missing in each group"
    )
    caption = (
        "If values were missing completely at random, each column would lack about the same proportion in "
        "every group."
    )
    if len(missingness.incomplete_columns) > MAX_GROUPED_COLUMNS:
        caption += f" These are the {MAX_GROUPED_COLUMNS} columns with most missing values."
    st.caption(caption)


def render_publication_figure(table: Table) -> None:
    chart_name = render_persistent_widget(
        st.radio, "Figure", CHARTS, format_func=str.capitalize, horizontal=True, key="patterns.paper"
    )
    png = compute_in_worker(
        ("missingno", chart_name), "Rendering the figure", render_missingno_figure, table, chart_name
    )
    if png is None:
        return
    with st.container(horizontal=True):
        for image_format in ("png", "svg"):
            render_download_button(
                f"Download {image_format.upper()}",
                f"missingness-{chart_name}.{image_format}",
                render_missingno_figure,
                table,
                chart_name,
                image_format,
            )
    render_png(png, caption="Drawn by missingno (Bilogur 2018).")
