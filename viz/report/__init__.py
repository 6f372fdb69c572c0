"""The report: one HTML file that needs nothing else, and asks the network for nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import jinja2
import msgspec
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from imputers.analysis.trial import format_effects
from imputers.catalog import create_method
from imputers.events import Event, Progress
from imputers.formatting import format_count, format_names, format_percent
from imputers.models.result_text import format_footnotes, format_tables
from imputers.reporting.methods_paragraph import group_columns_by_method
from imputers.reporting.report_data import ReportData, build_report_data
from imputers.result import Imputation
from imputers.schema import Column
from imputers.workflows.export import count_cells
from imputers.workflows.reported_analyses import AnalysisToReport, compute_reported_analyses
from viz import compare, overlays, patterns, pooling, trial

FIGURE_WIDTH = 680
"""Fixed, so that a figure prints as it shows: this fits A4 and Letter."""
MAX_COLUMNS = 300
TABLE_WIDTH_CHARACTERS = 96
CELL_PADDING_CHARACTERS = 3
MAX_LABEL_CHARACTERS = 24
GOAL_LABELS = {"analysis": "analysis", "closest": "the closest values", "prediction": "prediction"}


def report(result: Imputation, progress: Progress | None = None, **parts: Any) -> str:
    """Render the report on an imputation as one self-contained HTML document.

    Parameters
    ----------
    result : Imputation
    progress : callable, optional
        Called with the completed fraction and a description of the current step.
    **parts
        Keywords of `imputers.reporting.report_data.build_report_data`, such as `comparison`.

    Returns
    -------
    str

    Examples
    --------
    >>> import imputers
    >>> from imputers.samples import SAMPLES
    >>> result = imputers.impute(imputers.read(SAMPLES["airquality"].path))
    >>> "Missing data in airquality.csv" in report(result)
    True
    """
    return render_report(build_report_data(result, progress=progress, **parts))


def report_analyses(
    result: Imputation,
    requests: Sequence[AnalysisToReport],
    results: Mapping[str, Imputation],
    progress: Progress | None = None,
    **parts: Any,
) -> str:
    """Render `report` with the requested analyses of `result`, which is one of the labelled `results`."""
    selected_label = next(label for label, other in results.items() if other is result)
    analyses, failures = compute_reported_analyses(requests, results, selected_label)
    return report(result, progress, analyses=analyses, analysis_failures=failures, **parts)


def render_report(report_data: ReportData) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_fraction": _format_fraction,
        "format_number": _format_number,
        "format_count": format_count,
        "format_names": format_names,
    }
    recipe = report_data.result.recipe
    is_wide = len(report_data.missingness.column_names) > MAX_COLUMNS
    return environment.get_template("report.html").render(
        report=report_data,
        result=report_data.result,
        table=report_data.result.table,
        recipe=recipe,
        # The recipe's record is not needed to repeat it, and can run to megabytes.
        recipe_json=(msgspec.structs.replace(recipe, record=None) if is_wide else recipe).to_json(),
        declared={name: _format_declaration(column) for name, column in recipe.columns.items()},
        columns_by_method={
            create_method(name): columns
            for name, columns in group_columns_by_method(report_data.result).items()
        },
        selected_method=create_method(recipe.method, recipe.params),
        events=_group_events(report_data.events),
        render_figure=partial(_render_figure, count()),
        figures={
            "compare": compare,
            "overlays": overlays,
            "patterns": patterns,
            "pooling": pooling,
            "trial": trial,
        },
        plotly=Markup(get_plotlyjs()),
        format_tables=format_tables,
        format_effects=format_effects,
        split_table=split_table,
        cell_counts=count_cells(report_data.result),
        format_footnotes=format_footnotes,
        headings=compare.SCORE_HEADINGS,
        percent_columns=compare.PERCENT_COLUMNS,
        goals=GOAL_LABELS,
        max_columns=MAX_COLUMNS,
    )


def split_table(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Split a table of text into parts that fit the page. Each repeats the first column of labels."""
    # Cells do not wrap, except labels; headings wrap between words.
    widths = [
        max(map(len, [*column.astype(str), *str(name).split(), ""])) + CELL_PADDING_CHARACTERS
        for name, column in frame.items()
    ]
    available_width = TABLE_WIDTH_CHARACTERS - min(widths[0], MAX_LABEL_CHARACTERS)
    # The narrowest limit that needs no further part evens them out, so that the last is no lone column.
    groupings = (_group_columns(widths, limit) for limit in range(available_width + 1))
    return [frame.iloc[:, [0, *columns]] for columns in min(groupings, key=len)]


def _group_columns(widths: Sequence[int], max_width: int) -> list[list[int]]:
    """Group the indices from 1 into consecutive runs whose total width is at most `max_width`."""
    groups: list[list[int]] = [[]]
    for index in range(1, len(widths)):
        if groups[-1] and sum(widths[column] for column in (*groups[-1], index)) > max_width:
            groups.append([])
        groups[-1].append(index)
    return groups


def _render_figure(
    figure_ids: count[int], figure: go.Figure, width: int = FIGURE_WIDTH, height: int | None = None
) -> Markup:
    """Plotly escapes `<` in the data that it writes into the script."""
    figure.update_layout(
        width=width, height=height or figure.layout.height, font={"color": "#39414D", "size": 12}
    )
    config = {"staticPlot": True, "responsive": False}
    return Markup(
        figure.to_html(config, full_html=False, include_plotlyjs=False, div_id=f"figure-{next(figure_ids)}")
    )


def _format_fraction(value: float) -> str:
    return "" if np.isnan(value) else format_percent(value)


def _format_number(value: object, format_spec: str = ".4g") -> str:
    if not isinstance(value, float | int | np.number):
        return str(value)
    return "" if np.isnan(value) else format(value, format_spec)


def _format_declaration(column: Column) -> str:
    """What is declared, as the recipe writes it."""
    declared_fields = column.get_declared_fields()
    return "; ".join(
        f"{name.replace('_', ' ')}: {msgspec.json.encode(value).decode()}"
        for name, value in declared_fields.items()
    )


def _group_events(events: list[Event]) -> dict[tuple[str, str], list[Event]]:
    """Group events that differ only in their column and count."""
    groups = defaultdict(list)
    for event in events:
        groups[str(event.topic), event.message].append(event)
    return groups
