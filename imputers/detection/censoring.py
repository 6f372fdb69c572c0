"""Declares values such as `<0.5` and `85+` missing, so that they are imputed beyond their limit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from imputers.data.coded_cells import parse_censored_value
from imputers.data.detection import Findings
from imputers.data.table import Table
from imputers.events.constraints import CensoredValuesDetected
from imputers.schema import Column, DetectionKind, Kind, format_label

MIN_DISTINCT_NUMBERS = 8
"""With fewer, labels such as 1, 2, 3 and 4+ are an ordered category."""
_SCREENED_LEVEL_COUNT = 20


def collect_findings(table: Table) -> Findings:
    schema, is_detectable = table.schema, table.get_detectable_mask(DetectionKind.CENSORING)
    columns, events = {}, []
    for column, level_codes in _iter_censored_levels(table):
        name, declaration = schema.names[column], schema.get_column(column)
        codes = tuple(format_label(level) for level in schema.levels[column][level_codes])
        if is_detectable[column] and not declaration.kind and set(codes).isdisjoint(declaration.keep):
            columns[name] = Column(missing=codes, kind=Kind.NUMBER)
            cell_count = int(np.isin(table.values[:, column], level_codes).sum())
            events.append(CensoredValuesDetected(codes, column=name, count=cell_count))
    return Findings(columns=columns, events=tuple(events))


def _iter_censored_levels(table: Table) -> Iterator[tuple[int, list[int]]]:
    """Yield the columns of numbers and censored values, with the level codes of the latter."""
    unparsed_cells = table.parse_metadata.unparsed_cells
    for column, texts in unparsed_cells.items():
        if all(map(parse_censored_value, texts)):
            yield column, _find_censored_codes(table.schema.levels[column])
    for levels, columns in table.schema.group_columns_by_levels():
        if len(levels) <= MIN_DISTINCT_NUMBERS or levels.dtype.kind in "iufb":
            continue
        if _count_numbers(levels[:_SCREENED_LEVEL_COUNT]) and (level_codes := _find_censored_codes(levels)):
            number_count = _count_numbers(levels)
            if MIN_DISTINCT_NUMBERS <= number_count == len(levels) - len(level_codes):
                yield from ((column, level_codes) for column in columns if column not in unparsed_cells)


def _find_censored_codes(levels: pd.Index) -> list[int]:
    candidates = np.flatnonzero(levels.astype("str").str.contains(r"^\s*[<>≤≥]|[-+a-z]\s*$"))
    return [code for code in candidates.tolist() if parse_censored_value(str(levels[code]))]


def _count_numbers(levels: pd.Index) -> int:
    return int(np.isfinite(pd.to_numeric(levels.astype("str"), errors="coerce").to_numpy(float)).sum())
