"""An Imputation as a JSON header and raw little-endian arrays, for project files. Nothing is pickled."""

import hashlib
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

import imputers.events
from imputers.data.missing_index import MissingIndex
from imputers.data.table import Table
from imputers.events import Event, TextEvent, Topic
from imputers.events.origins import CellOrigin, OriginKind
from imputers.recipe import Recipe
from imputers.result import Imputation, Traces
from imputers.schema import Kind, format_label

HEADER_NAME = "result.json"
type Members = Mapping[str, bytes]


class _StoredArray(msgspec.Struct):
    member: str
    dtype: Literal["<f8", "<i8", "<u2", "|i1", "|b1"]
    shape: tuple[int, ...]
    labels: list[str] | None = None
    """For a categorical column, the label of each code."""
    is_ordered: bool = False


class _StoredEvent(msgspec.Struct):
    fields: dict[str, Any]
    topic: Topic
    message: str
    """Shown by a release that no longer has the event's class."""


class _StoredOrigin(msgspec.Struct):
    kind: OriginKind
    method: str | None
    rule: str | None
    reason: _StoredEvent | None


class _StoredTraces(msgspec.Struct):
    columns: tuple[str, ...]
    mean: _StoredArray
    sd: _StoredArray
    unconverged_columns: tuple[str, ...]


class _Header(msgspec.Struct):
    table_fingerprint: str
    flat_indices: _StoredArray
    imputed_values: _StoredArray
    origin_codes: _StoredArray
    origins: list[_StoredOrigin]
    events: list[_StoredEvent]
    is_stochastic: bool
    traces: _StoredTraces | None
    source_rows: _StoredArray | None
    added_rows: _StoredArray | None
    dropped_columns: tuple[int, ...]
    added_columns: dict[str, _StoredArray] | None
    added_levels: dict[int, list[str | int | float | bool]]
    """The levels that a method appended to a column's own."""
    shortlists: dict[int, list[int]]


def encode_result(result: Imputation) -> Members:
    """Return the archive members that hold `result`, apart from its table and its recipe."""
    members: dict[str, bytes] = {}

    def store_array(array: np.ndarray) -> _StoredArray:
        dtype: Any = (
            array.dtype.str
            if array.dtype.str in ("<u2", "|i1", "|b1")
            else "<i8"
            if array.dtype.kind in "iu"
            else "<f8"
        )
        members[member := f"arrays/{len(members)}"] = array.astype(dtype).tobytes()
        return _StoredArray(member, dtype, array.shape)

    def store_series(series: pd.Series) -> _StoredArray:
        if series.dtype.kind in "biuf":
            return store_array(series.to_numpy())
        labels = pd.Categorical(series)
        return msgspec.structs.replace(
            store_array(labels.codes),
            labels=list(map(str, labels.categories)),
            is_ordered=bool(labels.ordered),
        )

    traces, added_columns, table_levels = result.traces, result.added_columns, result.table.schema.levels
    is_repeated = result.imputed_values.strides[0] == 0  # a deterministic method's one dataset
    header = _Header(
        table_fingerprint=_compute_table_fingerprint(result.table),
        flat_indices=store_array(result.missing_index.flat_indices),
        imputed_values=store_array(result.imputed_values[: 1 if is_repeated else None]),
        origin_codes=store_array(result.origin_codes),
        origins=[
            _StoredOrigin(
                origin.kind,
                origin.method,
                origin.rule,
                _encode_event(origin.reason) if origin.reason else None,
            )
            for origin in result.cell_origins
        ],
        events=list(map(_encode_event, result.events)),
        is_stochastic=result.is_stochastic,
        traces=_StoredTraces(
            traces.columns, store_array(traces.mean), store_array(traces.sd), traces.unconverged_columns
        )
        if traces
        else None,
        source_rows=None if result.source_rows is None else store_array(result.source_rows),
        added_rows=None if result.added_rows is None else store_array(result.added_rows),
        dropped_columns=tuple(map(int, result.dropped_columns)),
        added_columns=None
        if added_columns is None
        else {str(name): store_series(series) for name, series in added_columns.items()},
        added_levels={
            int(column): levels[len(table_levels.get(column, ())) :].tolist()
            for column, levels in result.schema.levels.items()
            if levels is not table_levels.get(column)
        },
        shortlists={int(column): predictors.tolist() for column, predictors in result.shortlists.items()},
    )
    return members | {HEADER_NAME: msgspec.json.encode(header, enc_hook=_encode_scalar)}


def decode_result(members: Members, table: Table, recipe: Recipe) -> Imputation | None:
    """Rebuild a result, or return None if `table` is no longer parsed into the cells that it was.

    Raises ValueError, KeyError or IndexError if the members are inconsistent.
    """
    header = msgspec.json.decode(members[HEADER_NAME], type=_Header)
    if header.table_fingerprint != _compute_table_fingerprint(table):
        return None

    def load_array(stored: _StoredArray) -> np.ndarray:
        return np.frombuffer(members[stored.member], stored.dtype).reshape(stored.shape)

    def load_series(stored: _StoredArray) -> np.ndarray | pd.Categorical:
        array = load_array(stored)
        return (
            array
            if stored.labels is None
            else pd.Categorical.from_codes(array, pd.Index(stored.labels), stored.is_ordered)
        )

    source_rows = load_array(header.source_rows) if header.source_rows else None
    row_count = table.shape[0] if source_rows is None else len(source_rows)
    flat_indices, traces = load_array(header.flat_indices), header.traces
    offsets = np.searchsorted(flat_indices, np.arange(table.shape[1] + 1) * row_count)
    levels, kinds = dict(table.schema.levels), table.schema.kinds.copy()
    for column, labels in header.added_levels.items():
        if labels:
            levels[column] = pd.Index([*levels.get(column, ()), *labels])
            kinds[column] = Kind.CATEGORY
    result = Imputation(
        table=table,
        recipe=recipe,
        schema=replace(table.schema, levels=levels, kinds=kinds),
        missing_index=MissingIndex(row_count, flat_indices, offsets),
        imputed_values=np.broadcast_to(load_array(header.imputed_values), (recipe.m, len(flat_indices))),
        origin_codes=load_array(header.origin_codes),
        cell_origins=tuple(
            CellOrigin(
                origin.kind,
                origin.method,
                origin.rule,
                _decode_event(origin.reason) if origin.reason else None,
            )
            for origin in header.origins
        ),
        events=tuple(map(_decode_event, header.events)),
        is_stochastic=header.is_stochastic,
        traces=Traces(
            traces.columns, load_array(traces.mean), load_array(traces.sd), traces.unconverged_columns
        )
        if traces
        else None,
        source_rows=source_rows,
        added_rows=load_array(header.added_rows) if header.added_rows else None,
        dropped_columns=header.dropped_columns,
        added_columns=None
        if header.added_columns is None
        else pd.DataFrame({name: load_series(stored) for name, stored in header.added_columns.items()}),
        shortlists={
            column: np.array(predictors, np.intp) for column, predictors in header.shortlists.items()
        },
    )
    _validate_result(result)
    return result


def _validate_result(result: Imputation) -> None:
    """Check that the values go to exactly the empty cells, so that no observed cell can be overwritten."""
    missing_index = result.missing_index
    is_valid = np.array_equal(
        MissingIndex.from_values(result.original_values).flat_indices, missing_index.flat_indices
    )
    if result.added_rows is not None and result.source_rows is not None:
        rows, columns = missing_index.get_coordinates()
        is_valid &= bool(
            (result.added_rows[rows] | np.isnan(result.table.values[result.source_rows[rows], columns])).all()
        )
    is_valid &= result.not_applicable_mask.shape == (len(missing_index),)
    for column, levels in result.schema.levels.items():
        codes = result.imputed_values[:, missing_index.get_slice(column)]
        is_valid &= not ((codes < 0) | (codes >= len(levels))).any()
    if not is_valid:
        raise ValueError("the imputed values do not match the table")


def _compute_table_fingerprint(table: Table) -> str:
    """Hash what the stored values depend on: the columns, the level codes and the empty cells."""
    levels = [
        (columns, list(map(format_label, labels)))
        for labels, columns in table.schema.group_columns_by_levels()
    ]
    levels_by_column = {
        column: labels
        for columns, labels in levels
        for column in columns
        if table.schema.is_categorical[column]
    }
    digest = hashlib.sha256(msgspec.json.encode([table.schema.names, sorted(levels_by_column.items())]))
    digest.update(np.packbits(np.isnan(table.values).T).tobytes())
    return digest.hexdigest()


def _encode_scalar(value: Any) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)


def _encode_event(event: Event) -> _StoredEvent:
    return _StoredEvent(
        msgspec.to_builtins(event, enc_hook=_encode_scalar), event.topic, event.format_redacted_message()
    )


def _decode_event(stored: _StoredEvent) -> Event:
    try:
        return msgspec.convert(stored.fields, _get_event_classes()[stored.fields["event"]])
    except KeyError, TypeError, msgspec.ValidationError:
        event = msgspec.convert(stored.fields | {"event": "Event"}, Event)
        return TextEvent(stored.topic, stored.message, column=event.column, count=event.count)


@cache
def _get_event_classes() -> dict[str, type[Event]]:
    for module in pkgutil.iter_modules(imputers.events.__path__, "imputers.events."):
        import_module(module.name)
    classes = Event.__subclasses__()
    for event_class in classes:  # the list grows to include indirect subclasses
        classes += event_class.__subclasses__()
    return {event_class.__name__: event_class for event_class in classes}
