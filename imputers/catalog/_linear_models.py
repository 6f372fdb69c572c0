"""Linear and logistic regression, shared by the regression-based column models."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from imputers.arrays import Matrix, Rng, Vector
from imputers.design import Rows, Task
from imputers.events.fallbacks import TooManyLevelsFallback
from imputers.events.methods import CollinearPredictorsDropped
from imputers.method import Filler
from imputers.numerics.linear.least_squares import LeastSquares, LinearModel
from imputers.numerics.linear.logistic import draw_classes, fit_logistic, softmax

MAX_CLASSES = 100


@dataclass
class LogisticState:
    """The previous iteration's coefficients, from which the next fit starts."""

    coefficients: Matrix | None = None


def fit_least_squares(task: Task, ridge: float = 0.0) -> LeastSquares:
    fit = LeastSquares(task.moments, ridge)
    if not fit.is_full_rank:
        task.record_event(CollinearPredictorsDropped())
    return fit


def predict_linear(model: LinearModel, rows: Rows, rng: Rng | None = None) -> Vector:
    return model.intercept + rows.dot(model.slopes)


def predict_linear_float32(model: LinearModel, rows: Rows) -> Vector:
    """Predict to seven digits of the predictions' spread, which is faster over many rows."""
    # Normalise the slopes, which may be outside the range of float32.
    slope_scale = np.abs(model.slopes).max(initial=0.0) or 1.0
    predictions = rows.dot_float32(model.slopes / slope_scale)
    predictions *= slope_scale
    predictions += model.intercept
    return predictions


def draw_normal(model: LinearModel, rows: Rows, rng: Rng) -> Vector:
    return predict_linear(model, rows) + model.sigma * rng.standard_normal(len(rows))


def fit_classifier(task: Task, rng: Rng, *, is_stochastic: bool, bootstrap: bool) -> Filler:
    """Fit a logistic regression to a column with classes.

    With `is_stochastic`, the filler draws a class by its probability instead of taking the most probable.
    `bootstrap` adds parameter uncertainty by a Bayesian bootstrap (Rubin 1981), which stays well defined
    under perfect separation.
    """
    classes = task.classes
    assert classes is not None
    are_codes = np.array_equal(classes, np.arange(len(classes)))
    codes = task.y.astype(np.intp) if are_codes else np.searchsorted(classes, task.y)
    weights = rng.standard_exponential(len(codes)) if bootstrap else np.ones(len(codes))
    if len(classes) > MAX_CLASSES:
        task.record_event(TooManyLevelsFallback(MAX_CLASSES))
        frequencies = np.bincount(codes, weights, len(classes)).astype(float)
        return partial(_impute_from_frequencies, classes, frequencies, is_stochastic)
    state = task.get_warm_start_state(LogisticState)
    state.coefficients = fit_logistic(task.known.x_float32, codes, len(classes), weights, state.coefficients)
    return partial(_impute_from_logistic, classes, state.coefficients, is_stochastic)


def _impute_from_frequencies(
    classes: Vector, frequencies: Vector, is_stochastic: bool, rows: Rows, rng: Rng
) -> Vector:
    if is_stochastic:
        return rng.choice(classes, len(rows), p=frequencies / frequencies.sum())
    return np.full(len(rows), classes[frequencies.argmax()])


def _impute_from_logistic(
    classes: Vector, coefficients: Matrix, is_stochastic: bool, rows: Rows, rng: Rng
) -> Vector:
    logits = np.ascontiguousarray((coefficients[0] + rows.dot(coefficients[1:])).T)
    return classes[draw_classes(softmax(logits), rng) if is_stochastic else logits.argmax(axis=0)]
