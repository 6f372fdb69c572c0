"""Imputes a column that varies within clusters from its drawn mixed model."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._multilevel.layout import ClusterLayout
from imputers.catalog._multilevel.mixed_fit import (
    MixedProblem,
    MixedState,
    draw_normal_model,
    draw_probit_model,
    draw_serial_model,
)
from imputers.catalog._multilevel.responses import NormalResponse, Response
from imputers.design import Rows, Task, WarmStartStates
from imputers.events.multilevel import MixedModelUsed, RandomSlopeUsed
from imputers.method import Filler
from imputers.numerics.multilevel.cluster_sums import find_adjacent_rows, sum_by_cluster
from imputers.numerics.multilevel.mixed_model import MixedDraw, draw_cluster_effects
from imputers.numerics.multilevel.serial_correlation import compute_gaps, draw_bridge

NEW_CLUSTER_PROBIT_STEPS = 10


def fit_mixed_model(task: Task, layout: ClusterLayout, rng: Rng, *, is_probit: bool) -> Filler:
    """Fit to a column with an order."""
    model, problem = _draw_model(task, layout, rng, is_probit=is_probit)
    if task.is_for_new_rows:
        return partial(_draw_new_rows, model, task.column)
    if problem.state.correlation and isinstance(model.response, NormalResponse):
        residuals = np.zeros(len(layout.codes) + 1)
        residuals[task.known.index] = (problem.rows[:, -1] - problem.predict(model.draw)) / model.draw.sigma
        timeline = task.get_warm_start_state(_TimelineState).get_timeline(task, layout)
        return partial(_draw_serial_rows, model, timeline, problem.state.correlation, residuals)
    return partial(_draw_training_rows, model)


@dataclass(frozen=True, eq=False)
class _DrawnModel:
    response: Response
    draw: MixedDraw
    mean_features: Index
    slope_features: Index
    intercepts: Vector
    """Each cluster's intercept, including its means' contribution and its outer cluster's effect."""
    labels: Index
    outer_labels: Vector | Index
    cluster_means: Matrix
    typical_size: float

    def predict(self, rows: Rows, codes: Index, intercepts: Vector, slopes: Matrix) -> Vector:
        """Return the latent means, given each cluster's intercept and random slopes."""
        means = rows.dot(self.draw.coefficients[1 + len(self.mean_features) :]) + intercepts.take(codes)
        for feature, effects in zip(self.slope_features, slopes, strict=True):
            means += effects.take(codes) * rows.design.matrix[rows.index, feature]
        return means

    def predict_training_rows(self, rows: Rows) -> Vector:
        codes = ClusterLayout.from_design(rows.design).codes.take(rows.index)
        return self.predict(rows, codes, self.intercepts, self.draw.effects[1:])

    def draw_values(self, means: Vector, rng: Rng) -> Vector:
        return self.response.decode(means + self.draw.sigma * rng.standard_normal(len(means)), rng)


def _draw_model(
    task: Task, layout: ClusterLayout, rng: Rng, *, is_probit: bool
) -> tuple[_DrawnModel, MixedProblem]:
    state = task.get_warm_start_state(MixedState)
    if not is_probit and state.response is None:
        state.response = NormalResponse.draw_response(task, layout, rng)
    problem, is_serial = MixedProblem(task, layout, state), not is_probit and task.structure.times is not None
    if not isinstance(state.response, NormalResponse):
        state.draw = draw_probit_model(problem, rng)
    elif is_serial:
        times = task.get_warm_start_state(_TimelineState).get_timeline(task, layout).times
        state.draw = draw_serial_model(problem, state.response, times, rng)
    else:
        state.draw = draw_normal_model(problem, state.response, rng)
    assert state.response is not None
    if state.fit_count <= 2:
        _record_model(task, layout, state, is_probit=is_probit, is_serial=is_serial)

    draw, terms = state.draw, problem.cluster_terms
    intercepts = terms @ draw.coefficients[: terms.shape[1]] + draw.effects[0]
    if layout.outer_codes is not None:
        intercepts += draw.outer_effects[layout.outer_codes]
    model = _DrawnModel(
        response=state.response,
        draw=draw,
        mean_features=state.mean_features,
        slope_features=state.slope_features,
        intercepts=intercepts,
        labels=layout.labels,
        outer_labels=layout.outer_labels,
        cluster_means=terms[:, 1:],
        typical_size=len(layout.codes) / layout.cluster_count,
    )
    return model, problem


def _record_model(
    task: Task, layout: ClusterLayout, state: MixedState, *, is_probit: bool, is_serial: bool
) -> None:
    names, inner_column = task.schema.names, task.structure.cluster_columns[-1]
    columns = (inner_column,) if layout.outer_codes is None else (layout.outer_column, inner_column)
    task.record_event(MixedModelUsed(tuple(names[column] for column in columns), is_probit, is_serial))
    for column in task.known.design.source_column[state.slope_features]:
        task.record_event(RandomSlopeUsed(names[column]))


def _draw_training_rows(model: _DrawnModel, rows: Rows, rng: Rng) -> Vector:
    return model.draw_values(model.predict_training_rows(rows), rng)


@dataclass(frozen=True, eq=False)
class _Timeline:
    """The neighbours in time on which each row's residual is conditioned."""

    times: Vector
    """In units of the median time between the rows of a cluster."""
    previous_rows: Index
    next_observed_rows: Index
    depths: Index
    """The number of consecutive missing values that precede a row."""


@dataclass
class _TimelineState:
    timeline: _Timeline | None = None

    def get_timeline(self, task: Task, layout: ClusterLayout) -> _Timeline:
        if self.timeline is None:
            times = task.structure.times
            assert times is not None
            has_time, is_observed = ~np.isnan(times), ~np.isnan(task.known.design.values[:, task.column])
            previous_rows = find_adjacent_rows(has_time, layout.codes, times)[0]
            gaps = (times - times[previous_rows])[previous_rows >= 0]
            unit = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0
            order, depths = np.lexsort((times, layout.codes)), np.empty(len(times), np.intp)
            starts_run = (previous_rows[order] < 0) | is_observed[previous_rows[order]]
            positions = np.arange(len(order))
            depths[order] = positions - np.maximum.accumulate(positions * starts_run)
            next_rows = find_adjacent_rows(has_time & is_observed, layout.codes, times)[1]
            self.timeline = _Timeline(times / unit, previous_rows, next_rows, depths)
        return self.timeline


def _draw_serial_rows(
    model: _DrawnModel, timeline: _Timeline, correlation: float, residuals: Vector, rows: Rows, rng: Rng
) -> Vector:
    """Draw each run of missing values in time order. `residuals` has a spare last element for row -1."""
    previous_rows, next_rows = timeline.previous_rows[rows.index], timeline.next_observed_rows[rows.index]
    previous_weights = correlation ** compute_gaps(timeline.times, rows.index, previous_rows)
    next_weights = correlation ** compute_gaps(timeline.times, rows.index, next_rows)
    depths, drawn = timeline.depths[rows.index], np.empty(len(rows))
    order = np.argsort(depths, kind="stable")
    for batch in np.split(order, np.flatnonzero(np.diff(depths[order])) + 1):
        residuals[rows.index[batch]] = drawn[batch] = draw_bridge(
            residuals[previous_rows[batch]],
            previous_weights[batch],
            residuals[next_rows[batch]],
            next_weights[batch],
            rng,
        )
    return model.response.decode(model.predict_training_rows(rows) + model.draw.sigma * drawn, rng)


def _draw_new_rows(model: _DrawnModel, column: int, rows: Rows, rng: Rng) -> Vector:
    return _draw_given_outcomes(model, rows.design.values[:, column], rows, rng)


def _draw_given_outcomes(model: _DrawnModel, y: Vector, rows: Rows, rng: Rng) -> Vector:
    """A known cluster keeps its effects. Those of a new one are drawn, given its observed values in `y`."""
    design, draw, layout = rows.design, model.draw, ClusterLayout.from_design(rows.design)
    positions = pd.Index(model.labels).get_indexer(pd.Index(layout.labels))
    intercepts, effects = (
        _draw_new_intercepts(model, layout, rng),
        np.zeros((len(draw.effects), len(positions))),
    )
    observed = Rows(
        design, np.flatnonzero(~np.isnan(y) & (positions[layout.codes] < 0)), rows.feature_indices
    )
    codes = layout.codes[observed.index]
    z = np.column_stack([np.ones(len(observed)), observed.all_features[:, model.slope_features]])
    fixed_means = model.predict(observed, codes, intercepts, effects[1:])
    is_exact = isinstance(model.response, NormalResponse) or not len(observed)
    for _ in range(1 if is_exact else NEW_CLUSTER_PROBIT_STEPS):
        latent = model.response.draw_latent(
            y[observed.index], fixed_means + (z * effects.T[codes]).sum(axis=1), rng
        )
        effects = draw_cluster_effects(
            z, latent - fixed_means, codes, len(positions), draw.precision, draw.sigma, rng
        )
    intercepts = np.where(positions >= 0, model.intercepts[positions], intercepts + effects[0])
    slopes = np.where(positions >= 0, draw.effects[1:, positions], effects[1:])
    return model.draw_values(model.predict(rows, layout.codes[rows.index], intercepts, slopes), rng)


def _draw_new_intercepts(model: _DrawnModel, layout: ClusterLayout, rng: Rng) -> Vector:
    """Return the intercept of each cluster as if it were new, without its own random effect."""
    draw, grand_means = model.draw, model.cluster_means.mean(axis=0)
    # The mean of a few new rows is noisier than that of a whole cluster, so it is shrunk to the same spread.
    between = model.cluster_means.var(axis=0)
    extra_noise = (
        np.maximum(1 - between, 0) * np.maximum(1 / layout.sizes - 1 / model.typical_size, 0)[:, None]
    )
    reliabilities = between / (between + extra_noise + 1e-12)
    means = grand_means + reliabilities * (layout.compute_means(model.mean_features) - grand_means)
    intercepts = draw.coefficients[0] + means @ draw.coefficients[1 : 1 + len(grand_means)]
    if layout.outer_codes is None:
        return intercepts
    positions = pd.Index(model.outer_labels).get_indexer(pd.Index(layout.outer_labels))
    new_effects = draw.sigma / draw.outer_precision[0, 0] ** 0.5 * rng.standard_normal(len(positions))
    return (
        intercepts + np.where(positions >= 0, draw.outer_effects[positions], new_effects)[layout.outer_codes]
    )


@dataclass
class _NominalState:
    levels: Vector | None = None
    level_states: dict[float, WarmStartStates] = field(default_factory=dict)


def fit_nominal_model(task: Task, layout: ClusterLayout, rng: Rng) -> Filler:
    """Fit one probit model per level: that level against all that follow it."""
    state = task.get_warm_start_state(_NominalState)
    if state.levels is None:
        state.levels = _order_levels(task, layout)
    levels = state.levels
    models = []
    for position, level in enumerate(levels[:-1].tolist()):
        remaining = task.select_subset(known_positions=np.flatnonzero(np.isin(task.y, levels[position:])))
        binary_task = replace(
            remaining,
            y=(remaining.y == level).astype(float),
            warm_start_states=state.level_states.setdefault(level, {}),
        )
        models.append(_draw_model(binary_task, layout, rng, is_probit=True)[0])
    return partial(_draw_levels, levels, models, task.column if task.is_for_new_rows else None)


def _order_levels(task: Task, layout: ClusterLayout) -> Vector:
    """Sort the levels along the direction in which their rows' predictors and clusters differ most.

    A level between two others is not a monotone function of the predictors, so it must not be first.
    """
    levels, codes, counts = np.unique(task.y, return_inverse=True, return_counts=True)
    clusters, level_count = layout.codes[task.known.index], len(levels)
    cell_counts = np.bincount(clusters * level_count + codes, minlength=layout.cluster_count * level_count)
    level_counts = cell_counts.reshape(-1, level_count)
    proportions = level_counts / np.maximum(level_counts.sum(axis=1, keepdims=True), 1)
    # Subtracting 1 / size removes each row's own contribution to its cluster's proportions.
    context_sums = level_counts.T @ proportions - np.diag(proportions.sum(axis=0))
    context_sums /= np.sqrt(counts / len(codes))
    centroids = np.hstack([sum_by_cluster(task.known.x, codes, level_count), context_sums]) / counts[:, None]
    centroids -= counts @ centroids / len(codes)
    direction = np.linalg.svd(np.sqrt(counts)[:, None] * centroids, full_matrices=False)[2][0]
    order = np.argsort(centroids @ direction, kind="stable")
    return levels[order if order[0] < order[-1] else order[::-1]]


def _draw_levels(
    levels: Vector, models: list[_DrawnModel], new_rows_column: int | None, rows: Rows, rng: Rng
) -> Vector:
    drawn = np.full(len(rows), levels[-1])
    for position, model in reversed(list(enumerate(models))):
        if new_rows_column is None:
            is_level = _draw_training_rows(model, rows, rng)
        else:
            cells = rows.design.values[:, new_rows_column]
            y = np.where(np.isin(cells, levels[position:]), cells == levels[position], np.nan)
            is_level = _draw_given_outcomes(model, y, rows, rng)
        drawn[is_level == 1] = levels[position]
    return drawn
