"""Simulated clustered and longitudinal tables, and the analyses whose true values are known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from imputers.arrays import Index, Matrix, Rng, Vector

type Estimates = dict[str, tuple[float, float, float]]
"""The estimate, its variance and its degrees of freedom, by estimand."""
type Columns = Mapping[str, Vector]

VISIT_COUNT = 5
SUBJECT_COUNT = 160
TRUE_ICC = 0.4


@dataclass(frozen=True)
class ClusteredScenario:
    draw_tables: Callable[[Rng], tuple[pd.DataFrame, pd.DataFrame]]
    """Returns the complete table and the incomplete one."""
    analyse: Callable[[Columns], Estimates]
    true_values: Mapping[str, float]


def fit_cluster_robust(x: Matrix, y: Vector, codes: Index) -> tuple[Vector, Vector, Vector]:
    """Return least-squares coefficients, their cluster-robust variances, and the residuals."""
    inverse_gram, cluster_count = np.linalg.inv(x.T @ x), codes.max() + 1
    coefficients = inverse_gram @ (y @ x)
    residuals = y - x @ coefficients
    scores = np.column_stack([np.bincount(codes, column * residuals) for column in x.T]) @ inverse_gram
    return coefficients, (scores**2).sum(axis=0) * cluster_count / (cluster_count - x.shape[1]), residuals


def estimate_icc(residuals: Vector, codes: Index) -> float:
    """Return the mean product of two residuals from one cluster, over their variance."""
    counts, sum_of_squares = np.bincount(codes), residuals @ residuals
    covariance = ((np.bincount(codes, residuals) ** 2).sum() - sum_of_squares) / (counts @ (counts - 1))
    return float(covariance * len(codes) / sum_of_squares)


def draw_schools(
    rng: Rng, *, cluster_count: int = 80, slope_sd: float = 0.0, outcome: str = "normal"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Clusters of 6 to 18. `y` is 40% missing depending on `x`, and the cluster-level `w` is 15% missing."""
    codes = np.repeat(np.arange(cluster_count), rng.integers(6, 19, cluster_count))
    w, x_means, intercepts, slopes = rng.standard_normal((4, cluster_count))[:, codes]
    x = 0.5 * x_means + rng.standard_normal(len(codes))
    errors = TRUE_ICC**0.5 * intercepts + (1 - TRUE_ICC) ** 0.5 * rng.standard_normal(len(codes))
    y = (0.5 + slope_sd * slopes) * x + 0.5 * w + errors
    outcomes = {"normal": y, "binary": (y > 0).astype(int), "skewed": np.exp(y)}
    complete = pd.DataFrame({"school": codes + 1, "x": x, "w": w, "y": outcomes[outcome]})
    is_missing = {"y": rng.random(len(x)) < expit(x - 0.5), "w": (rng.random(cluster_count) < 0.15)[codes]}
    return complete, complete.assign(**{name: complete[name].mask(mask) for name, mask in is_missing.items()})


def analyse_schools(columns: Columns, *, take_logs: bool = False) -> Estimates:
    codes, y = pd.factorize(columns["school"])[0], np.log(columns["y"]) if take_logs else columns["y"]
    x = np.column_stack([np.ones(len(y)), columns["x"], columns["w"]])
    coefficients, variances, residuals = fit_cluster_robust(x, y, codes)
    df = codes.max() + 1 - x.shape[1]
    return {
        "slope of x": (coefficients[1], variances[1], df),
        "slope of w": (coefficients[2], variances[2], df),
        "ICC": (estimate_icc(residuals, codes), np.nan, df),
    }


def draw_visits(
    rng: Rng,
    *,
    subject_count: int = SUBJECT_COUNT,
    slope_sd: float = 0.0,
    is_binary: bool = False,
    is_irregular: bool = False,
    has_absent_rows: bool = False,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Five visits, with a subject effect and AR(1) errors. A high value makes a subject drop out after it."""
    shape = (subject_count, VISIT_COUNT)
    times = np.arange(VISIT_COUNT) + (
        rng.uniform(-0.4, 0.4, shape).round(3) if is_irregular else np.zeros(shape)
    )
    errors = rng.standard_normal(shape)
    for visit in range(1, VISIT_COUNT):
        errors[:, visit] = 0.5 * errors[:, visit - 1] + 0.75**0.5 * errors[:, visit]
    arm = np.arange(subject_count)[:, None] % 2
    intercepts, slopes = rng.standard_normal((2, subject_count, 1))
    y = intercepts + (0.1 + 0.2 * arm + slope_sd * slopes) * times + errors
    y = (y > 0).astype(int) if is_binary else y
    leaves = rng.random(shape) < expit(1.8 * y - 2.8 if is_binary else 0.8 * y - 2.2)
    is_missing = (leaves.cumsum(axis=1) - leaves > 0).ravel()
    complete = pd.DataFrame(
        {
            "patient": np.arange(subject_count).repeat(VISIT_COUNT) + 1,
            "arm": arm.repeat(VISIT_COUNT),
            "time": times.ravel(),
            "y": y.ravel(),
        }
    )
    return complete, complete[~is_missing] if has_absent_rows else complete.assign(
        y=complete["y"].mask(is_missing)
    )


def analyse_last_visit(columns: Columns) -> Estimates:
    """The arms have equal sizes, so the mean's variance comes from within them."""
    is_last = columns["time"] > VISIT_COUNT - 1.5
    y, arm = columns["y"][is_last], columns["arm"][is_last]
    x = np.column_stack([np.ones(len(y)), arm - 0.5])
    coefficients, variances, _ = fit_cluster_robust(x, y, np.arange(len(y)))
    return {
        "last mean": (coefficients[0], variances[0], len(y) - 2),
        "arm effect": (coefficients[1], variances[1], len(y) - 2),
    }


_SCHOOL_VALUES = {"slope of x": 0.5, "slope of w": 0.5}
_VISIT_VALUES = {"last mean": 0.8, "arm effect": 0.8}
_BINARY_SLOPE = 0.5 / (2 * np.pi * (1 + 0.25 * 1.25 + 0.25)) ** 0.5
"""By Stein's lemma, the latent slope times the latent variable's density at 0."""
_LAST_PROBABILITIES = ndtr(np.array([0.4, 1.2]) / 2**0.5)

SCENARIOS = {
    "80 clusters": ClusteredScenario(draw_schools, analyse_schools, _SCHOOL_VALUES),
    "15 clusters": ClusteredScenario(
        partial(draw_schools, cluster_count=15), analyse_schools, _SCHOOL_VALUES
    ),
    "clusters with unequal slopes": ClusteredScenario(
        partial(draw_schools, slope_sd=0.4), analyse_schools, _SCHOOL_VALUES
    ),
    "clusters with a binary outcome": ClusteredScenario(
        partial(draw_schools, outcome="binary"), analyse_schools, dict.fromkeys(_SCHOOL_VALUES, _BINARY_SLOPE)
    ),
    "clusters with a skewed outcome": ClusteredScenario(
        partial(draw_schools, outcome="skewed"), partial(analyse_schools, take_logs=True), _SCHOOL_VALUES
    ),
    "dropout as empty cells": ClusteredScenario(draw_visits, analyse_last_visit, _VISIT_VALUES),
    "dropout as absent rows": ClusteredScenario(
        partial(draw_visits, has_absent_rows=True), analyse_last_visit, _VISIT_VALUES
    ),
    "dropout with a binary outcome": ClusteredScenario(
        partial(draw_visits, is_binary=True),
        analyse_last_visit,
        {"last mean": _LAST_PROBABILITIES.mean(), "arm effect": np.ptp(_LAST_PROBABILITIES)},
    ),
    "dropout at irregular times": ClusteredScenario(
        partial(draw_visits, is_irregular=True), analyse_last_visit, _VISIT_VALUES
    ),
    "dropout with unequal slopes": ClusteredScenario(
        partial(draw_visits, slope_sd=0.3), analyse_last_visit, _VISIT_VALUES
    ),
    "dropout among 16 subjects": ClusteredScenario(
        partial(draw_visits, subject_count=16), analyse_last_visit, _VISIT_VALUES
    ),
}
"""An estimand without a true value, the ICC, is compared with the complete table's estimate."""
