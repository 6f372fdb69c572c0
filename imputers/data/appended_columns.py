"""Derived columns that the source lacks, such as a scale's score. They follow the source's columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from imputers.arrays import Matrix, Vector
from imputers.errors import InvalidParameterError
from imputers.events.reading import DerivedColumnAdded
from imputers.expressions.compiler import compile_expression
from imputers.schema import Column, Kind, Schema

if TYPE_CHECKING:
    from imputers.data.table import Source, Table

SIGNIFICANT_DIGITS = 14
_MAX_EXACT_POWER_OF_TEN = 22


def build_declared_table(source: Source, declared: Mapping[str, Column], like: Table | None = None) -> Table:
    """Parse `source`, and append each derived column of `declared` that it lacks."""
    underived = {name: column for name, column in declared.items() if not column.derived}
    if like is None and len(underived) == len(declared):
        return source.build_table(declared)
    like = source.build_table(underived) if like is None else remove_appended_columns(like)
    appended = select_appended_declarations(declared, like)
    table = source.build_table({name: declared[name] for name in declared if name not in appended}, like)
    return _append_columns(table, appended) if appended else table


def select_appended_declarations(declared: Mapping[str, Column], table: Table) -> dict[str, Column]:
    """Return the derived columns of `declared` that the source of `table` lacks."""
    return {
        name: column
        for name, column in declared.items()
        if column.derived and (name not in table.schema or name in table.schema.appended_names)
    }


def remove_appended_columns(table: Table) -> Table:
    if not table.schema.appended_names:
        return table
    column_count = table.source_column_count
    return replace(
        table, values=table.values[:, :column_count], schema=truncate_schema(table.schema, column_count)
    )


def truncate_schema(schema: Schema, column_count: int) -> Schema:
    """Return the schema of the first `column_count` columns. The others must have no levels."""
    names, removed_names = schema.names[:column_count], schema.names[column_count:]
    declared = {name: column for name, column in schema.declared.items() if name not in removed_names}
    return replace(
        schema,
        names=names,
        kinds=schema.kinds[:column_count],
        roles=schema.roles[:column_count],
        declared=declared,
        appended_names=(),
    )


def compute_appended_columns(values: Matrix, schema: Schema) -> None:
    """Write each appended column to `values`, with NaN where an input is missing."""
    for name in schema.appended_names:
        formula = compile_expression(str(schema.declared[name].derived), schema)
        values[:, schema.get_index(name)] = remove_rounding_errors(
            formula.evaluate(lambda index: values[:, index])
        )


def remove_rounding_errors(values: Vector) -> Vector:
    """Round to `SIGNIFICANT_DIGITS`, so that 20.7 + 19.4 + 20 is 60.1 and not 60.099999999999994."""
    with np.errstate(divide="ignore"):
        decimal_places = SIGNIFICANT_DIGITS - np.ceil(np.log10(np.abs(values)))
    scales = 10.0 ** decimal_places.clip(0, _MAX_EXACT_POWER_OF_TEN)
    return np.where(decimal_places > _MAX_EXACT_POWER_OF_TEN, values, np.rint(values * scales) / scales)


def _append_columns(table: Table, appended: Mapping[str, Column]) -> Table:
    """A formula may read the appended columns that are declared before it."""
    schema, events = table.schema, list(table.events)
    values = np.empty((table.shape[0], len(schema) + len(appended)), order="F")
    values[:, : len(schema)] = table.values
    for name, declaration in appended.items():
        formula = compile_expression(str(declaration.derived), schema)
        kind = Kind.DATE if formula.result_type == "date" else Kind.NUMBER
        if formula.result_type == "label" or declaration.kind not in (None, kind):
            raise InvalidParameterError(
                f"'{name}' is not in the table, so it must be the number or date that its formula gives; got "
                f"{declaration.kind or formula.result_type}."
            )
        schema = Schema.from_columns(
            (*schema.names, name),
            (*schema.kinds.tolist(), kind),
            schema.levels,
            {**schema.declared, name: declaration},
            schema.labels,
            schema.value_labels,
        )
        events.append(DerivedColumnAdded(formula.text, column=name))
    schema = replace(schema, appended_names=tuple(appended))
    compute_appended_columns(values, schema)
    return replace(table, values=values, schema=schema, events=tuple(events))
