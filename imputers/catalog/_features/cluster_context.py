"""Cluster means and adjacent visits as predictors, for the learners that do not model clusters."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.data.structure import RowStructure
from imputers.design import DerivedFeatures, Design
from imputers.method import Block, FitCache, TableFiller, TableModel
from imputers.numerics.multilevel.cluster_sums import (
    compute_out_of_fold_means,
    estimate_trend,
    find_adjacent_values,
    is_constant_within_clusters,
)
from imputers.schema import Kind, Role

MAX_CONTEXT_FEATURES = 60
MAX_CONTEXT_LEVELS = 4
"""An unordered category contributes the indicators of this many of its most frequent levels."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterContext(DerivedFeatures):
    """A column's observed values in the other rows of a cluster: their mean, and the adjacent ones in time.

    Values are detrended before they are averaged or carried to another time.
    """

    is_static: ClassVar[bool] = True

    level_code: float | None
    """The level whose indicator is used, or None for the column's values."""
    center: float
    scale: float
    trend: tuple[Vector, Vector] | None
    """Times, and the mean standardised value at each."""
    training_cells: Vector
    training_structure: RowStructure

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        return self.compute_all_rows(design.values, design.structure)[row_indices]

    def compute_all_rows(self, values: Matrix, structure: RowStructure) -> Matrix:
        """Return the features of the training rows or of new rows, whose context includes the former."""
        cells, cluster_codes, times = (
            values[:, self.source_columns[0]],
            structure.cluster_codes,
            structure.times,
        )
        training = self.training_structure
        if structure is not training:
            is_related = np.isin(training.cluster_codes[0], cluster_codes[0])
            training = training.take_rows(np.flatnonzero(is_related))
            cells = np.append(cells, self.training_cells[is_related])
            cluster_codes = tuple(map(np.append, cluster_codes, training.cluster_codes, strict=True))
            times = None if times is None or training.times is None else np.append(times, training.times)
        trend = np.zeros(len(cells))
        if times is not None and self.trend is not None:
            trend = np.nan_to_num(np.interp(times, *self.trend))
        deviations = (_get_signal(cells, self.level_code) - self.center) / self.scale - trend
        features = [compute_out_of_fold_means(deviations, codes) for codes in cluster_codes]
        if times is not None and self.trend is not None:
            features += find_adjacent_values(deviations, cluster_codes[-1], times)
        return (np.column_stack(features) + trend[:, None])[: len(values)]


def _get_signal(cells: Vector, level_code: float | None) -> Vector:
    return cells if level_code is None else np.where(np.isnan(cells), np.nan, cells == level_code)


def create_cluster_contexts(block: Block) -> list[ClusterContext]:
    """Return the context of the usable columns, starting with those that have the most missing values."""
    structure, contexts, feature_count = block.structure, list[ClusterContext](), 0
    if structure.clusters is None:
        return contexts
    columns = np.setdiff1d(block.usable, structure.columns)
    missing_counts = np.isnan(block.values[:, columns]).sum(axis=0)
    for column in columns[np.argsort(-missing_counts, kind="stable")].tolist():
        cells = block.values[:, column]
        is_cluster_level = is_constant_within_clusters(cells, structure.clusters)
        if is_cluster_level and column not in block.targets:
            continue
        for level_code in _select_level_codes(cells, block.schema.get_kind(column)):
            signal = _get_signal(cells, level_code)
            center, scale = float(np.nanmean(signal)), float(np.nanstd(signal)) or 1.0
            trend = None
            if structure.times is not None and not is_cluster_level:
                trend = estimate_trend(structure.times, (signal - center) / scale)
            context = ClusterContext(
                source_columns=(column,),
                feature_count=len(structure.cluster_codes) + (0 if trend is None else 2),
                level_code=level_code,
                center=center,
                scale=scale,
                trend=trend,
                training_cells=cells,
                training_structure=structure,
            )
            if (feature_count := feature_count + context.feature_count) > MAX_CONTEXT_FEATURES:
                return contexts
            contexts.append(context)
    return contexts


def _select_level_codes(cells: Vector, kind: Kind) -> list[float | None]:
    if kind != Kind.CATEGORY:
        return [None]
    codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    level_count = min(MAX_CONTEXT_LEVELS, len(codes) - 1)
    return codes[np.argsort(-counts, kind="stable")[:level_count]].tolist()


@dataclass(frozen=True, kw_only=True)
class WithClusterContext(TableModel):
    """Runs a table model with the cluster context as additional complete columns."""

    method: TableModel

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        def prepare_context() -> tuple[list[ClusterContext], Block]:
            contexts = create_cluster_contexts(block)
            return contexts, replace(_append_context(block, contexts), fit_cache=FitCache())

        contexts, extended = block.fit_cache.get_or_compute(self, prepare_context)
        filler = self.method.fit(replace(extended, targets=block.targets, log=block.log), rng)
        return partial(_fill_with_context, filler, contexts)


def _append_context(block: Block, contexts: list[ClusterContext]) -> Block:
    schema, structure = block.schema, block.structure
    features = [context.compute_all_rows(block.values, structure) for context in contexts]
    values = np.asfortranarray(np.hstack([block.values, *features]))
    added_columns = np.arange(len(schema), values.shape[1])
    extended_schema = replace(
        schema,
        names=(*schema.names, *(f"cluster context {column}" for column in added_columns)),
        kinds=np.append(schema.kinds, np.full(len(added_columns), Kind.NUMBER.value)),
        roles=np.append(schema.roles, np.full(len(added_columns), Role.PREDICT.value)),
    )
    unused_columns = np.setdiff1d(structure.cluster_columns, block.targets)
    usable = np.append(np.setdiff1d(block.usable, unused_columns), added_columns)
    return replace(block, values=values, schema=extended_schema, usable=usable)


def _fill_with_context(filler: TableFiller, contexts: list[ClusterContext], block: Block, rng: Rng) -> Matrix:
    return filler(_append_context(block, contexts), rng)[..., : len(block.schema)]
