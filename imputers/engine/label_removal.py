"""Removes the labels that no model needs from a training table, to keep them out of a fitted recipe."""

import re
from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd

from imputers.arrays import Mask
from imputers.catalog import create_method
from imputers.data.dataframe import FrameSource
from imputers.data.table import Table
from imputers.expressions.tokenizer import quote_name
from imputers.recipe import Recipe
from imputers.rule_types import Rule
from imputers.schema import Schema


def remove_unused_labels(table: Table, recipe: Recipe) -> Table:
    """Replace with their codes the labels of each passthrough column that the recipe does not refer to."""
    schema = table.schema
    if not (columns := [column for column in schema.levels if not schema.is_predictor[column]]):
        return table
    settings = [str(value) for step in recipe.steps for value in step.params.values()]
    conditions = [shift.where or "" for shift in recipe.shifts.values()]
    is_needed = _find_named_columns(
        schema, columns, [*recipe.by, *settings, *conditions], [*recipe.rules, *table.detected_rules]
    )
    if not all(create_method(step.method, step.params).ignores_predictors for step in recipe.steps):
        is_needed[list(table.structure.columns)] = True
    levels = dict(schema.levels) | {
        column: pd.RangeIndex(len(schema.levels[column])) for column in columns if not is_needed[column]
    }
    return replace(table, schema=replace(schema, levels=levels))


def extract_rule_columns(table: Table, rules: Iterable[Rule]) -> Table:
    """Return what rules learn from: their columns' values, without the other columns or the source."""
    is_needed = _find_named_columns(table.schema, range(table.shape[1]), [], rules)
    values = np.asfortranarray(np.where(is_needed, table.values, np.nan))
    return Table(values, table.schema, FrameSource(pd.DataFrame()))


def _find_named_columns(
    schema: Schema, columns: Iterable[int], texts: list[str], rules: Iterable[Rule]
) -> Mask:
    """Mark those of `columns` whose name occurs in `texts`, in a rule, or in a condition or formula."""
    for rule in rules:
        texts += [
            name
            for value in msgspec.structs.astuple(rule)
            for name in (value if isinstance(value, tuple) else [str(value)])
        ]
    for name, declaration in schema.declared.items():
        texts += [
            declaration.not_applicable or "",
            f"{name} {declaration.derived}" if declaration.derived else "",
        ]
    text, is_named = "\n".join(texts), np.zeros(len(schema), dtype=bool)
    for column in columns:
        name = schema.names[column]
        is_named[column] = any(
            form in text and re.search(rf"(?<!\w){re.escape(form)}(?!\w)", text)
            for form in (name, quote_name(name))
        )
    return is_named
