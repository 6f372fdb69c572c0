"""Simulated patient data, and the statistics and phrases that several lessons share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from imputers.arrays import Mask, Matrix, Vector
from imputers.formatting import format_p_value
from imputers.lessons.panels import Histogram, IntervalStack
from imputers.numerics.linear.least_squares import LeastSquares, Moments
from imputers.numerics.rubin import apply_rubins_rules
from imputers.result import Imputation
from imputers.simulation.estimands import MEAN, Interval
from imputers.simulation.study import Study

AGE, PRESSURE = "Age", "Blood pressure"


def simulate_clinic(row_count: int, seed: int, correlation: float = 0.6) -> pd.DataFrame:
    """Patients' ages (50 ± 10) and systolic blood pressures (130 ± 15), jointly normal."""
    age, noise = np.random.default_rng([seed, row_count]).standard_normal((2, row_count))
    pressure = correlation * age + np.sqrt(1 - correlation**2) * noise
    return pd.DataFrame({AGE: 50 + 10 * age, PRESSURE: 130 + 15 * pressure})


class OutcomeRegression:
    """Least squares of a table's outcome on all its other columns; a category enters as 0/1 columns."""

    def __init__(self, table: pd.DataFrame, outcome: str) -> None:
        self.outcome = outcome
        self.fit = LeastSquares(
            Moments.from_rows(self._build_design_matrix(table), table[outcome].to_numpy(float))
        )

    def _build_design_matrix(self, table: pd.DataFrame) -> Matrix:
        return np.column_stack(
            [
                np.eye(len(column_values.cat.categories))[column_values.cat.codes, 1:]
                if column_values.dtype == "category"
                else column_values
                for name, column_values in table.items()
                if name != self.outcome
            ]
        ).astype(float)

    def compute_residuals(self, table: pd.DataFrame) -> Vector:
        model = self.fit.model
        return (
            table[self.outcome].to_numpy(float)
            - model.intercept
            - self._build_design_matrix(table) @ model.slopes
        )

    def estimate_first_slope(self) -> Interval:
        model, root = self.fit.model, self.fit.whitener[0]
        pooled = apply_rubins_rules(
            model.slopes[None, :1], np.array([[model.sigma**2 * root @ root]]), self.fit.df
        )
        return Interval(*np.concatenate([pooled.estimate, *pooled.interval]).tolist())


def summarize_repeats(draws: Vector) -> Interval:
    """The mean over repeats, plus or minus two Monte Carlo standard errors."""
    mean, margin = draws.mean(), 2 * draws.std() / np.sqrt(max(len(draws) - 1, 1))
    return Interval(mean, mean - margin, mean + margin)


def pool_mean(result: Imputation, column: str) -> Interval:
    """A column's mean, pooled over the imputed datasets."""
    y = np.array([result.get_completed_column(result.schema.get_index(column), i) for i in range(result.m)])
    return MEAN.compute_interval(y, y)


def build_histogram(values: Vector, highlight_mask: Mask, edges: Vector, **labels: Any) -> Histogram:
    clipped = values.clip(edges[0], edges[-1])
    base_counts, highlight_counts = (
        np.histogram(clipped[rows], edges)[0] for rows in (~highlight_mask, highlight_mask)
    )
    return Histogram(edges=edges, base_counts=base_counts, highlight_counts=highlight_counts, **labels)


def build_interval_stacks(
    study: Study, subtitles: Iterable[str], repeat_count: int, x_label: str
) -> list[IntervalStack]:
    """A panel for each method of a study."""
    return [
        IntervalStack(
            title=name,
            subtitle=subtitle,
            x_label=x_label,
            low=study.ci_low[:, k],
            high=study.ci_high[:, k],
            truth=study.truth,
            repeat_count=repeat_count,
        )
        for k, (name, subtitle) in enumerate(zip(study.methods, subtitles, strict=True))
    ]


def format_p_statement(p_value: float) -> str:
    text = format_p_value(p_value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def describe_error(error: float, format_spec: str = ".1f") -> str:
    """'2.1 too low'."""
    magnitude = format(abs(error), format_spec)
    return f"{magnitude} too {'low' if error < 0 else 'high'}" if float(magnitude) else "on target"
