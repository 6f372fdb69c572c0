"""A fast screen for nonlinearity: does any product of two features predict a column's linear residuals?

It takes a few matrix products of a sample of the rows, imputed once under the null hypothesis of linearity.
Complete cases would lose most of the evidence where values are missing at one end of the outcome. The
statistics only nominate candidates for the slower tests of `_term_search` and `_tree_selection`.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.encoding import Encoding
from imputers.method import Block
from imputers.numerics.column_statistics import compute_mean_and_sd

MAX_ROWS = 2000
MAX_FEATURES = 48
MIN_OBSERVED_ROWS = 50
MIN_ROWS_PER_FEATURE = 3
MIN_MISSING_FRACTION = 0.02
"""With fewer missing values, the form of a column's model hardly affects any result."""
RIDGE = 1e-4
MAX_REPLICATE_COUNT = 8
MAX_REPLICATED_CELLS = 20_000


@dataclass(frozen=True, eq=False)
class NonlinearityScreen:
    values: Matrix
    """The sampled rows of the table."""
    targets: frozenset[int]
    """The screened columns that have enough missing values to matter."""
    encoding: Encoding
    features: Matrix
    """A constant, then the standardised features, with linear draws in the missing cells."""
    observed_mask: Mask
    source_column: Index
    """The table column of each of `features`; -1 for the constant."""
    pairs: tuple[Index, Index]
    """The two features of each product."""
    explained_fractions: Matrix
    """Shape (features, products): the fraction of a feature's residual variance that a product explains."""

    @classmethod
    def from_block(cls, block: Block) -> Self | None:
        """Return None if the table is too small, or too complete, for nonlinearity to matter."""
        values = block.values
        if len(values) > MAX_ROWS:
            rows = np.random.default_rng(0).choice(len(values), MAX_ROWS, replace=False)
            values = values[np.sort(rows)]
        missing_counts = np.isnan(values).sum(axis=0)
        is_target = np.zeros(values.shape[1], dtype=bool)
        is_target[block.targets] = missing_counts[block.targets] >= MIN_MISSING_FRACTION * len(values)
        columns = block.usable[len(values) - missing_counts[block.usable] >= MIN_OBSERVED_ROWS]
        # The observed values of a censored column are not a sample of its distribution.
        columns = np.setdiff1d(columns, list(block.structure.coded_cells.censoring_limits)).astype(np.intp)
        if len(columns) < 2 or not is_target[columns].any():
            return None
        encoding = _encode_relevant_columns(values, block, columns, missing_counts * is_target)
        targets = frozenset(encoding.columns[is_target[encoding.columns]].tolist())
        if not targets or len(encoding.columns) < 2:
            return None
        encoded = encoding.encode(values)
        if encoding.classes:
            means, sds = compute_mean_and_sd(encoded)
            encoded = (encoded - means) / np.where(sds > 0, sds, 1.0)
        features = np.column_stack([np.ones(len(values)), encoded])
        observed_mask = ~np.isnan(features)
        features[~observed_mask] = 0.0
        _impute_linearly(features, observed_mask, np.random.default_rng(0))
        source_column = np.append(-1, encoding.source_column)
        pairs, explained_fractions = _screen_products(features, observed_mask, source_column)
        return cls(
            values, targets, encoding, features, observed_mask, source_column, pairs, explained_fractions
        )

    @cached_property
    def replicates(self) -> Matrix:
        """Shape (replicates, rows, features): `features`, and further draws of it if the table is small."""
        rng, replicates = np.random.default_rng(1), [self.features]
        while len(replicates) < min(MAX_REPLICATE_COUNT, MAX_REPLICATED_CELLS // self.features.size):
            replicates.append(replicates[-1].copy())
            _impute_linearly(replicates[-1], self.observed_mask, rng)
        return np.array(replicates)

    def compute_critical_chi2(self, false_positive_rate: float) -> float:
        """Return the Bonferroni threshold for one test among all features and products."""
        predictor_count = self.encoding.feature_count - 1
        test_count = max(1, (predictor_count + 1) ** 2 * predictor_count // 2)
        return NormalDist().inv_cdf(false_positive_rate / test_count / 2) ** 2

    def find_nonlinear_features(self, false_positive_rate: float, min_fraction: float) -> Index:
        """Return the features that some product explains significantly, and by at least `min_fraction`."""
        fractions: Vector = self.explained_fractions.max(axis=1)
        is_significant = fractions * self.observed_mask.sum(axis=0) > self.compute_critical_chi2(
            false_positive_rate
        )
        return np.flatnonzero(is_significant & (fractions >= min_fraction))


def _encode_relevant_columns(values: Matrix, block: Block, columns: Index, missing_counts: Index) -> Encoding:
    """In a wide table, keep the most incomplete columns and those that correlate most with them."""
    schema = block.schema
    widths = np.array([max(1, len(schema.levels.get(column, ())) - 1) for column in columns.tolist()])
    max_width = min(MAX_FEATURES, len(values) // MIN_ROWS_PER_FEATURE)
    if widths.sum() > max_width:
        means, sds = compute_mean_and_sd(values)
        standardized = np.nan_to_num((values - means) / np.where(sds > 0, sds, 1.0))[:, columns]
        most_incomplete = np.argsort(-missing_counts[columns], kind="stable")[: max_width // 2]
        most_incomplete = most_incomplete[missing_counts[columns[most_incomplete]] > 0]
        relevance = np.abs(standardized[:, most_incomplete].T @ standardized).max(axis=0) / widths**0.5
        relevance[most_incomplete] = np.inf
        order = np.argsort(-relevance, kind="stable")
        order = order[widths[order] <= 2 * max_width // 3]
        columns = np.sort(columns[order[np.cumsum(widths[order]) <= max_width]])
    return Encoding.fit(values, schema, columns, include_reference_level=False)


def _impute_linearly(features: Matrix, observed_mask: Mask, rng: Rng) -> None:
    """Replace each missing cell by a draw from its feature's regression on the others."""
    incomplete = np.flatnonzero(~observed_mask.all(axis=0))
    row_count, feature_count = features.shape
    identity = np.eye(feature_count)
    gram = features.T @ features + RIDGE * row_count * identity
    missing_rows = [features[~observed_mask[:, feature]] for feature in incomplete]
    grams = gram - np.array([rows.T @ rows for rows in missing_rows])
    precision_rows = np.linalg.solve(grams, identity[incomplete, :, None])[..., 0]
    for feature, rows, precision_row in zip(incomplete, missing_rows, precision_rows, strict=True):
        sd = (precision_row[feature] * max(row_count - len(rows) - feature_count, 1)) ** -0.5
        predictions = rows[:, feature] - rows @ precision_row / precision_row[feature]
        features[~observed_mask[:, feature], feature] = predictions + sd * rng.standard_normal(len(rows))


def _screen_products(
    features: Matrix, observed_mask: Mask, source_column: Index
) -> tuple[tuple[Index, Index], Matrix]:
    row_count, feature_count = features.shape
    left, right = np.add(np.nonzero(np.tri(feature_count - 1, dtype=bool).T), 1)
    transposed = features.T.astype(np.float32, order="C")
    products = transposed[left]
    products *= transposed[right]
    products -= products.mean(axis=1, keepdims=True)
    # Row k of the inverse Gram matrix gives feature k's residuals, up to a factor.
    precision = np.linalg.inv(features.T @ features + RIDGE * row_count * np.eye(feature_count))
    residuals = (precision / np.sqrt(precision.diagonal())[:, None]).astype(np.float32) @ transposed
    residuals *= observed_mask.T
    residual_sums = np.einsum("kn,kn->k", residuals, residuals) * observed_mask.mean(axis=0) + 1e-9
    product_sums = np.einsum("kn,kn->k", products, products) + RIDGE * row_count
    fractions = (residuals @ products.T) ** 2 / (residual_sums[:, None] * product_sums)
    own_column = source_column[:, None]
    fractions[
        (own_column < 0) | (source_column[left] == own_column) | (source_column[right] == own_column)
    ] = 0
    return (left, right), fractions
