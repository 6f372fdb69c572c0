"""Previews the effect of a rule, a condition or a formula, before any imputation method runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from imputers.arrays import ColumnGetter, Index, Vector
from imputers.data.dataframe import TableLike, as_table
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.expressions.compiler import Expression, compile_condition, compile_expression
from imputers.formatting import format_count
from imputers.rule_types import Declaration, Rule
from imputers.rules.application import apply_rules
from imputers.rules.evaluation import compute_formula_support
from imputers.schema import Kind

MAX_PREVIEW_CELLS = 200
MAX_CONTEXT_COLUMNS = 6


@dataclass(frozen=True, eq=False)
class Preview:
    count: int
    """The number of empty cells affected."""
    summary: str
    cells: pd.DataFrame
    """The first of those cells: `row` (from 1), `column`, `value`, and the input values in `from`."""
    cautions: tuple[str, ...] = ()


def preview_rules(data: TableLike, rules: Sequence[Rule]) -> list[Preview]:
    """Show which missing values each rule would deduce, given the other rules.

    Parameters
    ----------
    data : Table or DataFrame
    rules : sequence of Between, Lookup, Total or When

    Returns
    -------
    list of Preview
        One per rule, with `count`, `summary`, `cells` and `cautions`.

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Total, preview_rules
    >>> orders = pd.DataFrame({"net": [10, None], "tax": [2, 4], "gross": [12, 24]})
    >>> preview_rules(orders, [Total("gross", ("net", "tax"))])[0].cells["value"].tolist()
    ['20']
    """
    deduction = apply_rules(as_table(data), rules)
    table = deduction.table
    previews = []
    for application in deduction.applications[: len(rules)]:
        count = sum(map(len, application.deduced_rows.values()))
        cells = _tabulate_cells(
            table,
            application.deduced_rows,
            application.bound_rule.columns,
            lambda index: table.values[:, index],
        )
        summary = f"Deduces {format_count(count, 'missing value')}. {application.support}"
        previews.append(Preview(count, summary, cells, tuple(map(str, application.cautions))))
    return previews


def preview_declaration(data: TableLike, declaration: Declaration) -> Preview:
    """Show which empty cells a not-applicable condition would exclude, or a formula would compute.

    Parameters
    ----------
    data : Table or DataFrame
    declaration : Declaration

    Returns
    -------
    Preview

    Examples
    --------
    >>> import pandas as pd
    >>> from imputers import Declaration, preview_declaration
    >>> people = pd.DataFrame({"age": [8, 40, 35], "salary": [None, None, 900]})
    >>> preview_declaration(people, Declaration("salary", "not_applicable", "age < 15")).count
    1
    """
    table, is_derived = as_table(data), declaration.field == "derived"
    if is_derived and declaration.column not in table.schema:
        table = table.declare(declaration.column, derived=declaration.text)
    column_index = table.schema.get_index(declaration.column)
    expression = (compile_expression if is_derived else compile_condition)(declaration.text, table.schema)
    if column_index in expression.columns:
        raise InvalidParameterError(
            f"'{declaration.column}' cannot depend on itself. Use other columns only."
        )
    return (_preview_formula if is_derived else _preview_condition)(table, column_index, expression)


def preview_proposals(table: Table, proposals: Sequence[Rule | Declaration]) -> list[Preview]:
    """Return one preview per proposal, in order."""
    rules = [proposal for proposal in proposals if not isinstance(proposal, Declaration)]
    rule_previews = iter(preview_rules(table, rules) if rules else ())
    return [
        preview_declaration(table, proposal) if isinstance(proposal, Declaration) else next(rule_previews)
        for proposal in proposals
    ]


def _preview_formula(table: Table, column_index: int, formula: Expression) -> Preview:
    name, kind = table.schema.names[column_index], table.schema.kinds[column_index]
    if kind != (Kind.DATE if formula.result_type == "date" else Kind.NUMBER):
        raise InvalidParameterError(
            f"'{name}' is of kind {kind}, and the formula gives a {formula.result_type}. "
            "Change the column's kind, or use an if-then rule."
        )
    values = formula.evaluate(lambda index: table.values[:, index])
    if name in table.schema.appended_names:
        values = table.values[:, column_index]
        rows = np.flatnonzero(~np.isnan(values))
        summary = (
            f"Adds the column '{name}': {format_count(len(rows), 'value')} directly, and "
            f"{len(values) - len(rows):,} after its inputs are imputed."
        )
        return Preview(
            len(rows),
            summary,
            _tabulate_cells(table, {column_index: rows}, formula.columns, lambda _: values),
        )
    missing_mask = table.missing[:, column_index]
    rows = np.flatnonzero(missing_mask & ~np.isnan(values))
    deferred_count = int(missing_mask.sum()) - len(rows)
    summary = (
        f"Computes {format_count(len(rows), 'missing value')} directly, and {deferred_count:,} after its "
        f"inputs are imputed. {compute_formula_support(table, column_index, formula.text)}"
    )
    cells = _tabulate_cells(table, {column_index: rows}, formula.columns, lambda _: values)
    return Preview(len(rows), summary, cells)


def _preview_condition(table: Table, column_index: int, condition: Expression) -> Preview:
    condition_mask = condition.evaluate(lambda index: table.values[:, index]) == 1
    empty_mask = np.isnan(table.values[:, column_index])
    rows = np.flatnonzero(empty_mask & condition_mask)
    empty_cells = format_count(int(empty_mask.sum()), "empty cell")
    summary = f"Marks {len(rows):,} of the column's {empty_cells} as not applicable."
    cautions = []
    if observed_count := int((~empty_mask & condition_mask).sum()):
        cautions.append(
            f"The column has a value in {format_count(observed_count, 'such row')}. Those values are kept."
        )
    cells = _tabulate_cells(
        table, {column_index: rows}, condition.columns, lambda index: table.values[:, index]
    )
    return Preview(len(rows), summary, cells.assign(value="not applicable"), tuple(cautions))


def _tabulate_cells(
    table: Table, rows_by_column: Mapping[int, Index], input_columns: Sequence[int], get_values: ColumnGetter
) -> pd.DataFrame:
    names = table.schema.names
    records = []
    for column_index, all_rows in rows_by_column.items():
        rows = all_rows[:MAX_PREVIEW_CELLS]
        value_texts = _format_cells(table, column_index, get_values(column_index)[rows])
        input_texts = [
            [f"{names[index]} = {text}" for text in _format_cells(table, index, table.values[rows, index])]
            for index in input_columns[:MAX_CONTEXT_COLUMNS]
            if index != column_index
        ]
        for row, value_text, *row_inputs in zip(rows.tolist(), value_texts, *input_texts, strict=True):
            records.append((row + 1, names[column_index], value_text, ", ".join(row_inputs)))
    return pd.DataFrame(sorted(records)[:MAX_PREVIEW_CELLS], columns=["row", "column", "value", "from"])


def _format_cells(table: Table, column_index: int, values: Vector) -> list[str]:
    observed_texts = iter(table.format_values(column_index, values[~np.isnan(values)]))
    return ["(empty)" if np.isnan(value) else next(observed_texts) for value in values]
