"""Conversion between mixed-type columns and a matrix of standardised numbers and 0/1 indicators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from imputers.arrays import Index, Matrix, Vector
from imputers.numerics.chunking import make_cache_chunks
from imputers.numerics.column_statistics import compute_mean_and_sd
from imputers.schema import Kind, Schema

MAX_LEVELS = 60
"""An unordered category gets features for at most this many of its most frequent levels."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """Maps each of `columns` to a contiguous range of features.

    A number or a date has one standardised feature. An ordered category has cumulative coding
    (code >= level), which spans the same models as dummy coding and preserves the order for distances and
    trees. An unordered category has one indicator per level, or a single one if it has two levels.
    """

    columns: Index
    source_column: Index
    """The table column of each feature."""
    center: Vector
    scale: Vector
    level_code: Vector
    """The level code that each feature tests for; NaN for a numeric feature."""
    is_cumulative_coded: dict[int, bool]
    """By categorical column."""
    classes: dict[int, Vector]
    """The observed level codes, by categorical column."""
    reference_code: dict[int, float]
    """The level code that all-zero features represent, by categorical column."""

    @classmethod
    def fit(cls, values: Matrix, schema: Schema, columns: Index, *, include_reference_level: bool) -> Self:
        """Fit to `columns`, which must be ascending.

        Without `include_reference_level`, the most frequent level has no feature, as regression requires.
        """
        feature_counts = np.ones(len(columns), dtype=np.intp)
        feature_codes, is_cumulative_coded, classes, reference_code = {}, {}, {}, {}
        for position in np.flatnonzero(schema.is_categorical[columns]):
            column = int(columns[position])
            cells = values[:, column]
            level_counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=1)
            observed_codes = np.flatnonzero(level_counts) if level_counts.any() else np.zeros(1, np.intp)
            is_cumulative = len(observed_codes) <= 2 or schema.kinds[column] == Kind.ORDERED
            if is_cumulative:
                codes = observed_codes
            else:
                codes = np.argsort(-level_counts, kind="stable")[: min(len(observed_codes), MAX_LEVELS)]
            drops_reference = len(codes) > 1 and (is_cumulative or not include_reference_level)
            feature_codes[column] = codes[1:] if drops_reference else codes
            feature_counts[position] = len(feature_codes[column])
            is_cumulative_coded[column] = is_cumulative
            classes[column] = observed_codes.astype(float)
            reference_code[column] = float(codes[0])

        source_column = np.repeat(columns, feature_counts)
        means, sds = compute_mean_and_sd(values)
        center = np.nan_to_num(means[source_column])
        scale = np.where(sds[source_column] > 0, sds[source_column], 1.0)
        level_code = np.full(len(source_column), np.nan)
        for column, codes in feature_codes.items():
            features = slice(*np.searchsorted(source_column, [column, column + 1]))
            center[features], scale[features], level_code[features] = 0.0, 1.0, codes
        return cls(
            columns, source_column, center, scale, level_code, is_cumulative_coded, classes, reference_code
        )

    @property
    def feature_count(self) -> int:
        return len(self.source_column)

    @cached_property
    def _feature_offsets(self) -> list[int]:
        return np.searchsorted(self.source_column, np.arange(self.source_column.max(initial=0) + 2)).tolist()

    def has_column(self, column: int) -> bool:
        offsets = self._feature_offsets
        return column + 1 < len(offsets) and offsets[column] < offsets[column + 1]

    def get_feature_slice(self, column: int) -> slice:
        return slice(self._feature_offsets[column], self._feature_offsets[column + 1])

    def encode_column(self, column: int, values: Vector) -> Matrix:
        """Return the features of `column`, with one row per value. NaN stays NaN."""
        features, cells = self.get_feature_slice(column), values[:, None]
        if column not in self.classes:
            return (cells - self.center[features]) / self.scale[features]
        codes = self.level_code[features]
        indicators = cells >= codes if self.is_cumulative_coded[column] else cells == codes
        return np.where(np.isnan(cells), np.nan, indicators)

    def encode(self, values: Matrix, dtype: type = np.float64) -> Matrix:
        """Return a row-major (rows, features) matrix, with NaN in all features of an empty cell."""
        encoded: Matrix = np.empty((len(values), self.feature_count), dtype)
        for chunk in make_cache_chunks(encoded.shape):
            encoded[chunk] = (values[chunk][:, self.source_column] - self.center) / self.scale
        for column in self.classes:
            encoded[:, self.get_feature_slice(column)] = self.encode_column(column, values[:, column])
        return encoded

    def compute_class_scores(self, column: int, features: Matrix) -> Matrix:
        """Convert estimates of a categorical column's features to scores of shape (rows, classes)."""
        classes = self.classes[column]
        if self.is_cumulative_coded[column] and len(classes) > 1:
            return -np.diff(features, axis=1, prepend=1.0, append=0.0)
        scores = np.zeros((len(features), len(classes)))
        scores[:, np.searchsorted(classes, self.reference_code[column])] = 1 - features.sum(axis=1)
        scores[:, np.searchsorted(classes, self.level_code[self.get_feature_slice(column)])] = features
        return scores

    def decode(self, encoded: Matrix, column_count: int) -> Matrix:
        """Convert feature estimates to table values. A category gets its highest-scoring level."""
        values = np.full((len(encoded), column_count), np.nan, order="F")
        is_numeric = np.isnan(self.level_code)
        values[:, self.source_column[is_numeric]] = (
            encoded[:, is_numeric] * self.scale[is_numeric] + self.center[is_numeric]
        )
        for column, classes in self.classes.items():
            scores = self.compute_class_scores(column, encoded[:, self.get_feature_slice(column)])
            values[:, column] = classes[scores.argmax(axis=1)]
        return values
