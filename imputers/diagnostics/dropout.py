"""Missed visits on a common schedule: their pattern, and whether dropout depends on the previous value."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from imputers.arrays import Index, Mask, Matrix
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.diagnostics.study_design import add_absent_rows, get_cluster_codes, get_measured_columns
from imputers.formatting import format_count
from imputers.schema import Kind

MIN_DROPOUT_COUNT = 3
MAX_TESTED_COLUMNS = 60


@dataclass(frozen=True, eq=False)
class VisitGrid:
    """One column in wide form. Matrices have shape (subjects, visits)."""

    rows: Index
    """Into the table with its absent rows; -1 where no visit is scheduled."""
    values: Matrix
    is_missing: Mask

    @classmethod
    def from_table(cls, table: Table, column: int) -> Self:
        """`table` must have a common schedule, and its absent rows."""
        schedule, times, subjects = table.structure.schedule, table.structure.times, get_cluster_codes(table)
        assert schedule is not None and times is not None
        timed_rows = np.flatnonzero(~np.isnan(times))
        rows = np.full((subjects.max() + 1, len(schedule)), -1)
        rows[subjects[timed_rows], schedule.searchsorted(times[timed_rows])] = timed_rows
        values = np.where(rows < 0, np.nan, table.values[rows, column])
        return cls(rows, values, (rows >= 0) & table.missing[rows, column])

    @property
    def is_observed(self) -> Mask:
        return ~np.isnan(self.values)

    @property
    def is_after_dropout(self) -> Mask:
        """Marks the visits from the first missing value that no observed value follows."""
        is_last_missing = (
            self.is_missing & ~np.logical_or.accumulate(self.is_observed[:, ::-1], axis=1)[:, ::-1]
        )
        return np.logical_or.accumulate(is_last_missing, axis=1)


@dataclass(frozen=True)
class DropoutTest:
    """Compares, at each visit, the values of subjects who then drop out with those of subjects who stay."""

    column: str
    dropout_count: int
    effect: float
    """The mean difference between the two groups, in within-visit standard deviations."""
    p_value: float
    """Bonferroni-corrected for the number of columns tested."""

    def __str__(self) -> str:
        return (
            f"At their last visit, {format_count(self.dropout_count, 'subject')} who dropped out had "
            f"'{self.column}' {abs(self.effect):.2f} standard deviations "
            f"{'above' if self.effect > 0 else 'below'} those who stayed."
        )


def run_dropout_tests(table: Table) -> list[DropoutTest]:
    """Test each repeated measure, by ascending p-value. Empty unless the table has a common schedule."""
    table = add_absent_rows(table)
    if table.structure.design != DesignType.COMMON_SCHEDULE:
        return []
    schema = table.schema
    outcomes = {
        schema.names[column]: outcome
        for column in get_measured_columns(table)[:MAX_TESTED_COLUMNS]
        if schema.kinds[column] != Kind.CATEGORY or len(schema.levels[column]) == 2
        if (outcome := _compare_last_values(VisitGrid.from_table(table, column)))
    }
    tests = [
        DropoutTest(name, count, effect, min(1.0, p_value * len(outcomes)))
        for name, (count, effect, p_value) in outcomes.items()
    ]
    return sorted(tests, key=lambda test: test.p_value)


def _compare_last_values(grid: VisitGrid) -> tuple[int, float, float] | None:
    """Return the dropout count, effect and p-value of a rank-sum test stratified by visit (van Elteren).

    A subject drops out once, so given the subjects at risk the visits' terms are uncorrelated.
    """
    is_at_risk = grid.is_observed[:, :-1]
    is_dropout = is_at_risk & grid.is_after_dropout[:, 1:]
    values = pd.DataFrame(grid.values[:, :-1])
    risk_counts, dropout_counts = is_at_risk.sum(axis=0), is_dropout.sum(axis=0)
    weights = dropout_counts * (risk_counts - dropout_counts) / risk_counts.clip(1)
    ranks = values.rank(pct=True)
    variance = np.nansum(weights * ranks.var().to_numpy())
    if dropout_counts.sum() < MIN_DROPOUT_COUNT or not variance > 0:
        return None
    score = (ranks - ranks.mean()).to_numpy()[is_dropout].sum()
    z_scores = ((values - values.mean()) / values.std()).to_numpy()
    effect = np.nansum(z_scores[is_dropout]) / weights.sum()
    return int(dropout_counts.sum()), float(effect), float(chdtrc(1, score**2 / variance))
