"""The specification of the chained equations: the visit sequence, and each column's model and features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.catalog import create_method
from imputers.catalog._features.cluster_context import WithClusterContext
from imputers.data.structure import RowStructure
from imputers.design import DerivedFeatures
from imputers.encoding import Encoding
from imputers.engine.chained.derived_features import add_derived_features
from imputers.engine.chained.predictor_selection import select_predictors
from imputers.engine.plan import Assignment, Plan, merge_assignments, validate_feature_count
from imputers.events import Log
from imputers.events.engine import PredictorLevelsTruncated, SparsePredictorExcluded
from imputers.events.fallbacks import SimpleMethodFallback
from imputers.events.multilevel import ClusterContextUsed, LevelEffectsUsed, StructureIgnored
from imputers.method import Block, ColumnModel, Method, TableModel
from imputers.numerics.column_statistics import compute_modes

MIN_OBSERVED_COUNT = 3
"""A column with fewer observed values is neither modelled nor used as a predictor."""


@dataclass(frozen=True, eq=False)
class ChainSpec:
    """What the m chains of one stratum share."""

    plan: Plan
    encoding: Encoding
    models: Mapping[int, ColumnModel]
    """In visit order."""
    feature_indices: Mapping[int, Index]
    """The columns of the design matrix that predict each column."""
    shortlists: Mapping[int, Index]
    """The predictors of each column for which some candidates were dropped."""
    initial_values: Mapping[int, float]
    """Each column's mean, or most frequent level."""
    derived_features: tuple[DerivedFeatures, ...]

    def get_classes(self, column: int) -> Vector | None:
        """Return the possible values of a categorical or binary column; None for a continuous one."""
        if self.plan.is_binary[column]:
            bounds = self.plan.plausible_bounds
            return np.array([bounds.low[column], bounds.high[column]])
        return self.encoding.classes.get(column)


def build_chain_spec(
    plan: Plan,
    values: Matrix,
    observed_counts: Index,
    retain_models: bool,
    log: Log,
    structure: RowStructure,
) -> tuple[ChainSpec | None, Assignment]:
    """Return the chain's specification, if any, and the table models, which take the other columns."""
    _record_structure_use(plan, log)
    if not any(isinstance(method, ColumnModel) for method in plan.models):
        return None, _add_cluster_context(plan, plan.models)
    schema, row_count = plan.schema, len(values)
    minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
    is_informative = plan.is_usable & (observed_counts >= MIN_OBSERVED_COUNT) & (minima < maxima)
    table_pairs: list[tuple[Method, Index]] = []
    models: dict[int, ColumnModel] = {}
    for method, columns in plan.models.items():
        if not isinstance(method, ColumnModel):
            table_pairs.append((method, columns))
            continue
        models.update(dict.fromkeys(columns[is_informative[columns]].tolist(), method))
        if not len(degenerate_columns := columns[~is_informative[columns]]):
            continue
        fallback = create_method("random" if method.draws else "mean")
        table_pairs.append((fallback, degenerate_columns))
        for column in degenerate_columns[observed_counts[degenerate_columns] < row_count]:
            observed_count = int(observed_counts[column])
            event = SimpleMethodFallback(
                method_name=fallback.name,
                observed_count=observed_count,
                is_constant=bool(observed_count > 1 and minima[column] == maxima[column]),
                column=schema.names[column],
                count=row_count - observed_count,
            )
            log.record_event(event)
    table_models = _add_cluster_context(plan, merge_assignments(table_pairs))
    if not models:
        return None, table_models
    for column in np.flatnonzero(plan.is_usable & (observed_counts < min(MIN_OBSERVED_COUNT, row_count))):
        log.record_event(SparsePredictorExcluded(column=schema.names[column]))
    if all(model.uses_structure for model in models.values()):
        is_informative[[column for column in plan.structure.cluster_columns if column not in models]] = False
    encoding = Encoding.fit(values, schema, np.flatnonzero(is_informative), include_reference_level=False)
    validate_feature_count(encoding.feature_count)

    # A predictor that is not imputed, such as a date, still needs working values inside the chain.
    needs_working_values = is_informative & ((observed_counts < row_count) | retain_models) & ~plan.has_model
    needs_working_values[list(plan.constraints.formulas)] = False
    auxiliary_name = "pmm" if any(model.draws for model in models.values()) else "regression"
    is_multilevel = plan.structure.cluster_columns and any(model.uses_structure for model in models.values())
    auxiliary_model = create_method("multilevel" if is_multilevel else auxiliary_name)
    assert isinstance(auxiliary_model, ColumnModel)
    models.update(dict.fromkeys(np.flatnonzero(needs_working_values).tolist(), auxiliary_model))

    visit_sequence = sorted(models, key=lambda column: (-observed_counts[column], column))
    predictor_log = Log()
    feature_indices, shortlists = select_predictors(
        plan, encoding, values, observed_counts, visit_sequence, predictor_log
    )
    block = Block(
        values,
        schema,
        np.array(sorted(models)),
        encoding.columns,
        predictor_log,
        plan.recipe.seed,
        structure=structure,
    )
    derived_features, feature_indices = add_derived_features(plan, block, encoding, models, feature_indices)
    _merge_predictor_events(plan, models, predictor_log, log)
    spec = ChainSpec(
        plan=plan,
        encoding=encoding,
        models={column: models[column] for column in visit_sequence},
        feature_indices=feature_indices,
        shortlists=shortlists,
        derived_features=derived_features,
        initial_values={
            column: _compute_initial_value(values, encoding, column) for column in visit_sequence
        },
    )
    return spec, table_models


def _record_structure_use(plan: Plan, log: Log) -> None:
    structure = plan.structure
    if not structure.cluster_columns:
        return
    cluster_name = plan.schema.names[structure.cluster_columns[-1]]
    for method in plan.models:
        if method.uses_cluster_context:
            log.record_event(ClusterContextUsed(method.name, cluster_name, structure.time_column is not None))
        elif not (method.uses_structure or method.follows_row_order):
            log.record_event(StructureIgnored(method.name, cluster_name))


def _add_cluster_context(plan: Plan, table_models: Assignment) -> Assignment:
    if not plan.structure.cluster_columns:
        return table_models
    return {
        WithClusterContext(method=method)
        if isinstance(method, TableModel) and method.uses_cluster_context
        else method: columns
        for method, columns in table_models.items()
    }


def _merge_predictor_events(
    plan: Plan, models: Mapping[int, ColumnModel], predictor_log: Log, log: Log
) -> None:
    """Omit the events about truncated levels of a category whose levels all predict in another way."""
    complete_names = {event.column for event in predictor_log if isinstance(event, LevelEffectsUsed)}
    if all(model.uses_structure or model.uses_cluster_context for model in models.values()):
        complete_names.update(plan.schema.get_names(plan.structure.cluster_columns))
    for event in predictor_log:
        if not (isinstance(event, PredictorLevelsTruncated) and event.column in complete_names):
            log.record_event(event)


def _compute_initial_value(values: Matrix, encoding: Encoding, column: int) -> float:
    if column in encoding.classes:
        return float(compute_modes(values[:, [column]])[0, 0])
    return float(encoding.center[encoding.get_feature_slice(column).start])
