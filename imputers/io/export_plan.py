"""The format-independent description of an export: its datasets, columns and key columns."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone
from functools import cached_property

import numpy as np
import pandas as pd

from imputers.arrays import Mask, Vector
from imputers.data.appended_columns import remove_appended_columns, truncate_schema
from imputers.data.dataframe import FrameSource, make_unique_names
from imputers.data.missing_index import MissingIndex
from imputers.errors import GaplensError, InvalidParameterError
from imputers.events import Log
from imputers.events.origins import ADDED_ROW_ORIGIN
from imputers.events.reading import LabelRowsSkipped, MarginSkipped, RowsSkipped, TitleRowsSkipped
from imputers.events.writing import NonRecordCellsOmitted, UtcOffsetDropped
from imputers.formatting import format_names
from imputers.result import Imputation
from imputers.schema import Kind, format_label

LAYOUT_KEY_NAMES = {"mice": (".imp", ".id"), "stata": ("mi_m", "mi_id"), "spss": ("Imputation_",)}
"""Per long layout, the columns for the imputation number (0 is the original) and the 1-based row number."""
_UTC_OFFSET_PATTERN = r":\d\d[.,\d]* ?(?:[AaPp][Mm] ?)?(?:Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)\s*$"


class WriteError(GaplensError):
    """The output file cannot be created, or its format cannot represent the table."""


@dataclass(frozen=True)
class ExportPlan:
    result: Imputation
    include_flags: bool
    layout: str | None
    """A key of `LAYOUT_KEY_NAMES`, or None for a single dataset without key columns."""
    log: Log = field(default_factory=Log)
    """Collects the changes that the output format forces."""
    full_result: Imputation | None = None
    """The result with its appended columns, if `result` has only those of the source."""

    @classmethod
    def from_result(cls, result: Imputation, include_flags: bool, layout: str | None) -> ExportPlan:
        """Make the table's appended columns extra ones, since writers look up the others in the source."""
        if not result.table.schema.appended_names:
            return cls(result, include_flags, layout)
        column_count = result.table.source_column_count
        missing_index = MissingIndex.from_values(result.original_values[:, :column_count])
        source_result = replace(
            result,
            table=remove_appended_columns(result.table),
            schema=truncate_schema(result.schema, column_count),
            missing_index=missing_index,
            imputed_values=result.imputed_values[:, : len(missing_index)],
            origin_codes=result.origin_codes[: len(missing_index)],
            dropped_columns=tuple(column for column in result.dropped_columns if column < column_count),
        )
        return cls(source_result, include_flags, layout, full_result=result)

    def __post_init__(self) -> None:
        if self.layout is not None and self.layout not in LAYOUT_KEY_NAMES:
            raise InvalidParameterError(
                f"`layout` must be one of {format_names(LAYOUT_KEY_NAMES)}; got '{self.layout}'."
            )

    @cached_property
    def extra_columns(self) -> pd.DataFrame:
        """Those of the first imputed dataset."""
        return self._build_extra_columns(0)

    def _build_extra_columns(self, imputation_index: int | None) -> pd.DataFrame:
        """None is the original dataset."""
        if (result := self.full_result) is None:
            return self._method_columns
        columns = np.arange(result.table.source_column_count, len(result.schema))
        rows = np.arange(result.missing_index.row_count)
        if imputation_index is None:
            values = result.take_original(rows, columns)
        else:
            values = result.take_completed(rows, columns, imputation_index)
        appended = result.table.decode_appended_columns(values)
        return pd.concat(
            [appended.loc[:, ~np.isin(columns, result.dropped_columns)], self._method_columns], axis=1
        )

    @cached_property
    def _method_columns(self) -> pd.DataFrame:
        return (self.full_result or self.result).get_extra_columns(self.include_flags)

    @cached_property
    def index_columns(self) -> pd.DataFrame:
        """The named index levels of an input DataFrame, except those that are also columns."""
        result, source = self.result, self.result.table.source
        index = source.original.index if isinstance(source, FrameSource) else pd.RangeIndex(0)
        columns = {}
        for level, name in enumerate(index.names):
            if name is not None and str(name) not in result.schema:
                labels = pd.Series(index.get_level_values(level))
                if result.source_rows is not None:
                    labels = labels.take(result.source_rows).reset_index(drop=True)
                if result.added_rows is not None:
                    labels = labels.convert_dtypes().mask(result.added_rows)
                columns[str(name)] = labels
        return pd.DataFrame(columns, index=range(result.missing_index.row_count))

    @cached_property
    def key_names(self) -> list[str]:
        if not self.layout:
            return []
        table_names = [*self.index_columns, *self.result.schema.names]
        return make_unique_names([*table_names, *LAYOUT_KEY_NAMES[self.layout]])[len(table_names) :]

    @property
    def column_names(self) -> list[str]:
        retained_names = self.result.schema.get_names(self.result.retained_columns)
        return [*self.key_names, *self.index_columns, *retained_names, *self.extra_columns.columns]

    @property
    def table_columns(self) -> dict[int, int]:
        """The table's column index for each output column that comes from the table."""
        first_position = len(self.key_names) + self.index_columns.shape[1]
        return dict(enumerate(self.result.retained_columns.tolist(), first_position))

    @property
    def row_count(self) -> int:
        dataset_count = self.result.m + 1 if self.layout else 1
        return self.result.missing_index.row_count * dataset_count

    @cached_property
    def cleared_mask(self) -> Mask:
        """For each cell of the missing index, whether its source text is removed if it is not imputed.

        Another program would take a declared code, or the template of an added row, for a value.
        """
        result, missing_index = self.result, self.result.missing_index
        coded_cells = result.table.coded_cells
        mask = np.full(len(missing_index), self.layout is not None)
        if result.added_rows is not None:
            mask |= result.added_rows[missing_index.get_coordinates()[0]]
        for column, code_rows in result.table.declared_missing_rows.items():
            rows = missing_index.get_rows(column)
            table_rows = rows if result.source_rows is None else result.source_rows[rows]
            is_cleared = np.isin(table_rows, code_rows)
            # Text such as "Not applicable" or "<0.5" is informative, and is not read as a number.
            if column in coded_cells.censoring_limits:
                is_cleared &= ~coded_cells.get_censored_mask(column)[table_rows]
            codes = result.schema.get_column(column).not_applicable_codes
            if column in coded_cells.not_applicable and not any(map(str.isdigit, "".join(codes))):
                is_cleared &= ~coded_cells.not_applicable[column][table_rows]
            mask[missing_index.get_slice(column)] |= is_cleared
        return mask

    def log_omitted_rows(self) -> None:
        """Record that the output lacks the input's titles, notes and subtotals, if the input has any."""
        event_types = (TitleRowsSkipped, LabelRowsSkipped, RowsSkipped, MarginSkipped)
        if any(isinstance(event, event_types) for event in self.result.table.events):
            self.log.record_event(NonRecordCellsOmitted())

    def iter_datasets(self) -> Iterator[tuple[pd.DataFrame, Vector, pd.DataFrame]]:
        """Yield each dataset's key columns, imputed values and extra columns. A long layout starts with the
        original."""
        result = self.result
        row_count = result.missing_index.row_count
        datasets = list(result.imputed_values)
        if self.layout:
            # An added row has its time and its cluster in the original dataset too.
            is_design = np.array([origin == ADDED_ROW_ORIGIN for origin in result.cell_origins], bool)
            datasets.insert(0, np.where(is_design[result.origin_codes], datasets[0], np.nan))
        for number, imputed_values in enumerate(datasets):
            key_values = (np.full(row_count, number), np.arange(row_count) + 1)
            key_columns = dict(zip(self.key_names, key_values, strict=False))
            imputation_index = number - bool(self.layout)
            extra_columns = self._build_extra_columns(imputation_index if imputation_index >= 0 else None)
            yield pd.DataFrame(key_columns, index=range(row_count)), imputed_values, extra_columns

    def iter_frames(self) -> Iterator[tuple[pd.DataFrame, Vector]]:
        """Yield each dataset as a typed DataFrame with the columns `column_names`, and its imputed values."""
        result = self.result
        self.log_omitted_rows()
        for key_columns, imputed_values, extra_columns in self.iter_datasets():
            values = result.missing_index.complete_matrix(result.original_values, imputed_values)
            completed = result.table.source.build_frame(
                values, result.schema, result.source_rows, result.added_rows
            ).reset_index(drop=True)
            for column, offsets in self._utc_offsets.items():
                completed.isetitem(column, self._localize_times(completed.iloc[:, column], offsets))
            table_columns = completed.iloc[:, result.retained_columns]
            sections = (key_columns, self.index_columns, table_columns, extra_columns)
            frame = pd.concat([section.reset_index(drop=True) for section in sections], axis=1)
            yield frame.set_axis(self.column_names, axis=1), imputed_values

    def build_frame(self) -> pd.DataFrame:
        return pd.concat([frame for frame, _ in self.iter_frames()], ignore_index=True)

    @cached_property
    def _utc_offsets(self) -> dict[int, Vector]:
        """Per date column whose text has UTC offsets, each output row's offset in minutes."""
        table, source_rows = self.result.table, self.result.source_rows
        offsets_by_column = {}
        for column in np.flatnonzero(table.schema.kinds == Kind.DATE).tolist():
            if "%z" not in getattr(table.parse_metadata.formats.get(column), "pattern", ""):
                continue
            cells = table.get_raw_text(columns=[column]).iloc[:, 0]
            signs, *fields = (group for _, group in cells.str.extract(_UTC_OFFSET_PATTERN).items())
            hours, minutes = (group.astype(float).fillna(0) for group in fields)
            offsets = (60 * hours + minutes) * np.where(signs == "-", -1, 1)
            # A missing time takes the offset of the nearest earlier row.
            offsets = offsets.mask(np.isnan(table.values[:, column])).ffill().bfill().to_numpy()
            if offsets.any():
                offsets_by_column[column] = offsets if source_rows is None else offsets[source_rows]
        return offsets_by_column

    def _localize_times(self, utc_times: pd.Series, offsets: Vector) -> pd.Series:
        """Convert to the column's fixed offset, or to naive local times if it has several offsets."""
        if np.ptp(offsets) == 0:
            return utc_times.dt.tz_localize("UTC").dt.tz_convert(timezone(timedelta(minutes=offsets[0])))
        self.log.record_event(UtcOffsetDropped(column=str(utc_times.name)))
        return utc_times + offsets.astype("timedelta64[m]")


def format_as_text(series: pd.Series) -> pd.Series:
    """Convert each cell to text, and keep nulls. Lists and records become JSON, with every element."""
    return series.astype(object).map(_format_cell, na_action="ignore")


def _format_cell(value: object) -> str:
    if isinstance(value, np.ndarray | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=_convert_to_json_type)
    return format_label(value)


def _convert_to_json_type(value: object) -> object:
    is_numpy = isinstance(value, np.ndarray | np.generic)
    if is_numpy and np.asarray(value).dtype.kind in "mM":
        return np.asarray(value).astype(str).tolist()
    return np.asarray(value).tolist() if is_numpy else str(value)
