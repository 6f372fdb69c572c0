from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Matrix, Rng
from imputers.catalog._joint_normal import decode_predictions, record_unpredictable_columns
from imputers.encoding import Encoding
from imputers.events.fallbacks import NullModelFallback
from imputers.events.methods import FactorsNotConverged, RankSelected
from imputers.method import About, Block, Group, TableFiller, TableModel, param, register
from imputers.numerics.learners.low_rank import FactorModel, fit_low_rank


@register("lowrank")
@dataclass(frozen=True, kw_only=True)
class LowRank(TableModel):
    """Fit a few latent factors, and reconstruct each missing value from its row's factor scores."""

    about: ClassVar[About] = About(
        title="Low-rank factors",
        group=Group.JOINT,
        categories="Takes the level with the highest reconstructed indicator.",
        assumes="All columns depend linearly on a few latent factors.",
        variance="Shrinks it and strengthens correlations: what the factors do not explain is omitted.",
        use="For accurate predictions in tables of many related columns, even far more columns than rows.",
        source="Josse & Husson (2012), Journal de la Société Française de Statistique 153(2), 79-99.",
    )

    rank: int = param(40, low=1, high=200, doc="The maximum number of factors. The penalty may retain fewer.")
    penalty: float | None = param(
        None,
        low=1e-4,
        doc="Factors with less variance are dropped, and the rest shrunk. By default, validation on held-out "
        "cells selects it.",
    )

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        model = block.fit_cache.get_or_compute(self, lambda: self._fit_factors(block))
        return partial(_predict_block, block.get_encoding(), model)

    def _fit_factors(self, block: Block) -> FactorModel:
        encoding = block.get_encoding()
        fit = fit_low_rank(encoding.encode(block.values), encoding.source_column, self.rank, self.penalty)
        model = fit.model
        if self.penalty is None:
            block.record_event(
                RankSelected(penalty=float(model.noise_variance), rank=model.loadings.shape[1])
            )
        if not fit.converged:
            block.record_event(FactorsNotConverged())
        if not model.loadings.size:
            block.record_event(NullModelFallback(self.name))
        record_unpredictable_columns(block, encoding, fit.errors, fit.baseline_errors)
        return model


def _predict_block(encoding: Encoding, model: FactorModel, block: Block, rng: Rng) -> Matrix:
    encoded = encoding.encode(block.values)
    return decode_predictions(block, encoding, np.isnan(encoded), model.reconstruct_rows(encoded))
