"""A blocked Gibbs sampler for the linear mixed model, which reads only cross-products.

The model is y = X b + Z u[cluster] + v[outer cluster] + e, where Z is a subset of the columns of X. The fixed
effects and the residual variance are drawn with the random effects integrated out (Chib & Carlin 1999,
Statistics and Computing 9(1), 17-26), so only the variance ratios are autocorrelated. These have the half-t
prior of Huang & Wand (2013), Bayesian Analysis 8(2), 439-452.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from imputers.arrays import Index, Matrix, Rng, Vector
from imputers.numerics.linear.least_squares import compute_whitener
from imputers.numerics.multilevel.cluster_sums import estimate_variance_ratio, sum_by_cluster

PRIOR_DF = 2
PRIOR_SCALE = 2.0
"""The scale of the half-t prior on a random effect's SD, relative to the residual SD."""
MAX_VARIANCE_RATIO = 1e8
MIN_RIDGE = 1e-9
INITIAL_SLOPE_VARIANCE_RATIO = 0.2
MIN_SLOPE_VARIANCE_RATIO = 0.005


@dataclass(frozen=True, eq=False)
class MixedStatistics:
    """The sufficient statistics of W = [X, y]. The first column of X is the intercept."""

    row_count: int
    gram: Matrix
    cluster_products: Matrix
    """Z'W of each cluster, with shape (random terms, clusters, columns of W)."""
    random_terms: Index
    """The columns of X that make up Z, starting with 0."""

    @classmethod
    def from_rows(cls, rows: Matrix, codes: Index, cluster_count: int, random_terms: Index) -> Self:
        products = [sum_by_cluster(rows, codes, cluster_count, rows[:, term]) for term in random_terms]
        return cls(len(rows), rows.T @ rows, np.array(products), random_terms)

    def replace_outcome(self, rows: Matrix, y: Vector, codes: Index) -> Self:
        """Return the statistics of `rows` with `y` as its last column. The arrays are updated in place."""
        self.gram[-1] = self.gram[:, -1] = y @ rows
        self.gram[-1, -1] = y @ y
        for products, term in zip(self.cluster_products, self.random_terms, strict=True):
            products[:, -1] = np.bincount(codes, y * rows[:, term] if term else y, len(products))
        return self

    def compute_ridge(self, ridge: float) -> Vector:
        """Return a ridge for each column of X, so large for a collinear one that its coefficient is 0."""
        gram = self.gram[:-1, :-1]
        centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:] / gram[0, 0])
        is_identified = np.append(True, compute_whitener(centred, self.row_count).any(axis=1))
        return np.where(is_identified, max(ridge, MIN_RIDGE), 1e12 * self.row_count)


@dataclass(frozen=True, eq=False)
class MixedDraw:
    """One state of the sampler. Precisions are relative to the residual precision."""

    coefficients: Vector
    sigma: float
    effects: Matrix
    """Shape (random terms, clusters)."""
    outer_effects: Vector
    precision: Matrix
    outer_precision: Matrix

    @classmethod
    def from_statistics(cls, statistics: MixedStatistics, ridge: Vector) -> Self:
        """Start from least squares, and the analysis of variance of its residuals."""
        gram, sums = statistics.gram, statistics.cluster_products[0]
        coefficients = np.linalg.solve(gram[:-1, :-1] + np.diag(ridge), gram[:-1, -1])
        contrast = np.append(-coefficients, 1.0)
        ratios = np.full(len(statistics.random_terms), INITIAL_SLOPE_VARIANCE_RATIO)
        ratios[0] = max(
            estimate_variance_ratio(sums @ contrast, sums[:, 0], contrast @ gram @ contrast), 0.02
        )
        effects = np.zeros(statistics.cluster_products.shape[:2])
        return cls(coefficients, 1.0, effects, np.zeros(0), np.diag(1 / ratios), np.array([[2 / ratios[0]]]))

    def standardize_scale(self) -> Self:
        """Rescale to a residual SD of 1."""
        scale = 1 / self.sigma
        return replace(
            self,
            coefficients=scale * self.coefficients,
            sigma=1.0,
            effects=scale * self.effects,
            outer_effects=scale * self.outer_effects,
        )

    def predict(self, rows: Matrix, codes: Index, random_terms: Index, outer_codes: Index | None) -> Vector:
        """Return the conditional means of `rows`, whose last column is ignored."""
        intercepts = (
            self.effects[0] if outer_codes is None else self.effects[0] + self.outer_effects[outer_codes]
        )
        predictions = rows @ np.append(self.coefficients, 0.0) + intercepts.take(codes)
        for effects, term in zip(self.effects[1:], random_terms[1:], strict=True):
            predictions += effects.take(codes) * rows[:, term]
        return predictions


def draw_mixed_model(
    statistics: MixedStatistics, previous: MixedDraw, ridge: Vector, outer_codes: Index | None, rng: Rng
) -> MixedDraw:
    """Take one step of the sampler. `outer_codes` is each cluster's outer cluster, if there are two levels.

    `ridge` is the coefficients' prior precision. A cluster without rows gets effects from their prior.
    """
    products = statistics.cluster_products
    cluster_grams = products[:, :, statistics.random_terms].transpose(0, 2, 1)
    factor, whitened = _factorise_clusters(cluster_grams, previous.precision, products)
    stacked = whitened.reshape(-1, whitened.shape[-1])
    gram = statistics.gram - stacked.T @ stacked
    if outer_codes is not None:
        marginal_sums = products[0] - (whitened[:, :, :1] * whitened).sum(axis=0)
        outer_sums = sum_by_cluster(marginal_sums, outer_codes, int(outer_codes.max()) + 1)
        outer_precisions = outer_sums[:, 0] + previous.outer_precision[0, 0]
        gram -= outer_sums.T @ (outer_sums / outer_precisions[:, None])

    coefficients, sigma = _draw_coefficients(gram, statistics, ridge, rng)
    contrast = np.append(-coefficients, 1.0)
    residuals = whitened @ contrast
    outer_effects, outer_precision = previous.outer_effects, previous.outer_precision
    if outer_codes is not None:
        noise = sigma * np.sqrt(outer_precisions) * rng.standard_normal(len(outer_sums))
        outer_effects = (outer_sums @ contrast + noise) / outer_precisions
        residuals -= whitened[:, :, 0] * outer_effects[outer_codes]
        outer_precision = _draw_precision(
            outer_effects[None, outer_sums[:, 0] > 0] / sigma, outer_precision, rng
        )
    effects = _solve_transposed(factor, residuals + sigma * rng.standard_normal(residuals.shape))
    precision = _draw_precision(effects[:, cluster_grams[0, 0] > 0] / sigma, previous.precision, rng)
    return MixedDraw(coefficients, sigma, effects, outer_effects, precision, outer_precision)


def draw_cluster_effects(
    z: Matrix, residuals: Vector, codes: Index, cluster_count: int, precision: Matrix, sigma: float, rng: Rng
) -> Matrix:
    """Draw the effects of clusters from their rows' random terms `z` and residuals from the fixed part."""
    statistics = MixedStatistics.from_rows(
        np.column_stack([z, residuals]), codes, cluster_count, np.arange(z.shape[1])
    )
    products = statistics.cluster_products
    factor, whitened = _factorise_clusters(products[:, :, :-1].transpose(0, 2, 1), precision, products)
    return _solve_transposed(factor, whitened[:, :, -1] + sigma * rng.standard_normal(whitened.shape[:2]))


def _factorise_clusters(cluster_grams: Matrix, precision: Matrix, products: Matrix) -> tuple[Matrix, Matrix]:
    """Return each cluster's Cholesky factor L of Z'Z + `precision`, and the solution of L B = `products`.

    The loops run over the few random terms, which is faster than a LAPACK call for each cluster.
    """
    factor, whitened = cluster_grams + precision[:, :, None], products.copy()
    for term in range(len(precision)):
        factor[term, term] = np.sqrt(np.maximum(factor[term, term], 1 / MAX_VARIANCE_RATIO**2))
        whitened[term] /= factor[term, term][:, None]
        for later in range(term + 1, len(precision)):
            factor[later, term] /= factor[term, term]
            factor[later, term + 1 : later + 1] -= factor[later, term] * factor[term + 1 : later + 1, term]
            whitened[later] -= factor[later, term][:, None] * whitened[term]
    return factor, whitened


def _solve_transposed(factor: Matrix, right_side: Matrix) -> Matrix:
    """Solve L' x = `right_side` for each cluster, in place."""
    for term in reversed(range(len(factor))):
        right_side[term] /= factor[term, term]
        if term:
            right_side[:term] -= factor[term, :term] * right_side[term]
    return right_side


def _draw_coefficients(
    gram: Matrix, statistics: MixedStatistics, ridge: Vector, rng: Rng
) -> tuple[Vector, float]:
    term_count = len(ridge)
    # Removing the random effects cancels most digits of a cluster-level term, so rounding needs a margin.
    diagonal = ridge + 1e-11 * statistics.gram.diagonal()[:-1]
    while (factorisation := lapack.dpotrf(gram[:-1, :-1] + np.diag(diagonal), lower=True))[1]:
        diagonal = 100 * diagonal
    cholesky = factorisation[0]
    projections = lapack.dtrtrs(cholesky, gram[:-1, -1], lower=True)[0]
    rss = max(gram[-1, -1] - projections @ projections, 1e-12 * statistics.gram[-1, -1], 1e-300)
    # Only a coefficient with a flat prior uses up a degree of freedom.
    df = max(statistics.row_count - int(np.count_nonzero(ridge <= MIN_RIDGE)), 1)
    sigma = float(rss / rng.chisquare(df)) ** 0.5
    noisy = projections + sigma * rng.standard_normal(term_count)
    return lapack.dtrtrs(cholesky, noisy, lower=True, trans=1)[0], sigma


def _draw_precision(effects: Matrix, precision: Matrix, rng: Rng) -> Matrix:
    """Draw the prior's auxiliary rates, and then the Wishart-distributed precision of `effects`."""
    term_count, cluster_count = effects.shape
    rates = rng.standard_gamma((PRIOR_DF + term_count) / 2, term_count)
    rates /= PRIOR_DF * precision.diagonal() + PRIOR_SCALE**-2
    scatter = effects @ effects.T
    scatter += np.diag(2 * PRIOR_DF * rates + 1e-10 * scatter.diagonal())
    normals = rng.standard_normal((term_count, PRIOR_DF + term_count - 1 + cluster_count))
    root = lapack.dtrtri(lapack.dpotrf(scatter)[0])[0] @ normals
    return root @ root.T + np.eye(term_count) / MAX_VARIANCE_RATIO


def select_random_slopes(x: Matrix, y: Vector, codes: Index, candidates: Index, min_z_score: float) -> Index:
    """Return the columns of `x` among `candidates` whose slopes vary between clusters, strongest first.

    This is the score test for a variance component (Lin 1997, Biometrika 84(2), 309-326), within clusters.
    """
    counts = np.bincount(codes)
    centred = np.column_stack([x, y])
    centred -= (sum_by_cluster(centred, codes, len(counts)) / np.maximum(counts, 1)[:, None])[codes]
    x, y = centred[:, :-1], centred[:, -1]
    whitener = compute_whitener(x.T @ x, len(x))
    residuals = y - x @ (whitener @ (y @ x @ whitener))
    df = len(y) - np.count_nonzero(counts) - whitener.shape[1]
    if df < 2 or not residuals @ residuals > 1e-12 * (y @ y):
        return candidates[:0]
    x = x[:, candidates]
    scores = sum_by_cluster(x, codes, len(counts), residuals) ** 2 * df / (residuals @ residuals)
    informations = sum_by_cluster(x * x, codes, len(counts))
    excess, total = (scores - informations).sum(axis=0), (informations**2).sum(axis=0) + 1e-9
    z_scores = np.where(excess > MIN_SLOPE_VARIANCE_RATIO * total, excess / np.sqrt(2 * total), 0.0)
    order = np.argsort(-z_scores, kind="stable")
    return candidates[order[z_scores[order] > min_z_score]]
