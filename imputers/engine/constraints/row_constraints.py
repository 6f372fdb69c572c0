"""How a row's cells restrict each other: formulas, conditions, inequalities and one-hot blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from imputers.arrays import ColumnGetter, Index, Mask, Matrix, Vector
from imputers.data.coded_cells import CodedCells
from imputers.data.table import Table
from imputers.engine.constraints.balancing import Balancer
from imputers.engine.constraints.bounds import Bounds
from imputers.engine.constraints.extrapolation import find_unsupported_trends
from imputers.engine.constraints.linked_equations import LinkedEquation, link_equations
from imputers.errors import InvalidParameterError
from imputers.events import Log
from imputers.expressions.compiler import Expression, compile_expression
from imputers.formatting import format_names
from imputers.recipe import Recipe
from imputers.rule_types import Total
from imputers.schema import DetectionKind, Schema

MIN_PILE_UP_FRACTION = 0.02
"""A bound that this fraction of the observed values equals is a floor or a ceiling."""


class Constraints:
    """The compiled formulas and conditions of a schema, keyed by column index."""

    def __init__(self, schema: Schema) -> None:
        self.formulas: dict[int, Expression] = {}
        self.conditions: dict[int, Expression] = {}
        self.not_applicable_values: dict[int, float] = {}
        """The value of a not-applicable cell; NaN leaves it empty."""
        self._inputs: dict[int, set[int]] = {}
        for name, declaration in schema.declared.items():
            column = schema.get_index(name)
            if declaration.derived:
                self.formulas[column] = compile_expression(declaration.derived, schema)
                self._inputs.setdefault(column, set()).update(self.formulas[column].columns)
            if declaration.not_applicable:
                self.conditions[column] = compile_expression(declaration.not_applicable, schema)
                self._inputs.setdefault(column, set()).update(self.conditions[column].columns)
                value = declaration.not_applicable_value
                self.not_applicable_values[column] = (
                    np.nan if value is None else schema.parse_value(column, value)
                )
        try:
            sorted_columns = list(TopologicalSorter(self._inputs).static_order())
        except CycleError as error:
            raise InvalidParameterError(
                f"The formulas and conditions of {format_names(schema.get_names(error.args[1][1:]))} form a "
                "cycle. Remove one of them."
            ) from None
        self.evaluation_order = [column for column in sorted_columns if column in self._inputs]
        """The constrained columns, each after its inputs."""
        self.inequalities: list[tuple[int, int]] = []
        """Pairs of a smaller and a larger column."""
        self.one_hot_blocks: list[tuple[int, ...]] = []
        self.exclusive_blocks: list[tuple[int, ...]] = []
        for name, declaration in schema.declared.items():
            if other_names := declaration.exclusive_with:
                self.exclusive_blocks.append(
                    _resolve_numeric_columns(schema, "exclusive_with", name, *other_names)
                )
            for larger_name in declaration.at_most:
                smaller, larger = _resolve_numeric_columns(schema, "at_most", name, larger_name)
                self.inequalities.append((smaller, larger))
            if other_names := declaration.one_hot_with:
                self.one_hot_blocks.append(
                    _resolve_numeric_columns(schema, "one_hot_with", name, *other_names)
                )
        self.balancers: list[Balancer] = []
        self._truncation_bounds: dict[int, tuple[float, float]] = {}
        self._unsupported_trends: Mapping[int, list[int]] = {}

    @classmethod
    def fit(cls, values: Matrix, schema: Schema, recipe: Recipe, log: Log) -> Constraints:
        """Compile the constraints of `schema`, and learn from the training `values` how to enforce them."""
        constraints = cls(schema)
        if DetectionKind.OUTLIERS in recipe.detect:
            constraints._unsupported_trends = find_unsupported_trends(values, schema, log)
        if recipe.constrained:
            constraints.balancers = list(constraints._fit_balancers(values, schema, recipe))
            constraints._truncation_bounds = _find_truncation_bounds(values, schema)
        return constraints

    def _fit_balancers(self, values: Matrix, schema: Schema, recipe: Recipe) -> Iterator[Balancer]:
        detected_facts = recipe.detected.facts.values() if recipe.detected else ()
        totals = [
            (schema.get_index(rule.column), tuple(schema.get_indices(rule.parts).tolist()))
            for rule in dict.fromkeys(
                [*recipe.rules, *(rule for facts in detected_facts for rule in facts.rules)]
            )
            if isinstance(rule, Total) and all(name in schema for name in (rule.column, *rule.parts))
        ]
        for linked in link_equations(self.formulas, self.evaluation_order, totals, schema):
            is_covariate = schema.is_ordinal & schema.is_predictor
            for column in linked.equation.inputs:
                is_covariate[[column, *self.get_dependents(column)]] = False
            yield Balancer.fit(linked, values, np.flatnonzero(is_covariate))

    def get_excluded_predictors(self, column: int) -> list[int]:
        """Return the columns that must not predict `column`."""
        # A dependent column, the rest of a one-hot block or another breakdown of its total would only feed
        # its imputed values back to it.
        excluded = [other for block in self.one_hot_blocks if column in block for other in block]
        for balancer in self.balancers:
            equation = balancer.equation
            if balancer.linked.is_difference and column in equation.inputs:
                sign = equation.coefficients[equation.inputs.index(column)]
                for other in np.compress(equation.coefficients * sign < 0, equation.inputs).tolist():
                    excluded += [other, *self.get_dependents(other)]
        return [*self.get_dependents(column), *excluded, *self._unsupported_trends.get(column, ())]

    def get_interval(
        self, column: int, get_column: ColumnGetter, rows: Index, coded_cells: CodedCells
    ) -> tuple[Vector, Vector] | None:
        """Return the lowest and highest value of `column` in each of `rows`, if it is restricted."""
        lows = [get_column(smaller)[rows] for smaller, larger in self.inequalities if larger == column]
        highs = [get_column(larger)[rows] for smaller, larger in self.inequalities if smaller == column]
        for block in self.exclusive_blocks:
            if column in block:
                others = [get_column(other)[rows] for other in block if other != column]
                highs.append(np.where(np.nansum(np.round(others), axis=0) > 0, 0.0, 1.0))
        if (limits := coded_cells.censoring_limits.get(column)) is not None:
            lows.append(limits[rows, 0])
            highs.append(limits[rows, 1])
        if not (lows or highs or column in self._truncation_bounds):
            return None
        low, high = (
            np.full(len(rows), end) for end in self._truncation_bounds.get(column, (-np.inf, np.inf))
        )
        return np.fmax.reduce([low, *lows]), np.fmin.reduce([high, *highs])

    def _get_inputs(
        self, columns: tuple[int, ...], is_sum: bool, get_column: ColumnGetter, rows: Index
    ) -> Matrix:
        """Return `columns` in `rows`. A part of a sum that is not applicable is 0."""
        inputs = np.column_stack([get_column(index)[rows] for index in columns])
        for position, part in enumerate(columns):
            if is_sum and part in self.conditions:
                is_skipped = self.evaluate_condition(part, get_column, rows) == 1
                inputs[is_skipped & np.isnan(inputs[:, position]), position] = 0.0
        return inputs

    def evaluate_formula(self, column: int, get_column: ColumnGetter, rows: Index) -> Vector:
        formula = self.formulas[column]
        inputs = self._get_inputs(formula.columns, bool(formula.summed_columns), get_column, rows)
        return formula.evaluate(dict(zip(formula.columns, inputs.T, strict=True)).__getitem__)

    def iter_balanced_values(
        self,
        balancer: Balancer,
        values: Matrix,
        get_column: ColumnGetter,
        is_adjustable: Mask,
        bounds: Bounds,
        *,
        is_repair: bool = False,
    ) -> Iterator[tuple[int, Index, Vector]]:
        """Yield each adjustable input with the rows and values that make an observed derived value hold.

        A repair follows the other equations. It skips the rows that still hold, and prefers the inputs that
        no other equation adjusts.
        """
        linked, columns = balancer.linked, list(balancer.equation.inputs)
        free_mask = np.column_stack([linked.get_free_mask(column, values) for column in columns])
        free_mask &= is_adjustable[columns]
        rows = np.flatnonzero(free_mask.any(axis=1))
        if not len(rows):
            return
        free_mask, (targets, inputs) = free_mask[rows], self._get_sides(linked, values, get_column, rows)
        for position, column in enumerate(columns):
            free_mask[:, position] &= self.evaluate_condition(column, get_column, rows) == 0
        is_solvable = free_mask.any(axis=1) & ~np.isnan(inputs).any(axis=1)
        if is_repair:
            is_solvable &= linked.find_violations(targets, inputs)
        if not is_solvable.any():
            return
        rows, free_mask = rows[is_solvable], free_mask[is_solvable]
        targets, inputs = targets[is_solvable], inputs[is_solvable]
        balanced = balancer.balance_inputs(targets, inputs, free_mask, bounds)
        if is_repair:
            exclusive_mask = free_mask & ~self._get_shared_mask(balancer, values[rows])
            if len(positions := np.flatnonzero(exclusive_mask.any(axis=1))):
                preferred = balancer.balance_inputs(
                    targets[positions], inputs[positions], exclusive_mask[positions], bounds
                )
                is_solved = ~linked.find_violations(targets[positions], preferred)
                balanced[positions[is_solved]] = preferred[is_solved]
        for column, is_free, column_values in zip(columns, free_mask.T, balanced.T, strict=True):
            if is_free.any():
                yield column, rows[is_free], column_values[is_free]

    def count_violations(self, linked: LinkedEquation, values: Matrix, get_column: ColumnGetter) -> int:
        """Count the rows that have an imputed input, and in which the equation does not hold."""
        rows = np.flatnonzero(np.isnan(values[:, list(linked.equation.inputs)]).any(axis=1))
        return int(linked.find_violations(*self._get_sides(linked, values, get_column, rows)).sum())

    def _get_sides(
        self, linked: LinkedEquation, values: Matrix, get_column: ColumnGetter, rows: Index
    ) -> tuple[Vector, Matrix]:
        targets = np.zeros(len(rows)) if linked.is_difference else values[rows, linked.equation.target]
        return targets, self._get_inputs(linked.equation.inputs, linked.is_sum, get_column, rows)

    def _get_shared_mask(self, balancer: Balancer, values: Matrix) -> Mask:
        """Return, for each row and input of `balancer`, whether another equation adjusts that cell."""
        shared_mask = np.zeros((len(values), len(balancer.equation.inputs)), dtype=bool)
        for other in self.balancers:
            for position, column in enumerate(balancer.equation.inputs):
                if other is not balancer and column in other.equation.inputs:
                    shared_mask[:, position] |= other.linked.get_free_mask(column, values)
        return shared_mask

    @property
    def input_columns(self) -> set[int]:
        """The columns that any formula or condition reads."""
        return set().union(*self._inputs.values())

    def get_dependents(self, column: int) -> list[int]:
        """Return the columns that depend on `column`, directly or not, in evaluation order."""
        reached = [column]
        for candidate in self.evaluation_order:
            if not self._inputs[candidate].isdisjoint(reached):
                reached.append(candidate)
        return reached[1:]

    def evaluate_condition(self, column: int, get_column: ColumnGetter, rows: Index) -> Vector:
        """Return 1 where `column` is not applicable, 0 where it is applicable, and NaN if unknown."""
        if column not in self.conditions:
            return np.zeros(len(rows))
        return _evaluate_rows(self.conditions[column], get_column, rows)

    def resolve_values(self, column: int, proposals: Vector, get_column: ColumnGetter, rows: Index) -> Vector:
        """Return the final values of a column's empty `rows`, given the model's `proposals`."""
        values = self.evaluate_formula(column, get_column, rows) if column in self.formulas else proposals
        if column not in self.conditions:
            return values
        condition = self.evaluate_condition(column, get_column, rows)
        return np.select(
            [condition == 1, condition == 0], [self.not_applicable_values[column], values], np.nan
        )

    def find_contradictions(
        self, column: int, proposals: Vector, values: Matrix, get_column: ColumnGetter, rows: Index
    ) -> Mask:
        """Return the mask of `proposals` that would make an observed answer in their row not applicable."""
        mask = np.zeros(len(rows), dtype=bool)
        for dependent, condition in self.conditions.items():
            if column in condition.columns:
                answers = values[rows, dependent]
                is_answered = ~np.isnan(answers) & (answers != self.not_applicable_values[dependent])
                outcome = condition.evaluate(
                    lambda index: proposals if index == column else get_column(index)[rows]
                )
                mask |= is_answered & (outcome == 1)
        return mask

    def mask_not_applicable_values(self, values: Matrix) -> Matrix:
        """Set to NaN the not-applicable values that `values` already has, so that no model learns them."""
        masked = values
        for column, value in self.not_applicable_values.items():
            rows = np.flatnonzero(values[:, column] == value)
            rows = rows[self.evaluate_condition(column, lambda index: values[:, index], rows) == 1]
            if rows.size:
                masked = values.copy(order="F") if masked is values else masked
                masked[rows, column] = np.nan
        return masked


def remove_detected_constraints(table: Table) -> Table:
    """Return `table` without its detected constraints and bounds, which a marker such as -1 need not obey."""
    kinds, detection = (DetectionKind.CONSTRAINTS, DetectionKind.BOUNDS), table.detection
    removed = [
        findings for kind, findings in detection.findings.items() if kind in kinds and findings.columns
    ]
    if not removed:
        return table
    kept = {kind: findings for kind, findings in detection.findings.items() if kind not in kinds}
    declared = replace(detection, findings=kept).merge_declarations()
    removed_events = [event for findings in removed for event in findings.events]
    return replace(
        table,
        schema=replace(
            table.schema, declared={name: declared[name] for name in declared if name in table.schema}
        ),
        events=tuple(event for event in table.events if event not in removed_events),
    )


def _resolve_numeric_columns(schema: Schema, field_name: str, *names: str) -> tuple[int, ...]:
    columns = schema.get_indices(names)
    if len(set(names)) < len(names) or not schema.is_ordinal[columns].all():
        raise InvalidParameterError(
            f"`{field_name}` of '{names[0]}' must relate distinct numeric columns; got {format_names(names)}."
        )
    return tuple(columns.tolist())


def _find_truncation_bounds(values: Matrix, schema: Schema) -> dict[int, tuple[float, float]]:
    """Return the declared bounds, except floors and ceilings: a draw beyond one of those belongs on it."""
    bounds, truncation_bounds = Bounds.from_schema(schema), {}
    for column in np.flatnonzero(bounds.is_restricted).tolist():
        observed = values[~np.isnan(values[:, column]), column]
        low, high = (
            unbounded if np.count_nonzero(observed == end) > MIN_PILE_UP_FRACTION * len(observed) else end
            for end, unbounded in ((bounds.low[column], -np.inf), (bounds.high[column], np.inf))
        )
        truncation_bounds[column] = (low, high)
    return truncation_bounds


def _evaluate_rows(expression: Expression, get_column: ColumnGetter, rows: Index) -> Vector:
    return np.broadcast_to(expression.evaluate(lambda index: get_column(index)[rows]), len(rows))
