"""The postprocessing stage: makes the models' raw values satisfy every bound, formula and condition."""

from functools import partial

import numpy as np

from imputers.arrays import ColumnGetter, Index, Mask, Matrix, Vector
from imputers.data.coded_cells import NO_CODED_CELLS, CodedCells
from imputers.data.missing_index import MissingIndex
from imputers.engine.constraints.balancing import select_one_hot
from imputers.engine.constraints.bounds import enforce_bounds
from imputers.engine.plan import Plan
from imputers.events import Log
from imputers.events.engine import (
    ContradictionsRemain,
    ContradictionsResolved,
    FormulaMismatch,
    FormulaOutOfBounds,
)
from imputers.schema import Role

MAX_REPLACEMENT_CANDIDATES = 50
MAX_BALANCING_PASSES = 60


def postprocess_imputations(
    imputed_values: Matrix,
    values: Matrix,
    missing_index: MissingIndex,
    plan: Plan,
    log: Log,
    coded_cells: CodedCells = NO_CODED_CELLS,
) -> Mask:
    """Apply bounds and constraints in place. Return the first dataset's mask of not-applicable cells."""
    schema, constraints, has_model = plan.schema, plan.constraints, plan.has_model
    if missing_index.counts[~has_model].any():
        # Discard the chain's working values for the predictors that are not imputed.
        imputed_values[:, ~missing_index.repeat_per_cell(has_model)] = np.nan
    for column in constraints.conditions:
        condition = constraints.evaluate_condition(
            column, lambda index: values[:, index], missing_index.get_rows(column)
        )
        imputed_values[:, missing_index.get_slice(column)][:, condition == 1] = np.nan
    for block in constraints.one_hot_blocks:
        _complete_one_hot_block(block, imputed_values, values, missing_index)
    coded_mask = np.zeros(len(missing_index), dtype=bool)
    for column, row_mask in coded_cells.not_applicable.items():
        coded_mask[missing_index.get_slice(column)] = row_mask[missing_index.get_rows(column)]
    imputed_values[:, coded_mask] = np.nan
    enforce_bounds(imputed_values, missing_index, plan.enforced_bounds, plan.plausible_bounds, schema, log)
    _clip_to_intervals(imputed_values, values, missing_index, plan, coded_cells)
    not_applicable_mask = coded_mask.copy()
    if not constraints.evaluation_order:
        return not_applicable_mask
    values = _zero_skipped_parts(values, plan, coded_cells)
    is_observed = ~np.isnan(missing_index.take_cells(values))
    imputed_values[:, is_observed] = 0.0

    # In reverse, so that the mask and the event counts describe the first dataset.
    for imputed_vector in imputed_values[::-1]:
        get_column = partial(missing_index.complete_column, values, imputed_vector)
        for column in sorted(constraints.input_columns - constraints.formulas.keys()):
            rows, cells = missing_index.get_rows(column), missing_index.get_slice(column)
            _resolve_contradictions(column, imputed_vector[cells], values, rows, get_column, plan, log)
        _resolve_constrained_columns(imputed_vector, not_applicable_mask, missing_index, get_column, plan)
        _balance_equations(imputed_vector, values, missing_index, plan)
        if constraints.balancers:
            _resolve_constrained_columns(imputed_vector, not_applicable_mask, missing_index, get_column, plan)
    for column in constraints.formulas:
        _check_formula(
            column, values, partial(missing_index.complete_column, values, imputed_values[0]), plan, log
        )
    for linked in (balancer.linked for balancer in constraints.balancers if balancer.linked.is_difference):
        get_column = partial(missing_index.complete_column, values, imputed_values[0])
        if mismatch_count := constraints.count_violations(linked, values, get_column):
            log.record_event(
                FormulaMismatch(column=schema.names[linked.equation.target], count=mismatch_count)
            )
    imputed_values[:, coded_mask] = np.nan
    return not_applicable_mask | coded_mask


def _balance_equations(
    imputed_vector: Vector, values: Matrix, missing_index: MissingIndex, plan: Plan
) -> None:
    """Balance each equation in turn. Where they share inputs, repeat that until no value changes."""
    constraints, has_model = plan.constraints, plan.has_model
    get_column = partial(missing_index.complete_column, values, imputed_vector)
    input_columns = [column for balancer in constraints.balancers for column in balancer.equation.inputs]
    for pass_index in range(MAX_BALANCING_PASSES if len(set(input_columns)) < len(input_columns) else 1):
        has_changed = False
        for balancer in constraints.balancers:
            for column, rows, balanced in constraints.iter_balanced_values(
                balancer, values, get_column, has_model, plan.enforced_bounds, is_repair=pass_index > 0
            ):
                cells = missing_index.locate_cells(rows, column)
                has_changed |= not np.array_equal(imputed_vector[cells], balanced)
                imputed_vector[cells] = balanced
        if not has_changed:
            break


def _zero_skipped_parts(values: Matrix, plan: Plan, coded_cells: CodedCells) -> Matrix:
    """Return `values` with 0 in the parts of a sum whose code means "not applicable"."""
    parts = {part for formula in plan.constraints.formulas.values() for part in formula.summed_columns}
    if skipped_parts := parts & coded_cells.not_applicable.keys():
        values = values.copy(order="F")
    for part in skipped_parts:
        values[coded_cells.not_applicable[part], part] = 0.0
    return values


def _resolve_constrained_columns(
    imputed_vector: Vector,
    not_applicable_mask: Mask,
    missing_index: MissingIndex,
    get_column: ColumnGetter,
    plan: Plan,
) -> None:
    constraints = plan.constraints
    for column in constraints.evaluation_order:
        rows, cells = missing_index.get_rows(column), missing_index.get_slice(column)
        not_applicable_mask[cells] = constraints.evaluate_condition(column, get_column, rows) == 1
        resolved = constraints.resolve_values(column, imputed_vector[cells], get_column, rows)
        if plan.schema.roles[column] != Role.FILL:
            resolved = np.where(not_applicable_mask[cells], resolved, np.nan)
        imputed_vector[cells] = resolved


def _complete_one_hot_block(
    block: tuple[int, ...], imputed_values: Matrix, values: Matrix, missing_index: MissingIndex
) -> None:
    """Put each row's 1 in the column with the highest imputed value. A chain's rows already have one."""
    for imputed_vector in imputed_values:
        scores = np.column_stack(
            [missing_index.complete_column(values, imputed_vector, column) for column in block]
        )
        selection = np.where(np.isnan(scores), np.nan, select_one_hot(scores, values[:, block], None))
        for column, selected in zip(block, selection.T, strict=True):
            imputed_vector[missing_index.get_slice(column)] = selected[missing_index.get_rows(column)]


def _clip_to_intervals(
    imputed_values: Matrix, values: Matrix, missing_index: MissingIndex, plan: Plan, coded_cells: CodedCells
) -> None:
    """Enforce inequalities, exclusive blocks and censoring limits on methods that cannot draw within them."""
    columns = {
        column
        for group in (*plan.constraints.inequalities, *plan.constraints.exclusive_blocks)
        for column in group
    }
    for imputed_vector in imputed_values:
        get_column = partial(missing_index.complete_column, values, imputed_vector)
        for column in sorted(columns | coded_cells.censoring_limits.keys()):
            rows, cells = missing_index.get_rows(column), missing_index.get_slice(column)
            if interval := plan.constraints.get_interval(column, get_column, rows, coded_cells):
                low, high = plan.enforced_bounds.snap_interval(column, *interval)
                imputed_vector[cells] = imputed_vector[cells].clip(low, high)


def _resolve_contradictions(
    column: int,
    imputed_values: Vector,
    values: Matrix,
    rows: Index,
    get_column: ColumnGetter,
    plan: Plan,
    log: Log,
) -> None:
    """Replace values that contradict an observed answer, such as "non-drinker" beside a number of drinks."""
    find_contradictions = partial(
        plan.constraints.find_contradictions, column, values=values, get_column=get_column
    )
    unresolved = np.flatnonzero(find_contradictions(imputed_values, rows=rows) & ~np.isnan(imputed_values))
    if not (contradiction_count := len(unresolved)):
        return
    distinct_values, counts = np.unique(values[~np.isnan(values[:, column]), column], return_counts=True)
    for candidate in distinct_values[np.argsort(-counts, kind="stable")[:MAX_REPLACEMENT_CANDIDATES]]:
        is_consistent = ~find_contradictions(np.full(len(unresolved), candidate), rows=rows[unresolved])
        imputed_values[unresolved[is_consistent]] = candidate
        unresolved = unresolved[~is_consistent]
    name = plan.schema.names[column]
    if resolved_count := contradiction_count - len(unresolved):
        log.record_event(ContradictionsResolved(column=name, count=resolved_count))
    if len(unresolved):
        log.record_event(ContradictionsRemain(column=name, count=len(unresolved)))


def _check_formula(column: int, values: Matrix, get_column: ColumnGetter, plan: Plan, log: Log) -> None:
    """Record where a derived column disagrees with its formula or violates its bounds."""
    formula, name, observed = plan.constraints.formulas[column], plan.schema.names[column], values[:, column]
    has_imputed_input = np.isnan(values[:, list(formula.columns)]).any(axis=1)
    computed = plan.constraints.evaluate_formula(column, get_column, np.arange(len(values)))
    differs = np.abs(computed - observed) > 1e-6 * np.abs(observed) + 1e-12
    if mismatch_count := int((has_imputed_input & differs).sum()):
        log.record_event(FormulaMismatch(column=name, count=mismatch_count))
    completed = get_column(column)
    is_out_of_bounds = np.abs(plan.enforced_bounds.clip_values(column, completed) - completed) > 0
    if violation_count := int((np.isnan(observed) & is_out_of_bounds).sum()):
        log.record_event(FormulaOutOfBounds(column=name, count=violation_count))
