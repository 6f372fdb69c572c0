from dataclasses import dataclass
from math import ceil
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.encoding import Encoding
from imputers.events.fallbacks import EmptyRowFallback
from imputers.events.methods import TrainingRowsSampled
from imputers.method import About, Block, Group, TableFiller, TableModel, param, register
from imputers.numerics.chunking import make_chunks
from imputers.numerics.column_statistics import compute_means, compute_modes
from imputers.numerics.neighbours import PADDING_DISTANCE, NeighbourIndex, find_nearest
from imputers.numerics.threads import thread_map

DEFAULT_MAX_DONORS = 20_000
MAX_CHUNK_DISTANCES = 3_500_000
MIN_DONORS_PER_NEIGHBOUR = 20
MIN_SQUARED_DISTANCE = 1e-6
MAX_PLANNED_MISSING_FRACTION = 0.75


@register("knn")
@dataclass(frozen=True, kw_only=True)
class NearestNeighbours(TableModel):
    """Impute the mean of the most similar rows in which the column is observed."""

    about: ClassVar[About] = About(
        title="Nearest neighbours",
        group=Group.DONORS,
        categories="Takes the neighbours' most frequent level.",
        assumes="Rows that are similar in the observed columns are similar in the missing ones.",
        variance="Shrinks it, increasingly with the number of neighbours.",
        use="For accurate predictions when relations are nonlinear or rows form clusters.",
        source="Troyanskaya et al. (2001), Bioinformatics 17(6), 520-525.",
    )
    uses_cluster_context: ClassVar[bool] = True
    cell_microseconds: ClassVar[float] = 6

    neighbours: int = param(5, low=1, high=200, doc="The number of similar rows that are averaged.")
    weights: Literal["equal", "distance"] = param("equal", doc="Whether nearer rows have more weight.")
    most_donors: int = param(
        DEFAULT_MAX_DONORS, low=100, doc="In a longer table, search a random sample of this many rows."
    )

    def estimate_runtime_seconds(self, row_count: int, feature_count: int) -> float:
        donor_fraction = min(row_count, self.most_donors) / DEFAULT_MAX_DONORS
        return super().estimate_runtime_seconds(row_count, feature_count) * donor_fraction

    def fit(self, block: Block, rng: Rng) -> TableFiller:
        donor_values, encoding = block.values, block.get_encoding()
        if len(donor_values) > self.most_donors:
            donor_values = donor_values[self._sample_donors(block, rng)]
            block.record_event(TrainingRowsSampled(self.name, len(donor_values), "most_donors"))
        donor_values = np.asfortranarray(donor_values)
        is_categorical = block.schema.is_categorical
        fallback_values = compute_means(donor_values)
        fallback_values[is_categorical] = compute_modes(donor_values[:, is_categorical])[0]
        index = NeighbourIndex(encoding.encode(donor_values))
        candidate_count = self._count_candidates(donor_values[:, block.targets])
        return _NeighbourSearch(
            self, encoding, index, donor_values, fallback_values, candidate_count
        ).impute_block

    def _count_candidates(self, target_values: Matrix) -> int:
        """Return how many rows almost always include `neighbours` donors, even for the sparsest column."""
        missing_fraction = min(np.isnan(target_values).mean(axis=0).max(), MAX_PLANNED_MISSING_FRACTION)
        margin = 1 + 3 * (self.neighbours * missing_fraction) ** 0.5
        return min(ceil((self.neighbours + margin) / (1 - missing_fraction)), len(target_values))

    def _sample_donors(self, block: Block, rng: Rng) -> Index:
        """Sample rows at random, with extra rows for each target that would have too few donors."""
        shuffled_rows = rng.permutation(len(block.values))
        samples = [shuffled_rows[: self.most_donors]]
        min_donors = MIN_DONORS_PER_NEIGHBOUR * self.neighbours
        observed_counts = (~np.isnan(block.values[samples[0]])).sum(axis=0)
        for column in block.targets[observed_counts[block.targets] < min_donors]:
            samples.append(shuffled_rows[~np.isnan(block.values[shuffled_rows, column])][:min_donors])
        return np.unique(np.concatenate(samples))


@dataclass(frozen=True, eq=False)
class _NeighbourSearch:
    method: NearestNeighbours
    encoding: Encoding
    index: NeighbourIndex
    donor_values: Matrix
    fallback_values: Vector
    """Each column's mean or mode, for rows with no value to compute a distance from."""
    candidate_count: int

    def impute_block(self, block: Block, rng: Rng) -> Matrix:
        target_mask = np.zeros(block.values.shape, dtype=bool, order="F")
        target_mask[:, block.targets] = np.isnan(block.values[:, block.targets])
        is_varying = np.fmin.reduce(self.donor_values) < np.fmax.reduce(self.donor_values)
        is_empty_row = np.isnan(block.values[:, block.usable[is_varying[block.usable]]]).all(axis=1)
        imputed_values = np.empty(block.values.shape, order="F")
        imputed_values[is_empty_row] = self.fallback_values
        fallback_counts = target_mask[is_empty_row].sum(axis=0)
        for column in np.flatnonzero(fallback_counts).tolist():
            block.record_event(EmptyRowFallback(count=int(fallback_counts[column])), column)

        def impute_chunk(chunk_rows: Index) -> None:
            cell_rows, cell_columns = np.nonzero(target_mask[chunk_rows])
            imputed_values[chunk_rows[cell_rows], cell_columns] = self._impute_cells(
                block.values[chunk_rows], cell_rows, cell_columns, block.schema.is_categorical[cell_columns]
            )

        row_indices = np.flatnonzero(target_mask.any(axis=1) & ~is_empty_row)
        chunk_size = max(1, MAX_CHUNK_DISTANCES // max(self.index.donor_count, self.encoding.feature_count))
        thread_map(impute_chunk, (row_indices[chunk] for chunk in make_chunks(len(row_indices), chunk_size)))
        return imputed_values

    def _impute_cells(
        self, values: Matrix, cell_rows: Index, cell_columns: Index, is_categorical: Mask
    ) -> Vector:
        """Impute the cells `values[cell_rows, cell_columns]`."""
        encoded = self.encoding.encode(values)
        distances = self.index.compute_distances(encoded)
        candidates, candidate_values = self._find_candidates(distances, cell_rows, cell_columns)
        observed_mask = ~np.isnan(candidate_values)
        weights = (observed_mask & (np.cumsum(observed_mask, axis=1) <= self.method.neighbours)).astype(float)
        if self.method.weights == "distance":
            offsets = self.index.compute_offsets(encoded)[cell_rows, None]
            squared_distances = distances[cell_rows[:, None], candidates] + offsets
            weights /= np.sqrt(np.maximum(squared_distances, MIN_SQUARED_DISTANCE))
        predictions = np.vecdot(np.where(observed_mask, candidate_values, 0.0), weights) / weights.sum(axis=1)
        if is_categorical.any():
            predictions[is_categorical] = _compute_weighted_modes(
                candidate_values[is_categorical], weights[is_categorical]
            )
        return predictions

    def _find_candidates(
        self, distances: NDArray[np.float32], cell_rows: Index, cell_columns: Index
    ) -> tuple[Index, Matrix]:
        """Return each cell's candidate donors, nearest first, and their values in the cell's column."""
        neighbour_count, donor_count = self.method.neighbours, self.index.donor_count
        # One candidate list per row serves all its cells, except the few whose column it mostly lacks.
        candidates = find_nearest(distances, self.candidate_count)[cell_rows]
        values = self.donor_values.ravel(order="F").take(candidates + donor_count * cell_columns[:, None])
        if candidates.shape[1] >= donor_count:
            return candidates, values
        retry_cells = np.flatnonzero((~np.isnan(values)).sum(axis=1) < neighbour_count)
        if len(retry_cells):
            for cells in np.array_split(retry_cells, -(-len(retry_cells) // len(distances))):
                cell_distances = distances[cell_rows[cells]]
                lacks_value = np.isnan(self.donor_values[:, cell_columns[cells]].T)
                cell_distances[:, :donor_count][lacks_value] = PADDING_DISTANCE / 2
                candidates[cells] = find_nearest(cell_distances, candidates.shape[1])
                values[cells] = self.donor_values[candidates[cells], cell_columns[cells, None]]
        return candidates, values


def _compute_weighted_modes(codes: Matrix, weights: Matrix) -> Vector:
    """Return the code with the largest total weight in each row. A tie goes to the nearer donor."""
    votes = [((codes == codes[:, [rank]]) * weights).sum(axis=1) for rank in range(codes.shape[1])]
    modes: Vector = codes[np.arange(len(codes)), np.argmax(votes, axis=0)]
    return modes
