"""Collects the derived features of a chain, and decides which columns each of them predicts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from imputers.arrays import Index
from imputers.catalog import create_method
from imputers.catalog._features.cluster_context import create_cluster_contexts
from imputers.catalog._features.level_effects import create_level_effects, find_many_level_columns
from imputers.catalog._features.study_design import create_study_design_features
from imputers.design import DerivedFeatures, locate_derived_features
from imputers.encoding import Encoding
from imputers.engine.plan import Plan
from imputers.events.multilevel import LevelEffectsUsed, SurveyPredictorsUsed, SurvivalPredictorsUsed
from imputers.method import Block, ColumnModel, Method

type FeatureRequests = list[tuple[DerivedFeatures, Index]]
"""Each block of features, and the columns for which it is requested."""


def add_derived_features(
    plan: Plan,
    block: Block,
    encoding: Encoding,
    models: Mapping[int, ColumnModel],
    feature_indices: Mapping[int, Index],
) -> tuple[tuple[DerivedFeatures, ...], dict[int, Index]]:
    """Return the derived features, and `feature_indices` extended by those that predict each column.

    A model that accounts for clusters loses the cluster labels as predictors.
    """
    requests = list(_request_features(plan, block, encoding, models))
    requests = [(features, columns) for features, columns in requests if len(columns)]
    slices = locate_derived_features(encoding, [features for features, _ in requests])
    source_column = np.append(encoding.source_column, np.full(sum(f.feature_count for f in slices), -1))
    count_observed = cache(lambda column: np.count_nonzero(~np.isnan(block.values[:, column])))
    extended_indices = dict(feature_indices)
    if cluster_columns := block.structure.cluster_columns:
        is_cluster_label = np.isin(source_column, cluster_columns)
        for column, indices in feature_indices.items():
            if models[column].uses_structure or models[column].uses_cluster_context:
                extended_indices[column] = indices[~is_cluster_label[indices]]
    for features, columns in requests:
        for column in columns.tolist():
            if not _can_predict(plan, features, column):
                continue
            indices = extended_indices[column]
            indices = indices[~np.isin(source_column[indices], features.replaced_columns)]
            if 2 * (len(indices) + features.feature_count) <= count_observed(column):
                added = slices[features]
                extended_indices[column] = np.append(indices, np.arange(added.start, added.stop))
    return tuple(slices), extended_indices


def _can_predict(plan: Plan, features: DerivedFeatures, column: int) -> bool:
    if features.targets is not None and column not in features.targets:
        return False
    sources = set(features.source_columns) - ({column} if features.is_static else set())
    # A function of the column itself would feed its previous imputed values back to it.
    if sources & {column, *plan.constraints.get_excluded_predictors(column)}:
        return False
    declared_names = plan.schema.get_column(column).predictors
    return declared_names is None or set(plan.schema.get_names(sorted(sources))) <= set(declared_names)


def _request_features(
    plan: Plan, block: Block, encoding: Encoding, models: Mapping[int, ColumnModel]
) -> Iterator[tuple[DerivedFeatures, Index]]:
    columns_by_method = _group_columns_by_method(plan, models)

    def select_columns(capability: str) -> Index:
        """A model that is compatible with an analysis takes only the features that it requests."""
        selected = {
            column
            for method, columns in columns_by_method.items()
            for column in (columns if getattr(method, capability) else ())
            if not models[column].accepts_analysis
        }
        return np.array(sorted(selected), dtype=np.intp)

    structure = block.structure
    general_columns = np.array([column for column, model in models.items() if not model.accepts_analysis])
    if len(general_columns) and structure.columns:
        _record_study_design(block)
        for features in create_study_design_features(block, encoding):
            yield features, general_columns
        if structure.stratum_column is not None and structure.stratum_column not in encoding.classes:
            columns = np.array([column for column in general_columns if not models[column].uses_structure])
            targets = columns if structure.cluster_columns else general_columns
            for features in create_level_effects(
                replace(block, targets=targets), encoding, structure.stratum_column
            ):
                yield features, targets
    for column in find_many_level_columns(encoding):
        targets = select_columns("uses_level_effects")
        if column in structure.cluster_columns:
            targets = targets[[not models[target].uses_structure for target in targets.tolist()]]
        if len(targets):
            block.record_event(LevelEffectsUsed(len(encoding.classes[column])), column)
            for features in create_level_effects(replace(block, targets=targets), encoding, column):
                yield features, targets
    if structure.cluster_columns and len(targets := select_columns("uses_cluster_context")):
        for features in create_cluster_contexts(replace(block, targets=targets)):
            yield features, targets
    for method, method_columns in columns_by_method.items():
        targets = np.array(sorted(method_columns))
        for features in method.create_derived_features(replace(block, targets=targets), encoding):
            yield features, targets


def _group_columns_by_method(plan: Plan, models: Mapping[int, ColumnModel]) -> dict[Method, set[int]]:
    """List each column under its model, and under the recipe's method that delegated it to that model."""
    recipe, columns_by_method = plan.recipe, defaultdict[Method, set[int]](set)
    default_method = create_method(recipe.method, recipe.params)
    for column, model in models.items():
        step = recipe.per_column.get(plan.schema.names[column])
        columns_by_method[create_method(step.method, step.params) if step else default_method].add(column)
        columns_by_method[model].add(column)
    return columns_by_method


def _record_study_design(block: Block) -> None:
    structure, names = block.structure, block.schema.names
    if structure.duration_column is not None and structure.event_column is not None:
        block.record_event(
            SurvivalPredictorsUsed(names[structure.duration_column], names[structure.event_column])
        )
    survey_columns = (structure.weight_column, structure.stratum_column)
    if survey_names := tuple(names[column] for column in survey_columns if column is not None):
        block.record_event(SurveyPredictorsUsed(survey_names))
