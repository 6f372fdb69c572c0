"""Rewrites formulas and totals as equations in the columns that models impute.

A subtotal is derived, so an equation that reads one must adjust the subtotal's own parts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from imputers.arrays import Mask, Matrix, Vector
from imputers.expressions.compiler import Expression
from imputers.rules.equations import Equation
from imputers.schema import Schema

RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class LinkedEquation:
    equation: Equation
    is_sum: bool = False
    """Whether an input that is not applicable counts as 0."""
    subtotals: Mapping[int, set[int]] = field(default_factory=dict)
    """For an input, the derived columns through which it enters. It is fixed where one is observed."""
    is_difference: bool = False
    """Whether it says that two sums of the target are equal: their difference is 0 in every row."""

    def get_free_mask(self, column: int, values: Matrix) -> Mask:
        """Return the rows in which the equation may adjust the input `column`."""
        is_free = np.isnan(values[:, [column, *self.subtotals.get(column, ())]]).all(axis=1)
        return is_free & (self.is_difference | ~np.isnan(values[:, self.equation.target]))

    def find_violations(self, targets: Vector, inputs: Matrix) -> Mask:
        """Return the rows in which the equation is known not to hold."""
        equation = self.equation
        with np.errstate(invalid="ignore"):
            terms = equation.to_linear_scale(inputs) * equation.coefficients
            errors = equation.to_linear_scale(targets) - equation.constant - terms.sum(axis=1)
            return np.abs(errors) > RELATIVE_TOLERANCE * np.abs(terms).sum(axis=1) + 1e-12


def link_equations(
    formulas: Mapping[int, Expression],
    order: Iterable[int],
    totals: Iterable[tuple[int, tuple[int, ...]]],
    schema: Schema,
) -> Iterator[LinkedEquation]:
    """Yield the equations of `formulas` in evaluation `order`, then those of `totals`: (total, parts)."""
    parts_by_subtotal = {
        column: formula.summed_columns
        for column, formula in formulas.items()
        if formula.summed_columns and not schema.get_column(column).not_applicable
    }

    def build_sum(target: int, added: Iterable[int], subtracted: Iterable[int] = ()) -> LinkedEquation:
        coefficients, subtotals = Counter[int](), defaultdict[int, set[int]](set)

        def add_term(column: int, sign: int, path: tuple[int, ...]) -> None:
            for part in parts_by_subtotal.get(column, ()):
                add_term(part, sign, (*path, column))
            if column not in parts_by_subtotal:
                coefficients[column] += sign
                subtotals[column].update(path)

        for sign, columns in ((1, added), (-1, subtracted)):
            for column in columns:
                add_term(column, sign, ())
        inputs = tuple(column for column, coefficient in coefficients.items() if coefficient)
        weights = np.array([coefficients[column] for column in inputs], dtype=float)
        equation = Equation(target, inputs, weights, 0.0, is_multiplicative=False)
        return LinkedEquation(equation, True, dict(subtotals), is_difference=bool(subtracted))

    for target in order:
        if target not in formulas or not (
            equation := Equation.from_formula(target, formulas[target], schema)
        ):
            continue
        yield (
            build_sum(target, equation.inputs)
            if formulas[target].summed_columns
            else LinkedEquation(equation)
        )
    for target, parts in totals:
        if target in formulas and (linked := build_sum(target, parts, [target])).equation.inputs:
            yield linked
