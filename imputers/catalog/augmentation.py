from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.catalog._joint_normal import encode_training_rows, record_unpredictable_columns
from imputers.catalog.bayes import BayesianRegression
from imputers.encoding import Encoding
from imputers.events.methods import BurnInTooShort, MethodSelected, RidgePriorApplied, SelectionReason
from imputers.method import About, Block, Group, Method, TableFiller, TableModel, param, register
from imputers.numerics.mvn.data_augmentation import estimate_convergence_rate, run_chain
from imputers.numerics.mvn.distribution import Gaussian
from imputers.numerics.mvn.em import fit_em
from imputers.numerics.mvn.pattern_batches import PatternBatch, make_batches
from imputers.numerics.mvn.ridge_selection import MIN_RIDGE, select_ridge

MAX_STEPS = 1000
MAX_AUTOCORRELATION = 0.03
"""A chain runs until its correlation with its starting values is below this."""


@dataclass(frozen=True, eq=False)
class _ChainStart:
    """The starting point that the chains of all imputations share."""

    encoding: Encoding
    batches: list[PatternBatch]
    posterior_mode: Gaussian
    ridge: float
    step_count: int
    constant_values: Vector
    """The value of each constant feature, and NaN for the others."""


@register("augmentation")
@dataclass(frozen=True, kw_only=True)
class DataAugmentation(TableModel):
    """Draw a multivariate normal model from its posterior, then each row's missing values jointly from it."""

    about: ClassVar[About] = About(
        title="Bayesian normal model",
        group=Group.JOINT,
        categories="Enter as indicators. Their own missing values are drawn by Bayesian logistic regression.",
        assumes="The observed columns explain why values are missing (MAR), and numbers are jointly normal.",
        variance="Preserves variance and correlations, and carries parameter uncertainty into pooled "
        "intervals.",
        use="For analysis, when columns are approximately normal and you need one joint model for them all.",
        source="Tanner & Wong (1987), JASA 82(398), 528-540; Schafer (1997), Analysis of Incomplete "
        "Multivariate Data.",
    )
    has_normal_draws: ClassVar[bool] = True

    steps: int | None = param(
        None,
        low=1,
        high=10_000,
        doc="Steps in each imputation's chain. By default, enough to be independent of the starting values.",
    )

    @property
    def draws(self) -> bool:
        return True

    def select_column_methods(self, block: Block) -> Mapping[int, Method]:
        column_methods = {}
        for column in block.targets.tolist():
            values = block.values[:, column]
            observed_values = values[~np.isnan(values)]
            if block.schema.is_categorical[column] or len(np.unique(observed_values)) == 2:
                column_methods[column] = BayesianRegression()
                if len(observed_values) < len(values):
                    block.record_event(
                        MethodSelected(BayesianRegression.name, SelectionReason.NOT_NORMAL), column
                    )
        return column_methods

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        start = block.fit_cache.get_or_compute(self, lambda: self._fit_chain_start(block))
        model = run_chain(start.posterior_mode, start.batches, start.ridge, start.step_count, rng)
        return partial(_draw_block, start.encoding, model, start.constant_values)

    def _fit_chain_start(self, block: Block) -> _ChainStart:
        encoding = Encoding.fit(block.values, block.schema, block.usable, include_reference_level=False)
        encoded = encode_training_rows(block, encoding, self.name)
        row_count, feature_count = encoded.shape
        observed_mask = (~np.isnan(encoded)).astype(float)
        pairwise_counts = observed_mask.T @ observed_mask
        observed_counts = pairwise_counts.diagonal()
        ridge = MIN_RIDGE
        if pairwise_counts.min() < 3 * feature_count:
            # So few rows leave the posterior improper, and a chain would drift to perfect correlations.
            validated_ridge = select_ridge(encoded, encoding.source_column).ridge
            prior_row_count = max(validated_ridge * row_count, 1.0, feature_count + 2 - observed_counts.min())
            ridge = prior_row_count / row_count
            block.record_event(RidgePriorApplied(float(prior_row_count)))
        posterior_mode = fit_em(encoded, ridge, tolerance=0.01, max_iterations=100).gaussian
        batches = make_batches(encoded)

        convergence_rate = np.clip(estimate_convergence_rate(posterior_mode, batches, ridge), 0.5, 1 - 1e-6)
        required_steps = int(np.ceil(np.log(MAX_AUTOCORRELATION) / np.log(convergence_rate)))
        step_count = self.steps or min(required_steps, MAX_STEPS)
        if step_count < required_steps:
            block.record_event(BurnInTooShort(step_count))

        minima, maxima = np.fmin.reduce(encoded), np.fmax.reduce(encoded)
        # The R-squared that chance alone can give: its expectation plus two standard deviations.
        chance_r_squared = (feature_count - 1 + 2 * np.sqrt(2 * (feature_count - 1))) / observed_counts
        variances = posterior_mode.covariance.diagonal() * (minima < maxima)
        squared_errors = (
            1 / posterior_mode.precision.diagonal()[:-1] / (1 - np.minimum(chance_r_squared, 0.5))
        )
        record_unpredictable_columns(block, encoding, squared_errors, variances, is_stochastic=True)
        constant_values = np.where(minima < maxima, np.nan, minima)
        return _ChainStart(encoding, batches, posterior_mode, ridge, step_count, constant_values)


def _draw_block(
    encoding: Encoding, model: Gaussian, constant_values: Vector, block: Block, rng: Rng
) -> Matrix:
    draws = model.impute_rows(encoding.encode(block.values), rng)
    return encoding.decode(np.where(np.isnan(constant_values), draws, constant_values), block.values.shape[1])
