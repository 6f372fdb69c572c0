"""The compiled loops of `mixture`.

With a component's precision K, a row's missing cells M have covariance V = inv(K[M, M]), and the observed
cells have precision P = K - K[:, M] V K[M, :]. With g = P (row - mean), the leave-one-out residual of cell j
is g[j] / P[j, j].

Loop indices: i is a row, k a component, j a feature or column, and a, b and c are positions in M.
"""

import numpy as np
from numpy.typing import NDArray as Array

from imputers.numerics.jit import compile_kernel

MIN_LOG_RATIO = -12.0
"""A component whose log density is this far below the largest gets responsibility 0."""


@compile_kernel
def _find_missing(x: Array, i: int, missing: Array) -> int:
    """Write the indices of row i's missing features to `missing`, and return their number."""
    missing_count = 0
    for j in range(x.shape[1]):
        if np.isnan(x[i, j]):
            missing[missing_count] = j
            missing_count += 1
    return missing_count


@compile_kernel
def _condition_row(
    x: Array,
    i: int,
    means: Array,
    precisions: Array,
    k: int,
    missing: Array,
    missing_count: int,
    scratch: Array,
    covariances: Array,
) -> tuple[float, float]:
    """Condition component k on row i. Return the squared Mahalanobis distance and log det K[M, M].

    Writes the completed row minus the mean to `scratch[0]`, g to `scratch[1]`, and V to `covariances[k]`.
    """
    feature_count, log_determinant = x.shape[1], 0.0
    for j in range(feature_count):
        scratch[0, j], scratch[1, j] = x[i, j] - means[k, j], 0.0
    for a in range(missing_count):
        scratch[0, missing[a]] = 0.0
    for j in range(feature_count):
        total = 0.0
        for other in range(feature_count):
            total += precisions[k, j, other] * scratch[0, other]
        scratch[1, j] = total
    for a in range(missing_count):  # invert K[M, M] by bordering
        pivot = precisions[k, missing[a], missing[a]]
        for b in range(a):
            scratch[2, b] = precisions[k, missing[a], missing[b]]
        for b in range(a):
            total = 0.0
            for c in range(a):
                total += covariances[k, b, c] * scratch[2, c]
            scratch[3, b] = total
            pivot -= total * scratch[2, b]
        log_determinant += np.log(pivot)
        covariances[k, a, a] = 1 / pivot
        for b in range(a):
            covariances[k, a, b] = covariances[k, b, a] = border = -scratch[3, b] * covariances[k, a, a]
            for c in range(a):
                covariances[k, b, c] -= border * scratch[3, c]
    for a in range(missing_count):
        for b in range(missing_count):
            scratch[0, missing[a]] -= covariances[k, a, b] * scratch[1, missing[b]]
    for a in range(missing_count):
        feature, step = missing[a], scratch[0, missing[a]]
        for j in range(feature_count):
            scratch[1, j] += step * precisions[k, feature, j]
    distance = 0.0
    for j in range(feature_count):
        distance += scratch[0, j] * scratch[1, j]
    return distance, log_determinant


@compile_kernel
def accumulate_e_step(
    x: Array, means: Array, precisions: Array, weights: Array, cross_products: Array, moments: Array
) -> None:
    """Run the E step on the numeric values `x`.

    `weights` (rows, components) holds the other terms of each log density on entry, and the responsibilities
    on return. Adds the expected cross-products of [row, 1] to `cross_products` (components, p + 1, p + 1) or,
    if that is empty, the first two moments of the missing cells to `moments` (2, rows, p).
    """
    (component_count, feature_count), missing = means.shape, np.empty(x.shape[1], np.uint64)
    scratch = np.empty((4, feature_count))
    covariances = np.empty((component_count, feature_count, feature_count))
    completed = np.ones((component_count, feature_count + 1))
    for i in range(len(x)):
        missing_count, maximum, total = _find_missing(x, i, missing), -np.inf, 0.0
        for k in range(component_count):
            distance, log_determinant = _condition_row(
                x, i, means, precisions, k, missing, missing_count, scratch, covariances
            )
            weights[i, k] -= (distance + log_determinant) / 2
            maximum = max(maximum, weights[i, k])
            for j in range(feature_count):
                completed[k, j] = means[k, j] + scratch[0, j]
        for k in range(component_count):
            log_ratio = weights[i, k] - maximum
            weights[i, k] = np.exp(log_ratio) if log_ratio > MIN_LOG_RATIO else 0.0
            total += weights[i, k]
        for k in range(component_count):
            weight = weights[i, k] = weights[i, k] / total
            if weight and len(cross_products):
                for j in range(feature_count + 1):
                    weighted_value = weight * completed[k, j]
                    for other in range(feature_count + 1):
                        cross_products[k, j, other] += weighted_value * completed[k, other]
                for a in range(missing_count):
                    for b in range(missing_count):
                        cross_products[k, missing[a], missing[b]] += weight * covariances[k, a, b]
            elif weight:
                for a in range(missing_count):
                    prediction = completed[k, missing[a]]
                    moments[0, i, missing[a]] += weight * prediction
                    moments[1, i, missing[a]] += weight * (prediction * prediction + covariances[k, a, a])


@compile_kernel
def predict_leave_one_out(
    x: Array,
    means: Array,
    precisions: Array,
    log_weights: Array,
    level_terms: Array,
    moments: Array,
    masked_predictions: Array,
) -> None:
    """Predict every cell from the rest of its row.

    `log_weights` (rows, components) holds the terms of each log density that do not involve `x`.
    `level_terms` (rows, components, categories) holds each categorical column's term on entry, and the
    responsibilities without that column on return. Adds each numeric cell's first two moments to `moments`,
    and each missing cell's prediction with each column masked to `masked_predictions` (missing cells,
    columns), numeric columns first.
    """
    (component_count, feature_count), missing = means.shape, np.empty(x.shape[1], np.uint64)
    column_count, cell_offset = feature_count + level_terms.shape[2], 0
    scratch = np.empty((4, feature_count))
    covariances = np.empty((component_count, feature_count, feature_count))
    slopes = np.empty((component_count, feature_count, feature_count))
    predictions = np.empty((component_count, feature_count))
    variances = np.empty((component_count, feature_count))
    residuals = np.empty((component_count, feature_count))
    weights = np.empty((component_count, column_count))
    for i in range(len(x)):
        missing_count = _find_missing(x, i, missing)
        for k in range(component_count):
            distance, log_determinant = _condition_row(
                x, i, means, precisions, k, missing, missing_count, scratch, covariances
            )
            log_density = log_weights[i, k] - (distance + log_determinant) / 2
            for j in range(feature_count):  # scratch[2] becomes the diagonal of P
                scratch[2, j] = precisions[k, j, j]
            for a in range(missing_count):
                for j in range(feature_count):
                    slopes[k, a, j] = 0.0
                for b in range(missing_count):
                    feature, covariance = missing[b], covariances[k, a, b]
                    for j in range(feature_count):
                        slopes[k, a, j] += covariance * precisions[k, feature, j]
                feature = missing[a]
                for j in range(feature_count):
                    scratch[2, j] -= slopes[k, a, j] * precisions[k, feature, j]
            for j in range(feature_count):
                if not np.isnan(x[i, j]):
                    variances[k, j] = 1 / scratch[2, j]
                    residuals[k, j] = scratch[1, j] * variances[k, j]
                    predictions[k, j] = x[i, j] - residuals[k, j]
                    weights[k, j] = (
                        log_density + (np.log(variances[k, j]) + residuals[k, j] * scratch[1, j]) / 2
                    )
            for a in range(missing_count):
                target = missing[a]
                predictions[k, target], variances[k, target] = (
                    means[k, target] + scratch[0, target],
                    covariances[k, a, a],
                )
                residuals[k, target], weights[k, target] = 0.0, log_density
            for j in range(feature_count, column_count):
                weights[k, j] = log_density - level_terms[i, k, j - feature_count]
        for j in range(column_count):
            maximum, total = -np.inf, 0.0
            for k in range(component_count):
                maximum = max(maximum, weights[k, j])
            for k in range(component_count):
                log_ratio = weights[k, j] - maximum
                weights[k, j] = np.exp(log_ratio) if log_ratio > MIN_LOG_RATIO else 0.0
                total += weights[k, j]
            for k in range(component_count):
                weights[k, j] /= total
        for k in range(component_count):
            for j in range(feature_count):
                moments[0, i, j] += weights[k, j] * predictions[k, j]
                moments[1, i, j] += weights[k, j] * (variances[k, j] + predictions[k, j] ** 2)
            for j in range(feature_count, column_count):
                level_terms[i, k, j - feature_count] = weights[k, j]
            for a in range(missing_count):
                prediction = predictions[k, missing[a]]
                for j in range(feature_count):
                    masked_predictions[cell_offset + a, j] += weights[k, j] * (
                        prediction + slopes[k, a, j] * residuals[k, j]
                    )
                for j in range(feature_count, column_count):
                    masked_predictions[cell_offset + a, j] += weights[k, j] * prediction
        cell_offset += missing_count
