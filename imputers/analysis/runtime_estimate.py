"""Order-of-magnitude estimates of how long an imputation or a comparison takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from imputers.analysis.holdout.masking import get_row_budget
from imputers.catalog import create_method
from imputers.data.table import Table
from imputers.encoding import MAX_LEVELS
from imputers.recipe import Goal

_IMPUTATIONS_PER_SCORE = {"analysis": 15, "closest": 3, "prediction": 5}
_SCORING_OVERHEAD_SECONDS = 2
_PREDICTIVE_MODEL_SECONDS = 2
_DURATION_LABELS = ((2, "a moment"), (12, "a few seconds"), (45, "under a minute"), (100, "about a minute"))


@dataclass(frozen=True)
class TableSize:
    """The dimensions that the runtime depends on."""

    row_count: int
    feature_count: int
    """The width of the design matrix, in which a category is dummy-coded."""

    @classmethod
    def from_table(cls, table: Table) -> Self:
        schema = table.schema
        feature_counts = np.ones(len(schema), dtype=np.intp)
        feature_counts[list(schema.levels)] = [
            np.clip(len(levels) - 1, 1, MAX_LEVELS) for levels in schema.levels.values()
        ]
        return cls(table.shape[0], int(feature_counts[schema.is_predictor].sum()))

    def estimate_runtime_seconds(self, method_name: str, m: int = 1) -> float:
        """Estimate the time that a method takes to create `m` imputed datasets."""
        method = create_method(method_name)
        dataset_seconds = method.estimate_runtime_seconds(self.row_count, self.feature_count)
        return dataset_seconds * (m if method.draws else 1)

    def estimate_scoring_seconds(self, method_names: Iterable[str], goal: Goal) -> float:
        """Estimate the time that `compare` takes; it scores a sample of the rows."""
        sample_size = TableSize(min(self.row_count, get_row_budget(self.feature_count)), self.feature_count)
        model_seconds = _PREDICTIVE_MODEL_SECONDS if goal == "prediction" else 0
        return _SCORING_OVERHEAD_SECONDS + sum(
            _IMPUTATIONS_PER_SCORE[goal] * sample_size.estimate_runtime_seconds(name) + model_seconds
            for name in method_names
        )


def format_duration(seconds: float) -> str:
    """Format a runtime no more precisely than it can be estimated."""
    for upper_bound, label in _DURATION_LABELS:
        if seconds < upper_bound:
            return label
    return f"about {seconds / 60:.0f} minutes" if seconds < 6000 else f"about {seconds / 3600:,.0f} hours"
