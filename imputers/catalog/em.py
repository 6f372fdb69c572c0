from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Matrix, Rng
from imputers.catalog._joint_normal import (
    decode_predictions,
    encode_training_rows,
    record_unpredictable_columns,
)
from imputers.encoding import Encoding
from imputers.events.methods import EmNotConverged, RidgeSelected
from imputers.method import About, Block, Group, TableFiller, TableModel, param, register
from imputers.numerics.column_statistics import compute_mean_and_sd
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.em import fit_em
from imputers.numerics.mvn.ridge_selection import MIN_RIDGE, select_ridge

MAX_ITERATIONS = 300


@register("em")
@dataclass(frozen=True, kw_only=True)
class ExpectationMaximisation(TableModel):
    """Fit a multivariate normal model by EM, and impute each missing value's conditional mean."""

    about: ClassVar[About] = About(
        title="Normal model (EM)",
        group=Group.JOINT,
        categories="Takes the level with the highest expected indicator.",
        assumes="The observed columns explain why values are missing (MAR), and relations are linear.",
        variance="Shrinks it and strengthens correlations: every imputed value lies on the regression line.",
        use="For fast, accurate predictions, even with few complete cases.",
        source="Dempster, Laird & Rubin (1977), JRSS B 39(1), 1-38.",
    )

    ridge: float | None = param(
        None,
        low=0,
        high=100,
        doc="Shrinkage of correlations towards 0. By default, cross-validation selects it.",
    )
    tolerance: float = param(
        1e-3, low=1e-10, high=0.1, doc="Stop when an iteration changes no estimate by this much."
    )

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        model = block.fit_cache.get_or_compute(self, lambda: self._fit_gaussian(block))
        return partial(_predict_block, block.get_encoding(), model)

    def _fit_gaussian(self, block: Block) -> Gaussian:
        encoding = block.get_encoding()
        encoded = encode_training_rows(block, encoding, self.name)
        selection = select_ridge(encoded, encoding.source_column)
        if self.ridge is None:
            ridge = selection.ridge
            block.record_event(RidgeSelected(float(ridge)))
        else:
            ridge = max(self.ridge, MIN_RIDGE)
        fit = fit_em(
            encoded,
            ridge,
            tolerance=self.tolerance,
            initial_model=selection.pilot_model,
            max_iterations=MAX_ITERATIONS,
        )
        if not fit.converged:
            block.record_event(EmNotConverged(fit.iteration_count))
        _, sds = compute_mean_and_sd(encoded)
        record_unpredictable_columns(block, encoding, selection.errors, sds**2)
        return fit.gaussian


def _predict_block(encoding: Encoding, model: Gaussian, block: Block, rng: Rng) -> Matrix:
    encoded = encoding.encode(block.values)
    return decode_predictions(block, encoding, np.isnan(encoded), model.impute_rows(encoded))
