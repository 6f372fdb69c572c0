"""The proportional-odds and the baseline-category logit models.

Agresti (2013), *Categorical Data Analysis*, 3rd edition, chapter 8.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from imputers.arrays import Index, Matrix, Vector
from imputers.models.fitting.likelihood import (
    Derivatives,
    ModelFit,
    compute_weighted_gram,
    maximize_likelihood,
)


@dataclass(frozen=True, eq=False)
class _RowDerivatives(Derivatives):
    row_scores: Matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalFit(ModelFit):
    thresholds: Vector


def fit_ordinal(x: Matrix, classes: Index, offset: Vector, weights: Vector) -> OrdinalFit:
    """Fit logit P(class <= j) = threshold[j] - x coefficients - offset.

    `x` has no intercept, and each class from 0 to the highest has a row.
    """
    threshold_count = int(classes.max())
    indicators = np.eye(threshold_count + 1)[classes]
    upper_x, lower_x = np.hstack([indicators[:, :-1], -x]), np.hstack([indicators[:, 1:], -x])
    upper_offset = np.where(classes == threshold_count, np.inf, -offset)
    lower_offset = np.where(classes == 0, -np.inf, -offset)

    def compute_derivatives(parameters: Vector) -> _RowDerivatives:
        upper_eta, lower_eta = upper_x @ parameters + upper_offset, lower_x @ parameters + lower_offset
        upper, lower = special.expit(upper_eta), special.expit(lower_eta)
        upper_tail, lower_tail = special.expit(-upper_eta), special.expit(-lower_eta)
        # This equals upper - lower, without the cancellation when both are near 1.
        probabilities = upper * lower_tail * -np.expm1(lower_eta - upper_eta)
        upper_ratios, lower_ratios = upper * upper_tail / probabilities, lower * lower_tail / probabilities
        scores = upper_x * upper_ratios[:, None] - lower_x * lower_ratios[:, None]
        information = compute_weighted_gram(scores, weights)
        information -= compute_weighted_gram(upper_x, weights * upper_ratios * (1 - 2 * upper))
        information += compute_weighted_gram(lower_x, weights * lower_ratios * (1 - 2 * lower))
        return _RowDerivatives(float(weights @ np.log(probabilities)), weights @ scores, information, scores)

    cumulative_shares = np.bincount(classes, weights).cumsum()[:-1] / weights.sum()
    start = np.append(special.logit(cumulative_shares) + offset.mean(), np.zeros(x.shape[1]))
    maximum = maximize_likelihood(compute_derivatives, start)
    slope_columns = maximum.inverse_information[:, threshold_count:]
    return OrdinalFit(
        coefficients=maximum.parameters[threshold_count:],
        covariance=slope_columns[threshold_count:],
        compute_influence=lambda: (maximum.derivatives.row_scores * weights[:, None]) @ slope_columns,
        is_converged=maximum.is_converged,
        thresholds=maximum.parameters[:threshold_count],
    )


def fit_multinomial(x: Matrix, indicators: Matrix, weights: Vector) -> ModelFit:
    """`indicators` has a column for each class but the baseline. The coefficients are ordered by class."""
    row_count, predictor_count = x.shape
    equation_count = indicators.shape[1]

    def multiply_by_x(values: Matrix) -> Matrix:
        return (values[:, :, None] * x[:, None, :]).reshape(row_count, -1)

    def compute_derivatives(coefficients: Vector) -> _RowDerivatives:
        eta = x @ coefficients.reshape(equation_count, predictor_count).T
        maxima = eta.max(axis=1, initial=0.0)
        odds = np.exp(eta - maxima[:, None])
        totals = odds.sum(axis=1) + np.exp(-maxima)
        probabilities = odds / totals[:, None]
        information = -compute_weighted_gram(multiply_by_x(probabilities), weights)
        for equation, class_probabilities in enumerate(probabilities.T):
            block = slice(equation * predictor_count, (equation + 1) * predictor_count)
            information[block, block] += compute_weighted_gram(x, weights * class_probabilities)
        residuals = (indicators - probabilities) * weights[:, None]
        log_likelihood = weights @ ((indicators * eta).sum(axis=1) - maxima - np.log(totals))
        return _RowDerivatives(float(log_likelihood), (residuals.T @ x).ravel(), information, residuals)

    maximum = maximize_likelihood(compute_derivatives, np.zeros(equation_count * predictor_count))
    return ModelFit(
        coefficients=maximum.parameters,
        covariance=maximum.inverse_information,
        compute_influence=lambda: multiply_by_x(maximum.derivatives.row_scores) @ maximum.inverse_information,
        is_converged=maximum.is_converged,
    )
