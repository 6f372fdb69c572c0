"""The choices that a form offers for each column of an analysis."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from imputers.data.table import Table
from imputers.expressions.tokenizer import quote_name, quote_string
from imputers.models.grouping import MAX_GROUPS
from imputers.models.regression_models.base import RegressionModel
from imputers.models.regression_models.categorical import MAX_OUTCOME_LEVELS, MultinomialModel, OrdinalModel
from imputers.models.regression_models.glm import (
    LinearModel,
    LogisticModel,
    NegativeBinomialModel,
    PoissonModel,
)
from imputers.schema import Kind, Schema


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    families: tuple[str, ...]
    """The regression families that accept the column as their outcome, the default first."""
    is_groupable: bool
    levels: tuple[str, ...] = ()
    """The observed levels of a category."""
    values: tuple[str, ...] = ()
    """The observed values of a column that `is_groupable`, whether it is a category or a number."""
    reference: str | None = None
    """The suggested reference level: the most frequent, which gives the most precise contrasts."""


def get_column_options(table: Table, name: str) -> ColumnOptions:
    schema = table.schema
    column_index = schema.get_index(name)
    column = table.values[:, column_index]
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_groupable = 2 <= len(values) <= MAX_GROUPS
    is_categorical = bool(schema.is_categorical[column_index])
    is_nominal = schema.get_kind(column_index) == Kind.CATEGORY and len(values) > 2
    labels = (
        tuple(schema.format_value(column_index, value) for value in values)
        if is_categorical or is_groupable
        else ()
    )
    models: list[type[RegressionModel]]
    if is_categorical:
        models = [MultinomialModel, OrdinalModel] if is_nominal else [OrdinalModel, MultinomialModel]
        models = [*models, LogisticModel] if 2 < len(values) <= MAX_OUTCOME_LEVELS else [LogisticModel]
    elif len(values) == 2:
        models = [LogisticModel, LinearModel]
    else:
        is_count = not (values % 1).any() and not (values < 0).any()
        models = [LinearModel, PoissonModel, NegativeBinomialModel] if is_count else [LinearModel]
        models += [OrdinalModel, MultinomialModel] if is_groupable else []
    return ColumnOptions(
        families=tuple(model.name for model in models),
        is_groupable=is_groupable,
        levels=labels if is_categorical else (),
        values=labels if is_groupable else (),
        reference=labels[counts.argmax()] if is_nominal else None,
    )


def compose_condition(schema: Schema, name: str, values: Iterable[str]) -> str:
    """Write the condition that the column `name` has one of `values`, which come from `ColumnOptions`."""
    is_categorical = schema.is_categorical[schema.get_index(name)]
    return " or ".join(
        f"{quote_name(name)} == {quote_string(value) if is_categorical else value}" for value in values
    )


def list_analysable_columns(table: Table) -> list[str]:
    """Return the numeric and categorical columns that have an observed value."""
    schema = table.schema
    has_observed_value = ~np.isnan(table.values).all(axis=0)
    return schema.get_names(np.flatnonzero((schema.is_numeric | schema.is_categorical) & has_observed_value))
