"""The provenance stage: gives each empty cell its method, its rule, or the reason why it stays empty."""

from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Vector
from imputers.data.missing_index import MissingIndex
from imputers.engine.plan import Plan
from imputers.engine.reshaping import WorkingTable
from imputers.engine.row_insertion import Insertion
from imputers.events import Event, Log, Topic
from imputers.events.engine import CellsSkippedByMethod, ColumnNotImputed, EmptyReason, NotApplicableCells
from imputers.events.origins import ADDED_ROW_ORIGIN, CellOrigin, OriginKind
from imputers.rules.application import DeductionResult
from imputers.schema import Kind, Role


def record_provenance(
    imputed_values: Vector,
    missing_index: MissingIndex,
    not_applicable_mask: Mask,
    columns_by_method: Mapping[str, Index],
    plan: Plan,
    table: WorkingTable,
    deduction: DeductionResult,
    insertion: Insertion | None,
    log: Log,
) -> tuple[NDArray[np.uint16], tuple[CellOrigin, ...]]:
    """Return each cell's origin code and the origins that the codes index. Log why cells stay empty."""
    schema = plan.schema
    code_by_origin: dict[CellOrigin, int] = {}

    def encode_origin(origin: CellOrigin) -> int:
        return code_by_origin.setdefault(origin, len(code_by_origin))

    column_codes = np.zeros(len(schema), np.uint16)
    for method_name, columns in columns_by_method.items():
        column_codes[columns] = encode_origin(CellOrigin(OriginKind.IMPUTED, method=method_name))
    for column in plan.constraints.formulas:
        column_codes[column] = encode_origin(CellOrigin(OriginKind.DERIVED))
    codes = missing_index.repeat_per_cell(column_codes)

    codes[not_applicable_mask] = encode_origin(CellOrigin(OriginKind.NOT_APPLICABLE))
    for column in sorted({*plan.constraints.conditions, *table.structure.coded_cells.not_applicable}):
        if count := int(not_applicable_mask[missing_index.get_slice(column)].sum()):
            value = schema.get_column(column).not_applicable_value
            log.record_event(NotApplicableCells(value, column=schema.names[column], count=count))

    empty_cells = np.flatnonzero(np.isnan(imputed_values) & ~not_applicable_mask)
    if len(empty_cells):
        empty_counts = np.diff(np.searchsorted(empty_cells, missing_index.offsets))
        columns = np.flatnonzero(empty_counts)
        reasons = _explain_empty_cells(columns, columns_by_method, plan, log)
        reason_codes = [encode_origin(CellOrigin(OriginKind.LEFT_EMPTY, reason=reason)) for reason in reasons]
        codes[empty_cells] = np.repeat(reason_codes, empty_counts[columns])
        dropped_columns = set(table.dropped_columns)
        for column, reason in zip(columns.tolist(), reasons, strict=True):
            if column not in dropped_columns:
                name, count = schema.names[column], int(empty_counts[column])
                log.record_event(msgspec.structs.replace(reason, column=name, count=count))

    for origin, column, rows in deduction.cells:
        if table.source_rows is not None:
            rows = np.flatnonzero(np.isin(table.source_rows, rows))
        if insertion:
            rows = rows[~insertion.is_added[rows]]
        codes[missing_index.locate_cells(rows, column)] = encode_origin(origin)
    for column, rows in insertion.deduced_rows.items() if insertion else ():
        codes[missing_index.locate_cells(rows, column)] = encode_origin(ADDED_ROW_ORIGIN)
    return codes, tuple(code_by_origin)


def _explain_empty_cells(
    columns: Index, columns_by_method: Mapping[str, Index], plan: Plan, log: Log
) -> list[Event]:
    """Return, for each of `columns`, the reason that its method logged, or else the first that applies."""
    schema, all_columns = plan.schema, np.arange(len(plan.schema))
    has_condition = np.isin(all_columns, list(plan.constraints.conditions))
    masks_by_reason = {
        EmptyReason.TEXT: schema.kinds == Kind.TEXT,
        EmptyReason.IDENTIFIER: schema.kinds == Kind.IDENTIFIER,
        EmptyReason.PASSTHROUGH: schema.roles == Role.PASSTHROUGH,
        EmptyReason.PREDICTOR_ONLY: schema.roles == Role.PREDICT,
        EmptyReason.UNDEFINED_FORMULA: np.isin(all_columns, list(plan.constraints.formulas)),
        EmptyReason.NO_OBSERVED_VALUES: ~plan.is_usable,
        EmptyReason.UNKNOWN_APPLICABILITY: has_condition & plan.has_model,
    }
    candidates: list[tuple[Event, Mask]] = [
        (ColumnNotImputed(reason), mask) for reason, mask in masks_by_reason.items()
    ]
    # A column with two methods is attributed to the last, as in its origin.
    for method_name, method_columns in reversed(list(columns_by_method.items())):
        candidates.append((CellsSkippedByMethod(method_name), np.isin(all_columns, method_columns)))
    first_matches = np.argmax([mask for _, mask in candidates], axis=0)[columns]
    logged_reasons = {
        event.column: msgspec.structs.replace(event, column=None, count=None)
        for event in log
        if event.topic == Topic.LEFT_EMPTY
    }
    return [
        logged_reasons.get(name, candidates[match][0])
        for name, match in zip(schema.get_names(columns), first_matches.tolist(), strict=True)
    ]
