"""The side-by-side views of a table with clusters or time."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import streamlit as st

from imputers.analysis import structure_overlays as overlays
from imputers.analysis.overlays import Results
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.diagnostics.study_design import SERIES_DESIGNS, VISIT_DESIGNS, add_absent_rows
from pages.components.charts import render_chart
from pages.components.column_selector import render_column_selector
from pages.components.design_columns import (
    get_incomplete_clusters,
    get_measured_column_names,
    render_series_selector,
)
from pages.components.result_selector import compute_results_key
from pages.components.widget_state import get_workspace, render_persistent_widget
from viz import structure_overlays as figures

DEFAULT_SUBJECT_COUNT = 6
MAX_SUBJECT_COUNT = 12
INTERVAL_CAPTION = (
    "A point is from the first imputed dataset, and its bar is the 90% interval over all of them. Drag to "
    "zoom, and click a method in the legend to hide it."
)


def get_overlay_summary[T](summarize: Callable[..., T], table: Table, results: Results, *args: Any) -> T:
    cache_key = ("overlay", summarize.__name__, compute_results_key(results), args)
    return get_workspace().get_or_compute(cache_key, lambda: summarize(table, results, *args))


def get_structure_views(table: Table) -> dict[str, Callable[[Table, Results], None]]:
    """Return the renderer of each view that suits the table's design."""
    design = table.structure.design
    if design == DesignType.INDEPENDENT or not _get_numeric_names(add_absent_rows(table)):
        return {}
    views = (
        ("Series", _render_stretch, design in SERIES_DESIGNS),
        ("Autocorrelation", _render_autocorrelations, design in SERIES_DESIGNS),
        ("Trajectories", _render_trajectories, design in VISIT_DESIGNS),
        ("Between and within", _render_variance_components, table.structure.clusters is not None),
    )
    return {title: partial(_render_view, render) for title, render, is_suitable in views if is_suitable}


def _get_numeric_names(table: Table) -> list[str]:
    return [
        name
        for name in get_measured_column_names(table)
        if table.schema.is_numeric[table.schema.get_index(name)]
    ]


def _render_view(render: Callable[[Table, Results, str], None], table: Table, results: Results) -> None:
    table = add_absent_rows(table)
    names = _get_numeric_names(table)
    column_name = render_column_selector("Column", names, key="compare.measure") if len(names) > 1 else None
    render(table, results, column_name or names[0])


def _render_stretch(table: Table, results: Results, column_name: str) -> None:
    left, right = st.columns(2)
    with right:
        cluster = render_series_selector(table, column_name, "compare.series")
    # A stretch of absent rows shows nothing unless a result has added them.
    has_added_rows = any(result.added_rows is not None for result in results.values())
    imputed_table = table if has_added_rows else next(iter(results.values())).table
    windows = get_workspace().get_or_compute(
        ("run_windows", column_name, cluster, has_added_rows),
        lambda: overlays.find_run_windows(imputed_table, column_name, cluster),
    ) | {"The whole series": overlays.WHOLE_SERIES}
    label = render_persistent_widget(
        left.selectbox,
        "Stretch, longest first",
        list(windows),
        key=f"compare.stretch.{column_name}.{cluster}",
    )
    stretch = get_overlay_summary(
        overlays.compute_stretch, table, results, column_name, cluster, windows[label]
    )
    render_chart(
        figures.plot_stretch(stretch), key="compare.stretch", alt="Imputed values over the observed series"
    )
    is_sampled = any(len(path.times) == overlays.MAX_IMPUTED_POINTS for path in stretch.imputed.values())
    st.caption(INTERVAL_CAPTION + " The points are a random sample of the imputed values." * is_sampled)


def _render_trajectories(table: Table, results: Results, column_name: str) -> None:
    labels = get_incomplete_clusters(table, column_name)
    clusters = (
        render_persistent_widget(
            st.multiselect,
            "Subjects",
            list(labels),
            format_func=labels.get,
            max_selections=MAX_SUBJECT_COUNT,
            placeholder="Evenly spaced, from many missing values to few",
            key=f"compare.subjects.{column_name}",
        )
        or list(islice(labels, 0, None, max(len(labels) // DEFAULT_SUBJECT_COUNT, 1)))[:DEFAULT_SUBJECT_COUNT]
    )
    cluster_name = table.schema.names[table.structure.cluster_columns[-1]]
    stretches = {
        f"{cluster_name} {labels[cluster]}": get_overlay_summary(
            overlays.compute_stretch, table, results, column_name, cluster
        )
        for cluster in clusters
    }
    render_chart(
        figures.plot_trajectories(stretches),
        key="compare.trajectories",
        alt="Subjects' observed and imputed values",
    )
    st.caption(INTERVAL_CAPTION)


def _render_variance_components(table: Table, results: Results, column_name: str) -> None:
    components = get_overlay_summary(overlays.compute_variance_components, table, results, column_name)
    render_chart(
        figures.plot_variance_components(components),
        key="compare.components",
        alt="Variance between and within clusters",
    )
    st.caption(
        "The intraclass correlation (ICC) is the proportion of the variance that lies between clusters. A "
        "method that ignores the clusters lowers it, and one with a term for each cluster raises it."
        + " Each visit's mean is subtracted first."
        * (table.structure.schedule is not None)
    )


def _render_autocorrelations(table: Table, results: Results, column_name: str) -> None:
    autocorrelations = get_overlay_summary(overlays.compute_autocorrelations, table, results, column_name)
    render_chart(
        figures.plot_autocorrelations(autocorrelations),
        key="compare.autocorrelation",
        alt="Autocorrelation by lag",
    )
    st.caption(
        "A method's curve is from the pairs that have an imputed value: 1 minus their semivariogram over the "
        "observed variance. Below the observed curve, the imputed values are too noisy or off the series; "
        "above it, they are too smooth."
    )
