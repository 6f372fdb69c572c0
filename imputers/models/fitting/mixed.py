"""Linear mixed models by REML, from cross-products, with Satterthwaite's degrees of freedom.

The coefficients and the residual variance are profiled out. What remains is theta: the entries of a Cholesky
factor of each random term's covariance, relative to the residual variance. Bates, Maechler, Bolker & Walker
(2015), Journal of Statistical Software 67(1); Kuznetsova, Brockhoff & Christensen (2017), the same, 82(13).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
lazy from scipy import sparse

from imputers.arrays import Index, Matrix, Vector
from imputers.models.fitting.likelihood import Derivatives, maximize_likelihood, sum_by_group

FINITE_DIFFERENCE_STEP = 1e-3
DECREMENT_TOLERANCE = 1e-7
SINGULAR_TOLERANCE = 1e-3
"""A diagonal entry of a relative Cholesky factor below this counts as zero."""
MIN_START_DIAGONAL = 0.1
"""Zero is a stationary point, from which Newton's method would not move."""
MAX_BATCH_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Correlated random coefficients of the columns of `z`, which have unit scale, for each group."""

    z: Matrix
    groups: Index
    """Codes from 0, with none unused. Terms with the same grouping share this array."""

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def effect_count(self) -> int:
        return self.group_count * int(self.z.shape[1])


@dataclass(frozen=True, eq=False)
class SatterthwaiteApproximation:
    """How uncertain the covariance of the coefficients is."""

    covariance: Matrix
    covariance_gradients: Matrix
    """Of shape (theta, coefficients, coefficients)."""
    theta_covariance: Matrix
    residual_df: int

    def compute_df(self, contrasts: Matrix) -> Vector:
        """Return the degrees of freedom of each row of `contrasts`."""
        variances = ((contrasts @ self.covariance) * contrasts).sum(axis=-1)
        log_gradients = ((contrasts @ self.covariance_gradients) * contrasts).sum(axis=-1) / variances
        # Given theta, the profiled residual variance is a chi-square with `residual_df`.
        log_variances = ((self.theta_covariance @ log_gradients) * log_gradients).sum(axis=0)
        return np.maximum(2 / (log_variances + 2 / self.residual_df), 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedFit:
    coefficients: Vector
    covariance: Matrix
    satterthwaite: SatterthwaiteApproximation
    residual_variance: float
    random_covariances: Sequence[Matrix]
    theta: Vector
    is_singular: bool
    is_converged: bool


@dataclass(frozen=True, eq=False)
class _ProfileDerivatives(Derivatives):
    factors: Matrix
    """At each point of the stencil, the Cholesky factor of [x y]' V^-1 [x y]."""
    steps: Vector


class _RemlCriterion:
    """The grouping with most effects is eliminated group by group; other effects are penalised columns."""

    def __init__(self, x: Matrix, y: Vector, terms: Sequence[RandomTerm]) -> None:
        self._terms = terms
        self.residual_df = len(y) - x.shape[1]
        largest_term = max(terms, key=lambda term: term.effect_count)
        self._is_primary = [term.groups is largest_term.groups for term in terms]
        groups, group_count = largest_term.groups, largest_term.group_count
        z = np.hstack([term.z for term in terms if term.groups is groups])
        xy = np.column_stack([x, y])

        def sum_products(values: Matrix) -> Matrix:
            return np.array([sum_by_group(values * column[:, None], groups, group_count).T for column in z.T])

        # The group is the last axis, so that each step of the elimination is one vector operation.
        self._zz, self._zw, self._ww = sum_products(z), sum_products(xy), xy.T @ xy
        if not all(self._is_primary):
            other_z = sparse.hstack([_expand_groups(term) for term in terms if term.groups is not groups])
            zz_other = (other_z.T @ _expand_groups(RandomTerm(z, groups))).toarray()
            zz_other = zz_other.reshape(-1, group_count, z.shape[1]).transpose(2, 0, 1)
            self._zw = np.concatenate([zz_other, self._zw], axis=1)
            other_xy = other_z.T @ xy
            self._ww = np.block([[(other_z.T @ other_z).toarray(), other_xy], [other_xy.T, self._ww]])

    def build_factors(self, thetas: Matrix) -> list[Matrix]:
        """Return each term's lower triangular factor, of shape (points, q, q)."""
        factors, start = [], 0
        for term in self._terms:
            size = term.z.shape[1]
            rows, columns = _get_lower_indices(size)
            factor = np.zeros((len(thetas), size, size))
            factor[:, rows, columns] = thetas[:, start : start + len(rows)]
            factors.append(factor)
            start += len(rows)
        return factors

    def compute_derivatives(self, theta: Vector) -> _ProfileDerivatives:
        """Differentiate the profiled log-likelihood by central differences, all evaluated together."""
        size = len(theta)
        steps = FINITE_DIFFERENCE_STEP * np.maximum(np.abs(theta), 0.1)
        points = theta + _get_stencil(size) * steps
        batch_size = max(MAX_BATCH_CELLS // (self._zw.size + self._ww.size), 1)
        try:
            batches = [
                self._evaluate_points(points[start : start + batch_size])
                for start in range(0, len(points), batch_size)
            ]
        except np.linalg.LinAlgError:
            nan_matrix = np.full((size, size), np.nan)
            return _ProfileDerivatives(np.nan, nan_matrix[0], nan_matrix, nan_matrix, steps)
        values, factors = (np.concatenate(parts) for parts in zip(*batches, strict=True))
        forward, backward = values[1:].reshape(2, -1)
        curvatures = 2 * values[0] - forward - backward
        information = np.diag(curvatures[:size])
        for curvature, (row, column) in zip(curvatures[size:], combinations(range(size), 2), strict=True):
            mixed_curvature = (curvature - curvatures[row] - curvatures[column]) / 2
            information[row, column] = information[column, row] = mixed_curvature
        score = (forward - backward)[:size] / (2 * steps)
        return _ProfileDerivatives(values[0], score, information / np.outer(steps, steps), factors, steps)

    def _evaluate_points(self, thetas: Matrix) -> tuple[Vector, Matrix]:
        """Return the log-likelihood and the Cholesky factor of [x y]' V^-1 [x y] at each point."""
        point_count, size = len(thetas), len(self._zz)
        primary_factor, other_factors, start = np.zeros((point_count, size, size)), [], 0
        for term, factor, is_primary in zip(
            self._terms, self.build_factors(thetas), self._is_primary, strict=True
        ):
            if is_primary:
                block = slice(start, start := start + factor.shape[1])
                primary_factor[:, block, block] = factor
            else:
                other_factors.append((term, factor))

        transposed = primary_factor.mT
        zw = (transposed @ self._zw.reshape(size, -1)).reshape(point_count, *self._zw.shape)
        zz = transposed[:, None] @ (transposed @ self._zz.reshape(size, -1)).reshape(-1, *self._zz.shape)
        log_determinants, gram = np.zeros(point_count), self._ww
        for index in range(size):
            pivots = zz[:, index, index] + 1
            log_determinants += np.log(pivots).sum(axis=-1)
            gram = gram - (zw[:, index] / pivots[:, None]) @ zw[:, index].mT
            multipliers = (zz[:, index + 1 :, index] / pivots[:, None])[:, :, None]
            zw[:, index + 1 :] -= multipliers * zw[:, None, index]
            zz[:, index + 1 :] -= multipliers * zz[:, None, index]

        start = 0
        for term, factor in other_factors:
            block = slice(start, start := start + term.effect_count)
            for view in (gram, gram.mT):
                rows = view[:, block].reshape(point_count, term.group_count, factor.shape[1], -1)
                view[:, block] = (factor.mT[:, None] @ rows).reshape(point_count, term.effect_count, -1)
        gram[:, range(start), range(start)] += 1
        cholesky = np.linalg.cholesky(gram)
        log_diagonals = np.log(cholesky.diagonal(axis1=1, axis2=2))
        log_likelihoods = -log_determinants / 2 - log_diagonals[:, :-1].sum(axis=1)
        return log_likelihoods - self.residual_df * log_diagonals[:, -1], cholesky[:, start:, start:].copy()


@cache
def _get_lower_indices(size: int) -> tuple[Index, Index]:
    return np.tril_indices(size)


@cache
def _get_stencil(size: int) -> Matrix:
    """Return the origin, each unit vector and each sum of two, and then their negations."""
    units = np.eye(size)
    directions = np.array([*units, *(first + second for first, second in combinations(units, 2))])
    return np.vstack([np.zeros(size), directions, -directions])


def _expand_groups(term: RandomTerm) -> sparse.csr_array:
    """Return the design matrix of a term's effects, ordered by group."""
    row_count, size = term.z.shape
    columns = term.groups[:, None] * size + np.arange(size)
    row_starts = np.arange(row_count + 1) * size
    return sparse.csr_array((term.z.ravel(), columns.ravel(), row_starts), (row_count, term.effect_count))


def fit_mixed_model(
    x: Matrix, y: Vector, terms: Sequence[RandomTerm], start: Vector | None = None
) -> MixedFit | None:
    """`x` has orthonormal columns, and `start` is another fit's theta. Return None if x fits y exactly."""
    # Least-squares residuals have the same REML criterion as y, and lose fewer digits in cross-products.
    least_squares_coefficients = y @ x
    criterion = _RemlCriterion(x, y - x @ least_squares_coefficients, terms)
    is_diagonal = np.concatenate([np.equal(*_get_lower_indices(term.z.shape[1])) for term in terms])
    if start is None:
        start = is_diagonal / 2
    start = np.where(is_diagonal & (np.abs(start) < MIN_START_DIAGONAL), MIN_START_DIAGONAL, start)
    maximum = maximize_likelihood(criterion.compute_derivatives, start, DECREMENT_TOLERANCE)
    theta, derivatives = maximum.parameters, maximum.derivatives
    if not np.isfinite(derivatives.log_likelihood):
        return None

    factors = derivatives.factors
    inverse_factors = np.linalg.inv(factors[:, :-1, :-1])
    residual_variances = factors[:, -1, -1] ** 2 / criterion.residual_df
    covariances = residual_variances[:, None, None] * (inverse_factors.mT @ inverse_factors)
    forward, backward = covariances[1:].reshape(2, -1, *covariances.shape[1:])[:, : len(theta)]
    gradients = (forward - backward) / (2 * derivatives.steps[:, None, None])
    # A singular fit has flat directions, along which the covariance of the coefficients is constant too.
    theta_covariance = np.linalg.pinv(derivatives.information, rtol=1e-8, hermitian=True)
    return MixedFit(
        coefficients=least_squares_coefficients + factors[0, -1, :-1] @ inverse_factors[0],
        covariance=covariances[0],
        satterthwaite=SatterthwaiteApproximation(
            covariances[0], gradients, theta_covariance, criterion.residual_df
        ),
        residual_variance=float(residual_variances[0]),
        random_covariances=[
            residual_variances[0] * factor[0] @ factor[0].T for factor in criterion.build_factors(theta[None])
        ],
        theta=theta,
        is_singular=bool((np.abs(theta[is_diagonal]) < SINGULAR_TOLERANCE).any()),
        is_converged=maximum.is_converged,
    )
