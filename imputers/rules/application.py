"""Applies rules to a table until a fixed point, before any imputation method runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from imputers.arrays import Index, Mask, Vector
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.events import Event
from imputers.events.origins import CellOrigin, OriginKind
from imputers.events.rules import DeductionOutOfBounds, RuleViolation, ValuesDeduced, format_rule_name
from imputers.expressions.compiler import compile_condition, compile_expression
from imputers.expressions.tokenizer import quote_name
from imputers.rule_types import Declaration, Lookup, Rule, Total, When
from imputers.rules.equations import Equation
from imputers.rules.evaluation import BoundRule, Support, bind_equation, bind_rule, can_be_negative, is_close
from imputers.schema import Role, Schema, format_label

MAX_LISTED_ROWS = 5


@dataclass(eq=False)
class RuleApplication:
    """One rule, and its effect on the table."""

    rule: Rule | Declaration
    number: int | None
    """Counts from 1; None for a declared formula."""
    bound_rule: BoundRule
    support: Support
    deduced_rows: dict[int, Index] = field(default_factory=dict)
    """For each column index, the rows that the rule gave a value."""
    rejected_counts: dict[int, int] = field(default_factory=dict)
    """For each column index, the number of implied values that were out of bounds."""
    cautions: tuple[Event, ...] = ()

    @property
    def origin(self) -> CellOrigin:
        return CellOrigin(
            OriginKind.DEDUCED, rule=f"{format_rule_name(self.number, self.rule.column)}: {self.rule}"
        )

    @property
    def event_fields(self) -> tuple[int | None, str, str]:
        """The leading fields of every event about this rule."""
        return self.number, self.rule.column, str(self.rule)


@dataclass(frozen=True, eq=False)
class DeductionResult:
    table: Table
    """Holds the deduced values, and declares each total as derived from its parts."""
    applications: Sequence[RuleApplication]
    events: tuple[Event, ...]

    @property
    def cells(self) -> list[tuple[CellOrigin, int, Index]]:
        """The origin, column index and rows of the deduced cells."""
        return [
            (application.origin, column_index, rows)
            for application in self.applications
            for column_index, rows in application.deduced_rows.items()
        ]


def apply_rules(
    table: Table, rules: Sequence[Rule], training_table: Table | None = None, *, solves_formulas: bool = True
) -> DeductionResult:
    """Deduce the missing values that `rules` determine.

    Where two rules disagree the earlier takes precedence, and inexact lookups come after all exact rules.
    Mappings are learned from the observed cells of `training_table`, which has the schema of `table`.
    Without `solves_formulas`, only a formula that is a plain sum is solved for a missing input.
    """
    table = _add_checkbox_levels(table, rules)
    training_table = training_table or table
    applications = [
        _create_application(rule, number, table, training_table)
        for number, rule in _number_rules(table.schema, rules)
    ]
    if solves_formulas:
        applications += _iter_equation_applications(table, training_table)
    if not applications:
        return DeductionResult(table, (), ())
    solver = _RuleSolver(table, training_table)
    solver.apply_until_fixed_point(applications)

    events: list[Event] = []
    for application in applications:
        application.cautions = tuple(solver.iter_cautions(application))
        events += [
            ValuesDeduced(
                *application.event_fields,
                application.support.agreeing_count,
                application.support.tested_count,
                column=table.schema.names[column_index],
                count=len(rows),
            )
            for column_index, rows in application.deduced_rows.items()
        ]
        events += application.cautions
    values = table.values
    if solver.updated_columns:
        values = values.copy(order="F")
        for column_index, column in solver.updated_columns.items():
            values[:, column_index] = column
    deduced_table = replace(table, values=values, schema=_declare_totals(table.schema, rules))
    return DeductionResult(deduced_table, applications, tuple(events))


def _number_rules(schema: Schema, rules: Sequence[Rule]) -> Iterator[tuple[int | None, Rule]]:
    """Yield the given rules, then an unnumbered `Total` for each declared formula that is a sum."""
    yield from enumerate(rules, start=1)
    explicit_totals = {(rule.column, frozenset(rule.parts)) for rule in rules if isinstance(rule, Total)}
    for name, column in schema.declared.items():
        if column.derived and schema.is_numeric[schema.get_index(name)]:
            parts = schema.get_names(compile_expression(column.derived, schema).summed_columns)
            if parts and name not in parts and (name, frozenset(parts)) not in explicit_totals:
                yield None, Total(name, tuple(parts))


def _add_checkbox_levels(table: Table, rules: Sequence[Rule]) -> Table:
    """Let a `When` rule give a second level to a column that has only one, such as a checkbox."""
    schema = table.schema
    for rule in rules:
        if isinstance(rule, When) and rule.column in schema:
            levels = schema.levels.get(column := schema.get_index(rule.column))
            if (
                levels is not None
                and len(levels) == 1
                and format_label(levels[0]) != format_label(rule.value)
            ):
                schema = replace(schema, levels={**schema.levels, column: levels.insert(1, rule.value)})
    return table if schema is table.schema else replace(table, schema=schema)


def _iter_equation_applications(table: Table, training_table: Table) -> Iterator[RuleApplication]:
    schema = table.schema
    for name, column in schema.declared.items():
        if not column.derived or (formula := compile_expression(column.derived, schema)).summed_columns:
            continue
        if equation := Equation.from_formula(schema.get_index(name), formula, schema):
            bound_rule = bind_equation(equation, table, training_table)
            declaration = Declaration(name, "derived", column.derived)
            yield RuleApplication(declaration, None, bound_rule, bound_rule.compute_support())


def _create_application(
    rule: Rule, number: int | None, table: Table, training_table: Table
) -> RuleApplication:
    try:
        bound_rule = bind_rule(rule, table, training_table)
    except InvalidParameterError as error:
        raise InvalidParameterError(f"Rule {number} ({rule}) is not valid for this table. {error}") from None
    return RuleApplication(rule, number, bound_rule, bound_rule.compute_support())


def _declare_totals(schema: Schema, rules: Sequence[Rule]) -> Schema:
    declared = dict(schema.declared)
    for rule in rules:
        column = declared.get(rule.column, schema.get_column(schema.get_index(rule.column)))
        if isinstance(rule, Total) and not column.derived:
            formula = f"sum({', '.join(map(quote_name, rule.parts))})"
            declared[rule.column] = msgspec.structs.replace(column, derived=formula)
    return replace(schema, declared=declared)


def _is_inexact(application: RuleApplication) -> bool:
    return isinstance(application.rule, Lookup) and application.rule.agreement < 1


class _RuleSolver:
    """The table's values while rules change them. Columns are copied on write."""

    def __init__(self, table: Table, training_table: Table) -> None:
        self._table = table
        self._training_table = training_table
        self._schema = schema = table.schema
        self._not_applicable_conditions = {
            schema.get_index(name): compile_condition(column.not_applicable, schema)
            for name, column in schema.declared.items()
            if column.not_applicable
        }
        self.updated_columns: dict[int, Vector] = {}

    def apply_until_fixed_point(self, applications: Sequence[RuleApplication]) -> None:
        by_priority = sorted(applications, key=_is_inexact)
        pending = set(by_priority)
        while pending:
            application = min(pending, key=by_priority.index)
            pending.remove(application)
            changed_columns = self._apply_rule(application)
            pending.update(other for other in by_priority if changed_columns & self._get_dependencies(other))

    def iter_cautions(self, application: RuleApplication) -> Iterator[Event]:
        """Yield an event for each way in which the table contradicts a rule."""
        names, target = self._schema.names, application.bound_rule.target_column
        for column_index, rejected_count in application.rejected_counts.items():
            if rejected_count:
                yield DeductionOutOfBounds(
                    *application.event_fields, column=names[column_index], count=rejected_count
                )
        values = self._get_stored_column(target)
        implied = application.bound_rule.compute_implied(self._get_effective_column)[target]
        violation_mask = ~np.isnan(values + implied) & ~is_close(values, implied)
        observed_mask = ~np.isnan(self._table.values[:, target])
        for is_observed in (True, False):
            rows = np.flatnonzero(violation_mask & (observed_mask == is_observed))
            if rows.size:
                row_numbers = tuple((rows[:MAX_LISTED_ROWS] + 1).tolist())
                yield RuleViolation(
                    *application.event_fields, row_numbers, is_observed, column=names[target], count=len(rows)
                )

    def _apply_rule(self, application: RuleApplication) -> set[int]:
        """Store the values that one rule determines now, and return the columns that changed."""
        changed_columns = set()
        for column_index, implied in application.bound_rule.compute_implied(
            self._get_effective_column
        ).items():
            if application.number is None and self._schema.roles[column_index] != Role.FILL:
                continue
            rows = np.flatnonzero(self._get_missing_mask(column_index) & ~np.isnan(implied))
            is_valid = self._is_within_bounds(application, column_index, implied[rows])
            application.rejected_counts[column_index] = int((~is_valid).sum())
            rows = rows[is_valid]
            if rows.size:
                self.updated_columns[column_index] = self._get_stored_column(column_index).copy()
                self.updated_columns[column_index][rows] = implied[rows]
                earlier_rows = application.deduced_rows.get(column_index, rows)
                application.deduced_rows[column_index] = np.union1d(earlier_rows, rows)
                changed_columns.add(column_index)
        return changed_columns

    def _get_stored_column(self, column_index: int) -> Vector:
        return self.updated_columns.get(column_index, self._table.values[:, column_index])

    def _get_effective_column(self, column_index: int) -> Vector:
        """The values that rules read: a not-applicable cell has the column's `not_applicable_value`."""
        values = self._get_stored_column(column_index)
        condition = self._not_applicable_conditions.get(column_index)
        declared_value = self._schema.get_column(column_index).not_applicable_value
        if condition is None or declared_value is None:
            return values
        not_applicable_mask = np.isnan(values) & (condition.evaluate(self._get_stored_column) == 1)
        return np.where(not_applicable_mask, self._schema.parse_value(column_index, declared_value), values)

    def _get_missing_mask(self, column_index: int) -> Mask:
        """The empty cells that are known to be applicable."""
        empty_mask = np.isnan(self._get_stored_column(column_index))
        if column_index in self._table.coded_cells.not_applicable:
            empty_mask &= ~self._table.coded_cells.not_applicable[column_index]
        condition = self._not_applicable_conditions.get(column_index)
        return (
            empty_mask
            if condition is None
            else empty_mask & (condition.evaluate(self._get_stored_column) == 0)
        )

    def _get_dependencies(self, application: RuleApplication) -> set[int]:
        columns, conditions = application.bound_rule.columns, self._not_applicable_conditions
        return set(columns).union(*(conditions[index].columns for index in columns if index in conditions))

    def _is_within_bounds(self, application: RuleApplication, column_index: int, values: Vector) -> Mask:
        is_numeric = self._schema.is_numeric[column_index]
        lower, upper = self._schema.get_column(column_index).bounds if is_numeric else (None, None)
        is_part = (
            isinstance(application.rule, Total | Declaration)
            and column_index != application.bound_rule.target_column
        )
        if lower is None and is_part and not can_be_negative(self._training_table, column_index):
            lower = 0.0
        return (values >= (-np.inf if lower is None else lower)) & (
            values <= (np.inf if upper is None else upper)
        )
