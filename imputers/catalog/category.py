from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from imputers.arrays import Index, Rng
from imputers.catalog._missing_indicators import add_missing_level, build_indicators, find_incomplete_columns
from imputers.catalog.mean import Mean
from imputers.events.reshaping import ColumnDummyCoded, ColumnLevelsMerged
from imputers.method import About, Block, Group, Method, Reshape, ReshapeFunction, Reshaper, param, register
from imputers.schema import format_label

MERGED_LABEL = "Other"


@register("category")
@dataclass(frozen=True, kw_only=True)
class MissingLevel(Reshaper):
    """Make 'missing' a separate level. A numeric column gets its mean and a missing indicator instead."""

    about: ClassVar[About] = About(
        title="Missing as a level",
        group=Group.INFORMATION,
        categories="Adds the level, which makes an ordered category unordered.",
        assumes="Missingness is informative in itself.",
        variance="Preserves the observed proportions, but can bias the coefficients of other columns.",
        use="For prediction, and for tables that should show the non-response.",
        source="Jones (1996), JASA 91(433), 222-230.",
    )

    label: str = param("Missing", doc="The name of the new level.")
    merge_below: float = param(
        0.0, low=0, high=1, doc="Merge levels with a smaller proportion of the rows into 'Other'."
    )
    dummies: bool = param(
        False, doc="Replace each category by 0/1 columns, omitting its most frequent level."
    )

    def fit(self, block: Block, rng: Rng) -> ReshapeFunction:
        is_categorical, columns = block.schema.is_categorical, block.imputable_columns
        retained_levels = {}
        for column in columns[is_categorical[columns]].tolist():
            proportions = self._get_labels(block, column).value_counts() / len(block.values)
            is_rare = (proportions < self.merge_below) & (proportions.index != self.label)
            if self.dummies or is_rare.any():
                merged_labels = proportions.index.where(~is_rare.to_numpy(), MERGED_LABEL)
                merged = proportions.groupby(merged_labels, sort=False).sum()
                retained_levels[column] = merged.sort_values(ascending=False, kind="stable").index.tolist()
        incomplete_columns = find_incomplete_columns(block)
        indicator_columns = incomplete_columns[~is_categorical[incomplete_columns]]
        return partial(self._recode_columns, indicator_columns, retained_levels)

    def get_next_method(self) -> Method:
        return Mean()

    def _get_labels(self, block: Block, column: int) -> pd.Series:
        label_by_code = dict(enumerate(map(format_label, block.schema.levels[column])))
        labels = pd.Series(block.values[:, column]).map(label_by_code)
        return labels.astype(object).mask(block.missing_mask[:, column], self.label)

    def _recode_columns(
        self, indicator_columns: Index, retained_levels: dict[int, list[str]], block: Block, rng: Rng
    ) -> Reshape:
        """`retained_levels` has the levels, most frequent first, of each column that is replaced."""
        missing_codes, extended_levels = add_missing_level(block, self.label)
        added_frames = [build_indicators(block, indicator_columns)]
        for column, levels in retained_levels.items():
            name, labels = block.schema.names[column], self._get_labels(block, column)
            output_levels = list(dict.fromkeys([*levels, self.label]))
            labels = labels.where(labels.isin(output_levels) | labels.isna(), MERGED_LABEL)
            if self.dummies:
                dummies = {f"{name}_{level}": (labels == level).astype(np.int8) for level in levels[1:]}
                added_frames.append(pd.DataFrame(dummies))
                block.record_event(ColumnDummyCoded(reference_level=levels[0]), column)
            else:
                new_name = f"{name}_merged"
                added_frames.append(pd.DataFrame({new_name: pd.Categorical(labels, output_levels)}))
                block.record_event(ColumnLevelsMerged(new_name, MERGED_LABEL), column)
        return Reshape(
            dropped_columns=tuple(retained_levels),
            added_columns=pd.concat(added_frames, axis=1),
            levels=extended_levels,
            imputed_values=missing_codes,
        )
