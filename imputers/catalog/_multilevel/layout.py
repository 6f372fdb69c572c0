"""The clusters of a design matrix, with per-cluster sums that follow its imputed values."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from imputers.arrays import Index, Mask, Matrix, Vector
from imputers.design import Design
from imputers.numerics.multilevel.cluster_sums import is_constant_within_clusters, sum_by_cluster


class ClusterLayout:
    """A view of a design matrix. Its codes are dense, unlike those of a `by` group or of new rows."""

    def __init__(self, design: Design) -> None:
        structure = design.structure
        self._matrix, self._values, self._structure = design.matrix, design.values, structure
        self._source_column, self._derived_features = design.source_column, design.derived_features
        self._encoded_count = design.encoding.feature_count
        self.codes, self.labels = pd.factorize(structure.cluster_codes[-1])
        """Each row's innermost cluster, and each cluster's code in `RowStructure`."""
        self.cluster_count = len(self.labels)
        self.sizes = np.bincount(self.codes)
        self.outer_codes: Index | None = None
        """Each cluster's outer cluster."""
        self.outer_labels: Vector | Index = np.zeros(0)
        self.outer_column = structure.cluster_columns[0]
        outer_keys: Vector | Index | None = (
            structure.cluster_codes[0] if len(structure.cluster_codes) > 1 else None
        )
        stratum = structure.stratum_column
        if outer_keys is None and stratum is not None and stratum not in design.encoding.classes:
            outer_keys, self.outer_column = np.nan_to_num(design.values[:, stratum], nan=np.inf), stratum
        if outer_keys is not None:
            keys = np.empty(self.cluster_count, outer_keys.dtype)
            keys[self.codes] = outer_keys
            self.outer_codes, self.outer_labels = pd.factorize(keys)
        self._sums: Matrix | None = None
        self._stale_mask = np.zeros(design.feature_count, dtype=bool)
        self._is_constant: dict[int, bool] = {}

    @classmethod
    def from_design(cls, design: Design) -> Self:
        if not isinstance(layout := design.views.get(cls), cls):
            design.views[cls] = layout = cls(design)
        return layout

    def update_column(self, column: int, row_indices: Index, values: Vector) -> None:
        self._stale_mask |= self._source_column == column
        for block, features in self._derived_features.items():
            self._stale_mask[features] |= column in block.source_columns

    @property
    def sums(self) -> Matrix:
        """The sum of each feature in each cluster, with shape (clusters, features)."""
        if self._sums is None:
            self._sums = sum_by_cluster(self._matrix, self.codes, self.cluster_count)
        else:
            for feature in np.flatnonzero(self._stale_mask):
                self._sums[:, feature] = np.bincount(self.codes, self._matrix[:, feature])
        self._stale_mask[:] = False
        return self._sums

    def compute_means(self, features: Index) -> Matrix:
        return self.sums[:, features] / self.sizes[:, None]

    def is_cluster_level(self, column: int) -> bool:
        if column not in self._is_constant:
            self._is_constant[column] = is_constant_within_clusters(self._values[:, column], self.codes)
        return self._is_constant[column]

    @cached_property
    def is_time_feature(self) -> Mask:
        """True for the features of the time column, and those that are derived from it."""
        time_column = self._structure.time_column
        mask = self._source_column == (-1 if time_column is None else time_column)
        for block, features in self._derived_features.items():
            mask[features] = time_column in block.source_columns
        return mask

    @cached_property
    def is_cluster_feature(self) -> Mask:
        """True for the features that are constant within clusters."""
        mask = np.array(
            [self.is_cluster_level(column) for column in self._source_column.tolist()], dtype=bool
        )
        for block, features in self._derived_features.items():
            mask[features] = all(map(self.is_cluster_level, block.source_columns))
        return mask

    def select_varying_features(self, features: Index) -> Index:
        """Return those of `features` that encode a column, other than time, that varies within clusters."""
        is_varying = ~(self.is_cluster_feature | self.is_time_feature)[features]
        return features[is_varying & (features < self._encoded_count)]

    @cached_property
    def visit_rows(self) -> Index | None:
        """The row of each subject and visit, or -1 if it is absent. None without a common schedule."""
        schedule, times = self._structure.schedule, self._structure.times
        if schedule is None or times is None:
            return None
        visits = schedule.searchsorted(times).clip(max=len(schedule) - 1)
        rows = np.full((self.cluster_count, len(schedule)), -1)
        rows[self.codes, visits] = np.arange(len(times))
        has_every_row = np.count_nonzero(rows >= 0) == len(times) and (schedule[visits] == times).all()
        return rows if has_every_row else None
