"""Keeps the target of a prediction, and whatever reveals it, out of the imputation."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np

from imputers.analysis.holdout.masking import select_rows
from imputers.arrays import Index, Mask
from imputers.data.table import Table
from imputers.errors import InvalidParameterError
from imputers.expressions.compiler import compile_expression
from imputers.numerics.column_statistics import take_rows
from imputers.recipe import Recipe
from imputers.rule_types import Between, Lookup, Rule, Total, When
from imputers.schema import Column, DetectionKind, Role, Schema, Structure

_RELATION_KINDS = (DetectionKind.NOT_APPLICABLE, DetectionKind.CONSTRAINTS)
"""The kinds of detection that can make one column depend on another."""


def exclude_target(schema: Schema, recipe: Recipe, target: str) -> Recipe:
    """Return the recipe that imputes a table for predicting `target`, which it only passes through."""
    withheld_names = find_withheld_names(schema, target)
    return recipe.replace(
        columns=withhold_columns(schema, withheld_names),
        rules=filter_rules(schema, recipe.rules, withheld_names),
        by=[name for name in recipe.by if name not in withheld_names],
        per_column={name: step for name, step in recipe.per_column.items() if name not in withheld_names},
    )


def find_withheld_names(schema: Schema, target: str) -> set[str]:
    """Return `target` and every column that is derived from it."""
    withheld_names = set(schema.get_names([schema.get_index(target)]))
    while dependent_names := {
        name
        for name, column in schema.declared.items()
        if name not in withheld_names and withheld_names & _get_expression_names(schema, column.derived)
    }:
        withheld_names |= dependent_names
    return withheld_names


def get_predictor_mask(table: Table, target: str) -> Mask:
    """Return, for each column, whether a model of `target` can use it."""
    schema = table.schema
    is_predictor = schema.is_predictor & ~np.isnan(np.fmax.reduce(table.values))
    is_predictor[schema.get_indices(find_withheld_names(schema, target))] = False
    if not is_predictor.any():
        raise InvalidParameterError(
            f"No other column can predict the target '{target}'. Declare some as numbers or categories."
        )
    return is_predictor


def withhold_columns(schema: Schema, withheld_names: set[str]) -> dict[str, Column]:
    """Return declarations under which no imputed value depends on the columns `withheld_names`."""

    def remove_withheld(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in withheld_names)

    declarations = {}
    for name in dict.fromkeys([*schema.declared, *sorted(withheld_names)]):
        column = schema.get_column(schema.get_index(name))
        has_withheld_condition = withheld_names & _get_expression_names(schema, column.not_applicable)
        declaration = msgspec.structs.replace(
            column,
            predictors=column.predictors and remove_withheld(column.predictors),
            at_most=remove_withheld(column.at_most),
            one_hot_with=column.one_hot_with if withheld_names.isdisjoint(column.one_hot_with) else (),
            exclusive_with=remove_withheld(column.exclusive_with),
            not_applicable=None if has_withheld_condition else column.not_applicable,
        )
        if name in withheld_names:
            declaration = msgspec.structs.replace(
                declaration,
                role=Role.PASSTHROUGH,
                derived=column.derived if name in schema.appended_names else None,
                at_most=(),
                one_hot_with=(),
                exclusive_with=(),
                structure=column.structure and Structure.NONE,
            )
        if msgspec.structs.replace(declaration, role=column.role, predictors=column.predictors) != column:
            skipped_kinds = tuple(dict.fromkeys([*column.skip_detection, *_RELATION_KINDS]))
            declaration = msgspec.structs.replace(declaration, skip_detection=skipped_kinds)
        declarations[name] = declaration
    return declarations


def filter_rules(schema: Schema, rules: Iterable[Rule], withheld_names: set[str]) -> tuple[Rule, ...]:
    """Return the rules that neither read nor deduce a withheld column."""
    return tuple(rule for rule in rules if withheld_names.isdisjoint(_get_rule_names(schema, rule)))


def mask_target(table: Table, target: str, rows: Index) -> Table:
    """Return `rows`, with the withheld columns empty and passed through.

    What was detected in `table` is declared, and nothing is detected again.
    """
    schema = table.schema
    withheld_names = find_withheld_names(schema, target)
    values = take_rows(table.values, rows)
    values[:, schema.get_indices(withheld_names)] = np.nan
    masked_schema = schema.replace_declarations(withhold_columns(schema, withheld_names))
    return replace(select_rows(table, rows), values=values, schema=masked_schema, detection_state=None)


def adapt_recipe(table: Table, recipe: Recipe, target: str) -> Recipe:
    """Return the recipe for one imputation of `mask_target(table, target, rows)`, with no added row."""
    recipe = exclude_target(
        table.schema, recipe.replace(rules=(*recipe.rules, *table.detected_rules)), target
    )
    return recipe.replace(m=1, columns={}, shifts={}, detect=(), detected=None, absent_rows="ignore")


def _get_expression_names(schema: Schema, expression: str | None) -> set[str]:
    return set(schema.get_names(compile_expression(expression, schema).columns)) if expression else set()


def _get_rule_names(schema: Schema, rule: Rule) -> set[str]:
    match rule:
        case Between():
            return {rule.column, *rule.group, *filter(None, [rule.order])}
        case Lookup():
            return {rule.column, *rule.keys}
        case Total():
            return {rule.column, *rule.parts}
        case When():
            return {rule.column, *_get_expression_names(schema, rule.condition)}
