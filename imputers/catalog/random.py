from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.data.missing_index import MissingIndex
from imputers.method import About, Block, Group, TableFiller, TableModel, param, register
from imputers.numerics.chunking import make_cache_chunks


@register("random")
@dataclass(frozen=True, kw_only=True)
class HotDeck(TableModel):
    """Draw each missing value from its column's observed values."""

    about: ClassVar[About] = About(
        title="Random draw (hot deck)",
        group=Group.SIMPLE,
        categories="Draws an observed level, by its frequency.",
        assumes="Values are missing completely at random (MCAR).",
        variance="Preserves each column's variance, but weakens correlations.",
        use="When only single columns will be described.",
        source="Rubin & Schenker (1986), JASA 81(394), 366-374.",
        copies_values=True,
    )
    is_exact: ClassVar[bool] = True
    min_observed_per_group: ClassVar[int] = 1
    ignores_predictors: ClassVar[bool] = True

    bootstrap: bool = param(True, doc="Resample the donors first, for enough variance between imputations.")

    @property
    def draws(self) -> bool:
        return True

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        pools = []
        for columns in make_cache_chunks(block.values.T.shape):
            pool = _DonorPool.from_values(block.values[:, columns])
            pools.append((columns, pool.resample_donors(rng) if self.bootstrap else pool))
        return partial(_draw_block, pools)


@dataclass(frozen=True, eq=False)
class _DonorPool:
    """The observed values of several columns, concatenated in column order."""

    donor_values: Vector
    donor_counts: Index

    @classmethod
    def from_values(cls, values: Matrix) -> Self:
        observed_mask = ~np.isnan(values)
        donor_values = values.ravel(order="F").take(np.flatnonzero(observed_mask.T))
        return cls(donor_values, np.count_nonzero(observed_mask, axis=0))

    def resample_donors(self, rng: Rng) -> _DonorPool:
        return _DonorPool(self.draw_values(self.donor_counts, rng), self.donor_counts)

    def draw_values(self, draw_counts: Index, rng: Rng) -> Vector:
        """Draw `draw_counts[k]` values from column k, concatenated in column order."""
        indices = (rng.random(draw_counts.sum()) * np.repeat(self.donor_counts, draw_counts)).astype(np.intp)
        indices += np.repeat(np.cumsum(self.donor_counts) - self.donor_counts, draw_counts)
        if not len(self.donor_values):
            return np.full(len(indices), np.nan)
        return self.donor_values.take(indices, mode="clip")


def _draw_block(pools: list[tuple[slice, _DonorPool]], block: Block, rng: Rng) -> Matrix:
    imputed_values = np.empty(block.values.shape, order="F")
    for columns, pool in pools:
        missing_index = MissingIndex.from_values(block.values[:, columns])
        draws = pool.draw_values(missing_index.counts, rng)
        imputed_values[:, columns].ravel(order="F")[missing_index.flat_indices] = draws
    return imputed_values
