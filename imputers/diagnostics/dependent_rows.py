"""Tests of MCAR whose null distribution allows for dependence between the rows of one unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
lazy from scipy import sparse

from imputers.arrays import Index, Mask, Matrix
from imputers.data.table import Table
from imputers.diagnostics.study_design import VISIT_DESIGNS, encode_units, encode_visits

MAX_UNIT_COUNT = 200
"""More units are merged at random. The merged units are still independent, and cost less."""
SIGN_FLIP_COUNT = 19_999


@dataclass(frozen=True, eq=False)
class Dependence:
    """The independent units of a table, and the visits within which its rows are compared."""

    units: Index
    description: str
    visits: Index
    design_columns: tuple[int, ...]
    """The cluster labels and the visit times, which the tests condition on."""

    @classmethod
    def from_table(cls, table: Table) -> Self | None:
        """Return None if the rows are independent, or form too few units."""
        if (encoded_units := encode_units(table)) is None:
            return None
        (units, description), structure = encoded_units, table.structure
        if units.max() >= MAX_UNIT_COUNT:
            units = np.random.default_rng(0).permutation(units.max() + 1)[units] % MAX_UNIT_COUNT
        design_columns = structure.cluster_columns
        if structure.design in VISIT_DESIGNS and structure.time_column is not None:
            design_columns = (*design_columns, structure.time_column)
        return cls(units, description, encode_visits(table), design_columns)

    def center_columns(self, values: Matrix) -> Matrix:
        """Subtract each visit's observed mean: dropout grows over time even when it is completely random."""
        frame = pd.DataFrame(values)
        centered = (frame - frame.groupby(self.visits).transform("mean")).to_numpy()
        is_rounding_error = np.abs(centered) <= 1e-12 * np.abs(values)
        return np.where(is_rounding_error, 0, centered)

    def compute_slopes(
        self, values: Matrix, missing_mask: Mask, observed_mask: Mask
    ) -> tuple[Matrix, Matrix, Matrix]:
        """Regress each column of `values` on each missing indicator, within visits.

        Return the slopes in SDs of the column, their cluster-robust standard errors under the null
        hypothesis, and the row counts of the missing and the observed group. The shapes end in
        (indicators, columns).
        """
        is_applicable = missing_mask | observed_mask
        indicators = np.nan_to_num(self.center_columns(np.where(is_applicable, missing_mask, np.nan)))
        has_value, centered = ~np.isnan(values), np.nan_to_num(self.center_columns(values))
        centered /= np.sqrt((centered**2).sum(axis=0) / has_value.sum(axis=0))
        counts = np.array([mask.T.astype(float) @ has_value for mask in (missing_mask, observed_mask)])
        indicator_means = indicators.T @ has_value / counts.sum(axis=0)
        value_means = is_applicable.T @ centered / counts.sum(axis=0)
        scores, variances = np.zeros((2, *indicator_means.shape))
        order = np.argsort(self.units, kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(self.units))[:-1]):
            left = np.hstack([indicators[rows], is_applicable[rows]]).T
            value_sums, weights = (np.split(left @ right[rows], 2) for right in (centered, has_value))
            unit_scores = value_sums[0] - value_means * weights[0]
            unit_scores -= indicator_means * (value_sums[1] - value_means * weights[1])
            scores += unit_scores
            variances += unit_scores**2
        indicator_scatter = (indicators**2).T @ has_value - counts.sum(axis=0) * indicator_means**2
        return scores / indicator_scatter, np.sqrt(variances) / indicator_scatter, counts


def compute_unit_gram(residuals: Matrix, pattern_codes: Index, units: Index) -> Matrix:
    """Return K, such that s'Ks is Little's statistic after each unit's residuals are multiplied by its sign.

    `residuals` are whitened, and completed with their conditional means. At the EM estimate their Gram matrix
    is the information for the mean, so the second term re-estimates the mean for each s.
    """
    row_count, column_count = residuals.shape
    weights = np.bincount(pattern_codes)[pattern_codes, None] ** -0.5
    feature_indices = pattern_codes[:, None] * column_count + np.arange(column_count)
    pattern_sums = sparse.csr_array(
        ((residuals * weights).ravel(), (units.repeat(column_count), feature_indices.ravel())),
        shape=(MAX_UNIT_COUNT, (pattern_codes.max() + 1) * column_count),
    )
    membership = sparse.csr_array(
        (np.ones(row_count), (units, np.arange(row_count))), shape=(MAX_UNIT_COUNT, row_count)
    )
    unit_sums = membership @ residuals
    mean_term = unit_sums @ np.linalg.pinv(residuals.T @ residuals, hermitian=True) @ unit_sums.T
    return (pattern_sums @ pattern_sums.T).toarray() - mean_term


def compute_sign_flip_p_value(gram: Matrix) -> float:
    """Return the p-value of 1'K1 among random signs s'Ks: a wild cluster bootstrap."""
    is_used = gram.any(axis=0)
    gram = gram[np.ix_(is_used, is_used)]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (SIGN_FLIP_COUNT, len(gram)))
    statistics = ((signs @ gram) * signs).sum(axis=1)
    return (1 + np.count_nonzero(statistics >= gram.sum() * (1 - 1e-9))) / (1 + SIGN_FLIP_COUNT)
