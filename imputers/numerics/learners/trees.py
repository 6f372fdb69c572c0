"""Regression and classification trees on binned predictors, for CART, random forests and boosting.

Breiman, Friedman, Olshen & Stone (1984), *Classification and Regression Trees*.
Breiman (2001), "Random forests", Machine Learning 45(1), 5-32.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imputers.arrays import Index, Mask, Matrix, Rng, Vector
from imputers.numerics.chunking import make_chunks
from imputers.numerics.threads import get_thread_count, thread_map
lazy from imputers.numerics.learners.tree_kernels import descend_to_leaves, grow_trees

type BinCodes = NDArray[np.uint8]
"""Bin indices, of shape (predictors, rows)."""
type NodeArray = NDArray[np.uint32]

BIN_COUNT = 256
EVENLY_SPACED_BINS = 48
BINNING_SAMPLE_ROWS = 20_000
MAX_BAG_SIZE = 2**23
"""The maximum number of rows per tree, because a count and a sum are packed into one integer."""
MIN_ROWS_PER_THREAD = 10_000
MIN_PARALLEL_SUBTREE_ROWS = 6000
TOP_TREE_DEPTH = 3
CHUNK_CELLS = 2**19


def compute_bin_edges(values: Vector) -> Vector:
    """Return midpoints between adjacent values: all, or those at quantiles and (for the tails) even steps."""
    sample = np.sort(values[:: max(1, len(values) // BINNING_SAMPLE_ROWS)])
    distinct_values = np.unique(np.append(sample, [values.min(), values.max()]))
    midpoints = (distinct_values[1:] + distinct_values[:-1]) / 2
    if len(midpoints) < BIN_COUNT:
        return midpoints
    quantiles = sample[np.linspace(0, len(sample) - 1, BIN_COUNT - EVENLY_SPACED_BINS).astype(np.intp)]
    grid = np.linspace(distinct_values[0], distinct_values[-1], EVENLY_SPACED_BINS)
    indices = np.searchsorted(midpoints, np.append(quantiles, grid)).clip(max=len(midpoints) - 1)
    return midpoints[np.unique(indices)][: BIN_COUNT - 1]


def assign_bins(x: Matrix, bin_edges: list[Vector]) -> BinCodes:
    """Return the bin of each cell of `x` (rows, predictors)."""
    codes = np.empty(x.shape[::-1], dtype=np.uint8)
    for predictor, edges in enumerate(bin_edges):
        codes[predictor] = edges.searchsorted(x[:, predictor])
    return codes


@dataclass(frozen=True, kw_only=True)
class TreeParameters:
    tree_count: int = 1
    bag_size: int = MAX_BAG_SIZE
    """The number of rows per tree, sampled without replacement."""
    max_features: int = 0
    """The number of random predictors that are considered for each split; 0 for all."""
    min_leaf_rows: int = 1
    min_split_rows: int = 2
    max_depth: int = 200
    min_gain: float = 0.0
    """The fraction of the root's impurity that the split of a small node must remove."""


@dataclass(frozen=True, eq=False)
class Trees:
    nodes: NodeArray
    roots: NodeArray

    def find_leaves(self, codes: BinCodes, row_roots: NodeArray | None = None) -> NodeArray:
        """Return each row's leaf in every tree (trees, rows), or in the tree of `row_roots` (1, rows)."""
        if row_roots is None:
            node_indices = np.repeat(self.roots[:, None], codes.shape[1], axis=1)
        else:
            node_indices = row_roots[None].copy()
        if len(codes):
            descend_to_leaves(self.nodes, np.ascontiguousarray(codes), node_indices)
        return node_indices


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves predict `offset + scale * value`, or a class code if `class_count` is not 0."""

    trees: Trees
    values: NDArray[np.float32]
    class_count: int
    offset: float
    scale: float

    def __len__(self) -> int:
        return len(self.trees.roots)

    def predict(self, codes: BinCodes, excluded_mask: Mask | None = None) -> Matrix:
        """Return means (rows, 1) or vote fractions (rows, classes), without `excluded_mask` (trees, rows)."""

        def predict_chunk(rows: slice) -> Matrix:
            leaf_values = self.values.take(self.trees.find_leaves(codes[:, rows]))
            is_voting = np.ones(leaf_values.shape, bool) if excluded_mask is None else ~excluded_mask[:, rows]
            tree_counts = np.maximum(is_voting.sum(axis=0), 1)[:, None]
            if not self.class_count:
                totals = (leaf_values * is_voting).sum(axis=0, dtype=float)[:, None]
                return self.offset + self.scale * totals / tree_counts
            flat_indices = leaf_values.astype(np.intp) + self.class_count * np.arange(len(tree_counts))
            votes = np.bincount(flat_indices[is_voting], minlength=self.class_count * len(tree_counts))
            return votes.reshape(-1, self.class_count) / tree_counts

        chunk_size = max(16, CHUNK_CELLS // max(len(self), self.class_count))
        return np.concatenate(thread_map(predict_chunk, make_chunks(max(1, codes.shape[1]), chunk_size)))


@dataclass(frozen=True, eq=False)
class LeafDonors:
    """Trees with their training rows. A node's span is its range in the flattened `bags` (trees, rows)."""

    trees: Trees
    spans: NodeArray
    bags: NodeArray

    def draw_donors(self, codes: BinCodes, weights: Vector, rng: Rng) -> Index:
        """For each row, draw a training row from its leaf in a random tree, in proportion to `weights`."""
        row_roots = np.asarray(rng.choice(self.trees.roots, codes.shape[1]))
        leaves = self.trees.find_leaves(codes, row_roots)[0]
        starts, ends = self.spans[leaves].T.astype(np.intp)
        cumulative_weights = np.append(0.0, np.cumsum(weights.take(self.bags)))
        leaf_weights = cumulative_weights[ends] - cumulative_weights[starts]
        thresholds = cumulative_weights[starts] + rng.random(len(starts)) * leaf_weights
        positions = np.minimum(cumulative_weights.searchsorted(thresholds, "right"), ends) - 1
        return self.bags.take(positions).astype(np.intp)

    def compute_in_bag_mask(self, row_count: int) -> Mask:
        """Return whether each tree was fitted to each row, with shape (trees, rows)."""
        in_bag_mask = np.zeros((len(self.bags), row_count), dtype=bool)
        np.put_along_axis(in_bag_mask, self.bags, True, axis=1)
        return in_bag_mask


def grow_forest(
    codes: BinCodes, y: Vector | Index, class_count: int, parameters: TreeParameters, rng: Rng
) -> tuple[Forest, LeafDonors]:
    """Grow regression trees if `class_count` is 0, else classification trees for the class codes `y`."""
    bag_size = min(parameters.bag_size, len(y))
    if class_count:
        offset, scale, targets = 0.0, 1.0, y.astype(np.int64)
        impurity = float(1 - ((np.bincount(targets) / len(y)) ** 2).sum())
    else:
        # Fixed-point values, at the finest resolution for which a tree's sum fits in 39 bits.
        offset = float(y.mean())
        scale = float(np.abs(y - offset).max()) / 2 ** (38 - bag_size.bit_length()) or 1.0
        targets = np.rint((y - offset) / scale).astype(np.int64)
        impurity = float(targets.var()) if parameters.min_gain else 0.0
    seeds = rng.integers(2**63, size=parameters.tree_count, dtype=np.uint64)
    min_gain = parameters.min_gain * impurity * bag_size
    builder = _TreeBuilder(class_count, parameters, min_gain, forced_split_rows=bag_size // 16)
    is_single_large_tree = (
        parameters.tree_count == 1
        and bag_size >= MIN_PARALLEL_SUBTREE_ROWS
        and parameters.max_depth > 3 * TOP_TREE_DEPTH
    )
    grow_parts = builder.grow_parallel_subtrees if is_single_large_tree else builder.grow_parallel_trees
    parts = grow_parts(np.ascontiguousarray(codes), targets, seeds)
    nodes, roots, spans, bags, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    trees = Trees(nodes, roots)
    return Forest(trees, values, class_count, offset, scale), LeafDonors(trees, spans, bags)


class _TreeArrays(NamedTuple):
    nodes: NodeArray
    roots: NodeArray
    spans: NodeArray
    bags: NodeArray
    values: NDArray[np.float32]


@dataclass(frozen=True)
class _TreeBuilder:
    class_count: int
    parameters: TreeParameters
    min_gain: float
    forced_split_rows: int
    """A node with more rows than this is split regardless of `min_gain`."""

    def grow_serially(self, codes: BinCodes, targets: Index, seeds: np.ndarray) -> _TreeArrays:
        parameters = self.parameters
        bag_size = min(parameters.bag_size, len(targets))
        capacity = len(seeds) * (2 * (bag_size // parameters.min_leaf_rows) + 1)
        nodes, spans = np.empty((capacity, 2), np.uint32), np.empty((capacity, 2), np.uint32)
        values, roots = np.empty(capacity, np.float32), np.empty(len(seeds), np.uint32)
        bags = np.empty((len(seeds), bag_size), np.uint32)
        node_count = grow_trees(
            codes,
            codes.max(axis=1, initial=0),
            targets,
            self.class_count,
            seeds,
            bags,
            parameters.max_features or len(codes),
            parameters.min_leaf_rows,
            max(parameters.min_split_rows, 2 * parameters.min_leaf_rows),
            parameters.max_depth,
            self.min_gain,
            self.forced_split_rows,
            nodes,
            spans,
            values,
            roots,
        )
        return _TreeArrays(nodes[:node_count], roots, spans[:node_count], bags, values[:node_count])

    def grow_parallel_trees(self, codes: BinCodes, targets: Index, seeds: np.ndarray) -> list[_TreeArrays]:
        """Divide the trees among threads, and offset their indices for concatenation."""
        bag_size = min(self.parameters.bag_size, len(targets))
        trees_per_thread = max(-(-len(seeds) // get_thread_count()), MIN_ROWS_PER_THREAD // bag_size)
        chunks = make_chunks(len(seeds), trees_per_thread)
        parts = thread_map(lambda chunk: self.grow_serially(codes, targets, seeds[chunk]), chunks)
        node_offset = 0
        for chunk, (nodes, roots, spans, _, _) in zip(chunks, parts, strict=True):
            nodes[:, 0] += node_offset
            roots += node_offset
            spans += chunk.start * bag_size
            node_offset += len(nodes)
        return parts

    def grow_parallel_subtrees(self, codes: BinCodes, targets: Index, seed: np.ndarray) -> list[_TreeArrays]:
        """Grow one large tree: first its top levels, then each subtree in parallel on a copy of its rows."""
        top = self._limit_depth(TOP_TREE_DEPTH).grow_serially(codes, targets, seed)
        subtree_builder = self._limit_depth(self.parameters.max_depth - TOP_TREE_DEPTH)
        leaves = np.flatnonzero(top.nodes[:, 0] == np.arange(len(top.nodes))).tolist()
        leaves.sort(key=lambda leaf: int(top.spans[leaf, 0]) - int(top.spans[leaf, 1]))  # largest first

        def grow_subtree(leaf: int) -> _TreeArrays:
            start, end = top.spans[leaf]
            rows = top.bags[0, start:end]
            subtree = subtree_builder.grow_serially(codes.take(rows, axis=1), targets[rows], seed + leaf)
            rows[:] = rows[subtree.bags[0]]
            return subtree._replace(roots=top.roots[:0], spans=subtree.spans + start, bags=top.bags[:0])

        subtrees = thread_map(grow_subtree, leaves)
        node_offset = len(top.nodes)
        for leaf, subtree in zip(leaves, subtrees, strict=True):
            subtree.nodes[:, 0] += node_offset
            top.nodes[leaf] = subtree.nodes[0]
            node_offset += len(subtree.nodes)
        return [top, *subtrees]

    def _limit_depth(self, max_depth: int) -> Self:
        return replace(self, parameters=replace(self.parameters, max_depth=max_depth))
