"""Tasks for column models outside a chain, on a plain matrix of complete predictors."""

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.design import Design, Rows, Task
from imputers.encoding import Encoding
from imputers.events import Log
from imputers.schema import Kind, Schema


def create_matrix_task(x: Matrix, y: Vector, kind: Kind = Kind.NUMBER, classes: Vector | None = None) -> Task:
    """Return the task of imputing `y`, where it is NaN, from the numeric predictors `x`."""
    values, column = np.column_stack([x, y]), x.shape[1]
    schema = Schema.from_columns(map(str, range(column + 1)), [*[Kind.NUMBER] * column, kind], {}, {})
    encoding = Encoding.fit(values, schema, np.arange(column + 1), include_reference_level=False)
    design, is_known = _create_design(encoding, values), ~np.isnan(y)
    known, unknown = (_select_rows(design, np.flatnonzero(mask)) for mask in (is_known, ~is_known))
    return Task(schema, column, known, unknown, y[is_known], classes, Log())


def create_matrix_rows(encoding: Encoding, x: Matrix, repeat_count: int = 1) -> Rows:
    """Return the rows `x`, tiled `repeat_count` times, for a filler of the task that has this `encoding`."""
    design = _create_design(encoding, np.column_stack([x, np.full(len(x), np.nan)]))
    return _select_rows(design, np.tile(np.arange(len(x)), repeat_count))


def _create_design(encoding: Encoding, values: Matrix) -> Design:
    design = Design(encoding, values, values.T.__getitem__)
    np.nan_to_num(design.matrix, copy=False)
    return design


def _select_rows(design: Design, index: Index) -> Rows:
    """The predictors are all columns but the last."""
    return Rows(design, index, np.arange(design.values.shape[1] - 1))
