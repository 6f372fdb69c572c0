"""Reads a block as time series: its modelled columns, times and series codes."""

from dataclasses import dataclass

import numpy as np

from imputers.arrays import Index, Mask, Matrix
from imputers.data.structure import DesignType
from imputers.events.series import TimeInterpolated
from imputers.method import Block
from imputers.numerics.series.clock import convert_to_standard_time, find_clock_zone
from imputers.numerics.series.dependence import is_serially_dependent
from imputers.numerics.series.model import SeriesRows
from imputers.numerics.series.scales import MAX_STATE_COUNT
from imputers.schema import Kind

SERIES_DESIGNS = (DesignType.SERIES, DesignType.STACKED_SERIES)
MAX_SAMPLE_ROWS = 20_000
MIN_AUTOCORRELATION_SCORE = 3


@dataclass(frozen=True, eq=False)
class SeriesLayout:
    columns: Index
    is_categorical: Mask
    is_date: bool
    zone: str | None
    """The zone whose clock changes the times show, if they are local."""

    @classmethod
    def from_block(cls, block: Block) -> SeriesLayout:
        """Take the targets, and the usable columns other than the design's and many-level categories."""
        schema, structure = block.schema, block.structure
        predictors = [
            column
            for column in block.usable.tolist()
            if column not in (*structure.cluster_columns, structure.time_column)
            and schema.kinds[column] != Kind.DATE
            and len(schema.levels.get(column, ())) <= MAX_STATE_COUNT
        ]
        columns = np.union1d(np.array(predictors, np.intp), np.intersect1d(block.targets, block.usable))
        is_date = structure.time_column is not None and schema.kinds[structure.time_column] == Kind.DATE
        zone = (
            find_clock_zone(structure.times, structure.clusters)
            if is_date and structure.times is not None
            else None
        )
        return cls(columns, schema.is_categorical[columns], bool(is_date), zone)

    def get_time_name(self, block: Block) -> str | None:
        time_column = block.structure.time_column
        return None if time_column is None else block.schema.names[time_column]

    def read_rows(self, block: Block, context: SeriesRows | None = None) -> SeriesRows:
        """Return the block's rows, then the training rows of `context` if the block is later than they."""
        times, clusters = block.structure.times, block.structure.clusters
        row_numbers = np.arange(len(block.values), dtype=float)
        if times is None or np.isnan(times).all():
            times, context = row_numbers, None
        elif (is_unknown := np.isnan(times)).any():
            block.record_event(TimeInterpolated(count=int(is_unknown.sum())), block.structure.time_column)
            times = np.where(
                is_unknown, np.interp(row_numbers, row_numbers[~is_unknown], times[~is_unknown]), times
            )
        series = np.zeros(len(times), np.intp) if clusters is None else clusters
        times = times if self.zone is None else convert_to_standard_time(times, series, self.zone)
        rows = SeriesRows(block.values[:, self.columns], times, series)
        if context is None or times.min() <= context.times.max():
            return rows
        context = context.take_rows(np.isin(context.series, series))
        return SeriesRows(
            np.vstack([rows.values, context.values]),
            np.append(times, context.times),
            np.append(series, context.series),
        )

    def write_rows(self, block: Block, values: Matrix) -> Matrix:
        imputed_values = np.full(block.values.shape, np.nan, order="F")
        imputed_values[:, self.columns] = values[: len(imputed_values)]
        return imputed_values


def select_context(rows: SeriesRows, row_count: int) -> SeriesRows:
    """Return the last `row_count` rows of each series, which later rows take their lags from."""
    order = np.lexsort((rows.times, rows.series))
    series = rows.series[order]
    return rows.take_rows(order[series.searchsorted(series, "right") - np.arange(len(order)) <= row_count])


def find_serial_columns(block: Block) -> list[int]:
    """Return the targets that are autocorrelated at a short or a common seasonal lag."""
    layout = SeriesLayout.from_block(block)
    rows = layout.read_rows(block)
    rows = rows.take_rows(np.lexsort((rows.times, rows.series))[:MAX_SAMPLE_ROWS])
    return [
        column
        for column, values, is_categorical in zip(
            layout.columns.tolist(), rows.values.T, layout.is_categorical, strict=True
        )
        if column in block.targets
        and len(block.schema.levels.get(column, ())) <= MAX_STATE_COUNT
        and is_serially_dependent(
            values, rows.series, is_categorical, MIN_AUTOCORRELATION_SCORE, accepts_short=True
        )
    ]
