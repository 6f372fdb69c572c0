"""Imputes a column that is constant within clusters, from a table with one row per cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.catalog._multilevel.layout import ClusterLayout
from imputers.design import Design, Rows, Task
from imputers.encoding import Encoding
from imputers.events.multilevel import ClusterValuesDeduced, ClusterValuesImputed
from imputers.method import ColumnModel, Filler
from imputers.numerics.multilevel.cluster_sums import (
    compute_cluster_values,
    is_constant_within_clusters,
    rank_within_clusters,
    select_correlated_columns,
    sum_by_cluster,
)
from imputers.schema import Kind, Role, Schema

MIN_MODELLED_CLUSTERS = 3


@dataclass
class _ClusterLevelState:
    is_outer_level: bool | None = None
    method: ColumnModel | None = None


@dataclass(frozen=True, eq=False)
class _Units:
    """The clusters of one level, in a training table or in new rows."""

    codes: Index
    labels: Index | Vector
    values: Vector
    """The column's value in each cluster, or NaN."""
    feature_means: Matrix

    @classmethod
    def from_design(cls, design: Design, column: int, is_outer_level: bool) -> _Units:
        layout = ClusterLayout.from_design(design)
        codes, labels, totals = layout.codes, layout.labels, np.column_stack([layout.sums, layout.sizes])
        if is_outer_level and layout.outer_codes is not None:
            codes, labels = layout.outer_codes[codes], layout.outer_labels
            totals = sum_by_cluster(totals, layout.outer_codes, len(labels))
        values = compute_cluster_values(design.values[:, column], codes, len(labels))
        return cls(codes, labels, values, totals[:, :-1] / totals[:, -1:])


def fit_cluster_level_model(
    task: Task, layout: ClusterLayout, select_method: Callable[[Vector], ColumnModel], rng: Rng
) -> Filler:
    """`select_method` chooses the single-level method from the observed values, one per cluster."""
    design, state = task.known.design, task.get_warm_start_state(_ClusterLevelState)
    if state.is_outer_level is None:
        state.is_outer_level = _is_outer_level(design.values[:, task.column], layout)
    units = _Units.from_design(design, task.column, state.is_outer_level)
    is_known = ~np.isnan(units.values)
    y = units.values[is_known]
    if state.method is None:
        state.method = select_method(y)
        cluster_column = layout.outer_column if state.is_outer_level else task.structure.cluster_columns[-1]
        _record_counts(
            task, task.schema.names[cluster_column], int(is_known[units.codes[task.unknown.index]].sum())
        )
    sampler = _ClusterSampler(task.column, state.is_outer_level, pd.Index(units.labels), units.values)
    if len(y) < MIN_MODELLED_CLUSTERS or (is_known.all() and not task.is_for_new_rows):
        return sampler

    features = task.known.feature_indices
    features = features[units.feature_means[is_known][:, features].std(axis=0) > 1e-6]
    features = features[
        select_correlated_columns(units.feature_means[is_known][:, features], y, (len(y) - 2) // 2)
    ]
    table = np.asfortranarray(np.column_stack([units.values, units.feature_means[:, features]]))
    schema = _create_schema(task, len(features))
    encoding = Encoding.fit(table, schema, np.arange(len(schema)), include_reference_level=False)
    cluster_design, predictors = _create_design(encoding, table), np.flatnonzero(encoding.source_column > 0)
    cluster_task = replace(
        task,
        schema=schema,
        column=0,
        known=Rows(cluster_design, np.flatnonzero(is_known), predictors),
        unknown=Rows(cluster_design, np.flatnonzero(~is_known), predictors),
        y=y,
    )
    return replace(sampler, model=(state.method.fit(cluster_task, rng), encoding, features))


def reconcile_cluster_values(column: int, rows: Rows, values: Vector) -> Vector:
    """Give each cluster its observed value, or else one of its rows' `values`."""
    design = rows.design
    is_outer_level = _is_outer_level(design.values[:, column], ClusterLayout.from_design(design))
    units = _Units.from_design(design, column, is_outer_level)
    codes = units.codes[rows.index]
    imputed_values = compute_cluster_values(values, codes, len(units.labels))
    return np.where(np.isnan(units.values), imputed_values, units.values)[codes]


def _is_outer_level(cells: Vector, layout: ClusterLayout) -> bool:
    if layout.outer_codes is None:
        return False
    cluster_values = compute_cluster_values(cells, layout.codes, layout.cluster_count)
    return is_constant_within_clusters(cluster_values, layout.outer_codes)


def _record_counts(task: Task, cluster_name: str, deduced_count: int) -> None:
    if deduced_count:
        task.record_event(ClusterValuesDeduced(cluster_name, count=deduced_count))
    if imputed_count := len(task.unknown) - deduced_count:
        task.record_event(ClusterValuesImputed(cluster_name, count=imputed_count))


def _create_schema(task: Task, feature_count: int) -> Schema:
    """Describe the table of clusters: the target, and then the feature means as numbers."""
    schema = task.schema
    return Schema(
        names=(schema.names[task.column], *(f"cluster mean {index}" for index in range(feature_count))),
        kinds=np.array([task.kind.value, *[Kind.NUMBER.value] * feature_count]),
        roles=np.full(feature_count + 1, Role.FILL.value),
        levels={0: schema.levels[task.column]} if task.column in schema.levels else {},
    )


def _create_design(encoding: Encoding, table: Matrix) -> Design:
    design = Design(encoding, table, lambda column: table[:, column])
    design.matrix[np.isnan(design.matrix)] = 0.0
    return design


@dataclass(frozen=True, eq=False)
class _ClusterSampler:
    column: int
    is_outer_level: bool
    training_labels: pd.Index
    training_values: Vector
    model: tuple[Filler, Encoding, Index] | None = None
    """The single-level model, the encoding of its table, and the features whose means are in that table."""

    def __call__(self, rows: Rows, rng: Rng) -> Vector:
        units = _Units.from_design(rows.design, self.column, self.is_outer_level)
        positions = self.training_labels.get_indexer(pd.Index(units.labels))
        values = np.where(
            np.isnan(units.values) & (positions >= 0), self.training_values[positions], units.values
        )
        drawn = values[units.codes[rows.index]]
        if not len(row_indices := rows.index[np.isnan(drawn)]):
            return drawn
        # A row that is requested several times needs independent draws.
        keys = rank_within_clusters(row_indices) * len(values) + units.codes[row_indices]
        distinct_keys, key_positions = np.unique(keys, return_inverse=True)
        drawn[np.isnan(drawn)] = self._draw_clusters(units, distinct_keys % len(values), rng)[key_positions]
        return drawn

    def _draw_clusters(self, units: _Units, clusters: Index, rng: Rng) -> Vector:
        if self.model is None:
            return rng.choice(self.training_values[~np.isnan(self.training_values)], len(clusters))
        filler, encoding, features = self.model
        design = _create_design(encoding, np.column_stack([units.values, units.feature_means[:, features]]))
        return filler(Rows(design, clusters, np.flatnonzero(encoding.source_column > 0)), rng)
