"""Panel summaries that `viz.lessons` plots side by side, and the Scene that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Mask, Matrix, Vector
from imputers.simulation.estimands import Interval


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    title: str
    subtitle: str = ""
    x_label: str = ""
    y_label: str = ""
    relative_width: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Scatter(Panel):
    """A scatter of y against x, with the rows of `highlight_mask` highlighted."""

    x: Vector
    y: Vector
    highlight_mask: Mask
    highlight_label: str = "Hidden (true value)"
    imputed_values: Mapping[str, Vector] = field(default_factory=dict)
    """By method, one value per highlighted row. A highlighted y that is NaN is not plotted."""
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Histogram(Panel):
    """A histogram with `highlight_counts` stacked on `base_counts`."""

    edges: Vector
    base_counts: NDArray[np.intp]
    highlight_counts: NDArray[np.intp]
    series_labels: tuple[str, str]
    method: str | None = None
    """The method that imputed the highlighted values, if any."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Bars(Panel):
    """A labelled bar chart."""

    values: Mapping[str, float]
    format_spec: str
    axis_maximum: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates(Panel):
    """A few labelled estimates with their intervals, against a reference line."""

    intervals: Mapping[str, Interval]
    reference: float
    reference_label: str = "Truth"
    marks_noncoverage: bool = True
    """Whether an interval that excludes the reference is marked."""


@dataclass(frozen=True, eq=False, kw_only=True)
class IntervalStack(Panel):
    """One method's intervals from every repeat."""

    low: Vector
    high: Vector
    truth: float
    repeat_count: int
    """The final number of repeats, which fixes the y axis while the simulation runs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve(Panel):
    """Estimates along x, joined by a line, with one of them selected."""

    x: Vector
    y: Vector
    selected_index: int
    band: tuple[Vector, Vector] | None = None
    zero_label: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Importances(Panel):
    """Marker importances of shape (groups, missing counts), before and after a remedy."""

    groups: Sequence[str]
    missing_counts: Sequence[int]
    before: Matrix
    after: Matrix | None


class CellState(IntEnum):
    OBSERVED = 0
    MISSING = 1
    DEDUCED = 2
    CORRECT = 3
    INCORRECT = 4
    DROPPED = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class CellGrid(Panel):
    """An excerpt of a table, with the state of each cell."""

    states: NDArray[np.intp]
    """(rows, columns) of `CellState`."""
    texts: NDArray[np.str_] | None = None
    row_names: Sequence[str] = ()
    column_names: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Scene:
    panels: Sequence[Panel]
    conclusion: str
    """Markdown. Every number in it, and every verdict, comes from the panels."""
