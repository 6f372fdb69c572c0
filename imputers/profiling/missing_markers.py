"""Lists the texts that are read as missing values, and those that the user has declared real."""

from enum import StrEnum
from typing import Any, NamedTuple

from imputers.data.table import Table
from imputers.schema import UNDECLARED, Schema


class MarkerReason(StrEnum):
    DEFAULT = "a missing-value marker in this file"
    DETECTED = "detected as a missing-value code"
    DECLARED_MISSING = "you declared it"
    DECLARED_REAL = "you said it is real"


class MissingMarker(NamedTuple):
    column: str
    text: str
    cell_count: int | None
    """The number of cells that it made missing."""
    reason: MarkerReason

    @property
    def is_missing(self) -> bool:
        return self.reason != MarkerReason.DECLARED_REAL


def list_markers(table: Table) -> list[MissingMarker]:
    """List every marker except the empty string, which is always missing."""
    schema, marker_counts = table.schema, table.parse_metadata.markers
    user_declarations, markers = table.user_declarations, []
    for column_index in sorted({*marker_counts, *schema.get_indices(schema.declared).tolist()}):
        column, counts = schema.get_column(column_index), marker_counts.get(column_index, {})
        for text in dict.fromkeys([*counts, *column.missing, *column.keep]):
            if text in user_declarations.get(schema.names[column_index], UNDECLARED).missing:
                reason = MarkerReason.DECLARED_MISSING
            elif text in column.missing:
                reason = MarkerReason.DETECTED
            elif text in column.keep:
                reason = MarkerReason.DECLARED_REAL
            else:
                reason = MarkerReason.DEFAULT
            if text.strip():
                markers.append(MissingMarker(schema.names[column_index], text, counts.get(text), reason))
    return markers


def build_toggle_edit(schema: Schema, marker: MissingMarker) -> dict[str, dict[str, Any]]:
    """Return the edit that makes a missing marker real, or a real one missing."""
    column = schema.get_column(schema.get_index(marker.column))
    missing_texts = [text for text in column.missing if text != marker.text]
    real_texts = [text for text in column.keep if text != marker.text]
    (real_texts if marker.is_missing else missing_texts).append(marker.text)
    return {marker.column: {"missing": missing_texts, "keep": real_texts}}
