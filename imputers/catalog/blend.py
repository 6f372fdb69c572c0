from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Matrix, Rng
from imputers.catalog._blend_fit import (
    DEFAULT_TRAINING_ROWS,
    FittedBlend,
    estimate_runtime_factor,
    fit_blend_model,
    select_fallback_targets,
)
from imputers.catalog._joint_normal import decode_predictions
from imputers.catalog.mean import Mean
from imputers.catalog.time_series import select_series_methods
from imputers.method import About, Block, Group, Method, TableFiller, TableModel, param, register


@register("blend")
@dataclass(frozen=True, kw_only=True)
class BlendPrediction(TableModel):
    """Impute the prediction of several learners, weighted by how accurately each predicts the column."""

    about: ClassVar[About] = About(
        title="Blend (closest guess)",
        group=Group.RECOMMENDED,
        categories="Takes the most probable level.",
        assumes="The observed columns explain why values are missing (MAR). Relations may have any shape.",
        variance="Shrinks it and strengthens correlations, as every point prediction does. For analysis, use "
        "blend_draws.",
        use="The first choice when each imputed value should be as close to the true value as possible.",
        source="Gaplens's own, built on stacking: Breiman (1996), Machine Learning 24(1), 49-64.",
    )
    uses_cluster_context: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 100
    max_advised_features: ClassVar[int] = 250

    most_rows: int = param(
        DEFAULT_TRAINING_ROWS, low=100, doc="In a longer table, fit to a random sample of this many rows."
    )

    def estimate_runtime_seconds(self, row_count: int, feature_count: int) -> float:
        return super().estimate_runtime_seconds(row_count, feature_count) * estimate_runtime_factor(row_count)

    def select_column_methods(self, block: Block) -> Mapping[int, Method]:
        return select_series_methods(block, draw=False)

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        fitted = block.fit_cache.get_or_compute(
            self,
            lambda: fit_blend_model(
                block, self, fallback_name=Mean.name, max_rows=self.most_rows, fit_column=lambda *_: None
            ),
        )
        return partial(_predict_block, fitted, Mean().fit(select_fallback_targets(block, fitted), rng))


def _predict_block(fitted: FittedBlend[None] | None, fallback: TableFiller, block: Block, rng: Rng) -> Matrix:
    imputed_values = np.array(np.broadcast_to(fallback(block, rng), block.values.shape))
    if fitted is None:
        return imputed_values
    row_indices, encoded = fitted.encode_incomplete_rows(block)
    if len(row_indices):
        means = fitted.blend.predict(encoded).means
        predictions = decode_predictions(block, fitted.encoding, np.isnan(encoded), means)
        columns = list(fitted.column_models)
        imputed_values[row_indices[:, None], columns] = predictions[:, columns]
    return imputed_values
