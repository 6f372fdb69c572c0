"""Shared by the methods that keep missingness visible in the output."""

import numpy as np
import pandas as pd

from imputers.arrays import Index, Vector
from imputers.errors import InvalidParameterError
from imputers.events.methods import LabelIsExistingLevel
from imputers.events.reshaping import IndicatorsAdded, OrderRemoved
from imputers.method import Block
from imputers.schema import Kind, format_label


def find_incomplete_columns(block: Block) -> Index:
    """Return the imputable columns that have missing values."""
    columns = block.imputable_columns
    return columns[block.missing_mask[:, columns].any(axis=0)]


def build_indicators(block: Block, columns: Index) -> pd.DataFrame:
    """Return a 0/1 missing indicator for each of `columns`."""
    names = [f"{name}_was_missing" for name in block.schema.get_names(columns)]
    if names:
        block.record_event(IndicatorsAdded(tuple(names)))
    return pd.DataFrame(block.missing_mask[:, columns].astype(np.int8), columns=names)


def add_missing_level(block: Block, label: str) -> tuple[Vector, dict[int, pd.Index]]:
    """Return the code of the level `label` in each incomplete category, and the extended level lists.

    The code is NaN for every other column.
    """
    if not label.strip():
        raise InvalidParameterError("`label` must not be blank, since a blank cell is read as missing.")
    schema = block.schema
    codes, extended_levels = np.full(len(schema), np.nan), {}
    columns = find_incomplete_columns(block)
    for column in columns[schema.is_categorical[columns]].tolist():
        labels = [format_label(level) for level in schema.levels[column]]
        if label in labels:
            codes[column] = labels.index(label)
            block.record_event(LabelIsExistingLevel(label), column)
            continue
        codes[column] = len(labels)
        extended_levels[column] = schema.levels[column].append(pd.Index([label]))
        if schema.kinds[column] == Kind.ORDERED:
            block.record_event(OrderRemoved(label), column)
    return codes, extended_levels
