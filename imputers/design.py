"""A chain's design matrix, and the views of it that a column model receives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.data.structure import INDEPENDENT_ROWS, RowStructure
from imputers.encoding import Encoding
from imputers.events import Event, Log, TextEvent, Topic
from imputers.numerics.chunking import make_cache_chunks, sum_chunks
from imputers.numerics.linear.gram import (
    MIN_CHUNK_ROWS,
    CrossProducts,
    compute_cross_products,
    gather_columns,
    gather_cross_products,
    update_cross_products,
)
from imputers.numerics.linear.least_squares import Moments
from imputers.schema import Kind, Schema

MAX_FLOAT64_CELLS = 10_000_000
"""A larger design matrix is stored only in float32. Sums over it are still accumulated in float64."""

type WarmStartStates = dict[type, Any]
"""One column's warm-start state in one chain: at most one instance of each state class."""


class DesignView(Protocol):
    """Data derived from the design matrix and kept in sync with it, such as binned predictors."""

    def update_column(self, column: int, row_indices: Index, values: Vector) -> None:
        """Called after `values`, in the table's units, were written to these rows of `column`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedFeatures(ABC):
    """Additional columns of the design matrix that are computed from table columns, such as products."""

    is_static: ClassVar[bool] = False
    """They depend only on other rows' observed values, so they never change and may predict a source."""

    source_columns: tuple[int, ...]
    feature_count: int
    targets: frozenset[int] | None = None
    """The only columns that they predict. None means every column of the method that requests them."""
    replaced_columns: tuple[int, ...] = ()
    """Columns whose own features are omitted from a model that has these."""

    @abstractmethod
    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        """Return the features of these rows, at about unit scale. NaN is stored as 0."""


class Design:
    """The encoded table with its current imputed values. Each write also updates its cross-products."""

    def __init__(
        self,
        encoding: Encoding,
        values: Matrix,
        get_column: Callable[[int], Vector],
        structure: RowStructure = INDEPENDENT_ROWS,
        derived_features: Sequence[DerivedFeatures] = (),
    ) -> None:
        self.encoding = encoding
        self.structure = structure
        """The clusters, times and weights of all rows."""
        self.values = values
        """The table's original values, with NaN in missing cells."""
        self.get_column = get_column
        """Returns a column in the table's units, with its current imputed values."""
        self.derived_features = locate_derived_features(encoding, derived_features)
        """The indices in `matrix` of each block of derived features."""
        self.source_column = np.concatenate(
            [
                encoding.source_column,
                *([block.source_columns[0]] * block.feature_count for block in derived_features),
            ]
        )
        """The table column of each feature; for a derived feature, its first source."""
        self.feature_count = len(self.source_column)
        self.uses_float32 = len(values) * self.feature_count > MAX_FLOAT64_CELLS
        self.matrix = encoding.encode(values, np.float32 if self.uses_float32 else np.float64)
        if derived_features:
            self.matrix = np.pad(self.matrix, ((0, 0), (0, self.feature_count - encoding.feature_count)))
        for block, features in self.derived_features.items():
            self.matrix[:, features] = np.nan_to_num(block.compute_features(self, np.arange(len(values))))
        self.views: dict[type, DesignView] = {}
        self._cross_products: CrossProducts | None = None
        self._transposed_float32: NDArray[np.float32] | None = None

    @property
    def transposed_float32(self) -> NDArray[np.float32]:
        """`matrix` transposed and in float32, for passes over all rows that need no more precision."""
        if self.uses_float32:
            return self.matrix.T.astype(np.float32, copy=False)
        if self._transposed_float32 is None:
            self._transposed_float32 = np.empty(self.matrix.shape[::-1], dtype=np.float32)
            for chunk in make_cache_chunks(self.matrix.shape):
                self._transposed_float32[:, chunk] = self.matrix[chunk].T
        return self._transposed_float32

    @property
    def cross_products(self) -> CrossProducts:
        """The column sums and Gram matrix of `matrix`, computed on first use."""
        if self._cross_products is None:
            self._cross_products = sum_chunks(
                lambda chunk: compute_cross_products(self.get_float64_rows(chunk)), self.row_chunks
            )
        return self._cross_products

    @property
    def row_chunks(self) -> list[slice]:
        return make_cache_chunks(self.matrix.shape, min_rows=MIN_CHUNK_ROWS)

    def get_float64_rows(self, chunk: slice) -> Matrix:
        return self.matrix[chunk].astype(float, copy=False)

    def find_dependent_features(self, column_mask: Mask) -> Mask:
        """Return the mask of the features that change when a column of `column_mask` is written."""
        is_dependent = column_mask[self.source_column]
        for block, features in self.derived_features.items():
            is_dependent[features] = not block.is_static and column_mask[list(block.source_columns)].any()
        return is_dependent

    def write_column(self, column: int, rows: Rows, values: Vector) -> None:
        """Encode `values` into these rows of `column`. NaN, a not-applicable cell, is encoded as 0."""
        current_rows = None if self._cross_products is None else rows.all_features
        features = self.encoding.get_feature_slice(column)
        self._write_features(features, rows.index, self.encoding.encode_column(column, values), current_rows)
        for block, block_features in self.derived_features.items():
            if block.is_static or column not in block.source_columns:
                continue
            if current_rows is not None:
                current_rows = self.matrix.take(rows.index, axis=0).astype(float, copy=False)
            self._write_features(
                block_features, rows.index, block.compute_features(self, rows.index), current_rows
            )
        for view in self.views.values():
            view.update_column(column, rows.index, values)

    def _write_features(
        self, features: slice, row_indices: Index, encoded: Matrix, current_rows: Matrix | None
    ) -> None:
        """`current_rows` holds all features of these rows before the write, if there are cross-products."""
        encoded[np.isnan(encoded)] = 0.0
        # Round to the storage precision first, so that the cross-products match what is stored.
        encoded = encoded.astype(self.matrix.dtype, copy=False).astype(float, copy=False)
        if self._cross_products is not None and current_rows is not None:
            update_cross_products(self._cross_products, current_rows, features, encoded)
        for feature, feature_values in enumerate(encoded.T, features.start):
            self.matrix[:, feature][row_indices] = feature_values
            if self._transposed_float32 is not None:
                self._transposed_float32[feature][row_indices] = feature_values


def locate_derived_features(
    encoding: Encoding, derived_features: Sequence[DerivedFeatures]
) -> dict[DerivedFeatures, slice]:
    """Return each block's indices in the design matrix, in which the blocks follow the encoded columns."""
    slices, start = {}, encoding.feature_count
    for block in derived_features:
        slices[block] = slice(start, start + block.feature_count)
        start += block.feature_count
    return slices


@dataclass(frozen=True, eq=False)
class Rows:
    """A subset of the design matrix's rows, restricted to the features that predict one column.

    Parameters
    ----------
    design : Design
        The chain's design matrix.
    index : ndarray of int
        Row indices in the table.
    feature_indices : ndarray of int
        The features of `design` that make up `x`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from imputers.data.dataframe import as_table
    >>> from imputers.design import Design, Rows
    >>> from imputers.encoding import Encoding
    >>> table = as_table(pd.DataFrame({"age": [31.5, 47.0, 52.5], "bmi": [22.1, 27.4, 24.9]}))
    >>> encoding = Encoding.fit(table.values, table.schema, np.arange(2), include_reference_level=False)
    >>> design = Design(encoding, table.values, lambda column: table.values[:, column])
    >>> Rows(design, index=np.array([0, 2]), feature_indices=np.array([1])).x.shape
    (2, 1)
    """

    design: Design
    index: Index
    feature_indices: Index

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def all_features(self) -> Matrix:
        """Every feature of these rows, including those of the target column."""
        return self.design.matrix.take(self.index, axis=0).astype(float, copy=False)

    def compute_cross_products(self) -> CrossProducts:
        """Return the column sums and Gram matrix of `all_features`, and cache that matrix on the way."""
        gathered = self.__dict__["all_features"] = np.empty((len(self), self.design.feature_count))
        return gather_cross_products(self.design.matrix, self.index, gathered)

    @cached_property
    def x(self) -> Matrix:
        """The predictors, (rows, features): standardised numbers and 0/1 indicators, with no intercept."""
        return self.all_features.take(self.feature_indices, axis=1)

    @property
    def x_float32(self) -> NDArray[np.float32]:
        """`x` in float32, which is faster to gather and to multiply."""
        transposed = self.design.transposed_float32
        if self.design.uses_float32:
            return transposed.T.take(self.index, axis=0).take(self.feature_indices, axis=1)
        return gather_columns(transposed, self.index, self.feature_indices)

    @property
    def source_columns(self) -> Index:
        """The table columns that the predictors are derived from."""
        return np.unique(self.design.source_column[self.feature_indices])

    def get_column(self, column: int) -> Vector:
        """Return the current values of any table column in these rows."""
        return self.design.get_column(column)[self.index]

    def dot(self, coefficients: Matrix) -> Matrix:
        """Return `x @ coefficients` without materialising `x`."""
        design = self.design
        row_count, feature_count = design.matrix.shape
        padded = np.zeros((feature_count, *coefficients.shape[1:]))
        padded[self.feature_indices] = coefficients
        if "all_features" in self.__dict__ or 3 * len(self) < row_count:
            return self.all_features @ padded
        products = np.concatenate([design.get_float64_rows(chunk) @ padded for chunk in design.row_chunks])
        return products.take(self.index, axis=0)

    def dot_float32(self, coefficients: Vector) -> Vector:
        """Return `dot` to about seven digits, which is enough to rank rows, in a quarter of the time."""
        padded = np.zeros(self.design.matrix.shape[1], dtype=np.float32)
        padded[self.feature_indices] = coefficients
        return (padded @ self.design.transposed_float32).take(self.index).astype(float)

    def take(self, positions: Index) -> Rows:
        return Rows(self.design, self.index[positions], self.feature_indices)


@dataclass(frozen=True, eq=False)
class Task:
    """The problem of imputing one column from the others, in one iteration of a chain.

    The engine passes one to `ColumnModel.fit`.

    Attributes
    ----------
    schema : Schema
        The table's schema.
    column : int
        Index of the target column.
    known, unknown : Rows
        The rows in which the column is observed, and all other rows. `known.x` holds the predictors.
    y : ndarray of shape (len(known),)
        The observed values, in the table's units; level codes for a category.
    classes : ndarray or None
        The possible values, ascending, if the column is categorical or has two distinct values.
    is_for_new_rows : bool
        Whether the fitted model will impute the rows of other tables instead of `unknown`.

    Examples
    --------
    >>> import numpy as np
    >>> from imputers.design import Task
    >>> from imputers.method import ColumnModel
    >>> class Minimum(ColumnModel):
    ...     def fit(self, task: Task, rng):
    ...         minimum = task.y.min()
    ...         return lambda rows, rng: np.full(len(rows), minimum)
    """

    schema: Schema
    column: int
    known: Rows
    unknown: Rows
    y: Vector
    classes: Vector | None
    log: Log
    warm_start_states: WarmStartStates = field(default_factory=dict)
    is_for_new_rows: bool = False

    @property
    def kind(self) -> Kind:
        return self.schema.get_kind(self.column)

    @property
    def has_order(self) -> bool:
        """Whether `y` can be regressed on as a score: false only for three or more unordered levels."""
        return self.known.design.encoding.is_cumulative_coded.get(self.column, True)

    def get_warm_start_state[S](self, state_class: type[S]) -> S:
        """Return this column's instance of `state_class`, which persists over the iterations of a chain.

        The first call creates it, with no arguments.
        """
        if state_class not in self.warm_start_states:
            self.warm_start_states[state_class] = state_class()
        state: S = self.warm_start_states[state_class]
        return state

    @property
    def structure(self) -> RowStructure:
        """The clusters, times and weights of all rows; index them with `known.index` or `unknown.index`."""
        return self.known.design.structure

    def select_subset(
        self, *, known_positions: Index | None = None, feature_indices: Index | None = None
    ) -> Task:
        """Return the task with only these rows of `known`, or only these features as predictors."""
        design = self.known.design
        positions = slice(None) if known_positions is None else known_positions
        features = self.known.feature_indices if feature_indices is None else feature_indices
        return replace(
            self,
            known=Rows(design, self.known.index[positions], features),
            unknown=Rows(design, self.unknown.index, features),
            y=self.y[positions],
        )

    def record_event(self, event: Event) -> None:
        """Log `event`, attributed to the target column."""
        self.log.record_event(msgspec.structs.replace(event, column=self.schema.names[self.column]))

    def note(self, topic: Topic, message: str) -> None:
        """Log a free-text event about the target column."""
        self.record_event(TextEvent(topic, message))

    @cached_property
    def centered_cross_products(self) -> tuple[Vector, Matrix]:
        """Means and centred cross-products over `known`, of the predictors and then the target's features.

        If `unknown` is the smaller subset, its Gram matrix is subtracted from the whole table's, so that
        the observed rows are never read.
        """
        design = self.known.design
        target_features = design.encoding.get_feature_slice(self.column)
        features = np.concatenate(
            [self.known.feature_indices, np.arange(target_features.start, target_features.stop)]
        )
        covers_table = len(self.known) + len(self.unknown) == len(design.matrix)
        smaller_subset = min(self.unknown, self.known, key=len) if covers_table else self.known
        if 2 * len(features) < design.feature_count:
            sums, gram = compute_cross_products(smaller_subset.all_features.take(features, axis=1))
        else:
            sums, gram = smaller_subset.compute_cross_products()
            sums, gram = sums[features], gram[features[:, None], features]
        if smaller_subset is self.unknown:
            total_sums, total_gram = design.cross_products
            sums, gram = total_sums[features] - sums, total_gram[features[:, None], features] - gram
        means = sums / len(self.known)
        return means, gram - sums[:, None] * means

    @property
    def moments(self) -> Moments:
        """The sufficient statistics for least squares of `y` on the predictors. Requires `has_order`."""
        means, cross_products = self.centered_cross_products
        predictor_count = len(self.known.feature_indices)
        predictors, target = slice(predictor_count), slice(predictor_count, None)
        encoding = self.known.design.encoding
        # y = offset + target features @ weights
        if self.column in encoding.classes:
            codes = encoding.classes[self.column]
            offset, weights = codes[0], np.diff(codes)
        else:
            target_features = encoding.get_feature_slice(self.column)
            offset, weights = encoding.center[target_features.start], encoding.scale[target_features]
        return Moments(
            row_count=len(self.known),
            x_mean=means[predictors],
            y_mean=offset + means[target] @ weights,
            xx=cross_products[predictors, predictors],
            xy=cross_products[predictors, target] @ weights,
            yy=float(weights @ cross_products[target, target] @ weights),
        )
