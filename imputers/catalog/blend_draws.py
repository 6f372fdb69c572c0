from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.catalog._blend_fit import (
    DEFAULT_TRAINING_ROWS,
    FittedBlend,
    estimate_runtime_factor,
    fit_blend_model,
    select_fallback_targets,
)
from imputers.catalog._blend_residuals import QuantileSampler, SingleIndexColumn
from imputers.catalog.random import HotDeck
from imputers.catalog.time_series import select_series_methods
from imputers.encoding import Encoding
from imputers.events.methods import BalancedDrawUsed, SingleIndexModelUsed
from imputers.method import About, Block, Group, Method, TableFiller, TableModel, param, register
from imputers.numerics.ensemble.balanced_sampling import select_balanced_draws
from imputers.numerics.ensemble.blend import OutOfSamplePredictions
from imputers.numerics.ensemble.blend_sampling import (
    CategoricalSampler,
    GaussianCopula,
    NumericSampler,
    ParameterDraw,
)
from imputers.numerics.mvn.mixture import PredictiveMoments

BALANCING_DEPTH = 3
"""In a single imputation, each row is selected from 2 ** BALANCING_DEPTH draws."""


@register("blend_draws")
@dataclass(frozen=True, kw_only=True)
class BlendDraws(TableModel):
    """Draw each missing value around the blend's prediction, with the errors it makes on similar rows."""

    about: ClassVar[About] = About(
        title="Blend (draws)",
        group=Group.RECOMMENDED,
        categories="Draws a level by its predicted probability.",
        assumes="The observed columns explain why values are missing (MAR). Relations may have any shape.",
        variance="Preserves variance, shape and correlations. The model varies between imputations, so "
        "pooled intervals include its uncertainty. A single imputation is balanced, so that sampling errors "
        "cancel.",
        use="For analysis when relations are nonlinear or rows form clusters, and for the most realistic "
        "imputed dataset.",
        source="Gaplens's own, built on stacking and on local residual draws: Morris, White & Royston "
        "(2014), BMC Medical Research Methodology 14, 75.",
        copies_values=True,
    )
    uses_cluster_context: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 60

    most_rows: int = param(
        DEFAULT_TRAINING_ROWS, low=100, doc="In a longer table, fit to a random sample of this many rows."
    )
    balance: bool = param(True, doc="When m = 1, select among draws so that their sampling errors cancel.")
    flexible: bool = param(
        True,
        doc="Draw a skewed or count column on the scale and with the residuals that auto selects, unless the "
        "blend predicts it better or the draw is balanced.",
    )

    @property
    def draws(self) -> bool:
        return True

    def estimate_runtime_seconds(self, row_count: int, feature_count: int) -> float:
        return super().estimate_runtime_seconds(row_count, feature_count) * estimate_runtime_factor(row_count)

    def select_column_methods(self, block: Block) -> Mapping[int, Method]:
        return select_series_methods(block)

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        is_balanced = block.is_single_imputation and self.balance
        fit_column = partial(_fit_sampler, self.flexible and not is_balanced)
        fitted = block.fit_cache.get_or_compute(
            self,
            lambda: fit_blend_model(
                block, self, fallback_name=HotDeck.name, max_rows=self.most_rows, fit_column=fit_column
            ),
        )
        fallback_block = select_fallback_targets(block, fitted)
        fallback = HotDeck().fit(fallback_block, rng) if len(fallback_block.targets) else None
        if fitted is None:
            assert fallback is not None
            return fallback
        if is_balanced:
            block.record_event(BalancedDrawUsed())
            parameters = ParameterDraw.create_unperturbed(fitted.training_row_count)
            return partial(
                _draw_balanced_block, fitted, partial(_draw_block, fitted, parameters, {}, fallback)
            )
        parameters = ParameterDraw.from_rng(fitted.training_row_count, rng)
        quantile_samplers = {}
        for column, model in fitted.column_models.items():
            if isinstance(model, SingleIndexColumn):
                block.record_event(SingleIndexModelUsed(), column)
                quantile_samplers[column] = model.fit_sampler(rng)
        return partial(_draw_block, fitted, parameters, quantile_samplers, fallback)


class _LevelSampler:
    """Draws a category's level codes. Levels too rare for a feature form one class, drawn by frequency."""

    def __init__(
        self, encoding: Encoding, column: int, validation: OutOfSamplePredictions, observed_codes: Vector
    ) -> None:
        self._encoding, self._column = encoding, column
        self._is_ordered = encoding.is_cumulative_coded[column]
        self._level_codes = (
            encoding.classes[column] if self._is_ordered else encoding.level_code[validation.target_features]
        )
        self._rare_codes = observed_codes[~np.isin(observed_codes, self._level_codes)]
        self._class_sampler = CategoricalSampler(
            validation, self._compute_scores(validation.predictions), self._compute_scores(validation.y)
        )

    def _compute_scores(self, features: Matrix) -> Matrix:
        if self._is_ordered:
            return self._encoding.compute_class_scores(self._column, features)
        return np.column_stack([features, 1 - features.sum(axis=1)]) if len(self._rare_codes) else features

    def draw_codes(self, means: Matrix, uniforms: Matrix, parameters: ParameterDraw, rng: Rng) -> Vector:
        scores = self._compute_scores(means[:, self._encoding.get_feature_slice(self._column)])
        if len(self._rare_codes):
            uniforms = np.column_stack([uniforms, rng.random(len(means))])
        class_indices = self._class_sampler.draw_codes(
            scores, means, uniforms, self._is_ordered, parameters, rng
        )
        codes = self._level_codes.take(class_indices, mode="clip")
        is_rare = class_indices == len(self._level_codes)
        codes[is_rare] = rng.choice(self._rare_codes, np.count_nonzero(is_rare))
        return codes


type _ColumnSampler = NumericSampler | SingleIndexColumn | _LevelSampler


def _fit_sampler(
    is_flexible: bool, encoding: Encoding, values: Matrix, column: int, validation: OutOfSamplePredictions
) -> _ColumnSampler:
    observed_values = values[validation.row_indices, column]
    if column in encoding.classes:
        return _LevelSampler(encoding, column, validation, observed_values)
    if is_flexible and (
        single_index_column := SingleIndexColumn.from_validation(validation, observed_values)
    ):
        return single_index_column
    feature = validation.target_features.start
    return NumericSampler(validation, observed_values, encoding.center[feature], encoding.scale[feature])


class _PredictiveDistribution(NamedTuple):
    """The part of a draw that all imputations share, for a block's incomplete rows."""

    row_indices: Index
    missing_mask: Mask
    moments: PredictiveMoments
    copula: GaussianCopula


def _predict_distribution(
    fitted: FittedBlend[_ColumnSampler], block: Block
) -> _PredictiveDistribution | None:
    row_indices, encoded = fitted.encode_incomplete_rows(block)
    if not len(row_indices):
        return None
    moments, copula = fitted.blend.predict(encoded), GaussianCopula(fitted.blend.gaussian, encoded)
    return _PredictiveDistribution(row_indices, np.isnan(encoded), moments, copula)


def _draw_block(
    fitted: FittedBlend[_ColumnSampler],
    parameters: ParameterDraw,
    quantile_samplers: Mapping[int, QuantileSampler],
    fallback: TableFiller | None,
    block: Block,
    rng: Rng,
) -> Matrix:
    imputed_values = fallback(block, rng) if fallback else np.empty(block.values.shape, order="F")
    distribution = block.fit_cache.get_or_compute(fitted, lambda: _predict_distribution(fitted, block))
    if distribution is None:
        return imputed_values
    uniforms = distribution.copula.draw_uniforms(rng)
    for column, sampler in fitted.column_models.items():
        features = fitted.encoding.get_feature_slice(column)
        positions = np.flatnonzero(distribution.missing_mask[:, features.start])
        if not len(positions):
            continue
        means = distribution.moments.means[positions]
        if isinstance(sampler, SingleIndexColumn):
            draws = quantile_samplers[column](means, uniforms[positions, features.start], rng)
        elif isinstance(sampler, NumericSampler):
            feature = features.start
            variances = distribution.moments.variances[positions, feature]
            draws = sampler.draw_values(
                means[:, feature], variances, means, uniforms[positions, feature], parameters
            )
        else:
            draws = sampler.draw_codes(means, uniforms[positions, features], parameters, rng)
        imputed_values[distribution.row_indices[positions], column] = draws
    return imputed_values


def _draw_balanced_block(
    fitted: FittedBlend[_ColumnSampler], draw_block: TableFiller, block: Block, rng: Rng
) -> Matrix:
    """Merge pairs of draws row by row, then pairs of the results, to a depth of `BALANCING_DEPTH`."""
    columns, row_indices = list(fitted.column_models), fitted.find_incomplete_rows(block)

    def encode_completed_rows(imputed_values: Matrix) -> Matrix:
        completed = block.values[row_indices]
        original = completed[:, columns]
        completed[:, columns] = np.where(
            np.isnan(original), imputed_values[row_indices[:, None], columns], original
        )
        return np.nan_to_num(fitted.encoding.encode(completed), copy=False)

    def draw_merged(depth: int) -> Matrix:
        if not (depth and len(row_indices)):
            return draw_block(block, rng)
        first, second = draw_merged(depth - 1), draw_merged(depth - 1)
        selected = select_balanced_draws(encode_completed_rows(first), encode_completed_rows(second), rng)
        rows_from_first = row_indices[selected]
        second[rows_from_first] = first[rows_from_first]
        return second

    return draw_merged(BALANCING_DEPTH)
