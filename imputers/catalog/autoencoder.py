from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Matrix, Rng
from imputers.catalog._joint_normal import decode_predictions, record_unpredictable_columns
from imputers.catalog._supervised import check_feature_count, record_merged_levels
from imputers.encoding import Encoding
from imputers.events.fallbacks import NullModelFallback
from imputers.events.methods import TrainingNotConverged, TrainingStoppedEarly
from imputers.method import About, Block, Group, TableFiller, TableModel, param, register
from imputers.numerics.learners.autoencoder import Autoencoder, fit_autoencoder

MAX_FEATURES = 2000


@register("autoencoder")
@dataclass(frozen=True, kw_only=True)
class DenoisingAutoencoder(TableModel):
    """Train a small neural network to reconstruct masked cells, and let it reconstruct the missing values."""

    about: ClassVar[About] = About(
        title="Denoising autoencoder",
        group=Group.JOINT,
        categories="Takes the level with the highest reconstructed indicator.",
        assumes="The observed columns explain why values are missing (MAR), and there are at least some "
        "hundreds of rows to train on.",
        variance="Shrinks it and strengthens correlations.",
        use="For accurate predictions in long tables with nonlinear relations and clusters, and for "
        "imputing many new rows quickly.",
        source="Vincent, Larochelle, Bengio & Manzagol (2008), ICML, 1096-1103.",
    )
    uses_cluster_context: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 60

    hidden: int = param(96, low=2, high=1024, doc="The number of units in each of the two hidden layers.")
    noise: float = param(0.2, low=0.01, high=0.9, doc="The proportion of cells masked during training.")
    steps: int = param(
        4000, low=1, high=1_000_000, doc="The maximum number of training steps, with early stopping."
    )

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        check_feature_count(len(block.usable), MAX_FEATURES, self.name)
        model = block.fit_cache.get_or_compute(self, lambda: self._train_network(block))
        return partial(_predict_block, block.get_encoding(), model)

    def _train_network(self, block: Block) -> Autoencoder:
        encoding = block.get_encoding()
        check_feature_count(encoding.feature_count, MAX_FEATURES, self.name)
        fit = fit_autoencoder(
            encoding.encode(block.values),
            encoding.source_column,
            hidden_size=self.hidden,
            masking_rate=self.noise,
            max_steps=self.steps,
            rng=np.random.default_rng(block.seed),
        )
        if not fit.step_count:
            block.record_event(NullModelFallback(self.name))
        elif fit.converged:
            block.record_event(TrainingStoppedEarly(int(fit.step_count)))
        else:
            block.record_event(TrainingNotConverged(self.steps))
        record_merged_levels(block, encoding)
        record_unpredictable_columns(block, encoding, fit.errors, fit.baseline_errors)
        return fit.model


def _predict_block(encoding: Encoding, model: Autoencoder, block: Block, rng: Rng) -> Matrix:
    encoded = encoding.encode(block.values)
    return decode_predictions(block, encoding, np.isnan(encoded), model.reconstruct_rows(encoded))
