"""Data-generating models with known means and slopes, and the missingness mechanisms applied to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from imputers.arrays import Rng

SAMPLE_SIZE = 300
MISSING_FRACTION = 0.4
CORRELATION = 0.5
NOISE_SD = (1 - CORRELATION**2) ** 0.5
POPULATION_SIZE = 2_000_000
MECHANISMS = {"MCAR": 0.0, "MAR 1": 1.0, "MAR 2": 2.0}
"""The log-odds of missingness per SD of the complete column."""

type Columns = dict[str, np.ndarray]
type Sampler = Callable[[Rng, int], Columns]


@dataclass(frozen=True)
class Scenario:
    """The estimands are the mean of `incomplete_column` and the last coefficient of `formula`."""

    sample_columns: Sampler
    incomplete_column: str
    formula: str = "y ~ x"
    compute_last_term: Callable[[Columns], np.ndarray] | None = None
    """The formula's last term, if it is not x."""

    def build_design(self, columns: Columns) -> np.ndarray:
        """Stack the model's terms on the last axis. Each column has shape (rows,) or (m, rows)."""
        terms = [1.0, *(values for name, values in columns.items() if name != "y")]
        if self.compute_last_term:
            terms.append(self.compute_last_term(columns))
        return np.stack(np.broadcast_arrays(*terms), axis=-1)

    @cache  # noqa: B019 (scenarios are module-level constants)
    def compute_true_values(self) -> np.ndarray:
        """Return the mean and the least-squares slope in a simulated population."""
        population = self.sample_columns(np.random.default_rng(0), POPULATION_SIZE)
        design = self.build_design(population)
        coefficients = np.linalg.solve(design.T @ design, design.T @ population["y"])
        return np.array([population[self.incomplete_column].mean(), coefficients[-1]])

    def draw_sample(self, log_odds: float, run_index: int) -> tuple[Columns, np.ndarray]:
        """Return a complete sample, and the missing mask of its incomplete column."""
        rng = np.random.default_rng([1, run_index])
        columns = self.sample_columns(rng, SAMPLE_SIZE)
        covariate = columns["x" if self.incomplete_column == "y" else "y"]
        linear_predictor = log_odds * (covariate - covariate.mean()) / covariate.std()
        intercept = 0.0
        for _ in range(6):  # Newton's method, for the intercept that gives MISSING_FRACTION
            probabilities = special.expit(intercept + linear_predictor)
            intercept -= (probabilities.mean() - MISSING_FRACTION) / (
                probabilities * (1 - probabilities)
            ).mean()
        return columns, rng.random(SAMPLE_SIZE) < special.expit(intercept + linear_predictor)


def _sample_correlated(x: np.ndarray, rng: Rng) -> np.ndarray:
    """Draw a variable with unit variance and correlation CORRELATION with the standardised `x`."""
    return CORRELATION * x + NOISE_SD * rng.standard_normal(len(x))


def _create_outcome_sampler(sample_outcome: Callable[[np.ndarray, Rng], np.ndarray]) -> Sampler:
    """x is standard normal, and y is `sample_outcome(x, rng)`."""

    def sample_columns(rng: Rng, size: int) -> Columns:
        x = rng.standard_normal(size)
        return {"x": x, "y": sample_outcome(x, rng).astype(float)}

    return sample_columns


def _create_predictor_sampler(
    sample_predictor: Callable[[Rng, int], np.ndarray], mean: float, sd: float
) -> Sampler:
    """x is `sample_predictor(rng, size)`, and y is linear in x with normal errors."""

    def sample_columns(rng: Rng, size: int) -> Columns:
        x = sample_predictor(rng, size).astype(float)
        return {"x": x, "y": _sample_correlated((x - mean) / sd, rng)}

    return sample_columns


def _create_lognormal_sampler(sigma: float) -> Sampler:
    mean, sd = np.exp(sigma**2 / 2), np.sqrt(np.expm1(sigma**2) * np.exp(sigma**2))
    return _create_predictor_sampler(lambda rng, size: rng.lognormal(0, sigma, size), mean, sd)


def _swap_columns(sample_columns: Sampler) -> Sampler:
    return lambda rng, size: dict(zip("yx", sample_columns(rng, size).values(), strict=True))


def _sample_quadratic(rng: Rng, size: int) -> Columns:
    x = rng.standard_normal(size)
    return {"x": x, "y": 0.5 * x + 0.5 * x**2 + rng.standard_normal(size)}


def _sample_interaction(rng: Rng, size: int) -> Columns:
    w = rng.standard_normal(size)
    x = _sample_correlated(w, rng)
    return {"x": x, "w": w, "y": 0.5 * (x + w + x * w) + rng.standard_normal(size)}


def _create_outcome_scenario(sample_outcome: Callable[[np.ndarray, Rng], np.ndarray]) -> Scenario:
    return Scenario(_create_outcome_sampler(sample_outcome), "y")


def _create_predictor_scenario(
    sample_predictor: Callable[[Rng, int], np.ndarray], mean: float, sd: float
) -> Scenario:
    return Scenario(_create_predictor_sampler(sample_predictor, mean, sd), "x")


_sample_normal = _create_outcome_sampler(_sample_correlated)
_sample_skewed = _create_outcome_sampler(lambda x, rng: np.exp(0.6 * _sample_correlated(x, rng)))

MAIN_SCENARIOS = {
    "normal outcome": Scenario(_sample_normal, "y"),
    "normal predictor": Scenario(_sample_normal, "x"),
    "skewed outcome": Scenario(_sample_skewed, "y"),
    "skewed predictor": Scenario(_create_lognormal_sampler(0.6), "x"),
    "count outcome": _create_outcome_scenario(lambda x, rng: rng.poisson(np.exp(0.7 + 0.38 * x))),
    "count predictor": _create_predictor_scenario(lambda rng, size: rng.poisson(2, size), 2, 2**0.5),
    "two-valued outcome": _create_outcome_scenario(lambda x, rng: rng.logistic(size=len(x)) < 1.35 * x - 0.5),
    "two-valued predictor": _create_predictor_scenario(
        lambda rng, size: rng.random(size) < 0.4, 0.4, 0.24**0.5
    ),
}
NONLINEAR_SCENARIOS = {
    "square": Scenario(_sample_quadratic, "x", "y ~ x + I(x^2)", lambda columns: columns["x"] ** 2),
    "interaction": Scenario(
        _sample_interaction, "x", "y ~ x * w", lambda columns: columns["x"] * columns["w"]
    ),
}
OTHER_SCENARIOS = {
    "log-normal outcome, log SD 1": _create_outcome_scenario(
        lambda x, rng: np.exp(_sample_correlated(x, rng))
    ),
    "outcome with chi-square errors": _create_outcome_scenario(
        lambda x, rng: 5 + CORRELATION * x + NOISE_SD * (rng.chisquare(2, len(x)) - 2) / 2
    ),
    "outcome with log-normal errors": _create_outcome_scenario(
        lambda x, rng: 1.25 * x + rng.lognormal(size=len(x))
    ),
    "gamma outcome, log link": _create_outcome_scenario(lambda x, rng: rng.gamma(2, np.exp(0.45 * x))),
    "exponential outcome, normal copula": _create_outcome_scenario(
        lambda x, rng: -special.log_ndtr(-_sample_correlated(x, rng))
    ),
    "rare count outcome": _create_outcome_scenario(lambda x, rng: rng.poisson(np.exp(-0.7 + 0.65 * x))),
    "overdispersed count outcome": _create_outcome_scenario(
        lambda x, rng: rng.poisson(rng.gamma(3, np.exp(0.5 * x)))
    ),
    "log-normal predictor, log SD 1": Scenario(_create_lognormal_sampler(1.0), "x"),
    "exponential predictor": _create_predictor_scenario(lambda rng, size: rng.exponential(size=size), 1, 1),
    "skewed predictor, normal copula": Scenario(_swap_columns(_sample_skewed), "x"),
    "rare count predictor": _create_predictor_scenario(
        lambda rng, size: rng.poisson(0.6, size), 0.6, 0.6**0.5
    ),
}
SCENARIOS = MAIN_SCENARIOS | NONLINEAR_SCENARIOS | OTHER_SCENARIOS
