"""The compiled loops of `trees`. Indices are unsigned, which avoids the check for negative indices.

A node is two integers: the index of its left child, which the right child follows, and
feature * 256 + threshold. A leaf is its own left child with threshold 255, so a row that reaches it stays.
"""

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray as Array

from imputers.numerics.jit import compile_inline_kernel, compile_kernel, compile_ordered_kernel

LEAF_THRESHOLD = 255


@compile_kernel
def _draw_integer(state: Array, upper_bound: int) -> int:
    """Draw from [0, upper_bound) with SplitMix64: Steele, Lea & Flood (2014)."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64(((bits >> uint64(32)) * uint64(upper_bound)) >> uint64(32))  # type: ignore[return-value]


@compile_kernel
def _get_class_count(total: int, packed_class: int) -> int:
    return (total >> trailing_zeros(packed_class)) & 0xFFFF  # type: ignore[call-arg]


@compile_inline_kernel
def _compute_gain(left_total: int, total: int, min_leaf_rows: int, has_classes: bool) -> float:
    """Return the decrease in Gini impurity or in the mean square, or -1 if a child would be too small.

    A total holds a sum in its high bits and a row count in the low 24, or four 16-bit class counts, so that
    one addition updates all of them.
    """
    if has_classes:
        left_count = row_count = left_squares = right_squares = node_squares = 0
        for shift in range(0, 64, 16):
            left, node = (left_total >> shift) & 0xFFFF, (total >> shift) & 0xFFFF
            left_count, row_count = left_count + left, row_count + node
            left_squares, node_squares = left_squares + left * left, node_squares + node * node
            right_squares += (node - left) * (node - left)
        gain = left_squares / left_count - node_squares / row_count
        gain = max(gain + right_squares / (row_count - left_count), 0.0)
    else:
        left_count, row_count = left_total & 0xFFFFFF, total & 0xFFFFFF
        deviation = (left_total >> 24) - float(left_count) * (total >> 24) / row_count
        gain = deviation * deviation / (left_count * (row_count - left_count))
    return gain if min(left_count, row_count - left_count) >= min_leaf_rows else -1.0


@compile_inline_kernel
def _find_indicator_split(
    codes: Array,
    feature: int,
    rows: Array,
    y: Array,
    start: int,
    end: int,
    total: int,
    min_leaf_rows: int,
    has_classes: bool,
) -> tuple[float, int]:
    """Return the gain and the threshold of a feature with two bins, which needs no histogram."""
    left_total = total
    for i in range(uint64(start), uint64(end)):
        left_total -= y[i] * codes[uint64(feature), rows[i]]
    return _compute_gain(left_total, total, min_leaf_rows, has_classes), 0


@compile_inline_kernel
def _find_dense_split(
    codes: Array,
    feature: int,
    rows: Array,
    y: Array,
    start: int,
    end: int,
    total: int,
    min_leaf_rows: int,
    has_classes: bool,
    bins: Array,
    max_code: int,
) -> tuple[float, int]:
    """Return the largest gain and its threshold, from every bin. `bins` is zero on entry and on return."""
    for i in range(uint64(start), uint64(end)):
        bins[codes[uint64(feature), rows[i]]] += y[i]
    best_gain, threshold, left_total, previous_bin = -1.0, 0, 0, 0
    for bin_index in range(max_code + 1):
        bin_total, bins[uint64(bin_index)] = bins[uint64(bin_index)], 0
        gain = _compute_gain(left_total, total, min_leaf_rows, has_classes) if bin_total else -1.0
        threshold = (previous_bin + bin_index - 1) >> 1 if gain > best_gain else threshold
        best_gain = max(gain, best_gain)
        left_total += bin_total
        previous_bin = bin_index if bin_total else previous_bin
    return best_gain, threshold


@compile_inline_kernel
def _find_sparse_split(
    codes: Array,
    feature: int,
    rows: Array,
    y: Array,
    start: int,
    end: int,
    total: int,
    min_leaf_rows: int,
    has_classes: bool,
    bins: Array,
    max_code: int,
) -> tuple[float, int]:
    """As `_find_dense_split`, for few rows per bin. `bins` ends with a bitmap of occupied bins."""
    for i in range(uint64(start), uint64(end)):
        code = uint64(codes[uint64(feature), rows[i]])
        bins[code] += y[i]
        bins[uint64(256) + (code >> uint64(6))] |= 1 << np.int64(code & uint64(63))
    best_gain, threshold, left_total, previous_bin = -1.0, 0, 0, 0
    for word in range((max_code >> 6) + 1):
        occupied, bins[256 + word] = bins[256 + word], 0
        while occupied:
            bin_index = 64 * word + trailing_zeros(occupied)  # type: ignore[call-arg]
            occupied &= occupied - 1
            gain = _compute_gain(left_total, total, min_leaf_rows, has_classes)
            threshold = (previous_bin + bin_index - 1) >> 1 if gain > best_gain else threshold
            best_gain = max(gain, best_gain)
            left_total += bins[uint64(bin_index)]
            bins[uint64(bin_index)], previous_bin = 0, bin_index
    return best_gain, threshold


@compile_ordered_kernel
def _find_classification_split(
    codes: Array,
    feature: int,
    rows: Array,
    y: Array,
    start: int,
    end: int,
    min_leaf_rows: int,
    bins: Array,
    links: Array,
    class_counts: Array,
) -> tuple[float, int]:
    """Return the largest decrease in Gini impurity (-1 if no split is valid), and its threshold.

    `class_counts[0]` holds the node's counts, and `class_counts[1]` receives the left child's. Each bin is a
    linked list of rows, which move left one at a time, so the cost is independent of the number of classes.
    """
    row_count, node_squares = end - start, 0
    for i in range(uint64(start), uint64(end)):
        code = uint64(codes[uint64(feature), rows[i]])
        links[i], bins[code] = bins[code], np.int64(i) + 1
        bins[uint64(256) + (code >> uint64(6))] |= 1 << np.int64(code & uint64(63))
        node_squares += class_counts[0, uint64(y[i])]
        class_counts[1, uint64(y[i])] = 0
    best_gain, threshold, left_count, previous_bin = -1.0, 0, 0, 0
    left_squares, right_squares = 0, node_squares
    for word in range(4):
        occupied, bins[256 + word] = bins[256 + word], 0
        while occupied:
            bin_index = 64 * word + trailing_zeros(occupied)  # type: ignore[call-arg]
            occupied &= occupied - 1
            if min(left_count, row_count - left_count) >= min_leaf_rows:
                # Rounding decides between splits of equal gain, so the order of this sum affects the tree.
                gain = left_squares / left_count - node_squares / row_count
                gain = max(gain + right_squares / (row_count - left_count), 0.0)
                if gain > best_gain:
                    best_gain, threshold = gain, (previous_bin + bin_index - 1) >> 1
            link, bins[uint64(bin_index)], previous_bin = bins[uint64(bin_index)], 0, bin_index
            while link:
                label = uint64(y[uint64(link - 1)])
                left_squares += 2 * class_counts[1, label] + 1
                right_squares -= 2 * (class_counts[0, label] - class_counts[1, label]) - 1
                class_counts[1, label] += 1
                left_count += 1
                link = links[uint64(link - 1)]
    return best_gain, threshold


@compile_kernel
def _partition_rows(
    codes: Array, feature: int, threshold: int, rows: Array, y: Array, start: int, end: int
) -> int:
    """Move the left child's rows to the front, without branching; return the right child's start."""
    boundary = uint64(start)
    for i in range(uint64(start), uint64(end)):
        row, value = rows[i], y[i]
        rows[i], y[i] = rows[boundary], y[boundary]
        rows[boundary], y[boundary] = row, value
        boundary += uint64(codes[uint64(feature), row] <= threshold)
    return np.int64(boundary)  # type: ignore[return-value]


@compile_kernel
def grow_trees(
    codes: Array,
    max_codes: Array,
    targets: Array,
    class_count: int,
    seeds: Array,
    bags: Array,
    max_features: int,
    min_leaf_rows: int,
    min_split_rows: int,
    max_depth: int,
    min_gain: float,
    forced_split_rows: int,
    nodes: Array,
    spans: Array,
    values: Array,
    roots: Array,
) -> int:
    """Grow one tree per seed, writing to `bags` and the last four arrays; return the number of nodes.

    `targets` holds class codes, or fixed-point values if `class_count` is 0. A node's span is the range of
    its rows in the flattened `bags`, and its value is their mean or majority class.
    """
    feature_count, row_count = codes.shape
    bag_size, node_count = bags.shape[1], 0
    is_packed = 0 < class_count <= 4 and bag_size < 2**15  # the class counts fit one integer
    y, links, state = np.empty(bag_size, np.int64), np.empty(bag_size, np.int64), np.empty(1, np.uint64)
    bins, class_counts = np.zeros(260, np.int64), np.zeros((2, class_count), np.int64)
    feature_order, depths = np.empty(feature_count, np.int64), np.empty(2 * bag_size, np.int64)
    # A feature with no valid split in a node has none below it. One bit records that for the first 63.
    exhausted_features = np.empty(2 * bag_size, np.int64)
    for tree in range(len(seeds)):
        state[0], rows, sampled_count = seeds[tree], bags[tree], 0
        for feature in range(feature_count):
            feature_order[feature] = feature
        for row in range(row_count):  # selection sampling, which keeps the rows in order
            if sampled_count == bag_size:
                break
            rows[sampled_count] = row
            y[sampled_count] = targets[row] if class_count else (targets[row] << 24) + 1
            if is_packed:
                y[sampled_count] = 1 << 16 * targets[row]
            sampled_count += _draw_integer(state, row_count - row) < bag_size - sampled_count
        node = roots[tree] = root = node_count
        spans[node, 0], spans[node, 1], depths[0], exhausted_features[0] = 0, bag_size, 0, 0
        node_count += 1
        while node < node_count:
            start, end, total, differing_bits = np.int64(spans[node, 0]), np.int64(spans[node, 1]), 0, 0
            for i in range(uint64(start), uint64(end)):
                total += y[i]
                differing_bits |= y[i] ^ y[uint64(start)]
            if is_packed:
                majority = y[start + _draw_integer(state, end - start)]
                for i in range(uint64(start), uint64(end)):
                    is_more_frequent = _get_class_count(total, y[i]) > _get_class_count(total, majority)
                    majority = y[i] if is_more_frequent else majority
                values[node] = trailing_zeros(majority) >> 4  # type: ignore[call-arg]
            elif class_count:
                majority = y[start + _draw_integer(state, end - start)]
                for i in range(start, end):
                    class_counts[0, y[i]] += 1
                for i in range(start, end):
                    majority = y[i] if class_counts[0, y[i]] > class_counts[0, majority] else majority
                values[node] = majority
            else:
                values[node] = (total >> 24) / (end - start)
            best_gain, best_feature, best_threshold, candidate_count = -1.0, 0, 0, 0
            exhausted_bits = exhausted_features[node - root]
            if differing_bits and end - start >= min_split_rows and depths[node - root] < max_depth:
                for index in range(feature_count):
                    swap_index = index + _draw_integer(state, feature_count - index)
                    feature = feature_order[swap_index]
                    feature_order[swap_index], feature_order[index] = feature_order[index], feature
                    feature_bit = np.int64(feature < 63) << (feature & 63)
                    if exhausted_bits & feature_bit:
                        continue
                    # A helper that made this choice would update each array's reference count per call.
                    max_code = np.int64(max_codes[feature])
                    if class_count and not is_packed:
                        gain, threshold = _find_classification_split(
                            codes, feature, rows, y, start, end, min_leaf_rows, bins, links, class_counts
                        )
                    elif max_code <= 1:
                        gain, threshold = _find_indicator_split(
                            codes, feature, rows, y, start, end, total, min_leaf_rows, is_packed
                        )
                    elif end - start > 2 * max_code:
                        gain, threshold = _find_dense_split(
                            codes,
                            feature,
                            rows,
                            y,
                            start,
                            end,
                            total,
                            min_leaf_rows,
                            is_packed,
                            bins,
                            max_code,
                        )
                    else:
                        gain, threshold = _find_sparse_split(
                            codes,
                            feature,
                            rows,
                            y,
                            start,
                            end,
                            total,
                            min_leaf_rows,
                            is_packed,
                            bins,
                            max_code,
                        )
                    gain *= 1 if class_count or gain < 0 else end - start
                    if gain > best_gain:
                        best_gain, best_feature, best_threshold = gain, feature, threshold
                    candidate_count += gain >= 0
                    exhausted_bits |= feature_bit * (gain < 0)
                    if candidate_count == max_features:
                        break
            if class_count and not is_packed:
                for i in range(start, end):
                    class_counts[0, y[i]] = 0
            # A large node is split even with zero gain: an interaction appears only one level deeper.
            if best_gain >= (0.0 if end - start > forced_split_rows else min_gain):
                boundary = _partition_rows(codes, best_feature, best_threshold, rows, y, start, end)
                nodes[node, 0], nodes[node, 1] = node_count, best_feature * 256 + best_threshold
                spans[node_count, 0], spans[node_count, 1] = start, boundary
                spans[node_count + 1, 0], spans[node_count + 1, 1] = boundary, end
                for child in range(node_count - root, node_count + 2 - root):
                    depths[child], exhausted_features[child] = depths[node - root] + 1, exhausted_bits
                node_count += 2
            else:
                nodes[node, 0], nodes[node, 1] = node, LEAF_THRESHOLD
            spans[node, 0], spans[node, 1] = start + tree * bag_size, end + tree * bag_size
            node += 1
    return node_count


@compile_kernel
def descend_to_leaves(nodes: Array, codes: Array, node_indices: Array) -> None:
    """Replace each entry of `node_indices` (trees, rows) with the row's leaf below that node."""
    for tree in range(node_indices.shape[0]):
        # Sixteen rows descend together, so that their memory loads overlap.
        for start in range(0, node_indices.shape[1], 16):
            has_moved = 1
            while has_moved:
                has_moved = 0
                for i in range(uint64(start), uint64(min(start + 16, node_indices.shape[1]))):
                    node = node_indices[tree, i]
                    split = nodes[node, 1]
                    child = nodes[node, 0] + np.uint32(codes[uint64(split >> 8), i] > (split & 255))
                    node_indices[tree, i] = child
                    has_moved |= child != node
