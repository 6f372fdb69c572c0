"""The stages of imputation: deduce, reshape, plan, impute by stratum, postprocess, and record provenance.

Training rows and new rows take the same path. Each stage takes its part of an earlier `FittedPipeline`, and
fits that part itself if there is none.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from imputers.arrays import Index, Mask, Matrix
from imputers.data.absent_rows import AbsentRows
from imputers.data.missing_index import MissingIndex
from imputers.data.structure import RowStructure
from imputers.data.table import Table
from imputers.engine.chained.chain import ChainTrace
from imputers.engine.chained.stopping_rule import MAX_ITERATIONS
from imputers.engine.constraints.extrapolation import OutlierFences, get_outlier_candidates, mask_outliers
from imputers.engine.constraints.row_constraints import Constraints, remove_detected_constraints
from imputers.engine.constraints.truncation import adapt_plan_to_censoring
from imputers.engine.delta_adjustment import apply_recipe_shifts
from imputers.engine.label_removal import extract_rule_columns
from imputers.engine.model_set import RunOptions
from imputers.engine.plan import Assignment, Plan, assign_methods, build_plan
from imputers.engine.postprocessing import postprocess_imputations
from imputers.engine.provenance import record_provenance
from imputers.engine.reshaping import FittedReshaper, WorkingTable, run_reshapers
from imputers.engine.row_insertion import insert_absent_rows
from imputers.engine.stratified import Grouping, StratifiedModels, impute_strata
from imputers.errors import ImputationError
from imputers.events import Log
from imputers.events.engine import IdenticalDatasets, NoMissingValues, NotConverged, SingleImputation
from imputers.method import Method, Reshaper
from imputers.numerics.outlier_detection import find_outlier_rows
from imputers.numerics.threads import limit_blas_threads
from imputers.recipe import Recipe, Record
from imputers.result import Imputation, Traces
from imputers.rules.application import apply_rules
from imputers.schema import DetectionKind, Role, Schema


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """The fitted state of every stage. It can impute new rows if it was fitted with `retain_models`."""

    training_table: Table | None
    """Retained only if there are rules, which learn their mappings from it."""
    grouping: Grouping
    reshapers: tuple[FittedReshaper, ...]
    outlier_fences: OutlierFences
    plan: Plan
    models: StratifiedModels


def run_pipeline(
    table: Table,
    recipe: Recipe,
    options: RunOptions,
    fitted: FittedPipeline | None = None,
    unseen_masks: Mapping[int, Mask] | None = None,
    structure: RowStructure | None = None,
    absent_rows: AbsentRows | None = None,
) -> tuple[Imputation, FittedPipeline]:
    """Impute `table`, with the models of `fitted` if it is given.

    With `fitted`, `table` must have the training table's schema. `unseen_masks` marks, per column, the cells
    that are NaN only because their level is not in that schema, and `structure` is that of the new rows.
    Rows are added to them only if `absent_rows` is given.
    """
    log = Log()
    assignment = assign_methods(recipe, table.schema)
    if fitted is None:
        _validate_training_table(table)
    if all(map(_imputes_a_constant, assignment)):
        table = remove_detected_constraints(table)
    rules = tuple(dict.fromkeys([*recipe.rules, *table.detected_rules]))
    with limit_blas_threads():
        deduction = apply_rules(
            table, rules, fitted.training_table if fitted else None, solves_formulas=recipe.constrained
        )
        working = WorkingTable.from_table(deduction.table, unseen_masks or {}, structure or table.structure)
        insertion = None
        if fitted is None or absent_rows:
            can_add_rows = bool(fitted or not options.retain_models) and not any(
                isinstance(method, Reshaper) for method in assignment
            )
            working, insertion = insert_absent_rows(table, working, recipe, can_add_rows, log, absent_rows)
        grouping = (
            fitted.grouping if fitted else Grouping.fit(working.values, table.schema.get_indices(recipe.by))
        )
        working, reshapers = run_reshapers(
            working, assignment, grouping, recipe, options.batch, log, fitted.reshapers if fitted else None
        )

        assignment = working.reassign_columns(assignment)
        outlier_columns = _select_outlier_columns(working.schema, recipe, assignment)
        outlier_rows = (
            fitted.outlier_fences.find_outlier_rows(working.values)
            if fitted
            else find_outlier_rows(working.values, outlier_columns)
        )
        inliers = mask_outliers(working.values, outlier_rows, working.schema, working.source_rows, log)
        constraints = (
            fitted.plan.constraints if fitted else Constraints.fit(inliers, working.schema, recipe, log)
        )
        values = constraints.mask_not_applicable_values(working.values)
        model_index = MissingIndex.from_values(values)
        # The models see each outlier as a missing value, and what they impute for it is discarded.
        inliers = constraints.mask_not_applicable_values(inliers) if outlier_rows else values
        inlier_index = MissingIndex.from_values(inliers) if outlier_rows else model_index
        coded_cells = working.structure.coded_cells
        if not recipe.constrained:
            coded_cells = replace(coded_cells, censoring_limits={})
        if fitted:
            plan = fitted.plan
        else:
            needs_model = (model_index.counts > 0) | options.retain_models
            plan = build_plan(
                inliers,
                working.schema,
                working.structure,
                recipe,
                assignment,
                constraints,
                inlier_index.observed_counts,
                needs_model,
                log,
            )
            plan = adapt_plan_to_censoring(plan, coded_cells, log)
        output, models = impute_strata(
            plan,
            grouping,
            inliers,
            working.structure.with_coded_cells(coded_cells),
            inlier_index,
            options,
            fitted.models if fitted else None,
        )
        log.merge(output.log)

        missing_index, imputed_values = model_index, output.imputed_values
        if outlier_rows:
            imputed_values = imputed_values[:, np.isnan(inlier_index.take_cells(values))]
        not_applicable_mask = postprocess_imputations(
            imputed_values, values, model_index, plan, log, coded_cells
        )
    if values is not table.values:
        source_values = table.values if working.source_rows is None else table.values[working.source_rows]
        missing_index = MissingIndex.from_values(
            insertion.clear_cells(source_values) if insertion else source_values
        )
        imputed_values, not_applicable_mask = _merge_deduced_values(
            values, missing_index, model_index, imputed_values, not_applicable_mask
        )

    columns_by_method = _group_columns_by_method(
        plan.models, {step.method: step.columns for step in reshapers}
    )
    origin_codes, cell_origins = record_provenance(
        imputed_values[0],
        missing_index,
        not_applicable_mask,
        columns_by_method,
        plan,
        working,
        deduction,
        insertion,
        log,
    )
    traces = _combine_traces(output.traces, plan.schema, log)
    if not options.retain_models:
        _record_usage_cautions(plan, has_work=bool(len(missing_index) or reshapers), log=log)
    if len(imputed_values) < recipe.m:
        imputed_values = np.broadcast_to(imputed_values, (recipe.m, len(missing_index)))
    record = _build_record(table.schema, missing_index, columns_by_method, traces)
    result = Imputation(
        table=table,
        recipe=msgspec.structs.replace(recipe, record=record),
        schema=replace(working.schema, declared=table.schema.declared),
        missing_index=missing_index,
        imputed_values=imputed_values,
        origin_codes=origin_codes,
        cell_origins=cell_origins,
        events=(*table.events, *deduction.events, *log),
        is_stochastic=bool(plan.models) and all(method.draws for method in plan.models) and not reshapers,
        traces=traces,
        source_rows=working.source_rows,
        added_rows=insertion.is_added if insertion else None,
        dropped_columns=working.dropped_columns,
        added_columns=working.added_columns,
        shortlists=output.shortlists,
    )
    result = apply_recipe_shifts(result, recipe.shifts, plan if options.retain_models or fitted else None)
    training_table = extract_rule_columns(table, rules) if options.retain_models and rules else None
    if fitted:
        return result, fitted
    outlier_fences = OutlierFences.fit(
        inliers, outlier_columns if options.retain_models else outlier_columns[:0]
    )
    return result, FittedPipeline(training_table, grouping, reshapers, outlier_fences, plan, models)


def _imputes_a_constant(method: Method) -> bool:
    """Whether it gives a marker or a column's own statistic, which a detected constraint must not change."""
    if isinstance(method, Reshaper):
        return not method.get_next_method()
    return method.ignores_predictors and not method.draws


def _select_outlier_columns(schema: Schema, recipe: Recipe, assignment: Assignment) -> Index:
    """A column's own mean, median or random draws are by definition those of all its values."""
    if DetectionKind.OUTLIERS not in recipe.detect or all(method.ignores_predictors for method in assignment):
        return np.zeros(0, np.intp)
    return np.setdiff1d(get_outlier_candidates(schema), schema.get_indices(recipe.by))


def _validate_training_table(table: Table) -> None:
    # The first row rules out almost every table without a pass over all cells.
    if np.isnan(table.values[0]).all() and np.isnan(table.values).all():
        raise ImputationError(
            "Every value in the table is missing, so no model can be fitted. Check the file and the "
            "missing-value codes."
        )


def _merge_deduced_values(
    values: Matrix,
    missing_index: MissingIndex,
    model_index: MissingIndex,
    modelled_values: Matrix,
    not_applicable_mask: Mask,
) -> tuple[Matrix, Mask]:
    """Reindex the models' output from `model_index`, the empty cells of `values`, to the input's empty cells.

    The input's other empty cells take what rules and reshapers wrote to `values`.
    """
    deduced_values = missing_index.take_cells(values)
    is_modelled = np.isnan(deduced_values)
    positions = np.searchsorted(model_index.flat_indices, missing_index.flat_indices[is_modelled])
    imputed_values = np.tile(deduced_values, (len(modelled_values), 1))
    imputed_values[:, is_modelled] = modelled_values[:, positions]
    merged_mask = np.zeros(len(missing_index), dtype=bool)
    merged_mask[is_modelled] = not_applicable_mask[positions]
    return imputed_values, merged_mask


def _group_columns_by_method(*assignments: Assignment) -> dict[str, Index]:
    columns_by_method: dict[str, Index] = {}
    for assignment in assignments:
        for method, columns in assignment.items():
            columns_by_method[method.name] = np.union1d(columns_by_method.get(method.name, columns), columns)
    return columns_by_method


def _build_record(
    schema: Schema, missing_index: MissingIndex, columns_by_method: Mapping[str, Index], traces: Traces | None
) -> Record:
    is_imputed = (missing_index.counts > 0) & (schema.roles == Role.FILL)
    return Record(
        kinds=dict(zip(schema.names, schema.kinds.tolist(), strict=True)),
        methods={
            column_name: method_name
            for method_name, columns in columns_by_method.items()
            for column_name in schema.get_names(columns[is_imputed[columns]])
        },
        rounds=traces.iteration_count if traces else 0,
    )


def _combine_traces(chain_traces: list[ChainTrace], schema: Schema, log: Log) -> Traces | None:
    if not chain_traces:
        return None
    # One chain of many can fail the convergence test by chance, so a majority decides.
    votes = np.bincount(
        [column for trace in chain_traces for column in trace.unconverged_columns], minlength=1
    )
    unconverged_names = schema.get_names(np.flatnonzero(2 * votes > len(chain_traces)))
    moments = np.array([trace.moments for trace in chain_traces])
    for name in unconverged_names:
        log.record_event(NotConverged(moments.shape[1], MAX_ITERATIONS, column=name))
    column_names = tuple(schema.get_names(chain_traces[0].columns))
    return Traces(column_names, moments[..., 0], moments[..., 1], tuple(unconverged_names))


def _record_usage_cautions(plan: Plan, *, has_work: bool, log: Log) -> None:
    if not has_work:
        log.record_event(NoMissingValues())
    elif plan.imputation_count < plan.recipe.m:
        log.record_event(IdenticalDatasets(plan.recipe.m))
    elif plan.recipe.m == 1 and plan.models:
        log.record_event(SingleImputation())
