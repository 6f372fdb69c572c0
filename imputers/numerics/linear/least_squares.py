"""Least squares from cross-products, and draws from its posterior.

Rubin (1987), *Multiple Imputation for Nonresponse in Surveys*, p. 167: under a flat prior,
sigma*^2 = RSS / chi2(n - q - 1) and beta* ~ N(beta, sigma*^2 (X'X)^-1).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from imputers.arrays import Matrix, Rng, Vector

COLLINEARITY_TOLERANCE = 1e-9
"""A predictor is collinear if the others leave less than this fraction of its variance unexplained."""


@dataclass(frozen=True)
class Moments:
    """Means and centred cross-products of the predictors x and the outcome y."""

    row_count: int
    x_mean: Vector
    y_mean: float
    xx: Matrix
    xy: Vector
    yy: float

    @classmethod
    def from_rows(cls, x: Matrix, y: Vector) -> Self:
        x_mean, y_mean = x.mean(axis=0), float(y.mean())
        x, y = x - x_mean, y - y_mean
        return cls(len(y), x_mean, y_mean, x.T @ x, x.T @ y, float(y @ y))


@dataclass(frozen=True)
class LinearModel:
    """y = intercept + x @ slopes + sigma * noise."""

    intercept: float
    slopes: Vector
    sigma: float


def compute_whitener(xx: Matrix, row_count: int) -> Matrix:
    """Return W of shape (predictors, rank) with W' xx W = I, for predictors of about unit scale.

    W W' is the inverse of `xx`. A constant or collinear predictor gets a row of zeros.
    """
    sums_of_squares = xx.diagonal()
    is_varying = sums_of_squares > COLLINEARITY_TOLERANCE * row_count
    if not is_varying.any():
        return np.zeros((len(xx), 0))
    cholesky, error_code = lapack.dpotrf(xx)
    if (
        not error_code
        and is_varying.all()
        and (cholesky.diagonal() ** 2 > 1e3 * COLLINEARITY_TOLERANCE * sums_of_squares).all()
    ):
        return lapack.dtrtri(cholesky)[0]
    # Pivoting selects the predictors to drop. Slightly decreasing scales make it keep the earlier of two
    # equivalent predictors, regardless of rounding.
    tie_breakers = np.linspace(1, 1 - 1e-4, len(xx))
    scales = is_varying / np.sqrt(np.where(is_varying, sums_of_squares, 1.0)) * tie_breakers
    cholesky, pivots, rank, _ = lapack.dpstrf(xx * scales * scales[:, None], tol=COLLINEARITY_TOLERANCE)
    whitener = np.zeros((len(xx), rank))
    whitener[pivots[:rank] - 1] = np.triu(lapack.dtrtri(cholesky[:rank, :rank])[0])
    return whitener * scales[:, None]


class LeastSquares:
    """A least-squares fit. `ridge` adds that fraction of each predictor's variance to the diagonal."""

    def __init__(self, moments: Moments, ridge: float = 0.0) -> None:
        self.moments = moments
        xx = moments.xx + ridge * np.diag(moments.xx.diagonal()) if ridge else moments.xx
        self.whitener = compute_whitener(xx, moments.row_count)
        effects = moments.xy @ self.whitener
        slopes = self.whitener @ effects
        self.df = max(moments.row_count - 1 - len(effects), 1)
        self.rss = max(float(moments.yy - effects @ effects), 0.0)
        intercept = float(moments.y_mean - moments.x_mean @ slopes)
        self.model = LinearModel(intercept, slopes, (self.rss / self.df) ** 0.5)

    @property
    def is_full_rank(self) -> bool:
        return self.whitener.shape[0] == self.whitener.shape[1]

    def draw_model(self, rng: Rng) -> LinearModel:
        """Draw the parameters from their posterior."""
        sigma = (self.rss / rng.chisquare(self.df)) ** 0.5
        noise = sigma * rng.standard_normal(self.whitener.shape[1] + 1)
        slopes = self.model.slopes + self.whitener @ noise[1:]
        y_mean = self.moments.y_mean + noise[0] / self.moments.row_count**0.5
        return LinearModel(float(y_mean - self.moments.x_mean @ slopes), slopes, sigma)
