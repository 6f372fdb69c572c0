"""Draws within an interval: by rejection from any model, or from a Tobit model for censored cells."""

from dataclasses import dataclass, replace

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog import create_method
from imputers.data.coded_cells import CodedCells
from imputers.design import Rows
from imputers.engine.plan import Plan, merge_assignments
from imputers.events import Log
from imputers.events.constraints import CensoredColumnReassigned
from imputers.method import ColumnModel, Filler, Method
from imputers.numerics.chunking import make_chunks
from imputers.numerics.linear.tobit import TobitModel

CANDIDATE_COUNT = 24
"""The draws per row among which one inside the row's interval is selected."""
_CHUNK_ROWS = 2048
_NEWTON_STEP_COUNT = 6


def draw_within(
    filler: Filler, rows: Rows, low: Vector, high: Vector, rng: Rng, *, keeps_mean: bool
) -> Vector:
    """Draw each row's value within its interval. A row whose candidates all miss it keeps one of them.

    A model that was fitted to values within such intervals already has the right mean, and truncation would
    move it inwards. With `keeps_mean`, the truncated distribution is tilted exponentially to restore it.
    """
    draws = np.empty(len(rows))
    # A multilevel model shares a draw among the rows of a cluster, but only within one call.
    chunk_size = len(rows) if rows.design.structure.cluster_columns else _CHUNK_ROWS
    for chunk in make_chunks(len(rows), chunk_size):
        candidates = draw_repeatedly(filler, rows, np.arange(len(rows))[chunk], CANDIDATE_COUNT, rng)
        is_inside = (candidates >= low[chunk, None]) & (candidates <= high[chunk, None])
        log_weights = np.where(is_inside | ~is_inside.any(axis=1, keepdims=True), 0.0, -np.inf)
        if keeps_mean:
            is_truncated = np.isinf(log_weights).any(axis=1)
            log_weights[is_truncated] = _tilt_to_mean(candidates[is_truncated], log_weights[is_truncated])
        choices = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)
        draws[chunk] = candidates[np.arange(len(candidates)), choices]
    return draws


def _tilt_to_mean(candidates: Matrix, log_weights: Matrix) -> Matrix:
    """Return log weights under which each row of `candidates` has its unweighted mean, if it can."""
    scores = (candidates - candidates.mean(axis=1, keepdims=True)) / candidates.std(axis=1, keepdims=True)
    for _ in range(_NEWTON_STEP_COUNT):
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        means = (weights * scores).sum(axis=1, keepdims=True)
        variances = (weights * (scores - means) ** 2).sum(axis=1, keepdims=True)
        log_weights = log_weights - np.clip(means / (variances + 1e-9), -1.5, 1.5) * scores
    return log_weights


def draw_repeatedly(filler: Filler, rows: Rows, positions: Index, draw_count: int, rng: Rng) -> Matrix:
    """Return `draw_count` draws for each of the `positions` of `rows`."""
    return filler(rows.take(np.repeat(positions, draw_count)), rng).reshape(-1, draw_count)


@dataclass(frozen=True, eq=False)
class CensoredFiller:
    """Imputes the censored cells of `column` from `tobit_model`, and its other cells by `filler`."""

    column: int
    tobit_model: TobitModel
    minimum: float
    is_stochastic: bool
    filler: Filler | None = None

    def __call__(self, rows: Rows, rng: Rng) -> Vector:
        all_limits = rows.design.structure.coded_cells.censoring_limits.get(self.column)
        limits = np.full((len(rows), 2), np.inf) if all_limits is None else all_limits[rows.index]
        is_censored, values = np.isfinite(limits).any(axis=1), np.full(len(rows), np.nan)
        x, limits = rows.take(np.flatnonzero(is_censored)).x, np.maximum(limits[is_censored], self.minimum)
        model = self.tobit_model
        values[is_censored] = (
            model.draw_values(x, limits, rng) if self.is_stochastic else model.predict_values(x, limits)
        )
        if self.filler and not is_censored.all():
            values[~is_censored] = self.filler(rows.take(np.flatnonzero(~is_censored)), rng)
        return values


def adapt_plan_to_censoring(plan: Plan, coded_cells: CodedCells, log: Log) -> Plan:
    """Give each censored column a model in the chain, and widen its plausible range beyond its limits."""
    if not coded_cells.censoring_limits:
        return plan
    is_censored = np.isin(np.arange(len(plan.schema)), list(coded_cells.censoring_limits))
    pairs: list[tuple[Method, Index]] = []
    for method, columns in plan.models.items():
        if isinstance(method, ColumnModel):
            pairs.append((method, columns))
            continue
        fallback = create_method("pmm" if method.draws else "regression")
        pairs += [(method, columns[~is_censored[columns]]), (fallback, columns[is_censored[columns]])]
        for name in plan.schema.get_names(columns[is_censored[columns]]):
            log.record_event(CensoredColumnReassigned(method.name, fallback.name, column=name))
    return replace(
        plan,
        models=merge_assignments(pairs),
        is_binary=plan.is_binary & ~is_censored,
        enforced_bounds=plan.enforced_bounds.widen_for_censoring(coded_cells, plan.schema),
        plausible_bounds=plan.plausible_bounds.widen_for_censoring(coded_cells, plan.schema),
    )
