"""The outcome distributions of generalised linear models, which analyses fit and imputations draw from."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit

from imputers.arrays import Matrix, Rng, Vector
from imputers.errors import InvalidParameterError

MAX_LOG_MEAN = 30.0


@dataclass(frozen=True)
class Family(ABC):
    """An outcome distribution with its canonical link. `eta` is the linear predictor, `y` the outcome."""

    name: ClassVar[str]
    synonyms: ClassVar[tuple[str, ...]] = ()
    adjective: ClassVar[str]
    """The word that precedes "regression" within a sentence."""
    ratio_name: ClassVar[str | None] = None
    """What exp(coefficient) is called, if that is the figure that is reported."""
    has_scale_parameter: ClassVar[bool] = False
    has_binary_outcome: ClassVar[bool] = False
    has_count_outcome: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return self.adjective[0].upper() + self.adjective[1:]

    @abstractmethod
    def compute_mean(self, eta: Vector) -> Vector:
        """The inverse link."""

    @abstractmethod
    def compute_variance(self, mean: Vector) -> Vector:
        """The variance function, which also gives the weights of iteratively reweighted least squares."""

    @abstractmethod
    def compute_initial_predictor(self, y: Vector) -> Vector:
        """A starting value of `eta` for iteratively reweighted least squares."""

    @abstractmethod
    def compute_log_likelihood(self, y: Vector, eta: Matrix, sigma: float) -> Matrix:
        """The log-likelihood of each outcome, up to terms that do not depend on `eta`."""

    @abstractmethod
    def sample_outcomes(self, eta: Vector, sigma: float, rng: Rng) -> Vector:
        """Draw one outcome for each value of `eta`."""


class GaussianFamily(Family):
    name = "gaussian"
    synonyms = ("linear", "normal")
    adjective = "linear"
    has_scale_parameter = True

    def compute_mean(self, eta: Vector) -> Vector:
        return eta

    def compute_variance(self, mean: Vector) -> Vector:
        return np.ones_like(mean)

    def compute_initial_predictor(self, y: Vector) -> Vector:
        return y

    def compute_log_likelihood(self, y: Vector, eta: Matrix, sigma: float) -> Matrix:
        return (y - eta) ** 2 * (-0.5 / max(sigma**2, 1e-200))

    def sample_outcomes(self, eta: Vector, sigma: float, rng: Rng) -> Vector:
        return eta + sigma * rng.standard_normal(len(eta))


class BinomialFamily(Family):
    name = "binomial"
    synonyms = ("logistic", "logit")
    adjective = "logistic"
    ratio_name = "odds ratio"
    has_binary_outcome = True

    def compute_mean(self, eta: Vector) -> Vector:
        return expit(eta)

    def compute_variance(self, mean: Vector) -> Vector:
        return mean * (1 - mean)

    def compute_initial_predictor(self, y: Vector) -> Vector:
        return np.zeros(len(y))

    def compute_log_likelihood(self, y: Vector, eta: Matrix, sigma: float) -> Matrix:
        return y * eta - np.maximum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))

    def sample_outcomes(self, eta: Vector, sigma: float, rng: Rng) -> Vector:
        return (rng.random(len(eta)) < self.compute_mean(eta)).astype(float)


class PoissonFamily(Family):
    name = "poisson"
    adjective = "Poisson"
    ratio_name = "rate ratio"
    has_count_outcome = True

    def compute_mean(self, eta: Vector) -> Vector:
        return np.exp(np.minimum(eta, MAX_LOG_MEAN))

    def compute_variance(self, mean: Vector) -> Vector:
        return mean

    def compute_initial_predictor(self, y: Vector) -> Vector:
        return np.log((y + y.mean()) / 2 + 0.1)

    def compute_log_likelihood(self, y: Vector, eta: Matrix, sigma: float) -> Matrix:
        return y * eta - np.exp(np.minimum(eta, 10 * MAX_LOG_MEAN))

    def sample_outcomes(self, eta: Vector, sigma: float, rng: Rng) -> Vector:
        return rng.poisson(self.compute_mean(eta)).astype(float)


GAUSSIAN, BINOMIAL, POISSON = GaussianFamily(), BinomialFamily(), PoissonFamily()
FAMILIES: Mapping[str, Family] = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON)}


def get_family(name: str) -> Family:
    """Return the family with this name or synonym, in any letter case."""
    return find_family(name, FAMILIES.values())


class NamedFamily(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def synonyms(self) -> tuple[str, ...]: ...


def find_family[F: NamedFamily](name: str, families: Collection[F]) -> F:
    key = str(name).lower().replace(" ", "_").replace("-", "_")
    for family in families:
        if key == family.name or key in family.synonyms:
            return family
    choices = ", ".join(
        f"{family.name} ({family.synonyms[0]})" if family.synonyms else family.name for family in families
    )
    raise InvalidParameterError(f"`family` must be one of {choices}; got '{name}'.")
