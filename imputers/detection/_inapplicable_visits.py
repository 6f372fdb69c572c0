"""Cells of long-form data that do not apply: visits after a death or exit, and other instruments' rows."""

from collections.abc import Mapping

import numpy as np

from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.events.structure import CellsOutsideDesign
from imputers.expressions.compiler import compile_expression
from imputers.expressions.tokenizer import quote_name, quote_string
from imputers.schema import Column, Role, Structure

REDCAP_INSTRUMENT = "redcap_repeat_instrument"
REDCAP_INSTANCE = "redcap_repeat_instance"


def find_other_instruments(table: Table) -> Findings:
    """In a REDCap export, a field applies only to the rows of its own instrument.

    The first column is the record. A row without an instrument holds the fields that do not repeat.
    """
    schema, instrument = table.schema, quote_name(REDCAP_INSTRUMENT)
    record = quote_name(schema.names[0])
    instrument_column = schema.get_index(REDCAP_INSTRUMENT)
    instruments = table.values[:, instrument_column]
    # An empty instrument cell is a row type and not a missing value, so this condition always holds.
    columns = {
        REDCAP_INSTRUMENT: Column(
            role=Role.PASSTHROUGH, not_applicable=f"missing({record}) or not missing({record})"
        )
    }
    for column, name in enumerate(schema.names):
        own_instruments = np.unique(instruments[~np.isnan(table.values[:, column])])
        if name == REDCAP_INSTANCE:
            columns[name] = Column(role=Role.PASSTHROUGH, not_applicable=f"missing({instrument})")
        elif len(own_instruments) == 1 and column not in (0, instrument_column):
            if np.isnan(own_instruments[0]):
                condition = f"not missing({instrument})"
            else:
                label = quote_string(schema.format_value(instrument_column, own_instruments[0]))
                condition = f"missing({instrument}) or {instrument} != {label}"
            columns[name] = Column(not_applicable=condition)
    return _report_conditions(table, columns)


def find_visits_after_exit(table: Table, structures: Mapping[int, Structure]) -> Findings:
    """Mark the columns that are never observed after the declared duration, at which the event occurred."""
    schema = table.schema
    column_by_structure = {structure: column for column, structure in structures.items()}
    for structure in (Structure.TIME, Structure.DURATION, Structure.EVENT):
        for column in schema.get_structure_columns(structure):
            column_by_structure[structure] = column
    time, duration = column_by_structure.get(Structure.TIME), column_by_structure.get(Structure.DURATION)
    if time is None or duration is None or not schema.is_numeric[time]:
        return Findings()
    condition = f"{quote_name(schema.names[time])} > {quote_name(schema.names[duration])}"
    is_after_exit = table.values[:, time] > table.values[:, duration]
    if (event := column_by_structure.get(Structure.EVENT)) is not None:
        event_value = np.fmax.reduce(table.values[:, event])
        label = schema.format_value(event, event_value)
        condition += (
            f" and {quote_name(schema.names[event])} == "
            f"{label if schema.is_numeric[event] else quote_string(label)}"
        )
        is_after_exit &= table.values[:, event] == event_value
    if not is_after_exit.any():
        return Findings()
    is_empty = np.isnan(table.values[is_after_exit]).all(axis=0) & (schema.roles == Role.FILL)
    return _report_conditions(
        table, dict.fromkeys(schema.get_names(np.flatnonzero(is_empty)), Column(not_applicable=condition))
    )


def _report_conditions(table: Table, columns: dict[str, Column]) -> Findings:
    """Add an event for each condition that marks a cell and that the user has not overridden."""
    events = []
    for name, declaration in columns.items():
        column = table.schema.get_index(name)
        current = table.schema.get_column(column)
        if (
            not declaration.not_applicable
            or name == REDCAP_INSTRUMENT
            or current.not_applicable
            or "structure" in current.skip_detection
        ):
            continue
        is_true = (
            compile_expression(declaration.not_applicable, table.schema).evaluate(
                lambda index: table.values[:, index]
            )
            == 1
        )
        if count := int(np.isnan(table.values[is_true, column]).sum()):
            events.append(CellsOutsideDesign(declaration.not_applicable, column=name, count=count))
    return Findings(columns=columns, events=tuple(events))
