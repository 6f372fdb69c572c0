"""Missing values by subject and visit, and their concentration in clusters."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.data.table import Table
from imputers.diagnostics.dropout import VisitGrid
from imputers.diagnostics.group_missingness import MAX_GROUPS, format_group_label
from imputers.diagnostics.little import SIGNIFICANCE_LEVEL
from imputers.diagnostics.study_design import get_cluster_codes, is_cluster_level

MAX_SHOWN_SUBJECTS = 300
MAX_CURVE_COUNT = 8
MAX_GROUP_CANDIDATES = 200
PERMUTATION_COUNT = 199
FRACTION_BIN_COUNT = 10


class VisitState(IntEnum):
    OBSERVED = 0
    INTERMITTENT = 1
    DROPOUT = 2
    NOT_APPLICABLE = 3


@dataclass(frozen=True, eq=False)
class VisitPatterns:
    time_name: str
    visit_labels: list[str]
    subject_labels: list[str]
    states: Index
    """The VisitState of each shown subject and visit, earliest dropout first."""
    complete_count: int
    monotone_count: int
    """The subjects whose only missing values are those after dropout."""
    intermittent_count: int
    retention: dict[str, Vector]
    """For each group, the fraction of its subjects who have not dropped out by each visit."""

    @property
    def subject_count(self) -> int:
        return self.complete_count + self.monotone_count + self.intermittent_count


def format_cluster_label(table: Table, row: int) -> str:
    """Return the labels of the row's clusters, outermost first."""
    labels = [
        "(missing)"
        if np.isnan(value := table.values[row, column])
        else format_group_label(table.schema, column, value)
        for column in table.structure.cluster_columns
    ]
    return " / ".join(labels)


def find_subject_groups(table: Table) -> list[str]:
    """Return the columns that split the subjects into a few groups."""
    return [
        name
        for column, name in enumerate(table.schema.names[:MAX_GROUP_CANDIDATES])
        if is_cluster_level(table, column)
        and 1 < np.count_nonzero(~np.isnan(np.unique(table.values[:, column]))) <= MAX_CURVE_COUNT
    ]


def summarize_visits(table: Table, column_name: str, group_name: str | None) -> VisitPatterns:
    """Classify one column's visits. `table` must have a common schedule, and its absent rows."""
    schema, structure = table.schema, table.structure
    assert structure.schedule is not None and structure.time_column is not None
    grid = VisitGrid.from_table(table, schema.get_index(column_name))
    is_after_dropout = grid.is_after_dropout
    states = np.select(
        [grid.is_observed, ~grid.is_missing, is_after_dropout],
        [VisitState.OBSERVED, VisitState.NOT_APPLICABLE, VisitState.DROPOUT],
        VisitState.INTERMITTENT,
    )
    is_intermittent, is_complete = (
        (states == VisitState.INTERMITTENT).any(axis=1),
        ~grid.is_missing.any(axis=1),
    )
    order = np.lexsort((*~grid.is_missing.T[::-1], is_complete, -is_after_dropout.sum(axis=1)))
    shown = order[np.linspace(0, len(order) - 1, min(len(order), MAX_SHOWN_SUBJECTS)).round().astype(np.intp)]
    retention = {"All subjects": 1 - is_after_dropout.mean(axis=0)}
    if group_name is not None:
        column = schema.get_index(group_name)
        groups = np.fmax.reduce(VisitGrid.from_table(table, column).values, axis=1)
        retention = {
            format_group_label(schema, column, group): 1 - is_after_dropout[groups == group].mean(axis=0)
            for group in np.unique(groups[~np.isnan(groups)])[:MAX_GROUPS]
        }
    return VisitPatterns(
        time_name=schema.names[structure.time_column],
        visit_labels=[format_group_label(schema, structure.time_column, time) for time in structure.schedule],
        subject_labels=[format_cluster_label(table, row) for row in grid.rows[shown].max(axis=1)],
        states=states[shown],
        complete_count=int(is_complete.sum()),
        monotone_count=int((~is_complete & ~is_intermittent).sum()),
        intermittent_count=int(is_intermittent.sum()),
        retention=retention,
    )


@dataclass(frozen=True, eq=False)
class ClusterConcentration:
    """One column's missing values by cluster, beside the same number placed at random among the rows."""

    affected_count: int
    """The number of clusters with a missing value."""
    expected_affected_count: float
    histograms: Matrix
    """The observed and the expected number of clusters: with no missing value, and in each tenth above."""
    p_value: float
    """Of a permutation test of Pearson's statistic."""

    @property
    def is_concentrated(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL


def measure_concentration(table: Table, column_name: str) -> ClusterConcentration:
    column, clusters = table.schema.get_index(column_name), get_cluster_codes(table)
    missing_mask = table.missing[:, column]
    sizes = np.bincount(clusters, missing_mask | ~np.isnan(table.values[:, column])).astype(np.intp)
    missing_counts, sizes = np.bincount(clusters, missing_mask)[sizes > 0], sizes[sizes > 0]
    rng = np.random.default_rng(0)
    permuted_counts = rng.multivariate_hypergeometric(sizes, int(missing_mask.sum()), PERMUTATION_COUNT)
    counts = np.vstack([missing_counts, permuted_counts])
    statistics = counts**2 @ (1 / sizes)
    bins = np.ceil(counts * FRACTION_BIN_COUNT / sizes).astype(np.intp)
    histograms = np.array(
        [
            np.bincount(part.ravel(), minlength=FRACTION_BIN_COUNT + 1) / len(part)
            for part in (bins[:1], bins[1:])
        ]
    )
    return ClusterConcentration(
        affected_count=int(histograms[0, 1:].sum()),
        expected_affected_count=float(histograms[1, 1:].sum()),
        histograms=histograms,
        p_value=float(np.mean(statistics >= statistics[0] * (1 - 1e-12))),
    )
