"""The values that each type of rule implies, and how often it holds in the rows that can test it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from imputers.arrays import ColumnGetter, Index, Mask, Vector
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.events.rules import format_support
from imputers.expressions.compiler import compile_condition, compile_expression
from imputers.formatting import format_names
from imputers.rule_types import Between, Lookup, Rule, Total, When
from imputers.rules.equations import Equation
from imputers.schema import Schema

MAX_DECIMALS = 15
type ImpliedValues = dict[int, Vector]
"""For each column index, one value per row; NaN where the rule implies nothing."""


@dataclass(frozen=True)
class Support:
    """The number of observed rows that agree with a rule, out of those that can test it."""

    agreeing_count: int
    tested_count: int

    @property
    def agreement(self) -> float:
        return self.agreeing_count / self.tested_count if self.tested_count else 0.0

    def __str__(self) -> str:
        return format_support(self.agreeing_count, self.tested_count)


@dataclass(frozen=True)
class BoundRule:
    """A rule whose column names have been resolved against a table."""

    columns: tuple[int, ...]
    """Every column that the rule reads, its target first."""
    compute_implied: Callable[[ColumnGetter], ImpliedValues]
    compute_support: Callable[[], Support]

    @property
    def target_column(self) -> int:
        return self.columns[0]


def bind_rule(rule: Rule, table: Table, training_table: Table) -> BoundRule:
    """Validate `rule` against `table`. Mappings and signs are learned from `training_table`."""
    schema = table.schema
    target = schema.get_index(rule.column)
    match rule:
        case Lookup():
            return _bind_lookup(
                target, _resolve_inputs(target, rule.keys, schema), rule.agreement, training_table
            )
        case Between():
            inputs = _resolve_inputs(target, [*rule.group, *filter(None, [rule.order])], schema)
            group_columns, order_columns = inputs[: len(rule.group)], inputs[len(rule.group) :]
            return _bind_with_direct_support(
                (target, *inputs),
                lambda get_column: {target: _solve_between(get_column, target, group_columns, order_columns)},
                table,
            )
        case Total():
            parts = _resolve_inputs(target, rule.parts, schema)
            if non_numeric := [index for index in (target, *parts) if not schema.is_numeric[index]]:
                raise InvalidParameterError(
                    "A total and its parts must be numbers, unlike "
                    f"{format_names(schema.get_names(non_numeric))}."
                )
            allows_negative = any(can_be_negative(training_table, part) for part in parts)
            return _bind_with_direct_support(
                (target, *parts),
                lambda get_column: _solve_total(get_column, target, parts, allows_negative, table),
                table,
            )
        case When():
            condition = compile_condition(rule.condition, schema)
            value = schema.parse_value(target, rule.value)
            return _bind_with_direct_support(
                (target, *(index for index in condition.columns if index != target)),
                lambda get_column: {target: np.where(condition.evaluate(get_column) == 1, value, np.nan)},
                table,
            )


def compute_formula_support(table: Table, column_index: int, formula: str) -> Support:
    """A difference of up to 0.5%, or within the column's last decimal place, counts as rounding."""
    observed = table.values[:, column_index]
    computed = compile_expression(formula, table.schema).evaluate(lambda index: table.values[:, index])
    agreement_mask = _is_within_rounding(computed, observed, count_decimals(observed), 0.005)
    return Support(int(agreement_mask.sum()), int((~np.isnan(computed - observed)).sum()))


def bind_equation(equation: Equation, table: Table, training_table: Table) -> BoundRule:
    """Solve a derived column's formula for a single unknown input.

    A solution gets the decimal places of its column if the formula then still holds up to rounding.
    """
    target, text = equation.target, table.schema.get_column(equation.target).derived or ""
    formula = compile_expression(text, table.schema)
    decimals = {
        column: count_decimals(training_table.values[:, column]) for column in (target, *equation.inputs)
    }

    def compute_implied(get_column: ColumnGetter) -> ImpliedValues:
        targets, inputs = get_column(target), {column: get_column(column) for column in equation.inputs}
        implied = {target: np.full(len(targets), np.nan)}
        for position, column in enumerate(equation.inputs):
            solutions = equation.solve_input(position, targets, np.column_stack(list(inputs.values())))
            rounded = solutions.round(decimals[column])
            computed = formula.evaluate((inputs | {column: rounded}).__getitem__)
            is_rounded = _is_within_rounding(computed, targets, decimals[target], 1e-12)
            implied[column] = np.where(is_rounded, rounded, solutions)
        return implied

    return BoundRule(
        (target, *equation.inputs), compute_implied, lambda: compute_formula_support(table, target, text)
    )


def count_decimals(values: Vector) -> int:
    """Return the decimal places that the first observed `values` need; `MAX_DECIMALS` if over 6."""
    sample = values[~np.isnan(values)][:1000]
    return next((count for count in range(7) if is_close(sample.round(count), sample).all()), MAX_DECIMALS)


def _is_within_rounding(computed: Vector, observed: Vector, decimals: int, relative_error: float) -> Mask:
    return np.abs(computed - observed) <= np.maximum(
        relative_error * np.abs(observed), 0.51 * 10.0**-decimals
    )


def can_be_negative(table: Table, column_index: int) -> bool:
    lower_bound = table.schema.get_column(column_index).bounds[0]
    return bool((table.values[:, column_index] < 0).any()) if lower_bound is None else lower_bound < 0


def is_close(actual: Vector, expected: Vector) -> Mask:
    """Equality up to the floating-point error of a long sum."""
    return np.abs(actual - expected) <= 1e-13 * np.abs(expected)


def _resolve_inputs(target: int, names: Sequence[str], schema: Schema) -> tuple[int, ...]:
    inputs = tuple(schema.get_indices(names).tolist())
    if len({target, *inputs}) <= len(inputs):
        raise InvalidParameterError(
            f"The rule for '{schema.names[target]}' names a column twice. Name each column once."
        )
    return inputs


def _bind_with_direct_support(
    columns: tuple[int, ...], compute_implied: Callable[[ColumnGetter], ImpliedValues], table: Table
) -> BoundRule:
    """Bind a rule that never reads the cell that it implies, so that observed cells can test it."""

    def compute_support() -> Support:
        observed = table.values[:, columns[0]]
        implied = compute_implied(lambda index: table.values[:, index])[columns[0]]
        return Support(int(is_close(observed, implied).sum()), int((~np.isnan(observed + implied)).sum()))

    return BoundRule(columns, compute_implied, compute_support)


def _solve_total(
    get_column: ColumnGetter, target: int, parts: Sequence[int], allows_negative: bool, table: Table
) -> ImpliedValues:
    totals = get_column(target)
    observed_sums, magnitudes, missing_counts = np.zeros((3, len(totals)))
    for part in parts:
        # A part that is not applicable, and has no value for that case, counts as nothing.
        part_values = get_column(part)
        part_values = np.where(
            np.isnan(part_values) & table.not_applicable.get(part, False), 0.0, part_values
        )
        missing_counts += np.isnan(part_values)
        observed_sums += np.nan_to_num(part_values)
        magnitudes += np.abs(np.nan_to_num(part_values))
    remainders = _round_off_error(totals - observed_sums, magnitudes + np.abs(totals))
    # Parts of opposite sign can leave a total much smaller than its rounding error suggests to `is_close`.
    sums = np.where(remainders == 0, totals, _round_off_error(observed_sums, magnitudes))
    # Several missing parts are determined only if the remainder is zero and none can be negative.
    remainders[(missing_counts > 1) & ((remainders != 0) | allows_negative)] = np.nan
    implied = {target: np.where(missing_counts == 0, sums, np.nan)}
    return implied | {part: np.where(np.isnan(get_column(part)), remainders, np.nan) for part in parts}


def _round_off_error(values: Vector, magnitudes: Vector) -> Vector:
    """Remove the error of adding floats of these magnitudes, so that 3.3 - 1.1 is 2.2."""
    scale = 10.0 ** np.clip(13 - np.floor(np.log10(np.maximum(magnitudes, 1e-300))), 0, 300)
    return np.rint(values * scale) / scale + 0.0  # adding 0.0 turns -0.0 into 0.0


def _solve_between(
    get_column: ColumnGetter, target: int, group_columns: Sequence[int], order_columns: Sequence[int]
) -> Vector:
    values = get_column(target)
    sort_keys = [get_column(index) for index in (*group_columns, *order_columns)]
    sorted_rows = np.arange(len(values))
    if sort_keys:
        sorted_rows = sorted_rows[~np.isnan(sort_keys).any(axis=0)]
        sorted_rows = sorted_rows[np.lexsort([key[sorted_rows] for key in reversed(sort_keys)])]
    # Position -1 means that there is no neighbour, and indexes the appended NaN.
    sorted_values = np.append(values[sorted_rows], np.nan)
    observed_mask = ~np.isnan(sorted_values[:-1])
    observed_positions = np.concatenate([[-1], np.flatnonzero(observed_mask), [-1]])
    observed_ranks = np.cumsum(observed_mask)
    previous_positions = observed_positions[observed_ranks - observed_mask]
    next_positions = observed_positions[observed_ranks + 1]
    is_determined = sorted_values[previous_positions] == sorted_values[next_positions]
    for key in sort_keys[: len(group_columns)]:
        is_determined &= key[sorted_rows[previous_positions]] == key[sorted_rows[next_positions]]
    implied = np.full(len(values), np.nan)
    implied[sorted_rows[is_determined]] = sorted_values[previous_positions[is_determined]]
    return implied


@dataclass(frozen=True)
class GroupModes:
    """The most frequent value for each key code. Every array is indexed by that code."""

    modes: Vector
    mode_counts: Index
    runner_up_counts: Index
    row_counts: Index

    @classmethod
    def from_values(cls, key_codes: Index, values: Vector, key_count: int) -> Self:
        """`key_codes` are below `key_count`, or -1 where the key is missing."""
        complete_mask = (key_codes >= 0) & ~np.isnan(values)
        value_codes, distinct_values = pd.factorize(values[complete_mask])
        stride = max(len(distinct_values), 1)
        pair_codes, pair_counts = np.unique(
            key_codes[complete_mask] * stride + value_codes, return_counts=True
        )
        order = np.lexsort([-pair_counts, pair_codes // stride])
        pair_keys, pair_values = np.divmod(pair_codes[order], stride)
        pair_counts = pair_counts[order]
        ranks = np.arange(len(pair_keys)) - np.searchsorted(pair_keys, pair_keys)
        is_mode, is_runner_up = ranks == 0, ranks == 1

        modes = np.full(key_count, np.nan)
        mode_counts, runner_up_counts = np.zeros((2, key_count), dtype=np.intp)
        modes[pair_keys[is_mode]] = distinct_values[pair_values[is_mode]]
        mode_counts[pair_keys[is_mode]] = pair_counts[is_mode]
        runner_up_counts[pair_keys[is_runner_up]] = pair_counts[is_runner_up]
        return cls(
            modes, mode_counts, runner_up_counts, np.bincount(key_codes[complete_mask], minlength=key_count)
        )

    @property
    def support(self) -> Support:
        """Leave-one-out: a row agrees if its value is the mode of the other rows with its key."""
        agreeing_count = self.mode_counts[self.mode_counts - 1 > self.runner_up_counts].sum()
        return Support(int(agreeing_count), int(self.row_counts[self.row_counts > 1].sum()))


def _bind_lookup(
    target: int, key_columns: tuple[int, ...], min_agreement: float, training_table: Table
) -> BoundRule:
    training_keys = training_table.values[:, key_columns]
    has_key = ~np.isnan(training_keys).any(axis=1)
    key_index = _build_key_index(list(training_keys[has_key].T)).unique()
    key_codes = np.where(has_key, key_index.get_indexer(_build_key_index(list(training_keys.T))), -1)
    group_modes = GroupModes.from_values(key_codes, training_table.values[:, target], len(key_index))
    is_reliable = group_modes.mode_counts >= min_agreement * group_modes.row_counts - 1e-9
    # An unknown key has code -1, which indexes the appended NaN.
    values_by_key = np.append(np.where(is_reliable, group_modes.modes, np.nan), np.nan)

    def compute_implied(get_column: ColumnGetter) -> ImpliedValues:
        keys = _build_key_index([get_column(index) for index in key_columns])
        return {target: values_by_key[key_index.get_indexer(keys)]}

    return BoundRule((target, *key_columns), compute_implied, lambda: group_modes.support)


def _build_key_index(columns: list[Vector]) -> pd.Index:
    return pd.Index(columns[0]) if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)
