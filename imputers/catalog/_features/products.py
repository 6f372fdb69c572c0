"""Products of encoded columns, for interactions and squares."""

from dataclasses import dataclass
from typing import Self

from imputers.arrays import Index, Matrix
from imputers.design import DerivedFeatures, Design
from imputers.encoding import Encoding


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureProducts(DerivedFeatures):
    """The product of every feature of one column with every feature of another, or of the same column."""

    left_features: slice
    right_features: slice

    @classmethod
    def from_columns(
        cls, encoding: Encoding, left_column: int, right_column: int, targets: frozenset[int] | None = None
    ) -> Self:
        left, right = encoding.get_feature_slice(left_column), encoding.get_feature_slice(right_column)
        return cls(
            source_columns=(left_column, right_column),
            feature_count=(left.stop - left.start) * (right.stop - right.start),
            targets=targets,
            left_features=left,
            right_features=right,
        )

    def compute_features(self, design: Design, row_indices: Index) -> Matrix:
        left = design.matrix[row_indices, self.left_features]
        right = design.matrix[row_indices, self.right_features]
        return (left[:, :, None] * right[:, None, :]).reshape(len(row_indices), self.feature_count)
