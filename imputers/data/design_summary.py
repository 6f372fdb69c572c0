"""The study design in one line."""

import numpy as np

from imputers.data.absent_rows import collect_group_values, find_absent_rows
from imputers.data.structure import DesignType
from imputers.data.table import Table
from imputers.formatting import format_count, format_list


def describe_design(table: Table) -> str | None:
    """Describe the declared and detected structure, or return None if the table has none."""
    structure, names = table.structure, table.schema.names
    clauses = [] if structure.design == DesignType.INDEPENDENT else _describe_rows(table)
    for noun, column in {
        "sampling weight": structure.weight_column,
        "stratum": structure.stratum_column,
        "follow-up time": structure.duration_column,
        "event": structure.event_column,
    }.items():
        if column is not None:
            clauses.append(f"the {noun} is '{names[column]}'")
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}." if text else None


def _describe_rows(table: Table) -> list[str]:
    structure, names = table.structure, table.schema.names
    time_name = "" if structure.time_column is None else names[structure.time_column]
    sizes = np.array([table.shape[0]]) if structure.clusters is None else np.bincount(structure.clusters)
    size_range = f"{sizes.max():,}" if sizes.min() == sizes.max() else f"{sizes.min():,} to {sizes.max():,}"
    cluster_names = format_list(f"'{names[column]}'" for column in structure.cluster_columns[-1:])
    outer_clause = ""
    if len(structure.cluster_columns) > 1:
        outer_clause = f" within {structure.cluster_counts[0]:,} of '{names[structure.cluster_columns[0]]}'"
    units = f"({cluster_names}){outer_clause}"
    match structure.design:
        case DesignType.SERIES:
            clauses = [f"one time series of {format_count(table.shape[0], 'row')}, ordered by '{time_name}'"]
        case DesignType.STACKED_SERIES:
            clauses = [f"{len(sizes):,} time series {units} of {size_range} rows, ordered by '{time_name}'"]
        case DesignType.COMMON_SCHEDULE:
            assert structure.schedule is not None
            quantifier = "" if sizes.min() == len(structure.schedule) else "up to "
            clauses = [
                f"{format_count(len(sizes), 'subject')} {units}, measured at "
                f"{quantifier}{format_count(len(structure.schedule), 'time')} ('{time_name}')"
            ]
            if dropout_count := count_dropouts(table):
                clauses.append(f"{dropout_count:,} {'drops' if dropout_count == 1 else 'drop'} out")
        case DesignType.IRREGULAR_VISITS:
            clauses = [
                f"{format_count(len(sizes), 'subject')} {units}, measured at {size_range} irregular times "
                f"('{time_name}')"
            ]
        case _:
            clauses = [f"{format_count(len(sizes), 'cluster')} {units}, of {size_range} rows each"]
    if absent_count := len(find_absent_rows(table)):
        clauses.append(f"{format_count(absent_count, 'row')} {'is' if absent_count == 1 else 'are'} absent")
    return clauses


def count_dropouts(table: Table) -> int:
    """Count the subjects of a common schedule who have no measurement at its last visit."""
    structure = table.structure
    assert structure.schedule is not None and structure.times is not None and structure.clusters is not None
    is_last_visit = structure.times == structure.schedule[-1]
    measured_columns = [
        column
        for column in table.get_incomplete_columns()
        if collect_group_values(table.values[:, column], structure.clusters) is None
    ]
    is_measured = ~table.missing[is_last_visit][:, measured_columns].all(axis=1) | (not measured_columns)
    return structure.cluster_counts[-1] - int(is_measured.sum())
