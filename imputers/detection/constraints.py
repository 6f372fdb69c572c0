"""Declares the totals, products, inequalities and one-hot blocks that the observed rows make clear."""

from collections.abc import Iterator
from itertools import chain, islice
from statistics import NormalDist

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.data.column_names import has_common_word
from imputers.data.detection import Findings, merge_columns
from imputers.data.table import Table
from imputers.detection._constraint import MIN_TESTED_ROWS, SCREENING_ROW_COUNT, Constraint
from imputers.detection._indicator_blocks import iter_exclusive_blocks, iter_one_hot_blocks
from imputers.events.constraints import ConstraintDetected
from imputers.expressions.tokenizer import quote_name
from imputers.formatting import format_names
from imputers.rule_types import Total
from imputers.rules.dependencies import DependencyGraph
from imputers.rules.discovery import find_products, find_sums, select_search_columns
from imputers.rules.evaluation import Support, bind_rule
from imputers.rules.suggestions import find_product_formula
from imputers.schema import UNDECLARED, Column, DetectionKind, Role

MIN_AGREEMENT = 0.99
MIN_DISTINCT_VALUES = 5
MIN_EXPECTED_VIOLATIONS = 3
"""An inequality is a constraint only if a normal model of the difference would violate it this often."""
MAX_RELATIVE_MARGIN = 0.25
"""Some row must come this close to violating it, in standard deviations of the difference."""
MIN_CHANCE_VIOLATIONS = 10
"""Values of different rows, paired at random, must violate it this often."""
MIN_TIE_COUNT = 3
MAX_INEQUALITY_COUNT = 40
MAX_SEARCH_ROWS = 1000


def collect_findings(table: Table) -> Findings:
    schema = table.schema
    if table.shape[0] < MIN_TESTED_ROWS:
        return Findings()
    is_open = table.get_detectable_mask(DetectionKind.CONSTRAINTS) & schema.is_predictor
    for name, declaration in schema.declared.items():
        column = schema.get_index(name)
        is_open[column] &= not (
            schema.get_structure(column)
            or declaration.derived
            or declaration.one_hot_with
            or declaration.exclusive_with
        )
    rows = np.random.default_rng(0).choice(
        table.shape[0], min(table.shape[0], MAX_SEARCH_ROWS), replace=False
    )
    sample = table.values[rows] if len(rows) < table.shape[0] else table.values
    constraints = list(iter_one_hot_blocks(table, sample, np.flatnonzero(is_open & schema.is_ordinal)))
    is_unblocked = is_open & schema.is_ordinal
    is_unblocked[[column for constraint in constraints for column in constraint.columns]] = False
    constraints += iter_exclusive_blocks(table, sample, np.flatnonzero(is_unblocked))
    columns = np.flatnonzero(is_open & schema.is_numeric)
    columns = columns[select_search_columns(np.isnan(sample[:SCREENING_ROW_COUNT]).any(axis=0)[columns])]
    sample = table.values[np.ix_(rows, columns)]
    is_amount = (np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0) + 1 >= MIN_DISTINCT_VALUES
    constraints += _iter_equations(table, sample, rows, columns, set(columns[is_amount].tolist()))
    is_amount &= ~np.isin(columns, [constraint.columns[0] for constraint in constraints])
    constraints += islice(
        _iter_inequalities(table, sample[:, is_amount], columns[is_amount]), MAX_INEQUALITY_COUNT
    )

    declarations: dict[str, Column] = {}
    events = []
    for constraint in constraints:
        name = schema.names[constraint.columns[0]]
        declarations[name] = merge_columns(constraint.declaration, declarations.get(name, UNDECLARED))
        if any(np.isnan(table.values[:, column]).any() for column in constraint.columns):
            events.append(ConstraintDetected(constraint.description, constraint.row_count, column=name))
    rules = tuple(constraint.rule for constraint in constraints if constraint.rule)
    return Findings(columns=declarations, rules=rules, events=tuple(events))


def _iter_equations(
    table: Table, sample: Matrix, rows: Index, columns: Index, amount_columns: set[int]
) -> Iterator[Constraint]:
    if not amount_columns:
        return
    dependencies, used_sets, targets = DependencyGraph(table.schema), set(), set()
    other_totals = []
    for indices, formula, support in chain(
        _iter_totals(table, sample, rows, columns), _iter_products(table, sample, columns)
    ):
        target, *inputs = indices
        is_new = target not in targets and frozenset(indices) not in used_sets
        is_clear = support.tested_count >= MIN_TESTED_ROWS and support.agreement >= MIN_AGREEMENT
        can_be_derived = target in amount_columns and table.schema.roles[target] == Role.FILL
        if is_new and is_clear and can_be_derived and dependencies.try_add(target, inputs):
            used_sets.add(frozenset(indices))
            targets.add(target)
            yield Constraint(indices, Column(derived=formula), f"equals {formula}", support.agreeing_count)
        elif is_clear and target in targets and formula.startswith("sum("):
            other_totals.append((indices, formula, support))
    covered_columns = {target: dependencies.find_ancestors([target]) for target in targets}
    for (target, *parts), formula, support in other_totals:
        # A sum of subtotals and the sum of all their parts are the same breakdown.
        if covered_columns[target].isdisjoint(columns_read := dependencies.find_ancestors(parts)):
            covered_columns[target] |= columns_read
            rule = Total(table.schema.names[target], tuple(table.schema.get_names(parts)))
            yield Constraint((target, *parts), UNDECLARED, f"equals {formula}", support.agreeing_count, rule)


type _Equation = tuple[tuple[int, ...], str, Support]


def _iter_totals(table: Table, sample: Matrix, rows: Index, columns: Index) -> Iterator[_Equation]:
    sample = sample.copy()
    for position in np.flatnonzero(np.isin(columns, list(table.not_applicable))):
        sample[table.not_applicable[columns[position]][rows], position] = 0.0
    for total, parts in dict.fromkeys(find_sums(sample)):
        terms = sample[:, [total, *parts]]
        # A column that is 0 in nearly every testable row would fit any sum.
        if np.count_nonzero(terms[~np.isnan(terms).any(axis=1)], axis=0).min() >= MIN_DISTINCT_VALUES:
            indices = tuple(columns[[total, *parts]].tolist())
            total_name, *part_names = table.schema.get_names(indices)
            support = bind_rule(Total(total_name, tuple(part_names)), table, table).compute_support()
            yield indices, f"sum({', '.join(map(quote_name, part_names))})", support


def _iter_products(table: Table, sample: Matrix, columns: Index) -> Iterator[_Equation]:
    # A relation can be solved for any of its three columns. The derived one usually comes last.
    for candidate in sorted(find_products(sample), reverse=True):
        indices = tuple(columns[[candidate.target, candidate.left, candidate.right]].tolist())
        if match := find_product_formula(table, indices, candidate, MIN_AGREEMENT):
            yield indices, *match


def _iter_inequalities(table: Table, sample: Matrix, columns: Index) -> Iterator[Constraint]:
    head, names = sample[:SCREENING_ROW_COUNT], table.schema.names
    is_candidate = ~(head[:, :, None] > head[:, None, :]).any(axis=0)
    is_candidate &= np.fmax.reduce(head)[:, None] > np.fmin.reduce(head)
    np.fill_diagonal(is_candidate, False)
    for position, smaller in enumerate(columns.tolist()):
        row_counts = {}
        for other_position in np.flatnonzero(is_candidate[position]):
            larger = columns[other_position]
            has_related_names = has_common_word(names[smaller], names[larger])
            if _is_binding(sample[:, position], sample[:, other_position], has_related_names):
                differences = table.values[:, larger] - table.values[:, smaller]
                if not (differences < 0).any():
                    row_counts[names[larger]] = int((differences >= 0).sum())
        if row_counts and not table.schema.get_column(smaller).at_most:
            indices = (smaller, *map(table.schema.get_index, row_counts))
            description = f"is at most {format_names(row_counts)}"
            yield Constraint(
                indices, Column(at_most=tuple(row_counts)), description, min(row_counts.values())
            )


def _is_binding(smaller_values: Vector, larger_values: Vector, has_related_names: bool) -> bool:
    """Return whether an inequality restricts the values, and its columns have one unit.

    A common word in the two names shows a common unit, and so do rows in which the values are equal.
    """
    is_observed = ~np.isnan(larger_values + smaller_values)
    smaller_values, larger_values = smaller_values[is_observed], larger_values[is_observed]
    differences = larger_values - smaller_values
    tie_count = len(np.unique(smaller_values[differences == 0]))
    if len(differences) < MIN_TESTED_ROWS or not (has_related_names or tie_count >= MIN_TIE_COUNT):
        return False
    spread = differences.std()
    if not spread or not 0 <= differences.min() <= MAX_RELATIVE_MARGIN * spread:
        return False
    return bool(
        len(differences) * NormalDist().cdf(-differences.mean() / spread) >= MIN_EXPECTED_VIOLATIONS
        and np.sort(larger_values).searchsorted(smaller_values).mean() >= MIN_CHANCE_VIOLATIONS
        # A column that is mostly at its minimum is below a related one by chance.
        and np.median(smaller_values) > smaller_values.min()
    )
